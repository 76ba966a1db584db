"""A source that hides names."""
import errno
import json
import os
import random
import shutil

import pytest

import decoder
import harness
from faults import KILL, Faults, crashes
from harness import (NOBODY, PROJECT, SWITCH, XTS, as_user, data, fails_with, flip_bit,
                     is_encrypted, measfs, mount_measfs, opened, paths_under, rename2, run,
                     set_switch)
from trees import LONG_NAME, SECRET, decoded, hidden_mount, plant, seen_in

EXCHANGE = 2


def reader(lab, source=None):
    return decoder.Source(source or lab.source, keyfile=data(32))


def fsck(*flags):
    result = measfs("fsck", "source", "--keyfile", "key", "--json", *flags, check=False)
    report = json.loads(result.stdout)
    return result.returncode, report["strays"], {
        found["path"]: found["damaged"] for found in report["findings"]}


@pytest.fixture
def planted(lab):
    """The mount, and what is seen of the same tree in a bare directory."""
    mount = hidden_mount(lab)
    plant(mount.path), plant(lab.directory("native"))
    return mount, seen_in(lab.path / "native")


@pytest.mark.parametrize("options", ["cache=auto", f"{XTS},cache=none", "cache=writeback"])
def test_a_tree_reads_back_and_the_decoder_agrees(lab, options):
    mount = hidden_mount(lab, options)
    plant(mount.path), plant(lab.directory("native"))
    expected = seen_in(lab.path / "native")
    assert seen_in(mount.path) == expected
    mount.remount()
    assert seen_in(mount.path) == decoded(reader(lab)) == expected
    mount.unmount()
    assert fsck() == (0, 0, {})


def test_an_archive_of_the_source_gives_nothing_away(lab, planted):
    archive = run("tar", "--xattrs", "-cf", "-", "source", text=False).stdout
    assert b"measfs.id" in archive and SECRET.encode() not in archive
    assert SECRET.encode() in run("tar", "-cf", "-", "mnt", text=False).stdout


def test_equal_names_and_targets_look_different(lab):
    mount = hidden_mount(lab)
    for number in range(3):
        (mount / "current").mkdir()
        os.symlink("target", mount / "current/name")
        os.rename(mount / "current", mount / f"old {number}")
    links = [reader(lab).stored_path(f"old {number}/name") for number in range(3)]
    assert len({link.name[13:] for link in links}) == len(set(map(os.readlink, links))) == 3


def test_renaming_a_directory_changes_one_stored_name(lab, planted):
    mount, _ = planted
    top = reader(lab).stored_path(f"{SECRET} directory")
    before = sorted(path.relative_to(top) for path in paths_under(top))
    os.rename(mount / f"{SECRET} directory", mount / f"{SECRET} empty")
    top = reader(lab).stored_path(f"{SECRET} empty")
    assert sorted(path.relative_to(top) for path in paths_under(top)) == before


@pytest.mark.parametrize("command", ["cp -r source/. copy", "rsync -a source/ copy",
                                     "tar -cf - -C source . | tar -xf - -C copy"])
def test_a_copy_opens_whole(lab, planted, command):
    lab.directory("copy")
    run("sh", "-c", command)
    copy = lab.mount("keyfile=key", source=lab.path / "copy", at=lab.directory("other"))
    assert seen_in(copy.path) == seen_in(lab.path / "native", with_attributes=False)


def test_no_stored_name_needs_letter_case(lab, planted):
    assert all(path.name == path.name.lower() and path.name.isascii()
               for path in paths_under(lab.source))


@pytest.mark.root
def test_it_works_on_a_source_that_ignores_case(lab):
    run("mkfs.ext4", "-q", "-b4096", "-Ocasefold", lab.file("image", bytes(16 << 20)))
    if run("mount", "-o", "loop", "image", lab.directory("disk"), check=False).returncode:
        pytest.skip("this kernel cannot ignore case")
    lab.source = lab.directory("disk/source")
    run("chattr", "+F", lab.source)
    mount = hidden_mount(lab)
    plant(mount.path), plant(lab.directory("native"))
    mount.remount()
    assert (lab.source / "MEASFS.ID").exists()
    assert seen_in(mount.path) == seen_in(lab.path / "native")


