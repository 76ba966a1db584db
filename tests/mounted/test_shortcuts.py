"""What is done for speed leaves out the requests that it should, and costs no behaviour."""
import errno
import itertools
import json
import os
import re
import signal
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faults import SHORT_THEN_ERROR, Faults
from harness import (GCM, INTAKE, NOBODY, SANITIZED, XTS, as_user, data, fails_with, opened,
                     read_uncached, run, set_switch, wait_until)
from power.model import harm_in

CREATE = os.O_WRONLY | os.O_CREAT
has_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def test_a_write_is_one_request(lab):
    mount = lab.mount("encrypt")
    with opened(mount / "f", CREATE) as fd:
        for _ in range(100):
            os.write(fd, bytes(4096))
    ops = mount.stats()["ops"]
    assert ops["write"]["count"] == 100 and ops["getxattr"]["count"] < 10


def test_closing_is_no_request_on_a_local_source(lab):
    kind = run("stat", "-f", "-c", "%T", lab.source).stdout.strip()
    if kind not in ("tmpfs", "ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"{kind} does not count as local; set TMPDIR")
    mount = lab.mount("encrypt")
    (mount / "f").write_bytes(bytes(4096))
    assert mount.stats()["ops"]["flush"]["count"] == 0


def test_closing_still_reaches_a_source_that_is_not_local(lab):
    lower = lab.mount("cache=writeback,control=.lower")
    upper = lab.mount(source=lower.path, at=lab.directory("upper"))
    (upper / "f").write_bytes(b"held back")
    assert (lab.source / "f").read_bytes() == b"held back"


def test_pages_outlive_our_own_write_but_not_one_below(lab):
    mount = lab.mount()
    for number in range(50):
        (mount / str(number)).write_bytes(b"a" * 4096)
        if number % 2:
            with opened(lab.source / str(number)) as fd:
                os.write(fd, b"b" * 4096)
                os.utime(fd, (1, 1))
        assert (mount / str(number)).read_bytes() == (b"b" if number % 2 else b"a") * 4096
    assert mount.stats()["ops"]["read"]["count"] == 25


@pytest.mark.root
def test_privileges_granted_between_two_writes_are_dropped(lab, options):
    mount = lab.mount(f"{options},allow_other")
    with opened(mount / "f", CREATE) as fd:
        os.write(fd, b"first")
        os.fchmod(fd, 0o6777)
        as_user(NOBODY, lambda: os.write(fd, b"second"))
        assert os.fstat(fd).st_mode & 0o7777 == 0o777
        os.setxattr(fd, "security.capability", struct.pack("<5I", 0x02000000, 1, 0, 0, 0))
        os.write(fd, b"third")
    with fails_with(errno.ENODATA):
        os.getxattr(lab.source / "f", "security.capability")


def test_a_lone_caller_that_is_held_up_keeps_nobody_waiting(lab):
    def read_until_told():
        while not done:
            reads.append(os.pread(fd, 1, 0))

    lower = lab.mount("cache=none,control=.lower")
    upper = lab.mount("cache=none,poll=5000", source=lower.path, at=lab.directory("upper"))
    (upper / "f").write_bytes(b"x")
    done, reads = False, []
    with opened(upper / "f") as fd, opened(upper / ".measfs/control") as control, \
            ThreadPoolExecutor(2) as pool:
        reader = pool.submit(read_until_told)
        try:
            for _ in range(10):
                wanted = len(reads) + 50
                wait_until(lambda: len(reads) > wanted, "a streak of reads")
                lower.process.send_signal(signal.SIGSTOP)
                assert pool.submit(os.pread, control, 7, 0).result(20) == b"profile"
                lower.process.send_signal(signal.SIGCONT)
        finally:
            done = True
            lower.process.send_signal(signal.SIGCONT)
        reader.result()
    assert set(reads) == {b"x"}


threads_can_end = pytest.mark.skipif(INTAKE == "uring", reason="the kernel keeps each ring's entry")


@threads_can_end
def test_the_limit_on_threads_holds_again_after_conversions(lab):
    """The model takes 20 ms for each read, and would serve all twelve at once."""
    profile = {"name": "slow", "read_mb_s": 1e5, "write_mb_s": 1e5, "read_latency_us": 20_000,
               "write_latency_us": 0, "channels": 64}
    names = [lab.file(f"source/{number}", data(4096)).name for number in range(12)]
    mount = lab.mount("threads=1,cache=none,backing_direct,"
                      f"device={lab.file('slow.json', json.dumps(profile).encode())}")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: set_switch(mount / name, True), names[:6]))
        mount.control("reset")
        started = time.monotonic()
        assert set(pool.map(lambda name: (mount / name).read_bytes(), names)) == {data(4096)}
        assert time.monotonic() - started >= len(names) * 0.02


