"""Many names, few descriptors, and a source that is more than one simple tree."""
import errno
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from faults import Faults
from harness import (CACHE_SECONDS, NOBODY, data, fails_with, opened,
                     read_uncached, run)

MANY = 5000 if harness.SANITIZED else 100_000


def with_descriptors(limit):
    return ["prlimit", f"--nofile={limit}", harness.programs / "mount.measfs"]


def multiply(mount, names):
    """Copies one stored file below the mount, which is much faster than writing through it."""
    (mount / "seed").write_bytes(b"12345")
    stored = (mount.source / "seed").read_bytes()
    os.unlink(mount / "seed")
    for name in names:
        with open(f"{mount.source}/{name}", "wb") as file:
            file.write(stored)


@pytest.mark.root
@pytest.mark.parametrize("options", ["cache=none", "encrypt,cache=writeback"])
def test_a_normal_user_walks_many_files_with_few_descriptors(lab, options):
    mount = lab.mount(options, user=NOBODY, command=with_descriptors(1024))
    user = {"user": NOBODY, "group": NOBODY}
    run("sh", "-c", f"printf 12345 >{mount.path}/seed", **user)
    stored = (lab.source / "seed").read_bytes()
    for i in range(2000):
        os.mkdir(lab.source / str(i))
    for i in range(MANY):
        with open(f"{lab.source}/{i % 2000}/{i}", "wb") as file:
            file.write(stored)
    sizes = run("find", mount.path, "-mindepth", "2", "-printf", "%s\n", **user).stdout.split()
    assert sizes == ["5"] * MANY


@pytest.mark.parametrize("options", ["encrypt"])
def test_deleting_while_listing_a_big_directory(mount):
    multiply(mount, range(MANY))
    rng, seen, deleted = random.Random(1), [], set()
    for entry in os.scandir(mount.path):
        seen.append(entry.name)
        victim = str(rng.randrange(MANY))
        if len(seen) % 10 == 0 and victim not in deleted:
            os.unlink(mount / victim)
            deleted.add(victim)
    assert len(seen) == len(set(seen))
    assert set(seen) - deleted == set(map(str, range(MANY))) - deleted


def test_a_name_of_more_than_255_bytes_works_where_the_source_takes_it(lab):
    """tests/faults.c stands in for such a source."""
    mount = Faults(lab, "encrypt", prefix=["prlimit", "--nofile=80"]).mount
    long = mount / ("a" * 599 + "z")
    long.mkdir()
    with opened(long, os.O_PATH) as directory:
        for number in range(100):
            (mount / str(number)).mkdir()
            os.statvfs(mount / str(number))
        with opened(f"/proc/self/fd/{directory}/f", os.O_WRONLY | os.O_CREAT) as fd:
            os.write(fd, b"text")
    assert (long / "f").read_bytes() == b"text"


