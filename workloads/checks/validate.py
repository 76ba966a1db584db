"""Checks measfs's numbers against fio's and against runs without encryption. Prints Markdown.

Run it as root on an otherwise idle machine.
"""
import argparse
import contextlib
import itertools
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from check_bench import experiments
from check_format import formats
from check_overhead import probe, watching
from rig import Json, Mount, Rig, evict, fio, print_table, run

MIB = 1 << 20
TARGETS = ["tmpfs", "loop", "hdd", "sata-ssd", "nvme"]
MODES = {"cached": "cache=auto", "direct": "cache=none,backing_direct"}
PATTERNS = {"read": "1m", "write": "1m", "randread": "4k", "randwrite": "4k"}
CIPHERS = ["gcm", "xts"]
FILE_BYTES = 64 * MIB


def lay_out(directory: Path, files: int = 1) -> None:
    fio(directory, "write", "1m", size=FILE_BYTES, numjobs=files, end_fsync=1)


def layers(rig: Rig) -> None:
    def row(transport: str, pattern: str, block: str, threads: int) -> list[object]:
        ratios = []
        for _ in range(3):
            with rig.mounted(rig.scratch / "source", f"cache=none,transport={transport}") as mount:
                lay_out(mount.path / "encrypted", threads)
                mount.control("reset")
                seen = fio(mount.path / "encrypted", f"rand{pattern}", block, size=FILE_BYTES,
                           numjobs=threads, time_based=1, runtime="700ms").mean_latency_ns
                total = mount.stats()["ops"][pattern]["layers"]["total"]
            ratios.append(total["sum_ns"] / total["count"] / seen - 1)
        return [transport, pattern, block, threads, *(f"{ratio:+.1%}" for ratio in sorted(ratios))]

    cases = itertools.product(["kernel", "calibrated"], ["read", "write"], ["4k", "128k"], [1, 4])
    print_table(["transport", "operation", "size", "threads", "lowest", "median", "highest"],
                itertools.starmap(row, cases))


@dataclass
class Cell:
    measured: float
    spread: float  # half the distance between the highest and the lowest of the pairs
    verdicts: list[Json]
    snapshot: Json

    @property
    def predicted(self) -> float:
        return statistics.median(verdict["cost"] for verdict in self.verdicts)


