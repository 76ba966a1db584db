"""What lies under the source, on real loop devices and against the kernel's own counters."""
import json
import os
from pathlib import Path

import pytest

from harness import GCM, KERNEL, NOBODY, data, kernel_has_events, measfs, opened, read_uncached, run

pytestmark = pytest.mark.root
on_tmpfs = pytest.mark.skipif(KERNEL < (6, 6), reason="the images are on tmpfs from Linux 6.6 on")

DIRECT = "cache=none,backing_direct"
MIB = 1 << 20


def device_of(path):
    device = os.stat(path).st_dev
    return Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()


def counters(path):
    columns = list(map(int, (device_of(path) / "stat").read_text().split()))
    return {"reads": columns[0], "read_bytes": columns[2] * 512, "writes": columns[4],
            "written_bytes": columns[6] * 512}


def traced(lab, options):
    if not kernel_has_events("block/block_getrq", "block/block_rq_issue"):
        pytest.skip("needs a kernel with the block layer's tracepoints")
    # Else ext4 reads its bitmaps some seconds after the mount, and the counters would have that.
    lab.filesystem("ext4", options="no_prefetch_block_bitmaps")
    mount = lab.mount(f"transport=auto,{options}")
    assert mount.stats()["below"]["block"] is not None, mount.stats()["below"]["block_note"]
    (mount / "f").write_bytes(data(4 * MIB))
    run("sync", "-f", lab.source)
    return mount


def read_pages(path, count, flags="iflag=direct"):
    run("dd", f"if={path}", "of=/dev/null", "bs=4k", f"count={count}", *flags.split())


@on_tmpfs
def test_stacked_loop_devices_are_named_everywhere(lab):
    lower = lab.filesystem("xfs", lab.directory("lower disk"))
    run("mkfs.ext4", "-q", lower / "image", "64m")
    run("mount", "-o", "loop", lower / "image", lab.source)
    names = ["ext4", device_of(lab.source).name, "xfs", device_of(lower).name, "tmpfs"]
    line = "{} on {} (loop device) on {} on {} (loop device) on {}".format(*names)
    mount = lab.mount()
    for stack in (mount.stats()["below"]["stack"],
                  json.loads(measfs("doctor", "source", "--json").stdout)["stack"]):
        assert [(layer["name"], layer["depth"]) for layer in stack] == list(zip(names, range(5)))
        assert stack[1]["detail"] == str(lower / "image")
    brief = ["--workload", "rand-read", "--size", "1m"]
    measfs("bench", *brief, "--target", "disk=source", "--variant", "native", "--runs", 2,
           "--duration", 0.02, "--out", "results")
    for text in (measfs("stats", "mnt").stdout, measfs("run", "mnt", "true").stdout,
                 measfs("doctor", "source").stdout, Path("results/report.html").read_text(),
                 measfs("compare", "--side=a=source", "--side=b=.", *brief,
                        "--seconds=0.05").stdout):
        assert line in " ".join(text.split())


@on_tmpfs
def test_btrfs_is_followed_to_its_device(lab):
    lab.filesystem("btrfs")
    stack = lab.mount().stats()["below"]["stack"]
    assert [layer["kind"] for layer in stack] == ["filesystem", "loop", "filesystem"]
    assert stack[1]["detail"] == str(lab.path / "btrfs.img")


