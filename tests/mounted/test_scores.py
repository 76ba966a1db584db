"""What is said of a command: its score, its figures, its work, and a gate on its cost.

The commands print figures that the test has chosen, so no clock decides a result.
"""
import csv
import json
import os
import random
import re
import sys

import pytest
from scipy import stats

import harness
from harness import measfs, run

BRIEF = ["--seconds", "0.05"]
SCORE = ["--score", r"tps = ([\d.]+)"]


def rows(command, *arguments):
    return json.loads(measfs(command, "--json", *arguments).stdout)["comparisons"]


def test_the_score_takes_the_place_of_the_run_time(lab):
    script = "echo x > f; echo tps = 1; case $MEASFS_SIDE in encrypted) n=70;; plain) n=100;; " \
             "*) n=140.0; sleep 0.02;; esac; echo tps = $n >&2; echo p99: $((1400 / ${n%.*})) ms"
    plain, native = rows("cost", "source", *BRIEF, *SCORE, "--figure", r"tail=p99: (\S+)", "--",
                         "sh", "-c", script)
    assert (plain["cost"], native["cost"]) == pytest.approx((0.3, 0.5))
    assert (plain["crypto"], plain["unit"], plain["throughput"]) == ("exposed", "score", 70)
    assert plain["figures"]["tail"]["ratio"] == pytest.approx(20 / 14)
    assert "p50" not in plain and plain["cpu"]["ratio"] > 0 and plain["layouts"] >= 6


@pytest.mark.unmounted
@pytest.mark.parametrize("output, cause", [
    ("nothing", "--score: nothing that the command printed matches"),
    ("tps = 1.2.3", "found '1.2.3', and not a number"), ("tps = 0", "a throughput of 0")])
def test_a_score_that_is_none_is_an_error(lab, output, cause):
    result = measfs("compare", "--command=a=echo tps = 1", f"--command=b=echo {output}", *SCORE,
                    check=False)
    assert (result.returncode, result.stdout) == (1, "") and "command: b: " in result.stderr
    assert cause in result.stderr


def gate_on(old, new, pattern=SCORE[1]):
    return measfs("compare", f'--command=old=echo "{old}"', f'--command=new=echo "{new}"', *BRIEF,
                  "--score", pattern, "--fail-over", 5, check=False)


@pytest.mark.unmounted
@pytest.mark.parametrize("old, new, pattern", [
    *((f"tps = {old}", f"tps = {new}", SCORE[1]) for old, new in [
        ("1,9", "1,1"), ("1,200.5", "900.5"), ("12.0k", "9000"), ("1'200", "900"), ("1 200", "900"),
        ("1.2e3", "900"), ("1.2 GB/s", "900 MB/s"), ("1.2M", "1.1M"), ("12 k", "9000"),
        ("1\u202f200.5", "900.5"), ("1\u2019200", "900")]),
    *((f"{old} tps", "900 tps", r"([\d.]+) tps")
      for old in ["1,200", "1 200", "-100", "1e3", "1\u00a0200"]),
    ("tps 1200", "tps 900", r".*(\d\d\d)"), ("tps = 1200.5", "tps = 900.5", r"= (\d+)")])
def test_a_match_that_may_not_be_the_whole_figure_is_an_error(lab, old, new, pattern):
    result = gate_on(old, new, pattern)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search("only a part of the figure|print one unit", result.stderr)


@pytest.mark.unmounted
@pytest.mark.parametrize("form, pattern", [
    ("tps = {}, in 3 runs", SCORE[1]), ("tps = {} (without connecting)", SCORE[1]),
    ("tps = {}MB/s", SCORE[1]), ("tps = {}.5 100 clients", SCORE[1]), ("4,{},35", r"^4,(\d+),"),
    ("tps = {}k", r"([\d.]+)k"), ("run-{} tps", r"(\d+) tps")])
def test_a_whole_figure_may_have_other_text_beside_it(lab, form, pattern):
    assert gate_on(form.format(200), form.format(100), pattern).returncode == 3


@pytest.mark.unmounted
def test_a_figure_whose_baseline_is_zero_is_shown(lab):
    flags = ["--command=a=echo tps = 1, errors 0", "--command=b=echo tps = 1, errors 7", *SCORE,
             *BRIEF, "--figure", r"errors=errors (\d+)"]
    assert rows("compare", *flags)[0]["figures"] == {
        "errors": {"ratio": None, "ci95": None, "baseline": 0, "side": 7}}
    assert re.search(r"errors\n  a .* 0\n    b .* 7.00\n", measfs("compare", *flags).stdout)


