"""The statistics against SciPy, and the report in a browser."""
import csv
import html
import json
import math
import os
import re
import shutil
import statistics
import xml.etree.ElementTree as ElementTree

import pytest
from scipy import stats

from harness import PROJECT, measfs, run

SAMPLES = {
    "clear": ([100.2, 98.7, 101.9, 99.4, 100.8], [75.1, 77.9, 74.3, 76.6, 73.8, 76.0, 75.2]),
    "borderline": ([50.0, 52.0, 48.0, 51.0, 49.0], [47.1, 48.9, 46.0, 48.2, 47.5]),
    "none": ([10.0, 12.0], [11.5, 9.0, 30.0]),
    "many": ([1000 + 30 * math.sin(i) for i in range(900)], [998.5 + i % 7 for i in range(400)]),
}
HOSTILE = ["=cmd|'x'!A1", "\"`touch hacked`\" '`touch hacked`' <script>alert(1)<",
           "@a_b^{c} %s%n \\ &amp; ü"]


def report(lab, cells, **options):
    lab.file("results.json", json.dumps({"schema": 1, "cells": cells}).encode())
    return measfs("report", "results.json", **options)


def cells_of(samples):
    return [{"workload": name, "target": "t", "variant": variant, "unit": "MB/s", "runs": runs}
            for name, pair in samples.items() for variant,
            runs in zip(("plain", "encrypted"), pair)]


@pytest.mark.unmounted
def test_intervals_and_tests_agree_with_scipy(lab):
    summary = report(lab, cells_of(SAMPLES)).stdout
    results = json.loads(measfs("report", "results.json", "--json").stdout)
    for cell in results["cells"]:
        runs = cell["runs"]
        assert cell["ci95"] == pytest.approx(
            stats.t.interval(0.95, len(runs) - 1, stats.tmean(runs), stats.sem(runs)), rel=1e-7)
    p_values = [stats.ttest_ind(*pair, equal_var=False).pvalue for pair in SAMPLES.values()]
    ranked = sorted(p_values)
    for comparison, p, (plain, encrypted) in zip(results["comparisons"], p_values,
                                                 SAMPLES.values()):
        holm = min(1, max((len(ranked) - i) * q for i, q in enumerate(ranked) if q <= p))
        assert (comparison["p"], comparison["p_adjusted"]) == pytest.approx((p, holm), rel=1e-6)
        assert comparison["significant"] == (holm < 0.05)

        terms = [(stats.sem(runs) / stats.tmean(runs)) ** 2 for runs in (plain, encrypted)]
        freedom = sum(terms) ** 2 / (terms[0] ** 2 / (len(plain) - 1)
                                     + terms[1] ** 2 / (len(encrypted) - 1))
        ends = stats.t.interval(0.95, freedom,
                                math.log(stats.tmean(encrypted) / stats.tmean(plain)),
                                math.sqrt(sum(terms)))
        assert comparison["ci95"] == pytest.approx([1 - math.exp(end) for end in ends[::-1]],
                                                   rel=1e-6)
    assert re.search(r"^clear .*\n.*\n +encrypted +75.[56] +25% \(23 to 27\) +exposed$", summary,
                     re.MULTILINE)
    assert "For borderline and none, the interval is too wide" in summary


@pytest.mark.unmounted
def test_paired_runs_give_a_cost_that_drift_does_not_blur(lab):
    plain = [100, 200, 50, 120, 80, 150]
    encrypted = [speed * ratio for speed, ratio in zip(plain, (0.8, 0.81, 0.79, 0.8, 0.82, 0.78))]
    cells = cells_of({"w": (plain, encrypted)})
    for cell in cells:
        cell["trials"] = [{"slices": {"count": 50, "batches": [[run, 1, 0, 0]] * 2},
                           "shares": {"cipher": 0.25, "format": 0.75}} for run in cell["runs"]]
    summary = report(lab, cells).stdout
    (found,) = json.loads(measfs("report", "results.json", "--json").stdout)["comparisons"]

    logs = [math.log((sum(encrypted) - own) / (sum(plain) - base))
            for base, own in zip(plain, encrypted)]
    error = math.sqrt(5 * statistics.pvariance(logs))
    # Without --runs in its plan, the experiment had the stopping rule.
    ends = stats.t.interval(0.975, 5, math.log(sum(encrypted) / sum(plain)), error)
    assert found["ci95"] == pytest.approx([1 - math.exp(end) for end in ends[::-1]], rel=1e-6)
    assert (found["pairs"], found["crypto"], found["significant"]) == (300, "exposed", True)
    assert re.match(r"On t, the cost of encryption is not hidden: it takes 20% \(.* to .*\) of .*, "
                    r"for w, mostly for the format's extra I/O\. ", " ".join(summary.split()))
    assert "Note:" not in summary
    page = (lab.path / "report.html").read_text()
    assert page.index("is not hidden") < page.index("<svg") < page.index("<h2>")
    drawn = "".join(ElementTree.parse("charts/0-cost.svg").getroot().itertext())
    assert "throughput lost" in drawn and "20% (17 to 23)" in drawn


