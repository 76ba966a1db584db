"""Checks measfs's numbers against fio's and against runs without encryption. Prints Markdown.

Run it as root on an otherwise idle machine.
"""
import argparse
import itertools
import os
import tempfile
from pathlib import Path

from check_below import block_times, rankings
from check_bench import experiments
from check_capacity import capacity, postgres_capacity
from check_cores import cores
from check_engines import engines
from check_estimates import estimates
from check_format import formats
from check_known import known
from check_luks import luks
from check_models import luks_on_models, models
from check_overhead import probe, watching
from check_paired import agreement, coverage, luck, precision
from check_postgres import postgres
from check_rates import rates
from check_repeats import accounts, choices, gate, repeats
from check_replay import replays
from check_sustained import full_memory, neighbours, sustained
from check_trial import trials
from estimate_cases import MODELS, SETS
from rig import Rig, fio, print_table, run

MIB = 1 << 20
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
        with rig.mounted(source, "cache=none,backing_direct") as mount:
            lay_out(mount.path / "plain", 4)
            mount.control(f"device {device}")
            return device_figures(mount.path / "plain")

    profile = rig.scratch / "loop.json"
    with rig.throttled_loop() as loop:
        profile.write_text(run(rig.build / "measfs", "calibrate", loop))
        rows = {"throttled loop device": through_measfs(loop / "source", "none")}
    rows["its calibrated model"] = through_measfs(rig.scratch / "source", profile)
    rows.update({name: through_measfs(rig.scratch / "source", name) for name in MODELS})
    print_table(["device", "read MB/s", "write MB/s", "read IOPS", "write IOPS",
                 "read IOPS, 4 threads",
                 "write IOPS, 4 threads"],
                ([name, *(f"{figure:,.0f}" for figure in rows[name])] for name in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    checks = {"layers": layers, "devices": devices, "probe": probe, "watching": watching,
              "bench": experiments, "formats": formats, "intervals": coverage,
              "precision": precision, "agreement": agreement, "trial": trials,
              "rankings": rankings, "below": block_times, "replay": replays, "luck": luck,
              "known": known, "rates": rates}
    on_disk = {"engines": engines, "repeats": repeats, "gate": gate, "accounts": accounts,
               "postgres": postgres, "choices": choices, "sustained": sustained, "luks": luks,
               "neighbours": neighbours, "full-memory": full_memory, "capacity": capacity,
               "postgres-capacity": postgres_capacity, "cores": cores, "models": models,
               "luks-on-models": luks_on_models}
    parser.add_argument("check", choices=["verdict", *checks, *on_disk])
    parser.add_argument("--directory", type=Path, default=Path(os.getenv("TMPDIR", "/var/tmp")),
                        help=f"for verdict, {', '.join(on_disk)}: a directory on a real disk "
                        "(%(default)s)")
    parser.add_argument("--set", choices=SETS, default="fresh", help="the work for verdict")
    parser.add_argument("--keep", type=Path,
                        help="a file for verdict's measurements; if it exists, they are reused")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="measfs-", dir="/dev/shm") as scratch:
        rig = Rig(arguments.build.resolve(), Path(scratch))
        if arguments.check == "verdict":
            estimates(rig, arguments.set, arguments.directory, arguments.keep)
        elif arguments.check in on_disk:
            on_disk[arguments.check](rig, arguments.directory)
        else:
            checks[arguments.check](rig)


if __name__ == "__main__":
    main()
