"""Every way in which a program can write some bytes and have them durable when it is done."""
import errno
import mmap
import os
from functools import partial

import harness
from harness import MAPS_WITHOUT_CACHE, fallocate, opened, run

ZERO_RANGE = 16


def by_call(rwf_flags, fd, content, offset, then=None):
    assert os.pwritev(fd, [content], offset, rwf_flags) == len(content)
    if then:
        then(fd)


def by_queue(queue, rwf_flags, fd, content, offset, then=()):
    if run(harness.programs / "async_write", queue, fd, offset, rwf_flags, *then, input=content,
           text=False, pass_fds=[fd], check=False).returncode:
        raise OSError(errno.EIO, f"the write by {queue} failed")


def by_map(fd, content, offset):
    end = offset + len(content)
    os.ftruncate(fd, max(os.fstat(fd).st_size, end))
    with mmap.mmap(fd, 0) as shared:
        shared[offset:end] = content
        shared.flush()


def by_copy(copy, fd, content, offset):
    """The bytes come from another file of the same directory, so that the mount itself copies."""
    with opened(os.path.dirname(os.readlink(f"/proc/self/fd/{fd}")), os.O_TMPFILE | os.O_RDWR) as (
            origin):
        assert os.write(origin, content) == len(content)
        os.lseek(origin, 0, os.SEEK_SET)
        os.lseek(fd, offset, os.SEEK_SET)
        while left := len(content) - os.lseek(origin, 0, os.SEEK_CUR):
            assert copy(origin, fd, left)


def by_sendfile(origin, fd, length):
    return os.sendfile(fd, origin, None, length)


def by_zeroing(fd, content, offset):
    fallocate(fd, ZERO_RANGE, offset, len(content))


def all_ways():
    """Yields a name, the flags to open with, and a function of descriptor, content and offset."""
    writers = {"write": by_call, "aio": partial(by_queue, "aio"),
               "uring": partial(by_queue, "uring")}
    for cached, direct in (("cached", 0), ("direct", os.O_DIRECT)):
        for name, write in writers.items():
            for flag in ("DSYNC", "SYNC"):
                at_open, in_call = getattr(os, f"O_{flag}"), getattr(os, f"RWF_{flag}")
                yield f"{cached} {name} O_{flag}", direct | at_open, partial(write, 0)
                yield f"{cached} {name} RWF_{flag}", direct, partial(write, in_call)
            yield f"{cached} {name} fdatasync", direct, partial(
                write, 0, then=os.fdatasync if name == "write" else ["sync"])
    yield "fsync", 0, partial(by_call, 0, then=os.fsync)
    yield "msync", 0, by_map
    yield "copy_file_range O_DSYNC", os.O_DSYNC, partial(by_copy, os.copy_file_range)
    yield "sendfile O_DSYNC", os.O_DSYNC, partial(by_copy, by_sendfile)
    yield "zero O_SYNC", os.O_SYNC, by_zeroing


WAYS = {name: (flags, write) for name, flags, write in all_ways()}


def ways_for(options):
    can_map = MAPS_WITHOUT_CACHE or "cache=none" not in options
    return [name for name in WAYS if can_map or name != "msync"]


def write_durably(way, path, content, offset):
    """Returns what the file then has at that offset."""
    flags, write = WAYS[way]
    with opened(path, os.O_RDWR | flags) as fd:
        write(fd, content, offset)
    return bytes(len(content)) if write is by_zeroing else content
