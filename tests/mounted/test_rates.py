"""Loads at a rate, and how they are judged. A model or a pause sets each time that is asserted."""
import json
import os
import signal
import threading
import time

import pytest

from harness import measfs
from made_up import lead_of, made_up_cell, report, report_json, save, unwrapped
from schemes import cost_with

SLOW_DEVICE = {"name": "slow", "read_mb_s": 1e5, "write_mb_s": 1e5, "read_latency_us": 5000,
               "write_latency_us": 0}
IDLE = {"cpu_s": 0.1, "disk": {"read_bytes": 1e8, "written_bytes": 0, "busy_s": 0.1}}
P99 = ["--figure", "p99_ms=p99 (\\S+)"]


def sides_in(lab):
    return [f"--side={name}={lab.directory(f'source/{name}')}" for name in "ab"]


def compare(lab, *arguments, **options):
    return measfs("compare", "--json", *sides_in(lab), "--seconds=0.05", *arguments, **options)


def bench(*arguments):
    return json.loads(measfs("bench", "--runs=2", "--out=out", "--json", *arguments).stdout)


def test_an_operation_is_timed_from_when_it_was_due(lab):
    """The one thread takes 5 ms for each, so after 0.2 s it is 0.16 s behind."""
    lab.file("slow.json", json.dumps(SLOW_DEVICE).encode())
    found = bench("--workload=rand-read", "--target=./slow.json", "--rate=1000", "--threads=1",
                  "--size=4m", "--duration=0.2")
    (row,) = found["comparisons"]
    assert row["p99"]["baseline_ns"] > 100e6 and row["throughput"] <= 200
    assert (row["basis"], row["limited_by"], row["kept_up"], row["crypto"]) == (
        "latency", "overload", False, "inconclusive")
    assert found["answer"].startswith("Even the baseline could not keep up")


def test_a_stall_delays_all_that_arrives_meanwhile(lab):
    """A load that waited for its one stalled request would have a single slow one in hundreds."""
    mount, is_over = lab.mount("cache=none"), threading.Event()

    def stall():
        while not is_over.wait(0.1):
            mount.pause()
            time.sleep(0.1)
            mount.process.send_signal(signal.SIGCONT)

    staller = threading.Thread(target=stall)
    staller.start()
    try:
        (row,) = bench(f"--side=bare={lab.directory('bare')}", "--side=stalled=mnt", "--cache=warm",
                       "--workload=rand-read", "--rate=2000", "--threads=1", "--size=1m",
                       "--duration=0.6")["comparisons"]
    finally:
        is_over.set()
        staller.join()
    assert row["p99"]["side_ns"] > 50e6


@pytest.mark.parametrize("workload, threads, sync", [
    ("seq-read", 1, None), ("rand-write", 32, "each"), ("metadata", 32, None),
    ("database", 32, None), ("mailserver", 32, None)])
def test_each_built_in_load_takes_a_rate(lab, workload, threads, sync):
    found = bench(*sides_in(lab), f"--workload={workload}", "--rate=300", "--size=4m",
                  "--cache=cold", "--duration=0.2")
    cell = found["cells"][0]
    assert cell["parameters"]["threads"] in (threads, max(threads, 2 * os.cpu_count()))
    assert cell["parameters"].get("sync") == sync
    # Arrivals are seeded, and their number varies by its root.
    assert all(0 < run["latency"]["count"] < 300 * run["seconds"] + 40 for run in cell["trials"])
    assert found["comparisons"][0]["basis"] == "latency" and "too few samples" in report_of("out")


def report_of(folder):
    return unwrapped(measfs("report", folder).stdout)


def test_a_command_and_its_hooks_get_each_rate(lab):
    found = json.loads(compare(
        lab, "--rate=70,900", "--name=My <server>", "--unit=queries/s", "--score=did (\\d+)", *P99,
        f"--before=echo $MEASFS_RATE >> {lab.path}/seen", "--out=out", "--", "sh", "-c",
        "echo did $MEASFS_RATE p99 $((MEASFS_RATE / 10))").stdout)
    assert [(row["label"], row["unit"], row["rate"], row["throughput"], row["p99"]["side_ns"])
            for row in found["comparisons"]] == [("My <server> rate=70", "queries/s", 70, 70, 7e6),
                                                 ("My <server> rate=900", "queries/s", 900, 900,
                                                  9e7)]
    assert set((lab.path / "seen").read_text().split()) == {"70", "900"}
    page = (lab.path / "out/report.html").read_text()
    assert "Latency against rate" in page and "<server>" not in page


