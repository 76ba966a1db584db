"""The processes of a measurement: hooks, servers, what they leave running, and a stall."""
import json
import os
import signal
import subprocess
import time

import pytest

import harness
from harness import NOBODY, measfs, mounts_under, wait_until

BRIEF = ["--seconds", "0.05"]
WORK = ["--", "sh", "-c", "echo x > f"]


def noting(lab, *hooks):
    return [f"--{hook}=echo {hook} $MEASFS_SIDE $MEASFS_THREADS $PWD >> {lab.path}/log"
            for hook in hooks]


def log_of(lab):
    return [line.split() for line in (lab.path / "log").read_text().splitlines()]


def assert_each_start_had_its_stop(lab):
    started, stopped = (sorted(line[1:] for line in log_of(lab) if line[0] == hook)
                        for hook in ("start", "stop"))
    assert started == stopped != []
    assert os.listdir(lab.source) == [] and mounts_under(lab.path) == []


def started(*arguments):
    return subprocess.Popen([harness.programs / "measfs", *arguments], stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True)


def test_a_server_lives_in_each_folder_with_the_swept_values(lab):
    found = json.loads(measfs("cost", "source", *BRIEF, "--json", "--threads", "1,8",
                              *noting(lab, "prepare", "start", "before", "stop"), *WORK).stdout)
    assert [row["label"] for row in found["comparisons"][::2]] == [
        "command threads=1", "command threads=8"]
    lives = {}
    for hook, *who in log_of(lab):
        lives.setdefault(tuple(who), []).append(hook)
    assert {who[:2] for who in lives} == {(side, threads) for threads in "18"
                                          for side in ("native", "plain", "encrypted")}
    assert len(lives) == 3 * sum(row["layouts"] for row in found["comparisons"][::2])
    for life in lives.values():
        assert life == ["prepare", "start", *["before"] * (len(life) - 3), "stop"]


@pytest.mark.parametrize("arguments, cause", [
    (["--", "sh", "-c", "seq 9; echo why >&2; exit 7"],
     "its program failed with status 7, after these last lines: 6 | 7 | 8 | 9 | why"),
    (["--before", "kill -9 $$", *WORK], "--before: its program failed with status 137, which")])
def test_a_failure_gives_its_status_and_last_lines_and_stops_the_servers(lab, arguments, cause):
    result = measfs("cost", "source", *noting(lab, "start", "stop"), *arguments, check=False)
    assert result.returncode == 1 and cause in result.stderr
    assert_each_start_had_its_stop(lab)


def test_a_start_that_fails_gets_its_stop_and_the_first_error_is_told(lab):
    start, stop = noting(lab, "start", "stop")
    result = measfs("cost", "source", f"{start}; exit 5", f"{stop}; exit 6", *WORK, check=False)
    assert "--start: its program failed with status 5" in result.stderr and len(log_of(lab)) == 2
    assert_each_start_had_its_stop(lab)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}")


def test_ctrl_c_stops_the_servers_and_ends_workers_in_sessions_of_their_own(lab):
    workers = f"setsid sh -c 'trap \"\" TERM; echo $$ > {lab.path}/pid; exec sleep 99' & wait"
    with started("cost", "source", *noting(lab, "start", "stop"), "--", "sh", "-c",
                 workers) as process:
        wait_until(lambda: os.path.exists("pid") and os.path.getsize("pid"), "the worker")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGHUP)
        assert "interrupted" in process.communicate()[1]
    assert not is_running(int((lab.path / "pid").read_text()))
    assert_each_start_had_its_stop(lab)


@pytest.mark.parametrize("command", ["cost", "compare"])
def test_what_a_hook_leaves_running_lasts_through_the_turns_and_is_then_ended(lab, command):
    places = ["source"] if command == "cost" else [f"--side={name}={lab.directory(name)}"
                                                   for name in "ab"]
    measfs(command, *places, *BRIEF, "--prepare", f"setsid sleep 99 & echo $! | tee pid >> "
           f"{lab.path}/pids", "--", "sh", "-c", "kill -0 $(cat pid)")
    assert not any(map(is_running, (lab.path / "pids").read_text().split()))
    assert mounts_under(lab.path) == []


