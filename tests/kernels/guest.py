"""Runs a command as root on one of Debian's kernels, in a machine that QEMU emulates.

usage: guest.py SERIES FOLDER COMMAND...

SERIES is a kernel's first two numbers, such as 6.1. Its newest package is unpacked into FOLDER,
and never installed. The guest has no network. It sees this machine's files at their usual paths,
and what it changes in them is lost with it, except under FOLDER/results. Its $TMPDIR is ext4 on an
NVMe disk. The command starts in the current directory, and its exit status becomes this program's.
"""
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DISK_BYTES = 16 << 30
TIME_LIMIT_S = 4 * 3600
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]

# What these turn off is slow to emulate, and so is a second core. With them, each new process would
# take many times as long to start.
CPU = "max,la57=off,erms=off,smap=off"
KERNEL_FLAGS = "mitigations=off norandmaps init_on_alloc=0 tsc=reliable"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def newest_package(series):
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9]+(-[0-9]+|\+[a-z0-9]+)-amd64$"
    names = [line.split()[0] for line in
             output_of("apt-cache", "search", "--names-only", pattern).splitlines()]
    if not names:
        sys.exit(f"guest.py: apt knows no package of Linux {series}. Debian 12 has 6.1 and 6.12.")
    return max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def unpack_kernel(series, kernel):
    """The folder gets its name last, so that an interrupted download is made again."""
    with tempfile.TemporaryDirectory(dir=kernel.parent) as scratch:
        output_of("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root",
                  newest_package(series), cwd=scratch)
        tree = Path(scratch, "tree")
        output_of("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), tree)
        output_of("depmod", "--basedir", tree, *os.listdir(tree / "lib/modules"))
        tree.rename(kernel)


def make_initramfs(kernel, results, command, scratch):
    """It holds busybox, init.sh, the command, and the modules that lead to this machine's files."""
    (release,), tree = os.listdir(kernel / "lib/modules"), scratch / "initramfs"
    modules = output_of("modprobe", "--dirname", kernel, "--set-version", release,
                        "--show-depends", "--all", *BOOT_MODULES)
    for path in [*(kernel / f"lib/modules/{release}/modules.{end}" for end in ("dep", "builtin")),
                 *map(Path, re.findall(r"(?m)^insmod (.*?) ?$", modules))]:
        (tree / path.relative_to(kernel)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tree / path.relative_to(kernel))
    shutil.copy(shutil.which("busybox"), tree)
    shutil.copy(Path(__file__).with_name("init.sh"), tree / "init")
    settings = {"boot_modules": " ".join(BOOT_MODULES), "kernel": kernel, "results": results,
                "command": f"cd {shlex.quote(os.getcwd())} && {shlex.join(command)}"}
    (tree / "settings").write_text("".join(f"{name}={shlex.quote(str(value))}\n"
                                           for name, value in settings.items()))
    output_of("sh", "-c", "find . | busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null",
              cwd=tree)
    return scratch / "initramfs.cpio"


def for_qemu(path):
    return str(path).replace(",", ",,")


def boot(kernel, results, command, scratch):
    disk = scratch / "disk"
    disk.touch()
    os.truncate(disk, DISK_BYTES)
    share = "local,security_model=none,multidevs=remap"
    subprocess.run([
        "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-nic", "none", "-display", "none",
        "-accel", "tcg", "-cpu", CPU, "-smp", "1", "-m", "4G", "-serial", "stdio",
        "-kernel", *kernel.glob("boot/vmlinuz-*"),
        "-initrd", make_initramfs(kernel, results, command, scratch),
        "-append", f"console=ttyS0 loglevel=2 panic=-1 {KERNEL_FLAGS}",
        "-virtfs", f"{share},mount_tag=host,path=/,readonly=on",
        "-virtfs", f"{share},mount_tag=results,path={for_qemu(results)}",
        "-drive", f"id=disk,if=none,format=raw,cache=unsafe,discard=on,file={for_qemu(disk)}",
        "-device", "nvme,drive=disk,serial=guest"],
        stdin=subprocess.DEVNULL, check=True, timeout=TIME_LIMIT_S)


def main(series, folder, *command):
    kernel, results = Path(folder).resolve() / series, Path(folder).resolve() / "results"
    status = results / f"{series}.status"
    results.mkdir(parents=True, exist_ok=True)
    status.unlink(missing_ok=True)
    if not kernel.exists():
        unpack_kernel(series, kernel)
    with tempfile.TemporaryDirectory() as scratch:
        boot(kernel, results, ["sh", "-c", '"$@"; echo $? >"$0"', str(status), *command],
             Path(scratch))
    if not status.exists():
        sys.exit(f"guest.py: Linux {series} stopped before the command had ended")
    return int(status.read_text())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
