"""Random changes to a file, and what the file may hold after a power cut."""
import os

import numpy

from harness import fallocate, punch_hole

MAX_SIZE = 300_000

# Where the formats' blocks begin.
EDGES = [0, 3936, 4096, 8000, 8192, 12064, 129_920, 131_072, 135_136]


def any_place(rng, limit):
    return min(limit, rng.choice([rng.randrange(limit + 1), rng.randrange(limit + 1) // 4096 * 4096,
                                  max(limit - rng.randrange(5000), 0), rng.choice(EDGES)]))


def change_at_random(rng, fd, old):
    """Appends, overwrites, truncates, punches or preallocates. Returns the new content."""
    action = rng.choice(["append"] * 3 + ["write"] * 3 + ["shrink", "grow", "gap", "punch"])
    length = rng.choice([1, rng.randrange(1, 100), 4096, 4096, rng.randrange(1, 20_000), 70_000])
    if action == "shrink" or len(old) > MAX_SIZE:
        size = any_place(rng, len(old))
        os.ftruncate(fd, size)
        return old[:size]
    if action == "grow":
        if rng.randrange(2):
            os.ftruncate(fd, len(old) + length)
        else:
            fallocate(fd, 0, len(old), length)
        return old + bytes(length)
    offset = {"append": len(old), "gap": len(old) + rng.randrange(10_000)}.get(
        action, any_place(rng, len(old)))
    if action == "punch":
        punch_hole(fd, offset, length)
        return old[:offset] + bytes(len(old[offset:offset + length])) + old[offset + length:]
    data = rng.randbytes(length)
    assert os.pwrite(fd, data, offset) == length
    return old[:offset].ljust(offset, b"\0") + data + old[offset + length:]


def harm_in(found, versions):
    """What is wrong with a file that was synced as versions[0] and then became each of the others.

    Each byte must be from one of them. Where the file was growing or shrinking it may also be
    zero, as a filesystem leaves it in a plain file. Returns None if nothing is wrong.
    """
    sizes = [len(version) for version in versions]
    if not min(sizes) <= len(found) <= max(sizes):
        return f"its size is {len(found)}, and should be within {sizes}"
    got = numpy.frombuffer(found, numpy.uint8)
    is_right = got == 0
    is_right[:min(sizes)] = False
    for version in versions:
        shared = min(len(version), len(found))
        is_right[:shared] |= got[:shared] == numpy.frombuffer(version, numpy.uint8)[:shared]
    wrong = numpy.flatnonzero(~is_right)
    return f"{len(wrong)} bytes from {wrong[0]} on are wrong; sizes {sizes}" if len(wrong) else None


class Versions:
    """The states that something has had, each with the moments when it began and was synced."""

    def __init__(self, first):
        self.states, self.began, self.synced = [first], [0], [(0, 0)]

    @property
    def latest(self):
        return self.states[-1]

    def add(self, state, began):
        self.states.append(state)
        self.began.append(began)

    def mark_synced(self, moment):
        self.synced.append((moment, len(self.states) - 1))

    def possible_at(self, moment):
        """The last state that was synced by then, and those that had begun since."""
        first = max(index for synced, index in self.synced if synced <= moment)
        return [self.states[first], *(state for state, began in zip(
            self.states[first + 1:], self.began[first + 1:]) if began < moment)]
