"""Benchmarks that check measfs bench and measfs replay themselves."""
import json
import shutil
import statistics
import subprocess

from rig import Json, Rig, fio, print_table, run


def bench(rig: Rig, *flags: object) -> Json:
    out = rig.scratch / "results"
    shutil.rmtree(out, ignore_errors=True)
    command = [rig.build / "measfs", "bench", "--json", "--out", out, *map(str, flags)]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=1800))


def against_fio(rig: Rig) -> None:
    def row(workload: str, pattern: str, block: str, device: str) -> list[object]:
        ratios = []
        for _ in range(3):
            (cell,) = bench(rig, "--workload", workload, "--target", device, "--variant",
                            "encrypted",
                            "--runs", 2, "--duration", 0.5)["cells"]
            with rig.mounted(rig.scratch / "source", "cache=none,backing_direct") as mount:
                fio(mount.path / "encrypted", "write", "1m", size="64m")
                mount.control(f"device {device}")
                theirs = fio(mount.path / "encrypted", pattern, block, size="64m", direct=1,
                             time_based=1, runtime=1, norandommap=1,
                             end_fsync=int("write" in pattern))
            ratios.append(cell["mean"] / (theirs.iops
                                          if block == "4k" else theirs.bytes_per_s / 1e6))
        return [workload, device, f"{statistics.median(ratios) - 1:+.1%}"]

    jobs = [("seq-read", "read", "1m"), ("seq-write", "write", "1m"),
            ("rand-read", "randread", "4k"),
            ("rand-write", "randwrite", "4k")]
    print_table(["workload", "modelled device", "against fio"],
                (row(*job, device) for device in ("hdd", "sata-ssd") for job in jobs))


def significance(rig: Rig, trials: int = 100) -> None:
    """One experiment with a group for each trial; each is judged by its own, uncorrected test."""
    place = rig.scratch / "place"
    place.mkdir()
    targets = [f"--target=trial-{trial}={place}" for trial in range(trials)]
    comparisons = bench(rig, "--workload", "rand-read", "--size", "1m", "--variant",
                        "plain,control",
                        "--runs", 5, "--duration", 0.04, *targets)["comparisons"]
    alone = sum(each["p"] < 0.05 for each in comparisons)
    corrected = sum(each["significant"] for each in comparisons)
    print(f"\nAgainst itself: p < 0.05 in {alone} of {len(comparisons)}, corrected in {corrected}.")
    slowed = "command=if [ $MEASFS_VARIANT = control ]; then sleep 0.222; else sleep 0.2; fi"
    (found,) = bench(rig, "--workload", slowed, targets[0], "--variant",
                     "plain,control")["comparisons"]
    print(f"10% slower: cost {found['cost']:.1%}, significant: {found['significant']}.")


def long_trace(rig: Rig, lines: int = 10_000_000) -> None:
    trace = rig.scratch / "long.trace"
    with open(trace, "w") as out:
        out.write("measfs trace 1\n")
        for i in range(lines):
            action = "read" if i % 3 else "write"
            out.write(f"{i} 1 {action} /d/{i // 10_000} {i % 100 * 512} 512\n")
    peak = rig.scratch / "peak"
    played = json.loads(run("time", "-f", "%M", "-o", peak, rig.build / "measfs", "replay",
                            "--json",
                            trace, rig.scratch / "played"))
    print(f"\n{sum(played['operations'].values()):,} operations replayed in "
          f"{int(peak.read_text()) / 1024:.1f} MiB.")


def experiments(rig: Rig) -> None:
    with rig.throttled_loop() as loop:
        results = bench(rig, "hdd-vs-nvme", "--workload", "seq-read", "--target", f"loop={loop}",
                        "--target", f"tmpfs={rig.scratch}", "--duration", 1, "--runs", 8)
    print_table(["workload", "target", "cost", "95% interval", "significant", "predicted"],
                ([each["workload"], each["target"], f"{each['cost']:.1%}",
                  " to ".join(f"{end:.1%}" for end in each["ci95"]), each["significant"],
                  f"{each['predicted_cost']:.1%}"] for each in results["comparisons"]))
    against_fio(rig)
    significance(rig)
    long_trace(rig)
