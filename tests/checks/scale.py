"""Measures the daemon's memory on many files and on one large one.

usage: scale.py BUILD_DIRECTORY DIRECTORY [FILES [GIBIBYTES]]
"""
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

MIB = 1 << 20
FILES_PER_DIRECTORY = 1000


@contextlib.contextmanager
def mounted(build: Path, scratch: Path) -> Iterator[int]:
    """Yields the daemon's process id."""
    command = [build / "mount.measfs", scratch / "source", scratch / "mnt", "-f", "-o", "encrypt"]
    environment = {**os.environ, "XDG_DATA_HOME": str(scratch / "home")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stderr and "mounted" in daemon.stderr.readline()
            yield daemon.pid
        finally:
            daemon.terminate()


def memory(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def add_files(source: Path, stored: bytes, numbers: range) -> None:
    for number in numbers:
        directory = source / f"tree/{number // FILES_PER_DIRECTORY}"
        if number % FILES_PER_DIRECTORY == 0:
            directory.mkdir(parents=True)
        (directory / f"file-{number:07}.txt").write_bytes(stored)


def walk(build: Path, scratch: Path, files: int) -> None:
    with mounted(build, scratch) as pid:
        before, started = memory(pid, "VmRSS"), time.monotonic()
        sizes = subprocess.check_output(["find", "-type", "f", "-printf", "%s"],
                                        cwd=scratch / "mnt/tree")
        seconds, grown = time.monotonic() - started, memory(pid, "VmRSS") - before
        forgotten = (scratch / "mnt/.measfs/stats").read_text().count("forget")
    assert sizes == b"4" * files
    print(f"{files:,} encrypted files: {seconds:.1f} s, {seconds / files * 1e6:.1f} us and "
          f"{grown / files:.0f} bytes each" + (" (some were evicted)" if forgotten else ""))


def stream(build: Path, scratch: Path, gibibytes: int) -> None:
    path, chunk = scratch / "mnt/large", os.urandom(MIB)
    with mounted(build, scratch) as pid:
        with open(path, "wb") as out:
            for _ in range(gibibytes * 1024):
                out.write(chunk)
        for value in (b"0", b"1"):
            os.setxattr(path, "user.measfs.encrypt", value)
        with open(path, "rb") as back:
            os.posix_fadvise(back.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert all(back.read(MIB) == chunk for _ in range(gibibytes * 1024))
        peak = memory(pid, "VmHWM")
    print(f"{gibibytes} GiB written, decrypted, encrypted and read: peak {peak / MIB:.1f} MiB")


def main(build: str, directory: str, files: str = "1000000", gibibytes: str = "20") -> None:
    with tempfile.TemporaryDirectory(dir=directory) as name:
        scratch, built, most = Path(name), Path(build), int(files)
        for folder in ("source", "mnt"):
            (scratch / folder).mkdir()
        with mounted(built, scratch):
            (scratch / "mnt/seed").write_text("text")
        stored = (scratch / "source/seed").read_bytes()
        for numbers in (range(most // 10), range(most // 10, most)):
            add_files(scratch / "source", stored, numbers)
            walk(built, scratch, numbers.stop)
        subprocess.check_call(["rm", "-rf", scratch / "source/tree"])
        stream(built, scratch, int(gibibytes))


if __name__ == "__main__":
    main(*sys.argv[1:])
