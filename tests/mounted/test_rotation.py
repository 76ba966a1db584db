"""measfs key rotate, and the upgrade that follows it."""
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import decoder
from faults import KILL, Faults
from harness import (GCM, NOBODY, XTS, as_user, data, flip_bit, measfs, opened, paths_under, run,
                     wait_until)
from trees import SECRET, decoded, hidden_mount, plant, rotate, seen_in


def upgrade(*paths):
    return measfs("upgrade", "-r", *paths)


def refused_upgrade(*arguments):
    """Returns what it says."""
    result = measfs("upgrade", "-r", *arguments, check=False)
    assert result.returncode == 1 and "the old key stays" in result.stderr
    return result.stderr


def old_keys(lab):
    return len(json.loads((lab.source / ".measfs/keys.json").read_text()).get("old_keys", []))


def opened_by(lab, old_store):
    """How many names, targets, attributes and contents the first secret and that store open."""
    shutil.rmtree("thief", ignore_errors=True)
    run("cp", "-a", "source", "thief")
    (lab.path / "thief/.measfs/keys.json").write_text(old_store)
    thief = decoder.Source("thief", keyfile=data(32))
    return sum(map(thief.opens_stored, paths_under(lab.path / "thief")))


@pytest.fixture(params=["visible", "hidden"])
def planted(lab, request):
    if request.param == "hidden":
        mount = hidden_mount(lab)
    else:
        mount = lab.mount(f"{XTS},keyfile={lab.file('key', data(32))}")
    plant(mount.path)
    return mount


def times_in(top, upgraded=None):
    """As they were before the upgrade of the files for which `upgraded` is true."""
    def time_of(path):
        has_moved = upgraded and not path.is_symlink() and path.is_file() and upgraded(path)
        return path.lstat().st_mtime_ns - bool(has_moved) * 10**9

    return {path: (time_of(path), path.lstat().st_mode) for path in paths_under(top)}


@pytest.mark.parametrize("is_mounted", [True, False])
def test_the_old_secret_opens_nothing_new_and_after_an_upgrade_nothing(lab, planted, is_mounted):
    mount, old_store = planted, (lab.source / ".measfs/keys.json").read_text()
    exposed = opened_by(lab, old_store)
    if not is_mounted:
        mount.unmount()
    assert "removed slot 0" in rotate(lab).stdout
    if not is_mounted:
        mount.start()
    (mount / "later").mkdir()
    plant(mount / "later")
    assert opened_by(lab, old_store) == exposed > 10
    expected, times = seen_in(mount.path), times_in(mount.path)
    assert decoded(decoder.Source(lab.source, keyfile=data(32, 1))) == expected
    assert "under an old key" in measfs("status", "-r", mount.path).stdout

    assert "dropped the old key" in upgrade(mount.path).stdout
    assert opened_by(lab, old_store) == old_keys(lab) == 0 and seen_in(mount.path) == expected
    assert "old key" not in measfs("status", "-r", mount.path).stdout + upgrade(mount.path).stdout
    mount.remount()
    assert seen_in(mount.path) == expected
    assert times_in(mount.path, lambda path: "later" not in path.parts) == times
    mount.unmount()
    measfs("fsck", "source", "--keyfile", "key")


def test_names_and_attributes_under_several_keys_behave_as_one(lab):
    mount, native = hidden_mount(lab), lab.directory("native")
    for generation in (1, 2, 3):
        for top in (mount.path, native):
            (top / f"kept {generation}").write_text("kept")
            (top / "replaced").write_text(str(generation))
            os.rename(top / "replaced", top / "target")
            os.setxattr(top, "user.changed", bytes([generation]),
                        os.XATTR_REPLACE if generation > 1 else 0)
            os.setxattr(top, f"user.{generation}", b"")
        rotate(lab, generation)
    for top in (mount.path, native):
        os.unlink(top / "kept 1"), os.removexattr(top, "user.1")
        with pytest.raises(FileExistsError):
            os.setxattr(top, "user.2", b"", os.XATTR_CREATE)
    mount.remount()
    with pytest.raises(FileExistsError):
        os.mkdir(mount / "kept 2")
    assert seen_in(mount.path) == seen_in(native) and old_keys(lab) == 3
    upgrade(mount.path)
    assert seen_in(mount.path) == seen_in(native) and old_keys(lab) == 0


def test_a_name_that_a_power_cut_left_under_both_keys_counts_once(lab):
    def stored(generation):
        reader = decoder.Source(lab.source, keyfile=data(32, generation))
        return [reader.stored_path(name) for name in ("deleted", "kept", "other")]

    mount = hidden_mount(lab)
    for name in ("deleted", "kept", "other"):
        (mount / name).write_text(name)
    before = stored(0)
    rotate(lab)
    measfs("upgrade", mount.path)
    for old, new in zip(before, stored(1)):
        os.link(new, old)
    mount.remount()
    assert sorted(os.listdir(mount.path)) == ["deleted", "kept", "other"]
    (mount / "deleted").unlink()
    assert "dropped" in upgrade(mount.path).stdout
    assert sorted(os.listdir(mount.path)) == ["kept", "other"]
    assert not any(path.exists() for path in before)


