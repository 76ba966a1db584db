"""What the daemon and the kernel say to each other. ./dev uring runs these over io_uring too."""
import errno
import os
import re
import threading
from pathlib import Path

import pytest

import harness
from faults import CUT_REQUEST, ERROR, REPLY_BODY, REPLY_HEADER, Faults
from harness import GCM, data, opened

ENOTSUPP = 524
HEADER = Path("/usr/include/linux/fuse.h")


def flags_in_the_kernels_header():
    """The handshake's flags, by the number of their bit."""
    header = HEADER.read_text()
    section = header[header.index("#define FUSE_ASYNC_READ"):header.index("CUSE INIT request")]
    return {int(bit): name for name, bit in
            re.findall(r"#define FUSE_(\w+)\s+\(1\w* << (\d+)\)", section)}


def test_a_kernel_that_offers_every_flag_is_asked_only_for_those_that_are_meant(lab):
    """An option can add a flag that is newer than this header. ./dev protocol checks those."""
    mount = lab.mount("intake=device", command=[harness.programs / "mount.faulty"],
                      env={"MEASFS_OFFER_ALL": "1"})
    asked = int(re.search(r"asked for (\w+)", mount.messages())[1], 16)
    names = flags_in_the_kernels_header()
    assert {names.get(bit, f"bit {bit}") for bit in range(64) if asked >> bit & 1} == {
        "ASYNC_DIO", "ASYNC_READ", "BIG_WRITES", "CACHE_SYMLINKS", "DONT_MASK", "DO_READDIRPLUS",
        "HANDLE_KILLPRIV_V2", "INIT_EXT", "MAX_PAGES", "PARALLEL_DIROPS", "POSIX_ACL"}


def promptly(faults, action, *fault):
    """As Faults.during(). A caller that gets no reply is freed only by the daemon's death."""
    watchdog = threading.Timer(20, faults.mount.process.kill)
    watchdog.start()
    try:
        return faults.during(action, *fault)
    finally:
        watchdog.cancel()


@pytest.mark.parametrize("from_source, to_caller", [
    (511, 511), (512, errno.EIO), (ENOTSUPP, errno.EOPNOTSUPP), (4095, errno.EIO)])
def test_an_errno_that_fuse_cannot_carry_becomes_one_that_it_can(lab, options, from_source,
                                                                 to_caller):
    faults = Faults(lab, options)
    mount = faults.mount
    with opened(mount / "f", os.O_RDWR | os.O_CREAT | os.O_DIRECT) as fd:
        os.write(fd, data(100_000))
        for action in (lambda: os.pread(fd, 4096, 0), lambda: os.pwrite(fd, b"x", 0),
                       lambda: os.fsync(fd), lambda: os.stat(mount / "missing"),
                       lambda: os.statvfs(mount.path)):
            assert promptly(faults, action, 1, ERROR, from_source)[1] == to_caller
    assert (f"errno {from_source}" in mount.messages()) == (to_caller == errno.EIO)


@pytest.mark.parametrize("fault", [REPLY_HEADER, REPLY_BODY], ids=["header", "body"])
def test_a_reply_that_the_kernel_rejects_is_logged_and_frees_its_caller(lab, fault):
    faults = Faults(lab, f"{GCM},cache=none,intake=device")
    (faults.mount / "f").write_bytes(data(8192))
    with opened(faults.mount / "f") as fd:
        assert promptly(faults, lambda: os.pread(fd, 4096, 0), 1, fault) == ("reply", errno.EIO)
        assert os.pread(fd, 8192, 0) == data(8192)
    faults.mount.unmount()
    assert faults.mount.messages().count("rejected a reply") == 1


CUT_OFF = {
    "LOOKUP": lambda fd: os.stat("mnt/new"),
    "MKDIR": lambda fd: os.mkdir("mnt/new"),
    "SYMLINK": lambda fd: os.symlink("target", "mnt/new"),
    "RENAME": lambda fd: os.rename("mnt/f", "mnt/new"),
    "UNLINK": lambda fd: os.unlink("mnt/f"),
    "SETATTR": lambda fd: os.ftruncate(fd, 0),
    "SETXATTR": lambda fd: os.setxattr(fd, "user.new", b"value"),
    "READ": lambda fd: os.pread(fd, 3, 0),
    "WRITE": lambda fd: os.pwrite(fd, b"new", 0),
}


@pytest.mark.parametrize("operation", CUT_OFF)
def test_a_request_that_is_cut_off_is_refused_and_changes_nothing(lab, operation):
    opcode = int(re.search(rf"FUSE_{operation}\s+= (\d+)", HEADER.read_text())[1])
    stored = lab.file("source/f", b"old")
    faults = Faults(lab, "cache=none")
    with opened(faults.mount / "f") as fd:
        assert promptly(faults, lambda: CUT_OFF[operation](fd), 1, CUT_REQUEST, opcode) == (
            "request", errno.EIO)
        assert os.pread(fd, 9, 0) == b"old"
    assert os.listdir(lab.source) == ["f"] and os.listxattr(stored) == []
    assert f"malformed request with opcode {opcode};" in faults.mount.messages()
