"""The default measfs cost --with, against long runs of fio on set-ups that are made by hand."""
import contextlib
import mmap
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from by_hand import (LOADS, MIB, Folder, adjacent_pages, cold_run, new_disk, new_folder,
                     warm_memory)
from check_paired import answer_in_percent
from rig import Json, Rig, fio, print_table, throttled

SCHEMES = ["gcm", "gocryptfs", "fscrypt"]
FILE_BYTES = 768 * MIB
DISK_BYTES = 6144 * MIB
WARM_BYTES = 6144 * MIB
SET_UPS = 5
QUICK_ROUND_S = 10

# A file that does not fit into the memory that is left.
LARGE_FILE_BYTES, LEFT_BYTES = 1280 * MIB, 1024 * MIB

# An interval is widened by this much before it has to hold the sustained cost.
MARGIN = 0.03

Disk = Callable[[Rig, Path], ContextManager[Path]]


@contextlib.contextmanager
def virtual_disk(rig: Rig, directory: Path) -> Iterator[Path]:
    """A filesystem of its own on a direct loop device, so that fscrypt can run in place."""
    with tempfile.TemporaryDirectory(dir=directory) as place:
        os.chmod(place, 0o755)
        with new_disk(Path(place), "native", DISK_BYTES, features="encrypt") as folder:
            yield folder.top


def in_memory(rig: Rig, directory: Path) -> ContextManager[Path]:
    return virtual_disk(rig, rig.scratch)


@contextlib.contextmanager
def throttled_disk(rig: Rig, directory: Path) -> Iterator[Path]:
    with in_memory(rig, directory) as place, throttled(place):
        yield place


DISKS: dict[str, Disk] = {"virtual disk": virtual_disk, "loop in memory": in_memory,
                          "throttled": throttled_disk}


def sustained_speeds(folders: dict[str, Folder], workload: str) -> dict[str, float]:
    """The folders take turns, with a whole pass each. Quick passes are repeated, for a median."""
    def one_round() -> dict[str, float]:
        return {name: cold_run(folder, workload, FILE_BYTES).bytes_per_s
                for name, folder in folders.items()}

    began = time.monotonic()
    rounds = [one_round()]
    if time.monotonic() - began < QUICK_ROUND_S:
        rounds += [one_round(), one_round()]
    return {name: statistics.median(each[name] for each in rounds) for name in folders}


def costs_by_hand(rig: Rig, disk: Path, number: int) -> dict[tuple[str, str], float]:
    """Of each scheme in each workload, on one set of new folders and files."""
    names = ["native", *SCHEMES]
    order = names[number % len(names):] + names[:number % len(names)]
    with contextlib.ExitStack() as undo:
        place = Path(undo.enter_context(tempfile.TemporaryDirectory(dir=disk)))
        folders = {name: undo.enter_context(new_folder(rig, place, name)) for name in order}
        for folder in folders.values():
            fio(folder.top, "write", "1m", size=FILE_BYTES, end_fsync=1)
        speeds = {workload: sustained_speeds(folders, workload) for workload in LOADS}
    os.sync()
    return {(name, workload): 1 - speeds[workload][name] / speeds[workload]["native"]
            for name in SCHEMES for workload in LOADS}


def spread_in_percent(costs: list[float]) -> str:
    low, middle, high = (100 * pick(costs) for pick in (min, statistics.median, max))
    return f"{middle:.0f} ({low:.0f} to {high:.0f})"


def held(answer: Json, cost: float) -> str:
    low, high = answer["ci95"]
    return "yes" if low - MARGIN <= cost <= high + MARGIN else "**no**"


def rows_on(rig: Rig, name: str, directory: Path) -> Iterator[list[object]]:
    with DISKS[name](rig, directory) as disk:
        answers = rig.measfs("cost", disk, "--with", ",".join(SCHEMES), "--json")["comparisons"]
        with warm_memory(WARM_BYTES), adjacent_pages():
            set_ups = [costs_by_hand(rig, disk, number) for number in range(SET_UPS)]
    for answer in (each for each in answers if each["label"] in LOADS):
        costs = [each[answer["side"], answer["label"]] for each in set_ups]
        yield [name, answer["label"], answer["side"], answer_in_percent(answer),
               spread_in_percent(costs), held(answer, statistics.median(costs))]


def sustained(rig: Rig, directory: Path) -> None:
    print_table(["disk", "workload", "scheme", "`cost`", "fio: median (range)", "held"],
                (row for name in DISKS for row in rows_on(rig, name, directory)))


@contextlib.contextmanager
def memory_filled() -> Iterator[None]:
    available_kib = Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]
    with mmap.mmap(-1, 1024 * int(available_kib) - LEFT_BYTES, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(mmap.MADV_DONTFORK)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1
        yield


def full_memory(rig: Rig, directory: Path) -> None:
    """Against reads that reuse the page cache by themselves, with no memory prepared for them."""
    def one_round() -> dict[str, float]:
        return {name: fio(folder.top, "read", "1m", size=LARGE_FILE_BYTES, invalidate=0,
                          iomem_align=mmap.PAGESIZE).bytes_per_s
                for name, folder in folders.items()}

    def row(answer: Json) -> list[object]:
        costs = [1 - speeds[answer["side"]] / speeds["native"] for speeds in rounds]
        return [answer["side"], answer_in_percent(answer), spread_in_percent(costs),
                held(answer, statistics.median(costs))]

    with contextlib.ExitStack() as undo:
        disk = undo.enter_context(virtual_disk(rig, directory))
        answers = rig.measfs("cost", disk, "--with", ",".join(SCHEMES), "--json")["comparisons"]
        folders = {name: undo.enter_context(new_folder(rig, disk, name))
                   for name in ["native", *SCHEMES]}
        for folder in folders.values():
            fio(folder.top, "write", "1m", size=LARGE_FILE_BYTES, end_fsync=1)
        with memory_filled():
            one_round()
            rounds = [one_round() for _ in range(SET_UPS)]
    print_table(["scheme", "`cost`", "fio: median (range)", "held"],
                (row(answer) for answer in answers if answer["label"] == "seq-read"))


def neighbours(rig: Rig, directory: Path) -> None:
    """xts by itself and among others, of which fscrypt brings two images with it."""
    def row(alone: Json, together: Json) -> list[object]:
        meet = alone["ci95"][0] <= together["ci95"][1] and together["ci95"][0] <= alone["ci95"][1]
        return [alone["label"], answer_in_percent(alone), answer_in_percent(together),
                "yes" if meet else "**no**"]

    runs = [[answer for answer in rig.measfs("cost", directory, "--with", schemes,
                                             "--json")["comparisons"] if answer["side"] == "xts"]
            for schemes in ("xts", "xts,gcm,fscrypt,gocryptfs")]
    print_table(["workload", "alone", "among four", "the intervals meet"], map(row, *runs))
