"""What makes a figure that of a sustained load. "./dev validate sustained" checks the figures."""
import json
import mmap
import os
import re
import statistics
import sys
from pathlib import Path

import pytest

import harness
from harness import NOBODY, measfs, run
from made_up import made_up_cell, report, report_json, save, unwrapped
from schemes import as_uid

MIB = 1 << 20
TWO_SIDES = {"sides": ["a=x", "b=y"], "seconds": ["auto"]}


def compare(lab, *arguments):
    sides = [f"--side={name}={lab.directory(f'source/{name}')}" for name in "ab"]
    return measfs("compare", *sides, "--out=out", *arguments)


def saved_cells():
    return json.loads(Path("out/results.json").read_text())["cells"]


@pytest.mark.root
@pytest.mark.parametrize("megabytes, seconds", [(200, "0.05"), (100, "8")])
def test_with_too_little_time_or_room_the_answer_says_what_is_left_out(lab, megabytes, seconds):
    lab.filesystem("ext4", megabytes=megabytes)
    text = unwrapped(compare(lab, "--workload=seq-read", f"--seconds={seconds}").stdout)
    cell, _ = saved_cells()
    assert cell["parameters"]["size"] == 16 * MIB and cell["wanted_size"] >= 64 * MIB
    assert "room for as little as 16.0 MiB of data" in text and "those of a burst" in text


def test_only_the_workloads_that_lacked_data_are_called_a_burst(lab):
    save(lab, [made_up_cell(label, side, [100, 101, 99], wanted_size=wanted * MIB,
                            parameters={"size": 256 * MIB})
               for label, wanted in (("many", 512), ("one", 256)) for side in "ab"],
         plan=TWO_SIDES)
    assert ("For many, there was time or room for as little as 256 MiB of data at once, where a "
            "sustained load on this disk takes 512 MiB.") in unwrapped(report())


@pytest.mark.parametrize("in_memory", "ab")
def test_the_note_names_the_side_whose_data_stayed_in_memory(lab, in_memory):
    idle = {"disk": {"read_bytes": 0, "written_bytes": 0, "busy_s": 0}}
    save(lab, [made_up_cell("one", side, [100, 101, 99], effort=idle if side == in_memory else {})
               for side in "ab"], plan=TWO_SIDES)
    assert f"The data of {in_memory} never left memory, while" in unwrapped(report())


def test_each_side_in_memory_is_named_with_its_own_workloads(lab):
    idle = {"disk": {"read_bytes": 0, "written_bytes": 0, "busy_s": 0}}
    save(lab, [made_up_cell(label, side, [100, 101, 99], effort=idle if side == in_memory else {})
               for label, in_memory in (("one", "a"), ("many", "b")) for side in "ab"],
         plan=TWO_SIDES)
    text = unwrapped(report())
    assert "For one, the data of a never" in text and "For many, the data of b never" in text


@pytest.mark.heavy
@pytest.mark.parametrize("cache, is_touched", [("cold", True), ("warm", False)])
def test_memory_for_a_cold_load_is_touched_first_and_left_free(lab, cache, is_touched):
    status = lab.path / "status"
    compare(lab, "--workload=rand-read", "--threads=1", "--size=64m", "--seconds=0.1",
            f"--cache={cache}", f"--before=cat /proc/$PPID/status > {status}")
    peak, held = (1024 * int(re.search(rf"{key}:\s+(\d+)", status.read_text())[1])
                  for key in ("VmHWM", "RssAnon"))
    assert (peak >= 4 * 64 * MIB) == is_touched and held < 64 * MIB


