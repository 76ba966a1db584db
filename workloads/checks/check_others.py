"""measfs compare on filesystems other than measfs: ext4, fscrypt and gocryptfs."""
import contextlib
import fcntl
import os
import struct
import subprocess
import time
from pathlib import Path

from rig import Rig, ext4_image, mounted_image, run

# From <linux/fscrypt.h>.
ADD_ENCRYPTION_KEY, SET_ENCRYPTION_POLICY = 0xc0506617, 0x800c6613
KEY_BY_IDENTIFIER, POLICY_VERSION, AES_256_XTS, AES_256_CTS = 2, 2, 1, 4


def encrypt_in_kernel(directory: Path) -> None:
    """Under a random key, which the kernel forgets when the filesystem is unmounted."""
    request = bytearray(struct.pack("=I36xI36x", KEY_BY_IDENTIFIER, 64) + os.urandom(64))
    fd = os.open(directory, os.O_RDONLY)
    try:
        fcntl.ioctl(fd, ADD_ENCRYPTION_KEY, request)
        fcntl.ioctl(fd, SET_ENCRYPTION_POLICY,
                    struct.pack("=3B5x", POLICY_VERSION, AES_256_XTS, AES_256_CTS) + request[8:24])
    finally:
        os.close(fd)


def others(rig: Rig) -> None:
    with contextlib.ExitStack() as undo:
        image = undo.enter_context(ext4_image(rig.scratch))
        run("tune2fs", "-O", "encrypt", image)
        disk = undo.enter_context(mounted_image(image))
        sides = {name: disk / name for name in ("ext4", "fscrypt", "gocryptfs")}
        for path in (*sides.values(), disk / "stored"):
            path.mkdir()
        encrypt_in_kernel(sides["fscrypt"])
        gocryptfs = ["gocryptfs", "-q", "-extpass", "echo benchmark"]
        run(*gocryptfs, "-init", "-scryptn", 10, disk / "stored")
        # In the foreground, so that it has let go of the disk before that is unmounted.
        daemon = undo.enter_context(subprocess.Popen(
            [*gocryptfs, "-fg", str(disk / "stored"), str(sides["gocryptfs"])],
            stdout=subprocess.DEVNULL))
        while not sides["gocryptfs"].is_mount():
            assert daemon.poll() is None, "gocryptfs did not mount"
            time.sleep(0.05)
        undo.callback(run, "fusermount3", "-u", sides["gocryptfs"])
        print(run(rig.build / "measfs", "compare",
                  *(f"--side={name}={path}" for name, path in sides.items())))
