"""measfs run and measfs stats: the statistics of a stretch of time, with no reset."""
import json
import os
import signal
import subprocess
import time

import pytest

import harness
from harness import NOBODY, data, measfs, mounts_under, opened, wait_until

WRITE = ["dd", "if=/dev/zero", "bs=4k", "count=300", "status=none"]


def start(*arguments, **options):
    return subprocess.Popen([harness.programs / "measfs", *map(str, arguments)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def test_run_reports_its_command_alone_and_resets_nothing(lab):
    mount = lab.mount("encrypt,cache=none")
    (mount / "d").mkdir()
    (mount / "earlier").write_bytes(data(5000))
    before = mount.stats()["ops"]["write"]
    report = json.loads(measfs("run", "mnt/d", "--json", "--", *WRITE, "of=mnt/f").stdout)
    write, after = report["ops"]["write"], mount.stats()["ops"]["write"]
    assert (write["count"], write["bytes"], report["ops"]["mkdir"]["count"]) == (300, 300 << 12, 0)
    for name, layer in write["layers"].items():
        assert layer["sum_ns"] == after["layers"][name]["sum_ns"] - before["layers"][name]["sum_ns"]
        assert layer["min_ns"] <= layer["p50_ns"] <= layer["p99_ns"] <= layer["max_ns"]
    assert after["count"] == before["count"] + 300


def test_a_window_from_the_reset_has_the_mounts_own_evidence(lab):
    mount = lab.mount("encrypt,cache=none,backing_direct,device=sata-ssd")
    (mount / "f").write_bytes(data(1 << 20))
    # A gap of under 20 ms after that write would count as time spent on the next one.
    time.sleep(0.05)
    mount.control("reset")
    report = json.loads(measfs("run", "mnt", "--json", "--", *WRITE, "conv=notrunc",
                               "of=mnt/f").stdout)
    own = mount.stats()
    assert report["evidence"]["write"] == pytest.approx(own["evidence"]["write"])
    # Only run knows how long the command worked outside the mount, which no cipher changes.
    share_in_mount = report["evidence"]["active_s"] / report["evidence"]["command_s"]
    assert report["verdict"]["write"]["cost"] == pytest.approx(
        own["verdict"]["write"]["cost"] * share_in_mount, rel=0.1)
    assert report["device"] == own["device"]
    text = measfs("run", "mnt", "--", *WRITE, "of=mnt/f").stdout
    assert "modelled sata-ssd" in text and "\nwrite " in text and "\nstack " not in text
    assert "\nstack " in measfs("run", "mnt", "--full", "--", *WRITE, "of=mnt/f").stdout


@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137),
    (["no-such-program"], 127), (["/"], 126)])
def test_run_passes_on_the_status(lab, command, status):
    lab.mount()
    result = measfs("run", "mnt", "--", *command, check=False)
    assert result.returncode == status and "has cost nothing" in result.stdout


def test_run_leaves_the_streams_to_its_command(lab):
    lab.mount()
    lab.file("report", b"old" * 100_000)
    result = measfs("run", "mnt", "--json", "--out", "report", "--", "cat", "-n", input="line\n")
    assert result.stdout.split() == ["1", "line"]
    assert json.loads((lab.path / "report").read_text())["schema"] == 1


def test_run_says_when_someone_reset_meanwhile(lab):
    lab.mount()
    result = measfs("run", "mnt", "--json", "--", "sh", "-c",
                    "mkdir mnt/a; echo reset >mnt/.measfs/control; mkdir mnt/b")
    assert "reset" in result.stderr and json.loads(result.stdout)["ops"]["mkdir"]["count"] == 1


def test_run_mounts_a_plain_directory_for_the_duration(lab):
    directory = lab.directory("my, files")
    result = measfs("run", ".", "--options", "encrypt", "--json", "--", *WRITE, "of=f",
                    cwd=directory)
    assert json.loads(result.stdout)["ops"]["write"]["layers"]["crypto"]["count"] == 300
    assert "backup" in result.stderr and mounts_under(lab.path) == []
    assert lab.decoder(directory).read("f") == bytes(300 << 12)


