"""Schemes on modelled devices, on the real disk and in memory."""
import json
import os

import pytest

from harness import measfs
from made_up import lead_of, made_up_cell, report, report_json, save, unwrapped
from schemes import as_uid, cost_with, left_in_kernel, needs

NOBODY = 65534
SLOW = {"name": "slow", "read_mb_s": 1e4, "write_mb_s": 1e4, "read_latency_us": 4000,
        "write_latency_us": 0}


def bench_on_model(lab, schemes, *arguments, **options):
    lab.file("slow.json", json.dumps(SLOW).encode())
    return json.loads(measfs(
        "bench", f"--with={schemes}", "--device=./slow.json", "--scratch=source", "--size=2m",
        "--workload=rand-read", "--runs=2", "--duration=0.05", "--out=out", "--json", *arguments,
        **options).stdout)


@pytest.mark.root
@pytest.mark.parametrize("schemes", ["fscrypt,gcm,hide-names,gocryptfs", "luks"])
def test_every_scheme_waits_for_the_model(lab, schemes):
    needs(schemes)
    found = bench_on_model(lab, schemes)
    assert [(row["side"], row["baseline"], row["target"], row["modelled"])
            for row in found["comparisons"]] == [
        (scheme, "native", "slow", True) for scheme in schemes.split(",")]
    for row in found["comparisons"]:
        assert min(row["p50"]["baseline_ns"], row["p50"]["side_ns"]) > 3.8e6
        assert row["model_throughput"] == pytest.approx(250, 0.01)
    assert all(run["effort"]["model_cpu_s"] > 0
               for cell in found["cells"] for run in cell["trials"])
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


@pytest.mark.root
def test_without_root_the_schemes_in_fuse_get_a_model_all_the_same(lab):
    for path in (lab.source, lab.directory("out")):
        os.chown(path, NOBODY, NOBODY)
    found = bench_on_model(lab, "fscrypt,xts,gocryptfs", **as_uid(NOBODY))
    assert [each["side"] for each in found["skipped"]] == ["fscrypt"]
    assert [row["p50"]["side_ns"] > 3.8e6 for row in found["comparisons"]] == [True] * 2
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_list_of_devices_has_the_disk_itself_and_memory(lab):
    found = cost_with(lab.source, "xts", "--device=nvme,here", "--device=tmpfs",
                      "--workload=rand-read", "--threads=1", "--out=out")
    assert [(row["target"], row["modelled"]) for row in found["comparisons"]] == [
        ("nvme", True), ("here", False), ("tmpfs", False)]
    assert f"In {lab.source}, xts loses" in found["answer"]
    assert found["comparisons"][2]["limited_by"] != "memory"
    assert "from the slowest device" in (lab.path / "out/report.html").read_text()


def test_the_time_that_a_model_stays_awake_is_no_sides_cpu_time(lab):
    """Its delay is too short to sleep through."""
    lab.file("quick.json", json.dumps({**SLOW, "read_latency_us": 55}).encode())
    found = json.loads(measfs("bench", "--target=./quick.json", "--workload=rand-read", "--size=1m",
                              "--runs=2", "--duration=0.05", "--out=out", "--json").stdout)
    assert sum(run["effort"]["model_cpu_s"]
               for cell in found["cells"] for run in cell["trials"]) > 0


@pytest.mark.parametrize("arguments, cause", [
    (["--device=here"], "give one as --target"), (["--device=a=b"], "cannot have ="),
    (["--device=hdd,hdd"], "two targets have this name"),
    (["--device=floppy"], "unknown device")])
def test_a_wrong_device_is_named(lab, arguments, cause):
    result = measfs("bench", "--workload=metadata", "--dry-run", *arguments, check=False)
    assert result.returncode and cause in result.stderr


def test_a_missing_directory_is_named_even_if_only_models_are_measured(lab):
    result = measfs("cost", "missing", "--with=xts", "--device=nvme", check=False)
    assert result.returncode == 1 and "missing: No such file" in result.stderr


def cells_on(target, speeds, **more):
    return [made_up_cell("w", side, [speed * (1 + run / 1000) for run in range(6)], target=target,
                         baseline="" if side == "native" else "native", **more)
            for side, speed in speeds.items()]


def modelled(name, speeds):
    return cells_on(name, speeds, modelled=True, model_below=True, directory="",
                    profile={**SLOW, "name": name},
                    parameters={"block_size": 4096, "threads": 1, "queue_depth": 1})


@pytest.mark.unmounted
def test_the_choice_is_for_the_real_disk_and_says_what_becomes_of_it_elsewhere(lab):
    save(lab, [*modelled("hdd", {"native": 240, "gcm": 240, "xts": 238}),
               *cells_on("here", {"native": 1000, "gcm": 500, "xts": 800}),
               *cells_on("tmpfs", {"native": 9000, "gcm": 4500, "xts": 900}, in_memory=True)],
         plan={"with": ["all"]})
    lead = lead_of(report())
    assert lead.startswith("xts is the cheapest way to encrypt /data. It loses 20% ")
    assert "on the modelled hdd and 90% (" in lead
    assert "in memory. Its cost is hidden on the modelled hdd." in lead
    assert [row["crypto"] for row in report_json()["comparisons"]] == [
        *["hidden"] * 2, *["exposed"] * 4]
    assert "did not come within" not in unwrapped(report())


@pytest.mark.unmounted
@pytest.mark.parametrize("speed, share", [(200, "80%"), (300, "120%")])
def test_a_model_whose_speed_was_missed_is_named(lab, speed, share):
    save(lab, modelled("ssd", {"native": speed, "gcm": 100}), plan={"with": ["all"]})
    assert f"within 15% of the speed of the modelled ssd: they got {share} for w" in unwrapped(
        report())
    assert "How true the models are" in (lab.path / "report.html").read_text()
    assert "deploy" not in report_json()
