"""Conflict copies and merged copies of a source lose nothing and hide nothing."""
import json
import os
import re
import shutil

import pytest

import decoder
from harness import measfs, run, wait_until
from trees import LONG_NAME, hidden_mount, mount_of_kind, rotate

# As Dropbox, Nextcloud, Syncthing, OneDrive, rclone and iCloud name a copy of a file.
SUFFIXES = [" (Ann's conflicted copy 2027-01-02)", " (conflicted copy 2027-01-02 101500)",
            ".sync-conflict-20270102-101500-ABCDEFG", "-LAPTOP", ".conflict1", " 2"]


def stored(lab, name, source=None):
    return decoder.Source(source or lab.source,
                          keyfile=(lab.path / "key").read_bytes()).stored_path(name)


def texts_in(top):
    """Each file's name, with any tag of a conflict as "*", and its text."""
    return sorted((re.sub(r" \(conflict [0-9a-f]{8}\)$", "*", str(path.relative_to(top))),
                   path.read_text()) for path in top.rglob("*") if path.is_file())


def findings(*flags):
    report = json.loads(measfs("fsck", "source", "--keyfile", "key", "--json", *flags).stdout)
    return {found["path"]: found["message"] for found in report["findings"]}


@pytest.mark.parametrize("names, name", [("visible", "notes"), ("hidden", "notes"),
                                         ("hidden", LONG_NAME)], ids=["visible", "hidden", "long"])
@pytest.mark.parametrize("options", ["rw", "ro"])
def test_a_conflict_copy_shows_under_the_name_of_its_file(lab, names, name, options):
    mount = mount_of_kind(lab, names)
    for suffix in SUFFIXES:
        (mount / name).write_text(suffix)
        shutil.copy(stored(lab, name), f"{stored(lab, name)}{suffix}")
    (mount / name).write_text("")
    mount.unmount()
    mount = lab.mount(f"keyfile=key,{options}")
    # By name, before any listing has shown them.
    assert [(mount / (name + suffix)).read_text() for suffix in SUFFIXES] == SUFFIXES
    assert sorted(os.listdir(mount.path)) == sorted(name + suffix for suffix in ["", *SUFFIXES])
    assert measfs("cat", "source", name + " 2", "--keyfile", "key").stdout == " 2"
    if names == "hidden":
        assert f"a conflicting copy of {name};" in findings("-n")[name + " 2"]


@pytest.mark.parametrize("name", ["notes", LONG_NAME], ids=["short", "long"])
def test_a_conflict_copy_outlives_its_file_and_can_take_its_place(lab, name):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), (mount / "d" / name).write_text("theirs")
    path = stored(lab, f"d/{name}")
    mount.unmount()
    shutil.copy(path, f"{path} (copy)")
    mount.start()
    (mount / "d" / name).unlink()
    mount.remount()
    assert os.listdir(mount / "d") == [f"{name} (copy)"]
    os.rename(mount / "d" / f"{name} (copy)", mount / "d" / name)
    assert texts_in(mount.path) == [(f"d/{name}", "theirs")]
    shutil.rmtree(mount / "d")
    assert findings("-n") == {}


def test_a_conflict_copy_that_arrives_under_a_running_mount_shows(lab):
    mount = hidden_mount(lab)
    (mount / "f").write_text("text")
    assert not (mount / "f (copy)").exists()
    shutil.copy(stored(lab, "f"), f"{stored(lab, 'f')} (copy)")
    wait_until((mount / "f (copy)").exists, "the copy")


def test_copies_of_our_own_small_files_do_no_harm(lab):
    mount = hidden_mount(lab)
    (mount / LONG_NAME).write_text("text")
    path = stored(lab, LONG_NAME)
    shutil.copy(f"{path}.name", f"{path} (conflicted copy).name")
    shutil.copy(lab.source / "measfs.id", lab.source / "measfs (conflicted copy).id")
    assert os.listdir(mount.path) == [LONG_NAME] and len(findings("-n")) == 2


def merged(lab, change):
    """Changes two copies of a source, and merges the second into the first."""
    hidden_mount(lab).unmount()
    run("cp", "-a", "source", "second")
    for side, source in (("ours", lab.source), ("theirs", lab.path / "second")):
        mount = lab.mount("keyfile=key", source=source)
        change(mount.path, side)
        mount.unmount()
    run("cp", "-an", "second/.", "source", check=False)
    return lab.mount("keyfile=key")


def test_what_two_copies_have_made_all_shows_once_they_are_merged(lab):
    def change(top, side):
        (top / side).mkdir(), (top / side / "f").write_text(side)
        (top / f"{side} {LONG_NAME}"[:255]).write_text(side)

    mount = merged(lab, change)
    assert (mount / "theirs/f").read_text() == "theirs"
    assert [text for _, text in texts_in(mount.path)] == ["ours", "ours", "theirs", "theirs"]
    assert findings("-n") == {}


def test_a_directory_that_both_copies_have_made_has_the_files_of_both(lab):
    mount = hidden_mount(lab)
    (mount / "first").mkdir()
    mount.unmount()
    run("cp", "-a", "source", "second")
    for side, source in (("ours", lab.source), ("theirs", lab.path / "second")):
        mount = lab.mount("keyfile=key", source=source)
        (mount / "both").mkdir(), (mount / "both" / side).write_text(side)
        mount.unmount()
    run("rsync", "-a", "second/", "source/")
    assert texts_in(lab.mount("keyfile=key").path) == [("both/ours", "ours"),
                                                       ("both/theirs", "theirs")]


def give_both_one_name(top, side):
    (top / "f").write_text(side)