@pytest.mark.heavy
def test_a_page_of_each_warm_block_is_pinned_in_a_pipe(lab):
    lab.file("look.py", b"""import fcntl, glob, os, struct, sys, termios
for link in glob.glob(f"/proc/{sys.argv[1]}/fd/*"):
    try:
        if os.readlink(link).startswith("pipe:"):
            pipe = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
            print(*struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))))
    except FileNotFoundError:
        pass""")
    compare(lab, "--workload=rand-read", "--threads=1", "--size=64m", "--seconds=0.1",
            "--cache=cold",
            f"--before={sys.executable} -IS {lab.path}/look.py $PPID > {lab.path}/in-pipes")
    pages = sum(map(int, (lab.path / "in-pipes").read_text().split())) // mmap.PAGESIZE
    assert pages >= 4 * 64 * MIB // (2 * MIB)


@pytest.mark.root
@pytest.mark.heavy
def test_the_pages_of_a_cold_turn_do_not_stay_in_a_cpus_free_list(lab):
    """With the feature encrypt, ext4 caches files in single pages."""
    lab.filesystem("ext4", megabytes=640, mkfs=["-Oencrypt", "-b4096"])
    compare(lab, "--workload=seq-read", "--size=192m", "--seconds=0.1",
            f"--before=cat /proc/zoneinfo > {lab.path}/zones")
    # Before Linux 6.7, a list has no high_min, and does not grow past its high.
    lists = re.findall(r"count: +(\d+)\s+high: +(\d+)\s+batch: +\d+(?:\s+high_min: +(\d+))?",
                       (lab.path / "zones").read_text())
    excess = max(int(count) - int(least or high) for count, high, least in lists)
    assert excess * mmap.PAGESIZE < 32 * MIB


@pytest.mark.root
@pytest.mark.parametrize("uid", [0, NOBODY])
def test_without_root_a_cold_stream_is_said_to_need_it(lab, uid):
    os.chown(lab.filesystem("ext4"), uid, uid)
    printed = measfs("cost", "source", "--with=gcm", "--workload=seq-read,rand-read", "--threads=1",
                     "--size=4m", "--seconds=0.05", **as_uid(uid)).stdout
    assert ("For seq-read, this ran without root" in unwrapped(printed)) == (uid != 0)


def test_a_size_that_measfs_chose_is_kept_when_the_experiment_resumes(lab):
    flags = ["--workload=rand-read", "--target=here=source", "--variant=native", "--runs=2",
             "--duration=0.01", "--out=out"]
    assert "burst" not in measfs("bench", *flags).stdout
    results = json.loads(Path("out/results.json").read_text())
    (cell,) = results["cells"]
    assert cell["parameters"]["size"] == cell["wanted_size"] >= 64 * MIB
    cell.update(runs=cell["runs"][:1], trials=cell["trials"][:1])
    cell["parameters"]["size"] = 3 * MIB
    lab.file("out/results.json", json.dumps({**results, "complete": False}).encode())
    measfs("bench", *flags)
    (cell,) = saved_cells()
    assert (len(cell["runs"]), cell["parameters"]["size"]) == (2, 3 * MIB)


@pytest.mark.root
def test_a_cold_reader_counts_neither_the_start_nor_the_end_of_its_file(lab):
    lab.filesystem("ext4")
    compare(lab, "--workload=seq-read", "--size=16m", "--seconds=1")
    for trial in (trial for cell in saved_cells() for trial in cell["trials"]):
        effort, counted = trial["effort"], trial["slices"]["batches"][0][0] * 1e6
        # Of 16 blocks, a pass reads 14 at most, and the first 4 unless its time is up sooner.
        assert 0 < counted <= effort["bytes"] - MIB * trial["slices"]["count"] + 1
        assert effort["disk"]["read_bytes"] >= effort["bytes"]
        assert trial["slices"]["brief"][0] > 0


@pytest.mark.root
def test_a_cold_reader_never_reaches_the_end_of_its_file(lab):
    """The last eighth is spoilt here, and a reader that met wrong data would fail."""
    lab.filesystem("ext4", megabytes=480)
    measfs("bench", "--target=a=source", "--variant=native", "--workload=seq-read", "--cache=cold",
           "--size=64m", "--runs=2", "--duration=0.5", "--out=out",
           "--prepare=dd if=/dev/zero of=0.0 bs=1M seek=56 count=8 conv=notrunc")
    (cell,) = saved_cells()
    assert sum(trial["effort"]["bytes"] for trial in cell["trials"]) > 64 * MIB


