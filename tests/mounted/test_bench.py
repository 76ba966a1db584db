"""Running experiments. The runs are far too short to say anything about speed."""
import csv
import json
import os
import re
import signal
import subprocess

import pytest
from scipy import stats

import harness
from harness import NOBODY, measfs, mounts_under, wait_until

BRIEF = ["--duration", "0.03", "--size", "1m", "--out", "out"]


def bench(*arguments, **options):
    measfs("bench", *BRIEF, *arguments, **options)
    return saved()


def saved():
    with open("out/results.json") as file:
        return json.load(file)


def assert_nothing_left(lab):
    assert os.listdir(lab.source) == [] and mounts_under(lab.path) == []


def assert_summarises_its_runs(cell):
    runs = cell["runs"]
    mean, margin = sum(runs) / len(runs), stats.t.ppf(0.975, len(runs) - 1) * stats.sem(runs)
    assert [cell["mean"], *cell["ci95"]] == pytest.approx([mean, mean - margin, mean + margin],
                                                          abs=1e-6 * mean)


@pytest.fixture(autouse=True)
def without_charts(lab, monkeypatch):
    """Drawing takes longer than these runs; test_report.py covers it."""
    lab.file("gnuplot", b"#!/bin/sh\nexit 1\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.path}:{os.environ['PATH']}")


@pytest.mark.parametrize("workload, flags", [
    ("seq-read", "--block-size 64k --queue-depth 4"), ("seq-write", "--threads 2 --sync each"),
    ("rand-read", "--cache cold"), ("rand-write", "--queue-depth 4 --cache warm"),
    ("metadata", "--threads 2"), ("database", ""), ("fileserver", ""),
    ("mailserver", "--threads 2"),
    ("webserver", "--cache warm"), ("dd", ""), ("fio=job.fio", ""), ("trace=trace", ""),
    ("command=head -c 1M /dev/zero >f, && test -n $MEASFS_VARIANT", "")])
def test_each_workload_runs_natively_and_encrypted(lab, workload, flags):
    lab.file("job.fio", b"[job]\nsize=1m\nrw=randread\nrate_iops=5000\n")
    lab.file("trace", b"measfs trace 1\n0 1 read /d/f 0 9000\n0 1 write /d/f 100 9000\n")
    results = bench("--workload", workload, "--target", "here=source", "--variant",
                    "native,encrypted", "--runs", "2", *flags.split())
    assert len(results["cells"]) == (4 if workload == "dd" else 2) and results["complete"]
    for cell in results["cells"]:
        assert len(cell["runs"]) == 2
        assert_summarises_its_runs(cell)
        crypto_s = cell["trials"][0].get("layer_s", {}).get("crypto", 0)
        assert not cell["modelled"] and (crypto_s > 0) == (cell["variant"] == "encrypted")
    assert_nothing_left(lab)


