"""The encryption switch on files and directories."""
import errno
import os
import shutil
import stat

import pytest

from harness import (GCM, NOBODY, SWITCH, XTS, as_user, data, fails_with, is_encrypted, opened,
                     read_uncached, rename2, run, set_switch, source_holds)

SECRET = b"attack at dawn; "
RENAME_EXCHANGE = 2


@pytest.fixture
def vault(lab):
    """A mount whose directory "vault" encrypts."""
    mount = lab.mount()
    (mount / "vault").mkdir()
    set_switch(mount / "vault", True)
    return mount


@pytest.mark.parametrize("cipher", ["aes-256-gcm", "aes-256-xts"])
def test_plaintext_leaves_the_source_and_comes_back(lab, cipher):
    mount = lab.mount(f"cipher={cipher}")
    content = SECRET * 3000
    (mount / "f").write_bytes(content)
    assert source_holds(lab, SECRET) and os.listdir(lab.source) == ["f"]
    set_switch(mount / "f", True)
    assert not source_holds(lab, SECRET)
    assert os.getxattr(mount / "f", "user.measfs.cipher") == cipher.encode()
    mount.remount()
    assert (mount / "f").read_bytes() == content

    run("cp", "-r", lab.source, "copy")
    copy = lab.mount(source=lab.path / "copy", at=lab.directory("mnt2"))
    assert (copy / "f").read_bytes() == content
    set_switch(copy / "f", False)
    assert (lab.path / "copy/f").read_bytes() == content


def test_accepted_and_refused_values(lab):
    mount = lab.mount()
    for on, values in ((True, [b"1", b"ON", b" true\n", b"Yes\0"]),
                       (False, [b"0", b"off", b"FALSE\r\n", b"\tno "])):
        for value in values:
            set_switch(mount.path, not on)
            os.setxattr(mount.path, SWITCH, value)
            assert is_encrypted(mount.path) == on
    for value in (b"", b"2", b"10", b"o n", b"y", b"1\0001", b"1" * 5000):
        with fails_with(errno.EINVAL):
            os.setxattr(mount.path, SWITCH, value)
    assert not is_encrypted(mount.path) and os.listdir(lab.source) == []


def test_policy_covers_what_is_created_from_now_on(lab):
    mount = lab.mount()
    (mount / "d/old").mkdir(parents=True)
    (mount / "d/before").touch()
    set_switch(mount / "d", True)
    (mount / "d/new/deeper").mkdir(parents=True)
    mount.remount()
    for name in ("d/after", "d/old/f", "d/new/deeper/f"):
        (mount / name).touch()
    os.mknod(mount / "d/node")
    names = ["d/before", "d/after", "d/node", "d/old/f", "d/new/deeper/f"]
    assert [is_encrypted(mount / name) for name in names] == [False, True, True, False, True]


def test_removing_the_policy_returns_to_the_default(lab):
    mount = lab.mount("encrypt")
    (mount / "d").mkdir()
    set_switch(mount / "d", False)
    (mount / "d/plain").touch()
    os.removexattr(mount / "d", SWITCH)
    (mount / "d/encrypted").touch()
    assert not is_encrypted(mount / "d/plain") and is_encrypted(mount / "d/encrypted")
    with fails_with(errno.EINVAL):
        os.removexattr(mount / "d/encrypted", SWITCH)


def test_copying_programs_toggle_nothing(vault):
    (vault / "plain").write_bytes(SECRET)
    (vault / "vault/secret").write_bytes(SECRET)
    assert os.listxattr(vault / "vault") == os.listxattr(vault / "vault/secret") == []
    run("cp", "-a", vault / "plain", vault / "vault/copied")
    run("rsync", "-aX", vault / "vault/secret", vault / "synced")
    assert is_encrypted(vault / "vault/copied") and not is_encrypted(vault / "synced")
    with fails_with(errno.EPERM):
        os.setxattr(vault / "vault", "user.measfs.policy", b"0")


def test_plaintext_is_not_carried_into_an_encrypting_directory(lab, vault):
    (vault / "tree/sub").mkdir(parents=True)
    (vault / "vault/inside").touch()
    for name in ("plain", "tree/sub/f"):
        (vault / name).write_bytes(SECRET)
    for carry in (lambda: os.rename(vault / "plain", vault / "vault/x"),
                  lambda: os.link(vault / "plain", vault / "vault/x"),
                  lambda: os.rename(vault / "tree", vault / "vault/x"),
                  lambda: rename2(vault / "vault/inside", vault / "plain", RENAME_EXCHANGE)):
        with fails_with(errno.EXDEV):
            carry()
    set_switch(vault / "tree", True)
    with fails_with(errno.EXDEV):
        os.rename(vault / "tree", vault / "vault/x")
    (vault / "empty/unset").mkdir(parents=True)
    set_switch(vault / "empty", True)
    with fails_with(errno.EXDEV):
        os.rename(vault / "empty", vault / "vault/x")
    set_switch(vault / "tree", False)
    run("mv", vault / "plain", vault / "tree", vault / "vault")
    assert (vault / "vault/tree/sub/f").read_bytes() == SECRET
    assert not source_holds(lab, SECRET)