def test_a_direct_reader_goes_back_to_the_start_between_turns(lab):
    """Within a turn, the seek would be counted. Reaching the spoilt last quarter would fail."""
    measfs("bench", "--target=hdd", "--variant=plain", "--workload=seq-read", "--cache=direct",
           "--size=256m", "--runs=2", "--duration=4", "--out=out",
           "--prepare=dd if=/dev/zero of=0.0 bs=1M seek=192 count=64 conv=notrunc")
    (cell,) = saved_cells()
    assert max(trial["effort"]["bytes"] for trial in cell["trials"]) > 192 * MIB


@pytest.mark.root
@pytest.mark.parametrize("workload", ["seq-read", "seq-write"])
def test_a_cold_load_leaves_its_memory_to_the_next_side(lab, workload):
    lab.filesystem("ext4")
    compare(lab, f"--workload={workload}", "--size=16m", "--seconds=0.1",
            f"--before=fincore -nbo RES 0.0 >> {lab.path}/cached")
    cached = list(map(int, (lab.path / "cached").read_text().split()))
    # What was still being read ahead at the end of a turn may stay.
    assert len(cached) > 4 and statistics.median(cached) < 8 * MIB


def test_each_sequential_thread_wants_a_whole_file(lab):
    compare(lab, "--workload=seq-read,rand-read", "--threads=8", "--seconds=0.05")
    in_order, _, at_random, _ = saved_cells()
    assert in_order["wanted_size"] == min(at_random["wanted_size"] + 7 * 64 * MIB, 2048 * MIB)


@pytest.mark.parametrize("flags, labels", [
    ([], ["seq-read", "rand-read", "rand-read threads=MANY"]),
    (["--threads=1"], ["seq-read", "rand-read"]), (["--block-size=64k"], ["seq-read", "rand-read"]),
    (["--queue-depth=8"], ["seq-read", "rand-read"])])
def test_small_requests_get_one_caller_and_many(lab, flags, labels):
    many = min(max(32, 2 * len(os.sched_getaffinity(0))), 256)
    compare(lab, "--workload=seq-read,rand-read", "--size=4m", "--seconds=0.05", *flags)
    assert [(cell["label"], cell["parameters"]["threads"]) for cell in saved_cells()[::2]] == [
        (label.replace("MANY", str(many)), many if "MANY" in label else 1) for label in labels]


def test_workloads_share_their_files_and_the_readers_come_first(lab):
    compare(lab, "--workload=rand-write,seq-write,seq-read,webserver", "--threads=1", "--size=1m",
            "--seconds=0.05",
            f"--before=echo $PWD $MEASFS_SYNC:$MEASFS_BLOCK_SIZE >> {lab.path}/log")
    visits = {}
    for folder, load in map(str.split, Path("log").read_text().splitlines()):
        visits.setdefault(folder, {})[load] = None
    orders = {tuple(loads) for loads in visits.values()}
    whole = (f":{MIB}", f"end:{MIB}", "end:4096")
    assert {whole, (":16384",)} <= orders
    assert all(order == tuple(load for load in whole if load in order)
               for order in orders - {(":16384",)})


def noisy(speeds):
    return [speed * (1 + 0.002 * (run % 3)) for run, speed in enumerate(speeds)]


@pytest.mark.unmounted
@pytest.mark.parametrize("whole, brief, movement, ahead, words", [
    ([50] * 8, [50] * 8, None, None, None),
    ([50] * 8, [80] * 8, "length", 1 - 0.5 * (50 / 80) ** (1 / 3), "length of the test"),
    ([40] * 4 + [60] * 4, [40] * 4 + [60] * 4, "time", 0.4, "as the test went on")])
