"""Schemes as a user would set them up, with nothing of measfs's engine, and fio on them."""
import contextlib
import ctypes
import mmap
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from rig import Outcome, Rig, encrypt_in_kernel, fio, run

MIB = 1 << 20
PAGES_IN_A_PIPE = 16
LOADS = {"seq-read": ("read", "1m"), "seq-write": ("write", "1m"),
         "rand-read": ("randread", "4k"), "rand-write": ("randwrite", "4k")}


@dataclass
class Folder:
    top: Path  # where the work is done
    stored: Path  # what lies below it, and has a page cache of its own


@contextlib.contextmanager
def new_disk(place: Path, name: str, size: int, features: str = "^encrypt") -> Iterator[Folder]:
    """A folder on ext4 on a loop device. If it is named luks, dm-crypt lies between the two."""
    image, top = place / f"{name}.img", place / name
    run("fio", "--name=fill", f"--filename={image}", "--rw=write", "--bs=1m", f"--size={size}",
        "--end_fsync=1")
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
        run("mkfs.ext4", "-q", "-b4096", f"-O{features}", "-Enodiscard", device)
        run("mount", "-o", "noinit_itable", device, top)
        undo.callback(run, "umount", top)
        (top / "in").mkdir()
        yield Folder(top / "in", image)


@contextlib.contextmanager
def serving(command: list[object], top: Path) -> Iterator[None]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as daemon:
        try:
            while not top.is_mount():
                assert daemon.poll() is None, f"{command[0]} did not mount"
                time.sleep(0.05)
            yield
        finally:
            daemon.terminate()


@contextlib.contextmanager
def new_folder(rig: Rig, place: Path, name: str) -> Iterator[Folder]:
    """The name is native, fscrypt, gcm or gocryptfs."""
    top, stored, key = place / name, place / f"{name}.stored", place / f"{name}.key"
    for path in (top, stored):
        path.mkdir()
    key.touch(0o600)
    key.write_text(os.urandom(32).hex())
    with contextlib.ExitStack() as undo:
        if name == "fscrypt":
            encrypt_in_kernel(top)
        elif name == "gcm":
            undo.enter_context(serving([rig.build / "mount.measfs", "-f", "-o",
                                        f"encrypt,keyfile={key},transport=calibrated,allow_other",
                                        stored, top], top))
        elif name == "gocryptfs":
            gocryptfs: list[object] = ["gocryptfs", "-q", "-passfile", key]
            run(*gocryptfs, "-init", "-scryptn", 10, stored)
            undo.enter_context(serving([*gocryptfs, "-fg", "-allow_other", stored, top], top))
        yield Folder(top, stored)


def pipe_with(addresses: range) -> int:
    """A page in a pipe stays where it is, even when the kernel compacts memory."""
    outlet, inlet = os.pipe()
    for address in addresses:
        iovec = (ctypes.c_size_t * 2)(address, mmap.PAGESIZE)
        assert ctypes.CDLL(None).vmsplice(inlet, iovec, 1, 0) == mmap.PAGESIZE
    os.close(inlet)
    return outlet


@contextlib.contextmanager
def warm_memory(size: int) -> Iterator[None]:
    """Keeps so much free memory from a hypervisor, which takes back whole free blocks of 2 MiB.

    A load that has filled the page cache reuses its pages. One that begins with an empty cache
    would otherwise measure how fast the hypervisor hands memory back.
    """
    block = 2 * MIB
    size = min(size, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2) // block * block
    with contextlib.ExitStack() as pins:
        with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            for offset in range(0, size, mmap.PAGESIZE):
                memory[offset] = 1
            start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            addresses = range(start, start + size, block)
            for first in range(0, len(addresses), PAGES_IN_A_PIPE):
                pins.callback(os.close, pipe_with(addresses[first:first + PAGES_IN_A_PIPE]))
        yield


@contextlib.contextmanager
def adjacent_pages() -> Iterator[None]:
    """Has the kernel merge freed pages at once, as it does when memory is full.

    Otherwise a pass gets the pages of the one before it backwards, and small requests with them.
    """
    setting = Path("/proc/sys/vm/percpu_pagelist_high_fraction")
    with contextlib.ExitStack() as undo:
        undo.callback(setting.write_text, setting.read_text())
        setting.write_text("2000")
        yield


def empty_caches(folder: Folder) -> None:
    run("sync")
    for path in (*folder.top.rglob("*"), folder.stored, *folder.stored.rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_run(folder: Folder, workload: str, size: int) -> Outcome:
    """Random loads touch an eighth of the file, so that little of it comes from a cache."""
    pattern, block = LOADS[workload]
    empty_caches(folder)
    # fio's buffer can begin 16 bytes into a page, and AMD's Zen 3 fills that a quarter as fast.
    return fio(folder.top, pattern, block, size=size, io_size=size // (8 if block == "4k" else 1),
               end_fsync=int("write" in pattern), iomem_align=mmap.PAGESIZE)
