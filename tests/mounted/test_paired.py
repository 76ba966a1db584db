"""measfs cost and measfs compare.

A figure is checked against constructed input, against the saved runs, or against a bound that a
busy machine cannot break. "./dev validate known" has the checks that need a quiet one.
"""
import csv
import json
import os
import re
import resource
import signal
import subprocess
import time

import numpy
import pytest
from scipy import stats

import harness
from harness import NOBODY, measfs, mounts_under, wait_until
from made_up import made_up_cell, report, save

BRIEF = ["--seconds", "0.1", "--size", "1m", "--threads", "1"]

# So slow that it sets the pace on any machine, however busy.
SLOW = {"name": "slow", "read_mb_s": 2, "write_mb_s": 2, "read_latency_us": 0,
        "write_latency_us": 0, "write_cache_bytes": "64MiB"}


def answers(*arguments, **options):
    found = json.loads(measfs(*arguments[:1], "--json", *arguments[1:], **options).stdout)
    assert found["schema"] == 1
    return found["comparisons"]


def two_sides(lab):
    return [f"--side={name}={lab.directory(name)}" for name in "ab"]


def turns_of(side):
    """In the saved runs: the amount of work and its seconds, and both for turns after its own."""
    with open("out/results.json") as file:
        (cell,) = (cell for cell in json.load(file)["cells"] if cell["variant"] == side)
    return numpy.sum([batch for run in cell["trials"] for batch in run["slices"]["batches"]], 0)


def assert_nothing_left(lab, *directories):
    assert mounts_under(lab.path) == []
    assert [os.listdir(directory) for directory in directories] == [[]] * len(directories)


def test_cost_compares_six_workloads_with_both_baselines(lab):
    lab.file("source/mine", b"untouched")
    found = answers("cost", "source", *BRIEF)
    assert [(each["workload"], each["baseline"], each["side"]) for each in found] == [
        (workload, baseline, "encrypted")
        for workload in "seq-read seq-write rand-read rand-write metadata database".split()
        for baseline in ("plain", "native")]
    for each in found:
        assert each["cost"] == pytest.approx(1 - each["throughput"] / each["baseline_throughput"])
        assert each["pairs"] >= each["layouts"] >= 6
        assert each["p50"]["ratio"] > 0 and each["cpu"]["ratio"] > 0
        assert ("crypto" in each) == ("parts" in each) == (each["baseline"] == "plain")
    for each in found[::2]:
        low, high = each["ci95"]
        assert each["crypto"] == ("hidden" if high < 0.05 else "exposed" if low >= 0.1
                                  else "partial" if low >= 0.05 else "inconclusive")
        assert sum(each["parts"].values()) == pytest.approx(each["cost"])
    # GCM stores 1 MiB in 265 pages, behind one for the header.
    assert found[0]["space"]["ratio"] == pytest.approx(266 / 256, abs=0.005)
    assert "space" not in found[8]
    assert found[8]["parts"]["metadata"] == pytest.approx(found[8]["cost"])
    assert os.listdir(lab.source) == ["mine"] and mounts_under(lab.path) == []
    assert not os.path.exists("home"), "a default key was made"


def test_the_ratios_of_latency_and_cpu_time_follow_from_the_runs(lab):
    def column(name):
        with open("out/results.csv") as file:
            rows = list(csv.DictReader(file))
        return (numpy.array([float(row[name]) for row in rows if row["variant"] == side])
                for side in "ab")

    sides = two_sides(lab)
    lab.file("b/slow", b"")
    (answer,) = answers("compare", *sides, "--seconds", "0.1", "--out", "out", "--", "sh",
                        "-c", "echo >> log; test ! -e slow || sleep 0.02")
    a, b = column("cpu_s_per_unit")
    left_out = numpy.log((b.sum() - b) / (a.sum() - a))
    margin = stats.t.ppf(0.975, len(a) - 1) * left_out.std() * (len(a) - 1) ** 0.5
    assert [answer["cpu"]["ratio"], *answer["cpu"]["ci95"]] == pytest.approx(
        list(b.sum() / a.sum() * numpy.exp([0, -margin, margin])), rel=1e-3)
    a, b = column("p50_ns")
    # A histogram rounds each of the four by a few percent.
    assert b.min() / a.max() / 1.3 < answer["p50"]["ratio"] < b.max() / a.min() * 1.3


