"""Every backing system call of an operation goes wrong in turn, or is the daemon's last."""
import errno
import itertools
import json
import os
import shutil

import pytest

from faults import ERROR, KILL, SHORT, SHORT_THEN_DEAD, SHORT_THEN_ERROR, TEAR, Faults, crashes
from harness import GCM, XTS, data, is_encrypted, measfs, opened, punch_hole, run, set_switch

OLD = data(3 * 4096 + 1000)
NEW = data(9000, 1)
KINDS = ["profile=on", GCM, XTS]


def write_at(offset):
    def write(fd):
        done = 0
        while done < len(NEW):
            done += os.pwrite(fd, NEW[done:], offset + done)
    return write


def toggle(fd):
    set_switch(fd, not is_encrypted(fd))


def copy_within(fd):
    done = 0
    while done < 5000:
        done += os.copy_file_range(fd, fd, 5000 - done, done, 6000 + done)


# Each change, and the content after it.
CHANGES = {
    "overwrite": (write_at(100), OLD[:100] + NEW + OLD[9100:]),
    "append": (write_at(len(OLD)), OLD + NEW),
    "overlap the end": (write_at(8000), OLD[:8000] + NEW),
    "leave a gap": (write_at(30_000), OLD.ljust(30_000, b"\0") + NEW),
    "shrink": (lambda fd: os.ftruncate(fd, 8150), OLD[:8150]),
    "grow": (lambda fd: os.ftruncate(fd, 20_000), OLD.ljust(20_000, b"\0")),
    "punch": (lambda fd: punch_hole(fd, 1000, 9000), OLD[:1000] + bytes(9000) + OLD[10_000:]),
    "copy": (copy_within, OLD[:6000] + OLD[:5000] + OLD[11_000:]),
    "toggle": (toggle, OLD),
}


def assert_each_byte_old_or_new(found, old, new):
    assert min(len(old), len(new)) <= len(found) <= max(len(old), len(new))
    assert all(byte in old[i:i + 1] + new[i:i + 1] for i, byte in enumerate(found))


def change_and_sync(path, change):
    with opened(path) as fd:
        change(fd)
        os.fsync(fd)


def assert_clean(mount):
    """Only a truncation that failed half way may leave a file's end to be settled."""
    mount.unmount()
    findings = json.loads(measfs("fsck", "source", "--json", "--repair").stdout)["findings"]
    assert [found for found in findings if not (
        found["path"].startswith("shrink ") and "settled its end" in found["message"])] == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault, error", [(ERROR, errno.EIO), (ERROR, errno.ENOSPC), (SHORT, 0),
                                          (SHORT_THEN_ERROR, errno.ENOSPC)])
def test_a_failing_call_reaches_the_caller_and_spares_earlier_data(lab, kind, fault, error):
    measfs("init", "source", "--selective")
    faults = Faults(lab, f"{kind},cache=none")
    mount, expectations = faults.mount, {}
    for name, (change, new) in CHANGES.items():
        for nth in itertools.count(1):
            path = mount / f"{name} {nth}"
            path.write_bytes(OLD)
            victim, code = faults.during(lambda: change_and_sync(path, change), nth, fault, error)
            assert code in (0, error), (name, victim)
            assert code or "sync" not in victim, (name, victim)
            expectations[path] = path.read_bytes()
            assert_each_byte_old_or_new(expectations[path], OLD if code else new, new)
            if not victim:
                break
    assert len(expectations) > len(CHANGES)
    mount.remount()
    assert all(path.read_bytes() == content for path, content in expectations.items())
    assert_clean(mount)


def test_a_page_that_the_source_tears_for_good_is_an_error_alone(lab):
    faults = Faults(lab, f"{GCM},cache=none")
    (faults.mount / "f").write_bytes(OLD)
    with opened(faults.mount / "f") as fd:
        assert faults.during(lambda: os.pwrite(fd, b"x", 5000), 1, SHORT_THEN_DEAD,
                             errno.EIO) == ("pwrite64", errno.EIO)
    salvaged = measfs("cat", "--salvage", "source", "f", check=False, text=False)
    assert (salvaged.returncode, salvaged.stdout) == (1, OLD[:3936] + bytes(4064) + OLD[8000:])


def test_the_image_of_a_failed_conversion_never_comes_back(lab):
    measfs("init", "source", "--selective")
    faults = Faults(lab, "cache=none")
    for nth in itertools.count(1):
        path = faults.mount / str(nth)
        path.write_bytes(OLD)
        victim, _ = faults.during(lambda: toggle(path), nth, ERROR, errno.EIO)
        os.truncate(path, 0)
        if not victim:
            break
    faults.mount.remount()
    assert {path.read_bytes() for path in faults.mount.path.iterdir()} == {b""}


