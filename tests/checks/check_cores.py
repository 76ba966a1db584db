"""The cores that cost gives for each scheme, against the whole machine's counters meanwhile."""
import contextlib
import itertools
import os
import statistics
import threading
import time
from pathlib import Path
from typing import Iterator, NamedTuple

from check_sustained import SCHEMES, virtual_disk
from rig import Rig, print_table

LOADS = [("database", 2000), ("seq-write", 150), ("postgres", 2000)]
SECONDS = 80
SAMPLING_S = 0.1

# A turn that takes so much longer than the usual one has a new layout in it.
LONGEST_TURN = 1.25


class Sample(NamedTuple):
    time: float
    running_s: float  # by the scheduler, for all tasks
    busy_s: float  # the time of all cores that was not idle


def sample() -> Sample:
    now = time.time()
    idle, iowait = map(int, Path("/proc/stat").read_text().split()[4:6])
    return Sample(now, int(Path("/sys/fs/cgroup/cpuacct/cpuacct.usage").read_text()) / 1e9,
                  os.sysconf("SC_NPROCESSORS_ONLN") * now
                  - (idle + iowait) / os.sysconf("SC_CLK_TCK"))


@contextlib.contextmanager
def sampling() -> Iterator[list[Sample]]:
    def take() -> None:
        while not is_over.wait(SAMPLING_S):
            samples.append(sample())

    samples: list[Sample] = []
    is_over = threading.Event()
    threading.Thread(target=take).start()
    try:
        yield samples
    finally:
        is_over.set()


def counted_cores(samples: list[Sample], turns: list[tuple[float, float]]) -> list[float]:
    """By each counter, in the middle of the turns, whose ends have the emptying of caches."""
    usual_s = statistics.median_low(end - start for start, end in turns)
    middles = [[at for at in samples if 0.15 < (at.time - start) / (end - start) < 0.8]
               for start, end in turns if 1 / LONGEST_TURN < (end - start) / usual_s < LONGEST_TURN]
    seconds, *counted = (sum(middle[-1][field] - middle[0][field] for middle in middles)
                         for field in range(len(Sample._fields)))
    return [each / seconds for each in counted]


def cores(rig: Rig, directory: Path) -> None:
    def rows(workload: str, rate: int) -> Iterator[list[object]]:
        log = rig.scratch / f"{workload}.log"
        with sampling() as samples:
            found = rig.measfs("cost", disk, "--with", ",".join(SCHEMES), "--workload", workload,
                               "--rate", rate, "--seconds", SECONDS, "--json", "--before",
                               f"echo $MEASFS_SIDE $(date +%s.%N) >> {log}")["comparisons"]
        starts = [line.split() for line in log.read_text().splitlines()]
        for side, said in [("native", found[0]["cores"]["baseline"]),
                           *((row["side"], row["cores"]["side"]) for row in found)]:
            turns = [(float(start), float(end))
                     for (name, start), (_, end) in itertools.pairwise(starts) if name == side]
            yield [workload, rate, side, f"{said:.3f}",
                   *(f"{each:.3f} ({said / each - 1:+.0%})"
                     for each in counted_cores(samples, turns))]

    with virtual_disk(rig, directory) as disk:
        print_table(["workload", "rate", "side", "`cost`", "by the scheduler", "by idle time"],
                    itertools.chain.from_iterable(itertools.starmap(rows, LOADS)))
