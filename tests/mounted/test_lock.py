"""measfs lock and unlock, and the option idle."""
import errno
import mmap
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import Faults
from harness import (CACHES, GCM, NOBODY, data, fails_with, measfs, mount_measfs, opened,
                     read_uncached, run, set_switch, wait_until)
from trees import SECRET, hidden_mount, plant, seen_in


def is_locked(mount):
    return mount.stats()["key"]["state"] == "locked"


def cached_bytes(fd):
    return int(run("fincore", "-nbo", "RES", f"/proc/{os.getpid()}/fd/{fd}").stdout)


def test_a_mount_is_locked_and_unlocked_and_keeps_its_statistics(lab, options):
    measfs("init", "source", "--selective", "--passfile", lab.file("pass", b"right"))
    mount = lab.mount(f"{options},passfile=pass")
    for name, encrypts in (("secret", True), ("plain", False)):
        (mount / name).write_bytes(data(100_000))
        set_switch(mount / name, encrypts)
    writes = mount.stats()["ops"]["write"]["count"]
    assert "is locked" in measfs("lock", mount.path).stdout
    assert "already" in measfs("lock", mount / "plain").stdout
    assert is_locked(mount) and mount.stats()["ops"]["write"]["count"] == writes
    assert (mount / "plain").read_bytes() == data(100_000)
    with fails_with(errno.ENOKEY):
        (mount / "secret").read_bytes()
    for flags, cause in ((["--passcmd", "echo wrong"], "wrong passphrase"), ([], "give --keyfile")):
        assert cause in measfs("unlock", mount.path, *flags, check=False).stderr
    assert is_locked(mount)
    measfs("unlock", mount.path, "--passfile", "pass")
    assert (mount / "secret").read_bytes() == data(100_000)


@pytest.mark.parametrize("options", ["rw", "ro"])
def test_a_mount_that_began_locked_and_covers_its_source_is_unlocked(lab, options):
    mount = hidden_mount(lab)
    plant(mount.path)
    expected = seen_in(mount.path)
    mount.unmount()
    mount = lab.mount(options, at=lab.source)
    for _ in range(2):
        for attempt in (lambda: os.listdir(mount.path), (mount / SECRET).lstat):
            with fails_with(errno.ENOKEY):
                attempt()
        measfs("unlock", mount.path, "--keyfile", "key")
        assert seen_in(mount.path) == expected
        measfs("lock", mount.path)


@pytest.mark.parametrize("cache", CACHES)
def test_a_writer_keeps_the_mount_unlocked_and_loses_nothing(lab, cache):
    mount = lab.mount(f"{GCM},{cache}")
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        os.write(fd, b"first")
        refusal = measfs("lock", mount.path, check=False)
        assert refusal.returncode == 1 and f"{mount / 'f'} is open for writing" in refusal.stderr
        os.write(fd, b" second")
        mapping = mmap.mmap(fd, 0, mmap.MAP_PRIVATE if "none" in cache else mmap.MAP_SHARED)
    assert measfs("lock", mount.path, check=False).returncode == 1
    mapping.close()
    measfs("lock", mount.path)
    assert lab.decoder().read("f") == b"first second"


def test_a_reader_is_cut_off_until_the_mount_is_unlocked(lab):
    mount = lab.mount(GCM)
    (mount / "f").write_bytes(data(100_000))
    with opened(mount / "f", os.O_RDONLY) as fd:
        assert os.read(fd, 100_000) == data(100_000) and cached_bytes(fd)
        measfs("lock", mount.path)
        for attempt in (lambda: os.pread(fd, 10, 0), lambda: os.open(mount / "f", os.O_RDWR),
                        lambda: os.truncate(mount / "f", 5)):
            with fails_with(errno.ENOKEY, errno.EIO):
                attempt()
        measfs("unlock", mount.path)
        assert not cached_bytes(fd) and os.pread(fd, 100_000, 0) == data(100_000)


