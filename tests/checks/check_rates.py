"""Latency at a rate, against queueing theory and against a client that shares no code with it."""
import contextlib
import itertools
import json
import math
import mmap
import os
import random
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal, localcontext
from pathlib import Path
from typing import Iterator

from rig import Json, Mount, Rig, fio, print_table

SERVICE_S = 0.002
RATES = (100, 250, 400)
SECONDS = 40
FILE_BYTES = 16 << 20
CLIENT_THREADS = 64
STALL_S, STALL_RATE = 0.2, 250


def one_server(rig: Rig, service_s: float) -> Path:
    """The profile of a device that serves one read at a time, each in the same time."""
    path = rig.scratch / "queue.json"
    path.write_text(json.dumps({"read_mb_s": 1e5, "write_mb_s": 1e5, "write_latency_us": 0,
                                "read_latency_us": 1e6 * service_s, "channels": 1}))
    return path


def share_waiting_at_most(wait: float, load: float) -> float:
    """Erlang's formula for an M/D/1 queue, with the wait in times of service."""
    with localcontext(prec=80):
        terms = (Decimal(load) * (k - Decimal(wait)) for k in range(int(wait) + 1))
        return (1 - load) * float(sum((x ** k if k else 1) / Decimal(math.factorial(k)) * (-x).exp()
                                      for k, x in enumerate(terms)))


def percentile_in_theory(share: float, rate: float, service_s: float) -> float:
    wait = next(step / 100 for step in itertools.count()
                if share_waiting_at_most(step / 100, rate * service_s) >= share)
    return (1 + wait) * service_s


@contextlib.contextmanager
def mounted_model(rig: Rig, profile: Path, name: str = "source") -> Iterator[Mount]:
    """Both of its directories have a file f.0."""
    with rig.mounted(rig.scratch / name, "cache=none,backing_direct,threads=64") as mount:
        for directory in ("plain", "encrypted"):
            fio(mount.path / directory, "write", "1m", size=FILE_BYTES, end_fsync=1)
        mount.control(f"device {profile}")
        yield mount


def open_loop_percentiles(file: Path, rate: float, seconds: float) -> list[float]:
    """Of random reads that come as a Poisson process, each from when it was due. In seconds."""
    chance, buffers = random.Random(rate), threading.local()
    gaps = (chance.expovariate(rate) for _ in range(int(rate * seconds)))
    reads = [(due, 4096 * chance.randrange(FILE_BYTES // 4096))
             for due in itertools.accumulate(gaps, initial=time.monotonic() + 1)]

    def latency_of(due: float, offset: int) -> float:
        buffers.page = getattr(buffers, "page", None) or mmap.mmap(-1, 4096)
        time.sleep(max(due - time.monotonic(), 0))
        os.preadv(opened.fileno(), [buffers.page], offset)
        return time.monotonic() - due

    with file.open("rb") as opened, ThreadPoolExecutor(CLIENT_THREADS) as threads:
        return [0, *statistics.quantiles(threads.map(latency_of, *zip(*reads)), n=100)]


def stall_once(mount: Mount, after_reads: int) -> None:
    """Stops the daemon at a moment when reads are coming in."""
    def reads() -> int:
        return mount.stats()["ops"].get("read", {"count": 0})["count"]

    while reads() < after_reads:
        time.sleep(0.05)
    os.kill(mount.pid, signal.SIGSTOP)
    time.sleep(STALL_S)
    os.kill(mount.pid, signal.SIGCONT)


def with_a_stall(rig: Rig, profile: Path) -> Json:
    with mounted_model(rig, profile, "a") as calm, mounted_model(rig, profile, "b") as stalled:
        # That is in the middle of the second turn that counts.
        threading.Thread(target=stall_once, args=(stalled, 430), daemon=True).start()
        return rig.measfs("bench", f"--side=calm={calm.path}/plain",
                          f"--side=stalled={stalled.path}/plain", "--workload=rand-read",
                          "--size=4m", "--rate", STALL_RATE, "--runs=2", "--duration=4", "--json",
                          "--out", rig.scratch / "stall")["comparisons"][0]


def rates(rig: Rig) -> None:
    def rows(rate: int) -> Iterator[list[object]]:
        (found,) = rig.measfs("cost", rig.scratch, "--device", profile, "--workload=rand-read",
                              "--size", FILE_BYTES, "--rate", rate, "--seconds", 2 * SECONDS,
                              "--json")["comparisons"]
        with mounted_model(rig, profile) as mount:
            client = open_loop_percentiles(mount.path / "plain/f.0", rate, SECONDS)
        for percent in (50, 99):
            seconds = (found[f"p{percent}"]["baseline_ns"] / 1e9,
                       percentile_in_theory(percent / 100, rate, SERVICE_S), client[percent])
            yield [rate, f"p{percent}", *(f"{1e3 * each:.2f}" for each in seconds)]

    profile = one_server(rig, SERVICE_S)
    print_table(["reads a second", "percentile", "`cost`, ms", "theory", "the other client"],
                itertools.chain.from_iterable(map(rows, RATES)))
    stalled = with_a_stall(rig, profile)
    print_table(["reads", "p99, ms", "with one stall"],
                [[stalled["latency_samples"],
                  *(f"{stalled['p99'][key] / 1e6:.1f}" for key in ("baseline_ns", "side_ns"))]])