def test_renames_race_with_descriptor_eviction(lab):
    mount = lab.mount("encrypt,threads=4", command=with_descriptors(80))

    def churn(worker):
        os.makedirs(mount / f"{worker}-0/a/b")
        with opened(mount / f"{worker}-0/a/b", os.O_PATH) as deep:
            for turn in range(150):
                with opened(f"/proc/self/fd/{deep}/{turn}", os.O_RDWR | os.O_CREAT) as fd:
                    os.write(fd, data(100, turn))
                os.rename(mount / f"{worker}-{turn}", mount / f"{worker}-{turn + 1}")
                assert read_uncached(f"/proc/self/fd/{deep}/{turn // 2}") == data(100, turn // 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_a_hard_link_outlives_the_name_it_was_made_from(lab):
    mount = lab.mount("encrypt", command=with_descriptors(80))
    (mount / "first").write_text("text")
    for i in range(40):
        os.link(mount / "first", mount / f"link{i}")
    with opened(mount / "first", os.O_PATH) as fd:
        for i in range(40):
            os.unlink(mount / f"link{i}")
            (mount / f"filler{i}").mkdir()
            os.listdir(mount / f"filler{i}")
        assert read_uncached(f"/proc/self/fd/{fd}") == b"text"


def test_a_tree_deeper_than_any_path(lab):
    lab.mount(command=with_descriptors(80))
    os.chdir(lab.mountpoint)
    for _ in range(1500):
        os.mkdir("level")
        os.chdir("level")
    with open("bottom", "w"):
        os.chdir("/")
    assert run("find", lab.mountpoint, "-name", "bottom", "-printf", "%d").stdout == "1501"


@pytest.mark.root
def test_two_filesystems_share_no_inode_number(lab, mount):
    for name in "ab":
        (lab.source / name).mkdir()
        lab.filesystem("tmpfs", lab.source / name)
        for i in range(20):
            (mount / name / str(i)).write_bytes(data(100, name + str(i)))
    assert os.stat(lab.source / "a/0").st_ino == os.stat(lab.source / "b/0").st_ino
    mount.remount()
    entries = [entry for name in "ab" for entry in os.scandir(mount / name)]
    assert len({entry.inode() for entry in entries}) == 40
    assert all(entry.inode() == entry.stat().st_ino for entry in entries)
    assert (mount / "b/7").read_bytes() == data(100, "b7")


@pytest.mark.root
def test_a_reused_inode_number_shares_nothing(lab, options):
    lab.filesystem("ext4")
    mount = lab.mount(options)
    heads = set()
    for turn in range(200):
        (mount / "f").write_bytes(data(200 + turn, turn))
        assert read_uncached(mount / "f") == data(200 + turn, turn)
        heads.add((lab.source / "f").read_bytes()[24:40])
        os.unlink(mount / "f")
    assert len(heads) == 200


def test_a_swapped_in_symlink_leads_nowhere(lab):
    outside = lab.directory("outside")
    (outside / "f").write_text("outside")
    mount = lab.mount(command=with_descriptors(80))
    (mount / "d").mkdir()
    (mount / "d/f").write_text("inside")
    with opened(mount / "d", os.O_PATH) as directory, opened(mount / "d/f", os.O_PATH) as file:
        for i in range(40):
            (mount / str(i)).mkdir()
            os.listdir(mount / str(i))
        os.rename(lab.source / "d", lab.source / "moved")
        os.symlink(outside, lab.source / "d")
        for path in (f"/proc/self/fd/{directory}/f", f"/proc/self/fd/{directory}/new",
                     f"/proc/self/fd/{file}"):
            with fails_with(errno.ESTALE, errno.EIO, errno.ENOENT):
                open(path, "w")
    assert os.listdir(outside) == ["f"] and (outside / "f").read_text() == "outside"


def test_a_file_replaced_below_is_read_anew(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_text("old")
    (mount / "g").write_text("new, and longer")
    os.rename(lab.source / "g", lab.source / "f")
    time.sleep(CACHE_SECONDS + 0.1)
    assert (mount / "f").read_text() == "new, and longer"


def test_mounted_on_itself(lab, options):
    (lab.source / "old").write_text("old")
    mount = lab.mount(options, at=lab.source)
    (mount / "new").write_text("new")
    mount.remount()
    assert (mount / "old").read_text() + (mount / "new").read_text() == "oldnew"


def test_mountpoint_inside_the_source(lab):
    (lab.source / "d/inner").mkdir(parents=True)
    (lab.source / "d/inner/covered").write_text("text")
    mount = lab.mount("threads=1", at=lab.source / "d/inner")
    assert run("find", ".", cwd=mount.path).stdout.split() == [".", "./d", "./d/inner",
                                                               "./d/inner/covered"]
    assert (mount / "d/inner/covered").read_text() == "text"


@pytest.mark.root
def test_a_source_bound_inside_itself(lab):
    (lab.source / "loop").mkdir()
    run("mount", "--bind", lab.source, lab.source / "loop")
    mount = lab.mount()
    with fails_with(errno.ELOOP):
        os.stat(mount / "loop")
    assert os.listdir(mount.path) == ["loop"]


def test_deleting_snapshots_of_hard_links_needs_few_descriptors(lab):
    (lab.source / "0").mkdir()
    for i in range(200):
        (lab.source / f"0/{i}").write_text("text")
    for snapshot in range(1, 20):
        run("cp", "-al", "0", snapshot, cwd=lab.source)
    mount = lab.mount(command=with_descriptors(100))
    run("du", *range(20), cwd=mount.path)
    run("rm", "-r", *range(2, 20), cwd=mount.path)
    assert all((mount / f"1/{i}").read_text() == "text" for i in range(200))


def test_an_open_directory_may_move_below(lab):
    mount = lab.mount(command=with_descriptors(80))
    (mount / "d").mkdir()
    with opened(mount / "d", os.O_RDONLY) as fd:
        os.rename(lab.source / "d", lab.source / "moved")
        for i in range(40):
            (mount / f"{i}/sub").mkdir(parents=True)
        os.mkdir("new", dir_fd=fd)
    assert os.listdir(lab.source / "moved") == ["new"]
