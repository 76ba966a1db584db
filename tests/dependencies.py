"""Checks that each folder includes only what docs/architecture.md allows it."""
import re
import sys
from pathlib import Path

# Within fs/, a folder may use those before it.
FS_ORDER = ["device", "engine", "request", "backing", "keys", "format", "store", "inode",
            "options", "intake", "transport", "mount", "handshake", "control", "ops", "daemon"]
LIBRARIES = {"openssl/": "libcrypto", "fuse_": "libfuse", "liburing": "liburing",
             "jansson": "jansson", "bpf/": "libbpf", "curses": "ncurses"}
ALLOWED = {
    "base": {"jansson"},
    "prof": {"base", "jansson", "libbpf"},
    "crypto": {"base", "libcrypto", "jansson"},
    "fs": {"base", "prof", "crypto", "libfuse", "liburing"},
    "workloads": {"base", "prof", "jansson", "liburing"},
    "cli": {"base", "prof", "crypto", "fs", "workloads", "jansson", "ncurses"},
}

# The offline commands link what lies below these, and no libfuse.
FIRST_WITH_FUSE = FS_ORDER.index("options")


def rank(path: Path) -> int:
    """-1 for a file directly in fs/."""
    return FS_ORDER.index(path.parts[1]) if len(path.parts) > 2 else -1


def is_allowed(path: Path, header: str) -> bool:
    room, top = path.parts[0], header.split("/")[0]
    used = next((name for prefix, name in LIBRARIES.items() if header.startswith(prefix)),
                top if top in ALLOWED or top in ("tests", "..") else None)
    if used == "fs" and room in ("fs", "cli"):
        return rank(Path(header)) <= (rank(path) if room == "fs" else FIRST_WITH_FUSE - 1)
    if used == "libfuse" and room == "fs":
        return rank(path) >= FIRST_WITH_FUSE
    return used in (None, room, *ALLOWED[room])


def violations(project: Path) -> list[str]:
    return [f"{path.relative_to(project)} must not include {header}"
            for room in ALLOWED for path in sorted((project / room).rglob("*.[ch]"))
            for header in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE)
            if not is_allowed(path.relative_to(project), header)]


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parent.parent)) or 0)
