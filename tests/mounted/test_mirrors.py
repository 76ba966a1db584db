"""A seeded history of ordinary work, of every command that changes a source, of kills and of
mirrors. Each mirror opens whole with the secret of its time, and no plaintext stays behind.

For a longer run: ./dev test -k test_mirrors --histories 100
"""
import json
import os
import random
import shutil
import time
from collections import Counter

import pytest

import decoder
from faults import KILL, Faults
from harness import CACHES, data, measfs, paths_under, run, set_switch
from trees import rotate

STEPS = 90


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("histories")))


def tree_of(top):
    def what(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): what(path) for path in paths_under(top)}


class History:
    """Does the ordinary work in a bare directory too, which is what the mirrors must show."""

    def __init__(self, lab, hides_names, seed):
        self.lab, self.hides_names, self.rng = lab, hides_names, random.Random(seed)
        measfs("init", "source", "--keyfile", lab.file("key", data(32)),
               "--hide-names" if hides_names else "--selective")
        cipher = self.rng.choice(["gcm", "xts"])
        self.faults = Faults(lab, f"keyfile=key,cipher=aes-256-{cipher},{CACHES[seed % 3]}")
        self.mount, self.bare = self.faults.mount, lab.directory("bare")
        self.secrets, self.contents, self.done = 0, [], Counter()
        self.must_be_encrypted = set()  # of the contents
        self.in_both(lambda top: (top / "always").write_bytes(b""))

    def in_both(self, action):
        action(self.bare), action(self.mount.path)

    def any_path(self, prefix):
        """Of an entry that is there, or else None."""
        paths = sorted(path for path in tree_of(self.bare) if os.path.basename(path)[0] == prefix)
        return self.rng.choice(paths) if paths else None

    def some_name(self, prefix):
        directory = self.rng.choice([self.any_path("d") or ".", "."])
        return f"{directory}/{prefix}{self.rng.choice(['0', '1', '2', '3', 'x' * 200])}"

    def new_content(self):
        """Each has a size of its own. On no filesystem would rsync see another of the same size
        and second."""
        self.contents.append(f"<secret {len(self.contents)}>".encode())
        return self.contents[-1].ljust(20 + 7 * len(self.contents), b".")

    def contents_under(self, path):
        top = self.bare / path
        files = [top] if top.is_file() else [path for path in paths_under(top)
                                             if not path.is_symlink() and path.is_file()]
        return {file.read_bytes().rstrip(b".") for file in files}

    def write(self):
        name, content = self.some_name("f"), self.new_content()
        self.in_both(lambda top: (top / name).write_bytes(content))

    def save(self):
        def through_temporary_file(top):
            (top / "temporary").write_bytes(content)
            os.rename(top / "temporary", top / name)

        name, content = self.any_path("f"), self.new_content()
        if name and os.path.dirname(name) == "":
            if self.contents_under(name) <= self.must_be_encrypted:
                self.must_be_encrypted.add(self.contents[-1])
            self.in_both(through_temporary_file)

    def make_directory(self):
        name = self.some_name("d")
        self.in_both(lambda top: (top / name).mkdir(exist_ok=True))

    def make_link(self):
        name, target = self.some_name("l"), "/".join("t" * self.rng.choice([5, 500]))
        self.in_both(lambda top: ((top / name).unlink(missing_ok=True),
                                  os.symlink(target, top / name)))

    def rename(self, mount_top=None):
        prefix = self.rng.choice("df")
        old = self.any_path(prefix)
        new = old and os.path.join(os.path.dirname(old), f"{prefix}{self.rng.randrange(4)}")
        if old and not (self.bare / new).exists():
            for top in (self.bare, mount_top or self.mount.path):
                os.rename(top / old, top / new)

    def remove(self):
        name = self.any_path(self.rng.choice("ffld"))
        if name:
            self.in_both(lambda top: run("rm", "-r", top / name))

    def encrypt(self, check=True):
        path = self.rng.choice([self.any_path("d") or ".", self.any_path("f") or ".", "."])
        if measfs("encrypt", "-r", self.mount / path, check=check).returncode == 0:
            self.must_be_encrypted |= self.contents_under(path)

    def decrypt(self, check=True):
        path = self.rng.choice([self.any_path("d") or ".", self.any_path("f") or ".", "."])
        if not self.hides_names:
            self.must_be_encrypted -= self.contents_under(path)
            measfs("decrypt", "-r", self.mount / path, check=check)

    def convert_there_and_back(self):
        name = self.any_path("f")
        if name and not self.hides_names:
            set_switch(self.mount / name, False), set_switch(self.mount / name, True)

    def rotate(self):
        self.secrets += 1
        rotate(self.lab, self.secrets)

    def upgrade(self, check=True):
        measfs("upgrade", "-r", self.mount.path, check=check)

    def change_secret(self):
        self.secrets += 1
        measfs("key", "add", "source", "--replace", "--keyfile", "key", "--new-keyfile",
               self.lab.file("new", data(32, self.secrets)))
        os.rename("new", "key")

    def lock(self):
        measfs("lock", self.mount.path), measfs("unlock", self.mount.path, "--keyfile", "key")

    def repair(self):
        self.mount.unmount()
        self.settle_offline()
        self.mount.start()

    def settle_offline(self):
        measfs("fsck", "source", "--keyfile", "key", "--repair")
        if not self.hides_names:
            for state in ("on", "off"):
                measfs("require", "source", state, "--keyfile", "key")

    def kill(self):
        command = self.rng.choice([self.upgrade, self.upgrade, self.encrypt, self.decrypt])
        if command == self.upgrade:
            self.rotate()
        began = time.time()
        if not self.faults.during(lambda: command(check=False), self.rng.randrange(20, 400),
                                  KILL)[0]:
            return
        self.done["killed"] += 1
        self.mount.kill()
        ended = time.time()
        if not self.hides_names:
            self.rename(self.lab.source)
        if self.rng.random() < 0.7 and not self.has_escaped_rsync(began, ended):
            self.mirror()
        if self.rng.random() < 0.3:
            self.settle_offline()
        self.mount.start()

    def has_escaped_rsync(self, began, ended):
        """Whether a half-written file has the size and the second of its copy in a mirror. The
        source dates such a write, so this is the manual's limit for two writes in one second."""
        def escapes(path, copy):
            ours, theirs = path.lstat(), copy.lstat()
            return (int(began - 0.1) <= int(ours.st_mtime) == int(theirs.st_mtime) <= ended
                    and ours.st_size == theirs.st_size and ours.st_mtime_ns != theirs.st_mtime_ns)

        pairs = [(path, self.lab.path / name / path.relative_to(self.lab.source))
                 for path in paths_under(self.lab.source) for name in ("exact", "growing")]
        return any(path.is_file() and copy.is_file() and escapes(path, copy)
                   for path, copy in pairs if not path.is_symlink())

    def mirror(self):
        expected = tree_of(self.bare)
        for name, flags in (("exact", ["--delete"]), ("growing", [])):
            run("rsync", "-a", *flags, "source/", f"{name}/")
            self.check_copy(name, expected)
        if self.mount.process:
            assert tree_of(self.lab.path / "exact") == tree_of(self.lab.source)

    def check_copy(self, name, expected):
        """On a copy of it, since a mount finishes what a kill has interrupted."""
        shutil.rmtree("restored", ignore_errors=True)
        run("cp", "-a", name, "restored")
        copy = self.lab.mount("keyfile=key,profile=off", source=self.lab.path / "restored",
                              at=self.lab.directory("other"))
        if name == "exact":
            assert tree_of(copy.path) == expected
        for path, what in expected.items():
            assert what is False or what == (os.readlink(copy / path) if isinstance(what, str)
                                             else (copy / path).read_bytes()), path
        copy.unmount()
        report = json.loads(measfs("fsck", "restored", "--keyfile", "key", "--json",
                                   check=False).stdout)
        # A mirror that deletes nothing keeps the entries of a directory that has been renamed.
        assert [found for found in report["findings"] if found["damaged"] and not (
            name == "growing" and "from another directory" in found["message"])] == []

    def check_plaintext(self):
        reader = decoder.Source("source", keyfile=(self.lab.path / "key").read_bytes())
        plain = {what.rstrip(b".") for path, what in tree_of(self.bare).items()
                 if isinstance(what, bytes) and reader.kind(path) == "plain"}
        stored = b"".join(what for what in tree_of(self.lab.source).values()
                          if isinstance(what, bytes))
        found = {content for content in self.contents if content in stored}
        assert found <= plain - self.must_be_encrypted and not (self.hides_names and found)

    def step(self):
        weights = {self.write: 8, self.save: 2, self.make_directory: 2, self.make_link: 1,
                   self.rename: 3, self.remove: 2, self.encrypt: 3, self.decrypt: 1,
                   self.convert_there_and_back: 1, self.rotate: 1, self.upgrade: 3,
                   self.change_secret: 1, self.lock: 1, self.repair: 1, self.kill: 3,
                   self.mirror: 4}
        (action,) = self.rng.choices(list(weights), list(weights.values()))
        print(action.__name__)
        action()
        self.done[action.__name__] += 1
        self.check_plaintext()


@pytest.mark.heavy
@pytest.mark.parametrize("names", ["visible", "hidden"])
def test_every_mirror_opens_whole_and_no_plaintext_stays(lab, names, seed):
    history = History(lab, names == "hidden", seed)
    for _ in range(STEPS):
        history.step()
    history.upgrade()
    history.mirror()
    assert tree_of(history.mount.path) == tree_of(history.bare)
    print(dict(history.done))
