"""A copy that cannot be read never passes for a good one, and keys stay while they are needed."""
import errno
import json
import os
import shutil

import pytest

import decoder
from harness import (CACHES, GCM, PROJECT, XTS, data, fails_with, flip_bit, measfs, mount_measfs,
                     run, set_switch)
from trees import SECRET, decoded, hidden_mount, mount_of_kind, plant, rotate, seen_in

CONTENT = data(5000)


@pytest.fixture
def keyless_copy(lab):
    """Returns the id of the key that it lacks."""
    mount = lab.mount(f"{GCM},passfile={lab.file('pass', b'secret')}")
    for name in "fg":
        (mount / name).write_bytes(CONTENT)
    mount.unmount()
    run("sh", "-c", "rsync -aXHS source/* copy/")
    return json.loads(measfs("key", "list", "source", "--json").stdout)["source_id"]


@pytest.mark.parametrize("command", [["fsck", "-n", "copy"], ["cat", "copy", "f"]])
def test_a_secret_for_a_source_without_keys_is_an_error(lab, keyless_copy, command):
    result = measfs(*command, "--passfile", "pass", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert ".measfs/keys.json is missing" in result.stderr


@pytest.mark.parametrize("options", ["passfile=pass", "passcmd=cat pass,ro"])
def test_it_does_not_mount_when_a_secret_is_given(lab, keyless_copy, options):
    run("sh", "-c", "mkdir -p copy/a/b && mv copy/[fg] copy/a/b && seq 999 >copy/plain")
    result = mount_measfs("copy", "mnt", "-o", options, check=False)
    assert result.returncode == 32 and "restore .measfs/keys.json" in result.stderr
    assert "copy/a/b/" in result.stderr and not (lab.path / "copy/.measfs").exists()
    measfs("fsck", "copy", "--accept", "a")
    assert (lab.mount(options, source=lab.path / "copy") / "plain").read_text().startswith("1\n")


def test_fsck_fails_on_ciphertext_without_keys_until_they_are_restored(lab, keyless_copy):
    result = measfs("fsck", "-n", "copy", check=False)
    assert result.returncode == 1 and "restore the .measfs/keys.json" in result.stdout
    assert f"key {keyless_copy}, which this source does not have: 2" in result.stdout
    assert keyless_copy.encode() in measfs("cat", "copy", "f", text=False).stderr
    run("rsync", "-a", "source/.measfs", "copy/")
    assert "does not have" not in measfs("fsck", "-n", "copy", "--passfile", "pass").stdout


def test_ciphertext_as_content_is_served_and_counted(lab, keyless_copy):
    mount, stored = lab.mount(GCM, source=lab.path / "copy"), (lab.source / "f").read_bytes()
    assert (mount / "f").read_bytes() == stored
    (mount / "new").write_bytes(CONTENT)
    for i in range(20):
        header = stored[:4] + bytes([i + 1]) * 16 + stored[20:64]
        (lab.path / f"copy/other{i}").write_bytes(2 * header)
    report = json.loads(measfs("fsck", "-n", "copy", "--json", check=False).stdout)
    assert (report["foreign"], len(report["foreign_keys"])) == (22, 16)
    assert "with yet other keys" in measfs("fsck", "-n", "copy", check=False).stdout


def test_a_missing_default_key_is_named(lab):
    def diagnosis():
        checks = json.loads(measfs("doctor", "source", "--json").stdout)["checks"]
        return next(check for check in checks if check["subject"] == "keys")

    measfs("init", "source")
    key = lab.default_key()
    assert diagnosis()["state"] == "ok"
    key.unlink()
    assert diagnosis()["state"] == "limited" and f"{key} is missing" in diagnosis()["finding"]
    assert f"{key} is missing" in mount_measfs("source", "mnt").stderr
    assert f"{key} is missing" in measfs("status", "mnt").stdout


def test_keys_are_retired_only_when_nothing_needs_them(lab):
    def retire():
        return measfs("retire", "source", "--passfile", "pass", check=False)

    mount = lab.mount(f"{XTS},passfile={lab.file('pass', b'secret')}")
    (mount / "d").mkdir()
    for name in ("d/f", "damaged"):
        (mount / name).write_bytes(CONTENT)
    (mount / "ciphertext").write_bytes((lab.source / "d/f").read_bytes())
    measfs("decrypt", mount / "ciphertext")
    assert "in use" in retire().stderr
    mount.unmount()
    flip_bit(lab.source / "damaged", 30)
    result = retire()
    assert result.returncode == 1 and "3 paths" in result.stderr
    assert all(f": {name}: " in result.stderr for name in ("d/f", "damaged", "ciphertext"))

    mount.start()
    for name in ("damaged", "ciphertext"):
        os.unlink(mount / name)
    measfs("decrypt", "-r", mount.path)
    mount.unmount()
    keys = (lab.source / ".measfs/keys.json").read_bytes()
    assert retire().returncode == 0
    assert [path.read_bytes() for path in lab.source.glob(".measfs/*.json")] == [keys]
    mount = lab.mount()
    assert mount.stats()["key"]["state"] == "none" and (mount / "d/f").read_bytes() == CONTENT


def test_a_source_that_requires_encryption_keeps_its_keys(lab):
    measfs("init", "source", "--require-encrypted")
    assert "requires encryption" in measfs("retire", "source", check=False).stderr
    assert (lab.source / ".measfs/keys.json").exists()


@pytest.mark.parametrize("command", [["doctor"], ["init"], ["init", "--hide-names"]])
def test_doctor_and_init_say_of_a_copy_without_keys_what_the_mount_says(lab, keyless_copy, command):
    result = measfs(*command, "copy", check=False)
    assert result.returncode == 1 and "restore .measfs/keys.json" in result.stdout + result.stderr
    assert not (lab.path / "copy/.measfs").exists()


NAMES = pytest.mark.parametrize("names", ["visible", "hidden"])


def mirror(*flags):
    run("rsync", "-aX", *flags, "source/", "copy/")


def mounted_copy(lab):
    return lab.mount("keyfile=key", source=lab.path / "copy", at=lab.directory("other"))


@NAMES
@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("flags", [["--delete"], []], ids=["delete", "keep"])
def test_a_mirror_opens_whole_after_a_rotation_and_an_upgrade(lab, names, cache, flags):
    mount = mount_of_kind(lab, names, cache)
    plant(mount.path)
    expected = seen_in(mount.path)
    mirror(*flags)
    rotate(lab)
    measfs("upgrade", "-r", mount.path)
    # Under cache=writeback, this makes the kernel send each file's old time once more.
    run("chmod", "-R", "g+r", mount.path)
    mirror(*flags)
    measfs("fsck", "-n", "copy", "--keyfile", "key")
    assert seen_in(mounted_copy(lab).path) == expected


def test_a_mirror_sees_a_file_that_was_decrypted_and_encrypted_again(lab):
    mount = mount_of_kind(lab, "visible")
    (mount / "f").write_bytes(CONTENT)
    mirror()
    set_switch(mount / "f", False), rotate(lab), set_switch(mount / "f", True)
    measfs("upgrade", "-r", mount.path)
    mirror()
    assert (mounted_copy(lab) / "f").read_bytes() == CONTENT


@pytest.mark.unmounted
def test_a_mirror_sees_each_new_key_store_however_soon_it_follows(lab):
    def is_mirrored():
        mirror()
        return run("cmp", "source/.measfs/keys.json", "copy/.measfs/keys.json")

    measfs("init", "source", "--keyfile", lab.file("0", data(32)))
    for number in range(1, 4):
        assert is_mirrored()
        measfs("key", "add", "source", "--replace", "--keyfile", number - 1, "--new-keyfile",
               lab.file(str(number), data(32, number)))
    for _ in range(2):
        assert is_mirrored()
        measfs("retire", "source", "--keyfile", "3"), measfs("init", "source", "--keyfile", "3")
    assert is_mirrored()


def test_a_mirror_sees_that_two_hidden_directories_have_changed_places(lab):
    mount = hidden_mount(lab)
    for name in "ab":
        (mount / name).mkdir(), (mount / name / "f").write_text(name)
    mirror("--delete")
    for old, new in ("ac", "ba", "cb"):
        os.rename(mount / old, mount / new)
    mirror("--delete")
    run("diff", "-r", "source", "copy")


def old_copy_with_new_keys(lab, names):
    """As a backup tool of no use leaves it. Returns what was in it."""
    mount = mount_of_kind(lab, names)
    plant(mount.path)
    expected = seen_in(mount.path)
    mirror()
    for generation in (1, 2):
        rotate(lab, generation), measfs("upgrade", "-r", mount.path)
    mount.unmount()
    shutil.copy("source/.measfs/keys.json", "copy/.measfs")
    return expected


def is_served(lab, name):
    if mount_measfs("copy", "mnt", "-o", "keyfile=key", check=False).returncode:
        return False
    is_read = run("cat", f"mnt/{name}", check=False).returncode == 0
    run("fusermount3", "-u", "mnt")
    return is_read


@NAMES
def test_an_old_copy_is_read_with_a_retired_key_and_mounted_only_once_accepted(lab, names):
    expected = old_copy_with_new_keys(lab, names)
    assert decoded(decoder.Source("copy", keyfile=data(32, 2), with_retired=True)) == expected
    printed = measfs("cat", "copy", SECRET, "--keyfile", "key")
    assert printed.stdout == SECRET * 2 and "retired key" in printed.stderr
    report = json.loads(measfs("fsck", "copy", "--keyfile", "key", "--repair", "--json").stdout)
    assert report["retired"] > 5 and report["authenticated"] > 10 and not is_served(lab, SECRET)

    measfs("fsck", "copy", "--keyfile", "key", "--accept", ".")
    keys = json.loads(measfs("key", "list", "copy", "--json").stdout)
    assert (keys["old_keys"], keys["retired_keys"]) == (1, 1)
    copy = mounted_copy(lab)
    assert "dropped" in measfs("upgrade", "-r", copy.path).stdout and seen_in(copy.path) == expected


def test_no_edit_of_the_key_store_makes_a_mount_trust_a_retired_key(lab):
    old_copy_with_new_keys(lab, "visible")
    with fails_with(errno.EIO):
        (mounted_copy(lab) / SECRET).read_text()
    lab.mounts[-1].unmount()
    path = lab.path / "copy/.measfs/keys.json"
    path.write_text(path.read_text().replace("retired_keys", "old_keys"))
    assert not is_served(lab, SECRET)


@pytest.mark.unmounted
def test_retiring_a_key_store_that_was_put_back_keeps_the_other(lab):
    measfs("init", "source", "--keyfile", lab.file("key", data(32)))
    first = (lab.source / ".measfs/keys.json").read_bytes()
    rotate(lab)
    second = (lab.source / ".measfs/keys.json").read_bytes()
    measfs("retire", "source", "--keyfile", "key")
    lab.file("source/.measfs/keys.json", first)
    measfs("retire", "source", "--keyfile", lab.file("key", data(32)))
    assert {path.read_bytes() for path in lab.source.glob(".measfs/*.json")} == {first, second}


@NAMES
@pytest.mark.parametrize("is_upgraded", [True, False])
def test_a_key_store_from_before_a_rotation_is_refused(lab, names, is_upgraded):
    mount = mount_of_kind(lab, names)
    (mount / "f").write_text("text")
    before = (lab.source / ".measfs/keys.json").read_bytes()
    rotate(lab)
    (mount / "new").write_text("text")
    if is_upgraded:
        measfs("upgrade", "-r", mount.path)
    mark = decoder.Source(lab.source, keyfile=data(32, 1)).mark()
    measfs("lock", mount.path)
    lab.file("source/.measfs/keys.json", before), lab.file("key", data(32))
    results = [measfs("unlock", mount.path, "--keyfile", "key", check=False)]
    mount.unmount()
    results += [mount_measfs("source", "mnt", "-o", "keyfile=key", check=False),
                measfs("fsck", "source", "--keyfile", "key", check=False),
                rotate(lab, 2, check=False)]
    for result in results:
        said = result.stdout + result.stderr
        assert result.returncode and "before a key rotation" in said and mark in said


def test_hidden_names_are_refused_with_the_key_store_of_another_source(lab):
    mount = hidden_mount(lab)
    (mount / "f").touch()
    mount.unmount()
    measfs("init", lab.directory("another"), "--hide-names", "--keyfile", "key")
    shutil.copy("another/.measfs/keys.json", "source/.measfs")
    result = mount_measfs("source", "mnt", "-o", "keyfile=key", check=False)
    assert result.returncode == 32 and "open none of its hidden names" in result.stderr


def test_a_stored_source_of_key_store_version_5_opens_whole(lab):
    fixture = PROJECT / "tests/fixtures/keys-5"
    run("tar", "--xattrs", "--no-same-owner", "-xzf", fixture / "source.tar.gz", "-C", lab.source)
    for name in ("retired", "present"):
        plant(lab.directory(name))
    keyfile = fixture / "keyfile"
    reader = decoder.Source(lab.source, keyfile=keyfile.read_bytes(), with_retired=True)
    assert reader.listdir(".") == ["present", "retired"]
    mount = lab.mount(f"keyfile={keyfile}")
    assert os.listdir(mount.path) == ["present"]
    mount.unmount()
    measfs("fsck", "source", "--keyfile", keyfile, "--accept", "retired")
    mount.start()
    for name in ("retired", "present"):
        assert seen_in(mount / name) == seen_in(lab.path / name)


def test_a_mirror_whose_only_names_are_retired_ones_still_mounts(lab):
    mount = hidden_mount(lab)
    (mount / "deleted").touch()
    mirror()
    (mount / "deleted").unlink(), rotate(lab), measfs("upgrade", "-r", mount.path)
    mirror()
    copy = mounted_copy(lab)
    assert os.listdir(copy.path) == [] and "see measfs fsck" in copy.messages()


def test_a_directory_above_a_source_has_lost_no_keys(lab):
    mount = mount_of_kind(lab, "visible")
    (mount / "f").touch()
    mount.unmount()
    os.rename("source", lab.directory("above") / "source")
    measfs("init", "above")
