"""Recording and replaying."""
import errno
import json
import os
import random
import stat
import time
from pathlib import Path

import pytest

from harness import PROJECT, data, fails_with, measfs, opened, run


def shape(top):
    entries = {str(path.relative_to(top)): path.lstat() for path in top.rglob("*")}
    return {name: (stat.S_IFMT(found.st_mode), 0 if stat.S_ISDIR(found.st_mode) else found.st_size)
            for name, found in entries.items()}


def replay(lab, text, *flags, check=True):
    lab.file("trace", text.encode())
    return measfs("replay", "trace", "played", "--json", *flags, check=check)


def test_a_recorded_untar_replays_to_the_same_tree(lab, mount):
    tree = lab.directory("tree")
    run("cp", "-r", PROJECT / "fs", tree)
    (tree / "odd %20 name\n").write_bytes(data(300_001))
    os.link(tree / "odd %20 name\n", tree / "hard")
    os.symlink("../elsewhere", tree / "soft")
    os.mkfifo(tree / "fifo")
    run("tar", "-cf", "tree.tar", "-C", tree, ".")
    script = "tar -xf ../tree.tar && mv fs/ops moved && rm -r fs/store && cp hard copy && sync -f ."
    recorded = measfs("record", "mnt", "--out", "trace", "--", "sh", "-c", f"cd mnt && {script}")
    assert "dropped 0" in recorded.stderr
    measfs("replay", "trace", "played")
    assert shape(lab.path / "played") == shape(mount.path)


@pytest.mark.parametrize("steps", [
    ["write /d/f 0 4"], ["truncate /d/f 0"], ["unlink /d/f"], ["create /d/f 420", "write /d/f 0 4"],
    ["mkdir /d 493", "create /d/f 420", "write /d/f 0 4"], ["create /g 420", "rename /g /d/f 0"],
    ["rename /d /e 0", "write /e/f 0 4"], ["link /d/f /g", "write /g 0 4"],
    ["mkdir /n 493", "link /d/f /n/l", "rename /n /o 0", "write /o/l 0 4"],
    ["create /a 420", "link /d/f /l", "rename /a /l 2", "write /a 0 4"]], ids=str)
def test_a_replay_harms_no_file_that_was_there(lab, steps):
    text = "measfs trace 1\n" + "".join(f"0 1 {step}\n" for step in steps)
    lab.directory("played"), lab.directory("played/d")
    mine = lab.file("played/d/f", b"mine")
    refusal = replay(lab, text, check=False)
    assert refusal.returncode == 1 and "would overwrite or delete played/d" in refusal.stderr
    assert mine.read_bytes() == b"mine" and set(shape(lab.path / "played")) == {"d", "d/f"}


def test_only_the_user_makes_a_directory_scratch(lab):
    text = "measfs trace 1\n0 1 write /f 0 4\n"
    replay(lab, text)
    mine = lab.file("played/f", b"mine")
    assert replay(lab, text, check=False).returncode == 1 and mine.read_bytes() == b"mine"
    os.setxattr("played", "user.measfs.scratch", b"")
    assert json.loads(replay(lab, text).stdout)["failed"] == 0 and mine.read_bytes() != b"mine"


def test_a_late_close_may_bear_a_name_that_is_yet_to_be_made(lab):
    replay(lab, "measfs trace 1\n1 7 create /a 420\n2 0 close /b\n3 7 link /a /b\n")
    assert (lab.path / "played/b").samefile(lab.path / "played/a")


def test_what_was_there_before_the_recording_is_made_first(lab):
    (lab.source / "d/empty").mkdir(parents=True)
    (lab.source / "d/f").write_bytes(data(50_000))
    lab.mount("cache=none,profile=off")
    trace = measfs("record", "mnt", "--", "sh", "-c", "wc mnt/d/f; stat mnt/d/empty").stdout
    assert json.loads(replay(lab, trace).stdout)["read_bytes"] == 50_000
    assert shape(lab.path / "played") == shape(lab.source)


