"""The capacity that --p99 finds, against a bisection by hand with long runs at each rate."""
import functools
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Callable

from by_hand import Folder, empty_caches
from check_postgres import SCALE, by_measfs, pgbench, server_by_hand, with_little_memory
from check_rates import FILE_BYTES, mounted_model, one_server, open_loop_percentiles
from check_sustained import virtual_disk
from rig import Json, Rig, print_table

OBJECTIVE_S = 0.010
OBJECTIVE = f"--p99={1e3 * OBJECTIVE_S:g}ms"
SERVICE_S = 0.001
SECONDS_AT_EACH_RATE = 15

# The shipped plan's database, and the length of its turns.
PLAN_SCALE, PLAN_TURN_S = 10, 2

HEAD = ["load", "side", "`--p99`", "by hand", "difference"]


def bisected(p99_at: Callable[[int], float], most: float) -> float:
    """Between an eighth of `most` and that, to within 2%."""
    low, high = most / 8, most
    for _ in range(6):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if p99_at(round(middle)) <= OBJECTIVE_S else (low, middle)
    return math.sqrt(low * high)


def row_of(load: str, found: Json, of_baseline: bool, by_hand: float) -> list[object]:
    key = "baseline_throughput" if of_baseline else "throughput"
    low, high = found[f"{key}_ci95"]
    return [load, found["baseline" if of_baseline else "side"],
            f"{found[key]:,.0f} ({low:,.0f} to {high:,.0f})", f"{by_hand:,.0f}",
            f"{found[key] / by_hand - 1:+.0%}"]


def timed_search(rig: Rig, *arguments: object) -> tuple[Json, str]:
    began = time.monotonic()
    (found,) = rig.measfs("cost", *arguments, OBJECTIVE, "--json")["comparisons"]
    return found, f"{(time.monotonic() - began) / 2:.0f}"


def on_a_model(rig: Rig) -> list[object]:
    profile = one_server(rig, SERVICE_S)
    found, seconds = timed_search(rig, rig.scratch, "--device", profile, "--workload=rand-read",
                                  "--size", FILE_BYTES)
    with mounted_model(rig, profile) as mount:
        by_hand = bisected(lambda rate: open_loop_percentiles(
            mount.path / "plain/f.0", rate, SECONDS_AT_EACH_RATE)[99], 1 / SERVICE_S)
    return [*row_of("rand-read on a model", found, True, by_hand), seconds]


def on_a_disk(rig: Rig, directory: Path) -> list[object]:
    """No other client is fast enough here, so the search by hand uses --rate."""
    def compared(*flags: object) -> Json:
        return rig.measfs("cost", *load, "--json", *flags)["comparisons"][0]

    load = (directory, "--with=gcm", "--workload=database")
    found, seconds = timed_search(rig, *load)
    by_hand = bisected(lambda rate: compared(
        "--rate", rate, "--seconds", 2 * SECONDS_AT_EACH_RATE)["p99"]["side_ns"] / 1e9,
        1.25 * compared("--threads=32", "--seconds=8")["throughput"])
    return [*row_of("database on the disk", found, False, by_hand), seconds]


def capacity(rig: Rig, directory: Path) -> None:
    print_table([*HEAD, "seconds for each side"], [on_a_model(rig), on_a_disk(rig, directory)])


def latencies_of_pgbench(rig: Rig, folder: Folder, rate: int, seconds: int) -> list[float]:
    with tempfile.TemporaryDirectory(dir=rig.scratch) as logs:
        pgbench(folder, f"-c 8 -T {seconds} -R {rate} -l --log-prefix={logs}/log")
        return [int(line.split()[2]) / 1e6
                for log in Path(logs).iterdir() for line in log.read_text().splitlines()]


def p99_in_one_run(rig: Rig, folder: Folder, rate: int) -> float:
    latencies = latencies_of_pgbench(rig, folder, rate, SECONDS_AT_EACH_RATE)
    return statistics.quantiles(latencies, n=100)[98]


def p99_in_cold_runs(rig: Rig, folder: Folder, rate: int) -> float:
    """Like the plan, it leaves out the first quarter of each run."""
    latencies = []
    for _ in range(SECONDS_AT_EACH_RATE // PLAN_TURN_S):
        empty_caches(folder)
        latencies += latencies_of_pgbench(rig, folder, rate, PLAN_TURN_S)[rate * PLAN_TURN_S // 4:]
    return statistics.quantiles(latencies, n=100)[98]


def postgres_capacity(rig: Rig, directory: Path) -> None:
    def by_hand(name: str, scale: int, p99_at: Callable[[Rig, Folder, int], float]) -> float:
        with server_by_hand(rig, disk, name, scale) as folder:
            most = float(pgbench(folder, "-c 8 -T 5").split("tps = ")[1].split()[0])
            return bisected(functools.partial(p99_at, rig, folder), 1.25 * most)

    def with_the_same_load(name: str) -> list[object]:
        return row_of("the same load", found, name == "native",
                      by_hand(name, PLAN_SCALE, p99_in_cold_runs))

    def with_full_memory(name: str) -> list[object]:
        with with_little_memory():
            return row_of("memory is full", found, name == "native",
                          by_hand(name, SCALE, p99_in_one_run))

    with virtual_disk(rig, directory) as disk:
        (found,) = by_measfs(rig, disk, "--with=gcm", OBJECTIVE)
        print_table(HEAD, (row(name) for row in (with_the_same_load, with_full_memory)
                           for name in ("native", "gcm")))