def test_the_table_names_its_baselines(lab):
    text = measfs("cost", "source", "--workload", "rand-read,dd", *BRIEF).stdout
    assert re.search(r"On this disk, the cost of aes-256-gcm .*\) of the throughput of plain files "
                     "in measfs, for ", " ".join(text.split()))
    assert "against bare directory" in text
    assert re.findall(r"^([\w-]+) +(?:ops|MB)/s .*\n  bare directory .*\n  plain in measfs .*\n"
                      r"    encrypted, gcm ", text, re.MULTILINE) == ["rand-read", "dd", "dd-fsync"]
    assert not re.search(r"\de[+-]\d", text)


@pytest.mark.heavy
def test_a_device_queue_is_charged_to_the_side_that_filled_it(lab):
    """The cache takes every write at once. GCM writes two pages for one, and reads them first."""
    profile = lab.file("slow.json", json.dumps({**SLOW, "read_mb_s": 1e5}).encode())
    (found,) = answers("cost", "source", "--device", profile, "--workload", "rand-write", "--size",
                       "16m", "--seconds", "2", "--threads", "1")
    assert found["baseline_throughput"] <= 2e6 / 4096 * 1.05
    assert found["throughput"] <= 2e6 / 8192 * 1.05
    assert found["parts"]["format"] != 0


def test_a_command_runs_once_a_slice_in_each_side(lab):
    lab.file("note.sh", f"#!/bin/sh\ncat prepared; echo x >> prepared; getfattr --only-values -n "
                        f"user.measfs.encrypt prepared >> {lab.path}/log || printf n >> "
                        f"{lab.path}/log\n".encode()).chmod(0o755)
    found = answers("cost", "source", "--seconds", "0.1", "--prepare", "echo x > prepared", "--",
                    "./note.sh")
    log = (lab.path / "log").read_text()
    rounds = [log[i:i + 3] for i in range(0, len(log), 3)]
    # The first round on each layout warms up.
    assert len(rounds) == found[0]["pairs"] + found[0]["layouts"]
    assert found[0]["workload"] == "command"
    assert all(sorted(turns) == list("01n") for turns in rounds) and len(set(rounds)) > 1
    assert_nothing_left(lab, lab.source)


def test_each_turn_is_timed_and_what_comes_before_it_is_not(lab):
    began = time.monotonic()
    (answer,) = answers("compare", *two_sides(lab), "--seconds", "0.1", "--out", "out", "--before",
                        "echo before >> log; test $PWD = ${PWD%/b} || sleep 0.3", "--",
                        "sh", "-c", "echo turn >> log; sleep 0.01")
    elapsed, turns = time.monotonic() - began, answer["pairs"]
    for name in "ab":
        assert (lab.path / name / "log").read_text() == "before\nturn\n" * (turns + 1)
    # If the long sleeps were timed, they would count twice here.
    assert 0.01 * turns <= turns_of("b")[1] <= elapsed - 0.3 * (turns + 1)


def test_compare_takes_the_first_side_as_the_baseline(lab):
    sides = [*two_sides(lab), f"--side=c={lab.directory('c')}"]
    for name, score in zip("abc", (b"2000.000", b"500.000", b"3000.000")):
        lab.file(f"{name}/score", score)
    found = answers("compare", *sides, "--seconds", "0.1", "--prepare", "echo >> once", "--score",
                    r"([\d.]+)", "--", "cat", "score")
    assert [(each["baseline"], each["side"], each["cost"]) for each in found] == [
        ("a", "b", pytest.approx(0.75)), ("a", "c", pytest.approx(-0.5))]
    assert "crypto" not in found[0]
    assert [(lab.path / name / "once").read_text() for name in "abc"] == ["\n"] * 3


