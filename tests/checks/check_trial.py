"""A benchmark of measfs trial against the same work on files that really are encrypted."""
import statistics
import subprocess
import time
from pathlib import Path

from check_paired import DIRECT, answer_in_percent, cost_of
from programs import UNTAR, Program, prepare_inputs, sqlite
from rig import Json, Rig, in_background, print_table

SECONDS = 8

# The twin of a fio job is the built-in workload that does the same, since that can take turns.
FIO_JOBS = {"rand-read": "randread --bs=4k", "rand-write": "randwrite --bs=4k",
            "seq-write": "write --bs=1m"}


def trial_of(rig: Rig, device: str, options: str, program: Program, inputs: Path) -> Json:
    with rig.mounted(rig.scratch / f"{program.name} {device}", options) as mount:
        directory = mount.path / "plain"
        subprocess.run(["sh", "-c", f"INPUTS={inputs}; {program.preparation}"], cwd=directory,
                       stdout=subprocess.DEVNULL, check=True)
        mount.control(f"device {'none' if device == 'tmpfs' else device}")
        with in_background(f"INPUTS={inputs}; {program.command}", directory):
            time.sleep(0.6)
            return rig.measfs("trial", mount.path, "--seconds", SECONDS, "--json")["comparisons"][0]


def trials(rig: Rig) -> None:
    def row(device: str, name: str, tried: Json, twin: Json) -> list[object]:
        errors.append(100 * abs(tried["cost"] - twin["cost"]))
        return [name, device, answer_in_percent(tried), f"{100 * tried['modelled_cost']:.1f}",
                answer_in_percent(twin), f"{errors[-1]:.1f}"]

    inputs = prepare_inputs(rig.scratch)
    errors: list[float] = []
    rows = []
    for device in ("tmpfs", "nvme", "hdd"):
        for workload, pattern in FIO_JOBS.items():
            job = "fio --name=job --size=64m --fallocate=none"
            program = Program(workload, f"{job} --rw={pattern} --direct=1 --norandommap "
                              "--time_based --runtime=60", f"{job} --rw=write --bs=1m")
            rows.append(row(device, f"fio, {workload}",
                            trial_of(rig, device, DIRECT, program, inputs),
                            cost_of(rig, rig.scratch, device, "--workload", workload, "--seconds",
                                    SECONDS)))
        for program in (sqlite("wal"), UNTAR):
            rows.append(row(device, program.name,
                            trial_of(rig, device, "cache=auto", program, inputs),
                            cost_of(rig, rig.scratch, device, "--seconds", SECONDS,
                                    *program.flags(inputs))))
    print_table(["work", "device", "`trial`, %", "of that modelled", "twin, %", "error"], rows)
    print(f"\nThe median error is {statistics.median(errors):.1f} points, and the worst "
          f"{max(errors):.1f}.")
