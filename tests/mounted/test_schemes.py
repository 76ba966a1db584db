"""measfs cost --with: schemes that set themselves up, and are compared fairly."""
import json
import os
import re
from pathlib import Path

import pytest

import harness
from harness import NOBODY, measfs, run, wait_until
from schemes import (BRIEF, SCHEMES, as_uid, cost_with, disk_with_fscrypt, has_device_mapper,
                     keys_of, left_in_kernel, needs)

pytestmark = pytest.mark.root

READS = ["--workload", "rand-read", "--threads", "1"]
CACHED = "gcm,fscrypt,gocryptfs"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_scheme_encrypts_and_is_compared_with_its_own_baseline(lab, scheme):
    """The hooks write a text, and then look for it in all that the scratch folder stores."""
    needs(scheme)
    found = cost_with(
        "source", scheme, *READS, "--prepare", "yes attack at dawn | head -c 64k > f; sync f",
        "--stop", f"""cd ${{PWD%%/mnt*}}; cd ${{PWD%/top}}; echo $MEASFS_SIDE $(
            grep -rla --exclude-dir=mnt 'attack at dawn' . | wc -l) >> {lab.path}/log""")
    (row,), on_image = found["comparisons"], scheme in ("fscrypt", "luks")
    assert (row["side"], row["baseline"]) == (scheme, "image" if on_image else "native")
    assert row["ci95"][0] < row["cost"] < row["ci95"][1] and row["cpu"]["ratio"] > 0
    assert [(each["side"], each["baseline"]) for each in found["overheads"]] == [
        ("image", "native")] * on_image
    assert set((lab.path / "log").read_text().splitlines()) == {
        "native 1", f"{scheme} 0", *["image 1"] * on_image}
    assert found["skipped"] == os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_user_gets_fscrypt_on_the_disk_itself_and_is_told_what_luks_needs(lab):
    uid = 54301
    place = disk_with_fscrypt(lab, uid)
    features = run("sh", "-c", "dumpe2fs -h ext4.img | grep ^Filesystem.features").stdout
    found = cost_with(place, "fscrypt,luks", *READS, "--stop",
                      f"test $MEASFS_SIDE = native || grep -q '^ *{uid}:' /proc/key-users",
                      **as_uid(uid))
    assert [(row["side"], row["baseline"]) for row in found["comparisons"]] == [
        ("fscrypt", "native")]
    assert [(each["side"], "sudo" in each["why"]) for each in found["skipped"]] == [("luks", True)]
    assert run("sh", "-c", "dumpe2fs -h ext4.img | grep ^Filesystem.features").stdout == features
    assert os.listdir(place) == []
    wait_until(lambda: not keys_of(uid), "the key to go")


@pytest.mark.parametrize("kind, requires, is_usable", [
    ("ext4", "if you run tune2fs -O encrypt", True), ("xfs", "if you reformat as ext4", False),
    ("btrfs", "if you reformat as ext4", False)])
def test_fscrypt_on_an_image_is_chosen_only_with_what_it_would_take(lab, kind, requires, is_usable):
    lab.filesystem(kind)
    found = cost_with("source", "fscrypt,xts", *READS)
    assert {each["side"]: (each["usable"], each["requires"]) for each in found["ranking"]} == {
        "fscrypt": (is_usable, requires), "xts": (True, None)}
    assert is_usable or re.search(rf"xts loses .* fscrypt would lose .*, {requires}\. For ",
                                  found["answer"])


def test_an_image_on_btrfs_is_overwritten_in_place(lab):
    lab.filesystem("btrfs")
    cost_with("source", "fscrypt", "--workload=rand-write", "--threads=1", "--stop",
              f"test $MEASFS_SIDE = native || (lsattr ../../image; filefrag ../../image) "
              f">> {lab.path}/log")
    log = Path("log").read_text()
    assert set(re.findall(r"^-*(\w*)-* \.", log, re.MULTILINE)) == {"C"}
    assert max(map(int, re.findall(r"(\d+) extent", log))) < 20


def test_only_the_image_of_fscrypt_has_its_feature(lab):
    """The feature slows unencrypted files too, so a baseline with it would hide a cost."""
    cost_with("source", "fscrypt", *READS, "--stop",
              f"""test $MEASFS_SIDE = native || echo $MEASFS_SIDE $(
                  dumpe2fs -h $(findmnt -no SOURCE -T .) | grep -cw encrypt) >> {lab.path}/log""")
    assert set(Path("log").read_text().splitlines()) == {"image 0", "fscrypt 1"}


