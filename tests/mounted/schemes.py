"""What the tests of schemes share."""
import json
import os
from pathlib import Path

import pytest

import harness
from harness import measfs, mounts_under, run

BRIEF = ["--seconds", "0.05", "--size", "1m"]
SCHEMES = ["gcm", "xts", "hide-names", "fscrypt", "luks", "gocryptfs"]


def has_device_mapper():
    return harness.IN_GUEST or "device-mapper" in Path("/proc/misc").read_text()


def needs(scheme):
    if scheme == "luks" and not has_device_mapper():
        pytest.skip("needs device-mapper, which ./dev kernels has")


def cost_with(place, schemes, *arguments, **options):
    return json.loads(measfs("cost", place, "--with", schemes, "--json", *BRIEF, *arguments,
                             **options).stdout)


def as_uid(uid):
    return {"user": uid, "group": uid, "extra_groups": [],
            "env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}}


def disk_with_fscrypt(lab, uid):
    """A directory of that user's, on a filesystem that has the feature."""
    place = lab.filesystem("ext4", mkfs=["-b4096", "-Oencrypt"]) / "place"
    place.mkdir()
    os.chown(place, uid, uid)
    return place


def keys_of(uid):
    return [line for line in Path("/proc/key-users").read_text().splitlines()
            if line.split(":")[0].strip() == str(uid)]


def left_in_kernel(lab, place):
    """Mounts, loop devices and mappings. A mapping would also keep its loop device."""
    loops = [line for line in run("losetup", "--list").stdout.splitlines()
             if lab.path.name in line and "measfs-bench-" in line]
    mappings = []
    if harness.IN_GUEST:
        mappings = [name for name in run("dmsetup", "ls").stdout.split() if "measfs-bench-" in name]
    return [point for point in mounts_under(place) if point != str(place)] + loops + mappings
