"""Runs each kind of load at a usual size and at ten times that, and then past its limit.

Every measfs process is capped in memory, the source is a 3 GiB ext4 image, and each case is capped
in time. A case fails if it loses data or the mount stops answering. Prints Markdown; needs root.
"""
import argparse
import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from rig import Mount, Rig, cpu_seconds, ext4_image, mounted_image, peak_bytes, print_table

MIB = 1 << 20
MEMORY_CAP = f"--data={1024 * MIB}"
TIME_CAP_S = 240


@dataclass
class Use:
    """The last two are measfs's own: the daemon's, or the command's with its daemons."""
    seconds: float
    cpu_s: float
    peak_bytes: int


@dataclass
class Finished:
    use: Use
    output: str
    complaints: str


# Takes a new directory and a size.
Case = Callable[[Rig, Path, int], Use]


def content(number: int, size: int = 100) -> bytes:
    return random.Random(number).randbytes(size)


def check(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {what}")


@contextlib.contextmanager
def capped_mount(rig: Rig, place: Path) -> Iterator[Mount]:
    with rig.mounted(place, "cache=auto", ("prlimit", MEMORY_CAP)) as mount:
        watchdog = threading.Timer(TIME_CAP_S, os.kill, [mount.pid, signal.SIGKILL])
        watchdog.start()
        try:
            yield mount
        finally:
            watchdog.cancel()


def on_a_mount(work: Callable[[Mount, int], None]) -> Case:
    def case(rig: Rig, place: Path, size: int) -> Use:
        with capped_mount(rig, place) as mount:
            started = time.monotonic()
            work(mount, size)
            seconds = time.monotonic() - started
            check(mount.stats()["ops"]["write"]["errors"] == 0, "a write failed")
            return Use(seconds, cpu_seconds(mount.pid), peak_bytes(mount.pid))

    return case


def read_from_the_daemon(fd: int, size: int) -> bytes:
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(fd, size, 0)


def one_directory(mount: Mount, files: int) -> None:
    """Makes, lists, reads and deletes them."""
    top = mount.path / "encrypted"
    for number in range(files):
        (top / str(number)).write_bytes(content(number))
    check([entry.stat().st_size for entry in os.scandir(top)] == [100] * files, "the listing")
    for number in range(files):
        with open(top / str(number), "rb") as file:
            check(read_from_the_daemon(file.fileno(), 200) == content(number), f"file {number}")
        (top / str(number)).unlink()


def open_files(mount: Mount, files: int) -> None:
    with contextlib.ExitStack() as stack:
        fds = [stack.enter_context(open(mount.path / f"encrypted/{number}", "w+b")).fileno()
               for number in range(files)]
        for number, fd in enumerate(fds):
            os.write(fd, content(number))
        for number, fd in enumerate(fds):
            check(read_from_the_daemon(fd, 200) == content(number), f"file {number}")


def at_once(threads: int, work: Callable[[int], None]) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


def callers(mount: Mount, threads: int) -> None:
    """Each writes 100 pages to a file of its own, and reads them back."""
    def call(number: int) -> None:
        data = content(number, 100 << 12)
        with open(mount.path / f"encrypted/{number}", "w+b", buffering=0) as file:
            all_ready.wait(TIME_CAP_S)
            for offset in range(0, len(data), 4096):
                file.write(data[offset:offset + 4096])
            check(read_from_the_daemon(file.fileno(), len(data)) == data, f"caller {number}")

    all_ready = threading.Barrier(threads)
    at_once(threads, call)


def readers(mount: Mount, threads: int) -> None:
    """All have the file open at the same time, five times over, and write in between."""
    def read(number: int) -> None:
        for _ in range(5):
            (mount.path / f"encrypted/{number}").write_bytes(content(number))
            with open(mount.path / ".measfs/stats.json") as file:
                all_open.wait(TIME_CAP_S)
                text = file.read()
        check(json.loads(text)["ops"]["write"]["count"] > 0, "a whole snapshot")

    all_open = threading.Barrier(threads)
    at_once(threads, read)


def capped_command(rig: Rig, *arguments: object) -> Finished:
    figures = rig.scratch / "figures"
    result = subprocess.run(
        [str(word) for word in ("time", "-q", "-f", "%e %U %S %M", "-o", figures, "timeout",
                                TIME_CAP_S, "prlimit", MEMORY_CAP, rig.build / "measfs",
                                *arguments)], capture_output=True, text=True)
    seconds, user_s, system_s, peak_kib = map(float, figures.read_text().split())
    return Finished(Use(seconds, user_s + system_s, 1024 * int(peak_kib)), result.stdout,
                    result.stderr)


def run_plan(rig: Rig, place: Path, cells: int) -> Finished:
    (place / "plan.json").write_text(json.dumps({
        "workloads": "rand-read", "targets": [f"t{i}={place}" for i in range(cells // 2)],
        "size": "64k", "runs": 2, "duration": 0.01}))
    return capped_command(rig, "bench", place / "plan.json", "--json", "--out", place / "results")


def plan(rig: Rig, place: Path, cells: int) -> Use:
    ran = run_plan(rig, place, cells)
    check(bool(ran.output) and len(json.loads(ran.output)["cells"]) == cells, ran.complaints)
    return ran.use


def replay(rig: Rig, place: Path, lines: int, files: int) -> Finished:
    (place / "trace").write_text("measfs trace 1\n" + "".join(
        f"{i} {i % 4} {'read' if i % 3 else 'write'} /{i % files} {i % 100 * 512} 512\n"
        for i in range(lines)))
    return capped_command(rig, "replay", "--json", place / "trace", place / "played")


def trace(rig: Rig, place: Path, lines: int) -> Use:
    ran = replay(rig, place, lines, 100)
    check(bool(ran.output) and sum(json.loads(ran.output)["operations"].values()) == lines,
          ran.complaints)
    return ran.use


CASES: list[tuple[str, int, Case]] = [
    ("files in one directory", 10_000, on_a_mount(one_directory)),
    ("open files", 1_500, on_a_mount(open_files)),
    ("concurrent callers", 50, on_a_mount(callers)),
    ("readers of `stats.json`", 50, on_a_mount(readers)),
    ("cells in a plan", 8, plan),
    ("lines in a trace", 100_000, trace)]


@contextlib.contextmanager
def new_place(disk: Path) -> Iterator[Path]:
    (disk / "source").mkdir()
    try:
        yield disk / "source"
    finally:
        shutil.rmtree(disk / "source")


def open_until_refused(rig: Rig, place: Path, name_of: Callable[[int], str], mode: str) -> str:
    with capped_mount(rig, place) as mount:
        (mount.path / "encrypted/kept").write_bytes(content(0))
        with contextlib.ExitStack() as stack:
            kept = stack.enter_context(open(mount.path / "encrypted/kept", "rb"))
            try:
                for count in range(40_000):
                    stack.enter_context(open(mount.path / name_of(count), mode, buffering=0))
                raise SystemExit("FAILED: nothing was refused")
            except OSError as error:
                check(read_from_the_daemon(kept.fileno(), 200) == content(0), "an open file")
                return f"{error.strerror}, after {count:,}"


def refusals(rig: Rig, disk: Path) -> Iterator[list[object]]:
    def of_a_command(ran: Finished) -> str:
        check(not ran.output, "nothing was refused")
        return f"{ran.complaints.split(': ')[-1].strip()}, in {ran.use.seconds:.1f} s"

    attempts: dict[str, Callable[[Path], str]] = {
        "open encrypted files": lambda place: open_until_refused(
            rig, place, lambda count: f"encrypted/{count}", "wb"),
        "open files in `.measfs`": lambda place: open_until_refused(
            rig, place, lambda count: ".measfs/stats.json", "rb"),
        "1,001 targets in a plan": lambda place: of_a_command(run_plan(rig, place, 2002)),
        "260,000 paths in a trace": lambda place: of_a_command(
            replay(rig, place, 260_000, 260_000))}
    for name, attempt in attempts.items():
        with new_place(disk) as place:
            yield [name, attempt(place)]


def main() -> None:
    def row(name: str, usual: int, case: Case) -> list[object]:
        cells: list[object] = [name]
        for size in (usual, 10 * usual):
            with new_place(disk) as place:
                use = case(rig, place, size)
            cells += [f"{size:,}", f"{use.seconds:.2f} / {use.cpu_s:.2f}",
                      f"{use.peak_bytes / MIB:.0f}"]
        return cells

    parser = argparse.ArgumentParser(prog="./dev limits", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    build = parser.parse_args().build.resolve()
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    with tempfile.TemporaryDirectory(prefix="measfs-", dir="/dev/shm") as scratch, \
            ext4_image(Path(scratch)) as image, mounted_image(image) as disk:
        rig = Rig(build, Path(scratch))
        print_table(["load", "usual size", "seconds / CPU", "peak MiB", "ten times that",
                     "seconds / CPU", "peak MiB"], (row(*case) for case in CASES))
        print_table([f"past the limit, with {descriptors:,} descriptors for a process", "refusal"],
                    refusals(rig, disk))


if __name__ == "__main__":
    main()
