"""measfs trial, on real mounts.

These check counts, and bounds that a busy machine cannot break. tests/unit/trial.c checks the
statistics on a simulated clock, and "./dev validate known" on a real one.
"""
import errno
import itertools
import json
import os
import random
import re
import signal
import subprocess

import pytest

import harness
import pages
from harness import CACHES, GCM, NOBODY, data, fails_with, measfs, opened, wait_until
from work import repeating

FILE_BYTES = 4 << 20


def trial(*flags):
    (answer,) = json.loads(measfs("trial", "mnt", "--json", *flags).stdout)["comparisons"]
    return answer


@pytest.mark.parametrize("cipher, options", zip(
    itertools.cycle(["aes-256-gcm", "aes-256-xts"]),
    [*CACHES, "cache=none,backing_direct", "cache=none,backing_direct"]))
def test_the_workload_gets_its_own_bytes_and_nothing_else_is_stored(lab, cipher, options):
    def step(number):
        offset, size = chance.randrange(FILE_BYTES), chance.choice([1, 4096, 5000, 300_000])
        if number % 2:
            assert os.pread(fd, size, offset) == model[offset:offset + size]
            os.posix_fadvise(fd, offset, size, os.POSIX_FADV_DONTNEED)
        else:
            model[offset:offset + size] = chance.randbytes(size)
            os.pwrite(fd, model[offset:offset + size], offset)
        (mount / "small").unlink(missing_ok=True)
        (mount / "small").write_bytes(b"%d" % number)
        assert (mount / "small").read_bytes() == b"%d" % number

    chance, model = random.Random(1), bytearray(data(FILE_BYTES))
    lab.file("source/f", model)
    mount = lab.mount(options)
    with opened(mount / "f") as fd, repeating(step):
        answer = trial("--seconds", "3" if harness.SANITIZED else "1", "--cipher", cipher)
    assert [answer[key] for key in ("workload", "baseline", "side")] == [
        "live", "plain", "encrypted"]
    assert sum(answer["parts"].values()) == pytest.approx(answer["cost"])
    assert answer["parts"]["cipher"] and answer["parts"]["metadata"]
    assert mount.stats()["verdict"]["crypto"] == "unused"
    mount.unmount()
    assert (lab.source / "f").read_bytes() == model
    assert sorted(os.listdir(lab.source)) == ["f", "small"] and not os.path.exists("home")


@pytest.fixture
def slow_reads(lab):
    """Each read takes 10 ms and a write none, so a write that reads first takes far longer."""
    profile = {"name": "slow", "read_mb_s": 1e5, "write_mb_s": 1e5, "read_latency_us": 10_000,
               "write_latency_us": 0}
    lab.file("source/f", data(FILE_BYTES))
    os.utime(lab.source / "f", (1e9, 1e9))
    return lab.mount(f"cache=none,backing_direct,"
                     f"device={lab.file('slow.json', json.dumps(profile).encode())}")


def extra_bytes(mount):
    """What the mount's writes have read first, which on plain files only a trial makes them do."""
    writes = mount.stats()["ops"]["write"]
    return writes["backing_bytes"] - writes["bytes"]


def test_the_formats_reads_are_made_and_move_no_access_time(lab, slow_reads):
    with opened(slow_reads / "f", os.O_WRONLY) as fd, repeating(
            lambda number: os.pwrite(fd, bytes(4096), number * 37 % 1000 * 4096)):
        xts = trial("--seconds", "1", "--cipher", "aes-256-xts")
        assert extra_bytes(slow_reads) == xts["parts"]["format"] == xts["modelled_cost"] == 0
        gcm = trial("--seconds", "1.5", "--cipher", "aes-256-gcm")
    assert extra_bytes(slow_reads) >= 4096 * gcm["pairs"] and gcm["parts"]["format"] != 0
    assert gcm["latency"]["side_ns"] > 9e6 and gcm["throughput"] < 110
    assert (lab.source / "f").stat().st_atime == 1e9


def test_the_answer_names_the_model_and_gives_latency(lab, slow_reads):
    with opened(slow_reads / "f") as fd, repeating(
            lambda number: os.pwrite(fd, bytes(4096), number * 37 % 1000 * 4096)):
        text = " ".join(measfs("trial", "mnt", "--seconds", "1.5").stdout.split())
    assert "on the modelled slow" in text and "plain files have in this mount" in text
    assert "requests a second" in text and pages.wrong_verdicts(text) == []
    assert re.search(r"latency in the daemon \S+ \w+ \S+ m?s [-+]", text)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_it_ends_with_its_command_and_runs_alone(lab, slow_reads, number):
    def write(count):
        for i in range(count):
            os.pwrite(fd, bytes(4096), i * 37 % 1000 * 4096)

    with opened(slow_reads / "f") as fd, subprocess.Popen(
            [harness.programs / "measfs", "trial", "mnt", "--seconds", "100"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: write(10) or extra_bytes(slow_reads), "the trial")
            assert "another trial" in measfs("trial", "mnt", check=False).stderr
        finally:
            process.send_signal(number)
        assert process.communicate()[0] == b"" and process.returncode != 0
        wait_until(lambda: "too few" in measfs("trial", "mnt", "--seconds", "0.05",
                                               check=False).stderr, "the trial's end")
        before = extra_bytes(slow_reads)
        write(500)
        assert extra_bytes(slow_reads) == before


def test_what_cannot_be_tried_is_an_error(lab):
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(4096))
    with opened(mount / "f") as fd, repeating(lambda _: os.pread(fd, 4096, 0)):
        result = measfs("trial", "mnt", "--seconds", "0.5", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "no plain file" in result.stderr
    assert "not in a measfs mount" in measfs("trial", "source", check=False).stderr
    assert measfs("trial", "mnt", "--seconds", "4000", check=False).returncode == 2
    with opened(mount / ".measfs/trial") as fd:
        for order in (b"start", bytes(8232), b"\2\0\0\0" + b"\xff" * 8228):
            with fails_with(errno.EPROTO, errno.EINVAL):
                os.write(fd, order)
        assert os.read(fd, 100) == b""


@pytest.mark.root
def test_other_users_cannot_slow_a_mount_down(lab):
    lab.mount("allow_other,stats_public")
    result = measfs("trial", "mnt", check=False, user=NOBODY, group=NOBODY,
                    env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 1 and "owner and root" in result.stderr
