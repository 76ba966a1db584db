"""Measures measfs beside other filesystems, on the paired engine. Prints Markdown.

Run it as root on an otherwise idle machine. It empties the machine's page cache many times.
"""
import argparse
import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from contenders import Contender, Kind, Served, all_contenders, served
from loads import MIB, TREE, Load, build_loads, data_loads, thread_loads, tree_loads, trickle_load
from rig import Json, Rig, ext4_image, mounted_image, print_table

SUITES = ["data", "tree", "builds", "threads", "trickle", "idle"]
DEFAULT_CONTENDERS = "gcm,gocryptfs,gocryptfs-tuned,securefs,securefs-tuned,null,kernel"
MAX_CONTENDERS = 8  # measfs compare takes no more
IDLE_S = 10

Field = dict[str, Served]  # by the contenders' names, with the one that is judged first


@dataclass
class Standing:
    """One contender in one load."""
    rate: float
    lead: tuple[float, float, float]  # the first contender's speed over this one's; low and high


def race(rig: Rig, field: Field, load: Load, seconds: float) -> dict[str, Standing]:
    def lead(answer: Json) -> tuple[float, float, float]:
        point, low, high = (1 / (1 - cost) for cost in (answer["cost"], *answer["ci95"]))
        return point, low, high

    field = {name: mount for name, mount in field.items()
             if not (load.needs_content and mount.contender.kind == Kind.NULL)}
    answers = rig.measfs("compare", *(f"--side={name}={field[name].path}" for name in field),
                         "--seconds", seconds, "--json", *load.flags)["comparisons"]
    standings = {answers[0]["baseline"]: Standing(answers[0]["baseline_throughput"], (1, 1, 1)),
                 **{answer["side"]: Standing(answer["throughput"], lead(answer))
                    for answer in answers}}
    print(f"{load.name}:", *(f"{name} {load.scale * standings[name].rate:.1f}" for name in field),
          file=sys.stderr)
    return standings


def print_races(rig: Rig, field: Field, loads: list[Load], seconds: float) -> None:
    def against(rivals: list[str], standings: dict[str, Standing]) -> str:
        """The lower bound is the lowest against any of them, so it holds whichever is the best."""
        if not standings.keys() >= set(rivals):
            return "-"
        point, _, high = min(standings[name].lead for name in rivals)
        low = min(standings[name].lead[1] for name in rivals)
        return f"{point:.2f} ({low:.2f}-{high:.2f})"

    results = [race(rig, field, load, seconds) for load in loads]
    first, *others = field
    peers = [name for name in others if field[name].contender.kind == Kind.ENCRYPTING_PEER]
    groups = {**({"the best encrypting peer": peers} if peers else {}),
              **{name: [name] for name in others if name not in peers}}
    print_table(["speed", *(f"{load.name}, {load.unit}" for load in loads)],
                ([name, *(f"{load.scale * standings[name].rate:,.1f}" if name in standings else "-"
                          for load, standings in zip(loads, results))] for name in field))
    print_table([f"{first} over (95% interval)", *(load.name for load in loads)],
                ([title, *(against(groups[title], standings) for standings in results)]
                 for title in groups))


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_words(mount: Served, load: Load, alone: Callable[[Path], float]) -> str:
    for command in load.before_alone:
        subprocess.run(["sh", "-c", command], cwd=mount.path, stdout=subprocess.DEVNULL, check=True)
    mount.await_rest()
    daemon_s, load_s = mount.cpu_s(), children_cpu_s()
    amount = alone(mount.path)
    mount.await_rest()
    daemon_s, load_s = mount.cpu_s() - daemon_s, children_cpu_s() - load_s
    digits = 2 if load.cpu_unit == "s/GiB" else 0
    return f"{daemon_s / amount:.{digits}f} / {(daemon_s + load_s) / amount:.{digits}f}"


