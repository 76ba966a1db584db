"""Listings that read no header, and that still never give a wrong size."""
import os
import shutil
import time

import pytest

from harness import GCM, KERNEL, XTS, data, flip_bit, opened, set_switch

SIZES = [0, 1, 3000, 4096, 70_000]
TICK_SECONDS = 0.02


@pytest.fixture
def mount(lab):
    for options in (XTS, "defaults", GCM):
        mount = lab.mount(options)
        for size in SIZES:
            (mount / f"{options[-3:]}.{size}").write_bytes(data(size))
        mount.unmount()
    time.sleep(TICK_SECONDS)
    mount.start()
    return mount


def sizes_in(mount):
    return {entry.name: entry.stat().st_size for entry in os.scandir(mount.path)}


def headers_read_for_a_listing(mount):
    mount.remount()
    assert all(size == int(name[4:]) for name, size in sizes_in(mount).items())
    return mount.stats()["evidence"]["other"]["extra_reads"]


def test_a_header_is_read_once_and_not_again_after_a_remount(lab, mount):
    shutil.rmtree(lab.path / "cache")
    assert headers_read_for_a_listing(mount) == 3 * len(SIZES) - 1
    assert headers_read_for_a_listing(mount) == 0


@pytest.mark.skipif(KERNEL < (6, 13), reason="needs exact change times")
def test_the_header_of_a_file_that_was_written_here_is_never_read(mount):
    assert headers_read_for_a_listing(mount) == 0


def test_a_file_that_is_replaced_below_with_its_length_and_times_shows_its_new_size(lab, mount):
    stored, plain = lab.source / "gcm.3000", lab.source / "impostor"
    plain.write_bytes(data(stored.stat().st_size))
    time.sleep(TICK_SECONDS)
    sizes_in(mount)
    mount.unmount()
    for path, content in [(stored, plain.read_bytes()), (plain, stored.read_bytes())]:
        before = path.stat()
        with opened(path) as fd:
            os.pwrite(fd, content, 0)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    mount.start()
    assert sizes_in(mount)["impostor"] == 3000
    assert sizes_in(mount)["gcm.3000"] == stored.stat().st_size


def test_a_file_that_is_replaced_below_while_open_is_not_remembered_as_it_was(lab, mount):
    with opened(mount / "lts.1"):
        (lab.source / "lts.1").write_bytes((lab.source / "gcm.3000").read_bytes())
    mount.remount()
    assert sizes_in(mount)["lts.1"] == 3000


def test_sizes_follow_conversions_and_damage(lab, mount):
    sizes_in(mount)
    for name in os.listdir(mount.path):
        set_switch(mount / name, name.startswith("lts"))
    headers_read_for_a_listing(mount)
    flip_bit(lab.source / "lts.3000", 30)
    mount.remount()
    assert sizes_in(mount)["lts.3000"] == (lab.source / "lts.3000").stat().st_size


@pytest.mark.parametrize("spoil", [
    lambda path: path.write_bytes(data(8 << 20)), lambda path: os.truncate(path, 3),
    lambda path: path.chmod(0o666), lambda path: (path.unlink(), os.mkfifo(path)),
    lambda path: (path.unlink(), path.symlink_to("../../source/gcm.1"))])
def test_a_cache_that_cannot_be_trusted_is_of_no_use_and_does_no_harm(lab, mount, spoil):
    sizes_in(mount)
    mount.unmount()
    spoil(lab.path / "cache/measfs/formats")
    mount.start()
    assert headers_read_for_a_listing(mount) == 3 * len(SIZES) - 1
    assert (mount / "gcm.1").read_bytes() == data(1)
