"""Damage is an error, stays in its file, and is found by fsck."""
import contextlib
import errno
import json
import os
import random

import pytest

import version_1
from harness import GCM, XTS, data, fails_with, flip_bit, measfs, opened

HEADER, SIZE = 128, 5 * 4096 + 100


class Version1:
    """Where a block of the first group is stored, and which content it holds."""

    stride = 4124

    def store(self, lab, mount, name):
        version_1.store(lab.decoder(), lab.source / name, data(SIZE))

    def stored_at(self, block):
        return HEADER + block * self.stride

    def start(self, block):
        return block * 4096

    def range(self, first, last):
        return self.start(first), min(self.start(last + 1), SIZE) - self.start(first)


class Version2(Version1):
    stride = 4096

    def store(self, lab, mount, name):
        (mount / name).write_bytes(data(SIZE))

    def stored_at(self, block):
        return block * self.stride

    def start(self, block):
        return block * 4064 - HEADER


@pytest.fixture(params=[Version1(), Version2()], ids=["version 1", "version 2"])
def layout(request):
    return request.param


@pytest.fixture
def stored(lab, layout):
    """An unmounted source with the GCM files "d/f" and "g"."""
    measfs("init", "source")
    mount = lab.mount("cache=none")
    (mount / "d").mkdir()
    for name in ("d/f", "g"):
        layout.store(lab, mount, name)
    mount.unmount()
    return mount


def findings(*flags):
    result = measfs("fsck", "source", "--json", *flags, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["damaged"] else 0)
    return [(found["path"], found.get("offset"), found.get("length"))
            for found in report["findings"] if found["damaged"]]


def test_any_flipped_bit_is_an_error(lab, stored, layout):
    rng = random.Random(1)
    length = min(os.stat(lab.source / "g").st_size, layout.stored_at(6))
    places = [(byte, bit) for byte in range(HEADER + 16) for bit in range(8)]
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


def test_a_flipped_bit_that_is_in_no_content_is_found_too(lab):
    """One is in the zeros after the last block of a group, and the others are in the tail."""
    mount = lab.mount(GCM)
    for name in ("filler", "first", "later"):
        (mount / name).write_bytes(data(131_072))
    mount.unmount()
    for name, offset in (("filler", -1), ("first", 0), ("later", 99)):
        flip_bit(lab.source / name, 33 * 4096 + offset)
    report = json.loads(measfs("fsck", "source", "--json", check=False).stdout)
    assert {found["path"]: found["damaged"] for found in report["findings"]} == {
        "filler": True, "first": False, "later": False}
    assert measfs("cat", "source", "first", text=False).stdout == data(131_072)


@pytest.mark.parametrize("origin, block", [("d/f", 1), ("g", 2)])
def test_a_moved_block_is_an_error_there_alone(lab, stored, layout, origin, block):
    start, length = layout.range(2, 2)
    with opened(lab.source / origin) as source, opened(lab.source / "d/f") as target:
        os.pwrite(target, os.pread(source, layout.stride, layout.stored_at(block)),
                  layout.stored_at(2))
    assert findings() == [("d/f", start, length)]
    stored.start()
    with opened(stored / "d/f") as fd:
        with fails_with(errno.EIO):
            os.pread(fd, 1, start)
        assert os.pread(fd, SIZE, start + length) == data(SIZE)[start + length:]
        # A file of version 1 would have to be upgraded for this, which its damage stops.
        with contextlib.nullcontext() if isinstance(layout, Version2) else fails_with(errno.EIO):
            os.pwrite(fd, data(SIZE)[start:start + length], start)
            assert os.pread(fd, SIZE, 0) == data(SIZE)
        assert os.pread(fd, start, 0) == data(SIZE)[:start]
    assert "d/f: damaged" in stored.messages()


