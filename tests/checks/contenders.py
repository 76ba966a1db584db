"""The filesystems that the peer benchmark compares, and how to mount and watch each."""
import contextlib
import enum
import os
import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator

from rig import cpu_seconds, encrypt_in_kernel, peak_bytes, run

PASSPHRASE = "benchmark"
MOUNT_PATIENCE_S = 30


class Kind(enum.Enum):
    NATIVE = enum.auto()
    KERNEL = enum.auto()  # fscrypt on ext4. tmpfs has none, so there it is the bare directory
    MEASFS = enum.auto()
    ENCRYPTING_PEER = enum.auto()
    PLAIN_PEER = enum.auto()
    NULL = enum.auto()  # does no work, and keeps no content


@dataclass
class Contender:
    """In the commands, SOURCE and MOUNT stand for those directories. `serve` stays in the
    foreground."""
    name: str
    kind: Kind
    serve: list[str] = field(default_factory=list)
    prepare: list[str] = field(default_factory=list)


def measfs(name: str, build: Path, options: str) -> Contender:
    return Contender(name, Kind.MEASFS,
                     [str(build / "mount.measfs"), "SOURCE", "MOUNT", "-f", "-o", options])


def hiding_names(name: str, build: Path) -> Contender:
    return replace(measfs(name, build, f"passcmd=echo {PASSPHRASE}"),
                   prepare=[str(build / "measfs"), "init", "SOURCE", "--hide-names", "--passcmd",
                            f"echo {PASSPHRASE}"])


def gocryptfs(name: str, when_made: str = "", when_mounted: str = "") -> Contender:
    common = ["gocryptfs", "-q", "-extpass", f"echo {PASSPHRASE}"]
    return Contender(name, Kind.ENCRYPTING_PEER,
                     [*common, "-fg", *when_mounted.split(), "SOURCE", "MOUNT"],
                     [*common, "-init", "-scryptn", "10", *when_made.split(), "SOURCE"])


def securefs(name: str, when_mounted: str = "") -> Contender:
    return Contender(name, Kind.ENCRYPTING_PEER,
                     ["securefs", "mount", "--pass", PASSPHRASE, *when_mounted.split(), "SOURCE",
                      "MOUNT"],
                     ["securefs", "create", "--pass", PASSPHRASE, "--pbkdf",
                      "pkcs5-pbkdf2-hmac-sha256", "-r", "1000", "SOURCE"])


def plain_peer(name: str, command: str) -> Contender:
    return Contender(name, Kind.PLAIN_PEER, [*command.split(), "-f", "SOURCE", "MOUNT"])


def all_contenders(build: Path, earlier: Path | None) -> list[Contender]:
    """Tuned peers get what their manuals offer for speed, short of holding writes back in the
    kernel, which measfs does not do by default either. "mergerfs-writeback" does that too."""
    mergerfs = "mergerfs -o minfreespace=1M"
    tuned = f"{mergerfs},cache.files=auto-full,security_capability=false,xattr=nosys," \
        "cache.negative_entry=1,cache.symlinks=true,cache.readdir=true"
    return [
        Contender("native", Kind.NATIVE),
        Contender("kernel", Kind.KERNEL),
        measfs("gcm", build, "encrypt"),
        hiding_names("hide-names", build),
        measfs("plain", build, "defaults"),
        measfs("xts", build, "encrypt,cipher=aes-256-xts"),
        measfs("gcm-nocache", build, "encrypt,cache=none"),
        measfs("gcm-writeback", build, "encrypt,cache=writeback"),
        measfs("gcm-nopoll", build, "encrypt,poll=0"),
        measfs("gcm-libcrypto", build, "encrypt,crypto=libcrypto"),
        measfs("gcm-uring", build, "encrypt,io=uring"),
        measfs("gcm-noprofile", build, "encrypt,profile=off"),
        measfs("intake-device", build, "encrypt,intake=device"),
        measfs("intake-uring", build, "encrypt,intake=uring"),
        measfs("passthrough", build, "passthrough"),
        *([measfs("gcm-earlier", earlier, "encrypt"), hiding_names("hide-names-earlier", earlier),
           measfs("plain-earlier", earlier, "defaults")] if earlier else []),
        Contender("null", Kind.NULL, [str(build / "tests/null_daemon"), "MOUNT"]),
        gocryptfs("gocryptfs"),
        gocryptfs("gocryptfs-tuned", "-plaintextnames", "-noprealloc -kernel_cache"),
        securefs("securefs"),
        securefs("securefs-tuned", "--noflock --skip-dot-dot"),
        plain_peer("mergerfs", mergerfs),
        plain_peer("mergerfs-tuned", tuned),
        plain_peer("mergerfs-writeback", f"{tuned},cache.writeback=true"),
        plain_peer("bindfs", "bindfs"),
        plain_peer("bindfs-tuned", "bindfs --multithreaded --xattr-none -o big_writes"),
    ]


@dataclass
class Served:
    contender: Contender
    path: Path
    pid: int | None = None  # of the daemon

    def cpu_s(self) -> float:
        return cpu_seconds(self.pid) if self.pid else 0

    def peak_bytes(self) -> int:
        return peak_bytes(self.pid) if self.pid else 0

    def await_rest(self) -> None:
        """So that start-up is not measured, and work that the daemon puts off is."""
        for _ in range(100):
            before = self.cpu_s()
            time.sleep(0.05)
            if self.cpu_s() - before < 0.001:
                return


def filled_in(command: list[str], source: Path, path: Path) -> list[str]:
    return [{"SOURCE": str(source), "MOUNT": str(path)}.get(word, word) for word in command]


@contextlib.contextmanager
def served(contender: Contender, place: Path, scratch: Path) -> Iterator[Served]:
    """Its source is a new directory in `place`. A daemon has a session of its own, as it has when
    it is mounted in the usual way, because the scheduler can treat sessions as groups."""
    source, path, log = (place / contender.name, scratch / f"{contender.name}.mnt",
                         scratch / f"{contender.name}.log")
    source.mkdir()
    if contender.kind == Kind.KERNEL and place != scratch:
        encrypt_in_kernel(source)
    if contender.prepare:
        subprocess.run(filled_in(contender.prepare, source, source), check=True, timeout=60,
                       capture_output=True)
    if not contender.serve:
        yield Served(contender, source)
        return
    path.mkdir()
    with log.open("w") as output, subprocess.Popen(
            filled_in(contender.serve, source, path), stdout=output, stderr=output,
            start_new_session=True,
            env={**os.environ, "XDG_DATA_HOME": str(scratch / "home"),
                 "XDG_CACHE_HOME": str(place / "cache")}) as daemon:
        try:
            deadline = time.monotonic() + MOUNT_PATIENCE_S
            while not path.is_mount() or (contender.kind == Kind.MEASFS
                                          and "mounted" not in log.read_text()):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{contender.name} did not mount: {log.read_text()}")
                time.sleep(0.01)
            mount = Served(contender, path, daemon.pid)
            mount.await_rest()
            yield mount
        finally:
            if path.is_mount():
                run("umount", "-l", path)
            with contextlib.suppress(subprocess.TimeoutExpired):
                daemon.wait(MOUNT_PATIENCE_S)
            daemon.kill()
