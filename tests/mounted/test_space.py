"""A source that runs out of room, or limits a user's, acts as it does without a mount."""
import contextlib
import ctypes
import errno
import mmap
import os
import random
import struct

import pytest

from faults import ERROR, Faults
from harness import (CACHES, GCM, LIBC, MAPS_WITHOUT_CACHE, NOBODY, XTS, as_user, data, fails_with,
                     fallocate, is_encrypted, opened, punch_hole, read_uncached, run, set_switch)
from power.model import harm_in

pytestmark = pytest.mark.root

MIB = 1 << 20
CREATE = os.O_RDWR | os.O_CREAT
CHUNK = data(MIB // 4)


def by_write(fd, offset):
    os.pwrite(fd, CHUNK, offset)
    os.fsync(fd)


def by_fallocate(fd, offset):
    fallocate(fd, 0, offset, len(CHUNK))


def by_copy(fd, offset):
    if offset:
        os.copy_file_range(fd, fd, len(CHUNK), 0, offset)
    else:
        by_write(fd, offset)


def fill(directory, grow):
    """As a normal user. Returns the error that ended it, and how many bytes had been stored."""
    def act():
        offset = 0
        try:
            with opened(directory / "f", CREATE) as fd:
                while True:
                    grow(fd, offset)
                    offset += len(CHUNK)
        except OSError as error:
            return errno.errorcode[error.errno], offset

    return as_user(NOBODY, act)


def assert_fills_as_the_source_does(lab, options, error):
    mount = lab.mount(f"{options},allow_other")
    os.chmod(mount.path, 0o777)
    for grow in (by_write, by_fallocate, by_copy):
        outcomes = []
        for directory in (lab.source, mount.path):
            outcomes.append(fill(directory, grow))
            # Emptying it gives the room back at once, which deleting may not.
            os.truncate(directory / "f", 0)
            os.unlink(directory / "f")
            run("sync", "-f", lab.source)
        (native_error, native_bytes), (found_error, found_bytes) = outcomes
        assert native_error == found_error == error
        assert 0.85 * native_bytes <= found_bytes <= native_bytes + len(CHUNK), grow
    return mount


def test_the_reserved_blocks_are_for_root_alone(lab, options):
    lab.filesystem("ext4", megabytes=24, mkfs=["-m", "30", "-b", "4096"])
    mount = assert_fills_as_the_source_does(lab, options, "ENOSPC")
    fill(mount.path, by_write)
    with opened(mount / "of root", CREATE) as fd:
        os.write(fd, data(2 * MIB))
        os.fsync(fd)


def test_a_users_conversion_does_not_take_the_reserved_blocks(lab):
    lab.filesystem("ext4", megabytes=24, mkfs=["-m", "50", "-b", "4096"])
    mount = lab.mount("allow_other")
    os.chmod(mount.path, 0o777)
    fill(mount.path, by_write)
    mount.control("reset")
    with fails_with(errno.ENOSPC):
        as_user(NOBODY, lambda: set_switch(mount / "f", True))
    assert mount.stats()["ops"]["setxattr"]["backing_bytes"] < 3 * MIB


def test_a_quota_holds(lab, options):
    set_user_quota, block_limits = 0x800008 << 8, 1
    try:
        lab.filesystem("ext4", megabytes=24, mkfs=["-O", "quota"], options="usrquota")
    except AssertionError:
        pytest.skip("this kernel has no quotas on ext4; ./dev kernels runs one that has")
    device = run("findmnt", "-no", "source", lab.source).stdout.strip()
    assert LIBC.quotactl(ctypes.c_uint(set_user_quota), device.encode(), NOBODY,
                         struct.pack("8QI4x", 4096, *[0] * 7, block_limits)) == 0
    assert_fills_as_the_source_does(lab, options, "EDQUOT")


def test_a_fallocate_that_fails_half_way_shows_the_sources_size_at_once(lab, options):
    lab.filesystem("ext4", megabytes=24)
    mount = lab.mount(options)
    with opened(mount / "f", CREATE) as fd:
        os.fstat(fd)
        with fails_with(errno.ENOSPC):
            fallocate(fd, 0, 0, 50 * MIB)
        above, below = os.fstat(fd), os.stat(lab.source / "f")
    assert above.st_size == (0 if "encrypt" in options else below.st_size)
    assert above.st_blocks == below.st_blocks > 2048


@pytest.mark.parametrize("cache", CACHES)
def test_the_cache_above_keeps_nothing_that_a_failed_call_has_changed(lab, cache):
    faults, changed_and_failed = Faults(lab, f"{GCM},{cache}"), 0
    for nth in range(1, 20):
        name, content = str(nth), data(30_000)
        (faults.mount / name).write_bytes(content)
        with opened(faults.mount / name) as fd:
            os.fsync(fd)
            assert os.read(fd, 30_000) == content
            _, code = faults.during(lambda: punch_hole(fd, 1000, 20_000), nth, ERROR, errno.EIO)
            stored = lab.decoder().read(name)
            assert os.pread(fd, 30_000, 0) == stored
            changed_and_failed += bool(code) and stored != content
            # The call that failed may have been the kernel's own, which stores the file's times.
            with contextlib.suppress(OSError):
                os.fsync(fd)
    assert changed_and_failed


def test_the_cache_above_keeps_nothing_that_a_short_copy_has_changed(lab):
    lab.filesystem("tmpfs", megabytes=4)
    mount = lab.mount(GCM)
    (mount / "origin").write_bytes(data(2 * MIB))
    with opened(mount / "origin") as origin, opened(mount / "f", CREATE) as fd:
        os.ftruncate(fd, 2 * MIB)
        assert os.read(fd, 2 * MIB) == bytes(2 * MIB)
        assert os.copy_file_range(origin, fd, 2 * MIB, 0, 0) == MIB
        stored = lab.decoder().read("f")
        assert any(stored[MIB:]) and os.pread(fd, 2 * MIB, 0) == stored


class MappedFile:
    """A page whose write-back fails is dropped in the end, and then an older content shows again.

    So a byte may have any value that it has had since the last sync that succeeded.
    """

    def __init__(self, fd, shared):
        self.fd, self.shared, self.versions = fd, shared, [bytes(len(shared))]
        self.failures = 0

    def write(self, rng):
        content = rng.randbytes(rng.choice([10, 5000, 60_000]))
        offset = rng.randrange(len(self.shared) - len(content))
        self.shared[offset:offset + len(content)] = content
        self.versions.append(self.versions[-1][:offset] + content +
                             self.versions[-1][offset + len(content):])

    def fsync_fails(self):
        try:
            os.fsync(self.fd)
        except OSError as error:
            assert error.errno == errno.ENOSPC
            return True
        return False

    def sync(self):
        if self.fsync_fails():
            self.failures += 1
            # Linux 6.12 returns at the first error, while further pages have yet to fail.
            while self.fsync_fails():
                pass
        else:
            self.versions = self.versions[-1:]
        # What the source has is the ground from here on.
        self.shared.madvise(mmap.MADV_DONTNEED)
        found = read_uncached(f"/proc/self/fd/{self.fd}")
        assert harm_in(found, self.versions) is None
        self.versions = [found]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
@pytest.mark.parametrize("cache", CACHES if MAPS_WITHOUT_CACHE else CACHES[::2])
def test_a_map_on_a_disk_that_fills_while_the_switch_flips(lab, cache, kind, seed):
    def fill_source():
        with contextlib.suppress(OSError), opened(lab.source / "ballast", CREATE) as ballast:
            while True:
                fallocate(ballast, 0, os.fstat(ballast).st_size, 16_384)

    def free_some():
        with opened(lab.source / "ballast", CREATE) as ballast:
            os.ftruncate(ballast, max(os.fstat(ballast).st_size - rng.randrange(MIB), 0))

    def flip():
        try:
            set_switch(fd, not is_encrypted(fd))
            flips.append(True)
        except OSError as error:
            assert error.errno == errno.ENOSPC

    def start_over():
        file.sync()
        with contextlib.suppress(OSError):
            punch_hole(fd, 0, size)
        file.versions.append(bytes(size))
        file.sync()

    lab.filesystem(kind, megabytes=8, mkfs=["-b", "4096"])
    mount = lab.mount(f"encrypt,cipher=aes-256-{'xts' if seed == 2 else 'gcm'},{cache}")
    rng, size, flips = random.Random(seed), 400_000, []
    with opened(mount / "f", CREATE) as fd:
        os.ftruncate(fd, size)
        with mmap.mmap(fd, 0) as shared:
            file = MappedFile(fd, shared)
            steps = [lambda: file.write(rng), file.sync, flip, fill_source, free_some, start_over]
            for step in rng.choices(steps, [40, 15, 10, 12, 10, 6], k=300):
                step()
            os.unlink(lab.source / "ballast")
            file.sync()
    assert file.failures and flips
    mount.remount()
    assert (mount / "f").read_bytes() == file.versions[0]


@pytest.mark.parametrize("kind", [GCM, XTS])
def test_a_hole_starts_where_the_data_in_reserved_space_ends(lab, kind):
    """ext4 counts a reserved page as data once it is cached, and measfs reads around a write."""
    lab.filesystem("ext4", megabytes=24, mkfs=["-b", "4096"])
    mount = lab.mount(kind)
    with opened(mount / "f", CREATE) as fd:
        fallocate(fd, 0, 0, 4 << 20)
        os.write(fd, data(14 * 4096))
        with opened(lab.source / "f") as stored:
            os.posix_fadvise(stored, 0, 0, os.POSIX_FADV_RANDOM)
            os.pread(stored, 20 * 4096, 0)
        assert os.lseek(fd, 1, os.SEEK_HOLE) == 14 * 4096