def test_the_turns_that_follow_their_own_side_are_kept_apart(lab):
    measfs("compare", *two_sides(lab), "--seconds", "0.3", "--seed", "1", "--out", "out", "--",
           "sh", "-c", "echo >> work; printf ${PWD##*/} >> ../order")
    # The first round only warms up.
    order = (lab.path / "order").read_text()[2:]
    assert "aa" in order or "bb" in order
    for side in "ab":
        assert turns_of(side)[2] == len(re.findall(f"(?={side}{side})", order))


@pytest.mark.unmounted
@pytest.mark.parametrize("debt_s", [0, 0.4])
def test_work_left_for_the_next_side_is_reported(lab, debt_s):
    """A run has ten turns of 0.1 s. Five follow b, and together they take `debt_s` longer."""
    def cell(side):
        after_a, after_b = zip(*((0.5 + run % 3 / 100, 0.5 + run % (2 + side) / 100 + debt_s)
                                 for run in range(12)))
        after_itself, seconds = (after_a, after_b)[side], numpy.add(after_a, after_b)
        return {"workload": "rand-read", "target": "", "variant": "ab"[side], "unit": "ops/s",
                "runs": list(10 / seconds),
                "trials": [{"slices": {"count": 10, "batches": [[10, whole, 5, own]]}}
                           for whole, own in zip(seconds, after_itself)]}

    lab.file("results.json", json.dumps({"schema": 1, "plan": {"sides": ["a=x", "b=y"]},
                                         "cells": [cell(0), cell(1)]}).encode())
    (answer,) = answers("report", "results.json")
    assert ("carry-over" in measfs("report", "results.json").stdout) == bool(debt_s)
    assert answer["cost"] == pytest.approx(0, abs=0.01)
    assert answer["ci95"][1] == pytest.approx(1 - 0.5 / (0.5 + debt_s), abs=0.02)


@pytest.mark.parametrize("flags", ["--cache cold --queue-depth 4", "--cache warm --threads 2",
                                   "--sync none --block-size 8k,16k"])
def test_compare_runs_workloads_on_a_mount_and_cleans_up(lab, flags):
    mount = lab.mount("encrypt")
    lab.file("trace", b"measfs trace 1\n0 1 mkdir /d 755\n0 1 read /f 0 9000\n")
    text = measfs("compare", f"--side=open={lab.directory('a')}", f"--side=closed={mount.path}",
                  "--workload", "seq-read,rand-write,webserver,trace=trace", *BRIEF,
                  *flags.split()).stdout
    assert len(re.findall(r"\n  open .*\n    closed ", text)) >= 4
    assert "is behind FUSE" in " ".join(text.split())
    assert os.listdir("a") == os.listdir("mnt") == []


@pytest.mark.unmounted
def test_the_answer_is_a_loss_that_was_shown_and_not_a_larger_one_that_was_not(lab):
    speeds = {"wide": [30, 120, 60, 90], "sure": [89, 90, 88, 89]}
    save(lab, [made_up_cell(label, side, runs) for label, own in speeds.items()
               for side, runs in (("a", [100] * 4), ("b", own))], plan={"sides": ["a=x", "b=y"]})
    assert report().startswith("b is slower than a for sure: it loses 11%")


def test_many_threads_on_many_sides_get_enough_open_files(lab):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 4096))

    assert answers("compare", *two_sides(lab), "--workload=rand-read", "--threads=64", "--size=1m",
                   "--seconds=0.05", preexec_fn=limit)[0]["throughput"] > 0


