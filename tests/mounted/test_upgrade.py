"""Files of format version 1: what is said about them, and converting them."""
import errno
import itertools
import json
import mmap
import os

import pytest

import version_1
from faults import ERROR, KILL, Faults, crashes
from harness import (CACHES, GCM, NOBODY, as_user, data, fails_with, fallocate, measfs,
                     mount_measfs, opened, punch_hole, read_uncached, set_switch)

CONTENT = data(200_001)
VERSION = "user.measfs.version"


def make_source(lab, content=CONTENT):
    """Its files are named after their formats."""
    measfs("init", "source", "--selective")
    for kind in ("gcm", "xts"):
        version_1.store(lab.decoder(), lab.source / f"{kind}1", content, kind)


@pytest.fixture
def mount(lab):
    make_source(lab)
    (lab.source / "plain").write_bytes(CONTENT)
    mount = lab.mount("allow_other" if os.geteuid() == 0 else "rw")
    (mount / "gcm2").write_bytes(CONTENT)
    set_switch(mount / "gcm2", True)
    return mount


def test_status_and_fsck_say_which_files_are_of_version_1(lab, mount):
    entries = json.loads(measfs("status", "-r", "mnt", "--json").stdout)["entries"]
    assert {entry["path"]: entry.get("version") for entry in entries} == {
        "mnt": None, "mnt/plain": None, "mnt/gcm1": 1, "mnt/xts1": 1, "mnt/gcm2": 2}
    assert measfs("status", "mnt/gcm1", "mnt/xts1", "mnt/gcm2").stdout.splitlines()[:5] == [
        "format version 1, which is upgraded before its first change:",
        "encrypted   aes-256-gcm  mnt/gcm1", "encrypted   aes-256-xts  mnt/xts1",
        "format version 2:", "encrypted   aes-256-gcm  mnt/gcm2"]
    assert "files of format version 1: 2" in measfs("fsck", "-n", "source").stdout


def test_nothing_makes_a_file_of_version_1(lab, mount):
    with fails_with(errno.EINVAL):
        os.setxattr(mount / "gcm2", VERSION, b"1")
    assert "bad option format=1" in mount_measfs("source", "mnt", "-o", "format=1",
                                                 check=False).stderr
    mount.unmount()
    assert os.getxattr(lab.mount(f"{GCM},format=2").path, VERSION) == b"2"


def test_what_leaves_the_content_leaves_the_stored_bytes(lab, mount):
    stored = (lab.source / "gcm1").read_bytes()
    with opened(mount / "gcm1") as fd:
        assert os.read(fd, 300_000) == CONTENT
        os.fchmod(fd, 0o600)
        os.fsync(fd)
        set_switch(fd, True)
    os.link(mount / "gcm1", mount / "link")
    assert (lab.source / "gcm1").read_bytes() == stored


def write_mapped(fd):
    with mmap.mmap(fd, 0) as shared:
        shared[5000:5003] = b"new"


CHANGES = {
    "write": lambda fd: os.pwrite(fd, b"new", 5000),
    "append": lambda fd: os.pwrite(fd, b"new", len(CONTENT)),
    "shrink": lambda fd: os.ftruncate(fd, 5000),
    "empty": lambda fd: os.ftruncate(fd, 0),
    "grow": lambda fd: os.ftruncate(fd, 300_000),
    "punch": lambda fd: punch_hole(fd, 100, 9000),
    "allocate": lambda fd: fallocate(fd, 0, 0, 300_000),
    "copy": lambda fd: os.copy_file_range(fd, fd, 100, 0, 9000),
    "map": write_mapped}


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("kind", ["gcm", "xts"])
def test_a_file_is_upgraded_before_its_first_change(lab, kind, cache):
    make_source(lab)
    mount = lab.mount(cache)
    for name, change in CHANGES.items():
        if (name, cache) == ("map", "cache=none"):
            continue
        version_1.store(lab.decoder(), lab.source / name, CONTENT, kind)
        for path in (mount / name, lab.file("model", CONTENT)):
            with opened(path) as fd:
                change(fd)
                os.fsync(fd)
        reader = lab.decoder()
        assert (reader.kind(name), reader.version(name)) == (kind, 2), name
        assert reader.read(name) == (mount / name).read_bytes() == path.read_bytes(), name


@pytest.mark.root
@pytest.mark.parametrize("cache", CACHES)
def test_without_room_a_change_fails_and_the_file_stays_readable(lab, cache):
    lab.filesystem("tmpfs", megabytes=8)
    make_source(lab, data(3 << 20))
    mount, stored = lab.mount(cache), (lab.source / "gcm1").read_bytes()
    with fails_with(errno.ENOSPC), opened(mount / "gcm1") as fd:
        os.pwrite(fd, b"new", 0)
        os.fsync(fd)
    assert (lab.source / "gcm1").read_bytes() == stored
    assert read_uncached(mount / "gcm1") == data(3 << 20)
    # A truncation needs room only for what it keeps.
    os.truncate(mount / "gcm1", 100)
    assert lab.decoder().read("gcm1") == data(3 << 20)[:100]
    with fails_with(errno.ENOSPC):
        (lab.source / "ballast").write_bytes(bytes(8 << 20))
    os.truncate(mount / "xts1", 0)
    assert (lab.decoder().version("xts1"), lab.decoder().read("xts1")) == (2, b"")