def test_random_changes_to_names_end_as_in_a_bare_directory(lab):
    def outcome(top, action, old, new):
        try:
            return action(top / old, top / new)
        except OSError as error:
            return error.errno

    def any_path():
        return "/".join(rng.choices(["a", "b", "l" * 129, LONG_NAME], k=rng.choice([1, 2, 2, 3])))

    rng, mount, native = random.Random(5), hidden_mount(lab), lab.directory("native")
    actions = [os.rename, os.rename, lambda old, new: rename2(old, new, EXCHANGE),
               lambda old, new: rename2(old, new, 1), lambda old, new: os.mkdir(new),
               lambda old, new: os.link(old, new, follow_symlinks=False),
               lambda old, new: os.rmdir(old), lambda old, new: os.unlink(old),
               lambda old, new: os.symlink("/nowhere", new),
               lambda old, new: new.write_text(old.name) and None]
    for _ in range(3000):
        change = rng.choice(actions), any_path(), any_path()
        assert outcome(mount.path, *change) == outcome(native, *change), change
    mount.remount()
    assert seen_in(mount.path) == seen_in(native) and len(seen_in(native)) > 10
    run("find", mount.path, "-mindepth", "1", "-delete")
    assert sorted(os.listdir(lab.source)) == [".measfs", "measfs.id"]


def test_limits_and_flags_are_those_of_other_filesystems(lab):
    mount = hidden_mount(lab)
    with fails_with(errno.ENAMETOOLONG):
        (mount / ("n" * 256)).touch()
    (mount / "f").touch()
    for code, flags in ((errno.ENODATA, os.XATTR_REPLACE), (0, 0), (errno.EEXIST, os.XATTR_CREATE)):
        try:
            assert os.setxattr(mount / "f", "user.a", b"value", flags) is None and not code
        except OSError as error:
            assert error.errno == code
    os.removexattr(mount / "f", "user.a")
    with fails_with(errno.ENODATA):
        os.removexattr(mount / "f", "user.a")
    assert os.listxattr(mount / "f") == [] and os.statvfs(mount.path).f_namemax == 255


@pytest.mark.root
def test_a_normal_user_is_not_held_up_by_modes(lab):
    def work():
        os.mkdir(mount / "d")
        (mount / "d/f").write_text("text")
        os.setxattr(mount / "d/f", "user.a", b"v" * 500)
        os.chmod(mount / "d/f", 0)
        names = os.listxattr(mount / "d/f")
        os.rename(mount / "d/f", mount / "d" / LONG_NAME)
        os.chmod(mount / "d", 0o400)
        assert os.listdir(mount / "d") == [LONG_NAME]
        os.chmod(mount / "d", 0o700)
        os.unlink(mount / "d" / LONG_NAME)
        os.chmod(mount / "d", 0)
        os.rmdir(mount / "d")
        return names, os.listdir(mount.path)

    mount = hidden_mount(lab, user=NOBODY)
    assert as_user(NOBODY, work) == (["user.a"], [])


def test_the_switch_reads_1_and_stays_on(lab, planted):
    mount, _ = planted
    for path in (mount.path, mount / SECRET):
        set_switch(path, True)
        with fails_with(errno.EPERM):
            set_switch(path, False)
        assert is_encrypted(path)
    os.removexattr(mount.path, SWITCH)
    assert is_encrypted(mount.path)
    mount.unmount()
    for command in (["require", "source", "off"], ["retire", "source"]):
        assert "hides names" in measfs(*command, "--keyfile", "key", check=False).stderr


def test_hiding_cannot_be_edited_out_of_the_key_store(lab):
    hidden_mount(lab).unmount()
    path = lab.source / ".measfs/keys.json"
    store = json.loads(path.read_text())
    assert store["version"] == 4
    path.write_text(json.dumps({**store, "version": 3, "hide_names": False}))
    assert "opens no key slot" in mount_measfs("source", "mnt", "-o", "keyfile=key",
                                               check=False).stderr