def test_what_a_trace_overwrote_is_there_to_be_overwritten(lab):
    (lab.source / "f").write_bytes(data(1 << 20))
    lab.mount()
    trace = measfs("record", "mnt", "--", "dd", "if=/dev/zero", "of=mnt/f", "bs=4k", "seek=100",
                   "count=1", "conv=notrunc").stdout
    replay(lab, trace)
    assert os.stat("played/f").st_size == 101 << 12 and any(Path("played/f").read_bytes()[:8])


def test_recording_is_exclusive_and_counts_what_it_drops(lab):
    mount = lab.mount("cache=none")
    deep = mount / ("/".join([" " * 250] * 15))
    deep.mkdir(parents=True)
    with opened(deep / "f", os.O_WRONLY | os.O_CREAT) as fd, \
            open(mount / ".measfs/trace", "rb", 0) as trace:
        with fails_with(errno.EBUSY):
            open(mount / ".measfs/trace")
        for _ in range(1000):
            os.write(fd, b"x")
        lines = (trace.readall() + trace.readall()).decode().splitlines()
    dropped = sum(int(line.split()[2]) for line in lines if line.startswith("# dropped"))
    assert dropped > 0 and dropped + sum(" write " in line for line in lines) == 1000


@pytest.mark.unmounted
def test_an_iolog_that_fio_wrote_replays_with_the_same_counts(lab):
    job = json.loads(run("fio", "--name=my job", "--size=4m", "--rw=randrw", "--bsrange=1k-64k",
                         "--fsync=20", "--write_iolog=iolog", f"--directory={lab.source}",
                         "--output-format=json").stdout)["jobs"][0]
    version_3 = (lab.path / "iolog").read_text()
    lines = [line.split(" ", 1)[1] for line in version_3.splitlines()[1:]]
    version_2 = "\n".join(["fio version 2 iolog", *lines])
    os.setxattr(lab.directory("played"), "user.measfs.scratch", b"")
    twice = json.loads(replay(lab, version_3 * 2).stdout)
    assert twice["operations"]["read"] == 2 * job["read"]["total_ios"]
    assert twice["recorded_seconds"] > 1.5e-6 * int(version_3.splitlines()[-1].split()[0])
    for text in (version_3, version_2, "\ufeff" + version_2.replace("\n", " \r\n\r\n")):
        played = json.loads(replay(lab, text).stdout)
        for action, key in (("read", "read_bytes"), ("write", "written_bytes")):
            assert played["operations"][action] == job[action]["total_ios"]
            assert played[key] == job[action]["io_bytes"]
        assert played["operations"]["fsync"] == version_3.count(" sync ") > 0


@pytest.mark.unmounted
def test_recorded_speed_waits(lab):
    for text in ("measfs trace 1\n5000000 1 mkdir /a 493\n5300000 1 rmdir /a",
                 "fio version 2 iolog\nf open\nf wait 300000 0\nf close"):
        started = time.monotonic()
        replay(lab, text, "--speed", "recorded")
        assert time.monotonic() - started >= 0.3


@pytest.mark.unmounted
def test_nothing_outside_the_directory_is_touched(lab):
    outside = lab.directory("outside")
    (outside / "f").write_text("mine")
    before = os.stat(outside / "f")
    steps = [f"symlink /d {outside}", f"symlink /f {outside}/f", "write /f 0 9", "truncate /f 0",
             "chmod /f 511", "create /d/new 420", "unlink /d/f", "rename /d/f /mine 0",
             "link /d/f /hard", "link /f /soft", "write /soft 0 9", "utime /f",
             f"create {outside}/new 420"]
    result = replay(lab, "measfs trace 1\n" + "".join(f"0 1 {step}\n" for step in steps),
                    check=False)
    assert result.returncode == 1 and "line 4 was the first to fail" in result.stderr
    assert os.listdir(outside) == ["f"] and os.stat(outside / "f") == before


