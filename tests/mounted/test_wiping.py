"""What locking leaves in the daemon, as a debugger would find it."""
import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import decoder
import harness
from debugger import contents_of
from harness import GCM, XTS, data, fails_with, measfs, opened, read_uncached, run, wait_until
from trees import LONG_NAME, SECRET, hidden_mount, plant, rotate, seen_in

pytestmark = [pytest.mark.root, pytest.mark.heavy]

# Wherever a register or a slot on the stack cuts it, a whole SECRET is in the piece.
REPEATED_NAME = SECRET * 25


def places_of_secret(mount):
    return [place for place, content in contents_of(mount.process.pid).items()
            if SECRET.encode() in content]


@pytest.mark.parametrize("options", [GCM, f"{GCM},crypto=libcrypto,cache=none", XTS])
def test_after_locking_the_daemon_holds_no_key_and_no_plaintext(lab, options):
    def use(name):
        (mount / name).write_bytes(SECRET.encode() * 300_000)
        with opened(mount / name) as fd:
            os.pwrite(fd, SECRET.encode(), 5000), os.pwrite(fd, SECRET.encode(), 5001)
        return len(read_uncached(mount / name))

    def found():
        return {(name, place) for place, content in contents_of(mount.process.pid).items()
                for name, texts in wanted.items() if any(text in content for text in texts)}

    mount = hidden_mount(lab, options)
    plant(mount.path), seen_in(mount.path)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, "abcd"))
    for name in ("by.json", "slow", "slow.json"):
        (mount / ".measfs" / name).read_text()
    reader = decoder.Source(lab.source, keyfile=data(32))
    wanted = {"plaintext": [SECRET.encode()], "secret": [data(32)], "master": reader.masters,
              "names": [key[at:at + 16] for key in reader.text_keys() for at in (0, 32)],
              "files": [reader.file_key(name)[:16] for name in "abcd"]}
    with opened(mount / "a", os.O_RDONLY):
        for _ in range(2):
            assert {name for name, _ in found()} >= {"plaintext", "master", "names", "files"}
            measfs("lock", mount.path)
            assert found() == set()
            measfs("unlock", mount.path, "--keyfile", "key")
            use("b"), seen_in(mount.path)


def test_a_thread_that_locking_starts_inherits_no_name_in_its_registers(lab):
    """The only thread waits for the kernel to drop its cache, so a second takes its place."""
    mount = hidden_mount(lab, "threads=1,profile=off")
    (mount / REPEATED_NAME).mkdir()
    measfs("lock", mount.path)
    assert places_of_secret(mount) == []


def test_a_walk_of_a_deep_tree_leaves_no_name(lab):
    mount = hidden_mount(lab)
    run("mkdir", "-p", "/".join([SECRET] * 300), cwd=mount.path)
    mount.unmount()
    rotate(lab)
    mount.start()
    measfs("upgrade", "-r", mount.path)
    measfs("lock", mount.path)
    assert places_of_secret(mount) == []


def test_a_locked_mount_keeps_no_name_that_it_is_asked_for(lab):
    mount = hidden_mount(lab)
    measfs("lock", mount.path)
    for attempt in ((mount / REPEATED_NAME).stat, (mount / LONG_NAME).mkdir,
                    lambda: os.setxattr(mount.path, f"user.{SECRET}", SECRET.encode())):
        with fails_with(errno.ENOKEY):
            attempt()
        assert places_of_secret(mount) == []
    assert mount.stats()["ops"]["lookup"]["count"] >= 2


def test_the_name_of_a_writer_that_locking_has_waited_for_is_wiped(lab):
    def is_waiting_for_the_writer():
        return any("nanosleep" in wchan.read_text()
                   for wchan in Path(f"/proc/{mount.process.pid}/task").glob("*/wchan"))

    mount = hidden_mount(lab)
    with opened(mount / REPEATED_NAME, os.O_WRONLY | os.O_CREAT):
        locking = subprocess.Popen([harness.programs / "measfs", "lock", mount.path])
        while locking.poll() is None and not is_waiting_for_the_writer():
            pass
    # On a busy machine the wait may have run out, and then the name of a refusal has to go.
    if locking.wait() != 0:
        measfs("lock", mount.path)
    assert places_of_secret(mount) == []


@pytest.mark.parametrize("locker", ["command", "idle"])
def test_the_name_of_a_writer_that_kept_an_idle_mount_unlocked_is_wiped(lab, locker):
    mount = hidden_mount(lab, "idle=1s,profile=off")
    with opened(mount / REPEATED_NAME, os.O_WRONLY | os.O_CREAT):
        wait_until(lambda: "cannot be locked yet" in mount.messages(), "the refusal")
    if locker == "command":
        measfs("lock", mount.path, check=False)
    wait_until(lambda: f"locked {mount.path}" in mount.messages(), "the lock")
    # Nothing tells when the thread that locks an idle mount has finished.
    wait_until(lambda: not places_of_secret(mount), "the wiping", seconds=10)


@pytest.mark.parametrize("report", ["slow", "slow.json", "by.json", "window"])
def test_locking_wipes_the_names_in_a_report_that_is_open(lab, report):
    mount = hidden_mount(lab)
    (mount / LONG_NAME).write_bytes(data(100_000))
    with (opened(mount / ".measfs" / report, os.O_RDONLY) as fd,
          opened(mount / ".measfs/stats.json", os.O_RDONLY) as stats):
        (mount / LONG_NAME).write_bytes(data(100_000))
        text = os.pread(fd, 1 << 20, 0)
        assert SECRET.encode() in text
        measfs("lock", mount.path)
        assert places_of_secret(mount) == []
        with fails_with(errno.ENOKEY):
            os.pread(fd, 1 << 20, 0)
        assert os.pread(fd, 1, len(text)) == b"" and os.read(stats, 1) == b"{"


def test_watching_a_ranking_goes_on_when_locking_wipes_it(lab):
    """Only a few of the locks fall between two reads of the report, so it takes many."""
    mount = hidden_mount(lab)
    with subprocess.Popen([harness.programs / "measfs", "stats", mount.path, "0.1", "--by", "file"],
                          stdout=subprocess.DEVNULL) as stats:
        for _ in range(100):
            for number in range(100):
                (mount / f"{SECRET} {number}").touch()
            measfs("lock", mount.path)
            measfs("unlock", mount.path, "--keyfile", "key")
        status = stats.poll()
        stats.kill()
    assert status is None


@pytest.mark.parametrize("recording", ["trace", "times"])
def test_locking_wipes_the_names_in_a_recording(lab, recording):
    mount = hidden_mount(lab)
    with opened(mount / ".measfs" / recording, os.O_RDONLY) as fd:
        (mount / f"{SECRET} read").mkdir()
        first = os.read(fd, 1 << 20)
        (mount / f"{SECRET} unread").mkdir()
        measfs("lock", mount.path)
        assert places_of_secret(mount) == []
        rest = os.read(fd, 1 << 20)
    assert SECRET.encode() in first and rest and SECRET.encode() not in rest
    assert recording == "times" or rest.startswith(b"# dropped ")