@pytest.mark.parametrize("p99, figures, status", [(12, P99, 3), (1.04, P99, 0), (1.06, P99, 3),
                                                  (12, [], 4)])
def test_the_gate_goes_by_the_latency_of_a_load_that_loses_no_throughput(lab, p99, figures, status):
    result = compare(lab, "--rate=100", "--fail-over=5", "--score=did (\\d+)", *figures, "--", "sh",
                     "-c", f"[ $MEASFS_SIDE = a ] && echo did 100 p99 1 || echo did 100 p99 {p99}",
                     check=False)
    (row,) = json.loads(result.stdout)["comparisons"]
    assert (result.returncode, row["basis"], row["cost"]) == (status, "latency", 0)


def test_a_job_with_a_rate_and_a_paced_trace_are_judged_by_latency(lab):
    lab.file("job", b"[global]\nrate_iops=5000\n[j]\nrw=read\nbs=4k\nsize=1m\n")
    lab.file("free", b"[j]\nrw=read\nbs=4k\nsize=1m\nrate_iops=0\ntime_based\nruntime=50ms\n")
    lab.file("trace", b"measfs trace 1\n" + b"".join(b"%d 1 stat /f\n" % (10 * number)
                                                     for number in range(100)))
    found = bench(*sides_in(lab), "--workload=fio=job", "--workload=paced=trace",
                  "--workload=fio=free", "--workload=trace=trace")
    assert [cell["sets_its_pace"] for cell in found["cells"][::2]] == [True, True, False, False]
    assert [row["basis"] for row in found["comparisons"][:2]] == ["latency"] * 2
    assert "p99 ratio" in report_of("out")


def test_a_bystander_reads_at_its_rate_beside_a_writer(lab):
    found = cost_with(lab.source, "gcm", "--workload=bystander", "--out=out")
    (row,) = found["comparisons"]
    assert (row["basis"], row["rate"], row["cores"]["side_limit"]) == ("latency", 100, None)
    assert row["writer"]["side"] > 0 and row["writer"]["baseline"] > 0
    assert "With gcm, the bulk writer gets " in found["answer"]
    assert "writer's MB/s" in report_of("out") and os.listdir(lab.source) == []


@pytest.mark.parametrize("arguments, cause", [
    (["--rate=0"], "from 1 to 10000000"), (["--rate=1.5"], "a whole number"),
    (["--rate=9", "--workload=dd"], "no workload here takes notice"),
    (["--rate=9", "--workload=rand-read", "--queue-depth=4"], "give --threads"),
    (["--p99=10"], "with its unit"), (["--p99=nanms"], "with its unit"),
    (["--p99=1ms", "--rate=1,2"], "chooses the rates itself"),
    (["--p99=1ms", "--workload=dd,database"], "dd cannot be given a rate"),
    (["--p99=1ms", "--", "true"], "report its own p99"),
    (["--name=x"], "no workload here is a command"), (["--unit=x", "--", "true"], "give --score"),
    (["--name=\x1b[2J", "--", "true"], "printable"), (["--device=hdd"], "no meaning"),
    (["--workload=postgres,database"], "cannot be listed with others")])
def test_a_wrong_call_names_its_cause(lab, arguments, cause):
    result = compare(lab, *arguments, check=False)
    assert result.returncode == 2 and cause in result.stderr


def paced_cell(side, bucket, count=1000, speed=1000, **more):
    cell = made_up_cell("w", side, [speed] * 6, effort=IDLE, sets_its_pace=True,
                        parameters={"rate": count}, **more)
    for run in cell["trials"]:
        run["seconds"] = 1
        run["latency"] = {"count": speed, "sum_ns": 1, "min_ns": 1, "max_ns": 10 ** 12,
                          "buckets": [0] * bucket + [speed]}
    return cell


