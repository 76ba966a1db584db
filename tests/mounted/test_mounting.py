"""mount.measfs as a command and as a daemon."""
import contextlib
import errno
import json
import mmap
import os
import platform
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import (GCM, data, fails_with, measfs, mount_measfs, mounts_under, opened, run,
                     set_switch, wait_until)


def unmount_background(lab, source, at):
    run("fusermount3", "-u", at)
    run("flock", "-w", "20", source, "true")


@pytest.mark.parametrize("arguments, status, cause", [
    (["source"], 1, "mountpoint"),
    (["source", "mnt", "extra"], 1, "extra"),
    (["source", "mnt", "-x"], 1, "-x"),
    (["source", "mnt", "-o", "encrpyt"], 1, "encrpyt"),
    (["source", "mnt", "-o", "cipher=rot13"], 1, "aes-256-xts"),
    (["source", "mnt", "-o", "device=floppy"], 32, "floppy: unknown device"),
    (["missing", "mnt"], 32, "missing: No such file"),
    (["source", "missing"], 32, "missing: No such file"),
    (["short", "mnt"], 32, "Not a directory"),
    (["source", "short"], 32, "Not a directory"),
    (["source", "mnt", "-o", "keyfile=short"], 32, "too short"),
    (["source", "mnt", "-o", "keyfile=missing"], 32, "cannot read missing"),
    (["source", "mnt", "-o", "keyfile=/dev/zero"], 32, "longer than"),
    (["source", "mnt", "-o", "passcmd=exit 3"], 32, "status 3"),
])
def test_bad_input_names_the_cause_and_changes_nothing(lab, arguments, status, cause):
    lab.file("short", b"12345")
    result = mount_measfs(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr
    assert mounts_under(lab.path) == [] and os.listdir(lab.source) == []


def test_returns_at_once_and_lets_go_of_every_pipe(lab):
    output = run("sh", "-c", 'out=$("$0" source mnt 2>&1 7>&1); echo "$?:$out"',
                 harness.programs / "mount.measfs").stdout
    (lab.mountpoint / "f").write_text("text")
    unmount_background(lab, lab.source, lab.mountpoint)
    assert output == "0:\n" and (lab.source / "f").read_text() == "text"


@pytest.mark.root
def test_mount_8_with_an_fstab_line(lab):
    source, at = lab.directory("my data, raw"), lab.directory("my mount, too")
    line = " ".join(str(path).replace(" ", r"\040") for path in (source, at))
    fstab = lab.file("fstab", f"{line} measfs rw,dev,suid,nofail,noatime,_netdev,"
                              "x-systemd.automount,encrypt 0 0\n".encode())
    # mount(8) looks only in /sbin, so the helper is laid over it, in a namespace of its own.
    script = f"""set -e
        mount -t overlay -o lowerdir={harness.programs}:$(realpath /sbin) overlay $(realpath /sbin)
        mount --fstab {fstab} -a; echo text >"$1/f"; findmnt -no FSTYPE,SOURCE "$1"; umount "$1"
        mount -t measfs "$0" "$1"; cat "$1/f"; umount "$1"; flock -w 20 "$0" true"""
    output = run("unshare", "-m", "sh", "-c", script, source, at).stdout
    assert output == f"fuse.measfs {source}\ntext\n"
    assert lab.decoder(source).kind("f") == "gcm"


@pytest.mark.root
def test_logs_to_syslog_in_the_background(lab):
    script = """set -e
        mkdir dev; mount -t tmpfs tmpfs dev; cp -a /dev/null /dev/fuse /dev/urandom dev
        ln -s "$PWD/syslog" dev/log; mount --move dev /dev
        "$0" source mnt -o encrypt; touch mnt/f; umount mnt; flock -w 20 source true"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind("syslog")
        syslog.settimeout(10)
        run("unshare", "-m", "sh", "-c", script, harness.programs / "mount.measfs")
        assert b"mounted" in syslog.recv(9000) and b"needs a backup" in syslog.recv(9000)


def test_a_stale_mount_says_how_to_recover(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_text("text")
    mount.process.kill()
    mount.reap(-signal.SIGKILL)
    result = mount_measfs("source", "mnt", check=False)
    assert result.returncode == 32 and "fusermount3 -u" in result.stderr
    run("fusermount3", "-u", "mnt")
    mount.start()
    assert (mount / "f").read_text() == "text"


def test_sigterm_flushes_what_the_kernel_holds(lab, mount):
    content = data(20 << 20)
    fd = os.open(mount / "f", os.O_RDWR | os.O_CREAT)
    os.write(fd, content)
    mapping = None if "cache=none" in mount.options else mmap.mmap(fd, 0)
    if mapping:
        mapping[:6] = b"mapped"
        content = b"mapped" + content[6:]
    mount.process.terminate()
    mount.reap(0)
    assert mounts_under(lab.path) == []
    if mapping:
        mapping.close()
    with fails_with(errno.ENOTCONN, errno.ECONNABORTED):
        os.fsync(fd)
    with contextlib.suppress(OSError):
        os.close(fd)
    mount.start()
    assert (mount / "f").read_bytes() == content


def test_sigterm_ends_a_daemon_whose_callers_look_for_holes(lab):
    """Such a request waits for writes that another thread has to serve."""
    def write_and_seek(path, rounds):
        with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
            while True:
                os.pwrite(file.fileno(), b"x", 0)
                os.lseek(file.fileno(), 0, os.SEEK_HOLE)
                rounds.append(path)

    for _ in range(5):
        mount, rounds = lab.mount("cache=writeback"), []
        with ThreadPoolExecutor() as pool:
            for name in "abcd":
                pool.submit(write_and_seek, mount / name, rounds)
            wait_until(lambda: len(set(rounds)) == 4, "the callers")
            mount.process.terminate()
            mount.reap(0)
        assert mounts_under(lab.path) == []


@pytest.mark.root
def test_killing_the_daemon_during_a_seek_for_a_hole_leaves_nobody_hanging(lab):
    """The seek waits for writes, of which the modelled device takes 25 a second."""
    profile = {"name": "slow", "read_mb_s": 100, "write_mb_s": 0.1, "read_latency_us": 0,
               "write_latency_us": 0, "write_cache_bytes": 0}
    mount = lab.mount("cache=writeback,backing_direct,"
                      f"device={lab.file('slow.json', json.dumps(profile).encode())}")
    script = ("import os; fd = os.open('mnt/f', os.O_WRONLY | os.O_CREAT); "
              "os.write(fd, b'x' * 400_000); os.lseek(fd, 0, os.SEEK_HOLE)")
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as caller:
        wait_until(lambda: any(path.stat().st_size for path in lab.source.iterdir()), "a write")
        mount.process.kill()
        try:
            complaint = caller.communicate(timeout=20)[1]
        except subprocess.TimeoutExpired:
            run("umount", "-c", "-f", mount.path, check=False)
            raise
    mount.reap(-signal.SIGKILL)
    assert b"connection abort" in complaint or b"not connected" in complaint
    run("umount", mount.path)


def test_a_keyed_source_has_one_writer(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_text("text")
    for result in (mount_measfs("source", lab.directory("mnt2"), check=False),
                   measfs("fsck", "source", check=False)):
        assert result.returncode and "only one writer" in result.stderr
    assert (lab.mount("ro", at=lab.path / "mnt2") / "f").read_text() == "text"


def test_the_first_key_waits_for_other_mounts_to_go(lab):
    first, second = lab.mount(), lab.mount(at=lab.directory("mnt2"))
    (first / "f").write_text("text")
    with fails_with(errno.EBUSY):
        set_switch(first / "f", True)
    second.unmount()
    set_switch(first / "f", True)
    assert lab.decoder().read("f") == b"text"


@pytest.mark.root
def test_a_read_only_source(lab):
    lab.filesystem("tmpfs")
    mount = lab.mount("encrypt")
    (mount / "f").write_text("text")
    mount.unmount()
    run("mount", "-o", "remount,ro", lab.source)
    mount.start()
    assert (mount / "f").read_text() == "text" and mount.stats()["ops"]["read"]["count"] == 1
    for change in ((mount / "g").touch, lambda: set_switch(mount / "f", False)):
        with fails_with(errno.EROFS):
            change()
    assert "Read-only" in measfs("decrypt", mount / "f", check=False).stderr


def test_stacked_on_itself(lab):
    lower = lab.mount(GCM)
    refusal = mount_measfs("mnt", lab.directory("mnt2"), check=False)
    assert refusal.returncode == 32 and "control" in refusal.stderr
    key = lab.file("key", data(32))
    upper = lab.mount(f"control=.upper,keyfile={key}", lower.path, lab.path / "mnt2")
    set_switch(upper.path, True)
    (upper / "f").write_bytes(data(10_000))
    upper.remount()
    assert (upper / "f").read_bytes() == data(10_000) and os.listdir(upper.path) == ["f"]
    assert os.stat(lower / "f").st_size == 3 * 4096 + (10_000 - 8000)
    assert lab.decoder().read("f") == (lower / "f").read_bytes()
    assert "read" in (upper / ".upper/stats").read_text()


@pytest.mark.root
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has a TSC")
def test_a_tsc_that_the_kernel_rejected_is_not_used(lab):
    listed = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
    lab.file("clocks", b"hyperv_clocksource_tsc_page acpi_pm \n")
    mount = lab.mount(command=["sh", "-c", f'mount --bind clocks {listed} && exec "$0" "$@"',
                               harness.programs / "mount.measfs"])
    run("umount", listed)
    assert mount.stats()["clock"]["source"] == "monotonic"


@pytest.mark.root
def test_backing_direct_leaves_nothing_in_the_cache_below(lab):
    lab.filesystem("ext4")
    mount = lab.mount("backing_direct,encrypt,cache=none")
    (mount / "f").write_bytes(data(8 << 20))
    assert (mount / "f").read_bytes() == data(8 << 20)
    assert int(run("fincore", "-nbo", "RES", lab.source / "f").stdout) <= 32 << 10


@pytest.mark.root
def test_backing_direct_needs_a_source_that_has_it(lab):
    lab.filesystem("ramfs")
    assert "O_DIRECT" in mount_measfs("source", "mnt", "-o", "backing_direct", check=False).stderr


def test_a_long_conversion_stalls_nothing_else_and_can_be_interrupted(lab):
    mount = lab.mount("threads=1,cache=none")
    (mount / "other").write_text("text")
    with opened(lab.source / "big", os.O_WRONLY | os.O_CREAT) as fd:
        for _ in range(400):
            os.write(fd, bytes([1]) * (1 << 20))
    with subprocess.Popen([harness.programs / "measfs", "encrypt", mount / "big"]) as converter:
        wait_until(lambda: list(lab.source.glob(".measfs/convert/*.partial")), "the conversion")
        assert (mount / "other").read_text() == "text"
        converter.terminate()
    assert os.listdir(lab.source / ".measfs/convert") == []
    assert os.stat(lab.source / "big").st_size == 400 << 20


def test_sigterm_to_a_detached_mount_flushes_it_and_spares_its_successor(lab):
    # libfuse frees its copy of the mountpoint's name only by unmounting that name.
    old = lab.mount("cache=writeback", env={"ASAN_OPTIONS": "detect_leaks=0"})
    holder = subprocess.Popen([sys.executable, "-c", "f = open('mnt/f', 'w'); f.write('text'); "
                               "f.flush(); print(flush=True); input()"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with holder:
        holder.stdout.readline()
        run("fusermount3", "-uz", "mnt")
        new = lab.mount(source=lab.directory("source2"))
        old.process.terminate()
        old.reap(0)
        holder.kill()
    assert (lab.source / "f").read_text() == "text" and new.stats()["schema"] == 1


def test_two_mounts_racing_for_the_first_key_both_lose(lab):
    def encrypt(mount):
        (mount / mount.path.name).touch()
        with fails_with(errno.EBUSY):
            set_switch(mount / mount.path.name, True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encrypt, [lab.mount(), lab.mount(at=lab.directory("mnt2"))]))
    assert not (lab.source / ".measfs").exists()
