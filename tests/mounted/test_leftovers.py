"""What a measurement of schemes leaves behind when it is interrupted or killed."""
import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import family_of, measfs, run, wait_until
from schemes import BRIEF, SCHEMES, as_uid, disk_with_fscrypt, keys_of, left_in_kernel, needs

pytestmark = pytest.mark.root

USER = 54302


def started(place, scheme, *arguments, **options):
    return subprocess.Popen(
        [harness.programs / "measfs", "cost", place, "--with", scheme, "--size", "1m", "--seconds",
         "20" if harness.IN_GUEST else "2", *arguments],
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
        **options)


def open_data_files(pid):
    return len(run("find", f"/proc/{pid}/fd", "-lname", "*/0.0", check=False).stdout.split())


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def run_again(place, **options):
    measfs("compare", f"--side=a={place}", f"--side=b={place}", "--workload=metadata", *BRIEF,
           **options)


def assert_gone(lab, place):
    wait_until(lambda: not left_in_kernel(lab, place) and not keys_of(USER), "the kernel's part")


@pytest.fixture
def place_and_options(lab, scheme):
    needs(scheme)
    if scheme == "fscrypt in place":
        return disk_with_fscrypt(lab, USER), as_uid(USER)
    return lab.source, {}


@pytest.mark.heavy
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("scheme", [*SCHEMES, "fscrypt in place"])
def test_a_kill_leaves_nothing_but_a_scratch_folder(lab, scheme, place_and_options, request):
    """It hits the process that was started, its whole group, or the one that does the work."""
    (place, options), moments = place_and_options, random.Random(scheme)
    for number in range(request.config.getoption("--kills")):
        with started(place, scheme.split()[0], "--workload", "rand-write,metadata",
                     *["--before", "true"] * (number % 2), **options) as process:
            wait_until(lambda: len(family_of(process.pid)) > 1, "the runner")
            time.sleep(moments.uniform(0, 8 if harness.IN_GUEST else 0.8))
            assert process.poll() is None
            kill([[process.pid], [-process.pid], family_of(process.pid)[1:2]][number % 3])
            assert process.communicate()[0] == ""
        assert_gone(lab, place)
        assert os.listdir(place) == []


@pytest.mark.parametrize("scheme", ["gcm", "fscrypt", "luks", "gocryptfs", "fscrypt in place"])
@pytest.mark.parametrize("has_hook", [False, True])
def test_the_next_run_clears_up_when_every_process_was_killed(lab, scheme, place_and_options,
                                                              has_hook):
    place, options = place_and_options
    with started(place, scheme.split()[0], "--workload", "rand-read", "--seconds", "600",
                 *["--before", "true"] * has_hook, **options) as process:
        wait_until(lambda: sum(map(open_data_files, family_of(process.pid)[1:2])) > 1, "the turns",
                   120)
        victims = family_of(process.pid)
        for pid in victims[:2]:
            os.kill(pid, signal.SIGSTOP)
        kill(victims[::-1])
        process.communicate()
    assert os.listdir(place) != []
    if not has_hook and not options:
        assert_gone(lab, place)
    run_again(place, **options)
    assert os.listdir(place) == []
    assert_gone(lab, place)


@pytest.mark.parametrize("victim, signal_number", [(0, signal.SIGINT), (0, signal.SIGKILL),
                                                   (1, signal.SIGKILL)])
def test_a_server_does_not_keep_its_disk(lab, victim, signal_number):
    with started("source", "fscrypt", "--start", f"setsid sleep 99 & echo $! >> {lab.path}/pids",
                 "--before", f"test $MEASFS_SIDE != fscrypt || touch {lab.path}/ready", "--seconds",
                 "600", "--workload", "rand-read") as process:
        wait_until(lambda: os.path.exists("ready"), "the turns")
        os.kill(family_of(process.pid)[victim], signal_number)
        assert ["interrupted", "signal Killed"][victim] in process.communicate()[1]
    assert not [pid for pid in Path("pids").read_text().split() if os.path.exists(f"/proc/{pid}")]
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_run_spares_folders_that_are_in_use_or_are_the_users(lab):
    kept = [lab.directory(f"source/measfs-bench-{name}") for name in ("result", "saved1", "empty1")]
    lab.file("source/measfs-bench-result/data", b"mine")
    lab.file("source/measfs-bench-saved1/measfs-bench-AbC123", b"")
    kept[0].chmod(0o700)
    os.symlink(lab.directory("other"), "source/measfs-bench-linked")
    lab.file("other/measfs-bench-linked", b"")
    before = run("find", "source", "other").stdout
    measfs("cost", "source", "--workload=rand-read", *BRIEF, "--prepare",
           f"mkdir {lab.path}/once || exit 0; {harness.programs}/measfs cost {lab.source} "
           f"--workload=metadata --seconds=0.05")
    assert run("find", "source", "other").stdout == before


@pytest.mark.parametrize("at", ["bound", "$PWD"])
@pytest.mark.parametrize("workload", ["metadata", "dd"])
def test_a_directory_that_a_hook_bound_into_the_folder_keeps_its_files(lab, at, workload):
    place = disk_with_fscrypt(lab, 0)
    data = lab.file(f"source/{lab.directory('source/real').name}/data", b"mine")
    for _ in range(2):
        measfs("cost", place, "--with=fscrypt", f"--workload={workload}", *BRIEF, "--start",
               f"mkdir bound && mount --bind {data.parent} {at}", check=False)
    assert os.listdir(place) != [] and data.read_bytes() == b"mine"


@pytest.mark.parametrize("scheme", ["gcm", "gocryptfs"])
def test_a_hook_that_mounts_over_a_schemes_folder_keeps_nothing_waiting(lab, scheme):
    with started("source", scheme, "--workload=metadata", "--seconds=600", "--start",
                 "test $MEASFS_SIDE = native || mount -t tmpfs none $PWD", "--before",
                 f"touch {lab.path}/ready; sleep 600") as process:
        wait_until(lambda: os.path.exists("ready"), "the turns")
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=45)[1]
    assert os.listdir(lab.source) == left_in_kernel(lab, lab.source) == []


def test_a_scratch_folder_that_has_to_stay_is_named(lab):
    result = measfs("cost", "source", "--workload=metadata", *BRIEF, "--start",
                    "test $MEASFS_SIDE != native || { mkdir m && mount -t tmpfs none m; }")
    assert os.listdir(lab.source) and all(
        f"{lab.source / name} is left" in result.stderr for name in os.listdir(lab.source))


@pytest.mark.parametrize("last", range(3))
def test_killing_a_models_daemon_last_hangs_nothing(lab, last):
    """It must not be the one that unmounts the image that it serves."""
    with subprocess.Popen(
            [harness.programs / "measfs", "bench", "--with=fscrypt,xts", "--device=nvme",
             "--scratch=source", "--workload=rand-write", "--size=1m", "--seconds=600"],
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: sum(map(open_data_files, family_of(process.pid)[1:2])) > 2, "the turns",
                   120)
        victims = family_of(process.pid)
        models = [pid for pid in victims
                  if b"threads=64" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        for pid in victims:
            os.kill(pid, signal.SIGSTOP)
        kill(pid for pid in victims if pid != models[last])
    kill([models[last]])
    run_again(lab.source)
    assert_gone(lab, lab.source)
    assert os.listdir(lab.source) == []
