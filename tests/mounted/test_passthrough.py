"""Plain files that the kernel reads and writes by itself."""
import ctypes
import errno
import mmap
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (KERNEL, LIBC, NOBODY, as_user, data, fails_with, is_encrypted, mount_measfs,
                     opened, set_switch, wait_until)


@pytest.mark.parametrize("other", ["cache=none", "cache=writeback", "backing_direct", "device=hdd"])
def test_passthrough_refuses_what_it_would_bypass(lab, other):
    result = mount_measfs("source", "mnt", "-o", f"passthrough,{other}", check=False)
    assert result.returncode == 1 and "does not go with" in result.stderr


@pytest.mark.root
@pytest.mark.skipif(KERNEL >= (6, 9), reason="needs an older kernel; see ./dev kernels")
def test_an_older_kernel_refuses_passthrough(lab):
    result = mount_measfs("source", "mnt", "-o", "passthrough", check=False)
    assert result.returncode == 32 and "Linux 6.9" in result.stderr
    assert not os.path.ismount("mnt")


@pytest.mark.root
@pytest.mark.skipif(KERNEL < (6, 9), reason="needs Linux 6.9")
class TestPassthrough:
    @pytest.fixture
    def mount(self, lab):
        return lab.mount("passthrough,allow_other")

    def test_plain_files_bypass_the_daemon_and_the_statistics_say_so(self, lab, mount):
        (mount / "f").write_bytes(data(300_000))
        with opened(mount / "f") as fd, mmap.mmap(fd, 0) as shared:
            shared[:4] = b"head"
            assert (mount / "f").read_bytes() == b"head" + data(300_000)[4:]
        assert (lab.source / "f").read_bytes() == b"head" + data(300_000)[4:]
        ops = mount.stats()["ops"]
        assert ops["read"]["count"] == ops["write"]["count"] == 0
        assert ops["open"]["passed_through"] + ops["create"]["passed_through"] == 3
        assert "3 opens were handed to the kernel" in (mount / ".measfs/stats.full").read_text()
        with fails_with(errno.EINVAL):
            mount.control("device hdd")

    def test_an_open_file_cannot_be_encrypted_and_a_closed_one_can(self, lab, mount):
        (mount / "f").write_bytes(data(9000))
        with opened(mount / "f", os.O_RDONLY):
            set_switch(mount / "f", False)
            with fails_with(errno.EBUSY):
                set_switch(mount / "f", True)
        set_switch(mount / "f", True)
        assert (mount / "f").read_bytes() == lab.decoder().read("f") == data(9000)

    def test_a_file_that_is_due_for_encryption_is_not_handed_over(self, lab, mount):
        (mount / "f").write_bytes(b"old")
        set_switch(mount.path, True)
        mount.remount()
        (mount / "f").write_bytes(data(5000))
        assert lab.decoder().kind("f") == "gcm" and (mount / "f").read_bytes() == data(5000)

    def test_a_mapping_counts_as_open(self, mount):
        (mount / "f").write_bytes(data(4096))
        # Python's own mmap would keep a descriptor.
        LIBC.mmap.restype = ctypes.c_void_p
        with opened(mount / "f", os.O_RDONLY) as fd:
            address = LIBC.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0))
        try:
            with fails_with(errno.EBUSY):
                set_switch(mount / "f", True)
            assert ctypes.string_at(address, 4096) == data(4096)
        finally:
            LIBC.munmap(ctypes.c_void_p(address), 4096)
        set_switch(mount / "f", True)

    def test_a_file_decrypted_while_open_stays_with_the_daemon(self, mount):
        (mount / "f").write_bytes(b"old")
        set_switch(mount / "f", True)
        with opened(mount / "f") as fd:
            set_switch(mount / "f", False)
            (mount / "f").write_bytes(b"new")
            assert os.pread(fd, 9, 0) == b"new"

    def test_ciphertext_written_as_plain_reads_back_the_same(self, lab, mount):
        (mount / "secret").write_bytes(data(9000))
        set_switch(mount / "secret", True)
        stored = (lab.source / "secret").read_bytes()
        (mount / "backup").write_bytes(stored)
        assert (mount / "backup").read_bytes() == stored
        wait_until(lambda: (lab.source / "backup").stat().st_size > len(stored), "the release")
        mount.remount()
        assert (mount / "backup").read_bytes() == stored and not is_encrypted(mount / "backup")

    def test_a_user_stays_out_of_the_reserved_blocks(self, lab):
        def fill():
            with fails_with(errno.ENOSPC):
                (mount / "f").write_bytes(bytes(12 << 20))

        lab.filesystem("ext4", megabytes=24, mkfs=["-m", "50", "-b", "4096"])
        mount = lab.mount("passthrough,allow_other")
        os.chmod(mount.path, 0o777)
        as_user(NOBODY, fill)
        (mount / "of root").write_bytes(bytes(4 << 20))
        assert mount.stats()["ops"]["write"]["count"] == 0

    def test_a_write_drops_set_id_bits(self, mount):
        (mount / "f").write_bytes(b"old")
        os.chmod(mount / "f", 0o6777)
        as_user(NOBODY, lambda: open(mount / "f", "ab", buffering=0).write(b"new"))
        assert (mount.source / "f").stat().st_mode & 0o7777 == 0o777

    def test_opens_race_with_conversions(self, lab, mount):
        """The readers pause, since a file that is always open could never be encrypted."""
        def read(seed):
            choices, reads = random.Random(seed), 0
            while not switching.done():
                assert (mount / "f").read_bytes() == content
                reads += 1
                time.sleep(choices.uniform(0, 0.004))
            return reads

        def switch():
            kinds = []
            for on in [True, False] * 20:
                try:
                    set_switch(mount / "f", on)
                except OSError as error:
                    assert error.errno == errno.EBUSY
                kinds.append(lab.decoder().kind("f"))
            return kinds

        content = data(200_000)
        (mount / "f").write_bytes(content)
        set_switch(mount / "f", True)
        set_switch(mount / "f", False)
        with ThreadPoolExecutor(3) as pool:
            switching = pool.submit(switch)
            assert all(pool.map(read, range(2)))
        assert switching.result().count("gcm") >= 5 and switching.result()[1::2] == ["plain"] * 20