def test_of_two_files_with_one_name_the_second_gets_a_tag(lab):
    mount = merged(lab, give_both_one_name)
    (tagged,) = set(os.listdir(mount.path)) - {"f"}
    assert texts_in(mount.path) == [("f", "ours"), ("f*", "theirs")]
    assert "a conflicting copy of f;" in findings("-n")[tagged]
    mount.remount()
    assert (mount / tagged).read_text() == "theirs"
    (mount / "f").unlink()
    mount.remount()
    assert os.listdir(mount.path) == [tagged] and (mount / tagged).read_text() == "theirs"


@pytest.mark.parametrize("first", ["kept", "deleted", "deleted before an upgrade"])
def test_a_tag_may_make_a_name_too_long_for_a_new_file(lab, first):
    name = "n" * 255
    mount = merged(lab, lambda top, side: (top / name).write_text(side))
    (tagged,) = set(os.listdir(mount.path)) - {name}
    rotate(lab)
    if first != "kept":
        (mount / name).unlink()
    if first == "deleted before an upgrade":
        measfs("upgrade", "-r", mount.path)
        assert os.listdir(mount.path) == [name]
        tagged = name
    (mount / tagged).rename(mount / "short")
    mount.remount()
    assert texts_in(mount.path) == [(name, "ours")] * (first == "kept") + [("short", "theirs")]


def test_a_second_merge_does_not_hide_what_the_first_has_brought(lab):
    mount = merged(lab, give_both_one_name)
    (mount / "f").unlink(), (mount / "f").write_text("new")
    mount.unmount()
    run("cp", "-an", "second/.", "source", check=False)
    mount.start()
    assert texts_in(mount.path) == [("f", "new"), ("f*", "theirs"), ("f*", "theirs")]


def test_copies_keep_their_names_through_a_rotation(lab):
    mount = merged(lab, give_both_one_name)
    shutil.copy(stored(lab, "f"), f"{stored(lab, 'f')} (copy)")
    before = sorted(os.listdir(mount.path)), texts_in(mount.path)
    rotate(lab)
    assert "dropped" in measfs("upgrade", "-r", mount.path).stdout
    mount.remount()
    assert (sorted(os.listdir(mount.path)), texts_in(mount.path)) == before and len(before[0]) == 3


def test_a_change_from_a_copy_that_has_not_heard_of_a_rotation_shows(lab):
    mount = hidden_mount(lab)
    (mount / "f").write_text("theirs")
    old_path = stored(lab, "f")
    old_bytes = old_path.read_bytes()
    rotate(lab), measfs("upgrade", mount.path)
    (mount / "f").write_text("ours")
    old_path.write_bytes(old_bytes)
    assert texts_in(mount.path) == [("f", "ours"), ("f*", "theirs")]
    measfs("upgrade", "-r", mount.path)
    assert texts_in(mount.path) == [("f", "ours"), ("f*", "theirs")]


def test_repair_keeps_a_moved_entry_even_if_its_name_is_taken(lab):
    mount = hidden_mount(lab)
    for name in "ab":
        (mount / name).mkdir(), (mount / name / "f").write_text(name)
    mount.unmount()
    shutil.move(stored(lab, "a/f"), stored(lab, "b"))
    result = measfs("fsck", "source", "--keyfile", "key", check=False)
    assert result.returncode == 1 and "--repair keeps it here" in result.stdout
    assert findings("--repair") and findings() == {}
    assert texts_in(lab.mount("keyfile=key").path) == [("b/f", "b"), ("b/f*", "a")]


def test_a_conflict_is_settled_by_renaming_the_copy_over_the_file(lab):
    mount = merged(lab, give_both_one_name)
    (tagged,) = set(os.listdir(mount.path)) - {"f"}
    os.rename(mount / tagged, mount / "f")
    mount.remount()
    assert texts_in(mount.path) == [("f", "theirs")]


def test_a_tagged_file_keeps_its_name_when_it_is_saved(lab):
    mount = merged(lab, give_both_one_name)
    (tagged,) = set(os.listdir(mount.path)) - {"f"}
    run("sed", "-i", "s/theirs/saved/", mount / tagged)
    mount.remount()
    assert (mount / tagged).read_text() == "saved"


@pytest.mark.parametrize("place", ["{} (copy)", ".stversions"])
def test_the_copy_of_a_directory_keeps_the_long_target_of_its_link(lab, place):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), os.symlink("t" * 700, mount / "d/link")
    mount.unmount()
    path = stored(lab, "d")
    run("cp", "-a", path, lab.source / place.format(path.name))
    if place == ".stversions":
        shutil.rmtree(path)
    else:
        mount.start(), shutil.rmtree(mount / "d"), mount.unmount()
    findings("--repair")
    os.rename(lab.source / place.format(path.name), path)
    mount.start()
    assert os.readlink(mount / "d/link") == "t" * 700


def test_cat_reads_the_file_that_a_mount_shows_and_not_one_under_a_retired_key(lab):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), (mount / "d/f").write_text("stale")
    run("cp", "-a", stored(lab, "d"), "backup")
    shutil.rmtree(mount / "d")
    (mount / "d").mkdir(), (mount / "d/f").write_text("live")
    rotate(lab), measfs("upgrade", "-r", mount.path)
    mount.unmount()
    run("cp", "-af", "backup/.", stored(lab, "d"))
    assert measfs("cat", "source", "d/f", "--keyfile", "key").stdout == "live"


def test_the_link_that_a_killed_upgrade_leaves_is_not_set_aside_as_anothers(lab):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), (mount / "d/link").symlink_to("target")
    os.symlink(os.readlink(stored(lab, "d/link")), stored(lab, "d") / ".measfs.link")
    assert findings("-n") == {} and os.readlink(mount / "d/link") == "target"
    shutil.rmtree(mount / "d")
    rotate(lab)
    assert "dropped" in measfs("upgrade", "-r", mount.path).stdout
