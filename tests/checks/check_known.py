"""Costs that a modelled device or a sleep fixes beforehand, measured with the real clock.

A busy machine can spoil any one of these figures, so they are a benchmark and not tests.
"""
import json
import shlex
import sys
from pathlib import Path

from check_paired import DIRECT, answer_in_percent
from rig import Json, Rig, in_background, print_table

# Takes a file and a number of reads. It does so many reads and ten writes, by turns and for ever.
WORK = """
import itertools, os, sys
fd, reads = os.open(sys.argv[1], os.O_RDWR), int(sys.argv[2])
for number in itertools.count():
    offset = number * 37 % 1000 * 4096
    if number % (reads + 10) < reads:
        os.pread(fd, 512, offset)
    else:
        os.pwrite(fd, bytes(4096), offset)
"""


def model(rig: Rig, **figures: object) -> Path:
    """A device that takes no time, apart from `figures`."""
    path = rig.scratch / "slow.json"
    path.write_text(json.dumps({"name": "slow", "read_mb_s": 1e5, "write_mb_s": 1e5,
                                "read_latency_us": 0, "write_latency_us": 0, **figures}))
    return path


def trial_with_slow_reads(rig: Rig, reads: int) -> Json:
    """A read takes 10 ms, and under GCM so does a write, since it reads first."""
    device = model(rig, read_latency_us=10_000)
    with rig.mounted(rig.scratch / "source", f"{DIRECT},device={device}") as mount:
        (mount.source / "plain/f").write_bytes(bytes(4 << 20))
        with in_background(shlex.join([sys.executable, "-c", WORK, "plain/f", str(reads)]),
                           mount.path):
            return rig.measfs("trial", mount.path, "--seconds", 8, "--json")["comparisons"][0]


def queued_writes(rig: Rig) -> Json:
    """The device's cache takes every write at once, and GCM writes two pages for one."""
    device = model(rig, write_mb_s=2, write_cache_bytes="64MiB")
    return rig.measfs("cost", rig.scratch, "--device", device, "--workload", "rand-write", "--size",
                      "16m", "--seconds", 4, "--threads", 1, "--json")["comparisons"][0]


def work_left_behind(rig: Rig) -> Json:
    """Each turn of side b makes the next turn, of either side, take ten times as long."""
    for side in "ab":
        (rig.scratch / side).mkdir()
    (rig.scratch / "b/b").touch()
    command = ("echo >> log; rm ../debt 2>/dev/null && sleep 0.09; test -e b && touch ../debt; "
               "sleep 0.01")
    return rig.measfs("compare", *(f"--side={side}={rig.scratch / side}" for side in "ab"),
                      "--seconds", 12, "--json", "--", "sh", "-c", command)["comparisons"][0]


def known(rig: Rig) -> None:
    def row(name: str, expected: str, answer: Json) -> list[object]:
        share = f"{answer['parts']['format'] / answer['cost']:.0%}" if "parts" in answer else "-"
        return [name, expected, answer_in_percent(answer), share,
                "yes" if answer["carry_over"] else "no"]

    print_table(["work", "true cost, %", "measured, %", "of that the format's", "carry-over"], [
        row("trial, writes that read first", "over 99", trial_with_slow_reads(rig, 0)),
        row("trial, the same in bursts between reads", "50", trial_with_slow_reads(rig, 10)),
        row("cost, writes into a device's cache", "50", queued_writes(rig)),
        row("compare, work left for the next turn", "up to 90", work_left_behind(rig))])