@pytest.mark.unmounted
def test_only_an_empty_directory_can_begin_to_hide_names(lab):
    lab.file("source/mine", b"")
    assert "needs an empty directory" in measfs("init", "source", "--hide-names",
                                                check=False).stderr
    assert measfs("init", "mnt", "--hide-names", "--selective", check=False).returncode == 2
    assert os.listdir(lab.source) == ["mine"] and os.listdir("mnt") == []


def test_nothing_is_served_that_was_not_written_here(lab):
    mount = hidden_mount(lab)
    (mount / "d").mkdir()
    for name in ("replaced", "wiped", "renamed", "moved", "d/sound", LONG_NAME):
        (mount / name).write_bytes(data(100))
    os.symlink("target", mount / "link")
    os.setxattr(mount / "d", "user.a", b"value")
    mount.unmount()
    stored = {name: reader(lab).stored_path(name) for name in reader(lab).listdir(".")}
    stored["replaced"].write_text("planted")
    with opened(stored["wiped"]) as fd:
        os.write(fd, bytes(128))
    forged = stored["renamed"].name[:30] + "a" * 34
    stored["renamed"].rename(lab.source / forged)
    stored["moved"].rename(stored["d"] / stored["moved"].name)
    os.chmod(f"{stored[LONG_NAME]}.name", 0o644), flip_bit(f"{stored[LONG_NAME]}.name", 3)
    stored["link"].unlink(), os.symlink("/etc/passwd", stored["link"])
    os.setxattr(stored["d"], os.listxattr(stored["d"])[0], bytes(40))
    os.setxattr(stored["d"], "user.planted", b"value")
    lab.file("source/planted", b"text")

    mount.start()
    assert sorted(os.listdir(mount.path)) == ["d", "link", "replaced", "wiped"]
    assert sorted(os.listdir(mount / "d")) == ["moved", "sound"] and os.listxattr(mount / "d") == []
    for attempt in ((mount / "replaced").read_bytes, (mount / "wiped").read_bytes,
                    lambda: (mount / "replaced").open("ab"), (mount / "link").readlink):
        with fails_with(errno.EIO):
            attempt()
    assert not (mount / "planted").exists()
    mount.unmount()
    assert fsck() == (1, 1, dict.fromkeys(["replaced", "wiped", forged, "d/moved", "link", "d",
                                           stored[LONG_NAME].name, "planted"], True))
    assert measfs("cat", "source", forged, "--keyfile", "key", text=False).stdout == data(100)
    assert fsck("--repair")[2]["d/moved"] is False and "d/moved" not in fsck()[2]
    assert reader(lab).read("d/moved") == data(100)


def test_a_file_that_a_power_cut_left_blank_takes_data_and_shows_none_from_below(lab):
    mount = hidden_mount(lab, "cache=none")
    for name in "fg":
        (mount / name).touch()
    paths = [reader(lab).stored_path(name) for name in "fg"]
    mount.unmount()
    paths[0].write_bytes(b""), paths[1].write_bytes(bytes(4097))
    mount.start()
    (mount / "f").write_text(SECRET)
    assert reader(lab).kind("f") == "gcm"
    with opened(mount / "g", os.O_RDONLY) as fd:
        assert os.pread(fd, 10, 0) == bytes(10)
        paths[1].write_text("planted")
        with fails_with(errno.EIO):
            os.pread(fd, 10, 0)


