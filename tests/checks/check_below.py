"""Benchmarks of the rankings, and of the block layer's times against the kernel's counters."""
import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

from check_paired import DIRECT
from rig import Json, Rig, fio, print_table, run

OTHER_FILES = 1_000_000
READS = {"heavy": 900_000, "light": 100_000}


def rankings(rig: Rig) -> None:
    """Two copies of dd read a file each, while find looks at all the other files."""
    source = rig.scratch / "source"
    for folder in range(OTHER_FILES // 1000):
        (source / "others" / str(folder)).mkdir(parents=True)
        for number in range(1000):
            os.mknod(source / "others" / str(folder) / str(number))
    for name, count in READS.items():
        shutil.copy("/bin/dd", rig.scratch / name)
        run("truncate", "-s", count * 512, source / f"{name}.data")
    with rig.mounted(source, "cache=none") as mount:
        mount.control("reset")
        with contextlib.ExitStack() as running:
            running.enter_context(subprocess.Popen(
                ["find", mount.path / "others", "-type", "f", "-readable", "-size", "+0"]))
            time.sleep(5)
            for name in READS:
                running.enter_context(subprocess.Popen(
                    [rig.scratch / name, f"if={mount.path / name}.data", "of=/dev/null",
                     "status=none"]))
        reports = [rig.measfs("stats", mount.path, "--by", subject, "--json")
                   for subject in ("file", "process")]
    for report in reports:
        all_ns = report["by_all"]["total_ns"]
        print_table([f"by {report['by_subject']}", "share of the time", "requests", "bytes"],
                    ([entry["name"], f"{entry['total_ns'] / all_ns:.2%}", f"{entry['count']:,}",
                      f"{entry['bytes']:,}"] for entry in report["by"][:3]))
        print(f"\nOf {report['by_all']['count']:,} requests. The stated error is "
              f"{100 * report['by_error_ns'] / all_ns:.2f} points.")


def below_row(rig: Rig, loop: Path, options: str, pattern: str, block: str) -> list[object]:
    with rig.mounted(loop / "source", options) as mount:
        fio(mount.path / "encrypted", "write", "1m", size="64m", end_fsync=1)
        mount.control("reset")
        fio(mount.path / "encrypted", pattern, block, size="64m", direct=1, time_based=1,
            runtime=4, norandommap=1)
        below: Json = mount.stats()["below"]
    wide, owners = below["stack"][1]["device_wide"], below["block"].values()
    requests = sum(owner["requests"] for owner in owners)
    traced_ms = sum(owner[stage]["sum_ns"] for owner in owners
                    for stage in ("queue", "device", "completion")) / 1e6
    split = [below["split"][f"{part}_ns"]
             for part in ("filesystem", "queue", "device", "completion", "other_wait")]
    return [f"{pattern}, {block}" + ("" if options == DIRECT else ", cached below"),
            f"{below['block']['own']['requests']:,} of {requests:,}",
            f"{traced_ms:.0f} / {wide['read_ms'] + wide['write_ms']}",
            " / ".join(f"{100 * ns / sum(split):.0f}" for ns in split)]


def block_times(rig: Rig) -> None:
    loads = [(DIRECT, "randread", "4k"), (DIRECT, "randwrite", "4k"), (DIRECT, "read", "1m"),
             (DIRECT, "write", "1m"), ("cache=none", "randread", "4k")]
    with rig.throttled_loop() as loop:
        print_table(["work", "block requests attributed", "their time, ms: traced / counters",
                     "filesystem / queue / device / completion / other, %"],
                    (below_row(rig, loop, *load) for load in loads))
