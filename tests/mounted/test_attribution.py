"""Requests credited to files, directories, processes and users, and on a timeline."""
import json
import os
import pwd
import shutil
import subprocess
import sys

import pytest

import harness
from harness import GCM, NOBODY, as_user, data, measfs, opened, run


def ranking(subject, *command):
    words = ["run", "mnt", "--by", subject, "--json", "--", *command] if command else [
        "stats", "mnt", "--by", subject, "--json"]
    report = json.loads(measfs(*words).stdout)
    return {entry["name"]: entry for entry in report["by"]}, report


def test_two_processes_on_two_files_have_their_order_and_shares(lab, options):
    (lab.mount(options) / "d").mkdir()
    for name in ("heavy", "light"):
        shutil.copy(shutil.which("dd"), name)
    run("sh", "-c", "./heavy if=/dev/zero of=mnt/d/big bs=4k count=900 oflag=direct & "
                    "./light if=/dev/zero of=mnt/small bs=4k count=100 oflag=direct; wait")
    for subject, names in (("file", ["d/big", "small"]), ("dir", ["d", "."]),
                           ("process", ["heavy", "light"])):
        entries, report = ranking(subject)
        assert [entries[name]["bytes"] for name in names] == [900 << 12, 100 << 12]
        assert entries[names[0]]["count"] >= 900 and report["by_error_ns"] == 0
        times = [entry["total_ns"] for entry in report["by"]]
        assert times == sorted(times, reverse=True) and sum(times) == report["by_all"]["total_ns"]


def test_the_rankings_add_up_to_the_operations(lab):
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(1 << 20))
    with opened(mount / "f") as fd:
        mount.control("reset")
        for block in range(2, 200, 4):
            os.pwrite(fd, data(4096), block << 12)
        entries, report = ranking("file")
    ops = report["ops"].values()
    for layer in ("total", "fuse", "crypto", "backing", "daemon"):
        assert sum(entry["layer_ns"][layer] for entry in entries.values()) == sum(
            op["layers"][layer]["sum_ns"] for op in ops)
    assert entries["f"]["extra_reads"] == 50 and entries["f"]["extra_ns"] > 0
    assert entries["f"]["backing_bytes"] == report["ops"]["write"]["backing_bytes"]


def test_write_back_is_credited_to_its_file(lab):
    mount = lab.mount("cache=writeback")
    (mount / "f").write_bytes(data(1 << 20))
    assert ranking("file")[0]["f"]["bytes"] == 1 << 20
    assert ranking("process")[0]["(write-back)"]["bytes"] == 1 << 20
    assert ranking("user")[0]["(kernel)"]["bytes"] == 1 << 20


def test_a_path_follows_renames_and_a_name_adds_up_its_files(lab):
    mount = lab.mount("cache=none")
    (mount / "d").mkdir()
    with opened(mount / "d/f", os.O_WRONLY | os.O_CREAT) as fd:
        os.write(fd, b"1")
        os.rename(mount / "d", mount / "e")
        os.write(fd, b"22")
        os.unlink(mount / "e/f")
        os.write(fd, b"4444")
    for _ in range(3):
        (mount / "journal").write_bytes(b"12345")
        os.unlink(mount / "journal")
    entries, _ = ranking("file")
    assert {name: entry["bytes"] for name, entry in entries.items() if entry["bytes"]} == {
        "d/f": 1, "e/f": 2, "(deleted)": 4, "journal": 15}


def test_a_process_is_known_by_its_program_and_not_by_its_shell_or_thread(lab):
    lab.mount("cache=none")
    script = ("import ctypes, threading\n"
              "def write():\n"
              "    ctypes.CDLL(None).prctl(15, b'worker')\n"
              "    open('mnt/g', 'wb', 0).write(bytes(5))\n"
              "threading.Thread(target=write).start()")
    os.symlink(sys.executable, "threaded")
    entries, _ = ranking("process", "sh", "-c",
                         'head -c 7 /dev/zero > mnt/f; ./threaded -c "$0"', script)
    assert {name: entry["bytes"] for name, entry in entries.items() if entry["bytes"]} == {
        "head": 7, "threaded": 5}


def test_a_run_is_exact_after_the_table_has_overflowed(lab):
    mount = lab.mount("cache=none")
    for number in range(600):
        (mount / str(number)).write_bytes(b"x")
    entries, report = ranking("file")
    assert len(entries) == 256 and 0 < report["by_error_ns"] <= report["by_all"]["total_ns"] / 256
    assert "points too low" in measfs("stats", "mnt", "--by", "file").stdout
    entries, report = ranking("file", "cmp", "mnt/1", "mnt/2")
    assert report["by_error_ns"] == 0 and set(entries) <= {"1", "2", "599", "."}
    assert entries["1"]["bytes"] == entries["2"]["bytes"] == 1