@pytest.mark.parametrize("remove", [os.rmdir, lambda path: os.rename(path.parent / "e", path)])
def test_strays_block_nothing_and_are_not_lost(lab, remove):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), (mount / "e").mkdir(), (mount / "d/f").write_text("text")
    stored = reader(lab).stored_path("d/f")
    (stored.parent / ".DS_Store").write_text("desktop"), (stored.parent / ".stfolder").mkdir()
    mount.unmount()
    assert fsck() == (0, 2, {"d/.DS_Store": False, "d/.stfolder": False})
    shutil.copy(stored, stored.parent / f"Copy of {stored.name}")
    mount.start()
    assert os.listdir(mount / "d") == ["f"]
    with fails_with(errno.ENOTEMPTY):
        remove(mount / "d")
    (mount / "d/f").unlink()
    remove(mount / "d")
    (copy,) = lab.source.glob(".measfs/strays/*/Copy of *")
    assert measfs("cat", "source", copy, "--keyfile", "key").stdout == "text"
    mount.unmount()
    assert fsck() == (0, 0, {str(copy.parent.relative_to(lab.source)): False})


@pytest.mark.parametrize("content", [None, b"", bytes(16), data(16), data(5000)])
def test_a_directory_does_without_the_file_of_its_id(lab, planted, content):
    mount, expected = planted
    mount.unmount()
    for path in (path for path in paths_under(lab.source) if path.name == "measfs.id"):
        path.unlink()
        if content is not None:
            path.write_bytes(content)
    mount.start()
    assert seen_in(mount.path) == expected
    (mount / "new").touch()
    assert len((lab.source / "measfs.id").read_bytes()) == 16
    assert decoded(reader(lab)) == {**expected, "new": ["file", b"", {}]}


CHANGES = {
    "create": lambda top: (top / "e" / LONG_NAME).touch(),
    "mkdir": lambda top: (top / "e/new").mkdir(),
    "symlink": lambda top: os.symlink("t" * 1000, top / "e/link"),
    "rename": lambda top: os.rename(top / "d" / LONG_NAME, top / "e" / ("r" * 200)),
    "replace": lambda top: os.rename(top / "f", top / "d" / LONG_NAME),
    "move a directory": lambda top: os.rename(top / "d", top / "used"),
    "link": lambda top: os.link(top / "f", top / "e" / LONG_NAME),
    "unlink": lambda top: os.unlink(top / "d" / LONG_NAME),
    "rmdir": lambda top: os.rmdir(top / "used")}


@pytest.mark.parametrize("change", CHANGES)
def test_a_killed_change_of_a_name_is_done_or_not_done(lab, change):
    def furnish(top):
        for name in ("d", "e", "used"):
            (top / name).mkdir(parents=True)
        (top / "used/gone").touch(), (top / "used/gone").unlink()
        (top / "f").write_text("f"), (top / "d" / LONG_NAME).write_text("long")

    def prepare():
        tops.append(mount / str(len(tops)))
        furnish(tops[-1])

    hidden_mount(lab).unmount()
    faults, tops, native = Faults(lab, "keyfile=key"), [], lab.path / "native"
    mount = faults.mount
    furnish(native)
    before = seen_in(native)
    CHANGES[change](native)
    for _ in crashes(faults, KILL, prepare, lambda: CHANGES[change](tops[-1])):
        mount.start()
        assert seen_in(tops[-1]) in (before, seen_in(native))
    assert len(tops) > 2 and seen_in(tops[-1]) == seen_in(native)
    mount.unmount()
    assert fsck("--repair")[2] in ({}, {".measfs/targets": False}) and fsck() == (0, 0, {})
    assert seen_in(lab.mount("keyfile=key") / tops[-1].name) == seen_in(native)


@pytest.mark.parametrize("is_short", [True, False])
def test_every_length_of_name_works_where_the_source_takes_only_short_ones(lab, is_short):
    """The second mount is of a copy that has been brought to a usual filesystem, or stays."""
    def mount_with_short_names():
        return lab.mount("keyfile=key", command=[harness.programs / "mount.faulty"],
                         env={"MEASFS_NAME_MAX": "143"})

    hidden_mount(lab).unmount()
    mount = mount_with_short_names()
    names = ["n" * length for length in range(1, os.statvfs(mount.path).f_namemax + 1)]
    for name in names:
        (mount / name).write_text(name)
    mount.unmount()
    assert max(map(len, os.listdir(lab.source))) <= 143 and reader(lab).listdir(".") == names
    mount = mount_with_short_names() if is_short else lab.mount("keyfile=key")
    assert [(mount / name).read_text() for name in names] == names == sorted(os.listdir(mount.path))
    for name in names:
        (mount / name).unlink()
    assert sorted(os.listdir(lab.source)) == [".measfs", "measfs.id"]


