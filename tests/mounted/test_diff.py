"""measfs diff."""
import copy
import json
import os

import pytest
from scipy.stats import wasserstein_distance

from faults import Faults
from harness import data, measfs, opened


def work(mount):
    with opened(mount / "f") as fd:
        for number in range(40):
            os.pread(fd, 100, 0)
            os.listxattr(fd)


def save(lab, name, snapshot):
    return lab.file(name, json.dumps(snapshot).encode())


@pytest.fixture
def snapshot(lab):
    mount = lab.mount("encrypt,cache=none")
    (mount / "f").write_bytes(data(100))
    work(mount)
    return mount.stats()


@pytest.mark.parametrize("call, layer", [("pread64", "backing"), ("gcm", "crypto"),
                                         ("range_unlock", "daemon")])
def test_names_the_operation_and_the_layer_that_were_delayed(lab, call, layer):
    faults = Faults(lab, "encrypt,cache=none")
    (faults.mount / "f").write_bytes(data(100))
    work(faults.mount)
    before = faults.mount.stats()
    faults.mount.control("reset")
    faults.delaying(lambda: work(faults.mount), call)
    after = faults.mount.stats()
    save(lab, "a", before), save(lab, "b", after)

    ops = json.loads(measfs("diff", "a", "b", "--json").stdout)["ops"]
    shift = ops[0]["shift"]
    assert (ops[0]["op"], shift["direction"], shift["layer"]) == ("read", "slower", layer)
    assert shift["doublings"] == pytest.approx(wasserstein_distance(
        range(64), range(64),
        *(side["ops"]["read"]["layers"]["total"]["buckets"] for side in (before, after))))
    assert {"op": "create", "counts": [1, 0]} in ops
    text = measfs("diff", "mnt", "a").stdout
    assert f"x faster: {layer} -" in text and "only in B" in text
    assert max(map(len, text.splitlines())) <= 100


def with_reads(snapshot, times_ns):
    """The snapshot of one caller whose reads took these times, one after the other."""
    changed, total_ns = copy.deepcopy(snapshot), sum(times_ns)
    read = changed["ops"]["read"]
    changed["ops"] = {"read": read}
    read["tallies"]["active_ns"] = total_ns
    for layer in ("total", "fuse"):
        read["layers"][layer] = {
            "count": len(times_ns), "sum_ns": total_ns, "min_ns": min(times_ns),
            "max_ns": max(times_ns),
            "buckets": [sum(ns.bit_length() == i + 1 for ns in times_ns) for i in range(64)]}
    return changed


@pytest.mark.parametrize("after_us, direction, words", [
    ([60] * 96 + [2400] * 4, "mixed", "the figures disagree"),
    ([60] * 100, "faster", "2.00x faster"),
    ([300] * 96 + [2400] * 4, "slower", "3.20x slower")])
def test_the_word_agrees_with_throughput_and_the_tail(lab, snapshot, after_us, direction, words):
    save(lab, "a", with_reads(snapshot, [120_000] * 100))
    save(lab, "b", with_reads(snapshot, [1000 * us for us in after_us]))
    shift = json.loads(measfs("diff", "a", "b", "--json").stdout)["ops"][0]["shift"]
    text = measfs("diff", "a", "b").stdout
    assert shift["throughput_ratio"] == pytest.approx(120 * 100 / sum(after_us))
    assert shift["direction"] == direction and words in text
    assert "8333 requests/s" in text and ("faster" in text) == (direction == "faster")


def test_a_program_that_does_everything_twice_did_more_work_and_took_longer(lab, snapshot):
    once, twice = with_reads(snapshot, [120_000] * 100), with_reads(snapshot, [140_000] * 200)
    # Its second half needs no time between the requests, so it makes more of them in a second.
    once["ops"]["read"]["tallies"]["active_ns"] = 16_000_000
    once["ops"]["read"]["bytes"], twice["ops"]["read"]["bytes"] = 1000, 2000
    save(lab, "a", once), save(lab, "b", twice)
    report = json.loads(measfs("diff", "a", "b", "--json").stdout)
    assert report["work"] == {"requests_ratio": 2, "bytes_ratio": 2, "time_ratio": 1.75}
    assert report["ops"][0]["shift"]["direction"] == "slower"
    assert "more work than A, 2.00x the bytes, and took longer" in measfs("diff", "a", "b").stdout


def test_a_snapshot_equals_itself_however_it_was_saved(lab, snapshot):
    older = copy.deepcopy(snapshot)
    for key in ("epoch", "mountpoint", "poll_us", "passthrough"):
        del older[key]
    for op in older["ops"].values():
        del op["tallies"]
    save(lab, "a", snapshot)
    lab.file("b", b"\xef\xbb\xbf" + json.dumps(older, indent=1).replace("\n", "\r\n").encode())
    report = json.loads(measfs("diff", "a", "b", "--json").stdout)
    assert {(op["shift"]["doublings"], op["shift"]["layer"]) for op in report["ops"]} == {(0, None)}
    assert report["a"]["verdict"] == report["b"]["verdict"]


@pytest.mark.parametrize("damage, cause", [
    (lambda root: root.pop("ops"), '"ops" is missing'),
    (lambda root: root["ops"]["read"]["layers"]["fuse"]["buckets"].pop(), "ops.read.layers.fuse"),
    (lambda root: root["ops"]["read"]["layers"]["total"].update(count=1), "add up"),
    (lambda root: root["ops"].update(read=None), "ops.read"),
    (lambda root: root.update(schema=2), "schema")])
def test_a_damaged_snapshot_is_named(lab, snapshot, damage, cause):
    damage(snapshot)
    result = measfs("diff", "mnt", save(lab, "bad.json", snapshot), check=False)
    assert result.returncode == 1 and "bad.json: " in result.stderr and cause in result.stderr


def test_text_in_a_snapshot_stays_text(lab, snapshot):
    path = save(lab, "\033[2J", {**snapshot, "cache": "\033[2J"})
    assert "\033" not in measfs("diff", path, path).stdout