@pytest.mark.unmounted
@pytest.mark.parametrize("text, cause", [
    ("", "line 1: the file is empty"), ("fio version 1 iolog", "line 1: expected"),
    ("measfs trace 1\n0 1 mkdir /a 493\n\n0 1 dance /a", "line 4: unknown operation dance"),
    ("measfs trace 1\n0 1 write /a 0", "line 2: the wrong number"),
    ("measfs trace 1\n0 1 write /a 0 -1", "line 2: not a number"),
    ("measfs trace 1\n0 1 unlink /a/%2e%2e/%2e%2e/b", "line 2: a path may not contain .."),
    ("measfs trace 1\n0 1 unlink /a%00", "line 2: a path has a bad"),
    ("fio version 2 iolog\n../f write 0 1", "line 2: a path may not contain .."),
    ("fio version 3 iolog\nf write 0 1", "line 2: expected microseconds"),
    ("fio version 2 iolog\nf read 1000000000000000 1", "it needs at least"),
    ("fio version 2 iolog\nf write 0 2147483648", "line 2: expected an offset and a length"),
    ("measfs trace 1\n0 1 stat " + "/d" * 1900, "line 2: a path may lie at most 512"),
    ("measfs trace 1\n" + "".join(f"0 1 stat /{i}{'/folders' * 500}\n" for i in range(99)),
     "line 35: its paths and their directories have more than 32"),
    ("measfs trace 1\n" + "x" * 40_000, "line 2: longer than")], ids=range(14))
def test_a_bad_trace_is_refused_before_anything_runs(lab, text, cause):
    lab.directory("played")
    result = replay(lab, text, check=False)
    assert result.returncode == 1 and f"trace: {cause}" in result.stderr
    assert os.listdir("played") == []


@pytest.mark.unmounted
def test_preparing_follows_renames_and_leaves_existing_files_alone(lab):
    (lab.directory("played") / "mine").write_text("mine")
    steps = ["read /mine 0 9000", "rename /a /b 0", "read /b 0 100", "statdir /d", "rename /d /e 0",
             "read /e/f 0 2000", "unlink /x", "mkdir /x 0", "create /x/y 0"]
    played = replay(lab, "measfs trace 1\n" + "".join(f"0 1 {step}\n" for step in steps))
    assert json.loads(played.stdout)["read_bytes"] == 2104
    assert (lab.path / "played/mine").read_text() == "mine"


def test_a_trace_is_not_written_into_its_own_mount(lab):
    (lab.mount() / "t").write_text("mine")
    assert "record itself" in measfs("record", "mnt", "--out", "mnt/t", check=False).stderr
    assert (lab.source / "t").read_text() == "mine"
    measfs("record", "mnt", "--out", lab.file("old", b"old"), "--", "true")
    assert (lab.path / "old").read_text().startswith("measfs trace 1")


@pytest.mark.parametrize("speed", ["full", "paced", "recorded"])
def test_concurrent_programs_replay_to_the_same_tree(lab, speed):
    mount = lab.mount("cache=none" if speed == "full" else "")
    script = """cd mnt; sqlite3 db 'create table t(v)'
        for writer in 1 2 3 4; do
            (echo .timeout 60000; yes 'insert into t values (randomblob(3000));' | head -8) |
                sqlite3 db &
            (mkdir $writer
             for i in 1 2 3; do cp db $writer/tmp && mv $writer/tmp $writer/$i; done
             mv $writer done$writer) &
        done; wait; rm -r done1"""
    measfs("record", "mnt", "--out", "trace", "--", "sh", "-c", script)
    played = json.loads(measfs("replay", "trace", "played", "--speed", speed, "--json").stdout)
    assert shape(lab.path / "played") == shape(mount.path) and played["streams"] > 8
    assert (played["behind"] is None) == (speed == "full")