def test_all_is_whatever_this_user_can_have(lab):
    os.chown(lab.source, NOBODY, NOBODY)
    found = cost_with("source", "all", *READS, **as_uid(NOBODY))
    assert [row["side"] for row in found["comparisons"]] == ["gcm", "xts", "hide-names",
                                                             "gocryptfs"]
    reasons = {each["side"]: each["why"] for each in found["skipped"]}
    assert list(reasons) == ["fscrypt", "luks"] and "tune2fs -O encrypt" in reasons["fscrypt"]
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_missing_program_is_named_and_nothing_to_measure_is_a_failure(lab):
    result = measfs("cost", "source", "--with", "gocryptfs,fscrypt,luks", "--json", check=False,
                    env={**os.environ, "PATH": str(lab.path)})
    found = json.loads(result.stdout)
    assert result.returncode == 1 and found["comparisons"] == []
    for each, remedy in zip(found["skipped"], [
            "install the package gocryptfs", "install the package e2fsprogs",
            "install the package cryptsetup" if has_device_mapper() else "CONFIG_DM_CRYPT"],
            strict=True):
        assert remedy in each["why"] and remedy in result.stderr
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_program_that_does_not_encrypt_gets_no_figure(lab):
    lab.file("gocryptfs", f"""#!/bin/sh
        test $1 = -init || exec {harness.programs}/mount.measfs -f source mnt 2> log &
        test $1 = -init && exit
        until grep -qs mounted log; do sleep 0.01; done
        trap 'kill $!; wait; exit' TERM
        echo Filesystem mounted and ready.
        wait""".encode()).chmod(0o755)
    result = measfs("cost", "source", "--with", "gocryptfs", *READS, *BRIEF, check=False,
                    env={**os.environ, "PATH": f"{lab.path}:{os.environ['PATH']}"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "gocryptfs: a file was stored as plaintext" in result.stderr


def test_a_hook_that_turns_encryption_off_gets_no_figure(lab):
    result = measfs("cost", "source", "--with", "xts", *READS, *BRIEF, "--prepare",
                    "setfattr -n user.measfs.encrypt -v 0 .", check=False)
    assert result.returncode == 1 and "xts: a file was stored as plaintext" in result.stderr


def disk_bytes(place):
    device = os.stat(place).st_dev
    fields = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
    return {"read": 512 * int(fields[2]), "write": 512 * int(fields[6])}


@pytest.mark.parametrize("scheme", ["xts", "fscrypt", "gocryptfs"])
@pytest.mark.parametrize("workload, unit_bytes", [("seq-read", 1e6), ("seq-write", 1e6),
                                                  ("rand-read", 4096)])
def test_what_a_side_counts_has_really_passed_the_disk(lab, scheme, workload, unit_bytes):
    place, direction = disk_with_fscrypt(lab, 0), workload.split("-")[1]
    before = disk_bytes(place)[direction]
    measfs("bench", "--with", scheme, f"--target=disk={place}", "--workload", workload, "--size",
           "1m", "--runs", 2, "--duration", 0.1, "--out", "out")
    counted = sum(trial["slices"]["batches"][0][0] * unit_bytes
                  for cell in json.loads(Path("out/results.json").read_text())["cells"]
                  for trial in cell["trials"])
    assert disk_bytes(place)[direction] - before >= counted > 0


def test_a_scheme_that_cannot_bypass_the_cache_is_not_set_against_one_that_does(lab):
    """Whether fscrypt can depends on the kernel. If it is measured, it must have left no page."""
    found = cost_with(disk_with_fscrypt(lab, 0), CACHED, *READS, "--cache", "direct", "--stop",
                      "test $(fincore -no PAGES 0.0) = 0")
    skipped = [each["side"] for each in found["skipped"] if "--cache cold" in each["why"]]
    assert [row["side"] for row in found["comparisons"]] + skipped == CACHED.split(",")
    assert "gocryptfs" in skipped and ("fscrypt" in skipped or not harness.IN_GUEST)


def test_a_fio_job_uses_the_cache_on_every_side_if_it_must_on_one(lab):
    """ramfs refuses O_DIRECT."""
    lab.filesystem("ramfs")
    lab.file("job", b"[j]\nrw=read\nbs=4k\nsize=1m\ndirect=1\nrate=20m\n")
    found = json.loads(measfs("bench", "--with=gocryptfs", "--target=here=source", "--runs=2",
                              "--workload=fio=job", "--out=out", "--json").stdout)
    assert found["comparisons"][0]["throughput"] > 0
    assert "direct=0" in found["environment"]["page cache"]
    assert "Note: fio ran with direct=0" in measfs("report", "out").stdout


@pytest.mark.parametrize("transfer", ["if=f of=/dev/null iflag=direct",
                                      "if=/dev/zero of=f oflag=direct conv=notrunc"])
def test_a_command_whose_o_direct_is_ignored_gets_no_verdict(lab, transfer):
    amount = f"bs=1M count={2 if harness.IN_GUEST else 32}"
    place = disk_with_fscrypt(lab, 0)
    # Or the loop device would put the direct writes into the page cache after all.
    run("losetup", "--direct-io=on", run("findmnt", "-no", "SOURCE", "source").stdout.strip())
    (row,) = cost_with(place, "xts", "--prepare", f"dd if=/dev/zero of=f {amount}", "--", "dd",
                       *transfer.split(), *amount.split())["comparisons"]
    assert row["cost"] is None and "different cache states" in row["no_verdict"]


def test_a_command_that_does_nothing_gets_no_verdict_for_any_scheme(lab):
    found = cost_with("source", "gcm,gocryptfs", "--", "true")
    assert [row["cost"] for row in found["comparisons"]] == [None, None]
    assert found["ranking"] == [] and "no verdict" in found["answer"]


def test_a_trace_plays_on_each_scheme(lab):
    lab.file("trace", b"measfs trace 1\n1 2 read /a 0 8192\n3 2 write /a 4096 4096\n")
    found = cost_with("source", CACHED, "--workload", "trace=trace")
    assert [row["throughput"] > 0 for row in found["comparisons"]] == [True] * 3


@pytest.mark.heavy
def test_an_image_is_made_as_large_as_a_command_needs(lab):
    measfs("bench", "--with=fscrypt", "--target=here=source", "--runs=2", "--out=out",
           "--workload=command=fallocate -l 200m f")
    assert os.listdir(lab.source) == []


@pytest.mark.parametrize("megabytes, arguments, cause", [
    (8, READS, "gcm: with this side, the run needs"),
    (100, ["--size", "1g", "--", "false"], "native: with this side, the run needs"),
    (110, [*READS, "--size", "16m"], "fscrypt: with this side, the run needs"),
    (100, [*READS, "--before", "test $MEASFS_SIDE != gcm || cat /dev/zero > f"],
     "gcm: while running --before"),
    (200, [*READS, "--prepare", "test $MEASFS_SIDE != image || cat /dev/zero > f"],
     "image: while running --prepare")])
def test_a_full_disk_gives_an_error_that_names_the_side_and_no_figure(lab, megabytes, arguments,
                                                                      cause):
    lab.filesystem("tmpfs", megabytes=megabytes)
    result = measfs("cost", "source", "--with=gcm,fscrypt", "--out=out", *BRIEF[:2],
                    *BRIEF[2:] * ("--size" not in arguments), *arguments, check=False)
    assert (result.returncode, result.stdout, list(lab.path.glob("out/*"))) == (1, "", [])
    assert cause in result.stderr and "No space left" in result.stderr
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


@pytest.mark.parametrize("arguments, cause", [
    (["gcm,lusk"], "'lusk' should be gcm, xts"),
    (["luks:"], "such as luks:sector=512"),
    (["gcm:sector=512"], "gcm takes no settings"),
    (["luks:sector=1000"], "'sector=1000' should be"),
    (["luks:sector=512,gocrypt"], "'gocrypt' should be"),
    (["luks:tune:sector=512"], "tune by itself"),
    (["luks:cipher=a b"], "'cipher=a b' should be"),
    ([""], "not empty"),
    (["gcm", "--cipher", "aes-256-xts"], "--with takes the place of --cipher")])
def test_a_wrong_list_is_refused_before_anything_is_made(lab, arguments, cause):
    result = measfs("cost", "source", "--with", *arguments, check=False)
    assert result.returncode == 2 and cause in result.stderr and os.listdir(lab.source) == []


def test_schemes_in_several_directories_are_refused_for_that_reason(lab):
    result = measfs("bench", "--with=gcm", "--workload=metadata", "--dry-run",
                    *(f"--target={name}=source" for name in "abc"), check=False)
    assert result.returncode == 2 and "one directory at a time" in result.stderr


def test_a_plan_file_can_have_schemes_and_a_comma_can_be_part_of_a_cipher(lab):
    odd = "luks:cipher=no-such,cipher-plain64:sector=512"
    lab.file("plan.json", json.dumps({"with": f"xts, {odd},gcm,xts", "targets": "here=source",
                                      "workloads": "metadata"}).encode())
    found = json.loads(measfs("bench", "plan.json", "--dry-run", "--json").stdout)
    assert [cell["variant"] for cell in found["cells"]] == ["native", "xts", "gcm"]
    assert [each["side"] for each in found["skipped"]] == [odd]


def test_the_room_of_a_removed_layout_counts_as_free_on_btrfs(lab):
    """btrfs shows that room only after its next commit, and the disk holds one layout, not two."""
    lab.filesystem("btrfs", megabytes=640)
    found = json.loads(measfs("bench", "--with=fscrypt", "--target=here=source", "--json",
                              "--workload=rand-read", "--size=96m", "--runs=3", "--duration=0.01",
                              "--out=out").stdout)
    assert found["complete"] and os.listdir(lab.source) == []
