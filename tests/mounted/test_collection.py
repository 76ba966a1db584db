"""One report over several saved results, whose figures are made up."""
import json
import math
import os
import random
from pathlib import Path

import pytest

from harness import PROJECT, measfs
from made_up import RUNS, made_up_cell, unwrapped

pytestmark = pytest.mark.unmounted


def save_as(lab, name, speeds, loads=("w",), **more):
    draws = random.Random(name)
    cells = [made_up_cell(load, side, [speed * math.exp(draws.gauss(0, 0.02)) for _ in range(RUNS)],
                          baseline="" if side == "native" else "native", **more)
             for load in loads for side, speed in speeds.items()]
    lab.file(name, json.dumps({
        "schema": 1, "cells": cells, "plan": {"with": ["all"], "runs": [str(RUNS)]},
        "environment": {"host": f"<{name}>", "started": "2026-03-01 09:30 UTC"}}).encode())


def collected(*names):
    return json.loads(measfs("report", *names, "--out=out", "--json").stdout)


def real_ones(found, aspect):
    return [(each["side"], *each["results"]) for each in found["differences"]
            if each["real"] and each["of"] == aspect]


def test_a_faster_host_differs_in_throughput_and_only_a_changed_share_in_cost(lab):
    save_as(lab, "old", {"native": 100, "gcm": 50, "xts": 80})
    save_as(lab, "same", {"native": 100, "gcm": 50, "xts": 80})
    save_as(lab, "new", {"native": 200, "gcm": 50, "xts": 160}, target="here")
    found = collected("old", "same", "new")
    assert real_ones(found, "cost") == [("gcm", 0, 2), ("gcm", 1, 2)]
    assert {side for side, *_ in real_ones(found, "throughput")} == {"native", "xts"}
    assert found["answer"].startswith("2 of 6 differences in cost are real.")
    text = unwrapped(measfs("report", "old", "same", "new", "--out=out").stdout)
    assert "C is new, from <new>, 2026-03-01 09:30 UTC. The cheapest is xts." in text
    page = Path("out/report.html").read_text()
    assert "<new>" not in page and page.count("<svg") == 1 and "real difference" in page
    assert sorted(os.listdir("out/charts")) == ["0-collection.pdf", "0-collection.svg"]


def test_noise_is_not_called_real_among_many_comparisons(lab):
    for name in "abcd":
        save_as(lab, name, {"native": 100, "gcm": 50, "xts": 80}, [f"w{n}" for n in range(10)])
    found = collected(*"abcd")
    assert len(found["differences"]) == 300 and not real_ones(found, "cost")


def test_loads_with_other_parameters_are_not_compared(lab):
    save_as(lab, "a", {"native": 100, "gcm": 50}, parameters={"threads": 1})
    save_as(lab, "b", {"native": 900, "gcm": 90}, parameters={"threads": 8})
    assert collected("a", "b")["answer"].startswith("These results cannot be compared")


def test_results_of_earlier_versions_can_be_collected(lab):
    names = sorted(PROJECT.glob("tests/fixtures/results-*.json"))
    found = collected(*names, *names)
    assert len(found["results"]) == 2 * len(names) and found["differences"]
    assert not any(each["real"] for each in found["differences"]
                   if each["results"][1] - each["results"][0] == len(names))


def test_several_results_need_a_folder_of_their_own(lab):
    save_as(lab, "results.json", {"native": 100, "gcm": 50})
    assert "give --out" in measfs("report", ".", ".", check=False).stderr
    assert "give another --out" in measfs("report", ".", ".", "--out=.", check=False).stderr
    assert "at most 8" in measfs("report", *"." * 9, "--out=out", check=False).stderr
    assert not os.path.exists("report.html")
