"""Measures measfs beside other FUSE filesystems and the bare source. Prints Markdown.

Run it as root on an otherwise idle machine. In each round every contender takes a turn, in a
shuffled order; a ratio is taken within each round.
"""
import argparse
import contextlib
import math
import mmap
import os
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from scipy import stats

from contenders import EARLIER, Contender, Kind, all_contenders, prepare, served
from loads import MIB, TREE, Load, data_loads, thread_loads, tree_loads, trickle_load
from rig import ext4_image, mounted_image, print_table, run

SUITES = ["data", "tree", "threads", "trickle", "idle"]
IDLE_S = 10
CLAIMED_BYTES = 1024 * MIB
DISTURBED_FROM = 0.05


@dataclass
class Sample:
    rate: float  # of the load's amount, a second
    daemon_cpu: float  # seconds for each unit of that amount
    all_cpu: float  # with the load's own
    peak_bytes: int
    stolen: float  # the share of all cores' time that the hypervisor gave to others


Samples = dict[tuple[str, str], list[Sample]]  # by load and contender, one for each round
Place = Callable[[], contextlib.AbstractContextManager[Path]]  # gives it with nothing cached


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def stolen_s() -> float:
    """For each core, on average. It is the eighth figure of the first line."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / os.sysconf("SC_NPROCESSORS_ONLN")


def claim_memory() -> None:
    """A virtual machine hands free memory back to its host within seconds, and pays dearly for the
    next use of each page. Pages that were just freed are still its own."""
    mmap.mmap(-1, CLAIMED_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def measure(contender: Contender, load: Load, source: Path, scratch: Path) -> Sample:
    with served(contender, source, scratch) as mount:
        (mount.path / "work").mkdir(exist_ok=True)
        claim_memory()
        daemon_s, load_s = mount.cpu_s(), children_cpu_s()
        began, stolen_before = time.monotonic(), stolen_s()
        work = load.run(mount.path / "work")
        stolen = (stolen_s() - stolen_before) / (time.monotonic() - began)
        mount.await_rest()
        daemon_s, load_s = mount.cpu_s() - daemon_s, children_cpu_s() - load_s
        return Sample(work.amount / work.seconds, daemon_s / work.amount,
                      (daemon_s + load_s) / work.amount, mount.peak_bytes(), stolen)


def take_turn(contender: Contender, loads: list[Load], place: Place,
              scratch: Path) -> Iterator[Sample]:
    with place() as root:
        prepare(contender, root / "source")
    for load in loads:
        with place() as root:
            sample = measure(contender, load, root / "source", scratch)
        yield sample
    with place() as root:
        shutil.rmtree(root / "source")


def compete(contenders: list[Contender], series: list[list[Load]], place: Place, scratch: Path,
            rounds: int) -> Samples:
    samples: Samples = defaultdict(list)
    for number in range(rounds):
        for loads in series:
            for contender in random.Random(number).sample(contenders, len(contenders)):
                turn = list(zip(loads, take_turn(contender, loads, place, scratch), strict=True))
                for load, sample in turn:
                    samples[load.name, contender.name].append(sample)
                print(f"round {number + 1}, {contender.name}:",
                      *(f"{load.figure(sample.rate):.1f}" for load, sample in turn),
                      file=sys.stderr)
    return samples


def mean_rate(samples: list[Sample]) -> float:
    return statistics.geometric_mean(sample.rate for sample in samples)


def ratio(ours: list[Sample], theirs: list[Sample]) -> str:
    """The geometric mean over the rounds, with its 95% interval."""
    logs = [math.log(a.rate / b.rate) for a, b in zip(ours, theirs)]
    mean = statistics.mean(logs)
    if len(logs) < 2:
        return f"{math.exp(mean):.2f}"
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    return f"{math.exp(mean):.2f} ({math.exp(mean - margin):.2f}-{math.exp(mean + margin):.2f})"


def cipher_bytes_per_s() -> float:
    return float(run("sh", "-c", "openssl speed -mr -seconds 1 -bytes 4096 -evp aes-256-gcm "
                     "2>/dev/null").split(":")[-1])


def print_speeds(contenders: list[Contender], loads: list[Load], samples: Samples) -> None:
    rows: list[list[object]] = [
        [contender.name, *(f"{load.figure(mean_rate(samples[load.name, contender.name])):,.1f}"
                           for load in loads)] for contender in contenders]
    if (loads[0].name, "native") in samples and any(load.bytes_each for load in loads):
        cipher = cipher_bytes_per_s()
        limits = [1 / (1 / mean_rate(samples[load.name, "native"]) + load.bytes_each / cipher)
                  for load in loads]
        rows.append([f"one-core limit, with GCM at {cipher / MIB:,.0f} MiB/s",
                     *(f"{load.figure(limit):,.1f}" if load.bytes_each else ""
                       for load, limit in zip(loads, limits))])
    print_table(["speed", *(f"{load.name}, {load.unit}" for load in loads)], rows)


def print_ratios(contenders: list[Contender], loads: list[Load], samples: Samples) -> None:
    def against(ours: Contender, rivals: list[Contender], load: Load) -> str:
        best = max(rivals, key=lambda rival: mean_rate(samples[load.name, rival.name])).name
        text = ratio(samples[load.name, ours.name], samples[load.name, best])
        return text if len(rivals) == 1 else f"{text} {best}"

    rows = []
    for ours in (contender for contender in contenders if contender.kind == Kind.MEASFS):
        for earlier in (rival for rival in contenders if rival.name in (
                ours.name + EARLIER, ours.name + "-version-1")):
            rows.append([f"{ours.name} / {earlier.name}",
                         *(against(ours, [earlier], load) for load in loads)])
        kinds = {"the best encrypting peer": Kind.ENCRYPTING_PEER} if ours.encrypts else {}
        for title, kind in {**kinds, "the best plain peer": Kind.PLAIN_PEER,
                            "native": Kind.NATIVE}.items():
            rivals = [contender for contender in contenders if contender.kind == kind]
            if rivals:
                rows.append([f"{ours.name} / {title}",
                             *(against(ours, rivals, load) for load in loads)])
    print_table(["ratio (95% interval)", *(load.name for load in loads)], rows)


def print_costs(contenders: list[Contender], loads: list[Load], samples: Samples) -> None:
    def cpu(load: Load, turns: list[Sample]) -> str:
        scale, digits = (1 << 30, 2) if load.bytes_each == 1 else (1e6, 0)
        return (f"{scale * statistics.mean(turn.daemon_cpu for turn in turns):.{digits}f} / "
                f"{scale * statistics.mean(turn.all_cpu for turn in turns):.{digits}f}")

    def row(name: str) -> list[object]:
        peak = max(turn.peak_bytes for load in loads for turn in samples[load.name, name])
        return [name, *(cpu(load, samples[load.name, name]) for load in loads), f"{peak / MIB:.0f}"]

    print_table(["CPU: daemon / with the load",
                 *(f"{load.name}, {'s/GiB' if load.bytes_each == 1 else 'us each'}"
                   for load in loads), "peak MiB"],
                (row(contender.name) for contender in contenders))


def print_disturbances(contenders: list[Contender], loads: list[Load], samples: Samples) -> None:
    shares = [sample.stolen for load in loads for contender in contenders
              for sample in samples[load.name, contender.name]]
    disturbed = sum(share >= DISTURBED_FROM for share in shares)
    if disturbed:
        print(f"\nIn {disturbed} of these {len(shares)} runs the hypervisor took "
              f"{DISTURBED_FROM:.0%} of the CPU time or more, up to {max(shares):.0%}. "
              "They are kept.")


def print_idle(contenders: list[Contender], scratch: Path) -> None:
    def row(contender: Contender) -> list[object]:
        prepare(contender, scratch / "source")
        with served(contender, scratch / "source", scratch) as mount:
            (mount.path / "file").write_text("The daemon has been in use.")
            mount.await_rest()
            before = mount.cpu_s()
            time.sleep(IDLE_S)
            figures = [f"{(mount.cpu_s() - before) / IDLE_S:.3%}",
                       f"{mount.peak_bytes() / MIB:.1f}"]
        shutil.rmtree(scratch / "source")
        return [contender.name, *figures]

    print_table([f"idle for {IDLE_S} s", "share of a core", "peak MiB"],
                (row(contender) for contender in contenders if contender.serve))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev peers", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--newer", type=Path, help="a build against libfuse 3.17 or later")
    parser.add_argument("--earlier", type=Path, help="a build of another commit, to compare with")
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: data and tree")
    parser.add_argument("--source", action="append", choices=["tmpfs", "ext4"],
                        help="default: both; ext4 is on a loop device in memory")
    parser.add_argument("--only", help="names of contenders, with commas")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mib", type=int, default=512, help="how much data (512)")
    parser.add_argument("--tree", type=Path, default=TREE, help=f"what to untar ({TREE})")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.mib < 64 or arguments.mib % 64:
        parser.error("give at least 1 round, and a multiple of 64 MiB")
    known = all_contenders(*(build and build.resolve()
                             for build in (arguments.build, arguments.newer, arguments.earlier)))
    names = [contender.name for contender in known]
    wanted = arguments.only.split(",") if arguments.only else names
    if set(wanted) - set(names):
        parser.error(f"--only takes some of {','.join(names)}")
    arguments.contenders = [contender for contender in known if contender.name in wanted]
    return arguments


def main() -> None:
    arguments = parse_arguments()
    suites, total = arguments.suite or SUITES[:2], arguments.mib * MIB
    with tempfile.TemporaryDirectory(prefix="measfs-", dir="/dev/shm") as name:
        scratch = Path(name)
        series = [*([data_loads(total)] if "data" in suites else []),
                  *([tree_loads(scratch, arguments.tree.resolve())] if "tree" in suites else []),
                  *(thread_loads(total) if "threads" in suites else []),
                  *([trickle_load()] if "trickle" in suites else [])]
        for source in (arguments.source or ["tmpfs", "ext4"]) if series else []:
            with contextlib.ExitStack() as stack:
                image = stack.enter_context(ext4_image(scratch)) if source == "ext4" else None
                samples = compete(
                    arguments.contenders, series,
                    lambda: mounted_image(image) if image else contextlib.nullcontext(scratch),
                    scratch, arguments.rounds)
            print(f"\n## {source}, {arguments.rounds} rounds")
            for loads in series:
                for report in (print_speeds, print_ratios, print_costs, print_disturbances):
                    report(arguments.contenders, loads, samples)
        if "idle" in suites:
            print_idle(arguments.contenders, scratch)


if __name__ == "__main__":
    main()
