"""The highest rate that meets an objective. A formula or a model fixes the right answer."""
import json
import math
import os

import pytest

from harness import PROJECT, measfs
from made_up import unwrapped
from schemes import as_uid, left_in_kernel

NOBODY = 65534
P99 = ["--figure", "p99_ms=p99 (\\S+)"]

# The p99 of an M/M/1 queue is ln(100) over what is left of the server's speed.
QUEUE = """BEGIN { speed = ENVIRON["MEASFS_SIDE"] == "a" ? 2000 : 1000
                   left = speed - ENVIRON["MEASFS_RATE"]
                   print "p99", (left > 0 ? 1000 * log(100) / left : 9999) }"""


def search(lab, objective, *arguments, **options):
    sides = [f"--side={name}={lab.directory(f'source/{name}')}" for name in "ab"]
    return measfs("compare", "--json", *sides, "--seconds=0.05", f"--p99={objective}", *P99,
                  "--out=out", *arguments, **options)


def test_a_commands_capacity_is_where_its_own_p99_meets_the_objective(lab):
    found = json.loads(search(lab, "10ms", "--", "awk", QUEUE).stdout)
    (row,) = found["comparisons"]
    fast, slow = (speed - math.log(100) / 0.01 for speed in (2000, 1000))
    assert (row["basis"], row["unit"], row["objective_ns"]) == ("capacity", "ops/s", 10 ** 7)
    assert (row["baseline_throughput"], row["throughput"]) == pytest.approx((fast, slow), 0.01)
    assert row["throughput_ci95"][0] < slow < row["throughput_ci95"][1]
    assert row["ci95"][0] < 1 - slow / fast < row["ci95"][1] and row["p99"]["side_ns"] <= 10 ** 7
    assert "of the capacity. Within a p99 of 10.0 ms, a carries 1,5" in found["answer"]
    (saved,) = json.loads(measfs("report", "out", "--json").stdout)["comparisons"]
    assert saved["ci95"] == pytest.approx(row["ci95"], 1e-4)
    assert "objective" in (lab.path / "out/charts/1-rate.svg").read_text()


def test_a_side_that_never_meets_it_has_no_capacity(lab):
    (row,) = json.loads(search(lab, "3ms", "--", "awk", QUEUE).stdout)["comparisons"]
    assert (row["throughput"], row["cost"]) == (0, 1)
    assert "and b nothing" in unwrapped(measfs("report", "out").stdout)


def test_there_is_no_verdict_if_the_baseline_never_meets_it(lab):
    result = search(lab, "1ms", "--fail-over=5", "--", "awk", QUEUE, check=False)
    (row,) = json.loads(result.stdout)["comparisons"]
    assert result.returncode == 4 and row["cost"] is None and "at every rate" in row["no_verdict"]


def test_a_command_that_ignores_its_rate_is_found_out(lab):
    result = search(lab, "10ms", "--", "echo", "p99 1", check=False)
    assert result.returncode == 1 and "take its rate from MEASFS_RATE" in result.stderr


@pytest.mark.parametrize("most", [40, 5000000])
def test_a_client_that_hides_its_queue_is_limited_by_its_score(lab, most):
    (row,) = json.loads(search(
        lab, "10ms", r"--score=did (\d+)", "--", "sh", "-c",
        f"echo p99 1 did $((MEASFS_RATE < {most} ? MEASFS_RATE : {most}))").stdout)["comparisons"]
    assert row["throughput"] == pytest.approx(most, 0.05)


def test_the_cores_of_a_search_do_not_depend_on_the_unit_of_the_score(lab):
    (row,) = json.loads(search(
        lab, "10ms", r"--score=did (\S+)", "--", "awk",
        QUEUE + 'BEGIN { print "did", ENVIRON["MEASFS_RATE"] / 256 }').stdout)["comparisons"]
    assert row["throughput"] == pytest.approx(540, 0.02)
    assert 0 < row["cores"]["side"] < 2 * os.cpu_count()


def test_no_built_in_load_carries_more_than_its_device_can(lab):
    """Even the whole of a turn's backlog would be within the objective."""
    lab.file("slow.json", json.dumps({"read_mb_s": 1e5, "write_mb_s": 1e5, "read_latency_us": 1000,
                                      "write_latency_us": 0}).encode())
    found = json.loads(measfs("bench", "--workload=rand-read", "--target=./slow.json", "--p99=30s",
                              "--size=4m", "--runs=2", "--duration=1", "--out=out",
                              "--json").stdout)
    (row,) = found["comparisons"]
    assert 0 < row["baseline_throughput"] < 1600
    assert all(len(trial["probes"]) >= 4 for cell in found["cells"] for trial in cell["trials"])


@pytest.mark.root
@pytest.mark.heavy
@pytest.mark.parametrize("uid", [0, NOBODY])
def test_postgres_leaves_the_users_directories_as_they_were(lab, postgres, uid):
    """Their paths are too long for a socket, and closed to the server's user."""
    places = [lab.directory(f"source/{name * 100} it's") for name in "ab"]
    for path in (*places, lab.directory("out")):
        os.chown(path, uid, uid)
        path.chmod(0o700)
    found = json.loads(measfs(
        "bench", f"--side=a={places[0]}", f"--side=b={places[1]}", "--workload=postgres",
        "--size=16m", "--runs=2", "--out=out", "--json", *["--rate=200"] * bool(uid),
        **as_uid(uid)).stdout)
    (row,) = found["comparisons"]
    assert (row["workload"], row["label"], row["unit"]) == ("postgres", "PostgreSQL",
                                                            "transactions/s")
    assert row["p99"]["side_ns"] > 0 and (not uid or row["throughput"] < 300)
    assert "--workload postgres" in found["command"] and "initdb" not in found["command"]
    assert [(os.listdir(place), place.stat().st_uid) for place in places] == [([], uid)] * 2
    assert left_in_kernel(lab, lab.source) == []


def test_postgres_keeps_its_own_hooks(lab):
    result = measfs("cost", lab.source, "--workload=postgres", "--start=true", check=False)
    assert result.returncode == 2 and "--start: the workload postgres needs this" in result.stderr


def test_a_copy_of_the_postgres_plan_overwrites_nothing_in_place(lab):
    places = [lab.directory(f"source/{name}") for name in "ab"]
    for place in places:
        (place / "server.sh").write_text("mine")
    result = measfs("bench", PROJECT / "workloads/plan/postgres.json", f"--side=a={places[0]}",
                    f"--side=b={places[1]}", "--out=out", check=False)
    assert result.returncode == 1 and "server.sh" in result.stderr
    assert [(place / "server.sh").read_text() for place in places] == ["mine"] * 2


def test_a_vague_capacity_has_no_negative_rate_in_its_interval(lab):
    search(lab, "10ms", "--", "awk", QUEUE)
    saved = json.loads((lab.path / "out/results.json").read_text())
    for cell in saved["cells"]:
        for number, trial in enumerate(cell["trials"]):
            capacity = 1000 if number else 10
            trial["probes"] = [{**trial["probes"][0], "rate": rate,
                                "excess": 100 if rate > capacity else 0}
                               for rate in (10, 20, 1000, 2000)]
    lab.file("vague.json", json.dumps(saved).encode())
    (row,) = json.loads(measfs("report", "vague.json", "--json").stdout)["comparisons"]
    low, high = row["throughput_ci95"]
    assert low == 0 and high > 2 * row["throughput"]
