"""Nothing falls back to plaintext, and a user can prove that."""
import errno
import json
import mmap
import os

import pytest

from faults import KILL, Faults, crashes
from harness import (CACHES, GCM, XTS, data, fails_with, fallocate, is_encrypted, measfs, opened,
                     run, set_switch, source_holds)

SECRET = b"attack at dawn"
CREATE = os.O_RDWR | os.O_CREAT


def test_a_killed_mkdir_leaves_no_directory_that_collects_plaintext(lab):
    def prepare():
        run("rm", "-rf", vault)
        vault.mkdir()
        set_switch(vault, True)

    measfs("init", "source", "--selective")
    faults = Faults(lab, "cache=none")
    vault, outcomes = faults.mount / "vault", set()
    for nth in crashes(faults, KILL, prepare, lambda: os.mkdir(vault / "d")):
        faults.mount.start()
        outcomes.add((len(os.listdir(vault)), len(os.listdir(lab.source / "vault"))))
        assert all(map(is_encrypted, vault.iterdir()))
        # Otherwise it is removing the parent that meets what the crash left.
        if nth % 2:
            (vault / "d").mkdir(exist_ok=True)
            assert is_encrypted(vault / "d") and os.listdir(lab.source / "vault") == ["d"]
    assert outcomes == {(0, 0), (0, 1), (1, 1)}


def write(fd):
    os.pwrite(fd, SECRET, 0)


def write_after_growing(fd):
    os.ftruncate(fd, 10_000)
    write(fd)


def write_after_preallocating(fd):
    fallocate(fd, 0, 0, 20 << 20)
    os.pread(fd, 10, 0)
    write(fd)


def copy_in(fd):
    with opened("mnt/secret") as origin:
        os.copy_file_range(origin, fd, 100)


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("fill", [write, write_after_growing, write_after_preallocating, copy_in])
def test_an_empty_file_follows_a_policy_that_came_after_it(lab, cache, fill):
    mount = lab.mount(cache)
    with opened(mount / "f", CREATE) as fd:
        set_switch(mount.path, True)
        (mount / "secret").write_bytes(SECRET)
        fill(fd)
        os.fsync(fd)
    assert not source_holds(lab, SECRET) and lab.decoder().read("f").startswith(SECRET)


def test_a_plain_file_stays_plain_until_it_is_emptied(lab):
    (lab.source / "f").write_bytes(b"old ")
    mount = lab.mount(GCM)
    with open(mount / "f", "ab") as file:
        file.write(b"news")
    assert (lab.source / "f").read_bytes() == b"old news"
    (mount / "f").write_bytes(SECRET)
    assert not source_holds(lab, SECRET) and (mount / "f").read_bytes() == SECRET


@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_a_file_that_lost_its_header_takes_no_plaintext(lab, cipher):
    mount = lab.mount(cipher)
    (mount / "f").write_bytes(data(20_000))
    mount.unmount()
    with opened(lab.source / "f") as fd:
        os.pwrite(fd, bytes(4096), 0)
    mount.start()
    with open(mount / "f", "ab") as file:
        file.write(SECRET)
    assert not source_holds(lab, SECRET)


@pytest.mark.parametrize("kind, megabytes", [("ext4", 4), ("btrfs", 120)])
def test_a_disk_image_that_begins_with_zeros_has_content_and_stays_plain(lab, kind, megabytes):
    os.truncate(lab.file("source/image", b""), megabytes << 20)
    run(f"mkfs.{kind}", "-q", "source/image")
    mount = lab.mount(GCM)
    with opened(mount / "image") as fd:
        os.pwrite(fd, b"x", 100_000)
    assert not is_encrypted(mount / "image")


def test_init_makes_new_files_encrypted_also_in_a_copy_without_attributes(lab):
    (lab.source / "old").write_bytes(b"old")
    secret = ["--passfile", lab.file("pass", b"correct horse")]
    assert "New files will be encrypted" in measfs("init", "source", *secret).stdout
    measfs("key", "add", "source", *secret, "--new-keyfile", lab.file("key", data(32)))
    run("rsync", "-a", "source/", "copy/")
    mount = lab.mount("keyfile=key", source=lab.path / "copy")
    for name in ("d", "open"):
        (mount / name).mkdir()
    set_switch(mount / "open", False)
    names = ["f", "d/f", "open/f", "old"]
    for name in names:
        with open(mount / name, "ab") as file:
            file.write(SECRET)
    assert [SECRET in (mount.source / name).read_bytes() for name in names] == [
        False, False, True, True]


def test_init_selective_encrypts_only_where_it_is_told(lab):
    assert measfs("init", "source", "--selective", "--require-encrypted",
                  check=False).returncode == 2
    assert "stay plain" in measfs("init", "source", "--selective").stdout
    (lab.mount() / "f").write_bytes(SECRET)
    assert (lab.source / "f").read_bytes() == SECRET