@pytest.mark.unmounted
def test_a_commands_rare_slow_runs_count_with_all_their_time(lab):
    times = {"a": [1] * 10, "b": [1] * 9 + [11]}
    cells = [{"workload": "command", "target": "", "variant": name, "unit": "runs/s",
              "runs": [1 / seconds for seconds in each],
              "trials": [{"slices": {"count": 1, "batches": [[1, seconds, 0, 0]]}}
                         for seconds in each]} for name, each in times.items()]
    lab.file("results.json", json.dumps({"schema": 1, "cells": cells, "plan": {
        "commands": ["a=x", "b=y"], "seconds": ["auto"]}}).encode())
    (row,) = json.loads(measfs("report", "results.json", "--json").stdout)["comparisons"]
    assert (row["cost"], row["throughput"]) == pytest.approx((0.5, 0.5))


@pytest.mark.unmounted
def test_the_results_of_an_earlier_measfs_give_the_same_costs(lab):
    path = PROJECT / "tests/fixtures/results-1.json"
    saved = json.loads(path.read_text())
    found = json.loads(measfs("report", path, "--json", "--out", "out").stdout)
    assert found["cells"][1]["trials"] == saved["cells"][1]["trials"]
    for row, earlier in zip(found["comparisons"], saved["comparisons"], strict=True):
        assert row.keys() >= earlier.keys() and row["pairs"] == earlier["pairs"]
        assert [row["cost"], *row["ci95"]] == pytest.approx([earlier["cost"], *earlier["ci95"]],
                                                            abs=0.005)
        assert row["layouts"] == 5 and row["p50"]["ratio"] > 0 and "cpu" not in row


@pytest.mark.unmounted
def test_the_schemes_that_an_earlier_measfs_ranked_keep_their_costs_and_order(lab):
    path = PROJECT / "tests/fixtures/results-2.json"
    saved = json.loads(path.read_text())
    found = json.loads(measfs("report", path, "--json", "--out", "out").stdout)
    for key in ("comparisons", "overheads", "ranking"):
        for row, earlier in zip(found[key], saved[key], strict=True):
            assert row.keys() >= earlier.keys() and row["side"] == earlier["side"]
            assert [row["cost"], *row["ci95"]] == pytest.approx([earlier["cost"], *earlier["ci95"]])
    assert "if its filesystem allows that" in found["answer"]
    assert "Not measured: luks, because" in (lab.path / "out/report.html").read_text()


@pytest.mark.unmounted
def test_a_saved_search_keeps_its_capacities(lab):
    path = PROJECT / "tests/fixtures/results-3.json"
    found = json.loads(measfs("report", path, "--json", "--out", "out").stdout)["comparisons"]
    for row, earlier in zip(found, json.loads(path.read_text())["comparisons"], strict=True):
        for key in ("basis", "target", "baseline_throughput", "throughput", "ci95", "cores"):
            assert row[key] == pytest.approx(earlier[key], 1e-4)


@pytest.mark.unmounted
def test_a_cost_that_is_hidden_is_said_to_be_so_for_the_workloads_that_were_run(lab):
    cheap, dear = ([100, 101, 99], [99, 100, 99]), ([100, 101, 99], [50, 51, 50])
    assert re.match(r"On t, the cost of encryption is hidden: .*, for a and b\. ",
                    " ".join(report(lab, cells_of({"a": cheap, "b": cheap})).stdout.split()))
    assert re.match(r"On t, the cost of encryption is not hidden: .*, for b\. It is hidden for a\.",
                    " ".join(report(lab, cells_of({"a": cheap, "b": dear})).stdout.split()))


@pytest.mark.unmounted
def test_bad_results_are_refused_by_file_and_field(lab):
    for cells, cause in (([], '"cells"'), ([{"workload": "w"}], '"cells[0].target"'),
                         (cells_of({"w": ([1], [2, "3"])}), '"cells[1].runs[1]"'),
                         (cells_of({"w": ([1], [2])}) * 11, '"cells[20]": a workload has at most')):
        result = report(lab, cells, check=False)
        assert result.returncode == 1 and f"results.json: {cause}" in result.stderr


