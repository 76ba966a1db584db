"""Benchmarks of whether an answer repeats, and of what is compared besides throughput."""
import contextlib
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

from scipy import stats

from check_paired import DIRECT
from rig import Json, Mount, Rig, print_table, run

RUNS = 20
GATES = 100
LONG_RUNS = 5


def repeats(rig: Rig, directory: Path, *flags: str) -> None:
    def row(answers: tuple[Json, ...]) -> list[object]:
        median = statistics.median(answer["cost"] for answer in answers)
        intervals = [answer["ci95"] for answer in answers]
        return [*(answers[0][key] for key in ("label", "side", "baseline")),
                f"{100 * median:.1f}",
                sum(low <= median <= high for low, high in intervals),
                f"{statistics.median(50 * (high - low) for low, high in intervals):.1f}",
                statistics.median(answer.get("layouts", 1) for answer in answers),
                ", ".join(sorted({answer.get("crypto", "") for answer in answers}))]

    runs, seconds = [], []
    for _ in range(RUNS):
        began = time.monotonic()
        runs.append(rig.measfs("cost", directory, "--json", *flags)["comparisons"])
        seconds.append(time.monotonic() - began)
    print_table(["workload", "side", "against", "median", f"intervals of {RUNS} that hold it",
                 "half-width", "layouts", "verdicts"], map(row, zip(*runs)))
    halfwidths = [50 * (each["ci95"][1] - each["ci95"][0]) for rows in runs for each in rows]
    print(f"\nThe median half-width is {statistics.median(halfwidths):.1f} points, and a run takes "
          f"{min(seconds):.0f} to {max(seconds):.0f} s.")


def choices(rig: Rig, directory: Path) -> None:
    repeats(rig, directory, "--with", "gcm,xts,fscrypt,gocryptfs")


def gate(rig: Rig, directory: Path) -> None:
    """The slower command does the same thing ten times, and not nine."""
    def row(times: int) -> list[object]:
        outcomes = []
        for _ in range(GATES):
            began = time.monotonic()
            status = subprocess.run(
                [rig.build / "measfs", "compare", "--fail-over", "5",
                 f"--command=old=md5sum {'data ' * 9}", f"--command=new=md5sum {'data ' * times}"],
                cwd=place, stdout=subprocess.DEVNULL, timeout=60).returncode
            outcomes.append((status, time.monotonic() - began))
        statuses, seconds = zip(*outcomes)
        return [f"{1 - 9 / times:.0%}", *map(statuses.count, (0, 3, 4)),
                f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"]

    with tempfile.TemporaryDirectory(dir=directory) as place:
        Path(place, "data").write_bytes(os.urandom(3 << 20))
        print_table(["true cost", "passed", "failed", "undecided", "median s", "longest s"],
                    map(row, (9, 10)))


def ratio_with_interval(ratios: list[float]) -> tuple[float, float, float]:
    logs = list(map(math.log, ratios))
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    middle = statistics.mean(logs)
    return math.exp(middle), math.exp(middle - margin), math.exp(middle + margin)


def served_seconds(daemon: int) -> float:
    """The CPU time of a daemon and of the kernel's threads, by their files in /proc."""
    ticks = 0
    for pid in (daemon, *Path("/proc/2/task/2/children").read_text().split()):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().split(")")[-1].split()
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def with_fio(mount: Mount, side: str, pattern: str, block: str) -> Json:
    before = served_seconds(mount.pid)
    job = json.loads(run(
        "fio", "--name=f", f"--directory={mount.path / side}", f"--rw={pattern}", f"--bs={block}",
        "--size=16m", "--direct=1", "--time_based", "--runtime=2", "--norandommap", "--thread",
        "--output-format=json"))["jobs"][0]
    report = job["write" if "write" in pattern else "read"]
    own_seconds = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    percentiles = report["clat_ns"]["percentile"]
    return {"p50": percentiles["50.000000"], "p99": percentiles["99.000000"],
            "cpu": (own_seconds + served_seconds(mount.pid) - before) / report["total_ios"]}


def accounts(rig: Rig, directory: Path) -> None:
    def rows(workload: str, pattern: str, block: str) -> Iterator[list[object]]:
        ours = rig.measfs("cost", place, "--workload", workload, "--seconds", 10, "--threads", 1,
                          "--size", "16m", "--json")["comparisons"][0]
        runs = []
        for turn in range(LONG_RUNS):
            with rig.mounted(Path(place, f"{workload}{turn}"),
                             f"{DIRECT},transport=calibrated") as mount:
                for side in ("plain", "encrypted"):
                    (mount.path / side / "f.0.0").write_bytes(os.urandom(16 << 20))
                runs.append({side: with_fio(mount, side, pattern, block)
                             for side in ("plain", "encrypted")[::1 if turn % 2 else -1]})
        for key in ("p50", "p99", "cpu"):
            ratio, low, high = ratio_with_interval(
                [each["encrypted"][key] / each["plain"][key] for each in runs])
            own_low, own_high = ours[key]["ci95"]
            yield [workload, key, f"{ours[key]['ratio']:.2f} ({own_low:.2f}-{own_high:.2f})",
                   f"{ratio:.2f} ({low:.2f}-{high:.2f})",
                   "yes" if low <= own_high and own_low <= high else "**no**"]

    with tempfile.TemporaryDirectory(dir=directory) as place:
        print_table(["workload", "ratio", "`cost`", "fio and the kernel", "the intervals meet"],
                    (row for case in (("rand-read", "randread", "4k"),
                                      ("rand-write", "randwrite", "4k"), ("seq-read", "read", "1m"))
                     for row in rows(*case)))