def test_an_upgrade_fails_while_what_was_set_aside_needs_the_key(lab):
    mount = hidden_mount(lab)
    (mount / "d").mkdir(), (mount / "d/f").write_text("text")
    stored = decoder.Source(lab.source, keyfile=data(32)).stored_path("d/f")
    shutil.copy(stored, stored.parent / "A stray")
    shutil.rmtree(mount / "d")
    rotate(lab)
    (stray,) = lab.source.glob(".measfs/strays/*/A stray")
    assert f"{stray} was set aside" in refused_upgrade(mount.path)
    assert measfs("cat", "source", stray, "--keyfile", "key").stdout == "text"
    stray.unlink()
    assert "dropped" in upgrade(mount.path).stdout


def test_an_upgrade_fails_if_it_cannot_reach_the_keys(lab):
    mount = lab.mount(f"{GCM},control=own,keyfile={lab.file('key', data(32))}")
    (mount / "f").write_text("text")
    upgrade(mount.path)
    measfs("key", "rotate", "source", "--control", "own", "--keyfile", "key", "--new-keyfile",
           lab.file("new", data(32, 1)))
    assert "--control" in refused_upgrade(mount.path)
    assert "dropped" in upgrade(mount.path, "--control", "own").stdout


def test_a_large_directory_is_upgraded_in_slices_and_can_be_used_in_between(lab):
    mount = hidden_mount(lab)
    names = {str(number) for number in range(40)}
    for name in names:
        os.mkfifo(mount / name)
    mount.unmount()
    rotate(lab)
    faults, slices = Faults(lab, "keyfile=key"), []

    def move_a_slice():
        try:
            os.setxattr(faults.mount.path, "system.measfs.version", b"2")
        except BlockingIOError:
            slices.append(f"renamed {len(slices)}")
            os.rename(faults.mount / names.pop(), faults.mount / slices[-1])
            return True

    # With one rename held up for longer than a slice, the first cannot finish the directory.
    with ThreadPoolExecutor(1) as pool:
        with faults.holding("renameat2"):
            first = pool.submit(move_a_slice)
            wait_until(faults.is_holding, "the first rename")
            time.sleep(0.1)
        assert first.result()
    while move_a_slice():
        pass
    assert sorted(os.listdir(faults.mount.path)) == sorted([*names, *slices])
    assert os.getxattr(faults.mount.path, "system.measfs.old-key") == b"0"


def test_a_file_that_is_emptied_gets_the_new_key(lab):
    mount = lab.mount(f"{GCM},keyfile={lab.file('key', data(32))}")
    (mount / "f").write_text("old")
    old_store = (lab.source / ".measfs/keys.json").read_text()
    rotate(lab)
    (mount / "f").write_text("new")
    assert opened_by(lab, old_store) == 0 and (mount / "f").read_text() == "new"


def test_the_key_stays_while_anything_needs_it(lab, planted):
    mount = planted
    (mount / "damaged").write_text("text")
    damaged = decoder.Source(lab.source, keyfile=data(32)).stored_path("damaged")
    with opened(mount.path, os.O_TMPFILE | os.O_WRONLY) as nameless:
        os.write(nameless, b"text")
        rotate(lab)
        assert "the old key stays" in upgrade(mount / f"{SECRET} directory").stderr
        aside = shutil.copy(damaged, lab.source / ".measfs/aside")
        flip_bit(aside, 30)
        assert "aside still needs it" in refused_upgrade(mount.path)
        os.unlink(aside)
        assert "still open" in refused_upgrade(mount.path) and old_keys(lab) == 1
        run("ln", "-L", f"/proc/{os.getpid()}/fd/{nameless}", mount / "named")
    upgrade(mount.path)
    mount.remount()
    assert old_keys(lab) == 0 and (mount / "named").read_text() == "text"


@pytest.mark.root
def test_the_key_stays_while_a_mount_in_the_source_could_cover_a_file(lab):
    mount = lab.mount(f"{GCM},keyfile={lab.file('key', data(32))}")
    (mount / "d").mkdir(), (mount / "d/f").write_text("covered")
    mount.unmount()
    rotate(lab)
    lab.filesystem("tmpfs", at=lab.source / "d")
    mount.start()
    assert "is mounted on" in refused_upgrade(mount.path)
    mount.unmount(), run("umount", lab.source / "d"), mount.start()
    assert "dropped" in upgrade(mount.path).stdout and (mount / "d/f").read_text() == "covered"


@pytest.mark.root
def test_large_attributes_and_those_of_symlinks_move_too(lab):
    lab.filesystem("ext4", mkfs=["-b4096"])
    mount = hidden_mount(lab)
    os.symlink("target", mount / "link")
    os.setxattr(mount / "link", "trusted.a", b"value", follow_symlinks=False)
    os.setxattr(mount.path, "user.large", data(3500))
    rotate(lab)
    assert "dropped" in upgrade(mount.path).stdout
    assert os.getxattr(mount / "link", "trusted.a", follow_symlinks=False) == b"value"
    assert os.getxattr(mount.path, "user.large") == data(3500)


