"""The measfs command on trees, and its manners."""
import json
import os

import pytest

from harness import data, is_encrypted, measfs, mount_measfs

COMMANDS = ["init", "key", "key add", "key remove", "key list", "encrypt", "decrypt", "status",
            "fsck", "cat", "whatif", "calibrate", "bench", "report", "record", "replay", "run",
            "stats", "top", "diff", "doctor", "upgrade", "require", "retire", "lock", "unlock",
            "key rotate"]


def report(*arguments):
    return json.loads(measfs(*arguments, "--json").stdout)


@pytest.mark.unmounted
def test_everything_has_help_with_an_example(lab):
    texts = [measfs(*command.split(), "--help").stdout for command in ["", *COMMANDS]]
    for text in [*texts, mount_measfs("--help").stdout]:
        assert "Example:" in text and max(map(len, text.splitlines())) <= 100


@pytest.mark.unmounted
@pytest.mark.parametrize("call", [
    "", "bogus", "key", "key bogus", "fsck", "fsck a b", "status -x a", "init a --keyfile",
    "init a --keyfile k --passfile p", "key remove a first", "fsck a --control ..",
    "fsck a -n --repair", "bench", "replay a b --speed slow", "record a --duration x", "whatif a",
    "whatif a --cipher des", "calibrate a --step-ms 0", "run a", "stats a 0", "stats a nan",
    "stats a 1 0", "stats a 1,5", "top a x", "diff a", "doctor a b"])
def test_a_wrong_call_exits_with_2(lab, call):
    result = measfs(*call.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and "usage:" in result.stderr


def test_trees_convert_both_ways_and_again(lab):
    mount = lab.mount()
    (mount / "d/sub").mkdir(parents=True)
    (mount / "outside").write_text("text")
    for name in ("d/a", "d/sub/b"):
        (mount / name).write_bytes(data(5000))
    os.symlink("../outside", mount / "d/link")
    os.mkfifo(mount / "d/fifo")
    assert report("encrypt", mount / "d")["converted"] == 0 and is_encrypted(mount / "d")

    first = measfs("encrypt", "-r", "--progress", "--json", mount / "d")
    assert json.loads(first.stdout)["bytes"] == 10_000 and "100%  2/2 files" in first.stderr
    assert report("encrypt", "-r", mount / "d")["unchanged"] == 2
    status = report("status", "-r", "mnt")
    assert {entry["path"] for entry in status["entries"] if entry["encrypted"]} == {
        "mnt/d", "mnt/d/a", "mnt/d/sub", "mnt/d/sub/b"}
    assert str(lab.default_key()) in status["keys"][0]
    assert "encrypted   aes-256-gcm  mnt/d/a\nkey: default" in measfs("status", "mnt/d/a").stdout

    assert report("decrypt", "-r", mount.path)["converted"] == 2
    assert (lab.source / "d/sub/b").read_bytes() == data(5000) and not is_encrypted(mount / "d/sub")


def test_one_bad_path_does_not_stop_the_others(lab):
    mount = lab.mount()
    (mount / "f").touch()
    result = measfs("encrypt", "missing", "source/f", "mnt/f", check=False)
    assert result.returncode == 1 and is_encrypted(mount / "f")
    assert "missing: No such file" in result.stderr and "not in a measfs mount" in result.stderr
    assert os.listxattr("source/f") == []


def test_names_stay_text(lab):
    mount = lab.mount()
    for name in (b'\033[2J"\n', b"\xff"):
        open(b"mnt/" + name, "w").close()
    text = measfs("status", "-r", mount.path).stdout
    assert "\033" not in text and len(text.splitlines()) == 4
    assert {entry["path"] for entry in report("status", "-r", "mnt")["entries"]} == {
        "mnt", 'mnt/\033[2J"\n', "mnt/\\xff"}


def test_too_deep_a_tree_is_refused(lab):
    os.makedirs(lab.source / ("d/" * 520))
    result = measfs("fsck", "source", check=False)
    assert result.returncode == 1 and "512 directories deep" in result.stdout
    assert "damaged: 0" in result.stdout and "not checked: 1" in result.stdout


def test_names_that_differ_look_different_in_a_terminal(lab):
    mount = lab.mount()
    shown = {"a\u202eb": r"a\xe2\x80\xaeb", "a\u200bb": r"a\xe2\x80\x8bb", "a\033b": r"a\x1bb",
             r"a\x1bb": r"a\\x1bb", "\xe4b": "\xe4b"}
    for name in shown:
        (mount / name).touch()
    words = measfs("status", "-r", "mnt").stdout.split()
    assert {word[4:] for word in words if word.startswith("mnt/")} - {""} == set(shown.values())


@pytest.mark.unmounted
def test_the_overview_groups_every_command_and_says_where_to_start(lab):
    groups = [group.splitlines() for group in measfs("--help").stdout.split("\n\n")[1:-2]]
    assert "Start with cost" in groups[0][0] and groups[0][1].startswith("  cost ")
    assert all(len(group) <= 11 and not group[0].startswith(" ") for group in groups)
    listed = [line[2:13].strip() for group in groups for line in group[1:]]
    assert sorted(listed) == sorted({*COMMANDS, "cost", "compare", "trial"} - {"key"})
