"""How results with schemes become a decision. The figures are made up, so that it is known."""
import html
import os
import re
from pathlib import Path

import pytest

from harness import run
from made_up import (finding_of, lead_of, made_up_cell, report, report_json, save, save_schemes,
                     unwrapped)

pytestmark = pytest.mark.unmounted

LOSS = r"(\d+)% \(\d+ to \d+\)"
ELSEWHERE = {"fscrypt": {"baseline": "image", "requires": "if you reformat as ext4",
                         "needs_other_filesystem": True}}


def test_each_scheme_is_ranked_by_its_cost_against_its_own_baseline(lab):
    first = {"native": 100, "image": 90, "gcm": 60, "xts": 60, "luks": 81}
    second = {"native": 100, "image": 90, "gcm": 15, "xts": 15, "luks": 36}
    save_schemes(lab, {"a": first, "b": second, "c": first, "d": second})
    text, found = report(), report_json()
    assert re.fullmatch(
        rf"luks is the cheapest way to encrypt /data. It loses {LOSS} of throughput on average "
        rf"over 4 workloads. Next are \w+ and \w+, which are too close to rank. \w+ loses "
        rf"{LOSS}.", finding_of(text)).groups() == ("40", "70")
    assert lead_of(text).startswith(found["answer"])
    assert {row["side"]: row["level_with"] for row in found["comparisons"]} == {
        "gcm": ["xts"], "xts": ["gcm"], "luks": []}
    assert max(map(len, text.splitlines())) <= 80 and "level" not in text


def test_a_side_stands_under_its_baseline_with_its_absolute_figures(lab):
    save_schemes(lab, {"a": {"native": 20000, "image": 9940, "gcm": 4940, "xts": 7940,
                             "luks": 8900}}, noise=0, environment={"cores": 2})
    assert report().split("\n\n")[1].splitlines()[:6] == [
        "a                           ops/s  loses (95% CI)  p99     cores  CPU limit",
        "  unencrypted              20,000                  129 us  1.0    ~40,000",
        "    xts in measfs           7,940  60% (60 to 61)  129 us  1.0    ~16,000",
        "    gcm in measfs           4,940  75% (75 to 76)  129 us  1.0    ~9,900",
        "    ext4 on a loop device   9,940  50% (50 to 51)  129 us  1.0    ~20,000",
        "      luks                  8,900  10% (10 to 11)  129 us  1.0    ~18,000"]
    # At 20,000 a second, luks takes 2.25 cores, and its loop device 2.01 of those.
    assert "extra CPU would be about 0.24 cores for luks, 1.5 for xts and 3.0 for gcm" in lead_of(
        report())
    gcm = report_json()["comparisons"][0]
    assert (gcm["cpu"]["baseline_s"], gcm["cpu"]["side_s"]) == pytest.approx((50e-6, 1 / 4940))
    assert (gcm["p99"]["baseline_ns"], gcm["p50"]["side_ns"]) == pytest.approx((129e3, 100e3), 0.01)


def test_four_schemes_with_one_caller_and_with_many_fit_a_screen(lab):
    speeds = {"native": 100, "image": 60, "gcm": 60, "xts": 70, "gocryptfs": 20, "luks": 55}
    writing = {"workload": "rand-write", "effort": {"disk": {"written_bytes": 1e9, "busy_s": 1}}}
    save_schemes(lab, {"rand-write": speeds, "rand-write threads=32": speeds},
                 traits=dict.fromkeys(speeds, writing),
                 environment={"under disk": "ext4 on sda", "cores": 2})
    lines = report().splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert "Not measured: writing far more than" in lead_of(report())


def test_the_three_forms_say_the_same(lab):
    save_schemes(lab, {"a": {"native": 100, "image": 50, "gcm": 60, "luks": 45}},
                 skipped=[{"side": "gocryptfs", "why": "it is missing"}])
    words = report().split()
    assert re.sub(r"\|[-:|]+\||\||&emsp;", " ", report("--markdown")).split() == words
    page = Path("report.html").read_text()
    shown = (page[page.index("</h1>"):page.index("<p>Measured on")] +
             page[page.index("The figures</h2>") + len("The figures"):].split("<h2>")[0])
    shown = re.sub(r"(?s)<figure>.*?</figure>", "", shown)
    assert html.unescape(re.sub(r"<.*?>", " ", shown)).split() == words