def test_a_matrix_on_a_model_gives_every_form_of_result(lab):
    lab.file("plan.json", json.dumps({
        "workloads": ["rand-read"], "targets": "nvme", "variants": ["native", "plain", "encrypted"],
        "ciphers": "aes-256-gcm, aes-256-xts", "block_size": ["4KiB", 8192], "runs": 2,
        "scratch": "source"}, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    result = measfs("bench", "plan.json", *BRIEF)
    results = saved()
    assert result.stderr.startswith("6 cells: 12 runs") and result.stderr.count("/12]") == 1
    assert result.stdout.startswith("On the modelled nvme, the cost of aes-256-")
    assert "nvme (modelled)" in result.stdout and "95% CI" in result.stdout
    assert [cell["parameters"]["block_size"]
            for cell in results["cells"]] == [4096] * 3 + [8192] * 3
    assert len(results["comparisons"]) == 4
    assert results["environment"]["kernel"] == os.uname().release
    for comparison in results["comparisons"]:
        assert comparison["pairs"] >= 4
        assert sum(comparison["parts"].values()) == pytest.approx(comparison["cost"])
        assert {"significant", "predicted_cost"} <= comparison.keys()
    assert [float(row["value"])
            for row in csv.DictReader(open("out/results.csv"))] == pytest.approx(
        [value for cell in results["cells"] for value in cell["runs"]])
    assert "--block-size 4KiB --block-size 8192" in results["command"]
    assert_nothing_left(lab)


def test_runs_are_interleaved_in_a_seeded_order(lab):
    def order(seed):
        measfs("bench", "--target", "here=source", "--variant", "native", "--runs", "3", "--seed",
               seed, "--out", f"out{len(os.listdir())}",
               *(f"--workload=command=printf {letter} >>{lab.path}/order" for letter in "abcde"))
        return (lab.path / "order").read_text()[-15:]

    first = order(1)
    assert first == order(1) != order(2)
    assert all(sorted(first[i:i + 5]) == list("abcde") for i in (0, 5, 10))


def test_the_stopping_rule_reports_its_cap(lab):
    erratic = f"command=cd {lab.path}; if rm flag 2>/dev/null; then sleep 0.1; else touch flag; fi"
    result = measfs("bench", "--workload", erratic, "--target", "here=source", "--variant",
                    "native",
                    "--max-runs", "7", "--out", "out")
    assert len(saved()["cells"][0]["runs"]) == 7 and "after 7 runs, the cap" in " ".join(
        result.stdout.split())
    assert result.stdout.startswith("Nothing was compared") and "±" in result.stdout
    assert_summarises_its_runs(saved()["cells"][0])


def test_a_disturbed_run_is_flagged_and_kept(lab):
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as hog:
        try:
            (cell,) = bench("--workload", "command=sleep 0.5", "--target", "here=source",
                            "--variant", "native", "--runs", "2")["cells"]
        finally:
            hog.kill()
    assert len(cell["runs"]) == 2 and any(trial["disturbed"] for trial in cell["trials"])


def test_an_interrupted_experiment_cleans_up_and_resumes_only_unchanged(lab):
    flags = ["--workload", "rand-write", "--target", "here=source", "--runs", "4", *BRIEF]
    with subprocess.Popen([harness.programs / "measfs", "bench", *flags], stderr=subprocess.PIPE,
                          text=True) as process:
        wait_until(lambda: os.path.exists("out/results.json") and mounts_under(lab.path), "a run")
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.stderr.read()
    assert_nothing_left(lab)
    partial = saved()
    assert process.returncode == 1 and not partial["complete"]
    assert "unfinished" in measfs("report", "out", check=False).stdout

    assert "the plan has changed" in measfs("bench", *flags, "--seed", "2", check=False).stderr
    for part in ("program", "kernel"):
        lab.file("out/results.json", json.dumps(
            {**partial, "fingerprint": {**partial["fingerprint"], part: "other"}}).encode())
        assert f"the {part} has changed" in measfs("bench", *flags, check=False).stderr
    lab.file("out/results.json", json.dumps(partial).encode())
    measfs("bench", *flags)
    for before, after in zip(partial["cells"], saved()["cells"]):
        assert len(after["runs"]) == 4 and after["runs"][:len(before["runs"])] == before["runs"]


def test_a_failing_workload_is_named_and_cleaned_up(lab):
    result = measfs("bench", "--workload", "command=touch f; exit 3", "--target", "here=source",
                    "--out", "out", check=False)
    assert result.returncode == 1 and "on here" in result.stderr and "failed" in result.stderr
    assert_nothing_left(lab)


@pytest.mark.root
def test_it_needs_no_root(lab):
    for path in (lab.path, lab.source):
        os.chown(path, NOBODY, NOBODY)
    results = bench("--workload", "seq-read", "--target", "hdd", "--scratch", "source", "--runs",
                    "2",
                    user=NOBODY, group=NOBODY,
                    env={"PATH": os.environ["PATH"], "ASAN_OPTIONS": "detect_leaks=0"})
    assert results["cells"][1]["trials"][0]["transport"] == "calibrated"
    assert_nothing_left(lab)


@pytest.mark.unmounted
def test_a_dry_run_counts_and_touches_nothing(lab):
    for arguments, expected in ((["hdd-vs-nvme", "--runs", "5"], "16 cells: 80 runs"),
                                (["dd-vs-database"], "6 cells: 30 runs.*up to 180 runs"),
                                (["hdd-vs-nvme", "--target", "a=source"], "8 cells")):
        assert re.match(expected, measfs("bench", *arguments, "--dry-run", "--out", "out").stdout)
    assert not os.path.exists("out")


@pytest.mark.unmounted
@pytest.mark.parametrize("line, cause", [
    ('"runs": 1', 'plan.json: line 3: "runs": \'1\' should be a whole number from 2'),
    ('"thread": 2', 'plan.json: line 3: "thread": a plan has no such key'),
    ('"block_size": "5k"', 'plan.json: line 3: "block_size"'), ('"runs" 5', "plan.json: line 3"),
    ('"variants": [null]', 'plan.json: line 3: "variants"'),
    ('"variants": "native"', "real target"),
    (f'"threads": {list(range(1, 200))}, "queue_depth": {list(range(1, 200))}', "2000 cells")],
    ids=range(7))
def test_a_bad_plan_is_refused_before_anything_runs(lab, line, cause):
    lab.file("plan.json", f'{{"workloads": "seq-read",\n"targets": "hdd",\n{line}}}'.encode())
    result = measfs("bench", "plan.json", "--out", "out", check=False)
    assert result.returncode == 1 and cause in result.stderr and not os.path.exists("out")


@pytest.mark.unmounted
@pytest.mark.parametrize("flags, status, cause", [
    ("--workload walk --target hdd", 2, "--workload: 'walk'"), ("--workload dd", 2, "--target"),
    ("--workload dd --target floppy", 1, "unknown device"),
    ("--workload dd --target a=missing", 1, "missing: No such file"),
    ("--workload dd --target hdd,hdd", 1, "two targets"),
    ("--workload trace=gnuplot --target hdd", 1, "gnuplot: line 1")])
def test_bad_flags_are_refused_before_anything_runs(lab, flags, status, cause):
    result = measfs("bench", *flags.split(), "--out", "out", check=False)
    assert result.returncode == status and cause in result.stderr and not os.path.exists("out")