@pytest.mark.skipif(SANITIZED, reason="the sanitizers have threads and memory of their own")
@threads_can_end
def test_threads_that_wait_for_conversions_are_bounded_and_their_memory_comes_back(lab):
    """Each conversion is slowed down, so that callers and the kernel's writes pile up behind it."""
    def convert(number):
        set_switch(mount / str(number), True)
        peaks.append(mount.threads())

    def write(number):
        with opened(mount / str(number)) as fd:
            os.pwrite(fd, content, 0)

    profile = {"name": "slow", "read_mb_s": 1e5, "write_mb_s": 1e5, "read_latency_us": 100_000,
               "write_latency_us": 30_000, "channels": 256}
    content, peaks, own_threads = data(1 << 20), [], 4
    for number in range(100):
        (lab.source / str(number)).write_bytes(content)
    mount = lab.mount("cache=writeback,threads=2")
    before = mount.memory("VmRSS")
    mount.control(f"device {lab.file('slow.json', json.dumps(profile).encode())}")
    with ThreadPoolExecutor(120) as pool:
        for job in [*(pool.submit(convert, number) for number in range(100)),
                    *(pool.submit(write, number) for number in range(20))]:
            job.result()
    assert 20 < max(peaks) <= 2 + 64 + own_threads
    wait_until(lambda: mount.threads() <= 2 + own_threads, "the threads to end")
    # The remaining threads keep their buffers, and each of malloc's arenas keeps a little.
    growth = mount.memory("VmHWM") - before
    wait_until(lambda: mount.memory("VmRSS") - before < growth / 3, "the memory to come back")
    mount.remount()
    assert all((mount / str(number)).read_bytes() == content for number in range(100))


def wake_ups(mount):
    return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status.read_text())[1])
               for status in Path(f"/proc/{mount.process.pid}/task").glob("*/status"))


@pytest.mark.skipif(SANITIZED, reason="the sanitizers have threads of their own")
def test_with_profiling_off_nothing_is_measured_and_nothing_ticks(lab):
    mount = lab.mount("profile=off")
    assert "has not been on yet" in mount.stats()["transport_detail"]["note"]
    time.sleep(1.2)
    before = wake_ups(mount)
    time.sleep(1.2)
    assert wake_ups(mount) == before
    mount.control("profile on")
    (mount / "f").write_bytes(b"x")
    assert mount.stats()["ops"]["write"]["layers"]["fuse"]["sum_ns"] > 0
    wait_until(lambda: '"write"' in (mount / ".measfs/timeline.json").read_text(), "a tick")


@has_two_cores
@pytest.mark.parametrize("threads", [1, 16])
def test_large_writes_are_encrypted_on_spare_cores(lab, threads):
    faults = Faults(lab, f"{GCM},threads={threads}")
    mount, content = faults.mount, data(1_000_000)
    with opened(mount / "f", CREATE) as fd:
        # With a delay in every block, the work lasts until another core has woken up.
        faults.delaying(lambda: os.pwrite(fd, content, 1234), "gcm")
    assert (mount.stats()["ops"]["write"]["parallel_crypto_ns"] > 0) == (threads > 1)
    text = (mount / ".measfs/stats.full").read_text()
    assert ("crypto ran on other cores" in text) == (threads > 1)
    assert lab.decoder().read("f") == bytes(1234) + content


@pytest.mark.parametrize("cipher", [GCM, XTS])
@pytest.mark.parametrize("threads", [1, 16])
def test_a_large_write_is_the_same_on_any_number_of_cores(lab, cipher, threads):
    mount, content = lab.mount(f"{cipher},threads={threads}"), data(5_000_000)
    with opened(mount / "f", CREATE) as fd:
        os.pwrite(fd, content, 1234)
    assert read_uncached(mount / "f") == lab.decoder().read("f") == bytes(1234) + content


@pytest.mark.parametrize("cipher", [GCM, XTS])
@pytest.mark.parametrize("offset", [5000, 200_000])
def test_a_large_write_that_fails_in_any_piece_spares_earlier_data(lab, cipher, offset):
    faults = Faults(lab, f"{cipher},cache=none")
    old, new = data(200_000), data(900_000, 1)
    whole = old[:offset] + new
    for nth in itertools.count(1):
        path = faults.mount / str(nth)
        path.write_bytes(old)
        with opened(path) as fd:
            victim, code = faults.during(lambda: os.pwrite(fd, new, offset), nth, SHORT_THEN_ERROR,
                                         errno.ENOSPC)
        found = path.read_bytes()
        assert code in (0, errno.ENOSPC) and len(found) == len(old if code else whole)
        assert harm_in(found, [old, whole]) is None
        if not victim:
            break
    assert nth > 1 and found == whole
