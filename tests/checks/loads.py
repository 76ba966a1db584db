"""The loads of the peer benchmark, as measfs compare runs them and as they run alone."""
import subprocess
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable

from programs import prepare_inputs
from rig import fio, run

MIB = 1 << 20
GIB = 1 << 30
TREE = Path("/usr/include/linux")
PROJECT = Path(__file__).resolve().parents[2]
ALONE_BYTES = 256 * MIB
LARGE_MIB = 512

# The programs are run once afterwards, so that no side pays for loading them from the disk again.
FORGET_PAGES = "sync && echo 1 > /proc/sys/vm/drop_caches"
FORGET_ALL = "sync && echo 3 > /proc/sys/vm/drop_caches && ls -l /bin/rm && rm -f /nothing"


@dataclass
class Load:
    name: str
    flags: list[str]  # for measfs compare
    unit: str
    scale: float  # turns the throughput that measfs compare gives into that unit
    cpu_unit: str = ""
    alone: Callable[[Path], float] | None = None  # returns what to divide its CPU seconds by
    before_alone: list[str] = field(default_factory=list)  # shell commands
    needs_content: bool = False  # it checks what it reads, or runs it


def transfer_alone(pattern: str) -> Callable[[Path], float]:
    """No block is read twice. Each load finds the file that the first one wrote."""
    def transfer(path: Path) -> float:
        is_random = pattern.startswith("rand")
        moved = fio(path, pattern, "4k" if is_random else "1m", size=ALONE_BYTES,
                    end_fsync=int("write" in pattern), create_on_open=int(pattern == "write"),
                    runtime="500ms" if is_random else 0).bytes
        return moved / 4096 / 1e6 if is_random else moved / GIB

    return transfer


def large_read_load(has_device: bool) -> Load:
    """One pass over a file far larger than the CPU's cache, which only the source has cached."""
    forget = FORGET_PAGES if has_device else "dd if=large iflag=nocache count=0 status=none"
    return Load("large read", ["--prepare", f"dd if=/dev/zero of=large bs=1M count={LARGE_MIB} "
                               "conv=fsync status=none", "--before", forget, "--",
                               "dd", "if=large", "of=/dev/null", "bs=1M", "status=none"],
                "MB/s", LARGE_MIB * MIB / 1e6)


def data_loads(has_device: bool) -> list[Load]:
    """With a device, the page cache below the filesystems is emptied before each turn."""
    def load(name: str, workload: str, pattern: str) -> Load:
        is_random = pattern.startswith("rand")
        return Load(name, ["--workload", workload, "--size", "64m", "--threads", "1",
                           *(["--before", FORGET_PAGES] if has_device else [])],
                    "k/s" if is_random else "MB/s", 1e-3 if is_random else 1,
                    "us each" if is_random else "s/GiB", transfer_alone(pattern), [FORGET_PAGES],
                    needs_content="read" in pattern)

    return [load("write", "dd-fsync", "write"), load("read", "seq-read", "read"),
            large_read_load(has_device),
            load("random read", "rand-read", "randread"),
            load("random write", "rand-write", "randwrite")]


def command_load(name: str, entries: int, preparation: str, before: str, command: str) -> Load:
    def alone(path: Path) -> float:
        subprocess.run(["sh", "-c", command], cwd=path, stdout=subprocess.DEVNULL, check=True)
        return entries / 1e6 if entries else 1e-3

    units = ("k entries/s", entries / 1e3, "us each") if entries else ("runs/s", 1, "ms each")
    return Load(name, ["--prepare", preparation, "--before", before, "--", "sh", "-c", command],
                *units, alone, [before])


def tree_loads(scratch: Path, tree: Path) -> list[Load]:
    """A listing and a removal find nothing cached, in the filesystem or below it."""
    archive = scratch / "tree.tar"
    run("tar", "-cf", archive, "-C", tree, "--transform", "s,^\\.,tree,S", ".")
    with tarfile.open(archive) as members:
        entries = len(members.getmembers())
    # Without -P, tar checks inode numbers around symlinks, and securefs does not keep them.
    untar = f"tar -xPf {archive}"
    return [command_load("untar", entries, "true", "rm -rf tree", untar),
            command_load("overwrite", entries, f"test -e tree || {untar}", "true",
                         f"{untar} --overwrite"),
            command_load("ls -lR", entries, f"test -e tree || {untar}", FORGET_ALL, "ls -lR tree"),
            command_load("rm -r", entries, "true", f"(test -e tree || {untar}) && {FORGET_ALL}",
                         "rm -r tree")]


def build_loads(scratch: Path) -> list[Load]:
    """The compiler looks for each system header in the mount first, as it does in most builds."""
    loads = [command_load("git clone", 0, "true", "rm -rf clone",
                          f"git clone -q --no-hardlinks {prepare_inputs(scratch)}/tree clone"),
             command_load("compile", 0, f"cp -r {PROJECT}/base {PROJECT}/crypto .", "rm -f ./*.o",
                          "gcc -D_GNU_SOURCE -I. -c base/*.c")]
    return [replace(load, needs_content=True) for load in loads]


def thread_loads(scratch: Path) -> list[Load]:
    """Threads on one file are a fio job, since each thread of a built-in workload has its own."""
    def on_one_file(threads: int) -> Load:
        job = scratch / f"{threads}.fio"
        job.write_text("[job]\nfilename=shared\nsize=64m\nfallocate=none\noverwrite=1\nthread\n"
                       f"rw=randwrite\nnumjobs={threads}\ngroup_reporting\nnorandommap\n"
                       "invalidate=0\ntime_based\nruntime=200ms\n")
        return Load(f"random write, {threads} on one file", ["--workload", f"fio={job}"], "k/s",
                    1e3 / 4096)

    def on_many_files(workload: str, threads: int) -> Load:
        return Load(f"{workload}, {threads} threads",
                    ["--workload", workload, "--threads", str(threads), "--size", "64m"],
                    "k/s", 1e-3, needs_content="read" in workload)

    return [*map(on_one_file, (1, 64)),
            *(on_many_files(workload, threads)
              for workload in ("rand-read", "rand-write") for threads in (4, 64))]


def trickle_load() -> Load:
    """Requests too far apart for polling to catch: what counts here is the CPU time."""
    def trickle(path: Path) -> float:
        return fio(path, "randwrite", "4k", size="4m", rate_iops=1000,
                   create_on_open=1).bytes / 4096 / 1e6

    return Load("1,000 writes a second", [], "", 0, "us each", trickle)
