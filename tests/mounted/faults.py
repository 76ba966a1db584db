"""Steers tests/faults.c."""
import contextlib
import itertools
import mmap
import struct

import harness

(ERROR, SHORT, SHORT_THEN_ERROR, KILL, SHORT_THEN_DEAD, DELAY, TEAR, HOLD, REPLY_HEADER,
 REPLY_BODY, CUT_REQUEST) = range(11)
PLAN = struct.Struct("iii32sl")


class Faults:
    def __init__(self, lab, options, prefix=()):
        path = lab.file("faults", bytes(PLAN.size))
        with open(path, "r+b") as file:
            self.plan = mmap.mmap(file.fileno(), 0)
        # With a format cache, a close makes calls after it has returned, and they would be hit.
        env = {"MEASFS_FAULTS": str(path), "XDG_CACHE_HOME": "/dev/null"}
        self.mount = lab.mount(f"{options},io=sync", env=env,
                               command=[*prefix, harness.programs / "mount.faulty"])

    def during(self, action, nth, fault, error=0):
        """Hits the nth call. Returns its name, or "" if there are fewer, and the action's errno."""
        self.plan[4:] = PLAN.pack(0, fault, error, b"", 0)[4:]
        self.plan[:4] = struct.pack("i", nth)
        try:
            action()
            code = 0
        except OSError as caught:
            code = caught.errno
        self.plan[:4] = bytes(4)
        return PLAN.unpack(self.plan)[3].rstrip(b"\0").decode(), code

    def delaying(self, action, call):
        """Returns by how many nanoseconds the calls were held up in all."""
        self.plan[:] = PLAN.pack(0, DELAY, 0, call.encode(), 0)
        action()
        delayed_ns = PLAN.unpack(self.plan)[4]
        self.plan[:] = bytes(PLAN.size)
        return delayed_ns

    @contextlib.contextmanager
    def holding(self, call):
        """No call of that name returns before the block ends."""
        self.plan[:] = PLAN.pack(0, HOLD, 0, call.encode(), 0)
        try:
            yield
        finally:
            self.plan[:] = bytes(PLAN.size)

    def is_holding(self):
        return PLAN.unpack(self.plan)[4] > 0


def crashes(faults, fault, prepare, action):
    """Yields after the daemon has died at each possible point in turn, with nothing mounted."""
    for nth in itertools.count(1):
        prepare()
        if not faults.during(action, nth, fault)[0]:
            return
        faults.mount.kill()
        yield nth
