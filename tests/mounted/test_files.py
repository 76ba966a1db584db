"""What a local filesystem offers, on plain and encrypted files in every cache mode."""
import errno
import fcntl
import mmap
import os
import socket
import stat
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (CACHE_SECONDS, MAPS_WITHOUT_CACHE, VARIANTS, data, fails_with, fallocate,
                     is_encrypted, opened, read_uncached, rename2, run, set_switch)

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
CREATE = os.O_RDWR | os.O_CREAT


def in_parallel(action, items):
    with ThreadPoolExecutor(len(items)) as pool:
        list(pool.map(action, items))


def test_appends_from_several_processes(mount):
    script = 'for p in a b c d; do (for i in $(seq 150); do echo "$0$p$i" >>log; done) & done; wait'
    run("sh", "-c", script, "first-", cwd=mount.path)
    mount.remount()
    run("sh", "-c", script, "second-", cwd=mount.path)
    assert sorted(read_uncached(mount / "log").decode().splitlines()) == sorted(
        f"{turn}-{p}{i}" for turn in ("first", "second") for p in "abcd" for i in range(1, 151))


def test_shared_mapping(mount):
    (mount / "f").write_bytes(data(10_000))
    with opened(mount / "f") as fd:
        with mmap.mmap(fd, 0, mmap.MAP_PRIVATE) as private:
            assert private[:] == data(10_000)
        if "cache=none" in mount.options and not MAPS_WITHOUT_CACHE:
            with fails_with(errno.ENODEV):
                mmap.mmap(fd, 0)
            return
        with mmap.mmap(fd, 0) as shared:
            shared[4090:4100] = b"0123456789"
            assert os.pread(fd, 10, 4090) == b"0123456789"
    mount.remount()
    assert (mount / "f").read_bytes() == data(10_000)[:4090] + b"0123456789" + data(10_000)[4100:]


def test_holes(mount):
    far = 10 << 30
    with opened(mount / "f", CREATE) as fd:
        os.pwrite(fd, b"start", 0)
        os.pwrite(fd, b"x", far)
        os.fsync(fd)
    run("cp", "--sparse=always", mount / "f", mount / "copy")
    set_switch(mount / "copy", not is_encrypted(mount / "copy"))
    for name in ("f", "copy"):
        with opened(mount / name) as fd:
            assert os.lseek(fd, 0, os.SEEK_HOLE) in (4096, 8192)
            assert os.lseek(fd, 1 << 20, os.SEEK_DATA) == far
            assert os.lseek(fd, far, os.SEEK_HOLE) == far + 1
            assert os.pread(fd, 10, far - 3) == b"\0\0\0x"
        assert os.stat(mount.source / name).st_blocks * 512 < 64 << 10


def test_every_reply_has_the_plaintext_size(mount):
    (mount / "a").write_bytes(data(5000))
    mount.remount()
    os.link(mount / "a", mount / "b")
    assert os.stat(mount / "b").st_size == 5000
    os.rename(mount / "b", mount / "c")
    assert os.stat(mount / "c").st_size == 5000
    os.chmod(mount / "c", 0o600)
    assert os.stat(mount / "c").st_size == 5000
    mount.remount()
    assert [entry.stat().st_size for entry in os.scandir(mount.path)] == [5000, 5000]


@pytest.mark.parametrize("size", [5000, 1 << 20])
def test_open_but_gone(mount, size):
    (mount / "d").mkdir()
    for name in ("unlinked", "replaced", "new"):
        (mount / "d" / name).write_bytes(data(size, name))
    with opened(mount / "d/unlinked") as unlinked, opened(mount / "d/replaced") as replaced:
        os.unlink(mount / "d/unlinked")
        os.rename(mount / "d/new", mount / "d/replaced")
        os.unlink(mount / "d/replaced")
        os.rmdir(mount / "d")
        for fd, name in ((unlinked, "unlinked"), (replaced, "replaced")):
            os.fchmod(fd, 0o600)
            os.ftruncate(fd, size - 1)
            set_switch(fd, not is_encrypted(fd))
            assert (os.fstat(fd).st_nlink, os.fstat(fd).st_size) == (0, size - 1)
            assert read_uncached(f"/proc/self/fd/{fd}") == data(size, name)[:-1]
    assert os.listdir(mount.source) == [".measfs"]


