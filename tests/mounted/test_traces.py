"""Recording and replaying."""
import errno
import json
import os
import stat
import time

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
    ("fio version 2 iolog\nf read 1000000000000000 1", "it reads files of"),
    ("measfs trace 1\n" + "x" * 40_000, "line 2: longer than")], ids=range(11))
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
