"""Turns a page of the manual into a script, and compares what that prints with what the page shows.

An indented block is commands. In a fenced block of the language "console", a line that begins with
"$ " is a command, and the lines below it are its output, in which "..." stands for more.
"""
import re
from dataclasses import dataclass

SEPARATOR = "<end of a step>"
FAILED = "<failed>"

# What differs from run to run: paths, figures and their units, and the words that follow from them.
VARYING = [
    r"(?<=On this disk, )[\w ,]+? (costs least|are level).*?(?=of throughput)",
    r"(?<=workloads)[,;] (and|but|for) .*?\.(?= |$)",
    r"(?<![-\w])(gcm|xts|fscrypt|luks|gocryptfs)(?= -?\d)|(?<=\)) (least|level)\b",
    r", mostly for the [\w' /]+",
    r"\bis (not )?(fully )?hidden|may or may not be hidden",
    r"(The|CPU) [\w' ]+ sets? the pace[\w ,%]*\.",
    r"(?<=Next: ).*?(?=: measfs)|(?<=: measfs cost DIRECTORY)( --with all)?( -- COMMAND)?",
    r"(?<=in measfs), for [\w-]+",
    r"(?<=it takes )up to ",  # only if no other workload seems to cost more
    r": (faster|slower|no clear difference)",
    r", which describes none of them",
    r"(?<= s )\d+ [a-z_]+(?= /)",  # which operation was among the slowest
    r"\S*/\S*|\S*\d\S*|\b(ns|us|ms|s|min|B|KiB|MiB|GiB)\b",
    r"\b(hidden|exposed|partial|unclear|cipher|format|metadata)\b",
    r"[^\w\s]"]


@dataclass
class Step:
    command: str
    shown: str = ""


def steps_of(page):
    steps = []
    blocks = r"^```console\n(.*?)^```|^```.*?^```|(?<=\n\n)((?:    [^\n]*\n)+)"
    for console, indented in re.findall(blocks, page, re.MULTILINE | re.DOTALL):
        steps += [Step(*step) for step in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console,
                                                     re.MULTILINE)]
        if indented:
            steps.append(Step(re.sub(r"(?m)^    ", "", indented)))
    return steps


def script_of(steps):
    """For bash. Each step's output ends with SEPARATOR, and has FAILED if a command failed."""
    return f"exec 2>&1; set -o pipefail; trap 'echo \"{FAILED}\"' ERR\n" + "".join(
        f"{step.command}\necho '{SEPARATOR}'\n" for step in steps)


def shape(text):
    """The words that stay, with one # for whatever stands between them."""
    text = " ".join(text.split())
    for pattern in VARYING:
        text = re.sub(pattern, " # ", text)
    return re.sub(r"[\s#]*#[\s#]*", " # ", text).strip(" #")


def missing_parts(shown, printed):
    """A part is a row of a table, which may be ranked elsewhere, or a run of wrapped lines."""
    parts = re.findall(r"^\S.*  .*$|^ .*$|(?:^(?!.*  |\.\.\.).+\n?)+", shown, re.MULTILINE)
    return [part for part in parts if shape(part) not in shape(printed)]
