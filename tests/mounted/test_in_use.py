"""A mount on its own source never has one program under it and another in it."""
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness
from harness import NOBODY, family_of, measfs, mount_measfs, mounts_under, run, wait_until

JOURNALS = ["delete", "wal"]
STRANGER = 12345

# Holds what its first argument opens, until its input ends.
HOLDER = """
import ctypes, fcntl, os, sys
def map_and_close(path):
    fd = os.open(path, os.O_RDWR)
    ctypes.CDLL(None).mmap(None, 4096, 3, 1, fd, 0)
    os.close(fd)
exec(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
"""


def identity(user):
    if user is None:
        return {}
    return {"user": user, "group": user, "extra_groups": [],
            "env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}}


def spawn(*command, user=None, **options):
    return subprocess.Popen([*map(str, command)], text=True, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **identity(user),
                            **options)


@contextlib.contextmanager
def holder(statement, *prefix, user=None):
    with spawn(*prefix, sys.executable, "-c", HOLDER, statement, user=user) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        yield process


def make_database(path, journal):
    run("sqlite3", path, f"pragma journal_mode={journal}; create table t(writer, filler)")
    return path


def insertion(name):
    return f"insert into t values('{name}', randomblob(3000));"


def assert_whole(database, **rows):
    assert run("sqlite3", database, "pragma integrity_check").stdout == "ok\n"
    counts = run("sqlite3", database, "select writer, count(*) from t group by 1").stdout
    assert sorted(counts.split()) == sorted(f"{name}|{count}" for name, count in rows.items())


class Writer:
    """SQLite's shell, which keeps the database open, and ends at its first error."""

    def __init__(self, database, name, **options):
        self.name = name
        self.process = spawn("sqlite3", "-bail", "-cmd", ".timeout 60000", database, **options)

    def __enter__(self):
        self.insert(1)
        return self

    def __exit__(self, *failure):
        errors = self.process.communicate(timeout=60)[1]
        assert (self.process.returncode, errors) == (0, "")

    def send(self, count):
        self.process.stdin.write(f"{insertion(self.name)}\n" * count + "select 'done';\n")
        self.process.stdin.flush()

    def finish(self):
        assert self.process.stdout.readline() == "done\n"

    def insert(self, count):
        self.send(count)
        self.finish()


def insert_together(count, *writers):
    for writer in writers:
        writer.send(count)
    for writer in writers:
        writer.finish()


@contextlib.contextmanager
def running(*flags, **options):
    """`measfs run` on the source, with a command that lasts until end_command()."""
    with spawn(harness.programs / "measfs", "run", "source", *(flags or ["--mount"]), "--", "sh",
               "-c", "echo started; read line", **options) as process:
        assert process.stdout.readline() == "started\n", process.stderr.read()
        yield process


def end_command(process):
    process.stdin.write("\n")
    process.stdin.flush()


def refusal(lab, *prefix, user=None):
    """What `run --mount` says, having run nothing and left no mount."""
    before = mounts_under(lab.path)
    result = run(*prefix, harness.programs / "measfs", "run", "source", "--options", "cache=auto",
                 "--", "echo", "ran", check=False, **identity(user))
    assert (result.returncode, result.stdout, mounts_under(lab.path)) == (1, "", before)
    return result.stderr


@pytest.fixture(params=[None, pytest.param(NOBODY, marks=pytest.mark.root)])
def user(request, lab):
    if request.param:
        os.chown(lab.source, NOBODY, NOBODY)
    return request.param


def test_run_mounts_nothing_unless_asked(lab):
    result = measfs("run", "source", "--", "touch", "source/ran", check=False)
    assert result.returncode == 1 and "--mount" in result.stderr
    assert list(lab.source.iterdir()) == []


@pytest.mark.parametrize("journal", JOURNALS)
def test_a_database_in_use_is_not_covered(lab, journal):
    database = make_database(lab.source / "db", journal)
    with Writer(database, "first") as first:
        first.send(200)
        result = measfs("run", "source", "--options", "cache=auto", "--", "sqlite3", "-cmd",
                        ".timeout 60000", database, insertion("second") * 200, check=False)
        first.finish()
    assert_whole(database, first=201)
    assert result.returncode == 1
    assert f"sqlite3 (process {first.process.pid}) has {database}" in result.stderr


@pytest.mark.parametrize("statement, words", [
    ("f = open('source/d/f')", "has {}/d/f open"),
    ("f = open('link', 'a')", "has {}/d/f open"),
    ("map_and_close('source/d/f')", "has {}/d/f mapped"),
    ("os.chdir('source')", "works in {}"),
    ("os.chdir('source/d')", "works in {}/d"),
    ("os.open('source/d', os.O_PATH)", "has {}/d open")])
def test_every_kind_of_use_is_named(lab, statement, words):
    (lab.source / "d").mkdir()
    os.link(lab.file("source/d/f", bytes(4096)), "link")
    with holder(statement) as process:
        assert f"(process {process.pid}) {words.format(lab.source)}\n" in refusal(lab)
    measfs("run", "--mount", "source", "true")


def test_the_callers_own_database_counts_too(lab):
    with harness.opened(lab.file("source/db", b"")):
        assert f"(process {os.getpid()}) has {lab.source}/db open" in refusal(lab)
    assert "has a lock on" in refusal(lab, "flock", "source/db")


def test_use_beside_the_directory_is_no_obstacle(lab):
    lab.file("source2", b"")
    (lab.source / "link").symlink_to("../source2")
    os.mkfifo(lab.source / "fifo")
    with holder("f = open('source2', 'r+'); fcntl.lockf(f, fcntl.LOCK_EX)"):
        assert measfs("run", "--mount", "source", "echo", "ran").stdout.startswith("ran\n")


@pytest.mark.root
@pytest.mark.parametrize("kind", ["tmpfs", "btrfs"])
def test_a_filesystem_below_is_checked_and_stays(lab, kind):
    below = lab.filesystem(kind, lab.directory("source/below"))
    (below / "f").write_text("text\n")
    with holder("map_and_close('source/below/f')") as process:
        assert f"(process {process.pid}) has {below}/f mapped" in refusal(lab)
    assert measfs("run", "--mount", "source", "cat", below / "f").stdout.startswith("text\n")
    assert mounts_under(lab.path) == [str(below)]


@pytest.mark.root
def test_use_in_and_from_outside_a_container_is_found(lab):
    lab.file("source/f", b"")
    with holder("os.system('mount --bind source mnt'); f = open('mnt/f')", "unshare", "--mount"):
        assert f") has {lab.source}/f open" in refusal(lab)
        assert f"another program has {lab.source}/f open" in refusal(
            lab, "unshare", "--pid", "--fork", "--mount-proc")


@pytest.mark.root
@pytest.mark.parametrize("owner, mode, statement, words", [
    (NOBODY, 0o644, "f = open('source/f')", "another program has"),
    (NOBODY, 0o666, "map_and_close('source/f')", "another program has"),
    (STRANGER, 0o600, "f = open('source/f'); fcntl.flock(f, fcntl.LOCK_SH)", "has a lock on"),
    (STRANGER, 0o644, "f = open('source/f'); fcntl.lockf(f, fcntl.LOCK_SH)", "has a lock on"),
    (STRANGER, 0o666, "f = open('source/f')", "only root can tell")])
def test_a_normal_user_finds_programs_that_proc_hides(lab, owner, mode, statement, words):
    os.chown(lab.source, NOBODY, NOBODY)
    os.chown(lab.file("source/f", bytes(4096)), owner, owner)
    os.chmod("source/f", mode)
    with holder(statement, user=STRANGER):
        assert words in refusal(lab, user=NOBODY)


def test_the_users_shell_may_stand_in_the_directory(lab, user):
    lab.file("source/script", f"""set -e
        (until [ -e log ]; do :; done
         {harness.programs}/measfs run --mount . --json --out report -- \\
            sh -c 'echo text >f; cat f' 2>errors <script) | cat | tee log
        cat errors f""".encode())
    os.chown("source/script", user or os.getuid(), -1)
    assert run("bash", "script", cwd=lab.source, **identity(user)).stdout == "text\ntext\n"
    assert json.loads((lab.source / "report").read_text())["ops"]["create"]["count"] == 1
    assert mounts_under(lab.path) == []


@pytest.mark.parametrize("options", ["cache=auto", "cache=none", "cache=writeback", "encrypt"])
def test_a_log_that_is_written_from_both_sides_is_whole_or_refused(lab, options):
    script = "exec 3>>source/log; for i in 1 2; do echo inside >&3; echo under; done"
    result = run("sh", "-c", f"{harness.programs}/measfs run source --options {options} "
                 f"--out report -- sh -c '{script}' >>source/log", check=False)
    is_safe = options in ("cache=auto", "cache=none")
    assert (result.returncode, "Send it elsewhere" in result.stderr) == (not is_safe, not is_safe)
    assert (lab.source / "log").read_text() == "inside\nunder\n" * 2 * is_safe


@pytest.mark.parametrize("pipe", ["|", "2>&1 |"])
def test_the_next_program_of_a_pipeline_may_write_in_the_mount(lab, pipe):
    run("sh", "-c", f"{harness.programs}/measfs run --mount source --out report -- "
        f"sh -c 'echo first; until [ -e source/partaa ]; do sleep 0.01; done' {pipe} "
        "{ read line; cat >source/partaa; }", timeout=30)
    assert mounts_under(lab.path) == [] and (lab.source / "partaa").exists()


def test_a_pipeline_hears_of_a_failure_that_comes_while_run_waits_for_another_program(lab):
    command = [harness.programs / "measfs", "run", "--mount", "source", "--", "sh", "-c",
               "echo started; read _"]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        assert "started\n" in process.stdout
        with holder("os.chdir('source')"):
            process.stdin.close()
            assert any("waiting to unmount" in line for line in process.stdout)
            time.sleep(1)  # several of its pauses
            _run, _keeper, daemon = family_of(process.pid)
            os.kill(daemon, signal.SIGKILL)
            assert "ended with an error" in process.stdout.read()
    assert process.returncode == 1


def test_a_mount_waits_for_the_daemon_before_it(lab):
    earlier = lab.mount(at=lab.source)
    earlier.process.send_signal(signal.SIGSTOP)
    run("fusermount3", "-uz", lab.source)
    with spawn("sh", "-c", f"sleep 0.5; kill -CONT {earlier.process.pid}"):
        mount_measfs(lab.source, lab.source)
    earlier.reap(0)
    assert mounts_under(lab.path) == [str(lab.source)]
    run(harness.programs / "umount.measfs", lab.source)


@pytest.mark.parametrize("journal", JOURNALS)
def test_sqlite_from_the_shell_under_the_mount_meets_the_others(lab, journal, monkeypatch):
    database = make_database(lab.source / "db", journal)
    monkeypatch.chdir(lab.source)
    with running(cwd=lab.path) as process:
        with Writer("db", "under") as under, Writer(database, "inside") as inside:
            insert_together(50, under, inside)
        process.communicate("\n", timeout=60)
    assert process.returncode == 0
    assert_whole(database, under=51, inside=51)


@pytest.mark.parametrize("journal", JOURNALS)
def test_the_mount_outlasts_the_writers_that_came_meanwhile(lab, journal, options):
    if journal == "wal" and "cache=none" in options and not harness.MAPS_WITHOUT_CACHE:
        pytest.skip("this kernel has no shared maps without its cache")
    database = lab.source / "db"
    with running("--options", options) as process:
        make_database(database, journal)
        with Writer(database, "first") as first:
            end_command(process)
            assert f"sqlite3 (process {first.process.pid})" in process.stderr.readline()
            with Writer(database, "second") as second:
                insert_together(50, first, second)
        process.communicate(timeout=60)
    assert process.returncode == 0 and mounts_under(lab.path) == []
    assert_whole(lab.mount(options) / "db" if "encrypt" in options else database,
                 first=51, second=51)


@pytest.mark.parametrize("number, is_waiting", [
    (signal.SIGINT, True), (signal.SIGHUP, True), (signal.SIGKILL, True),
    (signal.SIGTERM, False), (signal.SIGKILL, False)])
def test_the_mount_outlasts_run_itself(lab, user, number, is_waiting):
    database = make_database(lab.source / "db", "wal")
    os.chown(database, user or os.getuid(), -1)
    with running(start_new_session=True, user=user) as process, \
            Writer(database, "first", user=user) as first:
        if is_waiting:
            end_command(process)
            assert "waiting to unmount" in process.stderr.readline()
        os.killpg(process.pid, number)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode and (number == signal.SIGKILL or "end by itself" in errors)
        assert mounts_under(lab.path) == [str(lab.source)]
        with Writer(database, "second", user=user) as second:
            insert_together(50, first, second)
    wait_until(lambda: not mounts_under(lab.path), "the unmount")
    assert_whole(database, first=51, second=51)


def test_a_child_that_the_command_leaves_behind_can_finish(lab, user):
    script = "exec 3>source/f 4<&0; { read line <&4; echo late >&3; } &"
    with spawn(harness.programs / "measfs", "run", "source", "--options", "cache=writeback", "--",
               "sh", "-c", script, user=user) as process:
        assert ": sh (process " in process.stderr.readline()
        process.communicate("\n", timeout=60)
    assert process.returncode == 0 and (lab.source / "f").read_text() == "late\n"


@pytest.mark.root
def test_other_users_go_on_working_in_roots_mount(lab):
    database = make_database(lab.source / "db", "wal")
    for path in (lab.source, database):
        os.chown(path, NOBODY, NOBODY)
    with running() as process:
        with Writer(database, "service", user=NOBODY) as service:
            service.insert(20)
        process.communicate("\n", timeout=60)
    assert_whole(database, service=21)


@pytest.mark.root
def test_a_filesystem_that_is_mounted_meanwhile_is_not_detached(lab):
    with running() as process:
        inner = lab.filesystem("tmpfs", lab.directory("source/inner"))
        (inner / "f").write_text("text")
        end_command(process)
        assert "another mount" in process.stderr.readline() and (inner / "f").read_text() == "text"
        run("umount", inner)
        process.communicate(timeout=60)
    assert process.returncode == 0 and mounts_under(lab.path) == []


@pytest.mark.root
@pytest.mark.parametrize("is_covered", [False, True])
def test_after_a_killed_daemon_only_its_own_mount_is_taken_off(lab, is_covered):
    with running() as process:
        if is_covered:
            run("mount", "-t", "tmpfs", "mine", lab.source)
            (lab.source / "f").write_text("text")
        (daemon,) = (pid for pid in family_of(process.pid)
                     if Path(f"/proc/{pid}/comm").read_text() == "mount.measfs\n")
        os.kill(daemon, signal.SIGKILL)
        end_command(process)
        process.communicate(timeout=60)
    if is_covered:
        assert (lab.source / "f").read_text() == "text"
        for _ in ("the user's", "the dead one"):
            run("umount", "-c", lab.source)
    assert mounts_under(lab.path) == []


@pytest.mark.parametrize("journal", JOURNALS)
@pytest.mark.parametrize("source, at", [
    ("source", "source"), ("source", "source/d"), ("source/d", "source")])
def test_the_daemon_covers_no_part_of_its_source_that_is_in_use(lab, source, at, journal):
    database = make_database(lab.directory("source/d") / "db", journal)
    with Writer(database, "first") as first:
        result = mount_measfs(source, at, check=False)
        assert result.returncode == 32 and mounts_under(lab.path) == []
        assert f"sqlite3 (process {first.process.pid}) has {database}" in result.stderr
        first.insert(20)
        lab.mount(at=lab.directory("source/unused")).unmount()
    assert_whole(database, first=21)
    lab.mount(source=lab.path / source, at=lab.path / at)


def test_the_daemon_tells_a_shell_that_it_leaves_under_the_mount(lab):
    assert 'cd "$PWD"' in mount_measfs(".", ".", cwd=lab.source).stderr
    assert mounts_under(lab.path) == [str(lab.source)]


def test_a_source_with_hidden_names_is_covered_only_when_unused(lab):
    key = lab.file("key", harness.data(32))
    measfs("init", "source", "--hide-names", "--keyfile", key)
    command = ["run", "source", "--options", f"keyfile={key}", "--", "sqlite3", "source/db"]
    measfs(*command, "pragma journal_mode=wal; create table t(writer, filler)")
    stored = max(filter(Path.is_file, lab.source.iterdir()), key=os.path.getsize)
    with holder(f"f = open('{stored}')"):
        assert f"has {stored} open" in measfs(*command, insertion("refused"), check=False).stderr
    measfs(*command, insertion("second"))
    assert_whole(lab.mount(f"keyfile={key}") / "db", second=1)


@pytest.mark.root
def test_a_program_that_slips_in_before_the_mount_is_found_and_disturbs_nobody(lab):
    """The first check is held up at a stopped mount, after it has read /proc."""
    lab.file("source/f", b"")
    gate = lab.mount(source=lab.directory("other"), at=lab.directory("source/gate"))
    run("mount", "-t", "fusectl", "none", lab.directory("fusectl"))
    waiting = Path("fusectl", str(os.minor(gate.path.stat().st_dev)), "waiting")
    wait_until(lambda: waiting.read_text() == "0\n", "an idle gate")
    gate.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, gate.process.pid, os.WSTOPPED)
    with spawn(harness.programs / "mount.measfs", "source", "source") as daemon:
        try:
            wait_until(lambda: waiting.read_text() != "0\n", "the first check")
            with holder(f"""
import select
os.chdir('source')
print('ready', flush=True)
while not select.select([0], [], [], 0)[0]:
    os.stat('{lab.source}/f')""") as latecomer:
                gate.process.send_signal(signal.SIGCONT)
                errors = daemon.communicate(timeout=60)[1]
                assert latecomer.communicate(timeout=60)[1] == ""
        finally:
            gate.process.send_signal(signal.SIGCONT)
    assert daemon.returncode == 32 and f"(process {latecomer.pid}) works in" in errors
    assert str(lab.source) not in mounts_under(lab.path)
