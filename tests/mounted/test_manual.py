"""The manual, the help and the completion know every command and option."""
import os
import re

import pytest

import harness
import pages
from harness import BUILD, PROJECT, measfs, mount_measfs, run

pytestmark = pytest.mark.heavy

PAGES = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]


def man_page(name):
    result = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=500n",
                 BUILD / "packaging" / name)
    assert result.stderr == ""
    return result.stdout


def usage_table(heading):
    """What stands in code font in the first column, row by row."""
    table = (PROJECT / "docs/commands.md").read_text().split(f"\n| {heading} |")[1].split("\n\n")[0]
    return [re.findall(r"`(.*?)`", row.split("|")[1]) for row in table.splitlines()[2:]]


def documented_options():
    """Those of measfs itself, and the usual ones, of which the last two rows are a sample."""
    rows = [[word if "=" in word or "=" not in row[0] else f"{row[0].split('=')[0]}={word}"
             for word in row] for row in usage_table("option")]
    return set().union(*rows[:-2]), set().union(*rows[-2:])


def options_in_help():
    """Each choice on its own, as in cache=none."""
    section = mount_measfs("--help").stdout.split("\nOptions")[1].split("\n\n")[0]
    for entry in re.findall(r"^  (\S+(?: \S+)*)", section, re.MULTILINE):
        for option in entry.removesuffix(", ...").split(", "):
            name, equals, values = option.partition("=")
            yield from (name + equals + value for value in values.split("|"))


def is_accepted(option):
    """A wrong option exits 1, before the missing source can make it 32."""
    name, equals, value = option.partition("=")
    if equals and not re.match("[a-z0-9]", value):
        value = {"max_read": "4096", "passcmd": "true"}.get(name, "4")
    result = mount_measfs("missing", "mnt", "-f", "-o", name + equals + value, check=False)
    return {1: False, 32: True}[result.returncode]


@pytest.mark.unmounted
def test_every_mount_option_is_explained_and_accepted(lab):
    own, usual = documented_options()
    in_help, page = set(options_in_help()), man_page("mount.measfs.8")
    assert own <= in_help
    for option in in_help - own:
        assert re.sub("=.*", "=", option) in usual
    for option in in_help:
        assert re.search(r"[ |]" + re.escape(option).replace("=", r"=(\S+\|)?"), page), option
    assert [option for option in in_help | usual if not is_accepted(option)] == []
    assert not is_accepted("cash=none") and not is_accepted("cache=big")


def commands_in_help():
    return re.findall(r"^  (\w+(?: \w+)?)  ", measfs("--help").stdout, re.MULTILINE)


def flags_in_help(command):
    """Each with the name of its value, if it takes one."""
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+(?: [A-Z=]+\b)?)",
                          measfs(*command.split(), "--help").stdout, re.MULTILINE))


@pytest.mark.unmounted
def test_every_command_and_flag_is_explained(lab):
    commands, page = commands_in_help(), man_page("measfs.1")
    assert sorted(commands) == sorted(re.match(r"[a-z ]+", call)[0].strip()
                                      for row in usage_table("command") for call in row)
    for command in commands:
        section = page.split(f"measfs {command} [OPTION...]")[1].split("[OPTION...]")[0]
        assert [flag for flag in flags_in_help(command) if f" {flag}\n" not in section
                and f" {flag} " not in section] == [], command


@pytest.mark.unmounted
def test_a_command_takes_the_flags_in_its_help_and_no_others(lab):
    listed = {command: flags_in_help(command) for command in commands_in_help()}
    for command, flags in listed.items():
        taken = {flag for flag in set().union(*listed.values())
                 if measfs(*f"{command} {flag} -h".split(), check=False).returncode == 0}
        assert "--help" in flags and taken == flags, command


@pytest.mark.unmounted
def test_every_link_leads_to_a_page_and_its_heading(lab):
    def anchors(page):
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}

    links = {((page.parent / (path or page.name)).resolve(), anchor) for page in PAGES
             for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())}
    assert [(path.name, anchor) for path, anchor in links
            if not path.exists() or anchor and anchor not in anchors(path)] == []
    assert set(PAGES[1:]) <= {path for path, _ in links}


@pytest.mark.unmounted
@pytest.mark.parametrize("form, right, wrong", [
    ("The cost {}: it takes 3.4% (2.3 to 4.5)", "is hidden", "is not hidden"),
    ("The cost {}: it takes up to\n39% (36 to 42)", "is not hidden", "is hidden"),
    ("The cost {}: it takes 7.0% (5.0 to 9.0)", "is not fully hidden", "is not hidden"),
    ("The cost {}: it takes 14% (0 to 26)", "may or may not be hidden", "is not hidden"),
    ("The cost {}: it takes an estimated 12% (6 to 20)", "is not hidden", "is hidden"),
    ("read  MB/s  4.0% (3.0 to 5.0)  {}", "hidden", "exposed"),
    ("{} the throughput", "b is slower than a: it loses 9% (4 to 14) of",
     "There is no clear difference between a and b: b loses 9% (4 to 14) of"),
    ("b is faster than a: it has 1.10 {} times the throughput", "(1.02-1.18)", "(0.90-1.30)")])
def test_a_verdict_that_its_figures_contradict_would_be_caught(form, right, wrong):
    right, wrong = form.format(right), form.format(wrong)
    assert not pages.missing_parts(right, right)
    assert pages.missing_parts(right, wrong) and pages.missing_parts(wrong, right)


@pytest.mark.unmounted
@pytest.mark.parametrize("line, offers", [
    ("measfs st", "stats status"), ("measfs key ", "add remove list rotate"),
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
