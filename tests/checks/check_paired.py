"""Benchmarks of the paired engine: whether its intervals hold, and whether long runs agree."""
import contextlib
import itertools
import json
import math
import shutil
import statistics
from pathlib import Path
from typing import Callable, Iterator

from scipy import stats

from rig import Json, Mount, Rig, cpu_hog, fio, print_table, run

DIRECT = "cache=none,backing_direct"
LONG_RUNS = 5


def in_percent(cost: float, low: float, high: float) -> str:
    return f"{100 * cost:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def answer_in_percent(answer: Json) -> str:
    return in_percent(answer["cost"], *answer["ci95"])


def cost_of(rig: Rig, place: Path, device: str, *flags: object) -> Json:
    """Encrypted against plain."""
    model = ["--device", device] if device not in ("tmpfs", "loop") else []
    return rig.measfs("cost", place, *model, "--json", "--threads", 1, *flags)["comparisons"][0]


def slowed_reads(rig: Rig, place: Path, cost: float, spread: float, seed: int) -> list[float]:
    """The interval for a cost that slow_files.c injects, with or without luck for each file."""
    (place / "slowed").mkdir(exist_ok=True)
    return json.loads(run(
        "env", f"LD_PRELOAD={rig.build}/tests/libslow_files.so", f"COST={cost}", f"SPREAD={spread}",
        rig.build / "measfs", "compare", f"--side=a={place}", f"--side=b={place}/slowed",
        "--workload", "rand-read", "--cache", "direct", "--size", "1m", "--seconds", 0.3, "--seed",
        seed, "--threads", 1, "--json"))["comparisons"][0]["ci95"]


def luck(rig: Rig) -> None:
    def row(cost: float) -> list[object]:
        intervals = [slowed_reads(rig, rig.scratch, cost, 2, seed) for seed in range(100)]
        return [f"{cost:.0%}", sum(low <= cost <= high for low, high in intervals),
                f"{statistics.median(50 * (high - low) for low, high in intervals):.1f}"]

    print_table(["true cost", "intervals of 100 that hold it", "half-width"], map(row, (0, 0.2)))


