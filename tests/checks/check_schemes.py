"""measfs cost --with, against set-ups that are made by hand and measured by long runs of fio."""
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator

from check_paired import answer_in_percent, in_percent
from check_repeats import LONG_RUNS, ratio_with_interval
from rig import Rig, encrypt_in_kernel, fio, print_table, run

MIB = 1 << 20
LOADS = {"seq-read": ("read", "1m"), "seq-write": ("write", "1m"),
         "rand-read": ("randread", "4k"), "rand-write": ("randwrite", "4k")}

# Triple DES has no instructions of its own on any processor.
SLOW_LUKS = "luks:cipher=des3_ede-cbc-plain64:key-size=192"


@contextlib.contextmanager
def new_disk(place: Path, name: str, size: int) -> Iterator[tuple[Path, Path]]:
    """Yields a folder on ext4 on a loop device, and the image. The name says how it encrypts."""
    image, top = place / f"{name}.img", place / name
    run("dd", "if=/dev/zero", f"of={image}", "bs=1M", f"count={size // MIB}", "conv=fsync",
        "status=none")
    top.mkdir()
    with contextlib.ExitStack() as undo:
        device = run("losetup", "--find", "--show", "--direct-io=on", image).strip()
        undo.callback(run, "losetup", "--detach", device)
        if name == "luks":
            (place / "key").write_bytes(os.urandom(32))
            run("cryptsetup", "luksFormat", "-qd", place / "key", "--pbkdf=pbkdf2",
                "--pbkdf-force-iterations=1000", device)
            run("cryptsetup", "open", "-d", place / "key", device, place.name)
            undo.callback(run, "cryptsetup", "close", place.name)
            device = f"/dev/mapper/{place.name}"
        run("mkfs.ext4", "-q", "-b4096", "-Oencrypt", "-Enodiscard", device)
        run("mount", "-o", "noinit_itable", device, top)
        undo.callback(run, "umount", top)
        (top / "in").mkdir()
        if name == "fscrypt":
            encrypt_in_kernel(top / "in")
        yield top / "in", image


@contextlib.contextmanager
def new_folder(place: Path, name: str, size: int) -> Iterator[tuple[Path, Path]]:
    """Yields a folder, and the one that stores its files."""
    top, stored = place / name, place / f"{name}.stored"
    for path in (top, stored):
        path.mkdir()
    if name == "native":
        yield top, stored
        return
    gocryptfs = ["gocryptfs", "-q", "-extpass", "echo benchmark"]
    run(*gocryptfs, "-init", "-scryptn", 10, stored)
    with subprocess.Popen([*gocryptfs, "-fg", str(stored), str(top)],
                          stdout=subprocess.DEVNULL) as daemon:
        try:
            while not top.is_mount():
                assert daemon.poll() is None, "gocryptfs did not mount"
                time.sleep(0.05)
            yield top, stored
        finally:
            daemon.terminate()


def cold_run(folders: tuple[Path, Path], workload: str, size: int) -> float:
    """Random loads touch an eighth of the file, so that little of it comes from a cache."""
    pattern, block = LOADS[workload]
    run("sync")
    run("find", *folders, "-type", "f", "-exec", "dd", "if={}", "iflag=nocache", "count=0",
        "status=none", ";")
    return fio(folders[0], pattern, block, size=size, io_size=size // (8 if block == "4k" else 1),
               end_fsync=int("write" in pattern)).bytes_per_s


def steady_run(folders: tuple[Path, Path], workload: str, size: int) -> float:
    """The first runs also pay for memory that a hypervisor has taken back while it was free."""
    speeds = [cold_run(folders, workload, size) for _ in range(5 if "seq" in workload else 1)]
    return statistics.harmonic_mean(speeds[-3:])


def by_hand(directory: Path, pair: tuple[str, str], size: int, turn: int) -> dict[str, float]:
    """The second side's throughput over the first's in each workload, on new files."""
    make = new_folder if pair[0] == "native" else new_disk
    order = pair[::1 if turn % 2 else -1]
    with contextlib.ExitStack() as undo:
        place = Path(undo.enter_context(tempfile.TemporaryDirectory(dir=directory)))
        sides = {name: undo.enter_context(make(place, name, size + 96 * MIB)) for name in order}
        for top, _ in sides.values():
            fio(top, "write", "1m", size=size, end_fsync=1)
        speeds = {workload: {name: steady_run(sides[name], workload, size) for name in order}
                  for workload in LOADS}
    return {workload: speed[pair[1]] / speed[pair[0]] for workload, speed in speeds.items()}


def agreement_rows(rig: Rig, directory: Path, scheme: str, size: int,
                   *flags: object) -> Iterator[list[object]]:
    answers = rig.measfs("cost", directory, "--with", scheme, "--workload", ",".join(LOADS),
                         "--json", *flags)["comparisons"]
    runs = [by_hand(directory, (answers[0]["baseline"], scheme), size, turn)
            for turn in range(LONG_RUNS)]
    for answer in answers:
        ratio, low, high = ratio_with_interval([each[answer["workload"]] for each in runs])
        agrees = 1 - high <= answer["ci95"][1] and answer["ci95"][0] <= 1 - low
        yield [scheme, answer["workload"], answer_in_percent(answer),
               in_percent(1 - ratio, 1 - high, 1 - low), "yes" if agrees else "**no**"]


HEAD = ["scheme", "workload", "`cost`", "by hand", "the intervals meet"]


def schemes(rig: Rig, directory: Path) -> None:
    """It needs a filesystem without the feature encrypt, so that fscrypt gets an image."""
    print_table(HEAD, (row for scheme in ("fscrypt", "gocryptfs")
                       for row in agreement_rows(rig, directory, scheme, 256 * MIB)))


def luks(rig: Rig, directory: Path) -> None:
    """Small enough for an emulator, whose figures say nothing about LUKS itself."""
    print_table(HEAD, agreement_rows(rig, directory, "luks", 32 * MIB, "--size", "8m"))
    ranking = rig.measfs("cost", directory, "--with", f"{SLOW_LUKS},luks,fscrypt", "--workload",
                         "seq-read", "--size", "4m", "--seconds", 30, "--json")["ranking"]
    print_table(["rank", "scheme", "level with"],
                ([place, each["side"], ", ".join(each["level_with"])]
                 for place, each in enumerate(ranking, 1)))