def test_a_cost_that_is_still_moving_gets_a_wider_interval(lab, whole, brief, movement, ahead,
                                                           words):
    save(lab, [made_up_cell("w", "a", [100] * 8), made_up_cell("w", "b", noisy(whole), brief)],
         plan=TWO_SIDES)
    (row,) = report_json()["comparisons"]
    assert (row["cost"], row["moves_with"]) == (pytest.approx(0.5, abs=0.01), movement)
    if movement:
        assert row["cost_ahead"] == pytest.approx(ahead, abs=0.01) and words in unwrapped(report())
        assert sorted([row["cost"], row["cost_ahead"], *row["ci95"]])[::3] == row["ci95"]
    else:
        assert row["ci95"][1] - row["ci95"][0] < 0.01 and "Note" not in report()


@pytest.mark.unmounted
@pytest.mark.parametrize("disturbed, is_in_text", [(10, True), (1, False)])
def test_disturbed_runs_are_counted_in_the_report(lab, disturbed, is_in_text):
    cells = [made_up_cell("w", side, noisy([100] * 30)) for side in "ab"]
    for trial in cells[0]["trials"][:disturbed]:
        trial["disturbed"] = ["a backup ran"]
    save(lab, cells, plan=TWO_SIDES)
    sentence = f"Other work disturbed {disturbed} of 30 runs, which are kept. In one, a backup ran."
    assert (sentence in unwrapped(report())) == is_in_text
    assert sentence in Path("report.html").read_text()


@pytest.mark.root
@pytest.mark.parametrize("has_own_clock", [True, False])
def test_interrupts_count_once_as_cpu_time(lab, has_own_clock):
    """Each run of the command adds 100 s of them to a stand-in for /proc/stat."""
    lab.file("stat", b"cpu  0 0 0 0 0 0 0 0\n")
    lab.file("kallsyms", b"0 T irqtime_account_irq\n" if has_own_clock else b"0 T other\n")
    lab.file("work.sh", f"set -- $(cat stat); echo cpu 0 0 0 0 0 0 "
                        f"$(($8 + {100 * os.sysconf('SC_CLK_TCK')})) 0 > stat".encode())
    run("unshare", "--mount", "sh", "-ec", f"""mount --bind stat /proc/stat
        mount --bind kallsyms /proc/kallsyms
        {harness.programs}/measfs compare --command='a=sh work.sh' --command='b=sh work.sh' \\
            --seconds=0.05 --out=out""")
    for cell in saved_cells():
        seconds = [trial["measures"]["cpu"] for trial in cell["trials"]]
        assert all((100 <= each < 110) if has_own_clock else each < 10 for each in seconds)


@pytest.mark.unmounted
def test_the_estimate_has_the_time_that_a_job_states(lab):
    lab.file("job", b"[a]\nsize=1m\ntime_based\nruntime=180\n[b]\nstonewall\nsize=1m\nruntime=1m\n")
    assert re.match(r"2 cells: 10 runs, an estimated 40 min\.", measfs(
        "bench", "--workload=fio=job", "--target=here=source", "--runs=5", "--dry-run").stdout)
    assert re.search(r"an estimated \d+ min", measfs(
        "bench", "--workload=seq-write", "--target=here=source", "--size=8g", "--seconds=1",
        "--dry-run").stdout)
    assert "only its first run will show" in measfs(
        "bench", "--workload=command=true", "--target=here=source", "--dry-run").stdout


@pytest.mark.unmounted
def test_a_long_wait_is_announced_after_the_first_turn(lab):
    """The second turn fails, so only the first can have shown it."""
    result = measfs("compare", "--command=a=mkdir once && sleep 2", "--seconds=0.05",
                    "--command=b=mkdir once && sleep 2", check=False)
    estimate = re.search(r"this will take an estimated (\d+) s", result.stderr)
    assert result.returncode == 1 and int(estimate[1]) >= 24
