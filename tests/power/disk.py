"""A disk that records what it is sent, and the states in which a power cut could have left it."""
import contextlib
import os
import struct
import subprocess

import harness
from harness import mounts_under, opened, run, wait_until

BLOCK = 4096
HEAD = struct.Struct("QQ")
MKFS_OPTIONS = {"ext4": ["-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"],
                "xfs": [], "btrfs": []}


def copy_image(source, target):
    run("cp", "--sparse=always", source, target)


def make_image(kind, path):
    """Each is about as small as its mkfs allows."""
    raw = path.with_name("raw")
    raw.touch()
    os.truncate(raw, {"ext4": 64, "xfs": 300, "btrfs": 256}[kind] << 20)
    run(f"mkfs.{kind}", "-q", *MKFS_OPTIONS[kind], raw)
    copy_image(raw, path)
    raw.unlink()


@contextlib.contextmanager
def mounted(image, at):
    run("mount", "-o", "loop", image, at)
    try:
        yield
    finally:
        run("umount", "--lazy", at)


class Recording:
    """A *moment* is a length of the log. Whatever came before a flush is on the disk for good."""

    def __init__(self, lab, image):
        self.lab = lab
        self.log, self.before = lab.path / "disk.log", lab.path / "before.img"
        copy_image(image, self.before)

    @contextlib.contextmanager
    def mounted(self, at):
        image, device = self.lab.path / "recorded.img", self.lab.file("device", b"")
        copy_image(self.before, image)
        command = [harness.programs / "recording_disk", image, self.log, device]
        with subprocess.Popen(command) as disk:
            try:
                wait_until(lambda: mounts_under(device), "the recording disk")
                with mounted(device, at):
                    yield
                run("umount", "--lazy", device)
                disk.wait(60)
            finally:
                disk.kill()

    def now(self):
        return self.log.stat().st_size

    def records(self):
        """Yields the moment after each record, its offset and its data. A flush has no data."""
        log, at = self.log.read_bytes(), 0
        while at < len(log):
            offset, length = HEAD.unpack_from(log, at)
            at += HEAD.size + length
            yield at, offset, log[at - length:at]

    def cuts(self, rng, count, first, last, image):
        """As cuts_at(), at `count` random moments."""
        return self.cuts_at(rng, self.any_moments(rng, count, first, last), image)

    def any_moments(self, rng, count, first, last):
        return rng.choices([moment for moment, _, data in self.records()
                            if data and first < moment <= last], k=count)

    def cuts_at(self, rng, moments, image):
        """Makes `image` a possible state at each of the moments in turn, and yields those.

        Of the writes since the last flush, each 4 KiB block is there or not, at random.
        """
        moments, pending = sorted(moments, reverse=True), []
        with opened(self.before) as flushed:
            for moment, offset, data in self.records():
                pending += split_at_blocks(offset, data)
                if not data:
                    for offset, piece in pending:
                        os.pwrite(flushed, piece, offset)
                    pending = []
                while moments and moments[-1] <= moment:
                    run("cp", "--remove-destination", self.before, image)
                    share = rng.choice([0.1, 0.5, 0.5, 0.9, 1])
                    with opened(image) as fd:
                        for offset, piece in pending:
                            if rng.random() < share:
                                os.pwrite(fd, piece, offset)
                    yield moments.pop()


def split_at_blocks(offset, data):
    edges = [0, *range(BLOCK - offset % BLOCK, len(data), BLOCK), len(data)]
    return [(offset + start, data[start:end]) for start, end in zip(edges, edges[1:]) if data]