def test_a_failing_side_is_named_and_gives_no_figure(lab):
    sides = two_sides(lab)
    lab.file("a/ok", b"")
    for arguments, cause in (
            (["compare", *sides, "--", "test", "-e", "ok"], "command: b: while running: its"),
            (["compare", *sides, "--prepare", "test -e ok"], "b: while running --prepare"),
            (["cost", "source", "--", "mkdir", "once"], "while running: its program failed"),
            (["cost", "source", "--", "no-such-program"], "No such file"),
            (["compare", *sides, "--side=c=missing"], "c: missing: No such file")):
        result = measfs(*arguments, check=False)
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
    assert_nothing_left(lab, lab.source, "b")


@pytest.mark.root
@pytest.mark.parametrize("command", ["cost", "compare"])
def test_a_side_that_fills_up_is_named(lab, command):
    lab.filesystem("tmpfs", megabytes=8)
    sides = ["source"] if command == "cost" else [two_sides(lab)[0], "--side=small=source"]
    result = measfs(command, *sides, "--workload", "seq-read", "--size", "16m", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(r"seq-read: (small|plain|encrypted|native): .*No space left", result.stderr)
    assert os.listdir(lab.source) == [] and mounts_under(lab.path) == [str(lab.source)]


@pytest.mark.parametrize("number, work", [
    (signal.SIGINT, ["--workload", "rand-write", "--size", "1m"]),
    (signal.SIGTERM, ["--", "sleep", "100"])])
def test_an_interruption_cleans_up(lab, number, work):
    with subprocess.Popen([harness.programs / "measfs", "cost", "source", "--seconds=100", *work],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(mounts_under(lab.path)) == 2, "the sides")
        process.send_signal(number)
        output, errors = process.communicate()
    assert (process.returncode, output) == (1, "")
    assert re.search("(plain|encrypted|native): .*interrupted", errors)
    assert_nothing_left(lab, lab.source)


@pytest.mark.root
def test_cost_needs_no_root(lab):
    os.chown(lab.source, NOBODY, NOBODY)
    assert len(answers("cost", "source", "--workload", "seq-write", *BRIEF, user=NOBODY,
                       group=NOBODY,
                       env={"PATH": os.environ["PATH"], "ASAN_OPTIONS": "detect_leaks=0"})) == 2
    assert_nothing_left(lab, lab.source)


def test_a_directory_and_a_command_may_have_any_bytes(lab):
    place = lab.directory(os.fsdecode(b"a,b=\xff\n"))
    assert len(answers("cost", place, "--seconds", "0.1", "--out", "out", "--prepare", "true\ntrue",
                       "--", "touch", os.fsdecode(b"\xfe"))) == 2
    assert_nothing_left(lab, place)


@pytest.mark.root
def test_without_direct_io_cost_uses_the_page_cache_and_says_so(lab):
    lab.filesystem("ramfs")
    found = json.loads(measfs("cost", "source", "--workload", "seq-write", *BRIEF, "--json").stdout)
    assert found["answer"].startswith("The data never left memory")
    assert "page cache was in use" in found["environment"]["page cache"]
    assert os.listdir(lab.source) == []


@pytest.mark.unmounted
@pytest.mark.parametrize("line, cause", [
    ("cost", "needs DIRECTORY"), ("cost source mnt", "one directory"),
    ("cost source --seconds 0", "--seconds is from"), ("cost source --cipher des", "--cipher"),
    ("cost source --workload walk", "--workload: 'walk'"),
    ("cost source --workload dd -- true", "not both"), ("compare source mnt", "--side"),
    ("compare --side a=source", "at least twice"), ("compare --side source", "NAME=DIRECTORY"),
    ("compare --side a=source --side a=mnt", "two sides"),
    ("compare --side \033=source --side a=mnt", "printable"),
    ("compare " + " ".join(f"--side {i}=source" for i in range(9)), "at most 8")])
def test_a_wrong_call_is_refused_before_anything_runs(lab, line, cause):
    result = measfs(*line.split(), check=False)
    assert result.returncode == 2 and cause in result.stderr and "\033" not in result.stderr