def test_a_file_cannot_dodge_the_last_check_by_moving(lab):
    def keep_moving():
        while not done:
            for old, new in (("a/f", "z/f"), ("z/f", "a/f")):
                os.rename(mount / old, mount / new)

    mount, done = lab.mount(f"{GCM},keyfile={lab.file('key', data(32))}"), []
    for name in "amz":
        (mount / name).mkdir()
    (mount / "a/f").write_text("text")
    rotate(lab)
    for number in range(200):
        (mount / "m" / str(number)).touch()
    with ThreadPoolExecutor(1) as pool:
        mover = pool.submit(keep_moving)
        try:
            assert all("stays" in upgrade(mount / "m/0").stderr for _ in range(40))
        finally:
            done.append(True)
        mover.result()


def test_a_directory_is_not_upgraded_under_a_listing(lab):
    mount = hidden_mount(lab)
    names = {f"{number}".ljust(120, "x") for number in range(600)}
    for name in names:
        (mount / name).touch()
    rotate(lab)
    with os.scandir(mount.path) as listing:
        first = next(listing).name
        assert "in the middle of listing" in measfs("upgrade", mount.path, check=False).stderr
        assert sorted([first, *(entry.name for entry in listing)]) == sorted(names)


def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(lab, planted):
    expected = seen_in(planted.path)
    planted.unmount()
    rotate(lab)
    faults, kills = Faults(lab, "keyfile=key,profile=off"), 0
    while old_keys(lab):
        if faults.during(lambda: measfs("upgrade", "-r", "mnt", check=False), 20 + 23 * kills,
                         KILL)[0]:
            kills += 1
            faults.mount.kill()
            faults.mount.start()
        assert seen_in(faults.mount.path) == expected
    assert kills > 5


@pytest.mark.root
def test_a_normal_user_upgrades_what_is_read_only(lab):
    def protect():
        plant(mount.path)
        run("chmod", "-R", "a-w", mount.path)
        return seen_in(mount.path), times_in(mount.path)

    mount = hidden_mount(lab, user=NOBODY)
    how = {"user": NOBODY, "group": NOBODY, "env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}}
    before = as_user(NOBODY, protect)
    rotate(lab, **how)
    assert "dropped" in measfs("upgrade", "-r", mount.path, **how).stdout
    mount.remount()
    assert as_user(NOBODY, lambda: (seen_in(mount.path), times_in(mount.path, bool))) == before


def test_a_rotation_needs_a_new_secret_and_a_mount_that_it_can_reach(lab):
    mount = lab.mount(f"{GCM},keyfile={lab.file('key', data(32))}")
    (mount / "f").touch()
    before, in_use = (lab.source / ".measfs/keys.json").read_text(), os.open(mount.path, os.O_PATH)
    run("fusermount3", "-u", "-z", mount.path)
    assert "is in use" in rotate(lab, check=False).stderr
    os.close(in_use)
    mount.reap(0)
    lab.file("key", data(32))
    assert "already opens" in rotate(lab, 0, check=False).stderr
    assert (lab.source / ".measfs/keys.json").read_text() == before
    for generation in range(1, 16):
        rotate(lab, generation)
    assert "15 old keys" in rotate(lab, 16, check=False).stderr


def test_a_rotation_finds_its_mount_by_any_name_and_leaves_that_of_a_copy_alone(lab):
    mount = lab.mount(f"{GCM},fsname=other,keyfile={lab.file('key', data(32))}")
    (mount / "f").write_text("text")
    run("cp", "-a", "source", "copy")
    copy = lab.mount(f"{GCM},fsname={lab.source},keyfile=key", source=lab.path / "copy",
                     at=lab.directory("other"))
    rotate(lab)
    for top in (mount, copy):
        (top / "new").write_text("text")
    assert "dropped" in upgrade(mount.path).stdout
    assert decoder.Source(copy.source, keyfile=data(32)).read("new") == b"text"


def test_a_locked_mount_stays_locked_and_then_takes_only_the_new_secret(lab, planted):
    measfs("lock", "mnt")
    rotate(lab)
    assert planted.stats()["key"]["state"] == "locked"
    refusal = measfs("upgrade", "-r", "mnt", check=False)
    assert refusal.returncode == 1 and "measfs unlock" in refusal.stderr
    assert measfs("unlock", "mnt", "--keyfile", lab.file("old", data(32)), check=False).returncode
    measfs("unlock", "mnt", "--keyfile", "key")
    assert (planted / SECRET).read_text() == SECRET * 2


@pytest.mark.unmounted
def test_replacing_a_slot_says_that_it_is_no_rotation(lab):
    measfs("init", "source")
    assert "key rotate" in measfs("key", "add", "source", "--replace", "--keyfile",
                                  lab.file("key", data(32))).stdout
