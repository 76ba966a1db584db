"""What a power cut leaves to programs that never sync: they overwrite files, or they unmount.

The same history is played on the bare filesystem and in mounts, so that the counts compare.
"""
import collections
import contextlib
import ctypes
import fcntl
import os
import random

import harness
from harness import LIBC, data, is_encrypted, measfs, opened, run
from power.disk import Recording, make_image, mounted

SIZES = [100, 3000, 8893, 8893, 40_000, 200_000]
BARE = "bare"
KINDS = [BARE, "plain", "gcm", "xts", "hidden"]

# When the power is cut.
ANY_TIME = "at a random write"
UNCOMMITTED = "before the next commit"
COMMITTED = "after the next commit"
MIDWAY = "after a commit that fell inside"
RETURNED = "when umount has returned"

SYNC_FILE_RANGE_WAIT_BEFORE = 1
BTRFS_IOC_START_SYNC, BTRFS_IOC_WAIT_SYNC = 0x80089418, 0x40089416


def write_all(fd, content):
    assert os.write(fd, content) == len(content)


def by_truncation(path, content):
    """As a shell does it: one descriptor is closed before anything is written."""
    with opened(path, os.O_WRONLY | os.O_TRUNC) as fd:
        os.close(os.dup(fd))
        write_all(fd, content)


def by_rename(path, content):
    path.with_name("new").write_bytes(content)
    path.with_name("new").rename(path)


def by_rename_before_close(path, content):
    with opened(path.with_name("new"), os.O_WRONLY | os.O_CREAT) as fd:
        write_all(fd, content)
        path.with_name("new").rename(path)


def by_deleting_first(path, content):
    """No filesystem protects this, so the check has to find harm."""
    path.unlink()
    path.write_bytes(content)


WAYS = {"truncation": by_truncation, "rename": by_rename,
        "rename before close": by_rename_before_close}
STEPS = [*WAYS, "control", "slow truncation", "unmounting"]


def files_of(step):
    """Yields each name with its old and its new content. Some files grow, and some shrink."""
    for number, size in enumerate(SIZES):
        name = f"{step} {number}"
        yield name, data(SIZES[(number + 2) % len(SIZES)], name), data(size, f"new {name}")