def throughput(mount: Mount, target: str, variant: str, pattern: str, threads: int) -> float:
    """From cold caches and an idle device. A write run ends with fsync, which is timed too."""
    mount.control("device none")
    if target == "loop":
        evict(mount.source / variant)
    mount.control(f"device {target}" if target in TARGETS[2:] else "reset")
    is_cached = not mount.stats()["backing_direct"]
    limits: Json = {"time_based": 1, "runtime": "600ms" if target in ("hdd", "loop") else "300ms"}
    if "write" in pattern and is_cached and target in ("hdd", "loop"):
        # A cache would take in seconds of the device's work, for the fsync to wait for.
        amount = FILE_BYTES if pattern == "write" else 4096 * (120 if target == "hdd" else 4000)
        limits = {"io_size": amount // threads}
    elif "read" in pattern and is_cached and target == "loop":
        limits = {"runtime": "600ms"}
    return fio(mount.path / variant, pattern, PATTERNS[pattern], size=FILE_BYTES, numjobs=threads,
               direct=int(not is_cached), end_fsync=int("write" in pattern), **limits).bytes_per_s


def measure_cell(mount: Mount, target: str, pattern: str, threads: int, pairs: int) -> Cell:
    costs, snapshots = [], []
    for turn in range(pairs):
        speed = {}
        for variant in ("plain", "encrypted")[::1 if turn % 2 else -1]:
            speed[variant] = throughput(mount, target, variant, pattern, threads)
            snapshots += [mount.stats()] if variant == "encrypted" else []
        costs.append(1 - speed["encrypted"] / speed["plain"])
    return Cell(statistics.median(costs), (max(costs) - min(costs)) / 2,
                [snapshot["verdict"] for snapshot in snapshots], snapshots[-1])


def measure_cells(rig: Rig, targets: list[str],
                  pairs: int) -> Iterator[tuple[tuple[str, ...], Cell]]:
    for target, cipher in itertools.product(targets, CIPHERS):
        with contextlib.ExitStack() as stack:
            place = stack.enter_context(rig.throttled_loop()) if target == "loop" else rig.scratch
            source = place / cipher
            for mode in MODES:
                with rig.mounted(source, f"{MODES[mode]},cipher=aes-256-{cipher}") as mount:
                    if not any((source / "plain").iterdir()):
                        for variant in ("plain", "encrypted"):
                            lay_out(mount.path / variant, 4)
                    for pattern, threads in itertools.product(PATTERNS, (1, 4)):
                        yield ((target, cipher, mode, pattern, str(threads)),
                               measure_cell(mount, target, pattern, threads, pairs))


def summarize(what: str, errors: list[float]) -> None:
    print(f"\n{what}: {len(errors)} cases, median error {100 * statistics.median(errors):.1f}, "
          f"worst {100 * max(errors):.1f}, {sum(error > 0.1 for error in errors)} over 10.")


def predict(rig: Rig, snapshot: Json, *flags: str) -> float:
    path = rig.scratch / "stats.json"
    path.write_text(json.dumps(snapshot))
    return json.loads(run(rig.build / "measfs", "whatif", path, "--json",
                          *flags))["verdict"]["cost"]


def verdicts(rig: Rig, targets: list[str], pairs: int, keep: Path | None) -> None:
    cells = {}
    for key, cell in measure_cells(rig, targets, pairs):
        print(*key, f"{cell.measured:.0%} ±{cell.spread:.0%} {cell.predicted:.0%}", file=sys.stderr)
        cells[key] = cell
        if keep:
            keep.mkdir(exist_ok=True)
            (keep / f"{'_'.join(key)}.json").write_text(
                json.dumps({**cell.snapshot, "measured": cell.measured}))

    def entry(cell: Cell, predicted: float) -> str:
        text = f"{100 * predicted:.0f} / {100 * cell.measured:.0f} ±{100 * cell.spread:.0f}"
        return f"**{text}**" if abs(predicted - cell.measured) > 0.1 else text

    cases = [key[1:] for key in cells if key[0] == targets[0]]
    head = ["cipher", "mode", "pattern", "threads"]
    print_table(head + targets, ([*case, *(entry(cell, cell.predicted)
                                           for key, cell in cells.items() if key[1:] == case)]
                                 for case in cases))
    summarize("Verdict", [abs(cell.predicted - cell.measured) for cell in cells.values()])
    false = [key for key, cell in cells.items() if cell.measured >= 0.1
             and any(verdict["crypto"] == "hidden" for verdict in cell.verdicts)]
    covered = sum(cell.snapshot["verdict"]["cost_range"][0] <= max(cell.measured, 0)
                  <= cell.snapshot["verdict"]["cost_range"][1] for cell in cells.values())
    print(f"Hidden, in any run, at a measured cost of 10% or more: {len(false)}",
          *(f"({' '.join(key)})" for key in false))
    print(f"Measured cost within the printed range: {covered} of {len(cells)}.")

    if {"hdd", "nvme", "tmpfs"} <= set(targets):
        guesses = {(target, *case): predict(rig, cells[("hdd", *case)].snapshot, "--device", target)
                   for target in ("nvme", "tmpfs") for case in cases}
        print_table(head + ["hdd to nvme", "hdd to tmpfs"],
                    ([*case, *(entry(cells[(target, *case)], guesses[(target, *case)])
                               for target in ("nvme", "tmpfs"))] for case in cases))
        summarize("whatif --device", [abs(guesses[key] - cells[key].measured) for key in guesses])
    summarize("whatif --cipher", [
        abs(predict(rig, cells[(key[0], CIPHERS[key[1] == "gcm"], *key[2:])].snapshot, "--cipher",
                    f"aes-256-{key[1]}") - cell.measured) for key, cell in cells.items()])


def device_figures(directory: Path) -> list[float]:
    """Sequential MB/s, then random IOPS with 1 and with 4 threads; each for reads, then writes."""
    figures = []
    for prefix, block, threads in (("", "1m", 1), ("rand", "4k", 1), ("rand", "4k", 4)):
        for direction in ("read", "write"):
            outcome = fio(directory, prefix + direction, block, size=FILE_BYTES, numjobs=threads,
                          time_based=1, runtime=2, ramp_time="500ms", direct=1)
            figures.append(outcome.iops if prefix else outcome.bytes_per_s / 1e6)
    return figures


def devices(rig: Rig) -> None:
    def through_measfs(source: Path, device: object) -> list[float]:
        with rig.mounted(source, MODES["direct"]) as mount:
            lay_out(mount.path / "plain", 4)
            mount.control(f"device {device}")
            return device_figures(mount.path / "plain")

    profile = rig.scratch / "loop.json"
    with rig.throttled_loop() as loop:
        profile.write_text(run(rig.build / "measfs", "calibrate", loop))
        rows = {"throttled loop device": through_measfs(loop / "source", "none")}
    rows["its calibrated model"] = through_measfs(rig.scratch / "source", profile)
    rows.update({name: through_measfs(rig.scratch / "source", name) for name in TARGETS[2:]})
    print_table(["device", "read MB/s", "write MB/s", "read IOPS", "write IOPS",
                 "read IOPS, 4 threads",
                 "write IOPS, 4 threads"],
                ([name, *(f"{figure:,.0f}" for figure in rows[name])] for name in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    checks = {"layers": layers, "devices": devices, "probe": probe, "watching": watching,
              "bench": experiments, "formats": formats}
    parser.add_argument("check", choices=["verdict", *checks])
    parser.add_argument("--target", action="append", choices=TARGETS,
                        help="for verdict; default all")
    parser.add_argument("--pairs", type=int, default=3, help="plain and encrypted runs per case")
    parser.add_argument("--keep", type=Path, help="a directory for each case's stats.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="measfs-", dir="/dev/shm") as scratch:
        rig = Rig(arguments.build.resolve(), Path(scratch))
        if arguments.check == "verdict":
            verdicts(rig, arguments.target or TARGETS, arguments.pairs, arguments.keep)
        else:
            checks[arguments.check](rig)


if __name__ == "__main__":
    main()
