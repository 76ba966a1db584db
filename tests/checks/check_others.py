"""measfs compare on filesystems other than measfs: ext4, fscrypt and gocryptfs."""
import contextlib
import subprocess
import time

from rig import Rig, encrypt_in_kernel, ext4_image, mounted_image, run


def others(rig: Rig) -> None:
    with contextlib.ExitStack() as undo:
        disk = undo.enter_context(mounted_image(undo.enter_context(ext4_image(rig.scratch))))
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
