"""Power cuts, simulated on disk images. `./dev power` runs more of them and prints the tally."""
import collections
import itertools
import json
import os
import random

import pytest

from harness import GCM, XTS, data, measfs, opened
from power.disk import Recording, copy_image, make_image, mounted
from power.history import History, make_files
from power.model import change_at_random, harm_in
from power.names import NameHistory, key_file, key_number
from power.unsynced import BARE, COMMITTED, RETURNED, UNCOMMITTED, WAYS, UnsyncedTrial

STEPS = 250
MAX_CUTS_OF_A_HISTORY = 40
HISTORIES_OF_AN_IMAGE = 5
CUTS_FOR_EACH_REPAIR = 10
SETUPS = [GCM, f"{GCM},backing_direct,io=uring", f"{XTS},cache=none,dirsync",
          f"{GCM},cache=writeback", f"{XTS},backing_direct,io=sync", f"{GCM},cache=none", XTS,
          f"{XTS},cache=none,backing_direct,io=uring", f"{XTS},cache=writeback"]


class Trial:
    """Each history goes on from a cut of the one before, so files meet several cuts in a row."""
    history = History

    def __init__(self, lab, filesystem, seed):
        self.lab, self.filesystem, self.rng = lab, filesystem, random.Random(seed)
        self.image, self.cut = lab.path / "start.img", lab.path / "cut.img"
        self.tally, self.harm = collections.Counter(), []

    def key(self):
        return self.lab.file("key", data(32))

    def furnish(self, is_new):
        if is_new:
            measfs("init", "source", "--selective", "--keyfile", self.key())
        make_files(self.lab, self.key(), is_new)

    def play(self, wanted, seed):
        each = min(-(-wanted // 2), MAX_CUTS_OF_A_HISTORY)
        setups = itertools.islice(itertools.cycle(SETUPS), 2 * (seed - 1), None)
        for number, setup in zip(range(-(-wanted // each)), setups):
            is_new = number % HISTORIES_OF_AN_IMAGE == 0
            if is_new:
                make_image(self.filesystem, self.image)
            with mounted(self.image, self.lab.source):
                self.furnish(is_new)
            self.run(setup, each)
            assert not self.harm, str(self.harm)
        print(json.dumps(dict(sorted(self.tally.items()))))

    def run(self, setup, cuts):
        recording = Recording(self.lab, self.image)
        with recording.mounted(self.lab.source):
            mount = self.lab.mount(f"{setup},keyfile={self.key()}")
            history = self.history(self.lab, mount, recording, self.rng)
            first, last = history.play(STEPS)
            # The device number of btrfs is no block device's, so there the ring is not used.
            assert (mount.rings() or "io=uring" not in setup or self.filesystem == "btrfs"
                    or self.history is NameHistory)
            mount.unmount()
        self.tally.update({f"writes: {way}": count for way, count in history.ways.items()})
        goes_on = self.rng.randrange(cuts)
        for i, moment in enumerate(recording.cuts(self.rng, cuts, first, last, self.cut)):
            if i == goes_on:
                copy_image(self.cut, self.image)
            with mounted(self.cut, self.lab.source):
                self.tally["cuts"] += 1
                if self.tally["cuts"] % CUTS_FOR_EACH_REPAIR == 0:
                    self.repair()
                self.check(history, setup, moment)

    def repair(self):
        """Only a file that was never synced can lack its header, and so need to be accepted."""
        unsynced = ["names/new", "delete.db-journal", "wal.db-wal", "wal.db-shm"]
        measfs("fsck", "source", "--keyfile", "key", "--repair",
               *(f"--accept={name}" for name in unsynced if (self.lab.source / name).exists()))
        measfs("fsck", "source", "--keyfile", "key")
        self.tally["cuts that fsck --repair saw first"] += 1

    def check(self, history, setup, moment):
        mount = self.lab.mount(f"{setup},keyfile={self.key()},profile=off")
        for kind, name, was_changing, harm in history.check(mount, moment):
            self.tally[f"{kind}: checked while changing"] += was_changing
            self.tally[f"{kind}: harmed"] += harm is not None
            if harm and kind != "control":
                self.harm.append((self.tally["cuts"], setup, name, harm))
        mount.unmount()


@pytest.mark.root
@pytest.mark.heavy
@pytest.mark.timeout(0)
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("filesystem", ["ext4", "xfs", "btrfs"])
def test_a_power_cut_harms_nothing_that_was_synced(lab, request, filesystem, seed):
    trial = Trial(lab, filesystem, f"{filesystem} {seed}")
    trial.play(-(-request.config.getoption("cuts") // 6), seed)
    assert all(trial.tally[f"{kind}: checked while changing"] for kind in ("plain", "gcm", "xts"))
    assert trial.tally["control: harmed"]


class NameTrial(Trial):
    history = NameHistory

    def key(self):
        return key_file(self.lab, key_number(self.lab.source))

    def furnish(self, is_new):
        if is_new:
            measfs("init", "source", "--hide-names", "--keyfile", key_file(self.lab, 0))

    def repair(self):
        """A file that was never synced may have lost its header. Nothing else may be wrong."""
        report = measfs("fsck", "source", "--keyfile", self.key(), "--repair", "--json",
                        check=False)
        assert [found for found in json.loads(report.stdout)["findings"]
                if found["damaged"] and "/new" not in found["path"]] == []
        self.tally["cuts that fsck --repair saw first"] += 1


@pytest.mark.root
@pytest.mark.heavy
@pytest.mark.timeout(0)
@pytest.mark.parametrize("filesystem", ["ext4", "xfs", "btrfs"])
def test_a_power_cut_harms_no_hidden_name(lab, request, filesystem):
    trial = NameTrial(lab, filesystem, filesystem)
    trial.play(-(-request.config.getoption("cuts") // 3), 1)
    assert trial.tally["hidden names: checked while changing"]


# Those that CI plays come first. ./dev power plays them all.
UNSYNCED_SETUPS = [
    ("gcm", GCM), ("xts", f"{XTS},cache=writeback"), ("hidden", "cache=none,backing_direct"),
    ("plain", "cache=auto"), ("gcm", f"{GCM},cache=none"), ("gcm", f"{GCM},cache=writeback"),
    ("gcm", f"{GCM},backing_direct"), ("xts", XTS), ("xts", f"{XTS},cache=none"),
    ("xts", f"{XTS},backing_direct"), ("hidden", "cache=auto"),
    ("hidden", f"{XTS},cache=writeback"), ("plain", "cache=writeback")]

# What each filesystem keeps by itself. XFS does nothing for a rename.
KEPT = {"ext4": list(WAYS), "xfs": ["truncation"], "btrfs": list(WAYS)}


@pytest.mark.root
@pytest.mark.heavy
@pytest.mark.timeout(0)
@pytest.mark.parametrize("filesystem", KEPT)
def test_without_a_sync_a_mount_keeps_what_its_filesystem_keeps(lab, request, filesystem):
    is_thorough = request.config.getoption("cuts") >= 1000
    trial = UnsyncedTrial(lab, filesystem, random_cuts=12 if is_thorough else 1)
    for kind, options in UNSYNCED_SETUPS if is_thorough else UNSYNCED_SETUPS[:3]:
        trial.play(kind, options)
    for _ in range(3 if is_thorough else 1):
        trial.play(BARE, None)
    print(trial.table())
    promised = [(way, when) for way in KEPT[filesystem] for when in (UNCOMMITTED, COMMITTED)]
    for way, when in [*promised, ("unmounting", RETURNED)]:
        assert trial.checked[way, when, "gcm"] and trial.checked[way, when, BARE]
        assert not {kind: lost for (*row, kind), lost in trial.lost.items()
                    if row == [way, when] and lost}, (way, when)
    assert trial.lost["control", COMMITTED, BARE] and trial.lost["control", COMMITTED, "gcm"]
    assert trial.unprotected == []


def mix(rng, stored):
    """Worse than any filesystem: each page from any moment, and any length that there could be."""
    lengths = [len(version) for version in stored]
    between = range(min(lengths) + -min(lengths) % 4096, max(lengths), 4096)
    length = rng.choice([*lengths, *between[:3]])
    return b"".join(rng.choice(stored)[at:at + 4096].ljust(4096, b"\0")
                    for at in range(0, length, 4096))[:length]


def harm_in_mixes(lab, options):
    """A file is changed and then mixed. One of the mixes is changed again, and so on."""
    rng, mount = random.Random(3), lab.mount(f"{options},cache=none")
    (mount / "0.0").touch()
    for number in range(40):
        name = f"{number}.0"
        with opened(mount / name) as fd:
            # Growing has to show zeros, whatever the mix had past its end. That may take a sync.
            versions = [(mount / name).read_bytes() + bytes(rng.choice([1, 5000]))]
            os.ftruncate(fd, len(versions[0]))
            stored = [(lab.source / name).read_bytes()]
            for _ in range(rng.choice([1, 1, 4])):
                assert (mount / name).read_bytes() == versions[-1]
                versions.append(change_at_random(rng, fd, versions[-1]))
                stored.append((lab.source / name).read_bytes())
        for name in (f"{number + 1}.{copy}" for copy in range(10)):
            (lab.source / name).write_bytes(mix(rng, stored))
            assert (mount / name).read_bytes() == lab.decoder().read(name)
            yield harm_in((mount / name).read_bytes(), versions)


@pytest.mark.parametrize("options", [GCM, XTS, f"{GCM},backing_direct"])
def test_any_mix_of_pages_and_lengths_reads_as_old_or_new(lab, options):
    assert [harm for harm in harm_in_mixes(lab, options) if harm] == []
