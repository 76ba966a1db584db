"""The work on which the verdict and whatif are checked, and the measuring of its true costs."""
import contextlib
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from programs import UNTAR, Program, pgbench, prepare_inputs, prepare_postgres, sqlite
from rig import Json, Rig, cpu_hog, disk_hog

MODELS = ["hdd", "sata-ssd", "nvme"]
CIPHERS = ["aes-256-gcm", "aes-256-xts"]

# A throttle hands out its budget ten times a second, so that a short turn's speed is luck.
THROTTLED_SECONDS = 24
SERVER_SECONDS = 60
VAGUE_FROM = 0.07
UNPACKED = "tar xf $INPUTS/tree.tar"
COPIED = "for i in $(seq 16); do cat $INPUTS/tree.tar; done > large"


@dataclass
class WorkSet:
    """A built-in work is a cache state, a workload, and any further keys of a plan."""
    seconds: int
    devices: list[str]
    built_in: list[str]
    programs: list[Program]
    servers: list[Program]
    throttled: list[str]
    beside_others: list[str]


# The rules and the ranges were fitted to the first set, so only the second says how they hold.
SETS = {
    "tuning": WorkSet(
        5, ["tmpfs", "disk", "hdd", "nvme"],
        ["direct seq-read", "direct seq-write", "direct rand-read", "direct rand-write",
         "direct database", "direct mailserver", "direct metadata", "direct rand-read threads=4",
         "direct seq-write block_size=8k sync=each", "direct seq-read block_size=256k threads=2",
         "direct rand-write threads=2", "cold seq-read", "cold seq-read block_size=64k",
         "cold seq-write block_size=256k threads=2", "cold rand-read block_size=8k",
         "cold rand-write block_size=16k", "cold database block_size=16k threads=2",
         "cold webserver", "cold fileserver", "cold seq-read block_size=256k threads=2"],
        [sqlite("truncate"), sqlite("wal"), UNTAR,
         Program("gcc", "gcc -c tree/0/[0-2].c", UNPACKED),
         Program("cp", "cp $INPUTS/tree.tar copy.tar && cmp copy.tar $INPUTS/tree.tar"),
         Program("cksum", "cksum large", COPIED, {"cache": "cold"})],
        [],
        ["cold seq-read block_size=256k threads=2", "cold seq-write block_size=512k",
         "direct database block_size=16k threads=2", "cold database block_size=16k threads=2",
         "direct rand-write"],
        ["direct rand-read", "direct seq-read"]),
    "fresh": WorkSet(
        8, ["tmpfs", "disk", *MODELS],
        ["direct seq-read block_size=512k", "direct seq-write block_size=128k threads=2",
         "direct rand-read block_size=32k", "direct rand-write block_size=8k threads=3",
         "direct database block_size=4k", "direct fileserver block_size=64k",
         "cold seq-read block_size=32k", "cold seq-write block_size=64k",
         "cold rand-read block_size=16k threads=2", "cold rand-write block_size=8k",
         "cold mailserver block_size=8k", "cold webserver block_size=64k threads=2"],
        [sqlite("persist", "batches"),
         Program("make -j2", "rm -f all.a tree/2/*.o && make -s -j2 -f $INPUTS/Makefile", UNPACKED),
         Program("grep", "grep -c printf large", COPIED, {"cache": "cold"})],
        [pgbench("-N -c 2 -t 150")],
        ["direct seq-read block_size=512k", "direct seq-write block_size=128k threads=2",
         "direct database block_size=4k", "cold rand-write block_size=8k"],
        ["direct rand-read block_size=32k", "direct database block_size=4k"]),
}


@dataclass
class Case:
    kind: str
    work: str
    device: str
    cipher: str
    cost: float
    ci95: list[float]
    plain: Json  # each side's statistics
    encrypted: Json

    @property
    def half_width(self) -> float:
        return (self.ci95[1] - self.ci95[0]) / 2


def plan_of(work: str) -> Json:
    cache, workload, *settings = work.split()
    pairs = (setting.split("=") for setting in settings)
    return {"cache": cache, "workloads": workload,
            **{key: int(value) if value.isdigit() else value for key, value in pairs}}


@dataclass
class Bench:
    rig: Rig
    device: str
    place: Path

    def measure_once(self, kind: str, work: str, plan: Json, seconds: int) -> Iterator[Case]:
        path, results = self.rig.scratch / "plan.json", self.rig.scratch / "results"
        target = self.device if self.device in MODELS else f"{self.device}={self.place}"
        path.write_text(json.dumps({"targets": target, "ciphers": CIPHERS, "seconds": seconds,
                                    **plan}))
        report = self.rig.measfs("bench", path, "--json", "--out", results)
        shutil.rmtree(results)
        plain, *encrypted = (side["stats"] for side in report["sides"])
        for cipher, stats, answer in zip(CIPHERS, encrypted, report["comparisons"]):
            assert answer["cipher"] == cipher
            print(work, self.device, cipher, answer["cost"], answer["ci95"], file=sys.stderr)
            yield Case(kind, work, self.device, cipher, answer["cost"], answer["ci95"], plain,
                       stats)

    def measure(self, kind: str, work: str, plan: Json, seconds: int) -> list[Case]:
        """A vague measurement is made again, for longer. No estimate has a say in that."""
        cases = list(self.measure_once(kind, work, plan, seconds))
        if all(case.half_width <= VAGUE_FROM for case in cases):
            return cases
        return list(self.measure_once(kind, work, plan, min(3 * seconds, SERVER_SECONDS)))


@contextlib.contextmanager
def bench_on(rig: Rig, device: str, directory: Path) -> Iterator[Bench]:
    with rig.place_for(device) as place:
        yield Bench(rig, device, directory if device == "disk" else place)


def measured_cases(rig: Rig, works: WorkSet, directory: Path) -> Iterator[Case]:
    """`directory` is on the real disk."""
    inputs = prepare_inputs(rig.scratch)
    if works.servers:
        prepare_postgres(inputs)
    for device in works.devices:
        with bench_on(rig, device, directory) as bench:
            for work in works.built_in:
                yield from bench.measure("built-in workloads", work, plan_of(work), works.seconds)
            for program in works.programs:
                yield from bench.measure("programs", program.name, program.plan(inputs),
                                         works.seconds)
            for server in works.servers if device in ("disk", "sata-ssd", "nvme") else ():
                yield from bench.measure_once("programs", server.name, server.plan(inputs),
                                              SERVER_SECONDS)
    with bench_on(rig, "loop", directory) as bench:
        for work in works.throttled:
            yield from bench.measure("built-in workloads", work, plan_of(work), THROTTLED_SECONDS)
    for device, hog in (("disk", disk_hog), ("tmpfs", cpu_hog)):
        with bench_on(rig, device, directory) as bench, hog(bench.place):
            for work in works.beside_others:
                yield from bench.measure("beside a neighbour", f"{work}, {hog.__name__}",
                                         plan_of(work), 2 * works.seconds)
