"""Looking names up and listing them takes few requests, and still shows what is there."""
import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CACHE_SECONDS, fails_with, run, wait_until


@pytest.mark.parametrize("timeout,lookups", [(0, 50), (600, 1)])
def test_a_missing_name_is_remembered(lab, timeout, lookups):
    mount = lab.mount(f"negative_timeout={timeout}")
    mount.control("reset")
    assert not any((mount / "missing").exists() for _ in range(50))
    assert mount.stats()["ops"]["lookup"]["errors"] == lookups


@pytest.mark.parametrize("make", [
    lambda path: path.touch(), lambda path: path.mkdir(), lambda path: path.symlink_to("other"),
    lambda path: path.with_name("other").rename(path),
    lambda path: os.link(path.with_name("other"), path)])
def test_a_name_made_through_the_mount_shows_at_once(lab, make):
    mount = lab.mount("encrypt,negative_timeout=600")
    (mount / "other").touch()
    assert not (mount / "new").exists()
    make(mount / "new")
    assert (mount / "new").exists()


def test_a_name_made_in_the_source_shows_within_the_stated_time(lab):
    mount = lab.mount()
    assert not (mount / "new").exists()
    lab.file("source/new", b"from below")
    time.sleep(CACHE_SECONDS + 0.1)
    assert (mount / "new").read_bytes() == b"from below"


def test_creating_a_name_that_is_remembered_as_missing_spares_a_file_made_below(lab, options):
    mount = lab.mount(f"{options},negative_timeout=600")
    assert not any((mount / name).exists() for name in ("appended", "exclusive"))
    for name in ("appended", "exclusive"):
        lab.file(f"source/{name}", b"from below")
    with open(mount / "appended", "ab") as file:
        file.write(b", and above")
    with fails_with(errno.EEXIST):
        open(mount / "exclusive", "xb")
    assert (lab.source / "appended").read_bytes() == b"from below, and above"
    assert (lab.source / "exclusive").read_bytes() == b"from below"


def test_lookups_in_one_directory_do_not_wait_for_each_other(lab):
    """The lower mount is stopped, so only the lookup of the control directory can be answered."""
    def is_held_up():
        tasks = f"/proc/{upper.process.pid}/task"
        return "request_wait_answer" in run("sh", "-c", f"cat {tasks}/*/wchan").stdout

    lower = lab.mount("control=.lower")
    upper = lab.mount(source=lower.path, at=lab.directory("upper"))
    time.sleep(CACHE_SECONDS + 0.1)
    upper.path.stat()
    with ThreadPoolExecutor(2) as pool:
        lower.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, lower.process.pid, os.WSTOPPED)
            held_up = pool.submit((upper / "missing").exists)
            wait_until(is_held_up, "the first lookup to reach the lower mount")
            assert pool.submit((upper / ".measfs").is_dir).result(20)
        finally:
            lower.process.send_signal(signal.SIGCONT)
    assert not held_up.result()


def test_a_large_listing_gives_true_sizes_and_inspects_only_the_files_that_are_asked_about(lab):
    mount = lab.mount("encrypt")
    sizes = {str(number): number % 50 for number in range(4000)}
    for name, size in sizes.items():
        (mount / name).write_bytes(bytes(size))
    mount.remount()
    assert sorted(os.listdir(mount.path)) == sorted(sizes)
    assert mount.stats()["ops"]["readdirplus"]["backing_bytes"] < 2000 * 128
    mount.remount()
    assert {entry.name: entry.stat().st_size for entry in os.scandir(mount.path)} == sizes


def test_without_labels_in_the_source_ls_is_told_to_stop_asking_for_them(lab):
    lab.file("source/f", b"")
    if "security.selinux" in os.listxattr(lab.source):
        pytest.skip("the source has SELinux labels")
    with fails_with(errno.EOPNOTSUPP):
        os.getxattr(lab.mount() / "f", "security.selinux")


@pytest.mark.root
def test_a_label_is_passed_on(lab):
    label = b"system_u:object_r:tmp_t:s0"
    lab.file("source/bare", b"")
    for path in (lab.source, lab.file("source/f", b"")):
        os.setxattr(path, "security.selinux", label)
    mount = lab.mount()
    assert os.getxattr(mount / "f", "security.selinux").startswith(label)
    with fails_with(errno.ENODATA):
        os.getxattr(mount / "bare", "security.selinux")
