"""The stored format: as documented, and as earlier versions wrote it."""
import hashlib
import json
import os
import re
import shutil

import pytest

import decoder
from harness import GCM, GCM_V1, PROJECT, XTS, XTS_V1, data, measfs

FIXTURES = sorted(PROJECT.glob("tests/fixtures/format-*"))


@pytest.mark.parametrize("column, cipher", enumerate([GCM, XTS, GCM_V1, XTS_V1], 1))
def test_the_worked_sizes_and_the_decoder_agree_with_what_is_written(lab, column, cipher):
    page = (PROJECT / "docs/format.md").read_text().split("## Sizes")[1].split("##")[0]
    rows = [[int(cell.replace(",", "")) for cell in re.findall(r"[\d,]+", line)]
            for line in page.splitlines() if re.match(r"\| \d", line)]
    mount = lab.mount(cipher)
    assert len(rows) == 5
    for row in rows:
        (mount / "f").write_bytes(data(row[0]))
        assert os.stat(lab.source / "f").st_size == row[column]
        assert lab.decoder().read("f") == data(row[0])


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
