"""A benchmark of replay against the programs that were recorded."""
import math
import os
import statistics
import subprocess
from pathlib import Path

from scipy import stats

from check_paired import answer_in_percent, cost_of
from programs import Program, prepare_inputs
from rig import Rig, print_table, run

ROUNDS = 6
SECONDS = 20

WRITERS = Program(
    "SQLite, four writers",
    "for writer in 1 2 3 4; do for part in $(seq 10); do cat $INPUTS/commits.sql; done |"
    " sqlite3 -cmd '.timeout 60000' db & done; wait",
    "sqlite3 db 'pragma journal_mode=wal' '.read '$INPUTS/table.sql")
BUILD = Program("make -j2", "make -s -B -j2 -C tree/0 0.o 1.o 2.o 3.o 4.o 5.o 6.o 7.o",
                "tar xf $INPUTS/tree.tar")


def shell(text: str, inputs: Path, directory: Path, *before: object) -> None:
    subprocess.run([*map(str, before), "sh", "-c", f"INPUTS={inputs}; {text}"], cwd=directory,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def shape(top: Path) -> dict[Path, int]:
    return {path.relative_to(top): path.stat().st_size for path in top.rglob("*") if path.is_file()}


def record_and_replay(rig: Rig, device: str, program: Program,
                      inputs: Path) -> tuple[float, float, bool]:
    """The replay's time over the original's, paced and at full speed, and if the trees agree."""
    trace, outcomes = rig.scratch / "trace", []
    for speed in (None, "paced", "full"):
        with rig.mounted(rig.scratch / "source", "cache=auto") as mount:
            shell(program.preparation, inputs, mount.path / "plain")
            run("tar", "-C", mount.path, "-cf", rig.scratch / "warm.tar", "plain")
            mount.control(f"device {'none' if device == 'tmpfs' else device}")
            if speed:
                os.setxattr(mount.path, "user.measfs.scratch", b"")
                seconds = rig.measfs("replay", trace, mount.path, "--speed", speed,
                                     "--json")["seconds"]
            else:
                shell(f"date +%s.%N > $INPUTS/times; {program.command}; "
                      "date +%s.%N >> $INPUTS/times",
                      inputs, mount.path / "plain", rig.build / "measfs", "record", mount.path,
                      "--out", trace, "--")
                began, ended = map(float, (inputs / "times").read_text().split())
                seconds = ended - began
            outcomes.append((seconds, shape(mount.path)))
        run("rm", "-r", rig.scratch / "source")
    (original_s, tree), (paced_s, paced_tree), (full_s, full_tree) = outcomes
    return paced_s / original_s, full_s / original_s, tree == paced_tree == full_tree


def ratio_words(ratios: tuple[float, ...]) -> str:
    logs = [math.log(ratio) for ratio in ratios]
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    mean, low, high = (math.exp(statistics.mean(logs) + shift) for shift in (0, -margin, margin))
    return f"{mean:.2f} ({low:.2f} to {high:.2f})"


def replays(rig: Rig) -> None:
    def row(program: Program, device: str) -> list[object]:
        paced, full, same = zip(*(record_and_replay(rig, device, program, inputs)
                                  for _ in range(ROUNDS)))
        live = cost_of(rig, rig.scratch, device, "--seconds", SECONDS, *program.flags(inputs))
        played = cost_of(rig, rig.scratch, device, "--seconds", SECONDS, "--cache", "warm",
                         "--workload", f"paced={rig.scratch / 'trace'}")
        return [program.name, device, f"{sum(same)} of {ROUNDS}", ratio_words(paced),
                ratio_words(full), answer_in_percent(live), answer_in_percent(played)]

    inputs = prepare_inputs(rig.scratch)
    print_table(["work", "device", "same tree", "time, paced", "at full speed", "live cost, %",
                 "cost from the paced replay, %"],
                (row(program, device) for program in (WRITERS, BUILD)
                 for device in ("nvme", "sata-ssd")))
