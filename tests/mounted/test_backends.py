"""The libraries that run GCM and the engines that move bytes all store the same files."""
import errno
import json
import os
import platform
import random
import resource
from pathlib import Path

import pytest

import harness
import version_1
from harness import GCM, XTS, data, fails_with, flip_bit, measfs, opened, run

MIB = 1 << 20
needs_ipsec_mb = pytest.mark.skipif(
    platform.machine() != "x86_64" or not {"aes", "avx2"} <= set(
        Path("/proc/cpuinfo").read_text().split()), reason="libipsec-mb is not used on this CPU")


@needs_ipsec_mb
@pytest.mark.parametrize("writer,reader", [("libcrypto", "ipsec-mb"), ("ipsec-mb", "libcrypto")])
def test_one_library_opens_the_files_of_the_other(lab, writer, reader):
    files = {str(size): data(size, size) for size in (1, 15, 3936, 4096, 70_001, 3 * MIB + 5)}
    mount = lab.mount(f"{GCM},crypto={writer}")
    for name, content in files.items():
        (mount / name).write_bytes(content)
    assert mount.stats()["gcm_library"] == writer
    mount.unmount()
    files["old"] = data(9000)
    version_1.store(lab.decoder(), lab.source / "old", files["old"])
    mount = lab.mount(f"crypto={reader}")
    assert f"GCM is run by {reader}" in (mount / ".measfs/stats.full").read_text()
    for name, content in files.items():
        assert (mount / name).read_bytes() == lab.decoder().read(name) == content


@needs_ipsec_mb
def test_the_faster_library_is_the_default_and_cost_can_choose(lab):
    def library(*flags):
        return json.loads(measfs("cost", lab.directory("place"), "--workload", "seq-read", "--json",
                                 "--seconds", "0.1", "--size", "1m", *flags).stdout)["gcm_library"]

    assert lab.mount().stats()["gcm_library"] == library() == "ipsec-mb"
    assert library("--crypto", "libcrypto") == "libcrypto"


@pytest.mark.root
@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_large_direct_transfers_go_through_the_ring_and_stay_whole(lab, cipher):
    lab.filesystem("ext4")
    mount = lab.mount(f"{cipher},cache=none,backing_direct")
    chance, model = random.Random(1), bytearray()
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        for seed in range(30):
            offset = chance.randrange(0, len(model) + 1, chance.choice([1, MIB]))
            new = data(chance.choice([MIB, chance.randrange(MIB // 2, MIB)]), seed)
            os.pwrite(fd, new, offset)
            model.extend(bytes(max(offset - len(model), 0)))
            model[offset:offset + len(new)] = new
            offset = chance.randrange(len(model))
            assert os.pread(fd, MIB, offset) == model[offset:offset + MIB]
    assert mount.stats()["io"] == "uring" and mount.rings() > 0
    assert lab.decoder().read("f") == model


@pytest.mark.root
def test_a_large_direct_write_that_fills_the_disk_spares_earlier_data(lab):
    lab.filesystem("ext4", megabytes=16)
    mount, content, size = lab.mount(f"{GCM},cache=none,backing_direct"), data(20 * MIB), 0
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd, fails_with(errno.ENOSPC):
        while size < len(content):
            size += os.write(fd, content[size:size + MIB])
    mount.remount()
    assert size > 4 * MIB and (mount / "f").read_bytes() == content[:size]


@pytest.mark.root
@pytest.mark.parametrize("options", ["io=uring,backing_direct", "io=sync"])
def test_damage_in_any_part_of_a_large_read_fails_it(lab, options):
    lab.filesystem("ext4")
    mount, content = lab.mount(f"{GCM},cache=none,{options}"), data(2 * MIB)
    (mount / "f").write_bytes(content)
    with opened(mount / "f") as fd:
        for offset in range(5000, 900_000, 60_000):
            flip_bit(lab.source / "f", offset)
            with fails_with(errno.EIO):
                os.pread(fd, 1_000_000, 0)
            flip_bit(lab.source / "f", offset)
        assert os.pread(fd, 1_000_000, 0) == content[:1_000_000]


def test_a_ring_that_could_not_gain_is_not_opened_and_stats_says_so(lab):
    mount = lab.mount(f"{GCM},io=uring")
    (mount / "f").write_bytes(data(2 * MIB))
    assert mount.rings() == 0 and "only with backing_direct" in mount.stats()["io_note"]
    assert mount.stats()["io"] == "sync"


@needs_ipsec_mb
@pytest.mark.heavy
def test_another_version_of_libipsec_mb_than_the_builds_is_not_used(lab):
    env = {"LD_PRELOAD": str(harness.BUILD.resolve() / "tests/libother_ipsec_mb.so")}
    refusal = harness.mount_measfs("source", "mnt", "-o", "crypto=ipsec-mb", check=False,
                                   env={**os.environ, **env})
    assert refusal.returncode == 32 and "that measfs was built with" in refusal.stderr
    mount = lab.mount(GCM, env=env)
    (mount / "f").write_bytes(data(10_000))
    assert mount.stats()["gcm_library"] == "libcrypto" and lab.decoder().read("f") == data(10_000)


def without_io_uring():
    return [harness.programs / "without_io_uring", harness.programs / "mount.measfs"]


@pytest.mark.root
@pytest.mark.parametrize("env", [{}, {"REFUSED_CALL": "register"}])
def test_io_uring_that_is_refused_or_cannot_read_and_write(lab, env):
    refusal = run(*without_io_uring(), "source", "mnt", "-o", "io=uring", check=False,
                  env={**os.environ, **env})
    assert refusal.returncode == 32 and "refuses io_uring" in refusal.stderr
    mount = lab.mount("backing_direct", command=without_io_uring(), env=env)
    (mount / "f").write_text("text")
    assert mount.stats()["io"] == "sync"
    assert "fell back" in (mount / ".measfs/stats.full").read_text()


@pytest.mark.root
@pytest.mark.parametrize("failure", ["no descriptor for a ring", "no submission"])
def test_a_ring_that_fails_later_fails_no_request(lab, failure):
    lab.filesystem("ext4")
    mount, content = lab.mount(
        f"{GCM},cache=none,backing_direct,io=uring", env={"REFUSED_CALL": "enter"},
        command=without_io_uring() if failure == "no submission" else None), data(20 * MIB)
    limit = resource.prlimit(mount.process.pid, resource.RLIMIT_NOFILE)
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        if failure != "no submission":
            resource.prlimit(mount.process.pid, resource.RLIMIT_NOFILE, (3, limit[1]))
        assert os.write(fd, content) == len(content) and os.pread(fd, len(content), 0) == content
        resource.prlimit(mount.process.pid, resource.RLIMIT_NOFILE, limit)
    assert lab.decoder().read("f") == content
