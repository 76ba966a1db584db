"""A seeded history of changes to hidden names, with rotations, and the check of a power cut."""
import collections
import contextlib
import json
import os
import re

from harness import LIBC, data, measfs, opened, paths_under
from power.model import Versions

NAMES = ["a", "b", "c", "l" * 129, "m" * 255]
MAX_DEPTH = 3
DIRECTORY = "a directory"
UNSYNCED = "a file that is not synced yet"


def key_store(source):
    return json.loads((source / ".measfs/keys.json").read_text())


def key_number(source):
    """Each rotation leaves one slot, whose id is the seed of its key file."""
    return key_store(source)["slots"][0]["id"]


def key_file(lab, number):
    return lab.file(f"key {number}", data(32, number))


def tree_in(top, unread=()):
    """Each path leads to DIRECTORY, to a target, or to a content and an attribute."""
    def read(path):
        if path.is_symlink():
            return os.readlink(path)
        if path.is_dir():
            return DIRECTORY
        return path.read_bytes(), [os.getxattr(path, name) for name in os.listxattr(path)]

    found = {str(path.relative_to(top)): path for path in paths_under(top)}
    return {name: UNSYNCED if name in unread else read(path) for name, path in found.items()}


class NameHistory:
    """Each change is synced before the next begins, but the directories that it makes are new."""

    def __init__(self, lab, mount, recording, rng):
        self.lab, self.mount, self.now, self.rng = lab, mount, recording.now, rng
        self.top, self.ways = mount / "top", collections.Counter()
        self.keys, self.upgrades = Versions(key_number(lab.source)), Versions(0)
        self.top.mkdir(exist_ok=True)
        for path in (path for path in paths_under(self.top) if path.name.startswith("new")):
            path.unlink()
        # A conflict copy with so long a name would lose its tag once the other entry has gone.
        for path in sorted(paths_under(self.top), reverse=True):
            if len(path.name) > 255:
                path.rename(path.with_name(f"copy {path.name[-9:-1]}"))
        self.trees = Versions(tree_in(self.top))

    def play(self, steps):
        with opened(self.lab.source, os.O_RDONLY) as fd:
            assert LIBC.syncfs(fd) == 0
        began = self.now()
        weights = {self.create: 5, self.symlink: 2, self.link: 2, self.rename: 8, self.remove: 5,
                   self.rotate: 0.8, self.upgrade: 0.4}
        for step in (self.rotate, *self.rng.choices(list(weights), list(weights.values()),
                                                    k=steps // 4), self.upgrade):
            step()
            self.ways[step.__name__] += 1
        return began, self.now()

    @contextlib.contextmanager
    def changing(self, changes):
        """None removes a path. In between, another program's sync commits the journal."""
        tree = {**self.trees.latest, **changes}
        self.trees.add({path: what for path, what in tree.items() if what is not None}, self.now())
        yield
        if self.rng.random() < 0.3:
            with opened(self.lab.source / ".bystander", os.O_WRONLY | os.O_CREAT) as fd:
                os.write(fd, b"x"), os.fsync(fd)

    def sync(self, *paths):
        for directory in {parent for path in paths for parent in (self.top / path).parents
                          if parent.is_relative_to(self.top) and parent.exists()}:
            with opened(directory, os.O_RDONLY) as fd:
                os.fsync(fd)
        self.trees.mark_synced(self.now())

    def below(self, path):
        return [other for other in self.trees.latest if other.startswith(f"{path}/")]

    def free_path(self, outside=None):
        """Makes the directories on the way. None if something else is in the way."""
        parts = self.rng.choices(NAMES, k=self.rng.randint(1, MAX_DEPTH))
        paths = ["/".join(parts[:depth + 1]) for depth in range(len(parts))]
        if outside in paths or paths[-1] in self.trees.latest or any(
                self.trees.latest.get(path, DIRECTORY) != DIRECTORY for path in paths):
            return None
        for path in (path for path in paths[:-1] if path not in self.trees.latest):
            with self.changing({path: DIRECTORY}):
                os.mkdir(self.top / path)
        return paths[-1]

    def any_path(self, accepts=lambda what: True):
        paths = sorted(path for path, what in self.trees.latest.items() if accepts(what))
        return self.rng.choice(paths) if paths else None

    def create(self):
        if path := self.free_path():
            path = os.path.join(os.path.dirname(path), f"new{os.path.basename(path)}"[:255])
            content, value = self.rng.randbytes(self.rng.choice([0, 9000])), self.rng.randbytes(9)
            with self.changing({path: UNSYNCED}), opened(self.top / path,
                                                         os.O_WRONLY | os.O_CREAT) as fd:
                os.write(fd, content), os.setxattr(fd, "user.a", value), os.fsync(fd)
            with self.changing({path: (content, [value])}):
                self.sync(path)
            self.move(path, self.free_path() or self.any_path(lambda what: what != DIRECTORY))
            if path in self.trees.latest:
                self.unlink(path)

    def symlink(self):
        if path := self.free_path():
            target = "/" + "t" * self.rng.choice([5, 100, 2000])
            with self.changing({path: target}):
                os.symlink(target, self.top / path)
            self.sync(path)

    def link(self):
        old = self.any_path(lambda what: isinstance(what, tuple))
        if old and (new := self.free_path()):
            with self.changing({new: self.trees.latest[old]}):
                os.link(self.top / old, self.top / new)
            self.sync(new)

    def move(self, old, new):
        if new in (None, old) or (new in self.trees.latest and os.path.samestat(
                os.lstat(self.top / old), os.lstat(self.top / new))):
            return
        moved = {path: self.trees.latest[path] for path in (old, *self.below(old))}
        with self.changing({**dict.fromkeys(moved),
                            **{new + path[len(old):]: what for path, what in moved.items()}}):
            os.rename(self.top / old, self.top / new)
        self.sync(old, new)

    def rename(self):
        if (old := self.any_path()) and not any(path.count("/") > 5 for path in self.below(old)):
            self.move(old, self.free_path(outside=old))

    def unlink(self, path):
        is_directory = self.trees.latest[path] == DIRECTORY
        with self.changing({path: None}):
            (os.rmdir if is_directory else os.unlink)(self.top / path)
        self.sync(path)

    def remove(self):
        if path := self.any_path():
            self.unlink(max([path, *self.below(path)], key=len))

    def rotate(self):
        if len(key_store(self.lab.source).get("old_keys", [])) > 3:
            self.upgrade()
        number = self.keys.latest
        self.keys.add(number + 1, self.now())
        measfs("key", "rotate", self.lab.source, "--keyfile", key_file(self.lab, number),
               "--new-keyfile", key_file(self.lab, number + 1))
        self.keys.mark_synced(self.now())

    def upgrade(self):
        self.upgrades.add(self.upgrades.latest + 1, self.now())
        result = measfs("upgrade", "-r", self.mount.path)
        assert not result.stderr, result.stderr
        self.upgrades.mark_synced(self.now())

    def is_earlier_twin(self, path, what, trees):
        """btrfs can bring back an entry under its old key, which then shows as a conflict copy."""
        name = re.sub(r" \(conflict [0-9a-f]{8}\)$", "", path)
        return (name != path and not any(path in tree for tree in trees)
                and any(tree.get(name) == what for tree in self.trees.states))

    def check(self, mount, moment):
        """Yields as History.check() does. An upgrade may change nothing that is seen."""
        trees, keys = self.trees.possible_at(moment), self.keys.possible_at(moment)
        unread = {path for tree in trees for path, what in tree.items() if what == UNSYNCED}
        try:
            found = {path: what for path, what in tree_in(mount / "top", unread).items()
                     if not self.is_earlier_twin(path, what, trees)}
            shown = [{path: UNSYNCED if path in unread else what for path, what in tree.items()}
                     for tree in trees]
            # A rename is one call on the source, but btrfs can come back with both names.
            is_right = any(tree.items() <= found.items() for tree in shown) and all(
                any(tree.get(path) == what for tree in shown) for path, what in found.items())
            harm = None if is_right else (
                f"it differs in {[sorted(found.keys() ^ tree.keys()) for tree in trees]}")
        except OSError as error:
            harm = str(error)
        yield "hidden names", "top", len(trees) > 1, harm
        yield "upgrade", "top", len(self.upgrades.possible_at(moment)) > 1, None
        yield "rotation", "keys.json", len(keys) > 1, (
            None if key_number(self.lab.source) in keys else "the new key is lost")
