"""The manual's commands work, and the manual, the help and the completion know every option."""
import json
import os
import re
import sys

import pytest

import harness
from harness import BUILD, PROJECT, measfs, mount_measfs, mounts_under, run

pytestmark = pytest.mark.heavy

# The pages' commands as they stand, but briefly, on scratch folders, and installing nowhere.
SHORTCUTS = """set -e -o pipefail
    brief=(--runs 2 --duration 0.05 --size 4m)
    measfs() {
        [[ $1 != bench ]] || set -- "$@" "${brief[@]}"
        command measfs "$@"
    }
    sudo() { (cd "$PROJECT" && DESTDIR=$SCRATCH/installed "$@" --no-rebuild); }
    ./dev() {
        case $1 in
        demo) "$PROJECT/dev" demo "${brief[@]}" ;;
        test) (cd "$PROJECT" && "$PYTHON" -m pytest -q --collect-only) ;;
        *) return 1 ;;
        esac
    }
"""


def follow(lab, page, places):
    """Runs the page's blocks of commands. What a command prints is fenced, and so left out."""
    text = re.sub(r"```.*?```", "", (PROJECT / page).read_text(), flags=re.DOTALL)
    script = "\n".join(re.findall(r"^    (.*)", text, re.MULTILINE))
    for place in places:
        script = re.sub(rf"(?<=[ =]){place}\b", str(lab.directory(place.split("/")[-1])), script)
    result = run("bash", "-c", SHORTCUTS + script, env={
        **os.environ, "PATH": f"{harness.programs}:{os.environ['PATH']}", "HOME": str(lab.path),
        "PROJECT": str(PROJECT), "SCRATCH": str(lab.path), "PYTHON": sys.executable})
    assert mounts_under(lab.path) == []
    return result.stdout


def test_the_readme(lab):
    output = follow(lab, "README.md", ["/data", "/mnt"])
    assert "attack at dawn" in output and "Encryption" in output
    assert list((lab.path / "installed").rglob("mount.measfs.8"))
    assert (lab.path / "results/report.html").exists()


def test_the_tutorial(lab):
    follow(lab, "docs/tutorial.md", ["/srv/hdd", "/srv/nvme"])
    results = json.loads((lab.path / "disks/results.json").read_text())
    assert {(cell["target"], cell["modelled"]) for cell in results["cells"]} == {
        ("slow", False), ("fast", False)}
    assert os.listdir("hdd") == os.listdir("nvme") == []


def man_page(name):
    result = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=500n",
                 BUILD / "packaging" / name)
    assert result.stderr == ""
    return result.stdout


def names_in(path, pattern):
    names = set(re.findall(pattern, (PROJECT / path).read_text()))
    assert len(names) > 10
    return names


@pytest.mark.unmounted
def test_every_mount_option_is_explained(lab):
    texts = [mount_measfs("--help").stdout, man_page("mount.measfs.8"),
             (PROJECT / "docs/usage.md").read_text()]
    for name in names_in("fs/mount/options.c", r'is_named\(option, "(\w+)"\)') - {"remount"}:
        assert all(re.search(rf"\b{name}\b", text) for text in texts), name


@pytest.mark.unmounted
def test_every_command_and_flag_is_explained(lab):
    commands = re.findall(r"^  (\w+(?: \w+)?)  ", measfs("--help").stdout, re.MULTILINE)
    page, flags = man_page("measfs.1"), set()
    for command in commands:
        section = page.split(f"measfs {command} [OPTION...]")[1].split("[OPTION...]")[0]
        for flag in re.findall(r"^ +(?:-\w, )?--([\w-]+)", measfs(*command.split(), "-h").stdout,
                               re.MULTILINE):
            assert f"--{flag}" in section
            flags.add(flag)
    assert len(commands) == len(names_in("cli/main.c", r"&(\w+)_command"))
    assert flags == names_in("cli/common/arguments.c", r'\] = {"([\w-]+)"')


@pytest.mark.unmounted
def test_every_link_leads_to_a_page(lab):
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]
    links = {(page.parent / link).resolve() for page in pages
             for link in re.findall(r"\]\(([^)#]+)", page.read_text())}
    assert all(link.exists() for link in links) and set(pages[1:]) <= links


@pytest.mark.unmounted
@pytest.mark.parametrize("line, offers", [
    ("measfs st", "stats status"), ("measfs key ", "add remove list"),
    ("measfs key add --new-p", "--new-passfile --new-passcmd"),
    ("measfs run /mnt --o", "--options --out"),
    ("measfs whatif --device s", "sata-ssd"), ("measfs stats ", ""),
    ("mount.measfs a b -o ro,cac", "ro,cache=auto ro,cache=none ro,cache=writeback"),
    ("mount.measfs a b -o ro,cache=w", "writeback"), ("mount.measfs a b -o keyf", "keyfile=")])
def test_completion(lab, line, offers):
    script = f"""source {PROJECT}/packaging/completion.bash
        COMP_LINE=$0 COMP_POINT=${{#0}} COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | awk '{{ print $(NF - 1) }}') "$1" "${{@: -1}}" "${{@: -2:1}}"
        echo "${{COMPREPLY[*]}}" """
    result = run("bash", "-c", script, line, *re.split("[ =]", line),
                 env={"PATH": f"{harness.programs}:{os.environ['PATH']}"})
    assert result.stdout == offers + "\n"