def coverage(rig: Rig, comparisons: int = 200) -> None:
    """Half of the comparisons are in memory directly, and half go through FUSE."""
    def equal_sides(number: int) -> list[float]:
        first, second = places[number % 2]
        workload = ["rand-read", "seq-read", "rand-write", "seq-write", "metadata"][number % 5]
        answer = rig.measfs("compare", f"--side=a={first}", f"--side=b={second}", "--workload",
                            workload, "--cache", "direct", "--size", "16m", "--seconds", 0.4,
                            "--seed", number, "--threads", 1, "--json")["comparisons"][0]
        return answer["ci95"]

    def injected(cost: float) -> Callable[[int], list[float]]:
        return lambda number: slowed_reads(rig, places[number % 2][0], cost, 1, number)

    def entry(cost: float, neighbour: contextlib.AbstractContextManager[None]) -> str:
        measure, count = (injected(cost), comparisons // 2) if cost else (equal_sides, comparisons)
        with neighbour:
            intervals = [measure(number) for number in range(count)]
        held = sum(low <= cost <= high for low, high in intervals)
        halfwidth = statistics.median(50 * (high - low) for low, high in intervals)
        return f"{held} of {count}, ±{halfwidth:.0f}"

    with contextlib.ExitStack() as stack:
        mounts = [stack.enter_context(rig.mounted(rig.scratch / name,
                                                  "cache=none,transport=calibrated")).path / "plain"
                  for name in "ab"]
        places = [[rig.scratch] * 2, mounts]
        print_table(["true cost", "quiet", "beside a bursty CPU hog"],
                    ([f"{cost:.0%}", entry(cost, contextlib.nullcontext()),
                      entry(cost, cpu_hog(rig.scratch))] for cost in (0, 0.02, 0.05, 0.2)))


def precision(rig: Rig) -> None:
    def halfwidth(device: str, workload: str) -> str:
        intervals = [cost_of(rig, rig.scratch, device, "--workload", workload, "--seconds",
                             10)["ci95"] for _ in range(3)]
        return f"±{statistics.median(50 * (high - low) for low, high in intervals):.1f}"

    workloads = ["rand-read", "rand-write"]
    print_table(["10 seconds on", *workloads],
                ([device, *(halfwidth(device, workload) for workload in workloads)]
                 for device in ("tmpfs", "nvme")))


def with_fio(mount: Mount, variant: str, workload: str, cache: str) -> float:
    """A buffered run writes its file once. All writes end with fsync, which is timed."""
    pattern, block = {"seq-read": ("read", "1m"), "seq-write": ("write", "1m"),
                      "rand-read": ("randread", "4k"), "rand-write": ("randwrite", "4k"),
                      "dd-fsync": ("write", "1m")}[workload]
    limits: Json = {"direct": 1, "time_based": 1, "runtime": "1500ms", "norandommap": 1}
    if cache == "cold":
        limits = {"io_size": "16m"} if workload == "rand-write" else {}
        for path in (mount.source / variant).iterdir():
            run("dd", f"if={path}", "iflag=nocache", "count=0", "status=none")
    if workload == "dd-fsync":
        limits = {"filename": "new", "unlink": 1, "create_on_open": 1}
    return fio(mount.path / variant, pattern, block, size="64m", end_fsync=int("write" in pattern),
               **limits).bytes_per_s


def with_bench(rig: Rig, place: Path, device: str, variant: str, workload: str) -> float:
    """With one variant, bench has nothing to take turns with."""
    shutil.rmtree(rig.scratch / "results", ignore_errors=True)
    target = f"here={place}" if device in ("tmpfs", "loop") else device
    return rig.measfs("bench", "--workload", workload, "--target", target, "--variant", variant,
                      "--runs", 2, "--duration", 0.6, "--out", rig.scratch / "results",
                      "--json")["cells"][0]["mean"]


@contextlib.contextmanager
def long_runs(rig: Rig, place: Path, device: str, workload: str,
              cache: str) -> Iterator[Callable[[str], float]]:
    """Yields what measures one variant once."""
    if not workload.startswith(("seq", "rand", "dd")):
        yield lambda variant: with_bench(rig, place, device, variant, workload)
        return
    with rig.mounted(place / "long", DIRECT if cache == "direct" else "cache=auto") as mount:
        for variant in ("plain", "encrypted"):
            fio(mount.path / variant, "write", "1m", size="64m", end_fsync=1)
        mount.control(f"device {'none' if device in ('tmpfs', 'loop') else device}")
        yield lambda variant: with_fio(mount, variant, workload, cache)
    shutil.rmtree(place / "long")


def agreement_row(rig: Rig, device: str, workload: str, cache: str) -> list[object]:
    with rig.place_for(device) as place:
        answer = cost_of(rig, place, device, "--workload", workload, "--cache", cache, "--seconds",
                         8 if device in ("loop", "hdd") else 4)
        with long_runs(rig, place, device, workload, cache) as measure:
            speeds = [{variant: measure(variant)
                       for variant in ("plain", "encrypted")[::1 if turn % 2 else -1]}
                      for turn in range(LONG_RUNS)]
    logs = [math.log(speed["encrypted"] / speed["plain"]) for speed in speeds]
    margin = stats.t.ppf(0.975, LONG_RUNS - 1) * stats.sem(logs)
    cost, low, high = (1 - math.exp(statistics.mean(logs) + shift)
                       for shift in (0, margin, -margin))
    agrees = low <= answer["ci95"][1] and answer["ci95"][0] <= high
    return [workload, device, cache, answer_in_percent(answer), in_percent(cost, low, high),
            "yes" if agrees else "**no**"]


def agreement(rig: Rig) -> None:
    micro = ["seq-read", "seq-write", "rand-read", "rand-write"]
    others = ["metadata", "database", "fileserver", "mailserver", "webserver"]
    cases = [*(("tmpfs", workload, "direct") for workload in micro + others),
             ("hdd", "seq-read", "direct"), ("nvme", "rand-write", "direct"),
             ("loop", "seq-read", "direct"),
             *(("loop", workload, "cold") for workload in ("seq-write", "rand-write", "dd-fsync"))]
    print_table(["workload", "device", "cache", "`cost`, %", "long runs, %", "the intervals meet"],
                itertools.starmap(lambda *case: agreement_row(rig, *case), cases))