@pytest.mark.parametrize("fault", [KILL, ERROR])
def test_a_first_change_that_goes_wrong_loses_nothing(lab, fault):
    def write():
        with opened(faults.mount / name) as fd:
            os.pwrite(fd, b"new", 5000)

    make_source(lab)
    faults, old, outcomes = Faults(lab, "cache=none"), CONTENT[:9000], set()
    for nth in itertools.count(1):
        name = str(nth)
        version_1.store(lab.decoder(), lab.source / name, old)
        victim, _ = faults.during(write, nth, fault, errno.EIO)
        if victim and fault == KILL:
            faults.mount.kill()
            faults.mount.start()
        outcomes.add((faults.mount / name).read_bytes())
        if not victim:
            break
    assert nth > 20 and outcomes == {old, old[:5000] + b"new" + old[5003:]}


@pytest.mark.parametrize("first, torn_at, size", [(1, 8192, 12288), (3, 16384, 12288)],
                         ids=["a block is completed", "a new last block is dropped"])
def test_a_redo_record_mends_what_a_killed_write_tore(lab, first, torn_at, size):
    make_source(lab)
    file, old, new = version_1.File(lab.decoder()), CONTENT[:size], data(4096, 1)
    blocks, start = file.blocks(new, first), version_1.HEADER + first * version_1.STRIDE
    stored = file.stored(old)
    (lab.source / "f").write_bytes(stored[:start] + blocks[:torn_at - start] + stored[torn_at:])
    record = lab.directory("source/.measfs/redo") / ("0" * 16)
    record.write_bytes(file.redo_record(first, blocks, len(blocks) if first == 1 else 0))
    assert (lab.mount() / "f").read_bytes() == (
        old[:4096] + new + old[8192:] if first == 1 else old)
    assert not record.exists()


def test_an_upgrade_keeps_everything_else(lab, mount):
    def attributes(moved_on=()):
        return {path.name: (os.stat(path).st_ino,
                            os.stat(path).st_mtime_ns - (path.name in moved_on) * 10**9,
                            os.stat(path).st_mode, lab.decoder().kind(path.name))
                for path in mount.path.iterdir()}

    os.chmod(mount / "xts1", 0o400)
    before = attributes()
    with opened(mount / "gcm1") as fd:
        result = measfs("upgrade", "-r", "--progress", "--json", "mnt")
        os.pwrite(fd, CONTENT[:1], 0)
        os.utime(fd, ns=(0, before["gcm1"][1]))
    assert json.loads(result.stdout)["converted"] == 2 and "100%  2/2 files" in result.stderr
    assert attributes(moved_on=["xts1"]) == before
    assert {name: (lab.decoder().version(name), lab.decoder().read(name)) for name in before} == {
        "gcm1": (2, CONTENT), "xts1": (2, CONTENT), "gcm2": (2, CONTENT), "plain": (0, CONTENT)}
    assert "files upgraded: 0" in measfs("upgrade", "-r", "mnt").stdout


def test_an_upgrade_keeps_holes(lab, mount):
    file = version_1.File(lab.decoder())
    with opened(lab.file("source/sparse", file.stored(CONTENT[:8192]))) as fd:
        os.pwrite(fd, file.block(10 << 18, b"x"), version_1.HEADER + (10 << 18) * version_1.STRIDE)
    measfs("upgrade", "mnt/sparse")
    assert lab.decoder().version("sparse") == 2
    assert os.stat(lab.source / "sparse").st_blocks * 512 < 48_000
    assert os.stat(mount / "sparse").st_size == (10 << 30) + 1


@pytest.mark.root
def test_only_the_owner_upgrades(lab, mount):
    os.chmod(mount / "gcm1", 0o666)
    with fails_with(errno.EPERM):
        as_user(NOBODY, lambda: os.setxattr(mount / "gcm1", VERSION, b"2"))


def test_a_killed_upgrade_can_be_run_again(lab):
    def prepare():
        path.unlink(missing_ok=True)
        version_1.store(lab.decoder(), lab.source / "f", CONTENT)
        path.stat()

    measfs("init", "source")
    faults = Faults(lab, "cache=none,negative_timeout=0")
    path, versions = faults.mount / "f", set()
    for _ in crashes(faults, KILL, prepare, lambda: os.setxattr(path, VERSION, b"2")):
        assert lab.decoder().read("f") == CONTENT
        faults.mount.start()
        versions.add(os.getxattr(path, VERSION))
        measfs("upgrade", path)
        assert (lab.decoder().version("f"), path.read_bytes()) == (2, CONTENT)
    assert versions == {b"1", b"2"}


def test_a_later_version_is_refused_and_left_alone(lab, mount):
    mount.unmount()
    with opened(lab.source / "gcm2") as fd:
        for offset in (20, 84):
            os.pwrite(fd, b"\3", offset)
    stored = (lab.source / "gcm2").read_bytes()
    assert measfs("fsck", "source", "--repair", check=False).returncode == 1
    mount.start()
    with fails_with(errno.EIO):
        (mount / "gcm2").read_bytes()
    assert "later version" in mount.messages() and (lab.source / "gcm2").read_bytes() == stored