def use_every_operation(top):
    os.mkdir(top / "d")
    set_switch(top / "d", True)
    os.mkdir(top / "d/sub")
    with opened(top / "d/sub/f", os.O_RDWR | os.O_CREAT) as fd:
        os.write(fd, NEW)
        os.lseek(fd, 0, os.SEEK_HOLE)
    os.link(top / "d/sub/f", top / "link")
    os.symlink("target", top / "symlink")
    os.readlink(top / "symlink")
    os.mkfifo(top / "fifo")
    os.chmod(top / "link", 0o600)
    os.chown(top / "link", os.getuid(), -1)
    os.utime(top / "link", (1, 2))
    os.setxattr(top / "link", "user.x", b"1")
    assert os.listxattr(top / "link") == ["user.x"]
    os.removexattr(top / "link", "user.x")
    os.rename(top / "link", top / "renamed")
    assert len(os.listdir(top)) == 4 and os.statvfs(top).f_blocks
    os.unlink(top / "fifo")


@pytest.mark.parametrize("error", [errno.EIO, errno.ENOSPC])
def test_failing_metadata_calls(lab, error):
    measfs("init", "source", "--selective")
    # With two threads, a release could overlap what follows, and shift the numbers of the calls.
    faults = Faults(lab, "cache=none,threads=1")
    reported = set()
    for nth in itertools.count(1):
        top = faults.mount / str(nth)
        top.mkdir()
        victim, code = faults.during(lambda: use_every_operation(top), nth, ERROR, error)
        assert code in (0, error), victim
        reported |= {victim} if code else set()
        if (top / "d/sub/f").exists():
            assert is_encrypted(top / "d/sub/f") and (top / "d/sub/f").read_bytes() in (b"", NEW)
        if not victim:
            break
    assert reported >= {"chmod", "fchownat", "fstatvfs64", "getdents64", "getxattr", "linkat",
                        "listxattr", "lseek64", "mkdirat", "mknodat", "openat64", "readlinkat",
                        "removexattr", "renameat2", "setxattr", "statx", "symlinkat", "unlinkat",
                        "utimensat"}
    assert_clean(faults.mount)


@pytest.mark.parametrize("kind", [GCM, XTS])
@pytest.mark.parametrize("fault", [KILL, TEAR])
def test_a_killed_write_tears_no_block(lab, kind, fault):
    faults = Faults(lab, f"{kind},cache=none")
    path, deaths = faults.mount / "f", 0
    for name, (change, new) in CHANGES.items():
        if name == "toggle":
            continue
        for _ in crashes(faults, fault, lambda: path.write_bytes(OLD),
                         lambda: change_and_sync(path, change)):
            deaths += 1
            faults.mount.start()
            assert_each_byte_old_or_new(path.read_bytes(), OLD, new)
    assert deaths >= 8
    assert_clean(faults.mount)


@pytest.mark.parametrize("content", [b"tiny", OLD], ids=["tiny", "blocks"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_conversion_ends_wholly_old_or_wholly_new(lab, kind, content):
    def prepare():
        path.write_bytes(content)
        set_switch(path, was_encrypted)
        os.utime(path, (1, 2))

    measfs("init", "source", "--selective")
    faults = Faults(lab, f"{kind},cache=none")
    path, outcomes, was_encrypted = faults.mount / "f", set(), "encrypt" in kind
    for nth in crashes(faults, KILL, prepare, lambda: toggle(path)):
        assert lab.decoder().read("f") == content
        # In a copy the note's inode number is wrong, so only the marker can lead to the image.
        run("cp", "-r", "source", "copy")
        assert measfs("cat", "copy", "f", text=False).stdout == content
        measfs("fsck", "copy", "--repair")
        assert lab.decoder(lab.path / "copy").read("f") == content
        assert not list(lab.path.glob("copy/.measfs/convert/*"))
        shutil.rmtree("copy")

        faults.mount.start()
        is_decrypted = was_encrypted and not is_encrypted(path)
        assert (path.read_bytes(), os.stat(path).st_mtime) == (content, 2 + is_decrypted), nth
        assert not list(lab.source.glob(".measfs/convert/*"))
        outcomes.add(is_encrypted(path))
    assert outcomes == {True, False}


def test_a_policy_is_synced_before_its_caller_is_answered(lab):
    faults = Faults(lab, "cache=none")
    outcomes = {faults.during(lambda: set_switch(faults.mount.path, True), nth, ERROR, errno.EIO)
                for nth in range(1, 20)}
    assert ("fsync", errno.EIO) in outcomes


def test_a_killed_first_key_leaves_no_unreadable_file(lab):
    def prepare():
        faults.mount.unmount()
        run("find", "source", "-mindepth", "1", "-delete")
        faults.mount.start()

    faults = Faults(lab, f"{GCM},cache=none")
    path, deaths = faults.mount / "f", 0
    for deaths in crashes(faults, KILL, prepare, lambda: path.write_bytes(NEW)):
        faults.mount.start()
        with open(path, "ab") as file:
            file.write(b"end")
        assert is_encrypted(path) and path.read_bytes() in (b"end", NEW + b"end")
    assert deaths > 10
