"""Runs the real programs on real mounts."""
import contextlib
import ctypes
import errno
import functools
import json
import os
import pickle
import random
import re
import shutil
import signal
import stat
import subprocess
import threading
import time
from pathlib import Path

import pytest

import decoder

PROJECT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MEASFS_BUILD", PROJECT / "build")).resolve()
SANITIZED = bool(os.environ.get("MEASFS_SANITIZED"))
IN_GUEST = bool(os.environ.get("MEASFS_EMULATED"))
IS_SLOW = SANITIZED or IN_GUEST
INTAKE = os.environ.get("MEASFS_INTAKE", "device")
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
MAPS_WITHOUT_CACHE = KERNEL >= (6, 6)
SWITCH = "user.measfs.encrypt"
GCM = "encrypt,cipher=aes-256-gcm"
XTS = "encrypt,cipher=aes-256-xts"
CACHES = ["cache=auto", "cache=none", "cache=writeback"]
VARIANTS = [f"{cache},{kind}".rstrip(",") for kind in ("", GCM, XTS) for cache in CACHES]
EACH_KIND_AND_CACHE_ONCE = VARIANTS[::4]
NOBODY = 65534
CACHE_SECONDS = 1.0

# A caller of a hung daemon cannot be interrupted, so it is the daemon that gets killed.
WATCHDOG_SECONDS = 240

LIBC = ctypes.CDLL(None, use_errno=True)
programs = BUILD


def run(*command, check=True, **options):
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("timeout", 200)
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert not check or result.returncode == 0, (command, result.stdout, result.stderr)
    return result


def measfs(*arguments, **options):
    return run(programs / "measfs", *arguments, **options)


def mount_measfs(*arguments, **options):
    return run(programs / "mount.measfs", *arguments, **options)


@functools.cache
def can_mount():
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError:
        return False
    return bool(shutil.which("fusermount3"))


def prepare_session(path):
    """As root, moves into a mount namespace where users may mount. True if `path` is mounted."""
    global programs
    clone_newns = 0x20000
    is_isolated = os.geteuid() == 0 and can_mount() and LIBC.unshare(clone_newns) == 0
    if is_isolated:
        run("mount", "--make-rprivate", "/")
        # A policy is a user attribute, and tmpfs has those since Linux 6.6.
        what = ["-t", "tmpfs", "-o", "nr_inodes=0", "tmpfs"] if KERNEL >= (6, 6) else ["-B", path]
        run("mount", *what, path)
        os.mknod(path / "fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
        os.chmod(path / "fuse", 0o666)
        run("mount", "--bind", path / "fuse", "/dev/fuse")
        # A daemon that is killed leaves its entry in libmount's table.
        run("mount", "-t", "tmpfs", "-o", "mode=755,X-mount.mkdir", "tmpfs", "/run/mount")
        # A daemon without root needs it for that intake.
        if INTAKE == "uring" and not os.path.ismount("/sys/fs/fuse/connections"):
            run("mount", "-t", "fusectl", "none", "/sys/fs/fuse/connections")
    path.chmod(0o755)
    programs = path / "bin"
    programs.mkdir()
    for name in ("measfs", "mount.measfs", "umount.measfs", "tests/mount.faulty",
                 "tests/without_io_uring", "tests/recording_disk", "tests/async_write"):
        shutil.copy(BUILD / name, programs)
    (programs / "umount.fuse.measfs").symlink_to("umount.measfs")
    return is_isolated


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)


def family_of(pid):
    children = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, listing.read_text().split())
    return [pid, *(each for child in children for each in family_of(child))]


def mounts_under(path):
    with open("/proc/self/mountinfo", "rb") as table:
        points = [line.split()[4].decode("unicode_escape") for line in table]
    return [point for point in points if Path(point).is_relative_to(path)]


def kernel_has_events(*events):
    """Whether these tracepoints could be attached to, as the kernel says and not as measfs does."""
    paths = " ".join(f"/sys/kernel/tracing/events/{event}" for event in events)
    return os.path.exists("/sys/kernel/btf/vmlinux") and run(
        "unshare", "--mount", "sh", "-c", f"mount -t tracefs none /sys/kernel/tracing; ls {paths}",
        check=False).returncode == 0


def needs_fuse_tracepoints():
    if KERNEL <= (6, 12) or not kernel_has_events("fuse/fuse_request_send",
                                                  "fuse/fuse_request_end"):
        pytest.skip("needs root and a kernel whose tracepoints show the ids of FUSE requests")


def data(size, seed=0):
    return random.Random(seed).randbytes(size)


def paths_under(top):
    """Unlike rglob(), it never looks at what a symlink leads to."""
    return [Path(folder, name) for folder, folders, files in os.walk(top, onerror=fail_walk)
            for name in folders + files]


def fail_walk(error):
    raise error


def source_holds(lab, text):
    return any(text in path.read_bytes() for path in lab.source.rglob("*") if path.is_file())


def set_switch(path, on):
    os.setxattr(path, SWITCH, b"1" if on else b"0")


def is_encrypted(path):
    return {b"0": False, b"1": True}[os.getxattr(path, SWITCH)]


@contextlib.contextmanager
def fails_with(*codes):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in codes, errno.errorcode[caught.value.errno]


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR, mode=0o644):
    fd = os.open(path, flags, mode)
    try:
        yield fd
    finally:
        os.close(fd)


def read_uncached(path):
    with opened(path, os.O_RDONLY) as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    return Path(path).read_bytes()


