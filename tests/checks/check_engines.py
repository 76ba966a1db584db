"""A benchmark of io=uring against io=sync, on a real disk and with both page caches bypassed.

Two files on one disk can differ in speed by more than the engines do. So both engines get the same
file, and since a source has one writer, they take turns at mounting it.
"""
import itertools
import random
import tempfile
from pathlib import Path

from check_paired import DIRECT
from check_replay import ratio_words
from rig import Rig, fio, print_table

ROUNDS = 12
DEPTHS = [1, 32]
PATTERNS = [("read", "1m"), ("write", "1m"), ("randread", "4k"), ("randwrite", "4k")]


def speeds(rig: Rig, source: Path, engine: str) -> list[float]:
    with rig.mounted(source, f"{DIRECT},transport=calibrated,io={engine}") as mount:
        if not (mount.path / "encrypted/f.0").exists():
            fio(mount.path / "encrypted", "write", "1m", size="64m", end_fsync=1)
        return [fio(mount.path / "encrypted", pattern, block, size="64m", direct=1, iodepth=depth,
                    ioengine="io_uring", time_based=1, runtime="200ms", norandommap=1).bytes_per_s
                for depth, (pattern, block) in itertools.product(DEPTHS, PATTERNS)]


def engines(rig: Rig, directory: Path) -> None:
    chance, ratios = random.Random(1), []
    with tempfile.TemporaryDirectory(prefix="measfs-", dir=directory) as source:
        for _ in range(ROUNDS):
            found = {engine: speeds(rig, Path(source), engine)
                     for engine in chance.sample(["sync", "uring"], 2)}
            ratios.append([ring / plain for ring, plain in zip(found["uring"], found["sync"])])
    words = map(ratio_words, zip(*ratios))
    print_table(["`uring` over `sync`", *(f"{pattern}, {block}" for pattern, block in PATTERNS)],
                ([f"queue depth {depth}", *itertools.islice(words, len(PATTERNS))]
                 for depth in DEPTHS))
