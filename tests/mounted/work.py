"""Work for a mount, and a device for it to wait for."""
import contextlib
import itertools
import os
import threading

from harness import opened

# So slow that it is the bottleneck on any machine, however busy.
SLOW = {"name": "slow", "read_mb_s": 2, "write_mb_s": 2, "read_latency_us": 0,
        "write_latency_us": 0, "read_ahead_bytes": "256KiB"}


def read_blocks(path, count, size=4096):
    with opened(path, os.O_RDONLY) as fd:
        for i in range(count):
            os.pread(fd, size, i * size)


@contextlib.contextmanager
def repeating(step):
    def repeat():
        try:
            for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
                step(number)
        except BaseException as error:
            errors.append(error)

    is_over, errors = threading.Event(), []
    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
    assert errors == []