@pytest.mark.unmounted
@pytest.mark.parametrize("seed", range(3))
def test_many_streams_end_as_one_would(lab, seed):
    """A random history is played for real as it is made, with more threads than streams."""
    chance, lines, model = random.Random(seed), [], lab.directory("model")
    while len(lines) < 5000:
        old, new = ("/".join(chance.choices("abc", k=chance.randint(1, 3))) for _ in range(2))
        number = chance.randrange(1, 9000)
        step, action = chance.choice([
            (f"mkdir /{old} 493", lambda: os.mkdir(model / old)),
            (f"rmdir /{old}", lambda: os.rmdir(model / old)),
            (f"create /{old} 420", lambda: open(model / old, "x").close()),
            (f"unlink /{old}", lambda: os.unlink(model / old)),
            (f"rename /{old} /{new} 0", lambda: os.rename(model / old, model / new)),
            (f"truncate /{old} {number}", lambda: os.truncate(model / old, number)),
            (f"write /{old} {number} 1", lambda: write_byte(model / old, number))])
        try:
            action()
        except OSError:
            continue
        lines.append(f"{len(lines)} {chance.randrange(4 ** (seed + 2))} {step}\n")
    replay(lab, "measfs trace 1\n" + "".join(lines))
    assert shape(lab.path / "played") == shape(model)


def write_byte(path, offset):
    with opened(path) as fd:
        os.pwrite(fd, b"x", offset)


def slow_mount(lab):
    """Each read takes 0.1 seconds, and any number can be under way."""
    profile = {"read_latency_us": 100_000, "channels": 16, "read_mb_s": 1000, "write_mb_s": 1000,
               "write_latency_us": 0}
    return lab.mount(f"cache=none,device={lab.file('slow.json', json.dumps(profile).encode())}",
                     at=lab.directory("played"))


def test_threads_overlap_and_lateness_is_reported(lab):
    slow_mount(lab)
    reads = [f"{i // 4} {i % 4} read /f{i % 4} {(3 - i // 4) << 20} 4096\n" for i in range(12)]
    played = json.loads(replay(lab, "measfs trace 1\n" + "".join(reads), "--speed=recorded").stdout)
    assert played["streams"] == played["most_at_once"] == 4
    assert played["behind"]["max_ns"] >= 0.19e9


def test_paced_keeps_the_pauses_however_slow_the_device_is(lab):
    slow_mount(lab)
    text = "measfs trace 1\n0 1 read /f 2000000 1\n150000 1 read /f 0 1"
    assert json.loads(replay(lab, text, "--speed=paced").stdout)["seconds"] >= 0.35


@pytest.mark.root
def test_room_is_judged_by_the_most_that_is_held_at_once(lab):
    lab.filesystem("tmpfs", lab.directory("played"), megabytes=8)
    made = [f"0 1 create /f{i} 420\n" + f"0 1 write /f{i} 0 {3 << 20}\n" * 2 for i in range(3)]
    refused = replay(lab, "measfs trace 1\n" + "".join(made), check=False)
    assert "needs at least 9.00 MiB" in refused.stderr and os.listdir("played") == []
    replay(lab, "measfs trace 1\n" + "".join(f"{made[i]}0 1 unlink /f{i}\n" for i in range(3)))
    os.setxattr("played", "user.measfs.scratch", b"")
    for _ in range(2):
        replay(lab, "measfs trace 1\n" + "".join(made[:2]))


@pytest.mark.parametrize("workload", ["trace=block.csv", "paced=block.csv"])
def test_a_trace_is_a_workload_for_cost(lab, workload):
    lab.file("block.csv",
             "".join(f"1,{'RW'[i % 2]},{i << 20},4096,{i}\n" for i in range(40)).encode())
    report = json.loads(measfs("cost", "source", "--workload", workload, "--seconds", 0.05,
                               "--json").stdout)
    encrypted = report["sides"][1]
    written = encrypted["stats"]["evidence"]["write"]["bytes"]
    assert written == report["comparisons"][0]["pairs"] * 20 << 12
    assert os.listdir("source") == []


def test_an_iolog_may_trim_gigabytes_and_sync_the_filesystem(lab):
    counts = json.loads(replay(lab, "fio version 2 iolog\nf write 0 8192\nf trim 4096 2147483648\n"
                                    "f syncfs 0 0\n").stdout)["operations"]
    content = (lab.path / "played/f").read_bytes()
    assert (counts["fallocate"], counts["fsync"]) == (1, 1)
    assert any(content[:4096]) and content[4096:] == bytes(4096)
