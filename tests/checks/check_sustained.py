"""The default measfs cost --with, against long runs of fio on set-ups that are made by hand."""
import contextlib
import os
import statistics
import tempfile
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from by_hand import LOADS, MIB, Folder, cold_run, new_disk, new_folder
from check_paired import answer_in_percent
from rig import Json, Rig, fio, print_table, throttled

SCHEMES = ["gcm", "gocryptfs", "fscrypt"]
FILE_BYTES = 768 * MIB
DISK_BYTES = 6144 * MIB
SET_UPS = 5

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


def sustained_speed(folder: Folder, workload: str) -> float:
    """A pass that takes under two seconds is repeated, and the first then only warms up.

    That one pays for memory which a hypervisor has taken back while it was free.
    """
    first = cold_run(folder, workload, FILE_BYTES)
    if first.bytes / first.bytes_per_s >= 2:
        return first.bytes_per_s
    return statistics.median(cold_run(folder, workload, FILE_BYTES).bytes_per_s for _ in range(3))


def costs_by_hand(rig: Rig, disk: Path, number: int) -> dict[tuple[str, str], float]:
    """Of each scheme in each workload, on one set of new folders and files."""
    names = ["native", *SCHEMES]
    order = names[number % len(names):] + names[:number % len(names)]
    with contextlib.ExitStack() as undo:
        place = Path(undo.enter_context(tempfile.TemporaryDirectory(dir=disk)))
        folders = {name: undo.enter_context(new_folder(rig, place, name)) for name in order}
        for folder in folders.values():
            fio(folder.top, "write", "1m", size=FILE_BYTES, end_fsync=1)
        speeds = {(name, workload): sustained_speed(folders[name], workload)
                  for workload in LOADS for name in order}
    os.sync()
    return {(name, workload): 1 - speeds[name, workload] / speeds["native", workload]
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
        set_ups = [costs_by_hand(rig, disk, number) for number in range(SET_UPS)]
    for answer in (each for each in answers if each["label"] in LOADS):
        costs = [each[answer["side"], answer["label"]] for each in set_ups]
        yield [name, answer["label"], answer["side"], answer_in_percent(answer),
               spread_in_percent(costs), held(answer, statistics.median(costs))]


def sustained(rig: Rig, directory: Path) -> None:
    print_table(["disk", "workload", "scheme", "`cost`", "fio: median (range)", "held"],
                (row for name in DISKS for row in rows_on(rig, name, directory)))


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
