"""measfs doctor, on machines and sources that lack one thing each."""
import json
import os

import pytest

import harness
from harness import NOBODY, measfs, run


def checks(result):
    found = {check["subject"]: check for check in json.loads(result.stdout)["checks"]}
    assert all((check["state"] == "ok") == (check["remedy"] is None) for check in found.values())
    assert result.returncode == any(check["state"] == "broken" for check in found.values())
    return {subject: check["state"] for subject, check in found.items()}


def test_agrees_with_what_a_mount_finds(lab):
    found = checks(measfs("doctor", "source", "--json"))
    assert os.listdir("source") == [] and os.listxattr("source") == []
    stats = lab.mount("transport=auto").stats()
    assert found["/dev/fuse"] == found["fusermount3"] == found["source"] == "ok"
    assert (found["TSC"] == "ok") == (stats["clock"]["source"] == "tsc")
    assert (found["tracepoints"] == "ok") == (stats["transport"] == "kernel")
    assert (found["AES"] == "ok") == ("aes" in open("/proc/cpuinfo").read().split())
    assert len(measfs("doctor").stdout.splitlines()) >= 7


@pytest.mark.root
@pytest.mark.parametrize("kind, state", [("ramfs", "limited"), ("ext4", "ok")])
def test_a_sources_abilities(lab, kind, state):
    found = checks(measfs("doctor", lab.filesystem(kind), "--json"))
    assert found["xattrs"] == found["O_DIRECT"] == state


def test_a_missing_source(lab):
    assert checks(measfs("doctor", "missing", "--json", check=False))["source"] == "broken"


@pytest.mark.parametrize("keys", [b"", b"{}", b"\0" * 300, None])
def test_a_key_store_that_is_damaged_or_lost_is_broken(lab, keys):
    mount = lab.mount("encrypt")
    (mount / "f").write_text("text")
    mount.unmount()
    assert checks(measfs("doctor", "source", "--json"))["keys"] == "ok"
    os.unlink("source/.measfs/keys.json")
    if keys is not None:
        lab.file("source/.measfs/keys.json", keys)
    assert checks(measfs("doctor", "source", "--json", check=False))["keys"] == "broken"


def test_blocked_io_uring(lab):
    result = run(harness.programs / "without_io_uring", harness.programs / "measfs", "doctor")
    assert "limited io_uring" in result.stdout and "seccomp" in result.stdout


@pytest.mark.root
def test_a_user_without_the_device_or_the_helper(lab):
    script = "mount --bind closed /dev/fuse && " \
        "exec setpriv --reuid $0 env PATH=/none $1 doctor --json"
    lab.file("closed", b"").chmod(0o600)
    found = checks(run("unshare", "-m", "sh", "-c", script, NOBODY, harness.programs / "measfs",
                       check=False, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}))
    assert found["/dev/fuse"] == found["fusermount3"] == "broken"
    assert found["tracepoints"] == "limited"
