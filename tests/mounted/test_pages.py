"""Every command in the README and the task pages runs, and prints what the page shows."""
import json
import os
import re
import sys

import pytest

import harness
import pages
from harness import PROJECT, mounts_under, needs_fuse_tracepoints, run
from schemes import has_device_mapper, left_in_kernel

PAGE_SECONDS = 1800 if harness.IN_GUEST else 600

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(PAGE_SECONDS + 60)]

PLACES = ["/data", "/mnt", "/backup", "/srv/old", "/srv/new", "/srv/hdd", "/srv/nvme",
          "/srv/scratch"]

# The commands run as they stand, but briefly, and install nothing.
SHORTCUTS = """
    brief=(--runs 2 --duration 0.05 --size 4m)
    measfs() {
        case $1 in
        bench) [[ $* == *--dry-run* ]] || set -- "$@" "${brief[@]}" ;;
        cost | compare)
            [[ $* != *--with* || $* =~ --(workload|rate|p99) ]] ||
                set -- "$@" --workload seq-read,rand-write
            set -- "$1" --seconds 0.05 --size 1m "${@:2}" ;;
        trial) set -- "$@" --seconds 0.5 ;;
        calibrate) set -- "$@" --step-ms 20 ;;
        top) (sleep 0.5; echo q) |
                TERM=xterm script -qec "stty rows 24 cols 80; measfs $*" /dev/null
            return ;;
        esac
        command measfs "$@"
    }
    sudo() {
        [[ $1 == meson ]] || { "$@"; return; }
        (cd "$PROJECT" && DESTDIR=$HOME/installed "$@" --no-rebuild)
    }
    ./dev() {
        case $1 in
        demo) "$PROJECT/dev" demo "${brief[@]}" ;;
        test) (cd "$PROJECT" && "$PYTHON" -m pytest -q --collect-only tests/test_unit.py) ;;
        *) return 1 ;;
        esac
    }
"""


def follow(lab, page, failing=(), shortened=()):
    """Only the commands that begin with one of `failing` may fail, and they must."""
    steps = pages.steps_of((PROJECT / page).read_text())
    script = pages.script_of(steps)
    for long, short in shortened:
        assert long in script
        script = script.replace(long, short)
    for place in PLACES:
        script = re.sub(rf"(?<=[ =]){place}\b", str(lab.directory(place.split("/")[-1])), script)
    outputs = run("bash", "-c", SHORTCUTS + script, env={
        **os.environ, "PATH": f"{harness.programs}:{os.environ['PATH']}", "HOME": str(lab.path),
        "PROJECT": str(PROJECT), "PYTHON": sys.executable},
        timeout=PAGE_SECONDS).stdout.split(pages.SEPARATOR)
    failed = [(step.command, printed) for step, printed in zip(steps, outputs)
              if pages.FAILED in printed]
    assert len(outputs) == len(steps) + 1
    assert [command for command, _ in failed] == list(failing), failed
    for step, printed in zip(steps, outputs):
        assert pages.missing_parts(step.shown, printed) == [], (step.command, printed)
    assert mounts_under(lab.path / "mnt") == []
    return "".join(outputs)


def test_the_readme(lab):
    assert "attack at dawn" in follow(lab, "README.md")
    assert list((lab.path / "installed").rglob("mount.measfs.8"))


@pytest.mark.parametrize("page", ["cost", "compare", "encrypt"])
def test_a_task(lab, page):
    follow(lab, f"docs/{page}.md")


@pytest.mark.root
def test_choosing_a_scheme(lab):
    tuning = "sudo measfs cost /data --with luks:tune --cache direct\n"
    follow(lab, "docs/choose.md", [] if has_device_mapper() else [tuning])
    assert os.listdir("data") == left_in_kernel(lab, lab.path / "data") == []


@pytest.mark.root
def test_finding_the_capacity_with_a_real_postgresql(lab, postgres):
    printed = follow(lab, "docs/capacity.md", shortened=[
        ("all --workload", "gcm --workload"), ("--p99 10ms", "--p99 1s")])
    assert re.search(r"(?m)^PostgreSQL.* transactions/s .*\n.*\n +gcm in measfs +[\d,.]+ ", printed)
    assert re.search(r"(?m)^Shop.* orders/s ", printed) and "writer's MB/s" in printed
    assert os.listdir("data") == left_in_kernel(lab, lab.path / "data") == []


@pytest.mark.root
def test_finding_why_a_program_is_slow(lab):
    needs_fuse_tracepoints()
    lab.filesystem("ext4", lab.directory("data"))
    follow(lab, "docs/slow.md")
    assert json.loads((lab.path / "requests.json").read_text())


def test_recovering(lab):
    follow(lab, "docs/recover.md", ["cat /mnt/table", "measfs fsck /data",
                                    "measfs cat /data table --salvage > ~/rescued",
                                    "measfs fsck /data --repair"])


def test_publishing(lab):
    follow(lab, "docs/publish.md")
    results = json.loads((lab.path / "results/results.json").read_text())
    assert {cell["target"] for cell in results["cells"]} == {"slow", "fast"}
    assert os.listdir("hdd") == os.listdir("nvme") == []


@pytest.mark.unmounted
def test_a_page_that_shows_other_columns_or_words_would_be_caught():
    printed = "It costs 3% (1 to 5) in all.\nname   unit  plain\nread   MB/s    100\n"
    assert not pages.missing_parts("It costs 40% (38 to\n42) in all.\n...\nread  MB/s  7", printed)
    assert len(pages.missing_parts("It saves 3% (1 to 5) in all.\nname  plain  unit", printed)) == 2
