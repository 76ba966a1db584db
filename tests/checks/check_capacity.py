"""The capacity that --p99 finds, against a bisection by hand with long runs at each rate."""
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Callable

from check_postgres import by_measfs, pgbench, server_by_hand
from check_rates import FILE_BYTES, mounted_model, one_server, open_loop_percentiles
from check_sustained import virtual_disk
from rig import Json, Rig, print_table

OBJECTIVE_S = 0.010
OBJECTIVE = f"--p99={1e3 * OBJECTIVE_S:g}ms"
SERVICE_S = 0.001
SECONDS_AT_EACH_RATE = 15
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


def p99_of_pgbench(rig: Rig, top: Path, rate: int) -> float:
    with tempfile.TemporaryDirectory(dir=rig.scratch) as logs:
        pgbench(top, f"-c 8 -T {SECONDS_AT_EACH_RATE} -R {rate} -l --log-prefix={logs}/log")
        return statistics.quantiles((int(line.split()[2]) / 1e6 for log in Path(logs).iterdir()
                                     for line in log.read_text().splitlines()), n=100)[98]


def postgres_capacity(rig: Rig, directory: Path) -> None:
    def row(name: str) -> list[object]:
        with server_by_hand(rig, disk, name) as top:
            most = float(pgbench(top, "-c 8 -T 10").split("tps = ")[1].split()[0])
            by_hand = bisected(lambda rate: p99_of_pgbench(rig, top, rate), 1.25 * most)
        return row_of("postgres", found, name == "native", by_hand)

    with virtual_disk(rig, directory) as disk:
        (found,) = by_measfs(rig, disk, "--with=gcm", OBJECTIVE)
        print_table(HEAD, map(row, ["native", "gcm"]))
