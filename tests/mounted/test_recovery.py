"""What is left of a conversion is believed only as far as it can be trusted."""
import errno
import os
import shutil
import stat
import struct

import pytest

from faults import ERROR, KILL, Faults, crashes
from harness import (GCM, NOBODY, as_user, data, is_encrypted, measfs, opened, run, set_switch,
                     source_holds)

CONTENT = data(10_000)
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 21, 0, 0, 0)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def is_marked(lab, name="f"):
    return (lab.source / name).read_bytes()[22:24] == b"\4\0"


def interrupted(lab, content=CONTENT, mode=0o755, options="rw", name="f"):
    """Returns a mount that was killed while it converted that file."""
    def prepare():
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        os.chmod(path, mode)
        os.utime(path, (1, 2))

    measfs("init", "source", "--selective")
    faults = Faults(lab, f"{options},cache=none")
    path = faults.mount / name
    for _ in crashes(faults, KILL, prepare, lambda: set_switch(path, not is_encrypted(path))):
        if is_marked(lab, name):
            return faults.mount
        faults.mount.start()
    pytest.fail("no kill left that state")


@pytest.mark.root
@pytest.mark.parametrize("is_forged", [False, True])
def test_only_a_note_of_ours_gives_privileges(lab, is_forged):
    mount = interrupted(lab)
    (note,) = lab.source.glob(".measfs/convert/*.note")
    with opened(note) as fd:
        os.pwrite(fd, struct.pack("<I", stat.S_IFREG | 0o4755), 16)
        os.pwrite(fd, struct.pack("<I", len(CAPABILITY)) + CAPABILITY, 44)
    if is_forged:
        os.chown(note, NOBODY, NOBODY)
    mount.start()
    assert mode_of(mount / "f") == (0o755 if is_forged else 0o4755)
    with opened(mount / "f") as fd:
        os.fsync(fd)
    assert lab.decoder().kind("f") == "gcm" and (mount / "f").read_bytes() == CONTENT
    assert (mode_of(lab.source / "f"), os.listxattr(lab.source / "f")) == (
        (0o755, []) if is_forged else (0o4755, ["security.capability"]))


@pytest.mark.root
@pytest.mark.parametrize("suffix", ["", "/*.image"])
def test_someone_elses_image_takes_the_set_id_bits_away(lab, suffix):
    mount = interrupted(lab, mode=0o4755)
    os.chown(next(lab.source.glob(f".measfs/convert{suffix}")), NOBODY, NOBODY)
    mount.start()
    assert mode_of(mount / "f") == 0o755
    set_switch(mount / "f", True)
    assert mode_of(lab.source / "f") == 0o755 and lab.decoder().read("f") == CONTENT


@pytest.mark.root
def test_a_new_owner_gets_no_set_id_bit(lab):
    mount = interrupted(lab, mode=0o4755)
    os.chown(lab.source / "f", NOBODY, NOBODY)
    mount.start()
    assert mode_of(lab.source / "f") == 0o755 and lab.decoder().kind("f") == "gcm"


def append(path):
    with open(path, "ab") as file:
        file.write(b"more")


@pytest.mark.parametrize("change", [lambda path: os.chmod(path, 0o755), append,
                                    lambda path: os.utime(path, (3, 4))],
                         ids=["chmod", "append", "utime"])
@pytest.mark.parametrize("options", ["rw", GCM])
def test_a_note_that_survives_undoes_no_later_change(lab, options, change):
    mount = interrupted(lab, data(1 << 20), 0o4755, options)
    run("cp", "-a", lab.source / ".measfs/convert", "kept")
    mount.start()
    assert (mode_of(mount / "f"), os.stat(mount / "f").st_mtime) == (0o4755, 2 + (options == GCM))
    change(mount / "f")
    mount.unmount()
    before = os.stat(lab.source / "f")
    shutil.copytree("kept", lab.source / ".measfs/convert", dirs_exist_ok=True)
    mount.start()
    after = os.stat(lab.source / "f")
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert not list(lab.source.glob(".measfs/convert/*"))


