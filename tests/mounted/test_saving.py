"""What replaces an encrypted file is encrypted, however a program saves it."""
import errno
import os
import time

import pytest

from harness import (CACHES, fails_with, is_encrypted, measfs, opened, rename2, run, set_switch,
                     source_holds)

EXCHANGE = 2

SCRIPTS = {
    "sed": "sed -i s/dawn/dusk/ f",
    "sed with a backup": "sed -i.bak s/dawn/dusk/ f",
    "rename away, as vim and emacs do": "mv f f~ && sed s/dawn/dusk/ f~ >f && rm f~",
    "from another directory": "mkdir d && sed s/dawn/dusk/ f >d/new && mv d/new f",
    "install": "sed s/dawn/dusk/ f >../new && install ../new f",
    "rsync": "sed s/dawn/dusk/ f >../new && rsync -I ../new f",
    "tar": "sed s/dawn/dusk/ f >../f && tar -cf - -C .. f | tar -xf -",
    "link": "sed s/dawn/dusk/ f >new && rm f && ln new f && rm new"}


def encrypted_file(lab, options=""):
    mount = lab.mount(options)
    (mount / "f").touch(), set_switch(mount / "f", True)
    (mount / "f").write_text("attack at dawn\n")
    return mount


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("way", SCRIPTS)
def test_a_file_stays_encrypted_when_it_is_saved(lab, cache, way):
    mount = encrypted_file(lab, cache)
    mount.remount()
    run("sh", "-c", SCRIPTS[way], cwd=mount.path)
    (mount / "other").write_text("notice")
    assert lab.decoder().read("f") == b"attack at dusk\n" and not source_holds(lab, b"attack")
    assert not is_encrypted(mount / "other")


@pytest.mark.parametrize("names", [("f", "new"), ("new", "f")])
def test_an_exchange_leaves_both_files_encrypted(lab, names):
    mount = encrypted_file(lab)
    (mount / "new").write_text("attack at dusk")
    rename2(*(mount / name for name in names), EXCHANGE)
    assert (mount / "f").read_text() == "attack at dusk" and not source_holds(lab, b"attack")


def test_a_file_that_is_still_being_written_is_encrypted_as_it_replaces_one(lab):
    mount = encrypted_file(lab, "cache=writeback")
    with opened(mount / "new", os.O_WRONLY | os.O_CREAT) as fd:
        os.write(fd, b"attack ")
        os.rename(mount / "new", mount / "f")
        os.write(fd, b"at dusk")
    assert lab.decoder().read("f") == b"attack at dusk" and not source_holds(lab, b"attack")


def test_a_file_that_was_decrypted_is_saved_plain(lab):
    mount = encrypted_file(lab)
    run("sed", "-i", "s/dawn/dusk/", mount / "f")
    set_switch(mount / "f", False)
    run("sed", "-i", "s/dusk/noon/", mount / "f")
    assert (lab.source / "f").read_text() == "attack at noon\n"


def test_a_locked_mount_puts_no_plain_file_in_the_place_of_an_encrypted_one(lab):
    mount = encrypted_file(lab)
    measfs("lock", mount.path)
    (mount / "new").write_text("plain")
    with fails_with(errno.ENOKEY):
        os.rename(mount / "new", mount / "f")
    assert lab.decoder().read("f") == b"attack at dawn\n"


@pytest.mark.root
def test_a_new_directory_or_a_new_policy_owes_nothing_to_a_deleted_file(lab):
    """ext4 gives the second directory the number of the first."""
    lab.filesystem("ext4", mkfs=["-b4096"])
    mount = encrypted_file(lab)
    (mount / "old").mkdir(), os.rename(mount / "f", mount / "old/f")
    time.sleep(0.02)
    run("rm", "-r", mount / "old")
    (mount / "new").mkdir(), set_switch(mount.path, False)
    for name in ("f", "new/f"):
        (mount / name).touch()
        assert not is_encrypted(mount / name)


def test_many_files_that_are_deleted_and_then_made_again_all_stay_encrypted(lab):
    mount, names = lab.mount(), [str(number) for number in range(400)]
    for name in names:
        (mount / name).touch()
    measfs("encrypt", "-r", mount.path), set_switch(mount.path, False)
    for action in (os.unlink, os.mknod):
        for name in names:
            action(mount / name)
    assert all(is_encrypted(mount / name) for name in names)