class UnsyncedTrial:
    """Counts the files that have neither their old nor their new content."""

    def __init__(self, lab, filesystem, random_cuts):
        self.lab, self.filesystem, self.random_cuts = lab, filesystem, random_cuts
        self.rng, self.key = random.Random(filesystem), lab.file("key", data(32))
        self.disk = lab.directory("disk")
        self.source = self.disk / "source"
        self.checked, self.lost = collections.Counter(), collections.Counter()
        self.unprotected = []  # files that were encrypted, and came back as plain ones

    def mount(self, options):
        return self.lab.mount(f"{options},keyfile={self.key},profile=off", self.source)

    @contextlib.contextmanager
    def top(self, options):
        """The directory in which the program works."""
        mount = options and self.mount(options)
        yield mount.path if mount else self.source
        if mount:
            mount.unmount()

    def furnish(self, kind, options):
        self.source.mkdir()
        if options:
            measfs("init", self.source, "--keyfile", self.key,
                   "--hide-names" if kind == "hidden" else "--selective")
        with self.top(options) as top:
            for step in STEPS:
                for name, old, _ in files_of(step):
                    (top / name).write_bytes(old)

    def await_started_writes(self):
        """Lets the disk catch up, as it would in a moment. This starts no write."""
        for path in (path for path in self.source.iterdir() if path.is_file()):
            with opened(path, os.O_RDONLY | os.O_NOATIME) as fd:
                assert LIBC.sync_file_range(fd, ctypes.c_int64(0), ctypes.c_int64(0),
                                            SYNC_FILE_RANGE_WAIT_BEFORE) == 0

    def commit(self):
        """As the filesystem does by itself every few seconds, without writing any file's data."""
        with opened(self.disk / "bystander", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
            write_all(fd, b"x")
            os.fsync(fd)
            # There fsync commits only its own file, and a write is entered a little after it ends.
            for _ in range(2 if self.filesystem == "btrfs" else 0):
                transaction = fcntl.ioctl(fd, BTRFS_IOC_START_SYNC, bytes(8))
                fcntl.ioctl(fd, BTRFS_IOC_WAIT_SYNC, transaction)

    def overwrite(self, top, step, recording):
        """Returns the moments at which to cut, each with its meaning."""
        began = recording.now()
        for name, _, new in files_of(step):
            WAYS.get(step, by_deleting_first)(top / name, new)
        self.await_started_writes()
        uncommitted = recording.now()
        self.commit()
        cuts = [(recording.now(), step, COMMITTED)]
        if step in WAYS:
            cuts.append((uncommitted, step, UNCOMMITTED))
            cuts += [(moment, step, ANY_TIME) for moment in recording.any_moments(
                self.rng, self.random_cuts, began, recording.now())]
        return cuts

    def truncate_slowly(self, top, recording):
        """The content is lost on any filesystem, but an encrypted file has to stay encrypted."""
        with contextlib.ExitStack() as stack:
            for name, _, _ in files_of("slow truncation"):
                stack.enter_context(opened(top / name, os.O_WRONLY | os.O_TRUNC))
            self.commit()
            return recording.now(), "slow truncation", MIDWAY

    def record(self, recording, options):
        with recording.mounted(self.disk):
            mount = options and self.mount(options)
            top = mount.path if mount else self.source
            cuts = [cut for step in [*WAYS, "control"]
                    for cut in self.overwrite(top, step, recording)]
            cuts.append(self.truncate_slowly(top, recording))
            for name, _, new in files_of("unmounting"):
                by_deleting_first(top / name, new)
            if mount:
                run(harness.programs / "umount.measfs", mount.path)
                returned = recording.now()
                mount.reap(0)
        return [*cuts, (returned if mount else recording.now(), "unmounting", RETURNED)]

    def check(self, top, kind, step, when):
        for name, old, new in files_of(step):
            try:
                found = (top / name).read_bytes()
            except OSError:
                found = None
            self.checked[step, when, kind] += 1
            self.lost[step, when, kind] += found != new and (found != old or when == RETURNED)
            must_be_encrypted = "truncation" in step and kind not in (BARE, "plain")
            if must_be_encrypted and not is_encrypted(top / name):
                self.unprotected.append((kind, name, when))

    def play(self, kind, options):
        """`options` is None for the bare filesystem."""
        image, cut = self.lab.path / "start.img", self.lab.path / "cut.img"
        make_image(self.filesystem, image)
        if self.filesystem == "ext4":
            # On a slow machine, its own commit after 5 seconds would fall into the history.
            run("tune2fs", "-E", "mount_opts=commit=300", image)
        with mounted(image, self.disk):
            self.furnish(kind, options)
        recording = Recording(self.lab, image)
        cuts = sorted(self.record(recording, options))
        states = recording.cuts_at(self.rng, [moment for moment, _, _ in cuts], cut)
        for _, (_, step, when) in zip(states, cuts, strict=True):
            with mounted(cut, self.disk), self.top(options) as top:
                self.check(top, kind, step, when)

    def table(self):
        rows = [[f"{self.filesystem}: files lost, of those checked", *KINDS]]
        for step in STEPS:
            for when in (UNCOMMITTED, COMMITTED, ANY_TIME, MIDWAY, RETURNED):
                if self.checked[step, when, BARE]:
                    rows.append([f"{step}, cut {when}", *(
                        f"{self.lost[step, when, kind]}/{self.checked[step, when, kind]}"
                        for kind in KINDS)])
        return "\n".join(f"{row[0]:54}" + "".join(f"{cell:>9}" for cell in row[1:]) for row in rows)
