"""The scheme luks and its settings, on a kernel with dm-crypt."""
import json
import os
import re
from pathlib import Path

import pytest

from harness import measfs, run
from schemes import left_in_kernel, needs

pytestmark = pytest.mark.root

ADIANTUM = "xchacha12,aes-adiantum-plain64"


@pytest.fixture(autouse=True)
def device_mapper():
    needs("luks")


def bench_with(schemes, *arguments, **options):
    return measfs("bench", f"--with={schemes}", "--target=here=source", "--workload=rand-read",
                  "--size=1m", "--runs=2", "--duration=0.01", "--out=out", "--json", *arguments,
                  **options)


def what_matters(table):
    """The cipher, the key's length and the options, from a line of dmsetup."""
    _, _, _, cipher, key, _, _, _, *options = table.split()
    return cipher, len(key), options


def made_by_hand(lab, format_options, open_options):
    os.truncate(lab.file("disk", b""), 32 << 20)
    lab.file("key", b"secret")
    loop = run("losetup", "--find", "--show", "disk").stdout.strip()
    try:
        run("cryptsetup", "luksFormat", "-qd", "key", "--pbkdf=pbkdf2",
            "--pbkdf-force-iterations=1000", "--luks2-keyslots-size=256k", *format_options, loop)
        run("cryptsetup", "open", "-d", "key", "--disable-keyring", *open_options, loop,
            lab.path.name)
        return what_matters(run("dmsetup", "table", lab.path.name).stdout)
    finally:
        run("cryptsetup", "close", lab.path.name, check=False)
        run("losetup", "--detach", loop)


def test_the_mapping_is_what_cryptsetup_makes_by_hand(lab):
    by_hand = {"luks": ([], []),
               "luks:same-cpu-crypt:submit-from-crypt-cpus": (
                   [], ["--perf-same_cpu_crypt", "--perf-submit_from_crypt_cpus"]),
               f"luks:sector=4096:cipher={ADIANTUM}:no-workqueues": (
                   ["--sector-size=4096", f"--cipher={ADIANTUM}"],
                   ["--perf-no_read_workqueue", "--perf-no_write_workqueue"])}
    found = json.loads(bench_with(",".join(by_hand), "--start", f"""
        case $MEASFS_SIDE in luks*) name=${{PWD%/mnt/top}}
            dmsetup table ${{name##*/}} > {lab.path}/$MEASFS_SIDE; esac""").stdout)
    assert [(row["side"], row["baseline"]) for row in found["comparisons"]] == [
        (side, "image") for side in by_hand]
    for side, options in by_hand.items():
        assert what_matters(Path(side).read_text()) == made_by_hand(lab, *options)
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_the_image_has_the_disks_own_type_of_filesystem(lab, kind):
    lab.filesystem(kind, megabytes=1024)
    found = json.loads(bench_with("luks,fscrypt", "--start",
                                  f"echo $MEASFS_SIDE $(findmnt -no FSTYPE -T .) >> {lab.path}/log"
                                  ).stdout)
    assert set(Path("log").read_text().splitlines()) == {
        f"native {kind}", f"image {kind}", f"luks {kind}", "image-ext4 ext4", "fscrypt ext4"}
    assert [(row["side"], row["baseline"]) for row in found["comparisons"]] == [
        ("luks", "image"), ("fscrypt", "image-ext4")]


def test_the_cipher_that_does_nothing_gets_no_figure(lab):
    result = bench_with("luks:cipher=cipher_null-ecb", check=False)
    assert result.returncode == 1 and "a file was stored as plaintext" in result.stderr


@pytest.mark.heavy
def test_tuning_tries_each_usual_combination_once(lab):
    found = json.loads(bench_with("luks:tune,luks:no-workqueues").stdout)
    setups = [cell["setup"] for cell in found["cells"][2:]]
    assert len(set(setups)) == len(setups) == 12 and found["tuning"]["baseline"] == "luks"
    assert {re.search(r"sectors of (\d+)", setup)[1] for setup in setups} == {"512", "4096"}
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_disk_with_large_sectors_gets_them_by_default(lab):
    os.truncate(lab.file("disk", b""), 200 << 20)
    loop = run("losetup", "--find", "--show", "--sector-size=4096", "disk").stdout.strip()
    try:
        run("mkfs.ext4", "-q", loop)
        run("mount", loop, "source")
    finally:
        run("losetup", "--detach", loop)
    found = json.loads(bench_with("luks:tune", "--dry-run").stdout)
    assert [("sectors of 4096" in cell["setup"]) for cell in found["cells"][2:]] == [True] * 8
