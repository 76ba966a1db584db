"""Files of format version 1: what is said about them, and converting them."""
import errno
import json
import os

import pytest

from faults import KILL, Faults, crashes
from harness import (GCM, GCM_V1, NOBODY, XTS_V1, as_user, data, fails_with, measfs, opened,
                     set_switch)

CONTENT = data(200_001)
VERSION = "user.measfs.version"


@pytest.fixture
def mount(lab):
    """Its files are named after their formats."""
    for name, options in (("gcm1", GCM_V1), ("xts1", XTS_V1), ("gcm2", GCM),
                          ("plain", "allow_other" if os.geteuid() == 0 else "rw")):
        mount = lab.mount(options)
        (mount / name).write_bytes(CONTENT)
        mount.unmount()
    mount.start()
    return mount


def test_status_and_fsck_say_which_files_are_not_safe(lab, mount):
    entries = json.loads(measfs("status", "-r", "mnt", "--json").stdout)["entries"]
    assert {entry["path"]: (entry.get("version"), entry["safe_from_power_cuts"])
            for entry in entries} == {"mnt": (None, True), "mnt/plain": (None, True),
                                      "mnt/gcm1": (1, False), "mnt/xts1": (1, True),
                                      "mnt/gcm2": (2, True)}
    assert measfs("status", "mnt/gcm1", "mnt/xts1", "mnt/gcm2").stdout.splitlines()[:6] == [
        "format version 1 with GCM, which is not safe from power cuts (see measfs upgrade):",
        "encrypted   aes-256-gcm  mnt/gcm1", "format version 1:",
        "encrypted   aes-256-xts  mnt/xts1", "format version 2:",
        "encrypted   aes-256-gcm  mnt/gcm2"]
    assert "not safe from power cuts: 1" in measfs("fsck", "-n", "source").stdout


def test_only_an_upgrade_changes_the_version(lab, mount):
    with opened(mount / "gcm1") as fd:
        os.pwrite(fd, CONTENT[:5000], 0)
    set_switch(mount / "gcm1", True)
    with fails_with(errno.EINVAL):
        os.setxattr(mount / "gcm2", VERSION, b"1")
    assert [os.getxattr(mount / name, VERSION) for name in ("gcm1", "gcm2", "plain")] == [
        b"1", b"2", b"0"]


def test_an_upgrade_keeps_everything_else(lab, mount):
    def attributes():
        return {path.name: (os.stat(path).st_ino, os.stat(path).st_mtime_ns, os.stat(path).st_mode,
                            lab.decoder().kind(path.name)) for path in mount.path.iterdir()}

    os.chmod(mount / "xts1", 0o400)
    before = attributes()
    with opened(mount / "gcm1") as fd:
        result = measfs("upgrade", "-r", "--progress", "--json", "mnt")
        os.pwrite(fd, CONTENT[:1], 0)
        os.utime(fd, ns=(0, before["gcm1"][1]))
    assert json.loads(result.stdout)["converted"] == 2 and "100%  2/2 files" in result.stderr
    assert attributes() == before
    assert {name: (lab.decoder().version(name), lab.decoder().read(name)) for name in before} == {
        "gcm1": (2, CONTENT), "xts1": (2, CONTENT), "gcm2": (2, CONTENT), "plain": (0, CONTENT)}
    assert "files upgraded: 0" in measfs("upgrade", "-r", "mnt").stdout


def test_an_upgrade_keeps_holes(lab, mount):
    with opened(mount / "gcm1") as fd:
        os.pwrite(fd, b"x", 10 << 30)
    measfs("upgrade", "mnt/gcm1")
    assert os.stat(lab.source / "gcm1").st_blocks * 512 < len(CONTENT) + 40_000
    assert os.stat(mount / "gcm1").st_size == (10 << 30) + 1


@pytest.mark.root
def test_only_the_owner_upgrades(lab, mount):
    os.chmod(mount / "gcm1", 0o666)
    with fails_with(errno.EPERM):
        as_user(NOBODY, lambda: os.setxattr(mount / "gcm1", VERSION, b"2"))


def test_a_killed_upgrade_can_be_run_again(lab):
    def prepare():
        path.unlink(missing_ok=True)
        path.write_bytes(CONTENT)

    measfs("init", "source")
    faults = Faults(lab, f"{GCM_V1},cache=none")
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