def fallocate(fd, mode, offset, length):
    if LIBC.fallocate(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)) != 0:
        raise OSError(ctypes.get_errno(), "fallocate")


def punch_hole(fd, offset, length):
    fallocate(fd, 3, offset, length)


def rename2(old, new, flags):
    if LIBC.renameat2(-100, bytes(old), -100, bytes(new), flags) != 0:
        raise OSError(ctypes.get_errno(), "renameat2")


def flip_bit(path, offset, bit=0):
    with opened(path) as fd:
        os.pwrite(fd, bytes([os.pread(fd, 1, offset)[0] ^ 1 << bit]), offset)


def as_user(uid, action, groups=()):
    """Calls `action` in a child process of that user. Returns or raises what it did."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setgroups(groups)
            os.setresgid(uid, uid, uid)
            os.setresuid(uid, uid, uid)
            os.write(writer, pickle.dumps((action(), None)))
        except BaseException as error:
            os.write(writer, pickle.dumps((None, error)))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result, error = pickle.load(pipe)
    os.waitpid(child, 0)
    if error:
        raise error
    return result


class Mount:
    """A daemon in the foreground, so that its log and its exit status can be checked."""

    def __init__(self, source, path, options, log, command, user, env):
        self.source, self.path, self.options, self.log = source, path, options, log
        self.command = [*map(str, command), str(source), str(path), "-f", "-o", options]
        self.identity = {} if user is None else {"user": user, "group": user, "extra_groups": []}
        self.env = {**os.environ, **env}
        self.process = None
        self.start()

    def __truediv__(self, name):
        return self.path / name

    def start(self):
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stderr=log,
                                            env=self.env, **self.identity)
        self.watchdog = threading.Timer(WATCHDOG_SECONDS, self.process.kill)
        self.watchdog.daemon = True
        self.watchdog.start()
        wait_until(lambda: ": mounted " in self.messages() or self.process.poll() is not None,
                   "the mount")
        assert self.process.poll() is None, self.messages()

    def messages(self):
        return self.log.read_text(errors="replace")

    def reap(self, expected_status):
        process, self.process = self.process, None
        status = process.wait()
        self.watchdog.cancel()
        assert status == expected_status, self.messages()

    def unmount(self):
        run("fusermount3", "-u", "-z", self.path)
        self.reap(0)

    def pause(self):
        """A signal alone leaves the daemon's other threads running for a moment."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def kill(self):
        self.process.kill()
        self.reap(-signal.SIGKILL)
        run("fusermount3", "-u", "-z", self.path)

    def remount(self):
        self.unmount()
        self.start()

    def stats(self):
        return json.loads((self / ".measfs/stats.json").read_text())

    def control(self, line):
        with opened(self / ".measfs/control", os.O_WRONLY | os.O_TRUNC) as fd:
            os.write(fd, line.encode())

    def rings(self):
        """How many io_uring rings the daemon has open."""
        links = run("find", f"/proc/{self.process.pid}/fd", "-lname", "*io_uring*", check=False)
        return len(links.stdout.split())

    def threads(self):
        return len(os.listdir(f"/proc/{self.process.pid}/task"))

    def memory(self, field):
        """A figure of /proc/PID/status, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024


class Lab:
    """One test's folder, with a source and a mountpoint."""

    def __init__(self, path):
        self.path = path
        self.mounts = []
        path.chmod(0o755)
        self.source, self.mountpoint = self.directory("source"), self.directory("mnt")

    def directory(self, name):
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    def file(self, name, content):
        (self.path / name).write_bytes(content)
        return self.path / name

    def mount(self, options="", source=None, at=None, user=None, command=None, env=None):
        env = dict(env or {})
        # Detaching from the kernel's tracepoints is most of the time that a mount takes.
        options = f"transport=calibrated,intake={INTAKE},{options}"
        if user is not None:
            for path in (source or self.source, at or self.mountpoint, self.directory("home")):
                os.chown(path, user, user)
            # The leak checker has to trace the daemon, which only root may.
            env["ASAN_OPTIONS"] = "detect_leaks=0"
        self.mounts.append(Mount(source or self.source, at or self.mountpoint, options,
                                 self.path / f"log{len(self.mounts)}",
                                 command or [programs / "mount.measfs"], user, env))
        return self.mounts[-1]

    def filesystem(self, kind, at=None, megabytes=320, mkfs=(), options="rw"):
        """Mounts a new filesystem, by default on the source."""
        at = at or self.source
        if kind in ("tmpfs", "ramfs"):
            run("mount", "-t", kind, "-o", f"size={megabytes}m", kind, at)
            return at
        image = self.file(f"{kind}.img", b"")
        os.truncate(image, megabytes << 20)
        run(f"mkfs.{kind}", "-q", *mkfs, image)
        run("mount", "-o", f"loop,{options}", image, at)
        return at

    def default_key(self):
        (key,) = (self.path / "home/measfs/keys").iterdir()
        return key

    def decoder(self, source=None):
        return decoder.Source(source or self.source, keyfile=self.default_key().read_bytes())

    def clean_up(self):
        os.chdir("/")
        try:
            with contextlib.ExitStack() as stack:
                for mount in self.mounts:
                    if mount.process:
                        stack.callback(mount.unmount)
        finally:
            for point in reversed(mounts_under(self.path)):
                run(*(["umount", "-l"] if os.geteuid() == 0 else ["fusermount3", "-uz"]), point)
            run("chmod", "-R", "u+rwx", self.path)
            run("rm", "-rf", self.path)
