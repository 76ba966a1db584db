"""measfs cost --with luks, against a volume that is made by hand and measured by fio.

It is small enough for an emulator, whose figures say nothing about LUKS itself.
"""
import contextlib
import statistics
import tempfile
from pathlib import Path

from by_hand import LOADS, MIB, cold_run, new_disk
from check_paired import answer_in_percent
from check_sustained import SET_UPS, held, spread_in_percent
from rig import Json, Rig, fio, print_table

FILE_BYTES = 32 * MIB

# Triple DES has no instructions of its own on any processor.
SLOW_LUKS = "luks:cipher=des3_ede-cbc-plain64:key-size=192"


def costs_by_hand(directory: Path, number: int) -> dict[str, float]:
    order = ("image", "luks")[::1 if number % 2 else -1]
    with contextlib.ExitStack() as undo:
        place = Path(undo.enter_context(tempfile.TemporaryDirectory(dir=directory)))
        sides = {name: undo.enter_context(new_disk(place, name, FILE_BYTES + 96 * MIB))
                 for name in order}
        for folder in sides.values():
            fio(folder.top, "write", "1m", size=FILE_BYTES, end_fsync=1)
        speeds = {(name, workload): cold_run(sides[name], workload, FILE_BYTES).bytes_per_s
                  for workload in LOADS for name in order}
    return {load: 1 - speeds["luks", load] / speeds["image", load] for load in LOADS}


def luks(rig: Rig, directory: Path) -> None:
    def row(answer: Json) -> list[object]:
        costs = [each[answer["workload"]] for each in set_ups]
        return [answer["workload"], answer_in_percent(answer), spread_in_percent(costs),
                held(answer, statistics.median(costs))]

    answers = rig.measfs("cost", directory, "--with", "luks", "--workload", ",".join(LOADS),
                         "--threads", 1, "--size", "16m", "--json")["comparisons"]
    set_ups = [costs_by_hand(directory, number) for number in range(SET_UPS)]
    print_table(["workload", "`cost`", "fio: median (range)", "held"], map(row, answers))
    ranking = rig.measfs("cost", directory, "--with", f"{SLOW_LUKS},luks,fscrypt", "--workload",
                         "seq-read", "--size", "4m", "--seconds", 30, "--json")["ranking"]
    print_table(["scheme", "cost"], ([each["side"], answer_in_percent(each)] for each in ranking))
