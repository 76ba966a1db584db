"""A seeded history of changes to a source, and the check of what a power cut left of it."""
import contextlib
import ctypes
import json
import os
import sqlite3

from harness import GCM, GCM_V1, LIBC, XTS, XTS_V1, data, measfs, opened, set_switch
from power.model import Versions, change_at_random, harm_in

# Each kind of file, and the mount options that make it. The last two are converted now and then.
KINDS = {"plain": "rw", "gcm": GCM, "xts": XTS, "gcm-version-1": GCM_V1,
         "converted": "rw", "upgraded": XTS_V1}
CONVERTED = list(KINDS)[-2:]
FILES_OF_A_KIND = 2
JOURNAL_MODES = ["wal", "delete"]
SYNC_FILE_RANGE_WRITE_AND_WAIT = 7


def names_of(kind):
    return [f"{kind}.{number}" for number in range(FILES_OF_A_KIND)]


def make_files(lab, key_option):
    """Makes those that are missing. An upgraded file starts again in version 1."""
    for kind, options in KINDS.items():
        names = [name for name in names_of(kind)
                 if kind == "upgraded" or not (lab.source / name).exists()]
        if names:
            mount = lab.mount(f"{options},{key_option}")
            for name in names:
                (mount / name).unlink(missing_ok=True)
                (mount / name).write_bytes(data(20_000, name))
            mount.unmount()


def connect(path, mode):
    database = sqlite3.connect(path, isolation_level=None)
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
                      for kind in KINDS for name in names_of(kind)}
        self.formats = {name: Versions(format_of(mount / name)) for name in self.files}
        for name in (name for name, versions in self.formats.items() if versions.latest == 0):
            # The mount encrypts by default, so it would otherwise encrypt this once it is empty.
            set_switch(mount / name, False)
            # XFS leaves what the last cut lost of an append behind the end of a plain file, and can
            # show it after the next cut, with or without measfs. Writing the file anew clears it.
            (mount / name).write_bytes(self.files[name].latest)
        self.slots = Versions(slot_count(lab.source))
        self.rows = {}

    def play(self, steps):
        """Returns the moments at which the changes began and ended."""
        with contextlib.ExitStack() as stack:
            self.fds = {name: stack.enter_context(opened(self.mount / name)) for name in self.files}
            self.databases = {mode: stack.enter_context(contextlib.closing(
                connect(self.mount / f"{mode}.db", mode))) for mode in JOURNAL_MODES}
            for mode, database in self.databases.items():
                database.execute("create table if not exists t (id integer primary key, a, b)")
                self.rows[mode] = Versions(database.execute("select count(*) from t").fetchone()[0])
            with opened(self.lab.source, os.O_RDONLY) as fd:
                assert LIBC.syncfs(fd) == 0
            began = self.now()
            weights = {self.change: 50, self.sync: 10, self.write_back: 25, self.commit_journal: 8,
                       self.convert: 1.5, self.upgrade: 0.5, self.change_keys: 0.5,
                       self.add_row: 4}
            for step in self.rng.choices(list(weights), list(weights.values()), k=steps):
                step()
            return began, self.now()

    def change(self):
        name = self.rng.choice([name for name in self.files if name not in names_of("upgraded")])
        began = self.now()
        versions = self.files[name]
        versions.add(change_at_random(self.rng, self.fds[name], versions.latest), began)

    def sync(self):
        name = self.rng.choice(list(self.files))
        self.rng.choice([os.fsync, os.fdatasync])(self.fds[name])
        self.files[name].mark_synced(self.now())

    def write_back(self):
        """Sends some or all pages of a backing file to the disk, as memory pressure would."""
        with opened(self.lab.source / self.rng.choice(list(self.files)), os.O_RDONLY) as fd:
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

    def upgrade(self):
        """Version 1 makes no promise about changes, so these files are only ever converted."""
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
        counts = self.slots.possible_at(moment)
        yield "keys", "keys.json", len(counts) > 1, (
            None if slot_count(self.lab.source) in counts else "a slot is lost")
        for mode, versions in self.rows.items():
            counts = versions.possible_at(moment)
            yield f"sqlite-{mode}", f"{mode}.db", len(counts) > 1, harm_in_database(
                mount / f"{mode}.db", mode, counts)


def harm_in_database(path, mode, counts):
    try:
        with contextlib.closing(connect(path, mode)) as database:
            (verdict,) = database.execute("pragma integrity_check").fetchone()
            rows = database.execute("select id, a from t order by id").fetchall()
    except sqlite3.Error as error:
        return str(error)
    if verdict != "ok":
        return verdict
    if len(rows) not in counts or rows != [(number, row(number)) for number in range(len(rows))]:
        return f"it has {len(rows)} rows, and should have one of {counts}, all intact"
    return None
