"""The cores that cost gives for each scheme, against the kernel's count of idle time."""
import itertools
import os
import statistics
from pathlib import Path
from typing import Iterator

from check_sustained import SCHEMES, virtual_disk
from rig import Rig, print_table

RATES = {"database": 2000, "seq-read": 300, "postgres": 1000}
SECONDS = 80

# A line of the log has the side, the time, and then the first line of /proc/stat.
IDLE_IOWAIT_AND_STEAL = (6, 7, 10)


def cores_by_side(log: Path) -> dict[str, float]:
    """The median from the start of a side's turn to that of the next, which leaves out set-ups."""
    lines = [line.split() for line in log.read_text().splitlines()]
    turns: dict[str, list[float]] = {}
    for first, second in itertools.pairwise(lines):
        unused_s = sum(int(second[column]) - int(first[column])
                       for column in IDLE_IOWAIT_AND_STEAL) / os.sysconf("SC_CLK_TCK")
        turns.setdefault(first[0], []).append(
            os.sysconf("SC_NPROCESSORS_ONLN") - unused_s / (float(second[1]) - float(first[1])))
    return {side: statistics.median(cores) for side, cores in turns.items()}


def cores(rig: Rig, directory: Path) -> None:
    def rows(workload: str) -> Iterator[list[object]]:
        log = rig.scratch / f"{workload}.log"
        found = rig.measfs(
            "cost", disk, "--with", ",".join(SCHEMES), "--workload", workload, "--rate",
            RATES[workload], "--seconds", SECONDS, "--json", "--before",
            f"read cpu < /proc/stat; echo $MEASFS_SIDE $(date +%s.%N) $cpu >> {log}")["comparisons"]
        said = {"native": found[0]["cores"]["baseline"],
                **{row["side"]: row["cores"]["side"] for row in found}}
        for side, counted in sorted(cores_by_side(log).items()):
            yield [workload, RATES[workload], side, f"{said[side]:.3f}", f"{counted:.3f}",
                   f"{said[side] / counted - 1:+.0%}"]

    with virtual_disk(rig, directory) as disk:
        print_table(["workload", "rate", "side", "`cost`", "the kernel's counters", "difference"],
                    itertools.chain.from_iterable(map(rows, RATES)))
