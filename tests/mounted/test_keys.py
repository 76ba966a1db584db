"""Key slots, the ways to unlock, and locked mounts."""
import errno
import hashlib
import json
import os
import pty
import shutil
import termios
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.keywrap import aes_key_wrap

import decoder
import harness
from harness import data, fails_with, is_encrypted, measfs, mount_measfs, set_switch, wait_until


def slots():
    listing = json.loads(measfs("key", "list", "source", "--json").stdout)
    return [(slot["id"], slot["kind"]) for slot in listing["slots"]]


def write_secret(lab, options):
    mount = lab.mount(f"encrypt,{options}")
    (mount / "f").write_text("text")
    mount.unmount()


def opens_with(*flags):
    return measfs("cat", "source", "f", *flags, check=False).stdout == "text"


def type_at_prompts(command, answers):
    """Returns the exit status and all that appeared on the terminal."""
    child, terminal = pty.fork()
    if child == 0:
        os.execv(harness.programs / command[0], command)
    screen = b""
    for count, answer in enumerate(answers, 1):
        while screen.lower().count(b"passphrase: ") < count:
            screen += os.read(terminal, 1000)
        # The prompt is printed an instant before the echo goes off.
        wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ECHO, "no echo")
        os.write(terminal, answer + b"\n")
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        screen += os.read(terminal, 9000)
    except OSError:
        pass
    os.close(terminal)
    return status, screen


def test_slots_come_and_go_without_touching_data(lab):
    lab.file("pass", b"correct horse\n")
    lab.file("key", data(32))
    measfs("init", "source", "--keyfile", "key")
    write_secret(lab, "keyfile=key")
    stored = (lab.source / "f").read_bytes()
    measfs("key", "add", "source", "--keyfile", "key", "--new-passfile", "pass")
    assert slots() == [(0, "keyfile"), (1, "passphrase")] and opens_with("--keyfile", "key")
    measfs("key", "remove", "source", "0", "--passfile", "pass")
    assert not opens_with("--keyfile", "key")
    assert decoder.Source(lab.source, passphrase=b"correct horse").read("f") == b"text"
    assert (lab.source / "f").read_bytes() == stored


def test_refusals_leave_the_key_store_alone(lab):
    lab.file("key", data(32))
    lab.file("wrong", data(32, 1))
    assert "no keys" in measfs("key", "list", "source", check=False).stderr
    measfs("init", "source", "--keyfile", "key")
    before = (lab.source / ".measfs/keys.json").read_bytes()
    for arguments, cause in (("init source --keyfile wrong", "already has keys"),
                             ("key remove source 0 --keyfile key", "last one"),
                             ("key remove source 5 --keyfile key", "no slot 5"),
                             ("key remove source 0", "locked"),
                             ("key add source --keyfile wrong --new-keyfile wrong", "wrong key"),
                             ("key add source --keyfile key --new-keyfile key", "already opens"),
                             ("key add source --keyfile key", "--new-passfile")):
        result = measfs(*arguments.split(), check=False)
        assert result.returncode == 1 and cause in result.stderr
    assert (lab.source / ".measfs/keys.json").read_bytes() == before


def test_one_step_from_the_default_key_to_a_passphrase(lab):
    mount = lab.mount("encrypt")
    (mount / "f").write_text("text")
    lab.file("pass", b"secret")
    output = measfs("key", "add", "source", "--passfile", "pass", "--replace").stdout
    assert str(lab.default_key()) in output and slots() == [(1, "passphrase")]
    assert not opens_with() and opens_with("--passcmd", "echo secret")
    assert (mount / "f").read_text() == "text"


def test_a_copy_of_the_default_key_is_a_key_file(lab):
    write_secret(lab, "")
    shutil.move(lab.default_key(), "backup")
    assert not opens_with() and opens_with("--keyfile", "backup")