def append(fd):
    os.pwrite(fd, SECRET, os.fstat(fd).st_size)


def write_mapped(fd):
    with mmap.mmap(fd, 0) as shared:
        shared[:len(SECRET)] = SECRET


@pytest.mark.parametrize("cache", CACHES)
def test_a_source_that_requires_encryption_takes_no_plaintext_into_a_plain_file(lab, cache):
    fills = [write, append, copy_in, *([] if cache == "cache=none" else [write_mapped])]
    (lab.source / "write").write_bytes(b"was there before " * 999)
    measfs("init", "source", "--require-encrypted")
    mount = lab.mount(cache)
    (mount / "secret").write_bytes(SECRET)
    for fill in fills:
        name = fill.__name__
        if not (lab.source / name).exists():
            (lab.source / name).write_bytes(b"put there below " * 999)
        with opened(mount / name) as fd:
            fill(fd)
            os.fsync(fd)
        content = lab.decoder().read(name)
        assert not source_holds(lab, SECRET) and SECRET in content and b" there " in content


def test_a_file_that_its_owner_wants_plain_stays_so(lab):
    mount = lab.mount(GCM)
    (mount / "f").touch()
    set_switch(mount / "f", False)
    mount.remount()
    (mount / "f").write_bytes(SECRET)
    assert (lab.source / "f").read_bytes() == SECRET and os.listxattr(mount / "f") == []
    set_switch(mount / "f", True)
    assert os.listxattr(lab.source / "f") == []


def test_a_locked_mount_does_not_fill_an_empty_file(lab):
    measfs("init", "source", "--keyfile", lab.file("key", data(32)))
    (lab.source / "f").touch()
    with fails_with(errno.ENOKEY):
        (lab.mount(GCM) / "f").write_bytes(SECRET)
    assert not source_holds(lab, SECRET)


def objections(*command):
    result = measfs(*command, "--require-encrypted", "--json", check=False)
    report = json.loads(result.stdout)
    paths = {entry["path"] for entry in report.get("entries", report.get("findings"))}
    assert result.returncode == bool(paths)
    return paths


def encrypted_tree_and_its_copy(lab, *init_flags):
    """The copy has lost the directories' policies, and then "d/f" is edited in it."""
    measfs("init", "source", *init_flags)
    mount = lab.mount()
    set_switch(mount.path, True)
    (mount / "d").mkdir()
    for name in ("d/f", "g"):
        (mount / name).write_bytes(SECRET)
    assert objections("status", "-r", "mnt") == objections("fsck", "-n", "source") == set()
    mount.unmount()
    run("rsync", "-a", "source/", "copy/")
    copy = lab.mount(source=lab.path / "copy")
    (copy / "d/new").write_bytes(SECRET)
    return copy


def test_plain_files_and_directories_that_would_make_them_are_listed(lab):
    encrypted_tree_and_its_copy(lab, "--selective")
    assert objections("status", "-r", "mnt") == {"mnt", "mnt/d", "mnt/d/new"}
    assert objections("fsck", "-n", "copy") == {".", "d", "d/new"}
    text = measfs("status", "-r", "--require-encrypted", "mnt", check=False).stdout
    assert "plain       -            mnt/d/new\n" in text and "mnt/g" not in text
    measfs("encrypt", "-r", "mnt")
    assert objections("status", "-r", "mnt") == objections("fsck", "-n", "copy") == set()


def test_a_source_that_requires_encryption_still_does_after_such_a_copy(lab):
    copy = encrypted_tree_and_its_copy(lab, "--require-encrypted")
    assert objections("status", "-r", "mnt") == objections("fsck", "-n", "copy") == set()
    assert lab.decoder(copy.source).kind("d/new") == "gcm"
    for path in (copy / "g", copy / "d"):
        with fails_with(errno.EPERM):
            set_switch(path, False)
    assert "requires encryption" in measfs("decrypt", copy / "g", check=False).stderr


def test_the_requirement_is_kept_with_the_keys(lab):
    def version():
        return json.loads((lab.source / ".measfs/keys.json").read_text())["version"]

    assert "no keys yet" in measfs("require", "source", check=False).stderr
    measfs("init", "source", "--selective")
    measfs("require", "source")
    measfs("key", "add", "source", "--new-keyfile", lab.file("key", data(32)))
    mount = lab.mount()
    (mount / "f").write_bytes(SECRET)
    mount.unmount()
    assert version() == 2 and not source_holds(lab, SECRET)
    assert measfs("require", "source", "maybe", check=False).returncode == 2
    measfs("require", "source", "off")
    mount.start()
    (mount / "g").write_bytes(SECRET)
    assert version() == 1 and source_holds(lab, SECRET)
    assert "in use" in measfs("require", "source", check=False).stderr
