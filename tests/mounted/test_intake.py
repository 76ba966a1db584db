"""The two ways in which requests come. ./dev uring runs these, and many others, over io_uring."""
import errno
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import harness
from faults import Faults
from harness import GCM, NOBODY, data, measfs, mount_measfs, opened, wait_until

SETTING = Path("/sys/module/fuse/parameters/enable_uring")
IS_OFFERED = SETTING.exists() and SETTING.read_text() == "Y\n"

offered = pytest.mark.skipif(not IS_OFFERED, reason="./dev uring turns FUSE over io_uring on")


@pytest.mark.skipif(IS_OFFERED, reason="needs a kernel that does not offer FUSE over io_uring")
def test_without_the_kernels_offer_auto_says_why_and_uring_fails(lab):
    result = mount_measfs("source", "mnt", "-o", "intake=uring", check=False)
    assert result.returncode == 32 and "does not offer" in result.stderr
    assert not os.path.ismount("mnt")
    stats = lab.mount("intake=auto").stats()
    assert stats["intake"] == "device" and "does not offer" in stats["intake_note"]
    assert ("Linux 6.14" if not SETTING.exists() else str(SETTING)) in measfs("doctor").stdout
    assert not SETTING.exists() or SETTING.read_text() == "N\n"


@offered
def test_a_process_without_io_uring_is_told_so_and_auto_still_works(lab):
    command = [harness.programs / "without_io_uring", harness.programs / "mount.measfs"]
    result = harness.run(*command, "source", "mnt", "-o", "intake=uring", check=False)
    assert result.returncode == 32 and "refuses io_uring" in result.stderr
    stats = lab.mount("intake=auto", command=command).stats()
    assert stats["intake"] == "device" and "measured faster" in stats["intake_note"]


@pytest.mark.root
@pytest.mark.parametrize("intake", ["device", pytest.param("uring", marks=offered)])
@pytest.mark.parametrize("transport", ["calibrated", "auto"])
def test_the_intake_is_named_and_the_fuse_layer_is_timed(lab, intake, transport):
    mount = lab.mount(f"{GCM},cache=none,intake={intake},transport={transport}")
    (mount / "f").write_bytes(data(1 << 20))
    with opened(mount / "f") as fd:
        for _ in range(300):
            assert os.pread(fd, 4096, 8192) == data(12288)[8192:]
    stats = mount.stats()
    assert stats["intake"] == intake and bool(mount.rings()) == (intake == "uring")
    assert f"intake={intake}" in (mount / ".measfs/stats").read_text()
    fuse = stats["ops"]["read"]["layers"]["fuse"]
    assert fuse["count"] == 300 and fuse["min_ns"] > 0


@pytest.fixture
def on_one_core():
    allowed = os.sched_getaffinity(0)
    yield lambda: os.sched_setaffinity(0, {min(allowed)})
    os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("slow_ones", [1, 6])
def test_slow_requests_do_not_hold_up_their_core(lab, on_one_core, slow_ones):
    """All requests are queued while the daemon is stopped. The slow ones end only when told to."""
    def start(action, *arguments):
        thread_ids = []
        future = pool.submit(
            lambda: (thread_ids.append(threading.get_native_id()), action(*arguments))[1])
        wait_until(lambda: thread_ids and "request_wait" in Path(
            f"/proc/self/task/{thread_ids[0]}/wchan").read_text(), "the request")
        return future

    faults = Faults(lab, "cache=none")
    mount = faults.mount
    (mount / "f").write_bytes(b"content")
    on_one_core()
    with opened(mount / "f") as fd, ThreadPoolExecutor(slow_ones + 1) as pool:
        with faults.holding("pread64"):
            mount.pause()
            try:
                slow = [start(os.pread, fd, 7, 0) for _ in range(slow_ones)]
                quick = start(os.statvfs, mount.path)
            finally:
                mount.process.send_signal(signal.SIGCONT)
            assert quick.result(20).f_bsize and not any(each.done() for each in slow)
        assert [each.result() for each in slow] == [b"content"] * slow_ones


def test_a_killed_daemon_frees_its_callers(lab):
    faults = Faults(lab, "cache=none")
    mount = faults.mount
    (mount / "f").write_bytes(b"content")
    with faults.holding("pread64"), subprocess.Popen(
            ["cat", mount / "f"], stderr=subprocess.PIPE, text=True) as caller:
        wait_until(faults.is_holding, "the read")
        mount.kill()
        assert "abort" in caller.communicate(timeout=20)[1]


@pytest.mark.root
def test_allow_root_keeps_other_users_out(lab):
    mount = lab.mount("allow_root")
    (mount / "f").write_bytes(b"public")
    with harness.fails_with(errno.EACCES):
        harness.as_user(NOBODY, (mount / "f").read_bytes)
