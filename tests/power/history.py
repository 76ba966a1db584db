"""A seeded history of changes to a source, and the check of what a power cut left of it."""
import collections
import contextlib
import ctypes
import json
import os
import sqlite3
import struct

import decoder
import version_1
from harness import GCM, LIBC, XTS, data, is_encrypted, measfs, opened, set_switch
from power.durable import ways_for, write_durably
from power.model import MAX_SIZE, Versions, any_place, change_at_random, harm_in

# The files of each kind, with the mount options that make them.
KINDS = {
    "plain": ["rw", "rw"], "gcm": [GCM, GCM], "xts": [XTS, XTS],
    "converted": ["rw", "rw"],  # switched now and then
    "upgraded": ["gcm", "xts"],  # in version 1 at first, and made by version_1.py
    "durable": ["rw", GCM, XTS],  # changed only in ways that promise durability
    "large": [GCM, XTS],  # overwritten in transfers that are long enough for io_uring
    "control": [GCM]}  # said to be synced when it is not, so that the check has to find harm
CHANGED_AT_RANDOM = ["plain", "gcm", "xts", "converted", "upgraded"]
CONVERTED = ["converted", "upgraded"]
LARGE_BYTES, LARGE_WRITE_BYTES = 700_000, 560_000
JOURNAL_MODES = ["wal", "delete"]
SYNC_FILE_RANGE_WRITE_AND_WAIT = 7


def names_of(*kinds):
    return [f"{kind}.{number}" for kind in kinds for number in range(len(KINDS[kind]))]


def make_files(lab, key, is_new):
    """An upgraded file starts each history in version 1."""
    wanted = {name: options for kind in KINDS for name, options in zip(names_of(kind), KINDS[kind])}
    for name in names_of("upgraded"):
        (lab.source / name).unlink(missing_ok=True)
        version_1.store(decoder.Source(lab.source, keyfile=key.read_bytes()), lab.source / name,
                        data(20_000, name), wanted.pop(name))
    for options in sorted(set(wanted.values())) if is_new else ():
        mount = lab.mount(f"{options},keyfile={key}")
        for name in (name for name in wanted if wanted[name] == options):
            (mount / name).write_bytes(data(LARGE_BYTES if "large" in name else 20_000, name))
        (mount / "names").mkdir(exist_ok=True)
        set_switch(mount / "names", True)
        mount.unmount()


def entries_of(directory):
    """A directory stands for its policy. "new" is a file that is still being written."""
    return {path.name: is_encrypted(path) if path.is_dir() else path.read_bytes()
            for path in directory.iterdir() if path.name != "new"}


def connect(mount, mode):
    database = sqlite3.connect(mount / f"{mode}.db", isolation_level=None)
    if "cache=none" in mount.options:
        # Then WAL needs no shared map.
        database.execute("pragma locking_mode = exclusive")
    database.execute(f"pragma journal_mode = {mode}")
    # With a rollback journal, only EXTRA makes the commit itself durable.
    database.execute("pragma synchronous = extra")
    database.execute("pragma wal_autocheckpoint = 12")
    return database


def row(number):
    return data(300 + number * 977 % 5000, number)


def format_of(path):
    """The version of an encrypted file, and 0 for a plain one."""
    return int(os.getxattr(path, "user.measfs.version"))


def slot_count(source):
    return len(json.loads((source / ".measfs/keys.json").read_text())["slots"])