def test_parallel_copies(lab, mount):
    original = lab.file("original", data(100_001))
    run("sh", "-c", f'seq 100 | xargs -P100 -I@ cp {original} @', cwd=mount.path)
    assert all(read_uncached(mount / str(i)) == data(100_001) for i in range(1, 101))


def test_writers_on_the_halves_of_one_block(mount):
    def write_half(half):
        with opened(mount / "f", CREATE) as fd:
            for turn in range(300):
                content = bytes([turn % 250 + half]) * 2048
                os.pwrite(fd, content, 2048 * half)
                assert os.pread(fd, 2048, 2048 * half) == content

    in_parallel(write_half, [0, 1])
    mount.remount()
    assert (mount / "f").read_bytes() == bytes([49]) * 2048 + bytes([50]) * 2048


def test_readers_and_writers_during_conversions(mount):
    def act(role):
        with opened(mount / "f") as fd:
            for turn in range(60):
                if role == 0:
                    set_switch(fd, turn % 2)
                else:
                    os.pwrite(fd, data(9000, turn), role * 9000)
                    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                    assert os.pread(fd, 9000, role * 9000) == data(9000, turn)

    (mount / "f").write_bytes(bytes(9000))
    in_parallel(act, [0, 1, 2, 3])
    mount.remount()
    assert (mount / "f").read_bytes() == bytes(9000) + data(9000, 59) * 3


def test_every_file_type(mount):
    os.mkfifo(mount / "fifo")
    os.symlink("t" * 4095, mount / "link")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("mnt/socket")
    names = ["fifo", "link", "socket"]
    if os.geteuid() == 0:
        os.mknod(mount / "char", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        os.mknod(mount / "block", stat.S_IFBLK | 0o600, os.makedev(259, 70000))
        names += ["char", "block"]
    mount.remount()
    for name in names:
        above, below = os.lstat(mount / name), os.lstat(mount.source / name)
        assert (above.st_mode, above.st_rdev, above.st_ino) == (below.st_mode, below.st_rdev,
                                                                below.st_ino)
    assert os.readlink(mount / "link") == "t" * 4095
    assert os.statvfs(mount.path).f_blocks == os.statvfs(mount.source).f_blocks


def test_rename_flags(mount):
    (mount / "a").write_text("a")
    (mount / "b").mkdir()
    (mount / "b/f").write_text("f")
    with fails_with(errno.EEXIST):
        rename2(mount / "a", mount / "b/f", RENAME_NOREPLACE)
    rename2(mount / "a", mount / "b", RENAME_EXCHANGE)
    assert ((mount / "b").read_text(), (mount / "a/f").read_text()) == ("a", "f")
    with opened(mount / "a", os.O_RDONLY) as fd:
        os.fsync(fd)


def test_locks(mount):
    with opened(mount / "f", CREATE) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        fcntl.lockf(fd, fcntl.LOCK_EX, 10)
        assert run("flock", "-n", mount / "f", "true", check=False).returncode == 1
        child = os.fork()
        if child == 0:
            try:
                fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 10)
            except BlockingIOError:
                os._exit(7)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    run("flock", "-n", mount / "f", "true")


def test_xattrs_and_acls_round_trip(lab, mount):
    tree = lab.directory("tree")
    (tree / "f").write_bytes(data(5000))
    os.setxattr(tree / "f", "user.binary", data(300))
    os.setxattr(tree / "f", "user.empty", b"")
    run("setfacl", "-m", "u:1234:r,d:g:4321:rx", tree)
    run("rsync", "-aAX", tree, mount.path)
    run("rsync", "-aAX", mount / "tree", lab.directory("back"))
    assert run("rsync", "-aAXcni", tree, "back").stdout == ""
    assert os.getxattr("back/tree/f", "user.binary") == data(300)


