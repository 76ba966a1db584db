"""kill -9 at seeded random moments. `--kills N -n0 -s` runs more and prints the tally."""
import collections
import itertools
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CACHES, GCM, XTS, data, is_encrypted, measfs, opened, set_switch

STREAM = data(8 << 20)
FIXED = data(600_001, 1)
TABLE_BYTES = 1 << 20


class Load:
    """Three writers, each of which knows what is synced and what is in flight."""

    def __init__(self, mount, seed):
        self.mount, self.seed = mount, seed
        self.synced_length = 0
        self.table = bytearray(STREAM[:TABLE_BYTES])
        self.in_flight = (0, b"")
        for name, content in (("log", b""), ("table", self.table), ("toggled", FIXED)):
            with open(mount / name, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def append(self):
        rng = random.Random(self.seed)
        with opened(self.mount / "log", os.O_WRONLY | os.O_APPEND) as fd:
            while self.synced_length < len(STREAM):
                length = rng.choice([1, 100, 5000, 70_001])
                written = os.write(fd, STREAM[self.synced_length:self.synced_length + length])
                os.fsync(fd)
                self.synced_length += written

    def overwrite(self):
        rng = random.Random(self.seed)
        with opened(self.mount / "table") as fd:
            while True:
                length = rng.choice([100, 4096, 500_001])
                offset, start = rng.randrange(TABLE_BYTES - length), rng.randrange(1 << 20)
                self.in_flight = offset, content = offset, STREAM[start:start + length]
                if os.pwrite(fd, content, offset) < length:
                    return
                os.fsync(fd)
                self.table[offset:offset + length] = content

    def toggle(self):
        for on in itertools.cycle([False, True]):
            set_switch(self.mount / "toggled", on)

    def verify(self):
        log = (self.mount / "log").read_bytes()
        assert len(log) >= self.synced_length and log == STREAM[:len(log)]
        assert (self.mount / "toggled").read_bytes() == FIXED
        assert is_encrypted(self.mount / "toggled") != (
            (self.mount.source / "toggled").read_bytes() == FIXED)

        table, (offset, content) = (self.mount / "table").read_bytes(), self.in_flight
        new = self.table[:offset] + content + self.table[offset + len(content):]
        assert len(table) == TABLE_BYTES
        for at in range(0, TABLE_BYTES, 4096):
            block, before, after = (whole[at:at + 4096] for whole in (table, self.table, new))
            # The kernel may split a write inside a block, at the edge of one of the caller's pages.
            assert block in (before, after) or all(
                byte in choices for byte, *choices in zip(block, before, after))


def damaged_blocks():
    """A file that was growing at the kill is named too, but has lost no block."""
    report = json.loads(measfs("fsck", "source", "--check-only", "--json", check=False).stdout)
    return sum(-(-found["length"] // 4096) for found in report["findings"]
               if found["damaged"] and "while its size changed" not in found["message"])


@pytest.mark.timeout(0)
def test_kill_under_writes_and_conversions(lab, request):
    rng, tally = random.Random(9), collections.Counter()
    variants = itertools.cycle(itertools.product([GCM, XTS], CACHES))
    for seed, (cipher, cache) in zip(range(request.config.getoption("kills")), variants):
        mount = lab.mount(f"{cipher},{cache}")
        for name in os.listdir(mount.path):
            os.unlink(mount / name)
        load = Load(mount, seed)
        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(writer) for writer in (load.append, load.overwrite, load.toggle)]
            time.sleep(rng.uniform(0.005, 0.08))
            mount.process.kill()
        assert all(isinstance(writer.exception(), (OSError, type(None))) for writer in writers)
        mount.kill()
        tally["kills"] += 1
        tally["conversions interrupted"] += any(lab.source.glob(".measfs/convert/*"))
        tally["blocks torn, before recovery"] += damaged_blocks()
        mount.start()
        load.verify()
        mount.unmount()
        tally["blocks torn, after recovery"] += damaged_blocks()
    print(dict(tally))
    assert tally["blocks torn, after recovery"] == 0
