"""Turns a page of the manual into a script, and compares what that prints with what the page shows.

An indented block is commands. In a fenced block of the language "console", a line that begins with
"$ " is a command, and the lines below it are its output, in which "..." stands for more.

A verdict can differ from run to run, so it is not compared with the page's. Instead, each verdict,
shown or printed, has to follow from the figures beside it, by the rules that docs/cost.md gives.
"""
import re
from dataclasses import dataclass

SEPARATOR = "<end of a step>"
FAILED = "<failed>"

# What differs from run to run: paths, figures and their units, and the words that follow from them.
VARYING = [
    r"[\w-]+(, [\w-]+)*( and [\w-]+)? (is|are too close to rank as) the (?=cheapest way)",
    r"(?<=cheapest way to encrypt ).*?(?= loses)",
    r"(?<=For )[\w-]+( threads=\d+)?(?= at \d)|\bfor (gcm|xts|fscrypt|luks|gocryptfs)\b",
    r"You can use \w+ if you .*?\.",
    r"\bNext (is|are) .*?loses \S+ \(.*?\)",
    r"(?<![-\w])(gcm|xts|fscrypt|luks|gocryptfs)( in measfs)?(?= -?\d)",
    r"(There is no clear difference between \w+ and \w+|\w+ is (faster|slower) than \w+)[^:]*: "
    r"\w+ (has \S+ \S+ times|loses \S+ \(.*?\) of)(?= the throughput)",
    r"(That is the (largest clear loss|smallest gain)|No other loss is clear either)\.",
    r", mostly for the [\w' /]+",
    r"\bis (not )?(fully )?hidden|may or may not be hidden",
    r"(The|CPU) [\w' ]+ sets? the pace[\w ,%]*\.",
    r"(?<=Next: ).*?(?=: measfs)|(?<=: measfs cost DIRECTORY)( --with all)?( -- COMMAND)?",
    r"(?<=in measfs), for [\w-]+( threads=\d+)?",
    r"(?<=it takes )up to ",  # only if no other workload seems to cost more
    r", which describes none of them",
    r"(?<= s )\d+ [a-z_]+(?= /)",  # which operation was among the slowest
    r"\S*/\S*|\S*\d\S*|\b(ns|us|ms|s|min|B|KiB|MiB|GiB)\b",
    r"\b(hidden|exposed|partial|unclear|median|cipher|format|metadata)\b",
    r"[^\w\s]"]


FIGURES = r"(?P<cost>-?[\d.]+)% \((?P<low>-?[\d.]+) to (?P<high>-?[\d.]+)\)"
PHRASES = {"is hidden": "hidden", "is not fully hidden": "partial", "is not hidden": "exposed",
           "may or may not be hidden": "unclear"}
VERDICTS = [
    rf"(?P<verdict>{'|'.join(PHRASES)})(?=[:,]| on )[^%]*?(?P<estimate>estimated )?{FIGURES}",
    rf"{FIGURES} (?P<verdict>{'|'.join(PHRASES.values())})\b",
    rf"is (?P<verdict>slower) than [^:]*: it loses {FIGURES}",
    rf"(?P<verdict>no clear difference) between [^:]*: \S+ loses {FIGURES}"]
FASTER = r"is faster than [^:]*: it has [\d.]+ \((?P<low>[\d.]+)-"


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


def words_for(low, high):
    """The two words that fit a measured interval, in percent: for encryption, and for any side."""
    not_hidden = "unclear" if low < 5 else "partial" if low < 10 else "exposed"
    return {"hidden" if high < 5 else not_hidden,
            "slower" if low > 0 else "faster" if high < 0 else "no clear difference"}


def follows_from_its_figures(found):
    verdict = PHRASES.get(found["verdict"], found["verdict"])
    cost, low, high = (float(found[name]) for name in ("cost", "low", "high"))
    if found.groupdict().get("estimate"):
        return verdict == "unclear" or (verdict == "hidden") == (cost < 5)
    # An interval is rounded outwards, so each true end lies up to one last digit further in.
    inwards = 0.999 * (0.1 if "." in found["low"] else 1)
    return any(verdict in words_for(true_low, true_high) for true_low in (low, low + inwards)
               for true_high in (high, high - inwards))


def wrong_verdicts(text):
    text = " ".join(text.split())
    return [*(found[0] for pattern in VERDICTS for found in re.finditer(pattern, text)
              if not follows_from_its_figures(found)),
            *(found[0] for found in re.finditer(FASTER, text) if float(found["low"]) < 1)]


def missing_parts(shown, printed):
    """The parts of `shown` that were not printed, and the wrong verdicts of both.

    A part is a row of a table, which may be ranked elsewhere, or a run of wrapped lines.
    """
    parts = re.findall(r"^\S.*  .*$|^ .*$|(?:^(?!.*  |\.\.\.).+\n?)+", shown, re.MULTILINE)
    return [*(part for part in parts if shape(part) not in shape(printed)),
            *wrong_verdicts(shown), *wrong_verdicts(printed)]