def long_targets(source):
    return list(source.glob(".measfs/targets/*"))


@pytest.mark.root
def test_a_long_target_belongs_to_its_caller_and_goes_with_its_link(lab):
    def churn():
        for name in "abc":
            os.symlink("t" * 4000, mount / name)
        os.link(mount / "a", mount / "twin", follow_symlinks=False)
        os.unlink(mount / "a"), os.unlink(mount / "b")
        os.symlink("short", mount / "d"), os.rename(mount / "d", mount / "c")

    mount = hidden_mount(lab, "allow_other")
    os.chmod(mount.path, 0o777)
    as_user(NOBODY, churn)
    assert [path.stat().st_uid for path in long_targets(lab.source)] == [NOBODY]
    assert os.readlink(mount / "twin") == "t" * 4000
    os.unlink(mount / "twin")
    assert not long_targets(lab.source)


def test_a_long_target_stays_while_a_copy_may_have_given_it_two_links(lab):
    mount = hidden_mount(lab)
    os.symlink("t" * 4000, mount / "a")
    os.link(mount / "a", mount / "b", follow_symlinks=False)
    mount.unmount()
    run("sh", "-c", "rsync -aX source/ copy/ && rm -r source && mv copy source")
    mount.start()
    os.unlink(mount / "a")
    mount.remount()
    assert os.readlink(mount / "b") == "t" * 4000
    mount.unmount()
    assert fsck("--repair") == (0, 0, {}) and long_targets(lab.source)
    mount.start(), os.unlink(mount / "b"), mount.unmount()
    assert fsck("--repair") == (0, 0, {".measfs/targets": False}) and not long_targets(lab.source)


def test_tools_show_real_names_and_count_them_as_crypto(lab):
    mount = hidden_mount(lab)
    with opened(mount / ".measfs/trace", os.O_RDONLY) as trace:
        (mount / "tax").mkdir()
        (mount / "tax/2025.txt").write_text("text")
        assert b"mkdir /tax" in (lines := os.read(trace, 9999)) and b"/tax/2025.txt" in lines
    assert "tax/2025.txt" in (mount / ".measfs/by.json").read_text()
    assert "tax/2025.txt" in measfs("status", "-r", mount.path).stdout
    assert mount.stats()["ops"]["mkdir"]["layers"]["crypto"]["count"] == 1


def test_one_command_restores_a_file(lab, planted):
    run("cp", "-r", "source", "backup")
    name = f"{SECRET} directory/{LONG_NAME}/{SECRET.ljust(129, 'x')}"
    shutil.copy(reader(lab).stored_path(name), "restored")
    for source, path in (("backup", name), ("backup", lab.path / "backup" / name),
                         ("source", "restored")):
        assert measfs("cat", source, path, "--keyfile", "key").stdout == SECRET * 129 * 9
    refusal = measfs("cat", "source", f"native/{name}", "--keyfile", "key", check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "") and "its keys" in refusal.stderr


def test_a_stored_source_of_key_store_version_4_opens_whole(lab):
    fixture = PROJECT / "tests/fixtures/keys-4"
    run("tar", "--xattrs", "--no-same-owner", "-xzf", fixture / "source.tar.gz", "-C", lab.source)
    for top in (lab.directory("native") / "before", lab.path / "native/after"):
        top.mkdir()
        plant(top)
    expected, keyfile = seen_in(lab.path / "native"), fixture / "keyfile"
    assert decoded(decoder.Source(lab.source, keyfile=keyfile.read_bytes())) == expected
    mount = lab.mount(f"keyfile={keyfile}")
    assert seen_in(mount.path) == expected
    assert "dropped the old key" in measfs("upgrade", "-r", mount.path).stdout
    mount.remount()
    assert seen_in(mount.path) == expected
