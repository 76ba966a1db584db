"""How results with schemes become a decision. The figures are made up, so that it is known."""
import json
import math
import random
import re
from pathlib import Path

import pytest

from harness import measfs

pytestmark = pytest.mark.unmounted

RUNS = 8


def results_with(lab, speeds, schemes="all", noise=0.01, **more):
    """`speeds` has each workload's sides, with the throughput of each."""
    draws = random.Random(1)

    def cell(workload, side, speed):
        runs = [speed * math.exp(draws.gauss(0, noise)) for _ in range(RUNS)]
        baseline = ("" if side == "native" else
                    "image" if side.startswith("luks") else "native")
        return {"workload": "rand-read", "label": workload, "target": "disk", "variant": side,
                "baseline": baseline, "unit": "ops/s", "runs": runs,
                "trials": [{"slices": {"count": 1, "batches": [[run, 1, 0, 0]]},
                            "measures": {"cpu": 1 / run}} for run in runs]}

    lab.file("results.json", json.dumps({
        "schema": 1, "plan": {"with": [schemes], "runs": [str(RUNS)]}, **more,
        "cells": [cell(workload, side, speed) for workload, sides in speeds.items()
                  for side, speed in sides.items()]}).encode())


def report(*flags):
    return measfs("report", "results.json", *flags).stdout


def lead_of(text):
    return " ".join(text.split("\n\n")[0].split())


def test_each_scheme_is_ranked_by_its_cost_against_its_own_baseline(lab):
    results_with(lab, {"a": {"native": 100, "image": 50, "gcm": 60, "xts": 60, "luks": 45},
                       "b": {"native": 100, "image": 50, "gcm": 15, "xts": 15, "luks": 20}})
    text, found = report(), json.loads(report("--json"))
    assert re.fullmatch(r"On this disk, luks costs least, at 40% \(\d+ to \d+\) of throughput over "
                        r"2 workloads, and \w+ and \w+ are next and level, from 70% .*\)\.",
                        lead_of(text))
    assert found["answer"] == lead_of(text)
    rows = text.split("\n\n")[1].splitlines()[1:]
    assert [row.split()[-1] for row in rows[::3] + rows[2::3]] == ["least"] * 2 + ["level"] * 2
    assert {row["side"]: row["level_with"] for row in found["comparisons"]} == {
        "gcm": ["xts"], "xts": ["gcm"], "luks": []}
    assert re.search(r"image itself costs (49|50|51)% .* for a and", " ".join(text.split()))
    assert max(map(len, text.splitlines())) <= 80


def test_schemes_whose_intervals_do_not_separate_are_level(lab):
    results_with(lab, {"a": {"native": 100, "gcm": 80, "xts": 81, "gocryptfs": 20}}, noise=0.05)
    assert re.match(r"On this disk, (gcm and xts|xts and gcm) are level and cost least",
                    lead_of(report()))
    assert "least" not in report().split("\n\n")[1]


def test_the_answer_names_a_workload_that_another_scheme_wins(lab):
    results_with(lab, {"a": {"native": 100, "gcm": 90, "fscrypt": 80},
                       "b": {"native": 100, "gcm": 10, "fscrypt": 80}})
    assert re.fullmatch("On this disk, fscrypt costs least.*, but gcm costs less for a.",
                        lead_of(report()))


def test_the_gate_is_about_the_schemes_and_not_the_loop(lab):
    results_with(lab, {"a": {"native": 100, "image": 50, "luks": 49}},
                 plan={"with": ["luks"], "runs": ["8"], "fail_over": ["10"]})
    assert json.loads(report("--json"))["gate"] == "under"


@pytest.mark.parametrize("schemes, gate", [(["all"], "under"), (["xts", "luks"], "undecided"),
                                           (["xts", "luks:tune"], "undecided")])
def test_the_gate_does_not_pass_a_named_scheme_that_was_skipped(lab, schemes, gate):
    results_with(lab, {"a": {"native": 100, "xts": 99}}, skipped=[{"side": "luks", "why": "no"}],
                 plan={"with": schemes, "runs": ["8"], "fail_over": ["10"]})
    assert json.loads(report("--json"))["gate"] == gate


def test_the_answer_names_a_scheme_that_it_could_not_rank(lab):
    results_with(lab, {"a": {"native": 100, "gcm": 90, "xts": 50}, "b": {"native": 100, "xts": 50}})
    assert lead_of(report()).endswith("for want of a verdict, that leaves out gcm.")


TUNED = {"native": 100, "image": 100, "luks": 50, "luks:no-read-workqueue": 50}
BEST = "luks:sector=4096:cipher=xchacha12,aes-adiantum-plain64:no-write-workqueue"


def test_tuning_prints_the_options_of_the_best_and_says_where_it_loses(lab):
    results_with(lab, {"a": {**TUNED, BEST: 90}, "b": {**TUNED, BEST: 40}}, "luks:tune")
    text, tuning = report(), json.loads(report("--json"))["tuning"]
    assert tuning["side"] == BEST and tuning["ci95"][0] < -0.2 < tuning["ci95"][1]
    assert "although it is slower for b" in " ".join(text.split()) and tuning["advice"] in text
    assert [line for line in tuning["advice"].splitlines() if line[0] != "#"] == [
        "cryptsetup luksFormat --type=luks2 --sector-size=4096 "
        "--cipher=xchacha12,aes-adiantum-plain64 DEVICE",
        "cryptsetup open --perf-no_write_workqueue DEVICE NAME",
        "NAME DEVICE none luks,no-write-workqueue"]
    assert max(map(len, text.split("\n\n")[1].splitlines())) <= 80


def test_tuning_keeps_the_default_unless_another_is_shown_to_be_better(lab):
    results_with(lab, {"a": {**TUNED, BEST: 51}}, "luks:tune", noise=0.1)
    assert "so keep that" in " ".join(report().split()) and "luksFormat" not in report()
    assert json.loads(report("--json"))["tuning"]["advice"] is None


def test_the_page_has_one_chart_and_what_each_scheme_protects(lab):
    odd = "<b>*x*</b>"
    results_with(lab, {odd: {"native": 9, "image": 9, "gcm": 5, "xts": 6, "fscrypt": 8, "luks": 7}},
                 skipped=[{"side": "gocryptfs", "why": odd}])
    assert odd not in report("--markdown") and "gocryptfs was skipped" in report("--markdown")
    page = Path("report.html").read_text()
    assert page.count("<svg") == 1 and odd not in page and "gocryptfs was skipped" in page
    assert re.findall(r"<th>(\w+)<td>hidden<td>(\w+)<td>\w+<td>(\w+)", page) == [
        ("gcm", "visible", "checked"), ("xts", "visible", "none"), ("fscrypt", "hidden", "none"),
        ("luks", "hidden", "none")]
