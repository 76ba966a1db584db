"""A report begins by saying so if the test could not show a cost."""
import json
import os
import subprocess
import sys

import pytest

from harness import measfs
from made_up import lead_of, made_up_cell, report, report_json, save, save_schemes, unwrapped

BRIEF = ["--seconds", "0.05", "--size", "4m"]
IDLE_DISK = {"read_bytes": 0, "written_bytes": 0, "busy_s": 0}


def compare(lab, *arguments):
    sides = [f"--side={name}={lab.directory(f'source/{name}')}" for name in "ab"]
    return json.loads(measfs("compare", "--json", *sides, *BRIEF, *arguments).stdout)


def limits_in(found):
    return [row["limited_by"] for row in found["comparisons"]]


@pytest.mark.root
@pytest.mark.parametrize("kind, cache, limits", [
    ("tmpfs", "cold", ["memory", "memory"]), ("ext4", "warm", ["memory", None]),
    ("ext4", "cold", [None, None]), ("ext4", "direct", [None, None]),
    ("btrfs", "cold", [None, None])])
def test_data_that_stays_in_memory_shows_in_the_disks_counters(lab, kind, cache, limits):
    lab.filesystem(kind)
    found = compare(lab, "--workload=seq-read,seq-write", f"--cache={cache}")
    assert [limit if limit == "memory" else None for limit in limits_in(found)] == limits
    assert ("never left memory" in found["answer"].split(". ")[0]) == any(limits)


@pytest.mark.root
def test_a_cache_that_ignores_the_request_to_empty_it_is_found_out(lab):
    """The kernel keeps pages that are mapped, as ZFS keeps those in its own cache."""
    lab.filesystem("ext4")
    lab.file("hold.py", b"""import mmap, os, time
ready, done = os.pipe()
if os.fork() == 0:
    kept = mmap.mmap(os.open("0.0", os.O_RDWR), 0)
    os.write(done, kept.read()[:1])
    time.sleep(600)
os.read(ready, 1)""")
    found = compare(lab, "--workload=seq-read", "--cache=cold",
                    f"--start={sys.executable} -IS {lab.path}/hold.py")
    assert found["answer"].startswith("The data never left memory")


def test_a_job_with_a_rate_sets_its_own_pace(lab):
    lab.file("job", b"[j]\nrw=read\nbs=4k\nsize=1m\nrate_iops=20\ntime_based\nruntime=1500ms\n")
    found = json.loads(measfs("bench", "--side=a=source", "--side=b=mnt", "--workload=fio=job",
                              "--runs=2", "--out=out", "--json").stdout)
    assert found["answer"].startswith("The load set its own pace, so it is judged by its latency.")
    assert [row["basis"] for row in found["comparisons"]] == ["latency"]


@pytest.mark.root
def test_a_command_that_sleeps_sets_its_own_pace(lab):
    lab.filesystem("tmpfs")
    assert limits_in(compare(lab, "--", "sh", "-c", "echo > f; sleep 0.1")) == ["pace"]


@pytest.mark.root
@pytest.mark.heavy
def test_a_command_that_waits_for_a_core_does_not_set_its_own_pace(lab):
    lab.filesystem("tmpfs")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    rivals = [subprocess.Popen(["timeout", "60", "sha256sum", "/dev/zero"]) for _ in range(2)]
    try:
        found = compare(lab, "--", "dd", "if=/dev/zero", "of=f", "bs=64", "count=50000")
    finally:
        os.sched_setaffinity(0, cores)
        for rival in rivals:
            rival.terminate()
            rival.wait()
    assert limits_in(found) != ["pace"]


def test_the_time_outside_the_kernel_is_that_of_a_command_that_computes(lab):
    compare(lab, "--out=out", "--", "awk", "BEGIN { for (i = 0; i < 2e6; i++); print > \"f\" }")
    (cell, _) = json.loads((lab.path / "out/results.json").read_text())["cells"]
    own, whole = (sum(run["effort"][key] for run in cell["trials"])
                  for key in ("own_code_s", "cpu_s"))
    assert 0.05 < own <= whole + 0.05