@pytest.mark.unmounted
def test_the_score_is_found_at_the_end_of_much_output(lab):
    loud = "head -c 6M /dev/zero; echo; echo tps = "
    (row,) = rows("compare", f"--command=a={loud}4", f"--command=b={loud}1", *SCORE, *BRIEF)
    assert row["cost"] == pytest.approx(0.75)


@pytest.mark.parametrize("script, cause", [
    ("true", "did no work"),
    ("head -c $(test $MEASFS_SIDE = encrypted && echo 700k || echo 1000k) /dev/zero > f",
     "different amounts of work"),
    # The kernel counts no bytes for this kind of write, so only the mounts see them.
    (f"truncate -s 2M f; exec {sys.executable} -ISc 'import mmap, os; "
     'size = 1 << 20 + (os.getenv("MEASFS_SIDE") != "encrypted"); '
     "mmap.mmap(os.open(\"f\", os.O_RDWR), size)[:] = bytes(size)'",
     "different amounts of work")], ids=["none", "less", "less by a map"])
def test_without_a_score_unequal_work_gets_no_verdict(lab, script, cause):
    result = measfs("cost", "source", *BRIEF, "--json", "--out", "out", "--fail-over", 50, "--",
                    "sh", "-c", script, check=False)
    assert result.returncode == 4 and cause in result.stderr and "--score" in result.stderr
    for row in json.loads(result.stdout)["comparisons"]:
        assert (row["cost"], row["ci95"], row.get("crypto", "inconclusive")) == (
            None, None, "inconclusive")
        assert cause in row["no_verdict"] and "cpu" not in row
    for text in (measfs("report", "out").stdout, (lab.path / "out/report.html").read_text()):
        assert cause in text and not re.search(r"is (hidden|exposed) on|costs -?\d|\bnan\b", text)


def test_equal_work_gets_its_verdict_whatever_is_printed(lab):
    script = "head -c 100k /dev/zero > f; test $MEASFS_SIDE = plain || seq 20000"
    for row in rows("cost", "source", *BRIEF, "--", "sh", "-c", script):
        assert "no_verdict" not in row and row["cost"] is not None and row["p50"]["ratio"] > 0


@pytest.mark.unmounted
def test_two_directories_that_did_unequal_work_are_not_compared(lab):
    sides = [f"--side={name}={lab.directory(name)}" for name in ("1", "2")]
    text = measfs("compare", *sides, *BRIEF, "--", "sh", "-c",
                  "head -c ${MEASFS_SIDE}M /dev/zero > f").stdout
    assert "no verdict" in text and re.search(r"2 did (1\.9|2\.0).* of 1\.", " ".join(text.split()))


def level_results(lab, work, **plan):
    """Six runs of two sides that took the same time, and did this work."""
    cells = [{"workload": "command", "target": "", "variant": name, "unit": "runs/s",
              "runs": [10 + 0.01 * ((run + side) % 2) for run in range(6)],
              "trials": [{"slices": {"count": 1, "batches": [[1, 0.1, 0, 0]]}, "work": done}] * 6}
             for side, (name, done) in enumerate(zip("ab", work))]
    lab.file("results.json", json.dumps({"schema": 1, "plan": plan, "cells": cells}).encode())
    return rows("report", "results.json")[0]


@pytest.mark.unmounted
@pytest.mark.parametrize("key, work, cause", [
    ("commands", [{"called_bytes": 9e6}, {"called_bytes": 7e6}], "different amounts"),
    ("commands", [{"called_bytes": 9e5}, {"called_bytes": 7e5}], None),
    ("commands", [{"called_bytes": 9e3, "untouched": True}] * 2, None),
    ("sides", [{"called_bytes": 9e3, "untouched": True}] * 2, "no work"),
    ("sides", [{"called_bytes": 9e3}] * 2, None)])
def test_equal_run_times_are_doubted_where_the_work_speaks_against_them(lab, key, work, cause):
    row = level_results(lab, work, **{key: ["a=x", "b=y"]})
    assert cause in row["no_verdict"] if cause else "no_verdict" not in row