@pytest.mark.heavy
def test_passphrase_files_as_people_save_them(lab):
    lab.file("pass", "pass wört".encode())
    write_secret(lab, "passfile=pass")
    for form in ("{}\n", "{}\r\n", "\ufeff{}\r\n", "\n\n{}\n \n"):
        assert opens_with("--passfile", lab.file("saved", form.format("pass wört").encode()))
    for content, cause in ((b"a\nb\n", "saved, line 2"), (b"\n", "empty"),
                           ("a".encode("utf-16"), "UTF-16"), (b"x" * 2000, "longer than")):
        result = measfs("cat", "source", "f", "--passfile", lab.file("saved", content), check=False)
        assert result.returncode == 1 and cause in result.stderr


def test_a_wrong_secret_fails_the_mount(lab):
    write_secret(lab, "passcmd=echo right")
    lab.file("key", data(32))
    for option, cause in (("passcmd=echo wrong", "wrong passphrase"), ("keyfile=key", "wrong key")):
        result = mount_measfs("source", "mnt", "-o", option, check=False)
        assert result.returncode == 32 and cause in result.stderr


@pytest.mark.heavy
def test_prompts_do_not_echo(lab):
    assert type_at_prompts(["measfs", "init", "source"], [b"hunter2", b"hunter3"])[0] == 1
    assert os.listdir(lab.source) == []
    for command, answers in ((["measfs", "init", "source"], [b"hunter2"] * 2),
                             (["mount.measfs", "source", "mnt", "-o", "encrypt"], [b"hunter2"])):
        status, screen = type_at_prompts(command, answers)
        assert status == 0 and b"hunter2" not in screen
    (lab.mountpoint / "f").write_text("text")
    assert opens_with("--passcmd", "echo hunter2")


def test_a_locked_mount(lab):
    mount = lab.mount()
    (mount / "plain").write_text("plain")
    (mount / "d").mkdir()
    set_switch(mount / "d", True)
    (mount / "d/f").write_text("text")
    lab.default_key().unlink()
    mount.remount()
    assert mount.stats()["key"]["state"] == "locked" and (mount / "plain").read_text() == "plain"
    assert os.stat(mount / "d/f").st_size == 4 and is_encrypted(mount / "d/f")
    for action in ((mount / "d/f").read_text, (mount / "d/new").touch,
                   lambda: os.truncate(mount / "d/f", 0), lambda: set_switch(mount / "d/f", False),
                   lambda: set_switch(mount / "plain", True)):
        with fails_with(errno.ENOKEY):
            action()
    assert "locked" in measfs("encrypt", mount / "plain", check=False).stderr
    os.rename(mount / "d/f", mount / "d/g")
    assert os.listdir(mount / "d") == ["g"]
    os.unlink(mount / "d/g")


def test_no_ciphertext_without_a_stored_key(lab):
    lab.file("home", b"in the way")
    mount = lab.mount("encrypt")
    with fails_with(errno.ENOTDIR):
        (mount / "f").touch()
    assert os.listdir(lab.source) == [] and "cannot store the default key" in mount.messages()


def test_a_damaged_key_store_is_named_and_never_replaced(lab):
    write_secret(lab, "")
    (lab.source / ".measfs/keys.json").write_text("{")
    result = mount_measfs("source", "mnt", "-o", "encrypt", check=False)
    assert result.returncode == 32 and "keys.json is unusable" in result.stderr


@pytest.mark.root
@pytest.mark.heavy
def test_secrets_are_only_in_locked_memory_that_is_not_dumped(lab):
    mount = lab.mount("encrypt,passcmd=echo hunter2-hunter2 | rev")
    (mount / "f").write_text("text")
    master = decoder.Source(lab.source, passphrase=b"2retnuh-2retnuh").master
    process = Path(f"/proc/{mount.process.pid}")
    assert b"hunter2" not in (process / "cmdline").read_bytes()
    holders = []
    with open(process / "mem", "rb", 0) as memory:
        for line in (process / "smaps").read_text().splitlines():
            words = line.split()
            if "-" in words[0]:
                start, end = (int(address, 16) for address in words[0].split("-"))
            elif words[0] == "VmFlags:" and "wr" in words:
                content = os.pread(memory.fileno(), end - start, start)
                assert b"2retnuh" not in content
                holders += [words] if master in content else []
    assert holders and all("lo" in flags and "dd" in flags for flags in holders)


