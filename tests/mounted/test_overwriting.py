"""What close() does for a file that was overwritten. test_power.py cuts the power on it."""
import errno
import os

import pytest

from faults import ERROR, Faults
from harness import CACHES, GCM, XTS, data, fails_with, opened, wait_until
from power.unsynced import by_rename, by_truncation

OLD, NEW = data(9000), data(5000, 1)


def syncs_during(faults, action):
    """Whether the daemon has synced a file by the time that the action returns."""
    return faults.delaying(action, "fdatasync") > 0


def written(lab, options):
    faults = Faults(lab, options)
    (faults.mount / "f").write_bytes(OLD)
    return faults, faults.mount / "f"


@pytest.mark.parametrize("cache", CACHES)
def test_close_waits_for_a_file_whose_first_page_was_replaced_in_place(lab, cache):
    faults, path = written(lab, f"{GCM},{cache}")
    assert syncs_during(faults, lambda: by_truncation(path, NEW))
    assert lab.decoder().read("f") == NEW


def test_a_file_that_is_emptied_by_its_path_is_secured_by_its_next_writer(lab):
    def write():
        with opened(path, os.O_WRONLY) as fd:
            os.write(fd, NEW)

    faults, path = written(lab, GCM)
    faults.mount.remount()
    os.truncate(path, 0)
    assert syncs_during(faults, write) and not syncs_during(faults, write)


def test_a_close_before_the_first_write_does_not_make_the_empty_file_durable(lab):
    faults, path = written(lab, GCM)
    with opened(path, os.O_WRONLY | os.O_TRUNC) as fd:
        assert not syncs_during(faults, lambda: os.close(os.dup(fd)))


def test_the_commands_of_a_script_do_not_all_wait_for_its_log(lab):
    faults, path = written(lab, GCM)
    with opened(path, os.O_WRONLY | os.O_TRUNC) as fd:
        synced = [os.write(fd, b"line\n") and syncs_during(faults, lambda: os.close(os.dup(fd)))
                  for _ in range(10)]
    assert synced[0] and not any(synced[5:])


@pytest.mark.parametrize("flags, content", [(0, b""), (os.O_APPEND, NEW)], ids=["empty", "append"])
def test_the_release_syncs_what_close_has_left(lab, flags, content):
    faults, path = written(lab, GCM)
    with faults.holding("fdatasync"):
        with opened(path, os.O_WRONLY | os.O_TRUNC | flags) as fd:
            os.write(fd, content)
        wait_until(faults.is_holding, "the sync")


def test_other_ways_to_write_do_not_sync(lab):
    def change(flags):
        with opened(path, flags) as fd:
            os.write(fd, NEW)

    faults, path = written(lab, GCM)
    for action in (lambda: (faults.mount / "g").write_bytes(NEW), lambda: by_rename(path, NEW),
                   lambda: change(os.O_WRONLY | os.O_APPEND)):
        assert not syncs_during(faults, action)
    assert faults.mount.stats()["ops"].get("flush", {"count": 0})["count"] == 0
    assert not syncs_during(faults, lambda: change(os.O_WRONLY))


def test_xts_overwrites_without_a_sync(lab):
    faults, path = written(lab, XTS)
    assert not syncs_during(faults, lambda: by_truncation(path, NEW))


def test_a_failure_is_reported_by_close_and_again_by_the_next_sync(lab):
    faults, path = written(lab, GCM)
    with opened(path, os.O_WRONLY | os.O_TRUNC) as fd:
        os.write(fd, NEW)
        outcomes = []
        for nth in range(1, 5):
            outcomes.append(faults.during(lambda: os.close(os.dup(fd)), nth, ERROR, errno.ENOSPC))
            if outcomes[-1][0] == "fdatasync":
                break
            os.write(fd, NEW)
        assert outcomes[-1] == ("fdatasync", errno.ENOSPC)
        with fails_with(errno.ENOSPC):
            os.fsync(fd)
        os.fsync(fd)