class History:
    """Works on a mount whose source lies on a Recording. What it finds there counts as synced."""

    def __init__(self, lab, mount, recording, rng):
        self.lab, self.mount, self.now, self.rng = lab, mount, recording.now, rng
        self.files = {name: Versions((mount / name).read_bytes())
                      for name in names_of(*KINDS)}
        self.formats = {name: Versions(format_of(mount / name)) for name in self.files}
        for name in (name for name, versions in self.formats.items() if versions.latest == 0):
            # The mount encrypts by default, so it would otherwise encrypt this once it is empty.
            set_switch(mount / name, False)
            # XFS leaves what the last cut lost of an append behind the end of a plain file, and can
            # show it after the next cut, with or without measfs. Writing the file anew clears it.
            (mount / name).write_bytes(self.files[name].latest)
        self.slots = Versions(slot_count(lab.source))
        self.entries = Versions(entries_of(mount / "names"))
        self.rows, self.ways = {}, collections.Counter()

    def play(self, steps):
        """Returns the moments at which the changes began and ended."""
        with contextlib.ExitStack() as stack:
            self.fds = {name: stack.enter_context(opened(self.mount / name)) for name in self.files}
            self.databases = {mode: stack.enter_context(contextlib.closing(
                connect(self.mount, mode))) for mode in JOURNAL_MODES}
            for mode, database in self.databases.items():
                database.execute("create table if not exists t (id integer primary key, a, b)")
                self.rows[mode] = Versions(database.execute("select count(*) from t").fetchone()[0])
            with opened(self.lab.source, os.O_RDONLY) as fd:
                assert LIBC.syncfs(fd) == 0
            began = self.now()
            weights = {self.change: 50, self.sync: 10, self.write_back: 25, self.commit_journal: 8,
                       self.convert: 1, self.convert_together: 1, self.upgrade: 0.5,
                       self.change_keys: 0.5,
                       self.add_row: 4, self.write_durably: 12, self.change_names: 4,
                       self.overwrite_large: 0.5, self.pretend_to_sync: 2}
            for step in (self.overwrite_large, self.pretend_to_sync,
                         *self.rng.choices(list(weights), list(weights.values()), k=steps)):
                step()
            return began, self.now()

    def change(self):
        name = self.rng.choice(names_of(*CHANGED_AT_RANDOM))
        began = self.now()
        versions = self.files[name]
        versions.add(change_at_random(self.rng, self.fds[name], versions.latest), began)
        if self.formats[name].latest == 1:
            self.formats[name].add(2, began)

    def sync(self):
        name = self.rng.choice(names_of(*CHANGED_AT_RANDOM, "large"))
        self.rng.choice([os.fsync, os.fdatasync])(self.fds[name])
        self.files[name].mark_synced(self.now())

    def note_write(self, name, content, offset, began):
        old = self.files[name].latest
        self.files[name].add(
            old[:offset].ljust(offset, b"\0") + content + old[offset + len(content):], began)

    def overwrite(self, name, length):
        content, began = self.rng.randbytes(length), self.now()
        offset = self.rng.randrange(len(self.files[name].latest) - length)
        assert os.pwrite(self.fds[name], content, offset) == length
        self.note_write(name, content, offset, began)

    def overwrite_large(self):
        self.overwrite(self.rng.choice(names_of("large")), LARGE_WRITE_BYTES)

    def pretend_to_sync(self):
        self.overwrite("control.0", 5000)
        self.files["control.0"].mark_synced(self.now())

    def write_durably(self):
        name, way = self.rng.choice(names_of("durable")), self.rng.choice(
            ways_for(self.mount.options))
        size, began = len(self.files[name].latest), self.now()
        offset = self.rng.choice([any_place(self.rng, size), size]) % MAX_SIZE
        content = self.rng.randbytes(self.rng.choice([100, 4096, 8192, 20_000]))
        self.note_write(name, write_durably(way, self.mount / name, content, offset), offset, began)
        self.files[name].mark_synced(self.now())
        self.ways[way] += 1

    def change_names(self):
        """Removes an entry, makes a directory, or puts a file in place as careful programs do."""
        top, name = self.mount / "names", self.rng.choice("abcdef")
        entries, began = dict(self.entries.latest), self.now()
        if name in entries and (entries[name] is True or self.rng.random() < 0.5):
            (os.rmdir if entries.pop(name) is True else os.unlink)(top / name)
        elif name not in entries and self.rng.random() < 0.3:
            entries[name] = True
            os.mkdir(top / name)
        else:
            entries[name] = self.rng.randbytes(self.rng.choice([0, 100, 9000]))
            (top / "new").unlink(missing_ok=True)
            with opened(top / "new", os.O_WRONLY | os.O_CREAT) as fd:
                os.write(fd, entries[name])
                os.fsync(fd)
            os.rename(top / "new", top / name)
        self.entries.add(entries, began)
        if "dirsync" not in self.mount.options:
            with opened(top, os.O_RDONLY) as fd:
                os.fsync(fd)
        self.entries.mark_synced(self.now())

    def write_back(self):
        """Sends some or all pages of a backing file to the disk, as memory pressure would."""
        name = self.rng.choice(names_of(*CHANGED_AT_RANDOM, "large"))
        with opened(self.lab.source / name, os.O_RDONLY) as fd:
            start = self.rng.choice([0, self.rng.randrange(os.fstat(fd).st_size + 1)])
            length = self.rng.choice([0, 0, 1, 20_000])
            assert LIBC.sync_file_range(fd, ctypes.c_int64(start), ctypes.c_int64(length),
                                        SYNC_FILE_RANGE_WRITE_AND_WAIT) == 0

    def commit_journal(self):
        """Syncing any other file can make lengths durable before the pages that go with them."""
        with opened(self.lab.source / "bystander", os.O_WRONLY | os.O_CREAT | os.O_APPEND) as fd:
            os.write(fd, b"x")
            os.fsync(fd)

    def convert(self):
        name = self.rng.choice(names_of("converted"))
        versions = self.formats[name]
        versions.add(2 - versions.latest, self.now())
        set_switch(self.fds[name], versions.latest == 2)
        versions.mark_synced(self.now())

    def convert_together(self):
        """One batch, as measfs encrypt -r makes them. That, too, goes on to ask for each file."""
        names, version = names_of("converted"), self.rng.choice([0, 2])
        for name in names:
            self.formats[name].add(version, self.now())
        numbers = [os.fstat(self.fds[name]).st_ino for name in names]
        os.setxattr(self.fds[names[0]], "system.measfs.batch",
                    (b"e" if version else b"d") + struct.pack(f"{len(numbers)}Q", *numbers))
        for name in names:
            assert format_of(self.mount / name) == version
            self.formats[name].mark_synced(self.now())
            set_switch(self.fds[name], version == 2)
        # A batch syncs the whole filesystem, and so the control too.
        self.pretend_to_sync()

    def upgrade(self):
        name = self.rng.choice(names_of("upgraded"))
        self.formats[name].add(2, self.now())
        measfs("upgrade", self.mount / name)
        self.formats[name].mark_synced(self.now())

    def change_keys(self):
        secret = self.lab.file("new key", self.rng.randbytes(32))
        self.slots.add(self.slots.latest + 1, self.now())
        measfs("key", "add", self.lab.source, "--keyfile", "key", "--new-keyfile", secret)
        self.slots.mark_synced(self.now())

    def add_row(self):
        mode = self.rng.choice(JOURNAL_MODES)
        number = self.rows[mode].latest
        self.rows[mode].add(number + 1, self.now())
        self.databases[mode].execute("begin")
        self.databases[mode].execute("insert into t values (?, ?, 0)", (number, row(number)))
        self.databases[mode].execute("update t set b = b + 1 where id % 3 = ?", (number % 3,))
        self.databases[mode].execute("commit")
        self.rows[mode].mark_synced(self.now())

    def check(self, mount, moment):
        """Yields the kind and name of each subject, whether it was changing, and any harm."""
        for name, versions in self.files.items():
            possible = versions.possible_at(moment)
            try:
                harm = harm_in((mount / name).read_bytes(), possible)
            except OSError as error:
                harm = error.strerror
            formats, found = self.formats[name].possible_at(moment), format_of(mount / name)
            if found not in formats:
                harm = f"its format is {found}, and should be one of {formats}"
            kind = name.split(".")[0]
            yield kind, name, len(set(formats) if kind in CONVERTED else possible) > 1, harm
        listings = self.entries.possible_at(moment)
        yield "names", "names", len(listings) > 1, (
            None if entries_of(mount / "names") in listings else "its entries are wrong")
        counts = self.slots.possible_at(moment)
        yield "keys", "keys.json", len(counts) > 1, (
            None if slot_count(self.lab.source) in counts else "a slot is lost")
        for mode, versions in self.rows.items():
            counts = versions.possible_at(moment)
            yield f"sqlite-{mode}", f"{mode}.db", len(counts) > 1, harm_in_database(
                mount, mode, counts)


def harm_in_database(mount, mode, counts):
    try:
        with contextlib.closing(connect(mount, mode)) as database:
            (verdict,) = database.execute("pragma integrity_check").fetchone()
            rows = database.execute("select id, a from t order by id").fetchall()
    except sqlite3.Error as error:
        return str(error)
    if verdict != "ok":
        return verdict
    if len(rows) not in counts or rows != [(number, row(number)) for number in range(len(rows))]:
        return f"it has {len(rows)} rows, and should have one of {counts}, all intact"
    return None
