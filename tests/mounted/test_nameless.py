"""Files that are made with O_TMPFILE."""
import errno
import os
import sys

from harness import data, fails_with, is_encrypted, measfs, opened, set_switch

NAMELESS = os.O_TMPFILE | os.O_RDWR


def give_name(fd, path):
    with opened("/proc/self/fd", os.O_PATH) as descriptors:
        os.link(str(fd), path, src_dir_fd=descriptors, follow_symlinks=True)


def test_it_is_written_and_then_linked_into_place(lab, mount):
    content = data(30_000)
    with opened(mount.path, NAMELESS, 0o640) as fd:
        os.write(fd, content)
        os.fchmod(fd, 0o600)
        assert os.listdir(mount.path) == [] and os.fstat(fd).st_nlink == 0
        give_name(fd, mount / "f")
        os.write(fd, b"more")
        assert os.path.samestat(os.fstat(fd), (mount / "f").stat())
    mount.remount()
    assert (mount / "f").read_bytes() == content + b"more"
    assert (mount / "f").stat().st_mode & 0o777 == 0o600
    assert (content[:32] in (lab.source / "f").read_bytes()) == ("encrypt" not in mount.options)


def test_it_follows_the_policy_of_its_directory(lab):
    mount = lab.mount("encrypt")
    (mount / "open").mkdir()
    set_switch(mount / "open", False)
    with opened(mount.path, NAMELESS) as secret, opened(mount / "open", NAMELESS) as plain:
        for fd in (secret, plain):
            os.write(fd, b"text")
        assert is_encrypted(secret) and not is_encrypted(plain)
        with fails_with(errno.EXDEV):
            give_name(plain, mount / "f")
        give_name(plain, mount / "open/f")
        set_switch(mount / "open", True)
        os.ftruncate(plain, 0)
        os.pwrite(plain, b"text", 0)
    assert lab.decoder().kind("open/f") == "gcm"


def test_one_that_is_never_linked_leaves_nothing_and_spoils_no_trace(lab):
    mount = lab.mount("encrypt")
    script = f"import os; os.write(os.open('mnt', {NAMELESS}), b'x'); open('mnt/f', 'w')"
    measfs("record", "mnt", "--out", "trace", "--", sys.executable, "-c", script, check=False)
    measfs("replay", "trace", lab.directory("again"))
    assert os.listdir(mount.path) == os.listdir("again") == ["f"]
