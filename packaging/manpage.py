"""Completes a man page with what a program's --help says, so that the two cannot disagree.

usage: manpage.py PROGRAM TEMPLATE OUTPUT
"""
import re
import subprocess
import sys
from pathlib import Path


def ask(program: Path, *words: str) -> str:
    return subprocess.check_output([program, *words], text=True)


def escaped(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def option_list(block: str) -> str:
    """An option is indented by up to 6 columns. Its meaning follows it, or is on the next line."""
    entries = re.findall(r"^ {2,6}(\S.*?)(?:(?: {2,}|\n {7,})(\S.*))?$", block, re.MULTILINE)
    return "".join(f".TP\n\\fB{escaped(option)}\\fR\n{escaped(meaning)}\n"
                   for option, meaning in entries)


def paragraph(block: str) -> str:
    lines = block.splitlines()
    if lines[0] == "Example:":
        example = "".join(escaped(line.strip()) + "\n" for line in lines[1:])
        return f".PP\nExample:\n.RS\n.nf\n{example}.fi\n.RE\n"
    prose = "".join(escaped(line) + "\n" for line in lines if not line.startswith(" "))
    return (f".PP\n{prose}" if prose else "") + option_list(block)


def body(help_text: str) -> str:
    return "".join(paragraph(block) for block in help_text.rstrip().split("\n\n")[1:])


def command_sections(program: Path) -> str:
    overview = ask(program, "--help").split("Example:")[0]
    texts = [ask(program, *name.split(), "--help")
             for name in re.findall(r"^  (\w+(?: \w+)?)  ", overview, re.MULTILINE)]
    return "".join(f'.SS "{escaped(text.splitlines()[0].removeprefix("usage: "))}"\n{body(text)}'
                   for text in texts)


def main() -> None:
    program, template, output = (Path(word).resolve() for word in sys.argv[1:])
    page = template.read_text().replace("@VERSION@", ask(program, "--version").split()[1])
    if "@COMMANDS@" in page:
        page = page.replace("@COMMANDS@\n", command_sections(program))
    output.write_text(page.replace("@HELP@\n", body(ask(program, "--help"))))


if __name__ == "__main__":
    main()
