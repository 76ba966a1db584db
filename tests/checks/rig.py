"""What the benchmarks share: mounts, a throttled loop device, and fio."""
import contextlib
import fcntl
import json
import os
import signal
import struct
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Iterator

Json = dict[str, Any]

THROTTLE_BYTES_PER_S = 100_000_000
BLKIO = Path("/sys/fs/cgroup/blkio")

# From <linux/fscrypt.h>.
ADD_ENCRYPTION_KEY, SET_ENCRYPTION_POLICY = 0xc0506617, 0x800c6613
KEY_BY_IDENTIFIER, POLICY_VERSION, AES_256_XTS, AES_256_CTS = 2, 2, 1, 4


def run(*command: object, timeout: float = 600) -> str:
    return subprocess.check_output([str(word) for word in command], text=True, timeout=timeout)


def cpu_seconds(pid: int) -> float:
    """With the threads that have ended. The clock's id is clock_getcpuclockid(3)'s."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def print_table(head: list[str], rows: Iterable[list[object]]) -> None:
    print("\n| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


@contextlib.contextmanager
def ext4_image(scratch: Path) -> Iterator[Path]:
    image = scratch / "image"
    run("truncate", "-s", "12G", image)
    try:
        run("mkfs.ext4", "-q", "-O", "encrypt", "-E", "lazy_itable_init=0,lazy_journal_init=0",
            image)
        yield image
    finally:
        image.unlink()


@contextlib.contextmanager
def mounted_image(image: Path) -> Iterator[Path]:
    path = image.with_name("loop")
    path.mkdir(exist_ok=True)
    run("mount", "-o", "loop", image, path)
    try:
        yield path
    finally:
        run("umount", path)


@contextlib.contextmanager
def throttled(path: Path) -> Iterator[None]:
    """The kernel slows the device under `path` down for this process and its children."""
    group, device = BLKIO / f"measfs-{os.getpid()}", path.stat().st_dev
    home = next(BLKIO / line.split(":")[2].lstrip("/")
                for line in Path("/proc/self/cgroup").read_text().splitlines() if ":blkio:" in line)
    with contextlib.ExitStack() as undo:
        group.mkdir()
        undo.callback(group.rmdir)
        for direction in ("read", "write"):
            (group / f"blkio.throttle.{direction}_bps_device").write_text(
                f"{os.major(device)}:{os.minor(device)} {THROTTLE_BYTES_PER_S}")
        (group / "cgroup.procs").write_text(str(os.getpid()))
        undo.callback((home / "cgroup.procs").write_text, str(os.getpid()))
        yield


def encrypt_in_kernel(directory: Path) -> None:
    """Under a random key, which the kernel forgets when the filesystem is unmounted."""
    request = bytearray(struct.pack("=I36xI36x", KEY_BY_IDENTIFIER, 64) + os.urandom(64))
    fd = os.open(directory, os.O_RDONLY)
    try:
        fcntl.ioctl(fd, ADD_ENCRYPTION_KEY, request)
        fcntl.ioctl(fd, SET_ENCRYPTION_POLICY,
                    struct.pack("=3B5x", POLICY_VERSION, AES_256_XTS, AES_256_CTS) + request[8:24])
    finally:
        os.close(fd)


@contextlib.contextmanager
def in_background(command: str, directory: Path) -> Iterator[None]:
    """Repeats a shell command for as long as the block lasts."""
    with subprocess.Popen(["sh", "-c", f"while {command}; do :; done"], cwd=directory,
                          stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            yield
            assert process.poll() is None, f"{command} failed"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            while subprocess.run(["pgrep", "-g", str(process.pid), "-r", "D,R,S"],
                                 stdout=subprocess.DEVNULL).returncode == 0:
                time.sleep(0.05)


def cpu_hog(directory: Path) -> contextlib.AbstractContextManager[None]:
    """Takes one core and then both, in bursts of up to 0.4 s, for about half of the time."""
    burst = "timeout --foreground 0.$(shuf -i 1-4 -n 1) sh -c 'while :; do :; done'"
    return in_background(f"{burst} & {burst}; wait; sleep 0.$(shuf -i 1-5 -n 1)", directory)


def disk_hog(directory: Path) -> contextlib.AbstractContextManager[None]:
    """Writes to the disk as fast as it can for about a second, and then rests as long."""
    return in_background("dd if=/dev/zero of=hog bs=1M count=96 oflag=direct conv=notrunc "
                         "status=none && sleep 1", directory)


@dataclass
class Mount:
    path: Path
    source: Path
    pid: int  # of the daemon

    def control(self, line: str) -> None:
        (self.path / ".measfs/control").write_text(line)

    def stats(self) -> Json:
        return json.loads((self.path / ".measfs/stats.json").read_text())


@dataclass
class Rig:
    build: Path
    scratch: Path  # on tmpfs

    @contextlib.contextmanager
    def mounted(self, source: Path, options: str, wrapper: Iterable[str] = ()) -> Iterator[Mount]:
        """The directories "plain" and "encrypted" in it live up to their names."""
        path = self.scratch / f"mnt-{source.name}"
        for directory in (path, source):
            directory.mkdir(exist_ok=True)
        command = [*wrapper, self.build / "mount.measfs", source, path, "-f", "-o", options]
        environment = {**os.environ, "XDG_DATA_HOME": str(self.scratch / "home")}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE,
                              text=True) as daemon:
            try:
                greeting = daemon.stderr.readline() if daemon.stderr else ""
                assert "mounted" in greeting, greeting
                for name, value in (("plain", b"0"), ("encrypted", b"1")):
                    (path / name).mkdir(exist_ok=True)
                    os.setxattr(path / name, "user.measfs.encrypt", value)
                yield Mount(path, source, daemon.pid)
            finally:
                daemon.terminate()
                # Only a daemon that was killed leaves its mount behind.
                if daemon.wait() < 0:
                    run("umount", "-c", "-l", path)

    def measfs(self, *arguments: object) -> Json:
        """For a command that prints JSON."""
        return json.loads(run(self.build / "measfs", *arguments))

    def place_for(self, device: str) -> contextlib.AbstractContextManager[Path]:
        """A directory on the throttled loop device for "loop", and else one in memory."""
        return self.throttled_loop() if device == "loop" else contextlib.nullcontext(self.scratch)

    @contextlib.contextmanager
    def throttled_loop(self) -> Iterator[Path]:
        """ext4 on a loop device that the kernel slows down for this process and its children."""
        with ext4_image(self.scratch) as image, mounted_image(image) as path, throttled(path):
            yield path


@dataclass
class Outcome:
    bytes: int
    bytes_per_s: float
    iops: float
    mean_latency_ns: float


def fio(directory: Path, pattern: str, block: str, **options: object) -> Outcome:
    """Jobs use the files f.0, f.1, ... The time includes a closing fsync, if there is one."""
    settings = {"directory": directory, "filename_format": "f.$jobnum", "rw": pattern, "bs": block,
                "ioengine": "psync", "thread": 1, "group_reporting": 1, "fallocate": "none",
                "output-format": "json", **options}
    report = json.loads(run("fio", "--name=job", *(f"--{key}={settings[key]}" for key in settings)))
    result = report["jobs"][0]["write" if "write" in pattern else "read"]
    return Outcome(result["io_bytes"], result["bw_bytes"], result["iops"],
                   result["clat_ns"]["mean"])
