"""Checks the layering that docs/architecture.md describes.

usage: dependencies.py BUILD

What a folder includes and names is read from the source. Cycles and variables are read from the
object files in BUILD, since a header that two files share would hide them.
"""
import graphlib
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

PROJECT = Path(__file__).resolve().parent.parent

# Within fs/, a folder may use those before it. The offline commands link none after "client".
STORAGE = ["device", "engine", "request", "backing", "keys", "format", "store", "names", "inode"]
FS_ORDER = [*STORAGE, "client", "options", "protocol", "intake", "transport", "trial", "observe",
            "mount", "control", "ops", "daemon"]

LIBRARIES = {"openssl/": "libcrypto", "fuse_": "libfuse", "liburing": "liburing",
             "jansson": "jansson", "bpf/": "libbpf", "curses": "ncurses",
             "unistr": "libunistring", "unictype": "libunistring", "uninorm": "libunistring",
             "intel-ipsec-mb": "libipsec-mb", "pcre2": "libpcre2", "libmount": "libmount"}
ALLOWED = {
    "base": {"jansson", "libunistring"},
    "prof": {"base", "jansson", "libbpf"},
    "crypto": {"base", "libcrypto", "libipsec-mb", "jansson"},
    "fs": {"base", "prof", "crypto", "libfuse", "liburing", "libmount"},
    "workloads": {"base", "prof", "jansson", "liburing", "libpcre2"},
    "cli": {"base", "prof", "crypto", "fs", "workloads", "jansson", "ncurses"},
}

IN_STORAGE = f"fs/({'|'.join(STORAGE)})/"

# In the files that match the first pattern, code that matches the second breaks the rule.
NAMING_RULES = [
    (IN_STORAGE, r"\b(PROF|TALLY)_\w+|\bprof_(?!ticks(_since)?\b|span\b)\w+|\bspan(\.|->)\w+",
     "storage code tells the account a purpose, and knows no layer"),
    (r"(?!crypto/|fs/format/)", r"\bHEADER_(NONE|GCM|XTS|VERBATIM)|[=!]= &\w+_format\b",
     "only a format's own file knows which format it is"),
    (r"fs/format/(?!(plain|gcm|xts|verbatim|content)[._])", r"\b(gcm|xts)_\w+|\bAES_\w+",
     "the code that formats share goes by their tables"),
    (r"(workloads/(?!json\.|plan/(draft|shipped)\.|results/(read|write|\w+_json)\."
     r"|load/fio_report)|cli/(bench|compare|cost|report|common/measure)\.)", r"\bjson_t\b",
     "experiments use JSON only where they read or write a file"),
    (r"workloads/(?!plan/)", r"\bdraft_(has|text|number|list|names|workloads)\(",
     "a plan is resolved once, and nothing else reads its draft"),
    (r"workloads/report/(text|markdown|html|document)\.c", r"\b(analysis|plan|comparison)\b",
     "a form of the report prints the document, and knows nothing of what was measured"),
    (IN_STORAGE, r"\bFUSE_\w+|(?<!<)\bfuse_\w+|\brehears",
     "storage code knows nothing of FUSE or trials"),
    (r"(?!fs/protocol/)", r"\bfuse_(?!in_header)\w+_in\b", "a request is decoded in one place"),
    (r"(?!base/process\.c)", r"\b(execv\w*|execl\w*|posix_spawnp?|popen|system)\(",
     "programs are started by base/process.c"),
]


def rank(path: Path) -> int:
    """-1 for a file directly in fs/."""
    return FS_ORDER.index(path.parts[1]) if len(path.parts) > 2 else -1


def may_include(path: Path, header: str) -> bool:
    room, top = path.parts[0], header.split("/")[0]
    used = next((name for prefix, name in LIBRARIES.items() if header.startswith(prefix)),
                top if top in ALLOWED or top in ("tests", "..") else None)
    if used == "fs" and room in ("fs", "cli"):
        return rank(Path(header)) <= (rank(path) if room == "fs" else len(STORAGE))
    if used == "fs" and path.parts[:2] == ("workloads", "trial"):
        return rank(Path(header)) in (-1, len(STORAGE))
    if used == "libfuse" and room == "fs":
        return rank(path) > len(STORAGE)
    if used == "jansson" and path.parts[:2] == ("fs", "client"):
        return True
    return used in (None, room, *ALLOWED[room])


def source_faults(path: Path, text: str) -> Iterator[str]:
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    for header in re.findall(r'^#include ["<](.*)[">]', code, re.MULTILINE):
        if not may_include(path, header):
            yield f"{path} must not include {header}"
    for place, pattern, rule in NAMING_RULES:
        if re.match(place, str(path)) and (found := re.search(pattern, code)):
            yield f"{path} has '{found[0]}', but {rule}"


def symbol_tables(build: Path) -> dict[str, list[tuple[str, str]]]:
    """The name and the section of each symbol, for each source file of the product."""
    tables = {}
    for step in json.loads((build / "compile_commands.json").read_text()):
        source = (build / step["file"]).resolve()
        if source.is_relative_to(PROJECT) and source.relative_to(PROJECT).parts[0] in ALLOWED:
            listing = subprocess.check_output(["nm", "-f", "sysv", build / step["output"]],
                                              text=True)
            rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]
            tables[str(source.relative_to(PROJECT))] = [
                (row[0] if row[2].isupper() else f"static {row[0]}", row[6])
                for row in rows if len(row) == 7]
    return tables


def object_faults(tables: dict[str, list[tuple[str, str]]]) -> Iterator[str]:
    homes = {name: path for path, table in tables.items() for name, section in table
             if section != "*UND*"}
    uses = {path: {homes[name] for name, section in table if section == "*UND*" and name in homes}
            for path, table in tables.items()}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        yield "these files depend on each other: " + ", ".join(cycle.args[1][1:])
    for path, table in tables.items():
        for name, section in table:
            if re.match(IN_STORAGE, path) and re.match(r"\.t?(bss|data)(?!\.rel\.ro)", section):
                yield f"{path} has the variable {name}, but storage code keeps no state of its own"


def faults(build: Path) -> Iterator[str]:
    for room in ALLOWED:
        for path in sorted((PROJECT / room).rglob("*.[ch]")):
            yield from source_faults(path.relative_to(PROJECT), path.read_text())
    yield from object_faults(symbol_tables(build))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
