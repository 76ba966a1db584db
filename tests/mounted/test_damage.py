"""Damage is an error, stays in its file, and is found by fsck."""
import errno
import json
import os
import random

import pytest

from harness import (GCM, XTS, data, fails_with, flip_bit, measfs, opened)

HEADER, STRIDE, SIZE = 128, 4124, 5 * 4096 + 100


@pytest.fixture
def stored(lab):
    """An unmounted source with the GCM files "d/f" and "g"."""
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "d").mkdir()
    (mount / "d/f").write_bytes(data(SIZE))
    (mount / "g").write_bytes(data(SIZE))
    mount.unmount()
    return mount


def findings(*flags):
    result = measfs("fsck", "source", "--json", *flags, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["damaged"] else 0)
    return [(found["path"], found.get("offset"), found.get("length"))
            for found in report["findings"] if found["damaged"]]


def test_any_flipped_bit_is_an_error(lab, stored):
    rng = random.Random(1)
    length = os.stat(lab.source / "g").st_size
    places = [(byte, bit) for byte in range(HEADER) for bit in range(8)]
    places += [(rng.randrange(HEADER, length), rng.randrange(8)) for _ in range(300)]
    for i, place in enumerate(places):
        (lab.source / str(i)).write_bytes((lab.source / "g").read_bytes())
        flip_bit(lab.source / str(i), *place)
    assert len(findings()) == len(places)
    stored.start()
    for i in range(len(places)):
        with fails_with(errno.EIO):
            (stored / str(i)).read_bytes()
    assert (stored / "g").read_bytes() == data(SIZE)


@pytest.mark.parametrize("origin, block", [("d/f", 1), ("g", 2)])
def test_a_moved_block_is_an_error_there_alone(lab, stored, origin, block):
    with opened(lab.source / origin) as source, opened(lab.source / "d/f") as target:
        os.pwrite(target, os.pread(source, STRIDE, HEADER + block * STRIDE), HEADER + 2 * STRIDE)
    assert findings() == [("d/f", 8192, 4096)]
    stored.start()
    with opened(stored / "d/f") as fd:
        with fails_with(errno.EIO):
            os.pread(fd, 1, 8192)
        assert os.pread(fd, 4096, 12288) == data(SIZE)[12288:16384]
        os.pwrite(fd, data(SIZE)[8192:12288], 8192)
    assert (stored / "d/f").read_bytes() == data(SIZE) and "d/f: damaged" in stored.messages()


@pytest.mark.parametrize("cipher", [GCM, XTS])
@pytest.mark.parametrize("length", [0, 10, 64, 127])
def test_a_half_made_file_can_be_listed_and_deleted(lab, cipher, length):
    mount = lab.mount(cipher)
    for name in "fg":
        (mount / name).write_text("text")
    os.truncate(lab.source / "f", length)
    mount.remount()
    assert sorted(entry.name for entry in os.scandir(mount.path) if entry.stat()) == ["f", "g"]
    if length:
        with fails_with(errno.EIO):
            (mount / "f").read_bytes()
    os.unlink(mount / "f")
    assert (mount / "g").read_text() == "text"


def test_fsck_names_ranges_and_cat_skips_them(lab, stored):
    assert findings() == [] and measfs("cat", "source", "d/f", text=False).stdout == data(SIZE)
    for block in (1, 2, 5):
        flip_bit(lab.source / "d/f", HEADER + block * STRIDE + 20)
    assert findings() == [("d/f", 4096, 8192), ("d/f", 20480, 100)]
    assert "d/f: bytes 4096-12287: damaged" in measfs("fsck", "source", check=False).stdout

    stopped = measfs("cat", "source", lab.source / "d/f", check=False, text=False)
    assert (stopped.returncode, stopped.stdout) == (1, data(SIZE)[:4096])
    skipped = measfs("cat", "source", "d/f", "--skip-bad", check=False, text=False)
    assert skipped.stdout == data(SIZE)[:4096] + bytes(8192) + data(SIZE)[12288:20480] + bytes(100)
    assert skipped.returncode == 1 and b"4096-12287" in skipped.stderr


def test_a_file_cut_inside_a_block_is_noticed(lab, stored):
    for rest in (2000, 28, 1):
        os.truncate(lab.source / "g", HEADER + STRIDE + rest)
        assert findings() == [("g", 4096, max(rest - 28, 1))]


def test_a_header_is_restored_from_its_other_copy(lab, stored):
    flip_bit(lab.source / "g", 30)
    assert findings() == [("g", None, None)]
    assert measfs("cat", "source", "g", "--skip-bad", check=False, text=False).stdout == data(SIZE)
    assert findings("--repair") == [] and lab.decoder().read("g") == data(SIZE)
    for offset in (30, 94):
        flip_bit(lab.source / "g", offset)
    assert findings("--repair") == [("g", None, None)]


def test_damage_stops_a_conversion_before_it_changes_anything(lab, stored):
    flip_bit(lab.source / "g", 9000)
    before = (lab.source / "g").read_bytes()
    stored.start()
    assert measfs("decrypt", stored / "g", check=False).returncode == 1
    assert (lab.source / "g").read_bytes() == before


def test_fsck_skips_holes(lab):
    mount = lab.mount(GCM)
    with opened(mount / "f", os.O_WRONLY | os.O_CREAT) as fd:
        os.pwrite(fd, b"x", 1 << 40)
    mount.unmount()
    flip_bit(lab.source / "f", HEADER + 1000 * STRIDE)
    assert findings() == [("f", 4096000, 4096)]


@pytest.mark.parametrize("length", [128, 4095, 4097, 4112])
def test_an_xts_file_of_impossible_length_is_damaged(lab, length):
    mount = lab.mount(XTS)
    (mount / "f").write_bytes(data(SIZE))
    mount.unmount()
    os.truncate(lab.source / "f", length)
    assert findings() == [("f", None, None)]
