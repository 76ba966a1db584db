"""What the daemon and the kernel say to each other. ./dev uring runs these over io_uring too."""
import re
from pathlib import Path

import harness


def flags_in_the_kernels_header():
    """The handshake's flags, by the number of their bit."""
    header = Path("/usr/include/linux/fuse.h").read_text()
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
