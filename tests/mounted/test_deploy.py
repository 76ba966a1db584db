"""The commands on a page, run as they stand on a scratch image, give an encrypted folder."""
import contextlib
import html
import json
import os
import pty
import re
import select
from pathlib import Path

import pytest

import harness
from harness import measfs, mounts_under, run
from made_up import report, report_json, save_schemes
from schemes import needs

SECRET, CONTROL = b"attack at dawn " * 300, b"nothing to hide " * 300
ANSWERS = {r"\[y/N\]|\[Y/n\]": "y",
           r"in capital letters\):": "YES",
           r"name for the new protector:": "mine",
           r"(?i:passphrase|password|repeat|again)[^\n]*: ?": "correct horse"}


def commands_on(page):
    section = page[page.index("<h2>Deploy"):]
    return html.unescape(re.sub(r"<.*?>", "", re.search(r"(?s)<pre>(.*?)</pre>", section)[1]))


def type_in(commands, environment):
    """Runs them on a terminal, and answers their questions. Returns their status and output."""
    child, terminal = pty.fork()
    if child == 0:
        os.execvpe("sh", ["sh", "-c", f"trap '' HUP\n{commands}"], environment)
    printed, answered = "", 0
    try:
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if select.select([terminal], [], [], 0.1)[0]:
                with contextlib.suppress(OSError):
                    printed += os.read(terminal, 4096).decode()
                continue
            for question, answer in ANSWERS.items():
                if re.search(rf"(?:{question})\s*\Z", printed[answered:]):
                    os.write(terminal, f"{answer}\n".encode())
                    answered = len(printed)
    finally:
        os.close(terminal)
    return ended[1], printed


@pytest.fixture
def disk(lab):
    """A loop device that stays when it is unmounted, as a partition does."""
    os.truncate(lab.file("disk", b""), 200 << 20)
    device = run("losetup", "--find", "--show", "disk").stdout.strip()
    top = lab.directory("it's a $disk")
    try:
        run("mkfs.ext4", "-q", "-b4096", device)
        run("mount", device, top)
        yield top
    finally:
        for point in reversed(mounts_under(top)):
            run("umount", "-l", point)
        if harness.IN_GUEST:
            run("cryptsetup", "close", "--deferred", "encrypted", check=False)
        run("losetup", "--detach", device)


@pytest.mark.root
@pytest.mark.heavy
@pytest.mark.parametrize("scheme", ["fscrypt", "luks", "gocryptfs", "gcm", "xts", "hide-names"])
def test_the_printed_commands_give_encrypted_storage(lab, disk, scheme):
    needs(scheme)
    place = disk / "data"
    place.mkdir()
    measfs("bench", f"--with={scheme}", f"--target=here={place}", "--workload=metadata", "--runs=2",
           "--duration=0.01", "--out=out")
    page = Path("out/report.html").read_text()
    assert ("erase all data" in page) == (scheme == "luks") != ("erases nothing" in page)
    # The program fscrypt is not to set up this machine's own root.
    own_fscrypt = {} if os.path.exists("/etc/fscrypt.conf") else {
        "FSCRYPT_CONF": str(lab.path / "fscrypt.conf"), "FSCRYPT_ROOT_MNT": str(disk)}
    status, printed = type_in(commands_on(page), {
        **os.environ, **own_fscrypt, "PATH": f"{harness.programs}:{os.environ['PATH']}"})
    assert status == 0, printed
    folder = disk if scheme == "luks" else place / "encrypted"
    (folder / "secret").write_bytes(SECRET)
    if scheme in ("gcm", "xts"):
        assert os.getxattr(folder / "secret", "user.measfs.cipher") == f"aes-256-{scheme}".encode()
    if scheme != "luks":
        (place / "control").write_bytes(CONTROL)
    run("sync", folder / "secret")
    run("sync", "-f", disk)
    stored = Path("disk").read_bytes()
    assert (folder / "secret").read_bytes() == SECRET and SECRET[:64] not in stored
    assert stored.startswith(b"LUKS") if scheme == "luks" else CONTROL[:64] in stored


@pytest.mark.root
def test_a_device_whose_name_has_gone_to_another_disk_is_left_alone(lab, disk):
    measfs("bench", "--with=fscrypt", f"--target=here={disk}", "--workload=metadata", "--runs=2",
           "--duration=0.01", "--out=out")
    run("umount", disk)
    run("mount", "-t", "tmpfs", "tmpfs", disk)
    status, _ = type_in(commands_on(Path("out/report.html").read_text()), os.environ)
    assert status and os.listdir(disk) == [] and disk.is_mount()
    assert "encrypt" not in run("dumpe2fs", "-h", "disk").stdout


def commands_for(lab, scheme, directory="/data", **facts):
    save_schemes(lab, {"a": {"native": 100, "image": 100, scheme: 90}},
                 traits=dict.fromkeys(["native", "image", scheme], {"directory": directory}),
                 environment={name.replace("_", " "): text for name, text in facts.items()})
    report()
    assert commands_on(Path("report.html").read_text()) == report_json()["deploy"]
    return report_json()["deploy"]


@pytest.mark.unmounted
def test_luks_is_not_aimed_at_a_device_that_may_hold_more(lab):
    commands = commands_for(lab, "luks:no-workqueues", mount_point="/", block_device="/dev/sda1")
    assert "sda1" not in commands and "umount" not in commands
    assert "open --perf-no_read_workqueue --perf-no_write_workqueue DEVICE" in commands


@pytest.mark.unmounted
def test_a_path_that_cannot_be_quoted_safely_is_left_to_the_user(lab):
    commands = commands_for(lab, "luks", "/a\nreboot", mount_point="/a\nreboot",
                            block_device="/dev/x\nreboot", use_of_the_device="It holds only that.")
    assert "reboot" not in commands and "umount MOUNT_POINT" in commands


@pytest.mark.root
def test_a_second_mount_of_the_device_is_noticed(lab, disk):
    def is_alone(place):
        planned = measfs("bench", f"--target=here={place}", "--workload=metadata", "--dry-run",
                         "--json")
        return bool(json.loads(planned.stdout)["environment"]["use of the device"])

    assert is_alone(disk) and not is_alone("/")
    (disk / "part").mkdir()
    run("mount", "--bind", disk / "part", "mnt")
    assert not is_alone(disk) and not is_alone("mnt")
