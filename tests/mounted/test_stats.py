"""The control directory and the numbers in it."""
import errno
import json
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CACHE_SECONDS, GCM, NOBODY, XTS, as_user, data, fails_with, opened, run

LAYERS = ["fuse", "crypto", "backing", "daemon"]


def counts(mount):
    return {name: op["count"] for name, op in mount.stats()["ops"].items() if op["count"]}


@pytest.mark.parametrize("options, stored_block", [
    ("", 4096), (GCM, 8192), (XTS, 4096),
    ("clock=monotonic", 4096), ("poll=50,threads=2", 4096), ("transport=auto", 4096),
    ("device=nvme", 4096)])
def test_reads_from_several_threads_count_exactly(lab, options, stored_block):
    mount = lab.mount(f"cache=none,{options}")
    (mount / "f").write_bytes(data(1 << 20))
    with opened(mount / "f", os.O_RDONLY) as fd, ThreadPoolExecutor(4) as pool:
        mount.control("reset")
        list(pool.map(lambda i: os.pread(fd, 4096, (1 + i % 255) * 4096), range(4000)))
        ops = mount.stats()["ops"]
    read = ops["read"]
    assert (read["count"], read["errors"], read["bytes"]) == (4000, 0, 4000 * 4096)
    assert read["backing_bytes"] == 4000 * stored_block
    assert read["layers"]["crypto"]["count"] == (4000 if "encrypt" in options else 0)
    for op in ops.values():
        layers = op["layers"]
        assert sum(layers[name]["sum_ns"] for name in LAYERS) == layers["total"]["sum_ns"]


def test_histograms_are_consistent(lab):
    mount = lab.mount("encrypt")
    run("cp", "-a", os.path.dirname(__file__), mount.path)
    histograms = [histogram for op in mount.stats()["ops"].values()
                  for histogram in op["layers"].values() if histogram["count"]]
    assert len(histograms) > 20
    for h in histograms:
        used = [i for i, count in enumerate(h["buckets"]) if count]
        assert len(h["buckets"]) == 64 and sum(h["buckets"]) == h["count"]
        assert (used[0], used[-1]) == tuple((h[end] | 1).bit_length() - 1
                                            for end in ("min_ns", "max_ns"))
        assert h["min_ns"] <= h["p50_ns"] <= h["p99_ns"] <= h["max_ns"]
        assert h["min_ns"] * h["count"] <= h["sum_ns"] <= h["max_ns"] * h["count"]


def test_errors_are_counted(lab):
    mount = lab.mount()
    (mount / "d/sub").mkdir(parents=True)
    with fails_with(errno.ENOTEMPTY):
        os.rmdir(mount / "d")
    os.rmdir(mount / "d/sub")
    rmdir = mount.stats()["ops"]["rmdir"]
    assert (rmdir["count"], rmdir["errors"]) == (2, 1)


def test_looking_counts_nothing(lab):
    mount = lab.mount("transport=auto")
    for _ in range(2):
        run("cp", "-r", mount / ".measfs", "copy")
        assert counts(mount) == {}
        time.sleep(CACHE_SECONDS + 0.1)


def test_reset_and_profile(lab):
    mount = lab.mount("profile=off")
    for line, expected in (("", 0), ("profile on\n", 1), ("PROFILE  off\r\n", 1),
                           ("\ufeffreset\n\nprofile on", 1), ("profile on", 2)):
        mount.control(line)
        os.statvfs(mount.path)
        assert counts(mount).get("statfs", 0) == expected


@pytest.mark.parametrize("line", ["bogus", "reset now", "profile", "profile maybe", "reset\nbogus",
                                  "reset\n" * 2000, "device", "device floppy", "device /missing"])
def test_a_bad_control_line_changes_nothing(lab, line):
    mount = lab.mount()
    os.statvfs(mount.path)
    with fails_with(errno.EINVAL):
        mount.control(line)
    assert counts(mount) == {"statfs": 1}


def test_text_fits_100_columns_and_keeps_names_harmless(lab):
    source = lab.directory("\033[2J\n" + "ü" * 110)
    mount = lab.mount("encrypt", source)
    (mount / "f").write_bytes(data(1 << 20))
    text = (mount / ".measfs/stats.full").read_text()
    assert max(map(len, text.splitlines())) <= 100 and "\033" not in text + mount.messages()
    assert "calibrated" in text and "1.00 MiB" in text and "#" in text


def test_an_open_file_is_one_snapshot(lab):
    mount = lab.mount()
    with opened(mount / ".measfs/stats.json", os.O_RDONLY) as fd:
        text = os.read(fd, 1)
        os.statvfs(mount.path)
        while len(text) < 3000:
            text += os.read(fd, 1)
        while more := os.read(fd, 5000):
            text += more
    assert json.loads(text)["ops"]["statfs"]["count"] == 0
    run("cp", mount / ".measfs/stats.json", "copy")
    assert json.load(open("copy"))["ops"]["statfs"]["count"] == 1


def test_the_control_directory_is_out_of_the_way(lab, mount):
    (mount / "sub/.measfs").mkdir(parents=True)
    (mount / "sub/.measfs/stats").write_text("mine")
    run("rsync", "-a", f"{mount.path}/", "copy")
    assert run("find", "copy", "-type", "f").stdout == "copy/sub/.measfs/stats\n"
    for action in (lambda: os.rmdir(mount / ".measfs"),
                   lambda: os.rename(mount / ".measfs", mount / "x"),
                   lambda: os.rename(mount / "sub", mount / ".measfs"),
                   lambda: os.unlink(mount / ".measfs/stats"), (mount / ".measfs/new").touch,
                   lambda: os.link(mount / ".measfs/stats", mount / "x"),
                   lambda: (mount / ".measfs/stats").write_text("x"),
                   (mount / ".measfs/keys.json").read_text):
        with fails_with(errno.EPERM, errno.EACCES, errno.ENOENT):
            action()
    run("find", mount.path, "-mindepth", "1", "-delete")
    assert os.listdir(mount.path) == [] and mount.stats()["schema"] == 1
    assert (lab.source / ".measfs/keys.json").exists() == ("encrypt" in mount.options)


@pytest.mark.root
def test_open_control_files_are_limited_and_others_cannot_lock_the_owner_out(lab):
    def hog():
        resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
        fds = [os.open(mount / ".measfs/metrics", os.O_RDONLY) for _ in range(1024)]
        with fails_with(errno.ENFILE):
            os.open(mount / ".measfs/metrics", os.O_RDONLY)
        return len(fds)

    mount = lab.mount("allow_other,stats_public")
    with opened(mount / ".measfs/stats", os.O_RDONLY):
        assert as_user(NOBODY, hog) == 1024
    assert mount.stats()["schema"] == 1


def test_a_mount_can_end_while_its_statistics_are_open(lab):
    """The kernel then sends no release, and a sanitized daemon would report the leak."""
    mount = lab.mount()
    with open(mount / ".measfs/stats.json") as stats:
        assert stats.read(1) == "{"
        mount.process.terminate()
        mount.reap(0)