@pytest.mark.parametrize("place", ["source", "mnt"])
def test_the_default_key_is_not_put_among_the_files(lab, place):
    mount = lab.mount("encrypt,threads=1", env={"XDG_DATA_HOME": str(lab.path / place / "share")})
    with fails_with(errno.ENOKEY):
        (mount / "f").touch()
    assert os.listdir(lab.source) == [] and "XDG_DATA_HOME" in mount.messages()


def test_the_key_file_is_not_encrypted_with_itself(lab):
    lab.file("source/key", data(32))
    mount = lab.mount("keyfile=source/key")
    assert "lose the key" in measfs("encrypt", "-r", mount.path, check=False).stderr
    assert (lab.source / "key").read_bytes() == data(32)


COMPOSED, DECOMPOSED, MIXED = "caf\u00e9 \u00fc", "cafe\u0301 u\u0308", "caf\u00e9 u\u0308"


def opens(lab, passphrase):
    return measfs("fsck", "source", "--passfile", lab.file("pass", passphrase),
                  check=False).returncode == 0


@pytest.mark.unmounted
def test_a_passphrase_opens_however_its_accents_are_written(lab):
    measfs("init", "source", "--passfile", lab.file("pass", MIXED.encode()))
    assert decoder.Source(lab.source, passphrase=COMPOSED.encode()).master
    assert all(opens(lab, text.encode()) for text in (COMPOSED, DECOMPOSED, MIXED))
    assert not opens(lab, b"cafe u") and not opens(lab, COMPOSED.encode("latin-1"))


@pytest.mark.unmounted
@pytest.mark.parametrize("stored, given", [
    (DECOMPOSED.encode(), COMPOSED.encode()), (MIXED.encode(), MIXED.encode()),
    (b"caf\xe9", b"caf\xe9")], ids=["decomposed", "mixed", "latin-1"])
def test_a_slot_whose_passphrase_was_stored_as_typed_still_opens(lab, stored, given):
    measfs("init", "source")
    reader, path, salt = lab.decoder(), lab.source / ".measfs/keys.json", data(32)
    secret = hashlib.scrypt(stored, salt=salt, n=16, r=8, p=1, dklen=32)
    wrapped = aes_key_wrap(decoder.hkdf(secret, salt, reader.id, 32), reader.master)
    slot = {"id": 0, "kind": "passphrase", "scrypt": {"n": 16, "r": 8, "p": 1}, "salt": salt.hex(),
            "wrapped": wrapped.hex()}
    path.write_text(json.dumps({**json.loads(path.read_text()), "slots": [slot]}))
    assert opens(lab, given) and not opens(lab, b"cafe")


@pytest.mark.parametrize("command", [["add"], ["rotate"], ["add", "--passcmd", "echo wrong"]])
def test_whoever_has_lost_the_passphrase_is_told_to_save_the_files(lab, command):
    def refusal():
        return measfs("key", *command, "source", "--new-keyfile", "key", check=False).stderr

    measfs("init", "source", "--passfile", lab.file("pass", b"forgotten"))
    lab.file("key", data(32))
    mount = lab.mount("passfile=pass")
    assert f"{mount.path} is still unlocked" in refusal() and "copy the files out" in refusal()
    measfs("lock", mount.path)
    assert "copy" not in refusal()


@pytest.mark.parametrize("command", [["rotate"], ["add", "--replace"]])
def test_a_new_secret_may_not_be_locked_away_with_itself(lab, command):
    measfs("init", "source", "--keyfile", lab.file("key", data(32)))
    mount = lab.mount("keyfile=key")
    (mount / "key").write_bytes(data(32, 1))
    result = measfs("key", *command, "source", "--keyfile", "key", "--new-keyfile", mount / "key",
                    check=False)
    assert result.returncode == 1 and "keep it outside" in result.stderr
    assert decoder.Source(lab.source, keyfile=data(32)).read("key") == data(32, 1)