@pytest.mark.unmounted
def test_a_process_that_measfs_only_inherited_is_left_alone(lab):
    harness.run("sh", "-c", "(sleep 99 >/dev/null 2>&1 & echo $! > pid; sleep 0.2) & "
                "exec $0 compare --command=a=true --command=b=true --seconds 1",
                harness.programs / "measfs")
    os.kill(int((lab.path / "pid").read_text()), signal.SIGKILL)


def test_the_daemon_of_another_mount_counts_in_the_cpu_time(lab):
    mount = lab.mount("encrypt")
    clock = ~mount.process.pid << 3 | 2  # as clock_getcpuclockid(3) has it
    before = time.clock_gettime(clock)
    measfs("bench", f"--side=a={lab.directory('a')}", f"--side=b={mount.path}", "--runs", 2,
           "--out", "out", "--workload", "command=dd if=/dev/zero of=f bs=1M count=64")
    cell = json.loads((lab.path / "out/results.json").read_text())["cells"][1]
    assert sum(trial["measures"]["cpu"] for trial in cell["trials"]) > 0.8 * (
        time.clock_gettime(clock) - before)


@pytest.mark.unmounted
def test_a_stop_can_wait_until_its_server_is_gone(lab):
    measfs("compare", "--command=a=kill -0 $(cat a)", "--command=b=kill -0 $(cat b)", *BRIEF,
           "--start", "sleep 99 & echo $! > $MEASFS_SIDE", "--stop",
           "kill $(cat $MEASFS_SIDE); while kill -0 $(cat $MEASFS_SIDE); do sleep 0.01; done")
    assert not is_running((lab.path / "a").read_text().strip())


@pytest.mark.root
def test_a_servers_own_user_can_enter_its_folder_but_not_read_the_key(lab):
    os.chmod(lab.path, 0o755)
    measfs("cost", "source", *BRIEF, "--prepare", f"install -d -o {NOBODY} data", "--", "setpriv",
           "--reuid", NOBODY, "sh", "-c", "echo x > $PWD/data/f && ! cat ../key", umask=0o077)
    assert os.listdir(lab.source) == []


@pytest.mark.unmounted
def test_a_servers_cpu_time_is_charged_to_the_turn_that_asked_for_it(lab):
    """Each request makes a server count. The client does nothing but wait for the answer."""
    lab.file("server.sh", b"while read n < $MEASFS_SIDE.in; do i=0\n"
                          b"while test $((i += 1)) -lt $n; do :; done\n"
                          b"echo > $MEASFS_SIDE.out; done")
    ask = "> $MEASFS_SIDE.in; read n < $MEASFS_SIDE.out"
    (row,) = json.loads(measfs(
        "compare", "--json", f"--command=a=echo 1 {ask}", f"--command=b=echo 100000 {ask}", *BRIEF,
        "--prepare", "mkfifo $MEASFS_SIDE.in $MEASFS_SIDE.out", "--start",
        "sh server.sh &").stdout)["comparisons"]
    assert row["cpu"]["ratio"] > 2


@pytest.mark.unmounted
def test_rounds_that_met_a_stall_are_repeated_and_it_is_named(lab):
    stop = "test $(echo >> count; wc -l < count) != 5 || { kill -STOP $PPID; touch stopped; }"
    with started("compare", f"--command=a={stop}", "--command=b=true", *BRIEF, "--out",
                 "out") as process:
        wait_until(lambda: os.path.exists("stopped"), "the stop")
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        text, errors = process.communicate()
    results = json.loads((lab.path / "out/results.json").read_text())
    assert process.returncode == 0 and "stalled" in errors and "was stalled for" in text
    assert results["stalls"]["count"] >= 1 and results["stalls"]["seconds"] >= 1.4
    assert max(trial["seconds"] for trial in results["cells"][0]["trials"]) < 1.4