@pytest.mark.root
@pytest.mark.parametrize("namespace", [[], ["unshare", "--mount"]], ids=["ours", "another"])
def test_a_filesystem_that_is_mounted_inside_keeps_the_mount_unlocked(lab, namespace):
    mount = hidden_mount(lab, "idle=1s")
    (mount / "d/inner").mkdir(parents=True)
    script = ("mount -t tmpfs none mnt/d/inner; echo kept >mnt/d/inner/f; echo ready; read _; "
              "cat mnt/d/inner/f; umount mnt/d/inner")
    with subprocess.Popen([*namespace, "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as user:
        assert user.stdout.readline() == "ready\n"
        refusal = measfs("lock", mount.path, check=False)
        assert refusal.returncode == 1 and "mnt/d/inner" in refusal.stderr
        wait_until(lambda: "cannot be locked yet" in mount.messages(), "the refusal")
        assert "mnt/d/inner" in measfs("status", mount.path).stdout
        assert user.communicate("\n")[0] == "kept\n"
    wait_until(lambda: is_locked(mount), "the lock")


@pytest.mark.root
def test_so_does_one_that_covers_a_bind_mount_of_a_hidden_directory(lab):
    mount = hidden_mount(lab)
    (mount / "d").mkdir()
    run("mount", "--bind", mount / "d", lab.directory("bound"))
    lab.filesystem("tmpfs", at=lab.path / "bound")
    assert "would detach it" in measfs("lock", mount.path, check=False).stderr
    run("umount", "bound"), run("umount", "bound")


def test_busy_callers_get_right_data_or_an_error_while_the_keys_come_and_go(lab):
    def read_secret():
        while not done:
            try:
                assert read_uncached(mount / "secret") == data(300_000)
            except OSError as error:
                assert error.errno in (errno.ENOKEY, errno.EIO)

    def write_plain():
        for seed in iter(lambda: None if done else len(done) + time.monotonic_ns(), None):
            (mount / "plain/f").write_bytes(data(300_000, seed))
            assert (lab.source / "plain/f").read_bytes() == data(300_000, seed)

    mount, done = lab.mount(GCM), []
    (mount / "secret").write_bytes(data(300_000))
    (mount / "plain").mkdir(), set_switch(mount / "plain", False)
    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(work) for work in (read_secret, read_secret, write_plain)]
        try:
            for _ in range(15):
                measfs("lock", mount.path), measfs("unlock", mount.path)
        finally:
            done.append(True)
        assert [caller.result() for caller in callers] == [None] * 3


def test_an_idle_mount_locks_itself_once_no_writer_is_left(lab):
    mount = lab.mount(f"{GCM},idle=1s")
    with opened(mount / "f", os.O_WRONLY | os.O_CREAT) as fd:
        wait_until(lambda: "cannot be locked yet" in mount.messages(), "the refusal")
        assert f"{mount / 'f'} is open for writing" in measfs("status", mount.path).stdout
        os.write(fd, b"text")
    for _ in range(2):
        wait_until(lambda: run("df", mount.path) and is_locked(mount),
                   "the lock, which watching must not put off")
        measfs("unlock", mount.path)
    assert lab.decoder().read("f") == b"text"


def test_a_mount_in_use_stays_unlocked(lab):
    mount, deadline = lab.mount(f"{GCM},idle=3"), time.monotonic() + 4
    (mount / "f").write_text("text")
    while time.monotonic() < deadline:
        assert (mount / "f").read_text() == "text"
        time.sleep(0.05)


def test_a_reader_whom_the_kernels_cache_serves_keeps_the_mount_unlocked(lab):
    mount, deadline = lab.mount(f"{GCM},idle=3"), time.monotonic() + 5
    (mount / "f").write_text("text")
    with opened(mount / "f", os.O_RDONLY) as fd:
        while time.monotonic() < deadline:
            assert os.pread(fd, 4, 0) == b"text"
            time.sleep(0.05)
        wait_until(lambda: is_locked(mount), "the lock, once the reader only holds the file")


def test_a_long_request_is_use_until_it_ends(lab):
    faults = Faults(lab, f"{GCM},idle=2")
    (faults.mount / "f").write_text("text")
    with ThreadPoolExecutor(1) as pool:
        with faults.holding("renameat2"):
            conversion = pool.submit(set_switch, faults.mount / "f", False)
            wait_until(faults.is_holding, "the conversion")
            time.sleep(2.5)
        conversion.result()
    set_switch(faults.mount / "f", True)
    assert "locked " not in faults.mount.messages()


@pytest.mark.unmounted
@pytest.mark.parametrize("value", ["", "soon", "-5", "1.5h", "5 m", "366d", "9" * 30, "1m x"])
def test_a_bad_duration_is_refused(lab, value):
    assert "such as 90s" in mount_measfs("source", "mnt", "-o", f"idle={value}", check=False).stderr


@pytest.mark.root
def test_only_the_owner_may_lock_and_only_where_there_are_keys(lab):
    mount = lab.mount("allow_other,stats_public")
    assert "nothing to lock" in measfs("lock", mount.path, check=False).stderr
    assert "not in a measfs mount" in measfs("lock", "source", check=False).stderr
    (mount / "f").touch(), set_switch(mount / "f", True)
    refusal = measfs("lock", mount.path, user=NOBODY, check=False,
                     env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert "owner and root" in refusal.stderr and not is_locked(mount)