def test_schemes_whose_intervals_overlap_are_not_ranked(lab):
    save_schemes(lab, {"a": {"native": 100, "gcm": 80, "xts": 81, "gocryptfs": 20}}, noise=0.05)
    assert re.match(r"(gcm and xts|xts and gcm) are too close to rank", finding_of(report()))


def test_a_scheme_that_is_clearly_beaten_is_not_among_the_cheapest(lab):
    """The interval of xts is so wide that it overlaps both others."""
    speeds = {"native": [100] * 8, "xts": [25, 100] * 4, "gcm": [45, 46] * 4,
              "gocryptfs": [40, 41] * 4}
    save(lab, [made_up_cell("a", side, runs, baseline="" if side == "native" else "native")
               for side, runs in speeds.items()], plan={"with": ["all"], "runs": ["8"]})
    assert finding_of(report()).startswith("xts and gcm are too close to rank")


def test_the_answer_names_a_workload_that_another_scheme_wins(lab):
    save_schemes(lab, {"a": {"native": 100, "gcm": 90, "fscrypt": 80},
                       "b": {"native": 100, "gcm": 10, "fscrypt": 80}})
    assert re.fullmatch("fscrypt is the cheapest.* For a, gcm loses less.", finding_of(report()))


@pytest.mark.parametrize("image, is_outrun", [(50, True), (90, False)])
def test_a_winner_with_less_throughput_than_a_loser_is_explained(lab, image, is_outrun):
    save_schemes(lab, {"a": {"native": 100, "image": image, "gcm": 60, "luks": 0.9 * image}})
    assert finding_of(report()).startswith("luks is the cheapest")
    assert finding_of(report()).endswith(
        "For a, another scheme was faster, but luks ran on a loop device.") == is_outrun


@pytest.mark.parametrize("fscrypt, is_said", [(90, True), (79, True), (30, False)])
def test_the_answer_says_what_each_of_the_cheapest_needs_first(lab, fscrypt, is_said):
    save_schemes(lab, {"a": {"native": 100, "image": 100, "fscrypt": fscrypt, "gcm": 80}},
                 noise=0.03, traits={"fscrypt": {"baseline": "image", "requires": "if you ask"}})
    assert ("You can use fscrypt if you ask." in finding_of(report())) == is_said


def test_a_choice_by_reads_alone_says_that_writing_was_not_measured(lab):
    speeds = {"native": 100, "gcm": 60}
    save_schemes(lab, {"a": speeds})
    assert "\nNot measured: writing, which" in report()
    save_schemes(lab, {"a": speeds}, traits=dict.fromkeys(speeds, {"workload": "seq-write"}))
    assert "Not measured: writing, which" not in report()


def test_a_scheme_that_needs_another_filesystem_is_not_chosen(lab):
    save_schemes(lab, {"a": {"native": 100, "image": 100, "fscrypt": 80, "gcm": 50, "xts": 60}},
                 traits=ELSEWHERE)
    assert re.fullmatch(rf"xts is the cheapest .* fscrypt would lose {LOSS}, if you reformat as "
                        "ext4.", finding_of(report()))
    assert [(each["side"], each["usable"]) for each in report_json()["ranking"]] == [
        ("xts", True), ("gcm", True), ("fscrypt", False)]
    save_schemes(lab, {"a": {"native": 100, "image": 100, "fscrypt": 80}}, traits=ELSEWHERE)
    assert finding_of(report()).startswith("No scheme that was measured can be used in /data")


def test_a_usable_scheme_without_a_verdict_is_not_called_unusable(lab):
    speeds = {"native": 100, "image": 100, "fscrypt": 80}
    save_schemes(lab, {"a": {**speeds, "gcm": 50}, "b": speeds}, traits=ELSEWHERE)
    assert re.match("No scheme with a verdict .* There is no verdict on gcm", finding_of(report()))