def test_a_normal_user_gets_the_devices_counters(lab):
    lab.filesystem("ext4")
    (lab.source / "f").write_bytes(data(MIB))
    run("sync", "-f", lab.source)
    mount = lab.mount(f"transport=auto,{DIRECT}", user=NOBODY)
    as_nobody = {"user": NOBODY, "group": NOBODY, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    command = ["--", "/bin/dd", f"if={mount / 'f'}", "of=/dev/null", "bs=4k", "count=100"]
    below = json.loads(measfs("run", "mnt", "--json", *command, **as_nobody).stdout)["below"]
    assert below["block"] is None and below["split"]["queue_ns"] is None
    assert below["stack"][1]["device_wide"]["reads"] == 100
    text = " ".join(measfs("stats", "mnt", "--full", **as_nobody).stdout.split())
    assert "device-wide" in text and "could not be traced, because" in text


def test_block_requests_are_told_from_a_neighbours(lab):
    mount = traced(lab, DIRECT)
    mount.control("reset")
    before = counters(lab.source)
    read_pages(mount / "f", 600)
    read_pages(lab.source / "f", 200)
    report = mount.stats()
    own, others = (report["below"]["block"][owner] for owner in ("own", "unattributed"))
    after = counters(lab.source)
    assert own["requests"] == 600 and after["reads"] - before["reads"] == 800
    assert 200 <= others["requests"] <= 200 + after["writes"] - before["writes"]
    # A sample stands for up to 8 requests, so this is over five standard deviations.
    assert 250 < own["device"]["count"] < 950 and 0 < own["samples"] <= own["device"]["count"]
    assert own["queue"]["count"] == own["device"]["count"] == sum(own["device"]["buckets"])
    assert own["device"]["min_ns"] <= own["device"]["sum_ns"] / own["device"]["count"] <= own[
        "device"]["max_ns"]
    split = report["below"]["split"]
    backing_ns = sum(op["layers"]["backing"]["sum_ns"] for op in report["ops"].values())
    parts_ns = sum(ns for key, ns in split.items() if key.endswith("_ns") and ns)
    assert parts_ns == pytest.approx(backing_ns, abs=9)
    assert "not attributed" in measfs("stats", "mnt", "--full").stdout


def test_flushes_are_followed_and_a_run_counts_only_its_own(lab):
    mount = traced(lab, DIRECT)
    read_pages(mount / "f", 50)
    script = "for i in 1 2 3; do sleep 0.01; dd if=/dev/zero of=mnt/f count=1 bs=4k $0; done"
    below = json.loads(measfs("run", "mnt", "--json", "--", "sh", "-c", script,
                              "oflag=direct conv=notrunc,fdatasync").stdout)["below"]
    assert below["block"]["own"]["requests"] == 6 and below["block"]["own"]["samples"] >= 3
    assert below["stack"][1]["device_wide"]["reads"] == 0


def test_reads_from_the_page_cache_below_show_no_device(lab):
    mount = traced(lab, "cache=none")
    mount.control("reset")
    read_pages(mount / "f", 500, "")
    below = mount.stats()["below"]
    assert below["block"]["own"]["requests"] == below["stack"][1]["device_wide"]["reads"] == 0
    assert below["split"]["queue_ns"] == below["split"]["device_ns"] == 0
    assert below["split"]["filesystem_ns"] > 0
    mount.control("profile off")
    read_uncached(lab.source / "f")
    below = mount.stats()["below"]
    assert below["stack"][1]["device_wide"]["reads"] == below["block"]["own"]["requests"] == 0


@pytest.mark.parametrize("options, pages", [("", 1), (GCM, 2)])
def test_write_amplification_is_that_of_the_format(lab, options, pages):
    lab.filesystem("ext4")
    mount = lab.mount(f"{DIRECT},{options}")
    (mount / "f").write_bytes(data(4 * MIB))
    run("sync", "-f", lab.source)
    with opened(mount / "f") as fd:
        mount.control("reset")
        before = counters(lab.source)["written_bytes"]
        for block in range(2, 402, 4):
            os.pwrite(fd, data(4096), block << 12)
        written = mount.stats()["below"]["written"]
    assert (written["caller_bytes"], written["source_bytes"]) == (100 << 12, pages * 100 << 12)
    assert written["source_bytes"] <= written["device_bytes"]
    assert written["device_bytes"] <= counters(lab.source)["written_bytes"] - before
    text = " ".join(measfs("stats", "mnt", "--full").stdout.split())
    assert f"({pages}.00x) to the source" in text