def test_failed_authentication_is_counted(lab, stored):
    def counted():
        count = stored.stats()["authentication_failures"]
        assert f"{count} authentication failures" in (stored / ".measfs/stats.full").read_text()
        assert f'measfs_authentication_failures_total{{mountpoint="{stored.path}"}} {count}\n' in (
            stored / ".measfs/metrics").read_text()
        return count

    flip_bit(lab.source / "d/f", 200)
    flip_bit(lab.source / "g", 30)
    stored.start()
    assert not (stored / "missing").exists() and counted() == 0
    stored.control("profile off")
    with opened(stored / "d/f") as fd:
        for attempt in (lambda: os.pread(fd, 1, 0), lambda: os.pwrite(fd, b"x", 0),
                        (stored / "g").read_bytes):
            with fails_with(errno.EIO):
                attempt()
    stored.control("reset")
    assert counted() == 3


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


def test_fsck_names_ranges_and_cat_skips_them(lab, stored, layout):
    assert findings() == [] and measfs("cat", "source", "d/f", text=False).stdout == data(SIZE)
    for block in (1, 2, 5):
        flip_bit(lab.source / "d/f", layout.stored_at(block) + 20)
    assert findings() == [("d/f", *layout.range(1, 2)), ("d/f", *layout.range(5, 5))]
    first, third, last = map(layout.start, (1, 3, 5))
    named = f"d/f: bytes {first}-{third - 1}: damaged"
    assert named in measfs("fsck", "source", check=False).stdout

    stopped = measfs("cat", "source", lab.source / "d/f", check=False, text=False)
    assert (stopped.returncode, stopped.stdout) == (1, data(SIZE)[:first])
    skipped = measfs("cat", "source", "d/f", "--salvage", check=False, text=False)
    assert skipped.stdout == (data(SIZE)[:first].ljust(third, b"\0") +
                              data(SIZE)[third:last]).ljust(SIZE, b"\0")
    assert skipped.returncode == 1 and named.encode() in skipped.stderr


@pytest.mark.parametrize("layout", [Version1()])
def test_a_file_of_version_1_that_is_cut_inside_a_block_is_noticed(lab, stored, layout):
    for rest in (2000, 28, 1):
        os.truncate(lab.source / "g", layout.stored_at(1) + rest)
        assert findings() == [("g", 4096, max(rest - 28, 1))]


@pytest.mark.parametrize("layout", [Version2()])
def test_a_damaged_last_page_does_not_trap_its_file(lab, stored, layout):
    flip_bit(lab.source / "g", layout.stored_at(5) + 20)
    stored.start()
    with opened(stored / "g") as fd:
        with fails_with(errno.EIO):
            os.pwrite(fd, b"x", SIZE)
        assert os.fstat(fd).st_size == SIZE
        os.ftruncate(fd, layout.start(5))
        os.pwrite(fd, data(SIZE)[layout.start(5):], layout.start(5))
    assert lab.decoder().read("g") == data(SIZE)


def test_a_header_is_restored_from_its_other_copy(lab, stored):
    flip_bit(lab.source / "g", 30)
    assert findings() == [("g", None, None)]
    assert measfs("cat", "source", "g", "--salvage", check=False, text=False).stdout == data(SIZE)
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


def test_fsck_skips_holes(lab, stored, layout):
    stored.start()
    with opened(stored / "g", os.O_WRONLY) as fd:
        if isinstance(layout, Version2):
            os.pwrite(fd, b"x", 1 << 40)
    stored.unmount()
    if not isinstance(layout, Version2):
        os.truncate(lab.source / "g", layout.stored_at(5))
        os.truncate(lab.source / "g", layout.stored_at(1 << 28))
    flip_bit(lab.source / "g", layout.stored_at(20))
    assert findings() == [("g", layout.start(20), layout.start(21) - layout.start(20))]


@pytest.mark.parametrize("options, length", [
    *(("xts of version 1", length) for length in (128, 4095, 4097, 4112)),
    (XTS, 4097), (XTS, 8191), (GCM, 129), (GCM, 4095)])
def test_a_file_of_impossible_length_is_damaged(lab, options, length):
    measfs("init", "source")
    if options == "xts of version 1":
        version_1.store(lab.decoder(), lab.source / "f", data(SIZE), "xts")
    else:
        mount = lab.mount(options)
        (mount / "f").write_bytes(data(SIZE))
        mount.unmount()
    os.truncate(lab.source / "f", length)
    assert findings() == [("f", None, None)]
