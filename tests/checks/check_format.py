"""A benchmark of what each stored format costs a writer on a slow device, with backing_direct."""
import contextlib
import math
import mmap
import os
import random
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from scipy import stats

from rig import Mount, Rig, print_table

KIB = 1 << 10
MIB = 1 << 20
FILE_BYTES = 256 * MIB
ROUNDS = 5
FORMATS = {"GCM": "cipher=aes-256-gcm", "XTS": "cipher=aes-256-xts"}


@dataclass
class Load:
    name: str
    old_size: int
    block: int
    offsets: list[int]
    syncs_each: bool = False


def loads(random_writes: int) -> list[Load]:
    def in_turn(name: str, old_size: int, block: int, start: int, total: int,
                syncs_each: bool = False) -> Load:
        return Load(name, old_size, block, list(range(start, start + total, block)), syncs_each)

    scattered = random.Random(1).sample(range(0, FILE_BYTES, 4 * KIB), random_writes)
    return [in_turn("new file, 1 MiB", 0, MIB, 0, FILE_BYTES),
            in_turn("append, 1 MiB", 20 * KIB, MIB, 20 * KIB, FILE_BYTES),
            in_turn("append, 4 KiB", 20 * KIB, 4 * KIB, 20 * KIB, 32 * MIB),
            in_turn("append, 4 KiB, each synced", 20 * KIB, 4 * KIB, 20 * KIB, 200 * KIB, True),
            in_turn("overwrite, 1 MiB", FILE_BYTES, MIB, 0, FILE_BYTES),
            in_turn("overwrite, 128 KiB", FILE_BYTES, 128 * KIB, 0, FILE_BYTES),
            in_turn("overwrite, 16 KiB", FILE_BYTES, 16 * KIB, 0, 8 * MIB),
            Load("random, 4 KiB", FILE_BYTES, 4 * KIB, scattered)]


def seconds(mount: Mount, folder: str, device: str, load: Load) -> float:
    """From opening the file to the end of a closing fsync. Laying the file out is not timed."""
    path = mount.path / folder / ("whole" if load.old_size == FILE_BYTES else "growing")
    mount.control("device none")
    if load.old_size and not path.exists():
        with open(path, "wb") as file:
            file.write(random.randbytes(min(load.old_size, MIB)) * max(load.old_size // MIB, 1))
            file.flush()
            os.fsync(file.fileno())
        # A throttled device gets back the credit that laying out has used.
        time.sleep(0.2)
    mount.control(f"device {device}")
    with mmap.mmap(-1, load.block) as aligned:
        aligned.write(random.randbytes(load.block))
        started = time.monotonic()
        with open(path, "r+b" if load.old_size else "wb", buffering=0) as file:
            for offset in load.offsets:
                assert os.pwrite(file.fileno(), aligned, offset) == load.block
                if load.syncs_each:
                    os.fdatasync(file.fileno())
            os.fsync(file.fileno())
        took = time.monotonic() - started
    if load.old_size < FILE_BYTES:
        path.unlink()
    return took


def cost(plain: list[float], encrypted: list[float]) -> str:
    """The share of throughput lost, from each round's two times, with its 95% interval."""
    logs = [math.log(base / own) for base, own in zip(plain, encrypted)]
    mean = statistics.mean(logs)
    margin = stats.t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    middle, low, high = (100 * (1 - math.exp(mean + shift)) for shift in (0, margin, -margin))
    return f"{middle:.1f} ({low:.1f} to {high:.1f})"


def print_costs(rig: Rig, place: Path, device: str, title: str, random_writes: int) -> None:
    def row(load: Load) -> list[object]:
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(ROUNDS):
            for name in chance.sample(list(sides), len(sides)):
                times[name].append(seconds(*sides[name], device, load))
        speed = len(load.offsets) * load.block / statistics.median(times["plain"]) / 1e6
        return [load.name, f"{speed:.3g}", *(cost(times["plain"], times[name]) for name in FORMATS)]

    chance = random.Random(1)
    with contextlib.ExitStack() as stack:
        sides = {name: (stack.enter_context(rig.mounted(
            place / f"{device}{i}", f"cache=none,backing_direct,{FORMATS[name]}")), "encrypted")
            for i, name in enumerate(FORMATS)}
        sides["plain"] = (sides["GCM"][0], "plain")
        print_table([title, "plain, MB/s", *(f"{name}, % lost" for name in FORMATS)],
                    map(row, loads(random_writes)))


def formats(rig: Rig) -> None:
    with tempfile.TemporaryDirectory(dir=rig.scratch) as memory:
        print_costs(rig, Path(memory), "hdd", "modelled `hdd`", 100)
    with rig.throttled_loop() as loop:
        print_costs(rig, loop, "none", "throttled loop device", 4000)