def test_a_change_to_a_half_converted_file_is_not_undone(lab):
    measfs("init", "source", "--selective")
    faults = Faults(lab, "cache=none")
    path, half_converted = faults.mount / "f", 0
    for nth in range(1, 70):
        path.write_bytes(CONTENT)
        set_switch(path, False)
        os.chmod(path, 0o4755)
        with opened(path, os.O_PATH) as fd:
            faults.during(lambda: set_switch(path, True), nth, ERROR, errno.EIO)
            half_converted += is_marked(lab)
            os.utime(f"/proc/self/fd/{fd}", (3, 4))
            os.chmod(f"/proc/self/fd/{fd}", 0o700)
        set_switch(path, True)
        assert (mode_of(lab.source / "f"), os.stat(lab.source / "f").st_mtime) == (0o700, 4), nth
    assert half_converted > 3


@pytest.mark.parametrize("options, content, left", [
    ("rw", b"tiny", lambda marker: marker[:4]),
    ("rw", b"tiny", lambda marker: b"tiny".ljust(128, b"\0")),
    ("rw", b"", lambda marker: bytes(128)),
    (GCM, b"tiny", lambda marker: b"tiny".ljust(128, b"\0"))],
    ids=["old length", "old page", "empty", "decrypted"])
def test_a_short_file_survives_half_of_its_marker(lab, options, content, left):
    mount = interrupted(lab, content, options=options)
    (lab.source / "f").write_bytes(left((lab.source / "f").read_bytes()))
    mount.start()
    assert (mount / "f").read_bytes() == content and is_encrypted(mount / "f") == (options == "rw")


@pytest.mark.root
def test_what_is_read_only_changes_nothing_in_the_source(lab):
    def state():
        found = [os.stat(lab.source / name) for name in ("f", "closed", "d")]
        return [(attr.st_mode, attr.st_atime_ns, attr.st_ctime_ns) for attr in found]

    def list_and_read():
        return len([entry.stat() for entry in os.scandir("mnt")]), (mount / "f").read_bytes()

    env = {"XDG_DATA_HOME": str(lab.path / "home"), "ASAN_OPTIONS": "detect_leaks=0"}
    mount = lab.mount(GCM)
    (mount / "d").mkdir(0o300)
    for name, mode in (("f", 0o600), ("closed", 0o200)):
        (mount / name).write_bytes(CONTENT)
        os.chmod(mount / name, mode)
    mount.unmount()
    run("chown", "-R", NOBODY, "source", "home")
    before = state()
    result = measfs("fsck", "-n", "source", user=NOBODY, env=env, check=False)
    lab.mount("ro", user=NOBODY)
    assert as_user(NOBODY, list_and_read) == (3, CONTENT)
    assert state() == before
    assert result.returncode == 1 and "closed: not checked: Permission denied" in result.stdout


def check_encrypted(*flags):
    return measfs("fsck", "source", "--require-encrypted", *flags, check=False)


def test_no_plaintext_stays_behind_when_a_folder_has_moved_in_a_killed_decryption(lab):
    def prepare():
        for name in names:
            (mount / "top" / name).write_bytes(b"secret " * 99)

    measfs("init", "source")
    faults, names, most_left = Faults(lab, "cache=none"), [f"f{i}" for i in range(5)], 0
    mount = faults.mount
    (mount / "top").mkdir()
    for nth in range(100, 500, 23):
        prepare()
        if not faults.during(lambda: measfs("decrypt", "-r", "mnt/top", check=False), nth, KILL)[0]:
            break
        mount.kill()
        os.rename(lab.source / "top", lab.source / "moved")
        left = len(list(lab.source.glob(".measfs/convert/*.[ip]*")))
        most_left = max(most_left, left)
        assert ("left plaintext" in check_encrypted("-n").stdout) == bool(left)
        mount.start()
        assert not list(lab.source.glob(".measfs/convert/*"))
        os.rename(mount / "moved", mount / "top")
        assert all((mount / "top" / name).read_bytes() == b"secret " * 99 for name in names)
        measfs("encrypt", "-r", "mnt")
        assert not source_holds(lab, b"secret")
    assert most_left == len(names)


