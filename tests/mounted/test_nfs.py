"""A source on NFS, whose server checks each call again by the ids that come with it.

The server is the kernel's own, on the loopback interface, so these tests run only in a guest.
"""
import os
import re
import stat
from pathlib import Path

import pytest

from harness import IN_GUEST, NOBODY, as_user, data, fallocate, measfs, opened, run

pytestmark = [pytest.mark.root,
              pytest.mark.skipif(not IN_GUEST, reason="./dev kernels runs this in a guest")]

GROUP = 4242
FOREVER = 2**31 - 1
NO_SUBTREE_CHECK, HAS_FSID = 0x400, 0x2000


@pytest.fixture
def nfs_lab(lab):
    """Its source is an export on which root stays root. This does the work of rpc.mountd."""
    exported, server = lab.directory("exported"), Path("/proc/fs/nfsd")
    run("modprobe", "--all", "nfsd", "nfsv4")
    run("mount", "-t", "nfsd", "nfsd", server)
    for cache, entry in (
            ("auth.unix.ip", f"nfsd 127.0.0.1 {FOREVER} local"),
            ("nfsd.export", f"local {exported} {FOREVER} {NO_SUBTREE_CHECK | HAS_FSID} 0 0 0"),
            ("nfsd.fh", rf"local 1 \x00000000 {FOREVER} {exported}")):
        Path("/proc/net/rpc", cache, "channel").write_text(entry + "\n")
    (server / "versions").write_text("-3\n")  # It would need rpcbind.
    (server / "nfsv4gracetime").write_text("10\n")
    (server / "threads").write_text("2\n")
    run("mount", "-i", "-t", "nfs4", "-o", "vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1",
        "127.0.0.1:/", lab.source)
    yield lab
    for mount in lab.mounts:
        mount.unmount()
    run("umount", lab.source)
    (server / "threads").write_text("0\n")
    run("umount", server)


def test_a_supplementary_group_may_change_content(nfs_lab):
    content, shared = data(10_000), nfs_lab.source / "shared"
    shared.mkdir()
    for name in ("empty", "plain", "set-uid"):
        (shared / name).write_bytes(b"" if name == "empty" else content)
    for path in (shared, *shared.iterdir()):
        os.chown(path, 0, GROUP)
        os.chmod(path, 0o4770 if path.name == "set-uid" else 0o770)
    mount = nfs_lab.mount("encrypt,allow_other")

    def change():
        for path in (mount / "shared").iterdir():
            with opened(path, os.O_RDWR) as fd:
                os.pwrite(fd, content, 0)
                os.copy_file_range(fd, fd, len(content), 0, len(content))
                if path.name == "plain":
                    fallocate(fd, 0, 0, 3 * len(content))
                os.fsync(fd)

    as_user(NOBODY, change, groups=[GROUP])
    assert nfs_lab.decoder().read("shared/empty") == 2 * content
    assert (shared / "plain").read_bytes() == 2 * content + bytes(len(content))
    assert not (shared / "set-uid").stat().st_mode & stat.S_ISUID


def nfs_counters(point, op):
    """Requests, and their milliseconds in the queue and on the round trip."""
    ours = Path("/proc/self/mountstats").read_text().split(f"mounted on {point} ")[1]
    columns = re.search(rf"\b{op}: (.*)", ours)[1].split()
    return {"requests": int(columns[0]), "queue_ms": int(columns[5]),
            "round_trip_ms": int(columns[6])}


def test_the_server_is_named_and_its_times_are_the_kernels(nfs_lab):
    mount = nfs_lab.mount("cache=none,backing_direct")
    with opened(mount / "f", os.O_RDWR | os.O_CREAT) as fd:
        mount.control("reset")
        before = nfs_counters(nfs_lab.source, "WRITE")
        for block in range(200):
            os.pwrite(fd, data(4096), block << 12)
        stats, after = mount.stats(), nfs_counters(nfs_lab.source, "WRITE")
    writes, split = stats["below"]["nfs"]["WRITE"], stats["below"]["split"]
    print(writes, split)
    assert writes == {key: after[key] - before[key] for key in after} and writes["requests"] == 200
    assert writes["round_trip_ms"] * 1e6 < stats["ops"]["write"]["layers"]["backing"]["sum_ns"]
    assert split["device_ns"] is None and split["other_wait_ns"] > 0
    screen = measfs("stats", "mnt").stdout
    assert "The source is nfs4 (127.0.0.1:/)." in screen and "NFS server" in screen
