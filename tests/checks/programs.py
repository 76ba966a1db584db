"""Real programs as workloads. Each can run again and again in the same directory."""
import random
import tarfile
from dataclasses import dataclass
from pathlib import Path

from rig import run

SOURCE_FILES = 150


@dataclass
class Program:
    name: str
    command: str  # for a shell, with $INPUTS set
    preparation: str = "true"

    def flags(self, inputs: Path) -> list[str]:
        """For measfs cost or measfs compare."""
        return ["--prepare", f"INPUTS={inputs}; {self.preparation}", "--", "sh", "-c",
                f"INPUTS={inputs}; {self.command}"]


def sqlite(journal: str) -> Program:
    return Program(f"SQLite, {journal}", "sqlite3 db < $INPUTS/commits.sql",
                   f"sqlite3 db 'pragma journal_mode={journal}' '.read '$INPUTS/table.sql")


UNTAR = Program("untar", "rm -rf tree && tar xf $INPUTS/tree.tar")
CLONE = Program("git clone", "rm -rf clone && git clone -q --no-hardlinks $INPUTS/tree clone")
COPY = Program("cp", "cp $INPUTS/tree.tar copy.tar && cmp copy.tar $INPUTS/tree.tar")
COMPILE = Program("gcc", "gcc -O2 -c tree/0/[0-2].c", "tar xf $INPUTS/tree.tar")
DEBUG_COMPILE = Program("gcc -g", "for f in tree/1/[3-6].c; do gcc -g -c $f; done",
                        "tar xf $INPUTS/tree.tar")

# By the sets of check_estimates.py.
PROGRAMS = {"tuning": [sqlite("truncate"), UNTAR, COMPILE], "ranges": [sqlite("delete"), COPY],
            "fresh": [sqlite("wal"), CLONE, DEBUG_COMPILE]}


def prepare_inputs(scratch: Path) -> Path:
    inputs, chance = scratch / "inputs", random.Random(1)
    for number in range(SOURCE_FILES):
        path = inputs / "tree" / str(number // 30) / f"{number % 30}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#include <stdio.h>\n" + "".join(
            f'int f{i}(int n) {{ while (n % {chance.randrange(2, 999)}) n += printf("%d", n); '
            "return n; }\n" for i in range(chance.randrange(10, 120))))
    with tarfile.open(inputs / "tree.tar", "w") as archive:
        archive.add(inputs / "tree", "tree")
    for words in ("init -q", "add .", "-c user.name=measfs -c user.email=measfs commit -qm tree"):
        run("git", "-C", inputs / "tree", *words.split())
    (inputs / "table.sql").write_text(
        "create table t(k integer primary key, v); with recursive n(i) as (select 1 union all "
        "select i + 1 from n where i < 20000) insert into t select i, randomblob(200) from n;\n")
    (inputs / "commits.sql").write_text(
        "pragma synchronous=full;\n"
        + "update t set v = randomblob(200) where k = (select 1 + abs(random()) % 20000);\n" * 20)
    return inputs