def test_the_gate_is_about_the_schemes_and_not_the_loop(lab):
    save_schemes(lab, {"a": {"native": 100, "image": 50, "luks": 49}},
                 plan={"with": ["luks"], "runs": ["8"], "fail_over": ["10"]})
    assert report_json()["gate"] == "under"


@pytest.mark.parametrize("schemes, gate", [(["all"], "under"), (["xts", "luks"], "undecided"),
                                           (["xts", "luks:tune"], "undecided")])
def test_a_scheme_that_was_skipped_is_named_under_the_answer(lab, schemes, gate):
    save_schemes(lab, {"a": {"native": 100, "xts": 99}}, skipped=[{"side": "luks", "why": "no"}],
                 plan={"with": schemes, "runs": ["8"], "fail_over": ["10"]})
    assert report_json()["gate"] == gate
    assert "for xts. Not measured: luks, because no." in lead_of(report())


def test_the_answer_names_a_scheme_that_it_could_not_rank(lab):
    save_schemes(lab, {"a": {"native": 100, "gcm": 90, "xts": 50}, "b": {"native": 100, "xts": 50}})
    assert finding_of(report()).endswith("There is no verdict on gcm.")


TUNED = {"native": 100, "image": 100, "luks": 50, "luks:no-read-workqueue": 50}
BEST = "luks:sector=4096:cipher=xchacha12,aes-adiantum-plain64:no-write-workqueue:same-cpu-crypt"


@pytest.mark.parametrize("device_bytes, sector", [(1 << 30, 4096), ((1 << 30) + 512, 512)])
def test_tuning_prints_commands_that_suit_the_device_and_says_where_it_loses(lab, device_bytes,
                                                                             sector):
    save_schemes(lab, {"a": {**TUNED, BEST: 90}, "b": {**TUNED, BEST: 40}}, "luks:tune")
    text, tuning = report(), report_json()["tuning"]
    assert tuning["side"] == BEST and tuning["ci95"][0] < -0.2 < tuning["ci95"][1]
    assert "although it is slower for b" in unwrapped(text) and tuning["advice"] in text
    commands, crypttab = tuning["advice"].split("# In /etc/crypttab:\n")
    lab.file("blockdev", f"echo {device_bytes}".encode()).chmod(0o755)
    lab.file("cryptsetup", b'echo "$@"').chmod(0o755)
    assert run("sh", "-ec", commands, env={**os.environ, "PATH": f"{lab.path}:/usr/bin:/bin"}
               ).stdout.splitlines() == [
        f"luksFormat --type=luks2 --cipher=xchacha12,aes-adiantum-plain64 --sector-size={sector} "
        "DEVICE", "open --perf-no_write_workqueue --perf-same_cpu_crypt DEVICE NAME"]
    assert crypttab == "NAME DEVICE none luks,no-write-workqueue,same-cpu-crypt\n"


def test_tuning_keeps_the_default_unless_another_is_shown_to_be_better(lab):
    save_schemes(lab, {"a": {**TUNED, BEST: 51}}, "luks:tune", noise=0.1)
    assert "so keep that" in unwrapped(report()) and "luksFormat" not in report()
    assert report_json()["tuning"]["advice"] is None


def test_the_page_has_one_chart_and_what_each_scheme_protects(lab):
    odd = "<b>*x*</b>"
    save_schemes(lab, {odd: {"native": 9, "image": 9, "gcm": 5, "xts": 8, "fscrypt": 6, "luks": 7}},
                 skipped=[{"side": "gocryptfs", "why": odd}])
    markdown = report("--markdown")
    assert odd not in markdown and "Not measured: gocryptfs" in markdown
    assert "xts and gcm leave file names readable" in markdown
    assert "xts, luks and fscrypt do not detect changed contents" in markdown
    page = Path("report.html").read_text()
    assert page.count("<svg") == 1 and odd not in page
    assert re.findall(r"(\w+) (encrypted|readable) \w+ (detected|not detected)",
                      unwrapped(re.sub(r"<.*?>", " ", page))) == [
        ("gcm", "readable", "detected"), ("xts", "readable", "not detected"),
        ("fscrypt", "encrypted", "not detected"), ("luks", "encrypted", "not detected")]
    assert "hidden" not in page[:page.index("Terms and method")]
