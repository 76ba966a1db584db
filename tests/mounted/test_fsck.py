"""fsck fails on whatever cannot be read back whole, and each such file has a way to pass."""
import json
import os
import random
import shutil
from pathlib import Path

import pytest

import version_1
from harness import GCM, XTS, data, measfs, opened, run, set_switch, source_holds
from power.model import change_at_random

SECRET = b"attack at dawn"


def fsck(*flags, source="source"):
    """Returns the exit status, and what it says of each file that it counts as damaged."""
    result = measfs("fsck", source, "--json", *flags, check=False)
    report = json.loads(result.stdout)
    damaged = {found["path"]: found["message"] for found in report["findings"] if found["damaged"]}
    assert report["damaged"] == len(damaged)
    return result.returncode, damaged


def store(lab, options, files):
    measfs("init", "source")
    mount = lab.mount(options)
    for name, content in files.items():
        (mount / name).write_bytes(content)
    mount.unmount()
    return mount


@pytest.mark.parametrize("cipher, empty_length", [(GCM, 128), (XTS, 4096)])
def test_a_file_cut_at_any_length_fails_if_content_was_lost(lab, cipher, empty_length):
    """Half of the lengths are on or beside an edge of the header, a page or the file."""
    rng, originals = random.Random(1), {f"{size} bytes": data(size, size)
                                        for size in (100, 3936, 4096, 20_000, 131_072, 140_001)}
    store(lab, cipher, originals)
    stored, lost = {name: (lab.source / name).read_bytes() for name in originals}, set()
    while len(lost) < 1000:
        name = rng.choice(list(stored))
        end = len(stored[name])
        edge = rng.choice([0, 64, 128, end, rng.randrange(0, end, 4096)]) + rng.randrange(-8, 9)
        length = rng.choice([rng.randrange(end), edge])
        # A file that is cut right behind its header is an empty one, byte for byte.
        if 0 <= length < end and length != empty_length:
            (lab.source / f"{name} cut to {length}").write_bytes(stored[name][:length])
            lost.add(f"{name} cut to {length}")
    status, damaged = fsck()
    assert status == 1 and damaged.keys() == lost


@pytest.mark.parametrize("cipher", [GCM, XTS])
@pytest.mark.parametrize("flag", ["--repair", "--accept=f"])
def test_a_file_that_a_crash_left_growing_reads_and_is_settled(lab, cipher, flag):
    content = data(10_000)
    mount = store(lab, cipher, {"f": content, "old": content[:5000]})
    os.truncate(lab.source / "f", (lab.source / "old").stat().st_size)
    os.utime(lab.source / "f", (1, 2))
    assert measfs("cat", "source", "f", text=False).stdout == content[:5000]
    status, damaged = fsck()
    assert status == 1 and "cut short" in damaged["f"] and fsck("-n") == (status, damaged)
    assert fsck(flag) == fsck() == (0, {})
    mount.start()
    assert ((mount / "f").read_bytes(), (mount / "f").stat().st_mtime) == (content[:5000], 3)


@pytest.mark.parametrize("cipher", [GCM, XTS])
def test_no_ordinary_change_leaves_a_file_unsettled(lab, cipher):
    mount, rng = lab.mount(f"{cipher},backing_direct"), random.Random(2)
    for number in range(100):
        with opened(mount / str(number), os.O_RDWR | os.O_CREAT) as fd:
            content = b""
            for _ in range(number % 10):
                content = change_at_random(rng, fd, content)
    mount.unmount()
    assert json.loads(measfs("fsck", "source", "--json").stdout)["findings"] == []


@pytest.mark.parametrize("cipher", [GCM, XTS, "gcm", "xts"], ids=["gcm", "xts", "gcm 1", "xts 1"])
def test_a_wiped_header_is_named_until_it_is_accepted(lab, cipher):
    wipes = {"header": bytes(128), "noise": data(128), "page": bytes(4096),
             "ones": b"\xff" * 128, "erasure": b"\xff" * 4096}
    if cipher in (GCM, XTS):
        wipes |= {"sector": bytes(512), "pages": bytes(16_384)}
    if cipher == GCM:
        wipes["text"] = b"Some text. " * 11
    if cipher == "gcm":
        del wipes["noise"]  # which leaves nothing but noise
    files = {f"{wipe} of {size}": data(size) for wipe in wipes for size in (100, 5000, 200_000)
             if size > len(wipes[wipe]) or (size == 100 and wipe != "pages" and cipher != "gcm")}
    if cipher in (GCM, XTS):
        store(lab, cipher, files)
    else:
        measfs("init", "source")
        for name, content in files.items():
            version_1.store(lab.decoder(), lab.source / name, content, cipher)
    for name in files:
        with opened(lab.source / name) as fd:
            os.write(fd, wipes[name.split()[0]])
    status, damaged = fsck()
    assert status == 1 and damaged.keys() == files.keys() and fsck("--repair") == (1, damaged)
    assert all("header was wiped" in message for message in damaged.values())
    first, *others = files
    assert fsck("--accept", first)[1].keys() == set(others)
    assert fsck("--accept", ".") == fsck() == (0, {})