def test_ciphertext_and_special_files_move_freely(vault):
    (vault / "vault/d").mkdir()
    (vault / "vault/d/f").write_bytes(SECRET)
    os.symlink("anywhere", vault / "link")
    os.rename(vault / "link", vault / "vault/link")
    os.rename(vault / "vault/d", vault / "d")
    os.rename(vault / "d", vault / "vault/d")
    os.rename(vault / "vault/d/f", vault / "f")
    os.link(vault / "f", vault / "vault/f")
    assert is_encrypted(vault / "f") and (vault / "vault/f").read_bytes() == SECRET


def test_conversion_keeps_all_but_the_stored_bytes(mount):
    def identity():
        mount_view, below = os.stat(mount / "f"), os.stat(mount.source / "f")
        return (mount_view.st_ino, mount_view.st_size, below.st_ino, below.st_nlink, below.st_uid,
                below.st_mode, os.getxattr(mount / "f", "user.note"))

    content = data(50_001)
    (mount / "f").write_bytes(content)
    os.link(mount / "f", mount / "link")
    os.setxattr(mount / "f", "user.note", b"kept")
    os.chmod(mount / "f", 0o6751)
    os.utime(mount / "f", ns=(1, 1_234_567_890_123_456_789))
    before = identity()
    with opened(mount / "link") as fd:
        for on, seconds_on in ((True, 0), (False, 1), (True, 1)):
            set_switch(mount / "f", on)
            mtime = os.stat(mount.source / "f").st_mtime_ns
            assert mtime == 1_234_567_890_123_456_789 + seconds_on * 10**9
            assert is_encrypted(mount / "link") == on and identity() == before
            assert read_uncached(mount / "link") == os.pread(fd, 60_000, 0) == content
        os.pwrite(fd, b"more", len(content))
    assert read_uncached(mount / "f") == content + b"more"


@pytest.mark.root
def test_conversion_keeps_file_capabilities(lab):
    mount = lab.mount()
    capability = bytes.fromhex("0100000200200000" + "00" * 12)
    (mount / "f").write_bytes(SECRET)
    os.setxattr(mount / "f", "security.capability", capability)
    set_switch(mount / "f", True)
    assert os.getxattr(lab.source / "f", "security.capability") == capability


@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_tiny_files_convert_both_ways(lab, cipher):
    mount = lab.mount(cipher)
    for size in (0, 1, 7, 63, 64, 65, 127, 128, 129, 4096):
        (mount / "f").write_bytes(data(size))
        set_switch(mount / "f", False)
        assert (lab.source / "f").read_bytes() == data(size)
        set_switch(mount / "f", True)
        assert lab.decoder().read("f") == data(size)


@pytest.mark.root
@pytest.mark.parametrize("on", [True, False])
def test_conversion_without_room_changes_nothing(lab, on):
    lab.filesystem("tmpfs", megabytes=4)
    mount = lab.mount("" if on else "encrypt")
    (mount / "f").write_bytes(data(3 << 20))
    stored = (lab.source / "f").read_bytes()
    with fails_with(errno.ENOSPC):
        set_switch(mount / "f", on)
    assert (lab.source / "f").read_bytes() == stored
    assert read_uncached(mount / "f") == data(3 << 20)
    assert os.listdir(lab.source / ".measfs/convert") == []


@pytest.mark.root
def test_only_owner_and_root_may_toggle(lab):
    mount = lab.mount("allow_other")
    (mount / "d").mkdir()
    (mount / "f").write_bytes(SECRET)
    for path in (mount / "d", mount / "f"):
        os.chmod(path, 0o777)
        os.chown(path, 1234, 1234)
        with fails_with(errno.EPERM):
            as_user(NOBODY, lambda: set_switch(path, True))
        as_user(1234, lambda: set_switch(path, True))
        assert is_encrypted(path)


def test_own_ciphertext_written_through_the_mount_stays_what_it_is(lab, vault):
    (vault / "vault/f").write_bytes(SECRET)
    ciphertext = (lab.source / "vault/f").read_bytes()
    (vault / "whole").write_bytes(ciphertext)
    shutil.copyfile(vault / "whole", vault / "copied")
    with opened(vault / "bytewise", os.O_WRONLY | os.O_CREAT) as fd:
        for offset in reversed(range(len(ciphertext))):
            os.pwrite(fd, ciphertext[offset:offset + 1], offset)
    (vault / "vault/decrypted").write_bytes(ciphertext)
    set_switch(vault / "vault/decrypted", False)
    vault.remount()
    for name in ("whole", "copied", "bytewise", "vault/decrypted"):
        assert (vault / name).read_bytes() == lab.decoder().read(name) == ciphertext
        assert not is_encrypted(vault / name)


def test_another_sources_ciphertext_is_a_plain_file(lab, vault):
    other = lab.mount("encrypt", lab.directory("source2"), lab.directory("mnt2"))
    (other / "f").write_bytes(SECRET)
    (vault / "vault/f").touch()
    shutil.copy(other.source / "f", lab.source / "foreign")
    assert (vault / "foreign").read_bytes() == (other.source / "f").read_bytes()


def test_the_default_key_is_private_and_announced(lab, vault):
    assert not (lab.path / "home").exists()
    (vault / "vault/f").touch()
    key = lab.default_key()
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    for text in (vault.messages(), vault.stats()["key"]["note"]):
        assert str(key) in text and "backup" in text
    assert "backup" in (vault / ".measfs/stats.full").read_text()
