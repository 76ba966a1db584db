"""Benchmarks of what watching costs: profiling, and reading the statistics.

A virtual machine's speed drifts by more than these effects, so neighbouring slots of a few
milliseconds are compared, of which a random one has the thing measured.
"""
import mmap
import multiprocessing
import os
import random
import statistics
import time
from pathlib import Path
from typing import Callable

from check_paired import DIRECT, answer_in_percent
from rig import Mount, Rig, ext4_image, fio, mounted_image, print_table

FILE_BYTES = 64 << 20
SLOT_S = 0.025
READS_PER_S = 10


def count_reads(path: Path, size: int, start: float, slots: int) -> list[int]:
    counts = [0] * slots
    with open(path, "rb", buffering=0) as file, mmap.mmap(-1, size) as aligned:
        for number in range(1 << 62):
            os.preadv(file.fileno(), [aligned], number * 7919 * size % FILE_BYTES)
            slot = (time.monotonic() - start) // SLOT_S
            if slot >= slots:
                break
            if slot >= 0:
                counts[int(slot)] += 1
    return counts


def loss(pairs: list[tuple[float, float]], scale: float = 1) -> str:
    """From pairs of throughput, without and with. The interval is of 95%."""
    base = statistics.mean(without for without, _ in pairs)
    losses = [scale * (without - having) / base for without, having in pairs]
    margin = 1.96 * statistics.stdev(losses) / len(pairs) ** 0.5
    return f"{statistics.mean(losses):.2%} ±{margin:.2%}"


def alternate(path: Path, size: int, act: Callable[[bool], object],
              pairs: int) -> list[tuple[float, float]]:
    """Another process calls `act` as each slot begins."""
    def keep_time() -> None:
        for slot, has_it in enumerate(plan):
            time.sleep(max(start + slot * SLOT_S - time.monotonic(), 0))
            act(has_it)

    chance = random.Random(1)
    plan = [has_it for _ in range(pairs) for has_it in chance.sample([False, True], 2)]
    start = time.monotonic() + 0.2
    actor = multiprocessing.get_context("fork").Process(target=keep_time)
    actor.start()
    counts = count_reads(path, size, start, len(plan))
    actor.join()
    return [(counts[slot + plan[slot]], counts[slot + plan[slot + 1]])
            for slot in range(0, len(plan), 2)]


def laid_out(mount: Mount, variant: str) -> Path:
    if not (mount.path / variant / "f.0").exists():
        fio(mount.path / variant, "write", "1m", size=FILE_BYTES)
    return mount.path / variant / "f.0"


def paired_probe(rig: Rig, place: Path, options: str) -> list[str]:
    """The profiled mount's hooks also run for the other's requests, if only to pass them over."""
    with rig.mounted(place / "off", f"{options},profile=off") as off, \
            rig.mounted(place / "on", options) as on:
        report = rig.measfs("compare", f"--side=off={off.path / 'plain'}",
                            f"--side=on={on.path / 'plain'}", "--workload", "rand-read,metadata",
                            "--cache", "direct", "--seconds", 30, "--threads", 1, "--json")
    return [answer_in_percent(answer) for answer in report["comparisons"]]


def probe(rig: Rig) -> None:
    def on_a_new_mount(profile: str) -> float:
        with rig.mounted(rig.scratch / "source", f"cache=none,profile={profile}") as mount:
            path = laid_out(mount, "plain")
            return sum(count_reads(path, 4096, time.monotonic() + SLOT_S, 6))

    with rig.mounted(rig.scratch / "source", "cache=none") as mount:
        switched = alternate(laid_out(mount, "plain"), 4096,
                             lambda is_on: mount.control(f"profile {int(is_on)}"), 600)
    mounted = []
    for turn in range(150):
        speeds = {name: on_a_new_mount(name) for name in ("on", "off")[::1 if turn % 2 else -1]}
        mounted.append((speeds["off"], speeds["on"]))
    print_table(["4 KiB reads", "throughput lost to profiling"],
                [["switched in one mount, with the kernel's hooks attached", loss(switched)],
                 ["separate mounts, so with the hooks' own cost", loss(mounted)]])
    with ext4_image(rig.scratch) as image, mounted_image(image) as loop:
        print_table(["by the paired engine", "4 KiB reads, %", "metadata, %"],
                    [["tmpfs", *paired_probe(rig, rig.scratch, "cache=none")],
                     ["ext4 on a loop device", *paired_probe(rig, loop, DIRECT)]])


def watching(rig: Rig) -> None:
    """The loss in a slot with one reading is scaled to READS_PER_S."""
    def cost(name: str, size: int) -> str:
        file = mount.path / ".measfs" / name
        return loss(alternate(path, size, lambda has_it: has_it and file.read_bytes(), 400),
                    SLOT_S * READS_PER_S)

    with rig.mounted(rig.scratch / "source", "cache=none") as mount:
        path = laid_out(mount, "encrypted")
        print_table([f"read {READS_PER_S} times a second", "lost by 4 KiB reads", "by 1 MiB reads"],
                    ([name, cost(name, 4096), cost(name, 1 << 20)]
                     for name in ("stats", "stats.json", "metrics")))
