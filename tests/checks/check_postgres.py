"""The workload postgres, against long runs on a database larger than memory."""
import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Iterator

from by_hand import MIB, Folder, new_folder
from check_paired import answer_in_percent
from check_sustained import SCHEMES, SET_UPS, held, spread_in_percent, virtual_disk
from rig import Json, Rig, print_table, run

MEMORY = Path("/sys/fs/cgroup/memory")

# A unit of pgbench's scale takes about 15 MiB. The memory also holds the server and any daemon.
SCALE, MEMORY_BYTES = 60, 256 * MIB
CLIENTS, SECONDS = (1, 8), 20


def by_measfs(rig: Rig, disk: Path, *flags: object) -> list[Json]:
    return json.loads(run(rig.build / "measfs", "cost", disk, "--workload=postgres", "--json",
                          *flags, timeout=3600))["comparisons"]


def remove_when_empty(group: Path) -> None:
    """A server's processes outlive pg_ctl by a moment."""
    deadline = time.monotonic() + 30
    while (group / "cgroup.procs").read_text() and time.monotonic() < deadline:
        time.sleep(0.1)
    group.rmdir()


@contextlib.contextmanager
def with_little_memory() -> Iterator[None]:
    """For the processes that are started meanwhile."""
    home = next(MEMORY / line.split(":")[2].lstrip("/")
                for line in Path("/proc/self/cgroup").read_text().splitlines()
                if ":memory:" in line)
    group = home / f"measfs-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        group.mkdir()
        undo.callback(remove_when_empty, group)
        (group / "cgroup.procs").write_text(str(os.getpid()))
        undo.callback((home / "cgroup.procs").write_text, str(os.getpid()))
        (group / "memory.limit_in_bytes").write_text(str(MEMORY_BYTES))
        yield


def in_folder(top: Path, script: str) -> str:
    return run("sh", "-ec", f"cd $0; exec 2>&1; {script}", top)


@contextlib.contextmanager
def server_by_hand(rig: Rig, disk: Path, name: str, scale: int) -> Iterator[Folder]:
    with contextlib.ExitStack() as undo:
        place = Path(undo.enter_context(tempfile.TemporaryDirectory(dir=disk)))
        place.chmod(0o755)
        folder = undo.enter_context(new_folder(rig, place, name))
        top = folder.top
        in_folder(top, """chown nobody .; runuser -u nobody -- initdb -N db
            runuser -u nobody -- pg_ctl start -D db -l log \\
                -o "-k $PWD --listen-addresses= --shared-buffers=8MB" """)
        undo.callback(in_folder, top, "runuser -u nobody -- pg_ctl stop -D db -m immediate")
        in_folder(top, f"pgbench -h $PWD -U nobody -i -s {scale} postgres; sync")
        yield folder


def pgbench(folder: Folder, flags: str) -> str:
    return in_folder(folder.top, f"pgbench -h $PWD -U nobody -n -N {flags} postgres")


def speeds_by_hand(rig: Rig, disk: Path, name: str) -> dict[int, float]:
    with with_little_memory(), server_by_hand(rig, disk, name, SCALE) as folder:
        printed = {clients: pgbench(folder, f"-c {clients} -T {SECONDS}") for clients in CLIENTS}
    return {clients: float(printed[clients].split("tps = ")[1].split()[0]) for clients in CLIENTS}


def postgres(rig: Rig, directory: Path) -> None:
    def row(answer: Json) -> list[object]:
        clients = int(answer["label"].split("=")[1])
        costs = [1 - each[answer["side"]][clients] / each["native"][clients] for each in set_ups]
        return [clients, answer["side"], answer_in_percent(answer), answer["limited_by"] or "",
                spread_in_percent(costs), held(answer, statistics.median(costs))]

    with virtual_disk(rig, directory) as disk:
        answers = by_measfs(rig, disk, "--with", ",".join(SCHEMES), "--threads=1,8")
        set_ups = [{name: speeds_by_hand(rig, disk, name)
                    for name in ["native", *SCHEMES][::1 if number % 2 else -1]}
                   for number in range(SET_UPS)]
    print_table(["clients", "scheme", "`cost`", "limited by", "by hand: median (range)",
                 "held"], map(row, answers))
