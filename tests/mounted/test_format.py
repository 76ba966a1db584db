"""The stored format: as documented, and as earlier versions wrote it."""
import hashlib
import json
import os
import re
import shutil

import pytest

import decoder
import version_1
from harness import GCM, PROJECT, XTS, data, is_encrypted, measfs

FIXTURES = sorted(PROJECT.glob("tests/fixtures/format-*"))


@pytest.mark.parametrize("column, cipher", enumerate([GCM, XTS, "gcm", "xts"], 1))
def test_the_worked_sizes_and_the_decoder_agree_with_what_is_written(lab, column, cipher):
    page = (PROJECT / "docs/format.md").read_text().split("## Sizes")[1].split("##")[0]
    rows = [[int(cell.replace(",", "")) for cell in re.findall(r"[\d,]+", line)]
            for line in page.splitlines() if re.match(r"\| \d", line)]
    measfs("init", "source")
    mount = lab.mount(cipher if column <= 2 else "")
    assert len(rows) == 5
    for row in rows:
        name, content = str(row[0]), data(row[0])
        if column <= 2:
            (mount / name).write_bytes(content)
        else:
            version_1.store(lab.decoder(), lab.source / name, content, cipher)
        assert os.stat(lab.source / name).st_size == row[column]
        assert lab.decoder().read(name) == (mount / name).read_bytes() == content


def test_each_mount_counts_its_nonces_up_from_a_start_of_its_own(lab):
    def nonces():
        mount = lab.mount(GCM)
        for name in "fg":
            (mount / name).write_bytes(data(1 << 20))
        mount.unmount()
        pages = (lab.source / "f").read_bytes()[4096:1 << 20] + (
            lab.source / "g").read_bytes()[4096:1 << 20]
        return [int.from_bytes(pages[at + 4:at + 16], "little")
                for at in range(0, len(pages), 4096)]

    first, second = nonces(), nonces()
    assert len({*first, *second}) == 2 * len(first) > 1000
    assert max(first) - min(first) < 10_000 and abs(first[0] - second[0]) > 1 << 40


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_source_opens_whole(lab, fixture):
    digests = json.loads((fixture / "sha256.json").read_text())
    shutil.copytree(fixture / "source", lab.source, dirs_exist_ok=True)
    shutil.copytree(fixture / "keys", lab.path / "home/measfs/keys")
    for option in ("ro", f"keyfile={fixture}/keyfile", f"passfile={fixture}/passfile"):
        mount = lab.mount(option)
        # Only a writable mount can mend a torn block.
        names = [name for name in digests if option != "ro" or name != "torn"]
        assert sorted(os.listdir(mount.path)) == sorted(digests)
        for name in names:
            assert hashlib.sha256((mount / name).read_bytes()).hexdigest() == digests[name], name
        mount.unmount()
    # In the second, those four are as a crash left them, and it requires encryption.
    report = json.loads(measfs("fsck", "source", "--json", check=False).stdout)
    assert {found["path"] for found in report["findings"] if found["damaged"]} == {
        name for name in digests if name.endswith(("-old-length", "-whole-pages"))}
    measfs("fsck", "source", "--repair")
    measfs("fsck", "source")
    reader = decoder.Source(lab.source, keyfile=(fixture / "keyfile").read_bytes())
    assert {name: hashlib.sha256(reader.read(name)).hexdigest() for name in digests} == digests


def test_there_is_a_fixture_of_every_version(lab):
    newest = int(os.getxattr(lab.mount(GCM).path, "user.measfs.version"))
    assert [path.name for path in FIXTURES] == [f"format-{i + 1}" for i in range(newest)]


def test_an_old_source_can_be_upgraded_whole(lab):
    digests = json.loads((FIXTURES[0] / "sha256.json").read_text())
    shutil.copytree(FIXTURES[0] / "source", lab.source, dirs_exist_ok=True)
    key = FIXTURES[0] / "keyfile"
    measfs("upgrade", "-r", lab.mount(f"keyfile={key}").path)
    reader = decoder.Source(lab.source, keyfile=key.read_bytes())
    assert {name: hashlib.sha256(reader.read(name)).hexdigest() for name in digests} == digests
    assert {reader.version(name) for name in digests if reader.kind(name) in ("gcm", "xts")} == {2}


def test_a_stored_key_store_of_version_3_still_encrypts_by_default(lab):
    fixture = PROJECT / "tests/fixtures/keys-3"
    shutil.copytree(fixture / "source", lab.source, dirs_exist_ok=True)
    mount = lab.mount(f"keyfile={fixture}/keyfile")
    (mount / "new").write_bytes(b"text")
    assert (mount / "old").read_bytes() == b"attack at dawn\n" and is_encrypted(mount / "new")