def print_appetites(field: Field, loads: list[Load]) -> None:
    """From one run of each load for each daemon, so these figures have no interval."""
    def row(mount: Served) -> list[object]:
        figures = [cpu_words(mount, load, load.alone) for load in loads if load.alone]
        (mount.path / "f.0").unlink(missing_ok=True)
        return [mount.contender.name, *figures, f"{mount.peak_bytes() / MIB:.0f}"]

    print_table(["CPU: daemon / with the load",
                 *(f"{load.name}, {load.cpu_unit}" for load in loads if load.alone), "peak MiB"],
                (row(mount) for mount in field.values()
                 if mount.pid and mount.contender.kind != Kind.NULL))


def print_idle(field: Field) -> None:
    daemons = [mount for mount in field.values() if mount.pid]
    for mount in daemons:
        (mount.path / "file").write_text("The daemon has been in use.")
    time.sleep(2)
    before = [mount.cpu_s() for mount in daemons]
    time.sleep(IDLE_S)
    print_table([f"idle for {IDLE_S} s", "share of a core"],
                ([mount.contender.name, f"{(mount.cpu_s() - cpu_s) / IDLE_S:.3%}"]
                 for mount, cpu_s in zip(daemons, before)))


def run_suite(rig: Rig, field: Field, suite: str, has_device: bool,
              arguments: argparse.Namespace) -> None:
    if suite == "idle":
        print_idle(field)
        return
    with tempfile.TemporaryDirectory(dir=rig.scratch) as name:
        makers: dict[str, Callable[[], list[Load]]] = {
            "data": lambda: data_loads(has_device),
            "tree": lambda: tree_loads(Path(name), arguments.tree.resolve()),
            "builds": lambda: build_loads(Path(name)),
            "threads": lambda: thread_loads(Path(name)),
            "trickle": lambda: [trickle_load()]}
        loads = [load for load in makers[suite]() if arguments.load in load.name]
        if any(load.flags for load in loads):
            print_races(rig, field, loads, arguments.seconds * len(field))
        if any(load.alone for load in loads) and not arguments.load and not arguments.no_cpu:
            print_appetites(field, loads)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev peers", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--earlier", type=Path, help="a build of another commit, to compare with")
    parser.add_argument("--suite", action="append", choices=SUITES,
                        help="default: data, tree and builds")
    parser.add_argument("--load", default="", help="only the loads with this text in their name")
    parser.add_argument("--source", action="append", choices=["tmpfs", "ext4"],
                        help="default: both; ext4 is on a loop device in memory")
    parser.add_argument("--only", default=DEFAULT_CONTENDERS,
                        help="the contenders, of which the first is judged (%(default)s)")
    parser.add_argument("--seconds", type=float, default=2,
                        help="for each contender in each load (%(default)s)")
    parser.add_argument("--no-cpu", action="store_true", help="leave out CPU time and memory")
    parser.add_argument("--tree", type=Path, default=TREE, help="what to untar (%(default)s)")
    arguments = parser.parse_args()
    known = {contender.name: contender for contender in all_contenders(
        *(build and build.resolve() for build in (arguments.build, arguments.earlier)))}
    wanted = list(dict.fromkeys(arguments.only.split(",")))
    if set(wanted) - set(known) or not 2 <= len(wanted) <= MAX_CONTENDERS:
        parser.error(f"--only takes 2 to {MAX_CONTENDERS} of {','.join(known)}")
    arguments.contenders = [known[name] for name in wanted]
    return arguments


def run_on(rig: Rig, source: str, contenders: list[Contender],
           arguments: argparse.Namespace) -> None:
    with contextlib.ExitStack() as undo:
        place = (undo.enter_context(mounted_image(undo.enter_context(ext4_image(rig.scratch))))
                 if source == "ext4" else rig.scratch)
        field = {contender.name: undo.enter_context(served(contender, place, rig.scratch))
                 for contender in contenders}
        print(f"\n## {source}")
        for suite in arguments.suite or SUITES[:3]:
            run_suite(rig, field, suite, source == "ext4", arguments)


def main() -> None:
    arguments = parse_arguments()
    for source in arguments.source or ["tmpfs", "ext4"]:
        with tempfile.TemporaryDirectory(prefix="measfs-", dir="/dev/shm") as scratch:
            run_on(Rig(arguments.build.resolve(), Path(scratch)), source, arguments.contenders,
                   arguments)


if __name__ == "__main__":
    main()
