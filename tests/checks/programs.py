"""Real programs as workloads. Each can run again and again in the same directory."""
import random
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from rig import Json, run

SOURCE_FILES = 150


@dataclass
class Program:
    name: str
    command: str  # for a shell, with $INPUTS set
    preparation: str = "true"
    more_keys: Json = field(default_factory=dict)  # of a plan

    def flags(self, inputs: Path) -> list[str]:
        """For measfs cost or measfs compare."""
        return ["--prepare", f"INPUTS={inputs}; {self.preparation}", "--", "sh", "-c",
                f"INPUTS={inputs}; {self.command}"]

    def plan(self, inputs: Path) -> Json:
        """For measfs bench."""
        return {"workloads": [f"command=INPUTS={inputs}; {self.command}"], "cache": "warm",
                "prepare": f"INPUTS={inputs}; {self.preparation}", **self.more_keys}


def sqlite(journal: str, script: str = "commits") -> Program:
    return Program(f"SQLite, {journal}, {script}", f"sqlite3 db < $INPUTS/{script}.sql",
                   f"sqlite3 db 'pragma journal_mode={journal}' '.read '$INPUTS/table.sql")


UNTAR = Program("untar", "rm -rf tree && tar xf $INPUTS/tree.tar")

AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups"
START_POSTGRES = f'{AS_NOBODY} pg_ctl start -D db -l log -o "-k $PWD --listen-addresses="'
STOP_POSTGRES = f"{AS_NOBODY} pg_ctl stop -D db -m immediate"
FILL_POSTGRES = (f"chown nobody . && {AS_NOBODY} initdb -N --wal-segsize=4 -U bench db && "
                 f"{START_POSTGRES} && pgbench -h $PWD -U bench -i postgres && "
                 f"{AS_NOBODY} pg_ctl stop -D db")


def pgbench(flags: str) -> Program:
    return Program(f"pgbench {flags}", f"pgbench -h $PWD -U bench -n {flags} postgres",
                   "chown nobody . && cp -a $INPUTS/db .",
                   {"start": START_POSTGRES, "stop": STOP_POSTGRES, "score": "tps = ([0-9.]+)"})


def prepare_postgres(inputs: Path) -> None:
    """Leaves a filled database in the inputs. PostgreSQL's programs must be on the PATH."""
    inputs.parent.chmod(0o755)
    run("sh", "-c", f"cd $0 && exec 2>&1 && {FILL_POSTGRES}", inputs)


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
    (inputs / "batches.sql").write_text(
        "pragma synchronous=normal;\n" + "".join(
            f"update t set v = randomblob(200) where k % 97 = {rest};\n"
            "select sum(length(v)) from t;\n" for rest in range(3)))
    (inputs / "Makefile").write_text(
        "all.a: $(patsubst %.c,%.o,$(wildcard tree/2/[0-5].c))\n\tar rcs $@ $^\n")
    return inputs