@pytest.mark.parametrize("number, whole_group", [(signal.SIGTERM, False), (signal.SIGINT, True)])
def test_an_interrupted_run_still_reports_and_unmounts(lab, number, whole_group):
    with start("run", "--mount", "source", "--", "sh", "-c", "touch source/ready; exec sleep 60",
               start_new_session=True,
               preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until((lab.source / "ready").exists, "the command")
        (os.killpg if whole_group else os.kill)(process.pid, number)
        assert "create" in process.communicate(timeout=30)[0]
    assert process.returncode == 128 + number and mounts_under(lab.path) == []


@pytest.mark.parametrize("arguments, cause", [
    (["missing"], "No such file"), (["plain", "--options", "cache=big"], "cache=big"),
    (["mnt", "--options", "encrypt"], "mounted already"), (["mnt", "--control", "x"], "--control"),
    (["mnt", "--out", "missing/report"], "No such file"), (["source"], "give --mount"),
    (["/", "--mount"], "seen by nobody")])
def test_run_starts_nothing_that_it_cannot_measure(lab, arguments, cause):
    lab.mount()
    lab.directory("plain")
    result = measfs("run", *arguments, "--", "touch", "ran", check=False)
    assert result.returncode == 1 and cause in result.stderr and not os.path.exists("ran")


def test_stats_prints_a_snapshot(lab):
    lab.mount("control=other")
    assert measfs("stats", "mnt", "--control", "other").stdout.startswith("Encryption")
    assert json.loads(measfs("stats", "mnt", "--control", "other", "--json").stdout)["schema"] == 1
    assert "not in a measfs mount" in measfs("stats", "source", check=False).stderr


def test_stats_lines_cover_all_the_time_once(lab):
    mount = lab.mount("cache=none")
    counts = []
    with start("stats", "mnt", "0.1", "--json") as process, \
            opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        for _ in range(4):
            for _ in range(50):
                os.write(fd, b"x")
            counts.append(json.loads(process.stdout.readline())["ops"]["write"]["count"])
        while sum(counts) < 200:
            counts.append(json.loads(process.stdout.readline())["ops"]["write"]["count"])
        process.terminate()
    assert sum(counts) == 200


def test_stats_lines_have_a_word_for_each_column(lab):
    mount = lab.mount("encrypt,device=nvme")
    (mount / "f").write_bytes(data(4 << 20))
    note, head, *rows = measfs("stats", "mnt", "0.1", "3").stdout.splitlines()
    assert "modelled nvme" in note and len(rows) == 3 and max(map(len, [head, *rows])) <= 110
    first, _, last = (dict(zip(head.split(), row.split(), strict=True)) for row in rows)
    assert float(first["wMiB/s"]) > 0 and (last["wMiB/s"], last["crypto"]) == ("0.0", "unused")


def test_stats_follows_a_reset_and_ends_with_the_mount(lab):
    mount = lab.mount()
    with start("stats", "mnt", "0.1") as process:
        process.stdout.readline()
        mount.control("reset")
        assert any("were reset" in line for line in process.stdout)
        mount.unmount()
        assert "is gone" in process.communicate(timeout=30)[1] and process.returncode == 1


@pytest.mark.root
def test_others_need_stats_public(lab):
    as_nobody = {"user": NOBODY, "check": False, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    mount = lab.mount("allow_other")
    assert "stats_public" in measfs("stats", "mnt", **as_nobody).stderr
    mount.unmount()
    lab.mount("allow_other,stats_public")
    assert measfs("stats", "mnt", "0.1", "2", **as_nobody).returncode == 0
    assert "measfs_info" in harness.as_user(NOBODY, (mount / ".measfs/metrics").read_text)


@pytest.mark.root
def test_a_directory_that_is_a_mount_point_itself_stays_mounted(lab):
    lab.filesystem("tmpfs")
    lab.file("source/mine", b"kept")
    measfs("run", "--mount", "source", "--", "cat", "source/mine")
    assert mounts_under(lab.source) == [str(lab.source)] and os.listdir(lab.source) == ["mine"]