def test_direct_and_synchronous_callers(mount):
    flags = CREATE | os.O_DIRECT | os.O_SYNC
    with mmap.mmap(-1, 3 << 20) as buffer, opened(mount / "f", flags) as fd:
        buffer[:] = data(3 << 20)
        assert os.pwrite(fd, buffer, 4096) == 3 << 20
        assert os.preadv(fd, [buffer], 0) == 3 << 20
        assert buffer[:] == bytes(4096) + data(3 << 20)[:-4096]


def test_a_file_too_large_is_refused(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_bytes(b"kept")
    with fails_with(errno.EFBIG):
        os.truncate(mount / "f", (1 << 62) + 1)
    assert read_uncached(mount / "f") == b"kept"


@pytest.mark.parametrize("cache", ["cache=auto", "cache=none"])
def test_changes_below_are_seen_and_not_overwritten(lab, cache):
    mount = lab.mount(cache)
    (mount / "f").write_bytes(b"one")
    assert (mount / "f").read_bytes() == b"one"
    run("fallocate", "-l", "4", mount / "f")
    for path, word in ((lab.source, b"two "), (mount, b"three "), (lab.source, b"four")):
        with open(path / "f", "ab") as file:
            file.write(word)
    time.sleep(CACHE_SECONDS + 0.1)
    assert (mount / "f").read_bytes() == (lab.source / "f").read_bytes() == b"one\0two three four"
    with opened(lab.source / "f") as fd:
        os.pwrite(fd, b"ONE", 0)
    assert (mount / "f").read_bytes().startswith(b"ONE")


def test_the_cache_above_outlives_writing_and_closing(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_bytes(data(1 << 16))
    assert (mount / "f").read_bytes() == data(1 << 16)
    assert mount.stats()["ops"]["read"]["bytes"] == 0


@pytest.mark.root
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
def test_full_disk(lab, options, kind):
    lab.filesystem(kind, megabytes=8)
    mount = lab.mount(options)
    (mount / "spare").write_bytes(data(1 << 20))
    chunk, synced = data(100_003), 0
    with fails_with(errno.ENOSPC), opened(mount / "f", CREATE | os.O_APPEND) as fd:
        while True:
            written = os.write(fd, chunk[synced % len(chunk):])
            os.fsync(fd)
            synced += written
    os.unlink(mount / "spare")
    mount.remount()
    with open(mount / "f", "ab") as file:
        file.write(b"end")
    content = (mount / "f").read_bytes()
    assert synced > 1 << 20 and content.endswith(b"end")
    assert content[:synced] == (chunk * 100)[:synced]


@pytest.mark.root
def test_a_direct_write_that_fits_in_part_says_that_the_source_is_full(lab, options):
    lab.filesystem("tmpfs", megabytes=8)
    mount = lab.mount(options)
    (mount / "spare").write_bytes(data(100_000))
    with fails_with(errno.ENOSPC), opened(mount / "f", CREATE | os.O_DIRECT) as fd, \
            mmap.mmap(-1, 1 << 20) as aligned:
        aligned.write(data(1 << 20))
        for _ in range(9):
            os.write(fd, aligned)


@pytest.mark.root
def test_source_without_fallocate_or_xattrs(lab, options):
    lab.filesystem("ramfs")
    mount = lab.mount(options)
    with opened(mount / "f", CREATE) as fd:
        os.posix_fallocate(fd, 0, 20_000)
        os.pwrite(fd, data(30_000), 50_000)
    with fails_with(errno.ENOTSUP):
        os.setxattr(mount / "f", "user.x", b"1")
    with fails_with(errno.ENOTSUP):
        set_switch(mount.path, True)
    for _ in range(2):
        set_switch(mount / "f", not is_encrypted(mount / "f"))
        mount.remount()
        assert (mount / "f").read_bytes() == bytes(50_000) + data(30_000)


@pytest.mark.parametrize("options", [kind for kind in VARIANTS if "cache=none" not in kind])
def test_data_in_the_kernels_cache_is_no_hole(lab, options):
    mount = lab.mount(f"{options},threads=1")
    with opened(mount / "f", CREATE) as fd:
        os.ftruncate(fd, 1 << 20)
        with mmap.mmap(fd, 0) as shared:
            shared[500_000:500_004] = b"data"
            os.pwrite(fd, b"more", 2 << 20)
            run("cp", mount / "f", "copy")
    assert open("copy", "rb").read() == (bytes(500_000) + b"data").ljust(2 << 20, b"\0") + b"more"


def test_replacing_a_file_never_fails_its_readers(lab):
    def act(role):
        for _ in range(400 if role == "writer" else 4000):
            if role == "writer":
                (mount / "new").write_bytes(content)
                os.rename(mount / "new", mount / "f")
            else:
                with opened(mount / "f", os.O_RDONLY) as fd:
                    assert os.fstat(fd).st_size == len(content)

    mount, content = lab.mount("encrypt"), data(400_000)
    (mount / "f").write_bytes(content)
    in_parallel(act, ["writer", "reader"])


def test_a_shrunk_file_grows_back_with_zeros(mount):
    for size in (1, 15, 16, 4081, 4095, 4096, 4097):
        (mount / "f").write_bytes(data(10_000))
        os.truncate(mount / "f", size)
        os.truncate(mount / "f", 10_000)
        assert read_uncached(mount / "f") == data(10_000)[:size].ljust(10_000, b"\0")


@pytest.mark.heavy
@pytest.mark.parametrize("cache", ["cache=auto", "cache=writeback"])
def test_racing_creators_lose_no_append(lab, cache):
    mount = lab.mount(cache)
    run("sh", "-c", "for p in a b c d; do (for i in $(seq 3000); do echo >>$i; done) & done; wait",
        cwd=mount.path)
    mount.unmount()
    assert {path.stat().st_size for path in lab.source.iterdir()} == {4}


def test_what_is_not_supported_gives_the_errors_that_the_manual_names(lab):
    clone, extents, get_flags = 0x40049409, 0xc020660b, 0x80086601
    with opened(lab.mount("encrypt") / "f", os.O_RDWR | os.O_CREAT) as fd:
        os.write(fd, bytes(1 << 16))
        for attempt in (lambda: fcntl.ioctl(fd, clone, fd),
                        lambda: fcntl.ioctl(fd, extents, struct.pack("QQ16x", 0, 1 << 16)),
                        lambda: fallocate(fd, 8, 0, 4096), lambda: fallocate(fd, 32, 0, 4096)):
            with fails_with(errno.EOPNOTSUPP):
                attempt()
        with fails_with(errno.ENOTTY, errno.EOPNOTSUPP):
            fcntl.ioctl(fd, get_flags, bytes(8))


@pytest.mark.parametrize("kind", ["defaults", "encrypt", "encrypt,cipher=aes-256-xts"])
def test_uncached_writers_share_the_blocks_of_one_file(lab, kind):
    def write_every_fourth(first):
        for at in range(1000 * first, len(content), 4000):
            os.pwrite(fd, content[at:at + 1000], at)

    mount, content = lab.mount(f"cache=none,{kind}"), data(400_000)
    (mount / "f").write_bytes(bytes(len(content)))
    with opened(mount / "f") as fd, ThreadPoolExecutor(4) as pool:
        list(pool.map(write_every_fourth, range(4)))
    assert (mount / "f").read_bytes() == content


def test_asking_for_a_birth_time_gets_an_answer(lab):
    mount = lab.mount()
    (mount / "f").write_bytes(b"four")
    assert run("stat", "-c", "%s %W", mount / "f").stdout == "4 0\n"