@pytest.mark.unmounted
@pytest.mark.parametrize("workload, effort, limit, words", [
    ("command", {"own_code_s": 0.9, "disk": IDLE_DISK}, "computing", "The load's own computing"),
    ("command", {"own_code_s": 0.9}, None, "There is no clear"),
    ("command", {"own_code_s": 0.5, "disk": IDLE_DISK}, None, "There is no clear"),
    ("command", {"cpu_s": 0.2, "disk": IDLE_DISK}, "pace", "The load set its own pace"),
    ("command", {"cpu_s": 0.2, "disk": {**IDLE_DISK, "busy_s": 0.7}}, None, "There is no clear"),
    ("command", {"cpu_s": 0.2, "crowded_s": 0.8, "disk": IDLE_DISK}, None, "There is no clear"),
    ("command", {"cpu_s": 0.05, "crowded_s": 0.95, "disk": IDLE_DISK}, "pace", "The load set its"),
    ("command", {"cpu_s": 0.2, "disk": None}, None, "There is no clear"),
    ("rand-read", {"cpu_s": 0.2, "disk": {**IDLE_DISK, "read_bytes": 1e8}}, None,
     "There is no clear"),
    ("rand-read", {"disk": {**IDLE_DISK, "written_bytes": 1e9}}, "memory", "The data never left")])
def test_the_limit_follows_from_what_the_cpus_and_the_disk_did(lab, workload, effort, limit, words):
    save(lab, [made_up_cell("w", side, [100, 101, 99], effort=effort, workload=workload)
               for side in "ab"], plan={"sides": ["a=x", "b=y"], "score": ["(x)"]})
    assert limits_in(report_json()) == [limit] and report().startswith(words)


@pytest.mark.unmounted
@pytest.mark.parametrize("image, luks, is_limit", [(50, 50, True), (50, 30, False),
                                                   (100, 100, False)])
def test_a_slow_loop_device_is_the_limit_of_a_scheme_that_shows_no_cost(lab, image, luks, is_limit):
    save_schemes(lab, {"a": {"native": 100, "image": image, "luks": luks},
                       "b": {"native": 100, "image": 100, "luks": 60}})
    assert lead_of(report()).startswith("For a, the loop device was the limit") == is_limit


@pytest.mark.unmounted
def test_a_gate_that_is_passed_blindly_says_so_in_its_own_sentence(lab):
    save(lab, [made_up_cell("w", side, [100] * 3, effort={"disk": IDLE_DISK}) for side in "ab"],
         plan={"sides": ["a=x", "b=y"], "fail_over": ["5"]})
    assert unwrapped(report()).startswith("The gate is passed: every cost is shown to be under 5%, "
                                          "but this test could not show every cost. The data")


@pytest.mark.unmounted
@pytest.mark.parametrize("plan, sides", [({"with": ["all"]}, ["native", "gcm", "xts"]),
                                         ({}, ["plain", "encrypted"])])
def test_a_load_with_its_own_pace_chooses_nothing_and_hides_nothing(lab, plan, sides):
    save(lab, [made_up_cell("w", side, [100] * 3, effort={"cpu_s": 0.1, "disk": IDLE_DISK},
                            workload="command", baseline="native") for side in sides],
         plan={**plan, "score": ["(x)"]})
    text = unwrapped(report())
    assert text.startswith("The load set its own pace") and "There is no clear difference" in text
    assert "hidden" not in text and "cheapest" not in text


@pytest.mark.unmounted
def test_storage_that_cannot_be_watched_is_not_said_to_have_reached_a_disk(lab):
    save(lab, [made_up_cell("w", side, [100] * 3, effort={"disk": disk})
               for side, disk in zip("ab", (IDLE_DISK, None))], plan={"sides": ["a=x", "b=y"]})
    text = unwrapped(report())
    assert text.startswith("The data never left memory") and "behind FUSE or a network" in text
    assert "went to a disk" not in text