@pytest.mark.unmounted
@pytest.mark.parametrize("command, is_untouched", [("true", True), ("touch f", False)])
def test_a_bare_directory_shows_whether_a_command_touched_it(lab, command, is_untouched):
    measfs("bench", "--side=a=source", "--side=b=mnt", f"--workload=command={command}", "--runs", 2,
           "--out", "out")
    cells = json.loads((lab.path / "out/results.json").read_text())["cells"]
    assert {trial["work"]["untouched"] for cell in cells for trial in cell["trials"]} == {
        is_untouched}


def test_the_interval_is_taken_between_layouts(lab):
    """A folder keeps its luck, and every turn in it has the same score."""
    rng = random.Random(1)
    lab.file("luck", "".join(f"{rng.uniform(100, 200)}\n" for _ in range(999)).encode())
    draw = f"head -n 1 {lab.path}/luck > mine; sed -i 1d {lab.path}/luck"
    row, _ = rows("cost", "source", "--seconds", "1", *SCORE, "--prepare", draw, "--out", "out",
                  "--", "sh", "-c", "echo tps = $(cat mine)")
    cells = json.loads((lab.path / "out/results.json").read_text())["cells"]
    plain, encrypted = (cell["runs"] for cell in cells[:2])
    assert len(set(plain + encrypted)) == 2 * row["layouts"] >= 12
    residuals = [own / stats.tmean(encrypted) - base / stats.tmean(plain)
                 for own, base in zip(encrypted, plain)]
    low, high = row["ci95"]
    assert (high - low) / 2 / (1 - row["cost"]) == pytest.approx(
        stats.t.ppf(0.975, len(plain) - 1) * stats.sem(residuals), rel=0.1)


@pytest.mark.unmounted
@pytest.mark.parametrize("score, status, gate", [(100, 0, "under"), (90, 3, "over"),
                                                 (95, 4, "undecided")])
def test_the_gate_decides_the_exit_status(lab, score, status, gate):
    """From run to run, the new score is 1 below and 1 above the given one by turns."""
    result = measfs("compare", "--command=old=echo tps = 100", *SCORE, *BRIEF, "--fail-over", "5",
                    f"--command=new=echo tps = $(({score} - 1 + $(wc -l < new) % 2 * 2))",
                    "--start", "echo >> $MEASFS_SIDE", "--json", check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["gate"]) == (status, gate)
    assert report["comparisons"][0]["layouts"] == 1


@pytest.mark.unmounted
def test_markdown_keeps_a_name_as_text(lab):
    name = "<b>|`x`*[y](z)&@me\\"
    text = measfs("compare", "--command=a=echo tps = 2", f"--command={name}=echo tps = 1", *SCORE,
                  *BRIEF, "--markdown", "--fail-over", "60").stdout
    head, rule, _, row = (line for line in text.splitlines() if line.startswith("|"))
    assert text.startswith("**The gate is passed") and "| 50% (50 to 50) |" in row
    assert head.count("|") == rule.count("|") == row.count("|") and "<b>" not in text
    assert row.split(" | ")[0] == r"| &emsp;&#60;b&#62;&#124;\`x\`\*\[y\](z)&#38;&#64;me" + "\\\\"


@pytest.mark.unmounted
def test_the_time_goes_to_the_row_that_is_undecided(lab):
    """With two threads, the cost of ten runs scatters around the limit, and is then far less."""
    lab.file("score.sh", b"n=100; test $MEASFS_THREADS$MEASFS_SIDE = 2b && n=$(wc -l < runs) &&\n"
                         b"n=$((n > 10 ? 110 : 90 + n % 2 * 10)); echo tps = $n\n")
    measfs("compare", "--command=a=. ./score.sh", "--command=b=. ./score.sh", *SCORE, "--threads",
           "1,2", "--fail-over", "5", "--out", "out", "--start",
           "test $MEASFS_THREADS$MEASFS_SIDE != 2b || echo >> runs")
    cells = json.loads((lab.path / "out/results.json").read_text())["cells"]
    assert [cell["label"] for cell in cells[::2]] == ["command threads=1", "command threads=2"]
    assert len(cells[0]["runs"]) == 6 and len(cells[2]["runs"]) > 10


