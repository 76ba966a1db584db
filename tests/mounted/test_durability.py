"""What a program was told is durable is on the disk: in a copy of its image, made with no sync."""
import contextlib
import errno
import os

import pytest

from faults import ERROR, Faults
from harness import CACHES, GCM, data, opened, run, set_switch
from power.disk import copy_image, make_image, mounted
from power.durable import WAYS, by_copy, ways_for, write_durably

pytestmark = pytest.mark.root

OLD, NEW, OFFSET = data(20_000), data(8192, 1), 4096


def changed(content):
    return OLD[:OFFSET] + content + OLD[OFFSET + len(content):]


@pytest.fixture(autouse=True)
def disk(lab):
    """The journal is committed only when somebody asks for that."""
    make_image("ext4", lab.path / "disk.img")
    run("mount", "-o", "loop,commit=600", "disk.img", lab.source)


@contextlib.contextmanager
def after_a_power_cut(lab):
    copy_image("disk.img", "cut.img")
    with mounted("cut.img", lab.directory("cut")):
        yield lab.path / "cut"


def lay_out(lab, mount, names):
    """Overwriting takes no new blocks, so that syncing one file carries no other along."""
    for name in names:
        (mount / name).write_bytes(OLD)
    run("sync", "-f", lab.source)


def lost_among(lab, mount, expected):
    with after_a_power_cut(lab) as source:
        copy = lab.mount("ro,profile=off", source, lab.directory("mnt2"))
        lost = [name for name, content in expected.items() if (copy / name).read_bytes() != content]
        copy.unmount()
    return lost


def test_every_way_of_asking_for_durability_gets_it(lab, options):
    mount = lab.mount(options)
    ways = ways_for(options)
    lay_out(lab, mount, ways)
    expected = {way: changed(write_durably(way, mount / way, NEW, OFFSET)) for way in ways}
    assert lost_among(lab, mount, expected) == []


@pytest.mark.parametrize("cache", CACHES)
def test_the_option_sync_makes_every_write_durable(lab, cache):
    mount = lab.mount(f"{GCM},sync,{cache}")
    ways = [way for way, (flags, _) in WAYS.items() if flags & os.O_DSYNC and " O_DSYNC" in way]
    lay_out(lab, mount, ways)
    for way in ways:
        flags, write = WAYS[way]
        with opened(mount / way, os.O_RDWR | flags & ~os.O_DSYNC) as fd:
            write(fd, NEW, OFFSET)
    assert len(ways) == 8 and lost_among(lab, mount, dict.fromkeys(ways, changed(NEW))) == []


def listing(top):
    return sorted(str(path.relative_to(top / "d")) for path in (top / "d").rglob("*"))


@pytest.mark.parametrize("how", ["fsync", "dirsync", "sync"])
def test_names_are_durable_by_a_directorys_fsync_or_by_an_option(lab, how):
    mount = lab.mount(GCM if how == "fsync" else f"{GCM},{how}")
    top = mount / "d"
    top.mkdir()
    set_switch(top, True)
    for change in ((top / "f").touch, (top / "sub").mkdir, lambda: os.symlink("f", top / "link"),
                   lambda: os.link(top / "f", top / "g"), lambda: os.mkfifo(top / "fifo"),
                   lambda: os.rename(top / "g", top / "h"), (top / "h").unlink,
                   (top / "sub").rmdir):
        change()
        if how == "fsync":
            with opened(top, os.O_RDONLY) as fd:
                os.fsync(fd)
        with after_a_power_cut(lab) as source:
            assert listing(source) == listing(mount.path)
            assert how == "fsync" or lab.decoder(source).kind("d/f") == "gcm"


def test_the_option_sync_covers_sizes_and_attributes(lab):
    mount = lab.mount("sync")
    lay_out(lab, mount, ["f"])
    os.truncate(mount / "f", 5)
    with after_a_power_cut(lab) as source:
        assert (source / "f").read_bytes() == OLD[:5]
    os.setxattr(mount / "f", "user.x", b"1")
    with after_a_power_cut(lab) as source:
        assert os.listxattr(source / "f") == ["user.x"]


@pytest.mark.parametrize("cache", CACHES)
def test_syncing_the_mount_and_then_its_source_is_durable(lab, cache):
    """That is the manual's advice, since the kernel does not pass syncfs() on."""
    mount = lab.mount(f"{GCM},{cache}")
    lay_out(lab, mount, ["f"])
    with opened(mount / "f") as fd:
        os.pwrite(fd, NEW, OFFSET)
    run("sync", "-f", mount.path)
    run("sync", "-f", lab.source)
    assert lost_among(lab, mount, {"f": changed(NEW)}) == []


@pytest.mark.parametrize("way", ["direct aio O_DSYNC", "direct write O_DSYNC",
                                 "cached write O_DSYNC"])
def test_a_durable_write_syncs_once(lab, way):
    """Each call on the source is made to fail in turn, which names them all."""
    faults, calls = Faults(lab, GCM), []
    lay_out(lab, faults.mount, ["f"])
    flags, write = WAYS[way]
    with opened(faults.mount / "f", os.O_RDWR | flags) as fd:
        write(fd, NEW, OFFSET)
        while not calls or calls[-1]:
            calls.append(faults.during(lambda: write(fd, NEW, OFFSET), len(calls) + 1, ERROR,
                                       errno.EIO)[0])
    assert calls.count("fdatasync") == 1


@pytest.mark.parametrize("change", [
    lambda fd: os.pwrite(fd, NEW, OFFSET), lambda fd: by_copy(os.copy_file_range, fd, NEW, OFFSET)],
    ids=["write", "copy"])
def test_a_sync_after_a_durable_write_covers_what_came_between(lab, change):
    mount = lab.mount()
    lay_out(lab, mount, ["f"])
    with opened(mount / "f") as fd:
        write_durably("direct aio O_DSYNC", mount / "f", OLD[:10], 0)
        change(fd)
        os.fdatasync(fd)
    assert lost_among(lab, mount, {"f": changed(NEW)}) == []


def test_a_durable_write_whose_sync_fails_says_so(lab):
    faults = Faults(lab, GCM)
    lay_out(lab, faults.mount, ["f"])
    with opened(faults.mount / "f", os.O_RDWR | os.O_DIRECT | os.O_DSYNC) as fd:
        outcomes = {faults.during(lambda: os.pwrite(fd, NEW, 0), nth, ERROR, errno.ENOSPC)
                    for nth in range(1, 6)}
    assert {code for call, code in outcomes if call == "fdatasync"} == {errno.ENOSPC}