@pytest.fixture
def hostile(lab):
    """A real experiment whose names would all do harm if they were taken for code."""
    directory = lab.directory("`touch hacked`,'\"<b>")
    measfs("bench", "--workload", "rand-read", "--size", "1m", "--duration", "0.05", "--runs", "2",
           *(f"--target={name}={directory}" for name in HOSTILE[1:]), "--out", "out")
    results = json.loads((lab.path / "out/results.json").read_text())
    for cell in results["cells"]:
        cell["label"] = HOSTILE[0]
    lab.file("out/results.json", json.dumps(results).encode())
    measfs("report", "out")
    return lab.path / "out"


def test_users_text_stays_text(lab, hostile):
    assert not list(lab.path.rglob("hacked"))
    page = (hostile / "report.html").read_text()
    assert "<script" not in page and "<b>" not in page
    assert all(name in html.unescape(page) for name in HOSTILE)
    rows = list(csv.DictReader(open(hostile / "results.csv")))
    assert {row["label"] for row in rows} == {"'" + HOSTILE[0]}
    assert {row["target"] for row in rows} == {HOSTILE[1], "'" + HOSTILE[2]}
    for number, name in enumerate(HOSTILE[1:], 1):
        chart = ElementTree.parse(hostile / f"charts/{number}-latency.svg")
        drawn = "".join(chart.getroot().itertext())
        assert name.replace("'", "’") in drawn
    assert all(path.read_bytes().startswith(b"%PDF") for path in hostile.glob("charts/*.pdf"))
    assert len(list(hostile.glob("charts/*.pdf"))) == len(list(hostile.glob("charts/*.svg"))) == 10


def ask_browser(lab, path, expression):
    """The value of some JavaScript on that page."""
    # The page's policy would hide a fetch by blocking it, and would stop the script that looks.
    page = re.sub(r"<meta http-equiv[^>]*>", "", path.read_text())
    lab.file("probe.html", f"""{page}<script>onload = () => {{
        document.body.innerHTML = JSON.stringify({expression}) }}</script>""".encode())
    dom = run(shutil.which("chromium"), "--headless", "--disable-gpu", "--no-first-run",
              "--disable-background-networking", "--disable-component-update", "--disable-sync",
              f"--user-data-dir={lab.path}/browser",
              *(["--no-sandbox"] if os.geteuid() == 0 else []),
              "--dump-dom", (lab.path / "probe.html").as_uri()).stdout
    return json.loads(re.search(r"<body[^>]*>(.*)</body>", dom, re.DOTALL)[1])


@pytest.mark.heavy
def test_a_browser_draws_every_chart_and_fetches_nothing(lab, hostile):
    seen = ask_browser(lab, hostile / "report.html", """({
        fetched: performance.getEntriesByType("resource").length,
        linked: [...document.querySelectorAll("[src], [*|href]")].filter(
            node => ![...node.attributes].some(a => /^(#|data:)/.test(a.value))).length,
        charts: [...document.querySelectorAll("figure > svg")].map(svg => [
            svg.getBoundingClientRect().height, svg.querySelectorAll("text").length])})""")
    assert (seen["fetched"], seen["linked"], len(seen["charts"])) == (0, 0, 10)
    assert all(height > 100 and texts > 5 for height, texts in seen["charts"])


# Each word of a heading and each interval, with the number of lines that it takes.
LINES_OF_PIECES = r"""[...document.querySelectorAll("body *:not(svg *, script)")].flatMap(element =>
    [...element.childNodes].filter(node => node.nodeType == Node.TEXT_NODE).flatMap(node =>
        [...node.data.matchAll(element.closest("th, h1, h2, h3") ? /[\w%]+/g :
                               /\(-?[\d.]+( to |-)-?[\d.]+\)/g)].map(found => {
            const range = new Range();
            range.setStart(node, found.index);
            range.setEnd(node, found.index + found[0].length);
            return [found[0], new Set([...range.getClientRects()].map(box => box.top)).size];
        })))"""


@pytest.mark.heavy
@pytest.mark.unmounted
def test_no_heading_or_interval_is_split_across_lines(lab):
    measfs("report", PROJECT / "tests/fixtures/results-2.json", "--out=out")
    pieces = ask_browser(lab, lab.path / "out/report.html", f"""[280, 320, 360, 700, 1200].flatMap(
        width => {{ document.body.style.width = width + "px"; return {LINES_OF_PIECES}; }})""")
    assert sum(text.startswith("(") for text, _ in pieces) > 20
    assert [text for text, lines in pieces if lines > 1] == []
