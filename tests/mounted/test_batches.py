"""measfs encrypt -r and its like, which convert small files in batches."""
import errno
import itertools
import json
import os
import struct

import pytest

from faults import ERROR, KILL, Faults
from harness import (GCM, NOBODY, as_user, data, fails_with, is_encrypted, measfs, opened,
                     set_switch)

BATCH = "system.measfs.batch"


def convert_together(directory, letter, names):
    numbers = [(directory / name).lstat().st_ino for name in names]
    os.setxattr(directory, BATCH, letter + struct.pack(f"{len(numbers)}Q", *numbers))


def syncs(mount):
    return mount.stats()["evidence"]["other"]["syncs"]


def test_a_tree_takes_a_few_syncs_for_each_batch_and_keeps_its_attributes(lab):
    mount, top = lab.mount(), lab.mountpoint / "top"
    names = [f"{number % 3}/f {number}" for number in range(600)]
    for number, name in enumerate(names):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data(number * 13, number))
        os.utime(top / name, (number, number))
    os.link(top / names[7], top / "link")
    (top / "large").write_bytes(data(2 << 20))
    for verb, kind, path in (("encrypt", "gcm", "mnt/top/"), ("decrypt", "plain", "mnt/top")):
        mount.control("reset")
        with opened(top / names[9]) as fd:
            assert json.loads(measfs(verb, "-r", path, "--json").stdout)["failed"] == 0
            assert os.pread(fd, 9999, 0) == data(9 * 13, 9)
        assert syncs(mount) < 100
        decoder = lab.decoder()
        for number, name in enumerate(names):
            assert (top / name).stat().st_mtime == number + (verb == "decrypt")
            assert decoder.kind(f"top/{name}") == kind
            assert decoder.read(f"top/{name}") == data(number * 13, number)
        assert decoder.kind("top/large") == kind and (top / "link").stat().st_nlink == 2
        assert not any(lab.source.glob(".measfs/convert/*"))


@pytest.mark.heavy
@pytest.mark.parametrize("fault", [KILL, ERROR])
@pytest.mark.parametrize("letter", [b"e", b"d"])
def test_each_file_is_whole_after_a_fault_in_any_call_of_a_batch(lab, fault, letter):
    faults = Faults(lab, GCM)
    mount, names = faults.mount, ["5", "5000"]
    for name in names:
        (mount / name).write_bytes(data(int(name)))
    for nth in itertools.count(1):
        for name in names:
            set_switch(mount / name, letter == b"d")
        if not faults.during(lambda: convert_together(mount.path, letter, names), nth, fault,
                             errno.EIO)[0]:
            break
        if fault == KILL:
            mount.kill()
            mount.start()
        for name in names:
            assert (mount / name).read_bytes() == lab.decoder().read(name) == data(int(name))
    assert nth > 50 and all(is_encrypted(mount / name) == (letter == b"e") for name in names)


@pytest.mark.root
def test_a_batch_takes_only_files_of_the_mount_and_is_for_its_owner(lab):
    mount = lab.mount(f"{GCM},allow_other")
    (mount / "d").mkdir()
    for name in ("outside", "d/inside"):
        (mount / name).write_bytes(b"secret")
        os.chown(mount / name, NOBODY, NOBODY)
    (mount / "d/link").symlink_to("../outside")
    convert_together(mount / "d", b"d", ["..", "link", "../.measfs/stats", "/dev/null"])
    keys = (lab.source / ".measfs/keys.json").read_bytes()
    convert_together(mount.path, b"e", [lab.source / ".measfs/keys.json"])
    with fails_with(errno.EOPNOTSUPP):
        as_user(NOBODY, lambda: convert_together(mount / "d", b"d", ["inside"]))
    for value in (b"", b"d1234567", b"x12345678"):
        with fails_with(errno.EINVAL):
            os.setxattr(mount / "d", BATCH, value)
    assert is_encrypted(mount / "outside") and is_encrypted(mount / "d/inside")
    assert (lab.source / ".measfs/keys.json").read_bytes() == keys
    convert_together(mount / "d", b"d", ["inside", "inside"])
    assert not is_encrypted(mount / "d/inside")