def test_ordinary_plain_files_pass(lab):
    measfs("init", "source", "--selective")
    mount = lab.mount(GCM)
    (mount / "encrypted").write_bytes(data(100_000))
    mount.unmount()
    for name, content in {"empty": b"", "text": SECRET * 999, "zeros": bytes(1 << 20),
                          "noise": data(50_000), "byte": b"x", "ones": b"\xff" * 9000}.items():
        (lab.source / name).write_bytes(content)
    for kind, megabytes in (("ext4", 4), ("xfs", 300), ("btrfs", 120)):
        os.truncate(lab.file(f"source/{kind}", b""), megabytes << 20)
        run(f"mkfs.{kind}", "-q", lab.source / kind)
    run("tar", "-cf", "source/tar", "-C", "source", "encrypted")
    run("gzip", "-k", "source/noise")
    assert fsck() == (0, {})


@pytest.mark.parametrize("init_flags, is_kept_plain", [(["--selective"], True), ([], False)])
def test_ciphertext_of_another_key_is_named_until_it_is_accepted(lab, init_flags, is_kept_plain):
    other = lab.mount(GCM, lab.directory("other"))
    (other / "f").write_bytes(data(5000))
    other.unmount()
    measfs("init", "source", *init_flags)
    for name in ("d/f", "g"):
        shutil.copy(lab.path / "other/f", lab.directory("source/d").parent / name)
    status, damaged = fsck("--repair")
    assert status == 1 and damaged.keys() == {"d/f", "g"} and "key" in damaged["g"]
    assert fsck("--accept", lab.source / "d")[1].keys() == {"g"}
    assert fsck("--accept", "g") == fsck() == (0, {})
    stored = (lab.path / "other/f").read_bytes()
    assert (lab.mount() / "g").read_bytes() == stored
    assert ((lab.source / "g").read_bytes() == stored) == is_kept_plain


def test_a_plain_file_where_encryption_is_required_is_named_and_repair_encrypts_it(lab):
    measfs("init", "source", "--require-encrypted")
    (lab.source / "f").write_bytes(SECRET)
    result = measfs("fsck", "source", check=False)
    assert result.returncode == 1 and "f: it is stored plain" in result.stdout
    assert fsck("--repair") == fsck() == (0, {})
    assert not source_holds(lab, SECRET) and lab.decoder().read("f") == SECRET


def test_repair_does_not_lock_the_key_in(lab):
    key = lab.file("source/key", data(32))
    measfs("init", "source", "--require-encrypted", "--keyfile", key)
    assert "would lose the key" in fsck("--repair", "--keyfile", key)[1]["key"]
    assert key.read_bytes() == data(32)


def test_an_empty_plain_file_is_named_only_where_it_should_have_a_header(lab):
    mount = store(lab, GCM, {"cut": SECRET, "chosen": b""})
    mount.start()
    (mount / "plain").mkdir()
    for name in ("plain", "chosen"):
        set_switch(mount / name, False)
    (mount / "plain/f").touch()
    mount.unmount()
    os.truncate(lab.source / "cut", 0)
    assert fsck()[1].keys() == {"cut"}
    assert fsck("--repair") == (0, {}) and lab.decoder().kind("cut") == "gcm"


@pytest.mark.parametrize("flags, status, cause", [
    (["--accept", "missing"], 1, "No such file"), (["--accept", "/usr"], 1, "is not in"),
    (["--accept", ""], 1, "needs a path"), (["--accept", ".", "-n"], 2, "contradict")])
def test_a_wrong_path_to_accept_is_refused(lab, flags, status, cause):
    result = measfs("fsck", "source", *flags, check=False)
    assert result.returncode == status and cause in result.stderr


def bytes_read_by_children():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("options", [GCM, XTS])
def test_holes_are_not_read(lab, options):
    mount = lab.mount(options)
    with opened(mount / "sparse", os.O_RDWR | os.O_CREAT) as fd:
        for number in range(200):
            os.pwrite(fd, b"x", number << 24)
    mount.unmount()
    stored_bytes, before = (lab.source / "sparse").stat().st_blocks * 512, bytes_read_by_children()
    assert fsck() == (0, {})
    assert bytes_read_by_children() - before < 20 * stored_bytes
