"""Random operations, against an ordinary file and against the independent decoder."""
import os
import random

import pytest

from harness import (CACHES, GCM, XTS, fallocate, opened, punch_hole, read_uncached, set_switch)

BLOCK = 4096
KEEP_SIZE = 1


def awkward_number(rng, limit):
    """Often on or beside a block's edge."""
    if rng.random() < 0.5:
        return rng.randrange(limit)
    return max(0, rng.randrange(limit // BLOCK + 1) * BLOCK + rng.choice([-17, -16, -1, 0, 1, 16]))


def step(rng, fd, model, longest):
    offset = awkward_number(rng, 2 * longest)
    length = max(1, awkward_number(rng, rng.choice([20, 9000, 9000, longest])))
    action = rng.choices(["write", "append", "read", "truncate", "punch", "allocate", "copy",
                          "toggle", "evict"], [25, 10, 25, 8, 8, 4, 5, 4, 10])[0]
    if action in ("write", "append"):
        content = rng.randbytes(length)
        at = os.fstat(model).st_size if action == "append" else offset
        assert os.pwrite(fd, content, at) == os.pwrite(model, content, at)
    elif action == "read":
        assert os.pread(fd, length, offset) == os.pread(model, length, offset)
    elif action == "toggle":
        set_switch(fd, rng.random() < 0.7)
    elif action == "evict":
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    else:
        mode, target = rng.choice([0, KEEP_SIZE]), offset + length + rng.randrange(9000)
        for each in (fd, model):
            if action == "truncate":
                os.ftruncate(each, offset)
            elif action == "punch":
                punch_hole(each, offset, length)
            elif action == "allocate":
                fallocate(each, mode, offset, length)
            else:
                os.copy_file_range(each, each, length, offset, target)
    assert os.fstat(fd).st_size == os.fstat(model).st_size


def check_against_model(lab, options, steps, longest=150_000):
    mount = lab.mount(options)
    rng = random.Random(options)
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd, \
            opened("model", os.O_RDWR | os.O_CREAT) as model:
        for _ in range(steps):
            step(rng, fd, model, longest)
        set_switch(fd, True)
    assert mount.rings() or "io=uring" not in options
    expected = (lab.path / "model").read_bytes()
    mount.remount()
    assert read_uncached(mount / "f") == expected
    assert lab.decoder().read("f") == expected


@pytest.mark.parametrize("io", ["io=sync", "io=sync,backing_direct"])
@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_agrees_with_an_ordinary_file(lab, cipher, cache, io):
    check_against_model(lab, f"{cipher},{cache},{io}", 1000)


@pytest.mark.root
@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_agrees_through_io_uring(lab, cipher, cache):
    """The ring is used only on a block device, and mostly for transfers of 512 KiB or more."""
    lab.filesystem("ext4")
    check_against_model(lab, f"{cipher},{cache},io=uring,backing_direct", 400, 1_000_000)


@pytest.mark.root
@pytest.mark.parametrize("options", [GCM, XTS, f"{GCM},cache=none,backing_direct",
                                     f"{XTS},cache=writeback,backing_direct"])
@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs", "tmpfs"])
def test_agrees_on_each_filesystem(lab, kind, options):
    if kind not in open("/proc/filesystems").read():
        pytest.skip(f"the kernel lacks {kind}")
    lab.filesystem(kind)
    check_against_model(lab, options, 400)
