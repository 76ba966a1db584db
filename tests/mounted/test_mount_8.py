"""mount.measfs as mount(8) calls it."""
import os

import pytest

import harness
from harness import NOBODY, mount_measfs, mounts_under, run

pytestmark = pytest.mark.root

# What mount(8) lists as independent of the filesystem, but for SELinux's and remount.
GENERIC_OPTIONS = """async atime noatime auto noauto defaults dev nodev diratime nodiratime dirsync
    exec noexec group iversion noiversion mand nomand _netdev nofail relatime norelatime strictatime
    nostrictatime lazytime nolazytime suid nosuid silent loud owner ro rw sync user nouser users
    X-mount.mkdir x-own nosymfollow""".split()


def with_helper(lab, script):
    """mount(8) looks only in /sbin, so our programs are laid over it, in a namespace."""
    return run("unshare", "-m", "sh", "-c", f"""set -e
        mount -t overlay -o lowerdir={harness.programs}:$(realpath /sbin) overlay $(realpath /sbin)
        trap 'umount -l mnt 2>/dev/null || true; flock -w 20 source true' EXIT
        {script}""").stdout


def test_its_f_flag_does_everything_but_mount(lab):
    assert with_helper(lab, """mount -f -n -s -t measfs -o encrypt,unknown source mnt
        mountpoint mnt || mount -f -t measfs -o cache=big source mnt 2>&1 || echo status $?"""
                       ).splitlines() == [
        "mnt is not a mountpoint",
        "mount.measfs: bad option cache=big: choose from auto, none, writeback", "status 1"]


def test_it_mounts_in_another_namespace(lab):
    assert with_helper(lab, """mkfifo ready done
        unshare -m sh -c 'echo >ready; read _ <done; echo text >mnt/f; umount mnt' &
        read _ <ready
        mount -N $! -t measfs "$PWD/source" "$PWD/mnt" || true
        mountpoint mnt || echo >done
        wait; cat source/f""") == "mnt is not a mountpoint\ntext\n"


def test_a_remount_makes_it_read_only_and_says_what_to_do_otherwise(lab):
    output = with_helper(lab, """mount -t measfs -o encrypt,noexec source mnt; echo text >mnt/f
        { mount -o remount,ro mnt || true; } 2>&1 3>>mnt/f
        mount -o remount,ro mnt; findmnt -no VFS-OPTIONS mnt; cat mnt/f
        touch mnt/g 2>&1 || mount -o remount,rw mnt 2>&1 || echo status $?""").splitlines()
    assert "while a file in it is open for writing" in output[0]
    assert output[1].startswith("ro,nosuid,nodev,noexec") and output[2] == "text"
    assert "Read-only" in output[3] and "unmount it and mount it again" in output[4]
    assert output[5] == "status 32"


def test_a_remount_spares_another_filesystem(lab):
    lab.filesystem("tmpfs", lab.mountpoint)
    result = mount_measfs("source", "mnt", "-o", "remount,ro", check=False)
    assert "not a measfs mount" in result.stderr and os.access(lab.mountpoint, os.W_OK)


def test_every_generic_option_is_accepted(lab):
    """Of two opposites the later one holds, so both orders are tried."""
    for options, atime in ((GENERIC_OPTIONS, "noatime"), (GENERIC_OPTIONS[::-1], "relatime")):
        mount = lab.mount(",".join(options))
        shown = run("findmnt", "-no", "VFS-OPTIONS", mount.path).stdout.strip().split(",")
        assert {atime, "nosymfollow"} <= set(shown)
        mount.unmount()


def test_nosymfollow_is_refused_where_it_cannot_be_kept(lab):
    with pytest.raises(AssertionError, match="nosymfollow needs root"):
        lab.mount("nosymfollow", user=NOBODY)
    assert mounts_under(lab.path) == []
