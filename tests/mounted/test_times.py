"""Only a caller's reads and writes move a file's times."""
import os

import pytest

from harness import data, opened, punch_hole, set_switch

LONG_AGO = 978_307_200


@pytest.fixture
def old_file(lab, options):
    """Yields the file in a new mount, whose kernel knows nothing of it."""
    mount = lab.mount(options)
    (mount / "f").write_bytes(data(50_000))
    mount.unmount()
    os.utime(lab.source / "f", (LONG_AGO, LONG_AGO))
    mount.start()
    return mount / "f"


def access_time(lab):
    return (lab.source / "f").stat().st_atime


def test_our_own_reads_leave_the_access_time(lab, old_file):
    assert [entry.stat().st_size for entry in os.scandir(old_file.parent)] == [50_000]
    with opened(old_file, os.O_RDONLY) as fd:
        os.lseek(fd, 0, os.SEEK_HOLE)
    assert (lab.source / "f").stat().st_mtime == LONG_AGO
    with open(old_file, "ab") as file:
        file.write(b"more")
    with opened(old_file, os.O_WRONLY) as fd:
        os.pwrite(fd, b"x", 20_000)
        os.ftruncate(fd, 30_001)
        punch_hole(fd, 100, 9000)
    with opened(old_file, os.O_RDONLY | os.O_NOATIME) as fd:
        os.read(fd, 10)
    set_switch(old_file, True)
    assert access_time(lab) == LONG_AGO


def test_a_callers_read_moves_it_and_a_later_write_does_not(lab, old_file):
    with opened(old_file, os.O_RDONLY) as reader, opened(old_file, os.O_WRONLY) as writer:
        os.pread(reader, 10, 0)
        assert access_time(lab) > LONG_AGO
        os.utime(lab.source / "f", (LONG_AGO, LONG_AGO))
        os.pwrite(writer, b"x", 40_000)
        os.fsync(writer)
        assert access_time(lab) == LONG_AGO


@pytest.mark.root
@pytest.mark.parametrize("kind", ["encrypt", "defaults"])
def test_the_same_holds_past_the_page_cache(lab, kind):
    lab.filesystem("ext4")
    mount = lab.mount(f"{kind},cache=none,backing_direct")
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        os.write(fd, data(50_000))
        os.utime(fd, (LONG_AGO, LONG_AGO))
        os.pwrite(fd, b"x", 20_000)
        assert access_time(lab) == LONG_AGO
        os.pread(fd, 10, 0)
        assert access_time(lab) > LONG_AGO
