"""A copy that cannot be read never passes for a good one, and keys stay while they are needed."""
import json
import os

import pytest

from harness import GCM, XTS, data, flip_bit, measfs, mount_measfs, run

CONTENT = data(5000)


@pytest.fixture
def keyless_copy(lab):
    """Returns the id of the key that it lacks."""
    mount = lab.mount(f"{GCM},passfile={lab.file('pass', b'secret')}")
    for name in "fg":
        (mount / name).write_bytes(CONTENT)
    mount.unmount()
    run("sh", "-c", "rsync -aXHS source/* copy/")
    return json.loads(measfs("key", "list", "source", "--json").stdout)["source_id"]


@pytest.mark.parametrize("command", [["fsck", "-n", "copy"], ["cat", "copy", "f"]])
def test_a_secret_for_a_source_without_keys_is_an_error(lab, keyless_copy, command):
    result = measfs(*command, "--passfile", "pass", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert ".measfs/keys.json is missing" in result.stderr


@pytest.mark.parametrize("options", ["passfile=pass", "passcmd=cat pass,ro"])
def test_it_does_not_mount_when_a_secret_is_given(lab, keyless_copy, options):
    run("sh", "-c", "mkdir -p copy/a/b && mv copy/[fg] copy/a/b && seq 999 >copy/plain")
    result = mount_measfs("copy", "mnt", "-o", options, check=False)
    assert result.returncode == 32 and "restore .measfs/keys.json" in result.stderr
    assert "copy/a/b/" in result.stderr and not (lab.path / "copy/.measfs").exists()
    measfs("fsck", "copy", "--accept", "a")
    assert (lab.mount(options, source=lab.path / "copy") / "plain").read_text().startswith("1\n")


def test_fsck_fails_on_ciphertext_without_keys_until_they_are_restored(lab, keyless_copy):
    result = measfs("fsck", "-n", "copy", check=False)
    assert result.returncode == 1 and "restore the .measfs/keys.json" in result.stdout
    assert f"key {keyless_copy}, which this source does not have: 2" in result.stdout
    assert keyless_copy.encode() in measfs("cat", "copy", "f", text=False).stderr
    run("rsync", "-a", "source/.measfs", "copy/")
    assert "does not have" not in measfs("fsck", "-n", "copy", "--passfile", "pass").stdout


def test_ciphertext_as_content_is_served_and_counted(lab, keyless_copy):
    mount, stored = lab.mount(GCM, source=lab.path / "copy"), (lab.source / "f").read_bytes()
    assert (mount / "f").read_bytes() == stored
    (mount / "new").write_bytes(CONTENT)
    for i in range(20):
        header = stored[:4] + bytes([i + 1]) * 16 + stored[20:64]
        (lab.path / f"copy/other{i}").write_bytes(2 * header)
    report = json.loads(measfs("fsck", "-n", "copy", "--json", check=False).stdout)
    assert (report["foreign"], len(report["foreign_keys"])) == (22, 16)
    assert "with yet other keys" in measfs("fsck", "-n", "copy", check=False).stdout


def test_a_missing_default_key_is_named(lab):
    def diagnosis():
        checks = json.loads(measfs("doctor", "source", "--json").stdout)["checks"]
        return next(check for check in checks if check["subject"] == "keys")

    measfs("init", "source")
    key = lab.default_key()
    assert diagnosis()["state"] == "ok"
    key.unlink()
    assert diagnosis()["state"] == "limited" and f"{key} is missing" in diagnosis()["finding"]
    assert f"{key} is missing" in mount_measfs("source", "mnt").stderr
    assert f"{key} is missing" in measfs("status", "mnt").stdout


def test_keys_are_retired_only_when_nothing_needs_them(lab):
    def retire():
        return measfs("retire", "source", "--passfile", "pass", check=False)

    mount = lab.mount(f"{XTS},passfile={lab.file('pass', b'secret')}")
    (mount / "d").mkdir()
    for name in ("d/f", "damaged"):
        (mount / name).write_bytes(CONTENT)
    (mount / "ciphertext").write_bytes((lab.source / "d/f").read_bytes())
    measfs("decrypt", mount / "ciphertext")
    assert "in use" in retire().stderr
    mount.unmount()
    flip_bit(lab.source / "damaged", 30)
    result = retire()
    assert result.returncode == 1 and "3 paths" in result.stderr
    assert all(f": {name}: " in result.stderr for name in ("d/f", "damaged", "ciphertext"))

    mount.start()
    for name in ("damaged", "ciphertext"):
        os.unlink(mount / name)
    measfs("decrypt", "-r", mount.path)
    mount.unmount()
    keys = (lab.source / ".measfs/keys.json").read_bytes()
    assert retire().returncode == 0
    assert [path.read_bytes() for path in lab.source.glob(".measfs/*.json")] == [keys]
    mount = lab.mount()
    assert mount.stats()["key"]["state"] == "none" and (mount / "d/f").read_bytes() == CONTENT


def test_a_source_that_requires_encryption_keeps_its_keys(lab):
    measfs("init", "source", "--require-encrypted")
    assert "requires encryption" in measfs("retire", "source", check=False).stderr
    assert (lab.source / ".measfs/keys.json").exists()
