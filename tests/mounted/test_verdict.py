"""Layers, device models, the verdict and predictions on real mounts."""
import errno
import json
import os
import time

import pytest

import harness
from faults import Faults
from harness import (GCM, NOBODY, XTS, as_user, data, fails_with, measfs, mount_measfs, opened,
                     run, wait_until)
from work import SLOW, read_blocks

LAYERS = ["fuse", "crypto", "backing", "daemon"]
DELAY_NS = 5_000_000  # as in tests/faults.c


@pytest.fixture
def slow_run(lab):
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(2 << 20))
    mount.control(f"device {lab.file('slow.json', json.dumps(SLOW).encode())}")
    read_blocks(mount / "f", 64, 32768)
    return mount


@pytest.mark.parametrize("transport", ["calibrated", pytest.param("auto", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("layer, call", zip(LAYERS, ["reply", "gcm",
                                                     "pread64", "range_unlock"]))
def test_an_injected_delay_appears_in_its_layer_alone(lab, transport, layer, call):
    faults = Faults(lab, f"{GCM},cache=none,transport={transport}")
    mount = faults.mount
    (mount / "f").write_bytes(data(4096))
    with opened(mount / "f", os.O_RDONLY) as fd:
        mount.control("reset")
        started_ns = time.monotonic_ns()
        delayed_ns = faults.delaying(lambda: [os.pread(fd, 4096, 0) for _ in range(60)], call)
        layers = mount.stats()["ops"]["read"]["layers"]
        elapsed_ns = time.monotonic_ns() - started_ns
    # A busy machine adds time to some requests in any layer, but takes none from the fastest.
    assert [name for name in LAYERS if layers[name]["min_ns"] > DELAY_NS / 2] == [layer]
    # The 2% are for the daemon's clock, which is not ours.
    assert 0.98 * DELAY_NS < layers[layer]["min_ns"] < 1.5 * elapsed_ns / 60
    if layer != "fuse":  # which estimates one request from others, and so has no exact sum
        assert 0.98 * delayed_ns < layers[layer]["sum_ns"] < 1.02 * elapsed_ns


@pytest.mark.root
@pytest.mark.skipif(harness.KERNEL > (6, 12), reason="needs an older kernel; see ./dev kernels")
def test_the_kernel_samples_nothing_where_it_cannot_tell_requests_apart(lab):
    stats = lab.mount("transport=auto").stats()
    assert stats["transport"] == "calibrated" and stats["transport_detail"]["note"]
    result = harness.mount_measfs("source", lab.directory("mnt2"), "-o", "transport=kernel",
                                  check=False)
    assert result.returncode == 32 and stats["transport_detail"]["note"] in result.stderr


@pytest.mark.root
def test_the_kernel_samples_this_mount_only(lab):
    harness.needs_fuse_tracepoints()
    mount = lab.mount("transport=auto,cache=none")
    other = lab.mount("transport=auto,cache=none", at=lab.directory("mnt2"))
    assert mount.stats()["transport"] == "kernel", mount.stats()["transport_detail"]["note"]
    (lab.source / "f").write_bytes(data(4096))
    read_blocks(mount / "f", 5000, 1)
    sampled = mount.stats()["transport_detail"]["sampled"]
    assert 64 < sampled["samples"] < 500 and sampled["requests_covered"] > 4900
    assert sampled["request_ns"] > 0 and sampled["wake_ns"] > 0
    assert other.stats()["transport_detail"]["sampled"]["samples"] == 0
    assert "sampled in the kernel" in (mount / ".measfs/stats.full").read_text()


@pytest.mark.root
def test_without_privilege_the_transport_is_calibrated_and_says_why(lab):
    mount = lab.mount("transport=auto", user=NOBODY)
    stats = as_user(NOBODY, mount.stats)
    assert stats["transport"] == "calibrated" and stats["transport_detail"]["calibrated"]["cold_ns"]
    assert "calibrated, because" in as_user(NOBODY, (mount / ".measfs/stats.full").read_text)
    mount.unmount()
    result = mount_measfs("source", "mnt", "-o", "transport=kernel", user=NOBODY, check=False,
                          env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 32 and "transport=kernel: " in result.stderr
    assert harness.mounts_under(lab.path) == []


def test_a_slow_device_hides_crypto_and_is_labelled(slow_run):
    stats = slow_run.stats()
    verdict = stats["verdict"]
    assert (verdict["read"]["crypto"], verdict["bottleneck"]) == ("hidden", "backing")
    # Even a saturated device has to move the page that GCM adds to every 32.
    cost = verdict["read"]["cost"]
    assert cost > 0.9 / 33
    assert verdict["parts"]["format"] > verdict["parts"]["cipher"]
    assert verdict["read"]["bytes_per_s"] < 2.05e6 and verdict["write"]["crypto"] == "unused"
    assert (stats["device"]["name"], stats["device"]["modelled"]) == ("slow", True)
    for name in ("stats", "slow", "timeline.json"):
        assert "modelled" in (slow_run / ".measfs" / name).read_text()
    assert (slow_run / ".measfs/stats").read_text().startswith("Encryption")

    slow_run.control("device none")
    assert not slow_run.stats()["device"]["modelled"]
    assert slow_run.stats()["ops"]["read"]["count"] == 0


def test_whatif_reads_a_mount_or_a_saved_snapshot(slow_run):
    slow_run.control("profile off")
    run("cp", slow_run / ".measfs/stats.json", "saved.json")
    live, saved = (json.loads(measfs("whatif", origin, "--device", "nvme", "--json").stdout)
                   for origin in ("mnt", "saved.json"))
    for key, value in saved["verdict"]["read"].items():
        assert live["verdict"]["read"][key] == pytest.approx(value, rel=1e-3), key
    assert saved["verdict"]["read"]["bytes_per_s"] > saved["as_run"]["read"]["bytes_per_s"]
    assert saved["verdict"]["cost"] > 0 and saved["device"] == {"name": "nvme", "modelled": True}
    same = json.loads(measfs("whatif", "mnt", "--device", "slow.json", "--json").stdout)
    assert same["verdict"]["read"]["bytes_per_s"] == pytest.approx(2e6, rel=0.05)
    assert "not a measurement" in measfs("whatif", "mnt", "--cipher", "aes-256-xts").stdout


def test_whatif_encrypts_a_plain_run(lab):
    mount = lab.mount("cache=none")
    (mount / "f").write_bytes(data(2 << 20))
    mount.control(f"device {lab.file('slow.json', json.dumps(SLOW).encode())}")
    assert measfs("whatif", "mnt", "--cipher", "aes-256-gcm", check=False).returncode == 1
    read_blocks(mount / "f", 64, 32768)
    assert "add --cipher" in measfs("whatif", "mnt", "--device", "nvme").stdout
    gcm, xts = (json.loads(measfs("whatif", "mnt", "--cipher", f"aes-256-{mode}", "--json").stdout)
                for mode in ("gcm", "xts"))
    assert gcm["as_run"]["crypto"] == "unused" and gcm["verdict"]["crypto"] != "unused"
    # The device sets the pace, and only GCM gives it more to move.
    assert gcm["verdict"]["read"]["cost"] == pytest.approx(1 / 33, abs=0.005)
    assert xts["verdict"]["read"]["cost"] < 0.005


@pytest.mark.parametrize("options", ["", "backing_direct", f"backing_direct,{XTS}"])
@pytest.mark.parametrize("device", [[], ["--device", "hdd"]])
@pytest.mark.root
def test_whatif_does_not_take_overwrites_for_appends(lab, options, device):
    """GCM has to read before each of these, which costs most of a hard disk's throughput."""
    lab.filesystem("ext4")
    mount = lab.mount(f"cache=none,{options}")
    (mount / "f").write_bytes(data(24 << 20))
    mount.control("device hdd")
    run("dd", "if=/dev/zero", "of=mnt/f", "bs=64k", "count=384", "conv=notrunc,fsync")
    verdict = json.loads(measfs("whatif", "mnt", "--cipher", "aes-256-gcm", *device,
                                "--json").stdout)["verdict"]
    assert verdict["crypto"] != "hidden"
    if verdict["bottleneck"] == "backing":
        assert verdict["cost_range"][1] > 0.86 and "overwrite" in verdict["warnings"][-1]


@pytest.mark.parametrize("device", [[], ["--device", "hdd"]])
def test_a_source_as_slow_as_the_model_does_not_hide_overwrites(lab, device):
    mount = lab.mount("cache=none")
    (mount / "f").write_bytes(data(24 << 20))
    mount.control("device hdd")
    run("dd", "if=/dev/zero", "of=mnt/f", "bs=64k", "count=384", "conv=notrunc,fsync")
    stats = mount.stats()
    stats["evidence"]["active_s"] = 2
    stats["evidence"]["write"].update(active_s=2, callers_s=2, inside_s=1.95, backing_s=1.9,
                                      wait_s=0.01, sync_wait_s=0, stall_s=0)
    lab.file("slow.json", json.dumps(stats).encode())
    verdict = json.loads(measfs("whatif", "slow.json", "--cipher", "aes-256-gcm", *device,
                                "--json").stdout)["verdict"]
    assert verdict["bottleneck"] == "backing"
    assert verdict["cost_range"][1] > 0.86 and "overwrite" in verdict["warnings"][-1]


def test_closing_files_does_not_pass_for_a_second_caller(lab):
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(4096))
    mount.control("reset")
    for _ in range(100):
        (mount / "f").read_bytes()
        time.sleep(0.002)
    evidence = mount.stats()["evidence"]
    callers_s = sum(evidence[flow]["callers_s"] for flow in ("read", "write", "other"))
    assert 0.5 < callers_s / evidence["active_s"] < 1.2


def test_a_commands_own_time_counts_and_metadata_is_shown(lab):
    mount = lab.mount(GCM)
    script = "for i in $(seq 12); do for j in 1 2 3 4 5; do : > mnt/$i.$j; done; sleep 0.1; done"
    measfs("run", "mnt", "--json", "--out", "run.json", "--", "sh", "-c", script)
    stats = json.loads((lab.path / "run.json").read_text())
    evidence, verdict = stats["evidence"], stats["verdict"]
    assert evidence["command_s"] > 1.2 and evidence["paused_s"] > 1 and evidence["pauses"] >= 11
    assert verdict["cost"] < evidence["active_s"] / evidence["command_s"]
    assert evidence["other"]["creates"] == 60
    assert verdict["parts"] == pytest.approx(
        {"cipher": 0, "format": 0, "metadata": verdict["cost"]})
    for number in range(2000):
        (mount / str(number)).touch()
    text = (mount / ".measfs/stats.full").read_text()
    assert "plain files in measfs" in text and "\nmetadata " in text and "measfs cost" in text


def test_unused_inconclusive_and_served_by_memory(lab):
    mount = lab.mount("cache=none")
    (mount / "plain").write_bytes(data(1 << 20))
    read_blocks(mount / "plain", 256)
    verdict = mount.stats()["verdict"]
    assert (verdict["crypto"], verdict["cost"]) == ("unused", 0)
    assert any("page cache" in warning for warning in verdict["warnings"])
    harness.set_switch(mount / "plain", True)
    mount.control("reset")
    read_blocks(mount / "plain", 3)
    assert mount.stats()["verdict"]["crypto"] == "inconclusive"


def test_a_model_faster_than_the_source_is_warned_of(lab):
    fast = {**SLOW, "read_mb_s": 1e6, "read_latency_us": 0.01, "read_ahead_bytes": 0}
    mount = lab.mount(f"cache=none,device={lab.file('fast.json', json.dumps(fast).encode())}")
    (lab.source / "f").write_bytes(data(1 << 20))
    read_blocks(mount / "f", 256)
    assert "slower than the modelled" in mount.stats()["verdict"]["warnings"][0]


@pytest.mark.parametrize("change, cause", [
    ({"read_mb_s": "fast"}, '"read_mb_s" must be a number'), ({"read_mb_s": 0}, '"read_mb_s"'),
    ({"write_mb_s": None}, '"write_mb_s"'), ({"red_mb_s": 1}, '"red_mb_s" is not a field'),
    ({"channels": 1.5}, '"channels"'), ({"name": "\033[2J"}, '"name"'),
    ({"read_ahead_bytes": "4 pages"}, '"read_ahead_bytes"'),
    ({"seek_max_us": 5}, "capacity_bytes")])
def test_a_bad_profile_is_refused_by_file_and_field(lab, change, cause):
    path = lab.file("bad.json", json.dumps({**SLOW, **change}).encode())
    result = mount_measfs("source", "mnt", "-o", "device=bad.json", check=False)
    assert result.returncode == 32 and "bad.json: " in result.stderr and cause in result.stderr
    mount = lab.mount("device=hdd")
    with fails_with(errno.EINVAL):
        mount.control(f"device {path}")
    assert mount.stats()["device"]["name"] == "hdd" and cause in mount.messages()


def test_profiles_as_people_save_them(lab):
    mount = lab.mount()
    for size in ("4k", "4K", "4KiB", "4 kB", 4096):
        text = json.dumps({**SLOW, "read_ahead_bytes": size}, indent=1).replace("\n", "\r\n\r\n")
        mount.control(f"device {lab.file('saved.json', text.encode('utf-8-sig'))}")
        assert mount.stats()["device"]["profile"]["read_ahead_bytes"] == 4096


def test_a_bad_snapshot_is_refused_by_file_and_field(lab):
    stats = lab.mount().stats()
    stats["evidence"]["read"]["crypto_s"] = -1
    for content, cause in ((json.dumps(stats), '"evidence.read.crypto_s"'), ("{\n,", "line 2"),
                           ('{"schema": 2}', '"schema"'),
                           ('{"schema": 1}', '"evidence" is missing'),
                           ("[" * 100_000, "line 1"), (" " * (5 << 20), "longer than 4 MiB")):
        lab.file("bad.json", content.encode())
        result = measfs("whatif", "bad.json", "--device", "hdd", check=False)
        assert result.returncode == 1 and f"bad.json: {cause}" in result.stderr
    assert "not in a measfs" in measfs("whatif", "source", "--device", "hdd", check=False).stderr


def test_calibrate_makes_a_usable_profile_and_leaves_nothing(lab):
    profile = measfs("calibrate", "source", "--step-ms", "20").stdout
    assert os.listdir(lab.source) == []
    mount = lab.mount(f"device={lab.file('made.json', profile.encode())}")
    assert mount.stats()["device"]["profile"]["read_mb_s"] == json.loads(profile)["read_mb_s"]
    assert "No such file" in measfs("calibrate", "missing", check=False).stderr


def test_slow_names_the_request(lab):
    faults = Faults(lab, "cache=none")
    mount = faults.mount
    (mount / "d").mkdir()
    (mount / "d/\033name").write_bytes(data(10))
    faults.delaying(lambda: read_blocks(mount / "d/\033name", 1), "pread64")
    lines = (mount / ".measfs/slow").read_text().splitlines()
    assert [str(os.getpid()), "read", "/d/\\x1bname"] in [line.split()[-3:] for line in lines]
    for _ in range(100):
        os.statvfs(mount.path)
    assert len((mount / ".measfs/slow").read_text().splitlines()) == 2 + 32
    mount.control("reset")
    assert len((mount / ".measfs/slow").read_text().splitlines()) == 2


def test_the_timeline_adds_up_to_the_totals(lab):
    def timeline():
        return json.loads((mount / ".measfs/timeline.json").read_text())["intervals"]

    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(1 << 20))
    mount.control("reset")
    for size in (4096, 65536):
        read_blocks(mount / "f", 16, size)
        wait_until(lambda: timeline()[-1]["read"]["count"] == 0, "the interval to end")
    intervals = timeline()
    read = mount.stats()["ops"]["read"]
    assert sum(1 for interval in intervals if interval["read"]["count"]) >= 2
    assert all(a["end_s"] == b["start_s"] for a, b in zip(intervals, intervals[1:]))
    assert sum(interval["read"]["bytes"] for interval in intervals) == read["bytes"]
    assert sum(interval["read"]["layer_ns"]["crypto"]
               for interval in intervals) == read["layers"]["crypto"]["sum_ns"]
    assert (read["size_buckets"][12], read["size_buckets"][16]) == (16, 16)
    assert sum(read["in_flight_buckets"]) == 32 and mount.stats()["probe_ns"] > 0