def test_one_directory_against_another_gets_the_whole_report(lab):
    sides = [f"--side={name}={lab.directory(name)}" for name in ("plain", "encrypted")]
    flags = [*sides, *BRIEF, "--workload", "seq-read", "--size", "4m", "--out", "out"]
    measfs("compare", *flags)
    (row,) = rows("compare", *flags)
    (again,) = json.loads(measfs("report", "out", "--json").stdout)["comparisons"]
    assert "crypto" not in row and again.keys() == row.keys()
    for key in ("p50", "cpu", "space"):
        assert [again[key]["ratio"], *again[key]["ci95"]] == pytest.approx(
            [row[key]["ratio"], *row[key]["ci95"]])
    assert again["ci95"] == pytest.approx(row["ci95"]) and os.path.exists("out/charts/0-cost.svg")
    with open("out/results.csv") as file:
        assert len(list(csv.DictReader(file))) == 2 * row["layouts"]
    assert "<h1>A comparison" in (lab.path / "out/report.html").read_text()


@pytest.mark.unmounted
def test_earlier_answers_are_kept_beside_a_new_one(lab):
    def answer(score):
        return measfs("compare", "--command=a=echo tps = 1", f"--command=b=echo tps = {score}",
                      *SCORE, *BRIEF, "--out", "out", check=False)

    assert [answer(score).returncode for score in (2, 3, 4, "none")] == [0, 0, 0, 1]
    for folder, score in (("out/earlier-1", 2), ("out/earlier-2", 3), ("out", 4)):
        saved = json.loads((lab.path / folder / "results.json").read_text())
        assert saved["comparisons"][0]["throughput"] == score
        assert f"{score}.00" in (lab.path / folder / "report.html").read_text()


@pytest.mark.root
def test_what_is_saved_under_sudo_is_the_callers(lab):
    options = {"env": {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "567"}}
    for _ in range(2):
        measfs("compare", "--command=a=true", "--command=b=true", *BRIEF, "--out", "out", **options)
    measfs("report", "out", **options)
    paths = [lab.path / "out", *(lab.path / "out").rglob("*")]
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {(1234, 567)}
    assert {"charts", "earlier-1", "report.html"} <= {path.name for path in paths}
    measfs("report", "out", "--out", "source", **options)
    assert lab.source.stat().st_uid == 0


@pytest.mark.unmounted
def test_the_cores_are_those_that_could_be_used(lab):
    found = measfs("compare", "--command=a=true", "--command=b=true", *BRIEF, "--json",
                   preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    assert json.loads(found.stdout)["environment"]["cores"] == 1


@pytest.mark.unmounted
@pytest.mark.parametrize("command", ["stty sane < /dev/tty", "read line < /dev/tty"])
def test_a_command_that_wants_the_terminal_is_ended(lab, command):
    line = f"{harness.programs}/measfs compare '--command=a={command}' --command=b=true"
    result = run("script", "-qec", line, "/dev/null", check=False, timeout=60)
    assert result.returncode == 1 and "tried to use the terminal" in result.stdout


def test_a_quick_answer_does_not_replace_an_experiment(lab):
    measfs("bench", "--workload", "metadata", "--target", "here=source", "--runs", 2, "--duration",
           0.02, "--out", "out")
    saved = (lab.path / "out/results.json").read_bytes()
    result = measfs("cost", "source", "--out", "out", check=False)
    assert result.returncode == 1 and "choose another --out" in result.stderr
    assert (lab.path / "out/results.json").read_bytes() == saved


@pytest.mark.unmounted
@pytest.mark.parametrize("line, cause", [
    ("cost source --score (x)", "no workload here is a command"),
    ("cost source --score x -- true", "needs a group"),
    ("cost source --score ( -- true", "--score"),
    ("cost source --figure (x) -- true", "NAME=REGEX"),
    ("cost source --figure a=(x) --figure a=(y) -- true", "two figures"),
    ("cost source --workload metadata --block-size 8k", "it would do nothing"),
    ("cost source --workload dd --threads 1,8", "it would do nothing"),
    ("cost source --fail-over 100", "--fail-over"), ("cost source --json --markdown", "not both"),
    ("compare --command a=true", "at least twice"),
    ("compare --command a=true --side b=source", "takes the place of --side"),
    ("bench --workload dd --target hdd --seconds 1 --runs 3", "no meaning in a plan with"),
    ("bench --workload dd --target hdd --baseline other", "one of the sides")])
def test_a_wrong_call_is_refused_before_anything_runs(lab, line, cause):
    result = measfs(*line.split(), check=False)
    assert result.returncode == 2 and cause in result.stderr
