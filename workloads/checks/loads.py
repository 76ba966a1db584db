"""The loads of the peer benchmark. Each meets a fresh mount, and what the one before left in it."""
import functools
import itertools
import subprocess
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from rig import fio, run

MIB = 1 << 20
TREE = Path("/usr/include")


@dataclass
class Work:
    amount: float  # bytes or operations
    seconds: float


@dataclass
class Load:
    name: str
    run: Callable[[Path], Work]
    bytes_each: int = 0  # of an operation; 1 where the amount is bytes, 0 if it moves no data

    @property
    def unit(self) -> str:
        return "MiB/s" if self.bytes_each == 1 else "k/s"

    def figure(self, amount_per_s: float) -> float:
        return amount_per_s / (MIB if self.bytes_each == 1 else 1000)


def transfer(pattern: str, total: int, threads: int, is_shared: bool, path: Path) -> Work:
    """No block is read twice, so reads stay cold. The time of a write includes a closing fsync."""
    is_random = pattern.startswith("rand")
    options: dict[str, object] = {"size": total // threads, "numjobs": threads}
    if is_shared:
        options.update(filename="shared", offset_increment=total // threads, filesize=total)
    if pattern == "write":
        for file in path.iterdir():
            file.unlink()
        options.update(create_on_open=1)
    if is_random:
        options.update(runtime="1s")
    outcome = fio(path, pattern, "4k" if is_random else "1m", invalidate=0,
                  end_fsync=int("write" in pattern), **options)
    return Work(outcome.bytes / (4096 if is_random else 1), outcome.bytes / outcome.bytes_per_s)


def data_loads(total: int, threads: int = 1, is_shared: bool = False) -> list[Load]:
    names = {"write": "1 MiB write", "read": "1 MiB read", "randread": "4 KiB random read",
             "randwrite": "4 KiB random write"}
    suffix = "" if threads == 1 else f", {threads} on {'one file' if is_shared else 'many'}"
    return [Load(name + suffix, functools.partial(transfer, pattern, total, threads, is_shared),
                 4096 if "rand" in pattern else 1) for pattern, name in names.items()]


def thread_loads(total: int) -> list[list[Load]]:
    return [data_loads(total, *case) for case in itertools.product((4, 64), (True, False))]


def tree_loads(scratch: Path, tree: Path) -> list[Load]:
    """An operation is one entry of the tree."""
    archive = scratch / "tree.tar"
    run("tar", "-cf", archive, "-C", tree.parent, tree.name)
    with tarfile.open(archive) as members:
        entries = len(members.getmembers())

    def timed(command: list[str], path: Path) -> Work:
        started = time.monotonic()
        subprocess.run(command, cwd=path, stdout=subprocess.DEVNULL, check=True)
        return Work(entries, time.monotonic() - started)

    return [Load(name, functools.partial(timed, command)) for name, command in (
        # Without -P, tar checks inode numbers around symlinks, and securefs does not keep them.
        ("untar", ["tar", "-xPf", str(archive)]),
        ("ls -lR", ["ls", "-lR", tree.name]),
        ("rm -r", ["rm", "-r", "--", tree.name]))]


def trickle_load() -> list[Load]:
    """Requests too far apart for polling to catch: what counts here is the CPU time."""
    def trickle(path: Path) -> Work:
        outcome = fio(path, "randwrite", "4k", size="4m", rate_iops=1000, create_on_open=1)
        return Work(outcome.bytes / 4096, outcome.bytes / outcome.bytes_per_s)

    return [Load("1,000 writes a second", trickle, 4096)]