def test_each_interval_has_its_own_ranking(lab):
    mount = lab.mount("cache=none")
    (mount / "early").write_bytes(b"12")
    with subprocess.Popen([harness.programs / "measfs", "stats", "mnt", "0.1", "--by", "file",
                           "--json"], stdout=subprocess.PIPE) as stats:
        def written():
            entries = json.loads(stats.stdout.readline())["by"]
            return {entry["name"]: entry["bytes"] for entry in entries if entry["bytes"]}

        assert written() == {"early": 2}
        (mount / "late").write_bytes(b"123")
        assert next(filter(None, iter(written, None))) == {"late": 3}
        stats.kill()


def test_names_stay_text(lab):
    mount = lab.mount()
    deep = mount / "/".join(["d" * 200] * 5)
    deep.mkdir(parents=True)
    (deep / "end").write_bytes(b"1")
    with open(bytes(mount.path) + b"/\x1b[2J\xff\n", "wb") as file:
        file.write(b"12")
    entries, _ = ranking("file")
    assert entries["\\x1b[2J\\xff\\x0a"]["bytes"] == 2
    assert entries[f".../{'d' * 200}/{'d' * 200}/end"]["bytes"] == 1
    assert "\x1b" not in measfs("stats", "mnt", "--by", "file").stdout
    assert measfs("stats", "mnt", "--by", "inode", check=False).returncode == 2


@pytest.mark.root
def test_users_are_named_and_only_the_owner_sees_the_rankings(lab):
    mount = lab.mount("allow_other,stats_public,cache=none")
    mount.path.chmod(0o777)
    as_user(NOBODY, lambda: (mount / "f").write_bytes(b"123"))
    entry = ranking("user")[0][pwd.getpwuid(NOBODY).pw_name]
    assert (entry["uid"], entry["bytes"]) == (NOBODY, 3)
    stranger = {"user": NOBODY, "check": False, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    assert measfs("stats", "mnt", **stranger).returncode == 0
    for command in (["stats", "mnt"], ["stats", "mnt", "1", "1"], ["run", "mnt", "true"]):
        refused = measfs(*command, "--by", "file", **stranger)
        assert (refused.returncode, refused.stdout) == (1, "") and "owner" in refused.stderr
    for name in ("by.json", "window", "times"):
        with pytest.raises(PermissionError):
            as_user(NOBODY, lambda: open(mount / ".measfs" / name).close())


def test_a_timeline_has_each_request_with_its_layers_inside_it(lab):
    mount = lab.mount(f"{GCM},cache=none")
    (mount / "f").write_bytes(data(1 << 20))
    mount.control("reset")
    timeline = json.loads(measfs("record", "mnt", "--format", "chrome", "--", "dd", "if=mnt/f",
                                 "of=/dev/null", "bs=4k", "count=100").stdout)
    slices = [event for event in timeline["traceEvents"] if event["ph"] == "X"]
    reads = [event for event in slices if event["name"] == "read"]
    assert {(read["args"]["path"], read["args"]["process"]) for read in reads} == {("f", "dd")}
    assert sorted(read["args"]["offset"] for read in reads) == list(range(0, 100 << 12, 4096))
    assert timeline["otherData"]["dropped"] == 0
    free_from = {}
    for event in slices:
        began, ended = round(event["ts"] * 1000), round((event["ts"] + event["dur"]) * 1000)
        if event["cat"] == "request":
            assert began >= free_from.get(event["tid"], 0)
            request, reached, free_from[event["tid"]] = event, began, ended
        else:
            assert reached <= began and ended <= free_from[event["tid"]]
            request.setdefault("drawn", []).append((event["name"], ended - began))
            reached = ended
    for layer in ("crypto", "backing"):
        drawn = sum(ns for read in reads for name, ns in read["drawn"] if name == layer)
        assert drawn == pytest.approx(mount.stats()["ops"]["read"]["layers"][layer]["sum_ns"],
                                      abs=500)
    (second,) = (read for read in reads if read["args"]["offset"] == 4096)
    assert [name for name, _ in second["drawn"]] == ["fuse", "backing", "crypto", "fuse"]


@pytest.mark.heavy
def test_a_timeline_is_bounded_and_needs_profiling(lab):
    mount = lab.mount("cache=none")
    recorded = measfs("record", "mnt", "--format", "chrome", "--", "dd", "if=/dev/zero",
                      "of=mnt/f", "bs=1", "count=60000")
    assert recorded.stdout.count('"cat":"request"') == 50_000 and "first 50000" in recorded.stderr
    assert '"cut_short":true' in recorded.stdout and (mount / "f").stat().st_size == 60_000
    mount.control("profile off")
    assert "profiling is off" in measfs("record", "mnt", "--format", "chrome", check=False).stderr