def test_the_image_of_a_deleted_file_fails_the_check_until_the_next_mount(lab):
    mount = interrupted(lab, options=GCM)
    (lab.source / "f").unlink()
    os.setxattr(lab.source, "user.measfs.policy", b"1")
    assert check_encrypted("-n").returncode == 1
    mount.start()
    assert not source_holds(lab, CONTENT) and check_encrypted("-n").returncode == 0
    mount.unmount()
    assert "deleted conversion images" in check_encrypted("--repair").stdout
    assert not list(lab.source.glob(".measfs/convert/*"))


@pytest.mark.parametrize("options", ["rw", GCM], ids=["encrypting", "decrypting"])
def test_a_half_converted_file_that_was_away_during_a_mount_is_whole(lab, options):
    mount = interrupted(lab, options=options)
    os.rename(lab.source / "f", "away")
    mount.start()
    assert not source_holds(lab, CONTENT)
    mount.unmount()
    os.rename("away", lab.source / "back")
    mount.start()
    assert (mount / "back").read_bytes() == CONTENT and is_encrypted(mount / "back")
    assert not list(lab.source.glob(".measfs/convert/*"))


@pytest.mark.root
@pytest.mark.parametrize("is_covered", [True, False])
def test_an_image_stays_while_its_file_could_be_out_of_sight(lab, is_covered):
    """Either a mount covers the file, or the filesystem that has it is not mounted."""
    place, elsewhere = lab.source / "d", lab.directory("elsewhere")
    place.mkdir()
    if not is_covered:
        lab.filesystem("tmpfs", at=place)
    mount = interrupted(lab, options=GCM, name="d/f")
    if is_covered:
        lab.filesystem("tmpfs", at=place)
    else:
        run("mount", "--move", place, elsewhere)
    mount.start()
    assert "keeps the image" in mount.messages()
    mount.unmount()
    run(*(["umount", place] if is_covered else ["mount", "--move", elsewhere, place]))
    mount.start()
    assert (mount / "d/f").read_bytes() == CONTENT
    assert not list(lab.source.glob(".measfs/convert/*"))


def test_a_mount_that_starts_locked_encrypts_the_image_once_it_has_the_key(lab):
    interrupted(lab, options=GCM)
    os.rename(lab.source / "f", "away")
    lab.file("secret", b"a passphrase")
    measfs("key", "add", "source", "--new-passfile", "secret")
    measfs("key", "remove", "source", "0", "--passfile", "secret")
    mount = lab.mount()
    assert source_holds(lab, CONTENT)
    measfs("unlock", "mnt", "--passfile", "secret")
    assert not source_holds(lab, CONTENT)
    os.rename("away", lab.source / "back")
    assert (mount / "back").read_bytes() == CONTENT


def test_the_keys_stay_while_a_kept_image_needs_them(lab):
    interrupted(lab, options=GCM)
    os.rename(lab.source / "f", "away")
    refusal = measfs("retire", "source", check=False)
    assert refusal.returncode == 1 and "fsck --repair" in refusal.stderr
    key = lab.file("key", data(32))
    measfs("key", "rotate", "source", "--new-keyfile", key)
    mount = lab.mount(f"keyfile={key}")
    refusal = measfs("upgrade", "-r", "mnt", check=False)
    assert refusal.returncode == 1 and "fsck --repair" in refusal.stderr
    mount.unmount()
    os.rename("away", lab.source / "back")
    measfs("fsck", "source", "--repair", "--keyfile", key)
    mount.start()
    measfs("upgrade", "-r", "mnt")
    assert (mount / "back").read_bytes() == CONTENT