@pytest.mark.unmounted
def test_schemes_are_ranked_by_latency_and_the_answer_gives_their_cores(lab):
    cells = [paced_cell("native", 16), paced_cell("gcm", 20, baseline="native"),
             paced_cell("xts", 17, baseline="native")]
    for cell, cpu_s in zip(cells, (1e-4, 5e-4, 2e-4)):
        for run in cell["trials"]:
            run["measures"]["cpu"] = cpu_s
    save(lab, cells, plan={"with": ["all"], "fail_over": ["5"]}, environment={"cores": 8})
    lead, found = lead_of(report()), report_json()
    assert lead.startswith("The gate is failed") and "xts is the cheapest" in lead
    assert "It has 2.00 (" in lead and "times the p99" in lead
    assert lead.endswith(
        "For w at 1,000 ops/s, the extra CPU is 0.10 cores for xts and 0.40 for gcm. With xts, "
        "this machine's 8 cores would be the limit at an estimated 40,000 ops/s or more. Not "
        "measured: writing, which can cost much more than reading.")
    assert [row["crypto"] for row in found["comparisons"]] == ["exposed"] * 2
    assert found["comparisons"][0]["cores"] == pytest.approx(
        {"baseline": 0.1, "side": 0.5, "baseline_limit": 80000, "side_limit": 16000})


@pytest.mark.unmounted
@pytest.mark.parametrize("count, gate", [(1000, "under"), (30, "undecided")])
def test_equal_latencies_pass_a_gate_if_there_are_enough_of_them(lab, count, gate):
    save(lab, [paced_cell(side, 16, count, count) for side in "ab"],
         plan={"sides": ["a=x", "b=y"], "fail_over": ["5"]})
    assert report_json()["gate"] == gate


@pytest.mark.unmounted
@pytest.mark.parametrize("bucket, gate", [(16, "undecided"), (20, "over")])
def test_the_median_stands_in_for_the_p99_of_a_few_operations(lab, bucket, gate):
    save(lab, [paced_cell("a", 16, 10, 10), paced_cell("b", bucket, 10, 10)],
         plan={"sides": ["a=x", "b=y"], "fail_over": ["50"]})
    assert report_json()["gate"] == gate
    assert "median ratio" in report() and "too few samples for a p99" in unwrapped(report())


@pytest.mark.unmounted
@pytest.mark.parametrize("bucket, words", [(26, "b could not keep up with 1,000 operations a"),
                                           (15, "b did not keep the pace, and lost 50%")])
def test_a_side_that_falls_behind_is_named_and_fails_the_gate(lab, bucket, words):
    save(lab, [paced_cell("a", 16), paced_cell("b", bucket, speed=500)],
         plan={"sides": ["a=x", "b=y"], "fail_over": ["20"]})
    assert report_json()["gate"] == "over"
    assert words in unwrapped(report()) and "faster" not in report()


@pytest.mark.unmounted
def test_no_gate_is_passed_if_even_the_baseline_falls_behind(lab):
    save(lab, [paced_cell(side, 26, speed=500) for side in "ab"],
         plan={"sides": ["a=x", "b=y"], "fail_over": ["20"]})
    found = report_json()
    assert (found["gate"], found["comparisons"][0]["limited_by"]) == ("undecided", "overload")


@pytest.mark.unmounted
@pytest.mark.parametrize("score, basis", [(100, "latency"), (30, "throughput")])
def test_a_busy_command_that_keeps_its_score_while_it_is_later_has_its_own_pace(lab, score, basis):
    cells = [made_up_cell("w", side, [speed] * 6, workload="command")
             for side, speed in (("a", 100), ("b", score))]
    for cell, p99 in zip(cells, (1, 12)):
        for run in cell["trials"]:
            run["figures"] = {"p99_ms": p99}
    save(lab, cells, plan={"sides": ["a=x", "b=y"], "score": ["(x)"], "figures": ["p99_ms=(x)"],
                           "fail_over": ["5"]})
    assert (report_json()["comparisons"][0]["basis"], report_json()["gate"]) == (basis, "over")
