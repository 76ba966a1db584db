"""Saved results whose figures are made up, so that the right report is known."""
import json
import math
import random
import re

from harness import measfs

RUNS = 8


def made_up_cell(label, side, speeds, brief=None, effort=None, **more):
    """`brief` has each run's throughput in its brief turn, and `effort` what the machine did."""
    effort = {"seconds": 1, "bytes": 1e8, "cpu_s": 1, "own_code_s": 0.1,
              "disk": {"read_bytes": 1e8, "written_bytes": 0, "busy_s": 1}, **(effort or {})}
    latency = {"count": 1000, "sum_ns": 10 ** 8, "min_ns": 70000, "max_ns": 130000,
               "buckets": [0] * 16 + [1000]}
    return {"workload": "rand-read", "label": label, "target": "disk", "directory": "/data",
            "needs_other_filesystem": False, "variant": side, "unit": "ops/s", "runs": speeds,
            **more,
            "trials": [{"slices": {"count": 1, "batches": [[speed, 1, 0, 0]], "brief": [short, 1]},
                        "measures": {"cpu": 1 / speed}, "latency": latency,
                        "effort": {"work": speed, **effort}}
                       for speed, short in zip(speeds, brief or speeds)]}


def save(lab, cells, **more):
    lab.file("results.json", json.dumps({"schema": 1, "cells": cells, **more}).encode())


def save_schemes(lab, speeds, schemes="all", noise=0.01, traits=None, **more):
    """`speeds` has each workload's sides, with the throughput of each. `traits` adds to cells."""
    draws = random.Random(1)

    def cell(label, side, speed):
        baseline = "" if side == "native" else "image" if side.startswith("luks") else "native"
        return made_up_cell(label, side,
                            [speed * math.exp(draws.gauss(0, noise)) for _ in range(RUNS)],
                            **{"baseline": baseline, **(traits or {}).get(side, {})})

    save(lab, [cell(label, side, speed) for label, sides in speeds.items()
               for side, speed in sides.items()],
         **{"plan": {"with": [schemes], "runs": [str(RUNS)]}, **more})


def report(*flags):
    return measfs("report", "results.json", *flags).stdout


def report_json():
    return json.loads(report("--json"))


def unwrapped(text):
    return " ".join(text.split())


def lead_of(text):
    return unwrapped(text.split("\n\n")[0])


def finding_of(text):
    """The lead, up to what it says of cores and of what was not measured."""
    return re.split(r" For [^.]* at [\d,.]+ \S+, the extra CPU| Not measured: ", lead_of(text))[0]
