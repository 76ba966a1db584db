"""A tree with one of everything that a source can hide, and what is seen of a tree."""
import os
import stat

from harness import data, measfs, paths_under

SECRET = "classified"
LONG_NAME = SECRET.ljust(255, "n")


def hidden_mount(lab, options="", **how):
    if how.get("user") is not None:
        os.chown(lab.source, how["user"], how["user"])
    key = lab.file("key", data(32))
    identity = {"user": how["user"], "group": how["user"]} if how.get("user") else {}
    measfs("init", lab.source, "--hide-names", "--keyfile", key, **identity,
           env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    return lab.mount(f"keyfile={key},{options}", **how)


def plant(top):
    """Every name, target, attribute and content has SECRET in it."""
    deep = top / f"{SECRET} directory" / LONG_NAME
    deep.mkdir(parents=True)
    (top / f"{SECRET} empty").mkdir()
    for length in (15, 16, 17, 128, 129, 254):
        (deep / SECRET.ljust(length, "x")).write_bytes(SECRET.encode() * length * 9)
    for name in (SECRET, f"{SECRET}A", f"{SECRET}a", f"{SECRET}\n\udcff\u00e9", f".{SECRET}"):
        (top / name).write_bytes(os.fsencode(name) * 2)
    for length in (10, 615, 616, 4095):
        os.symlink(SECRET.ljust(length, "t"), deep / f"{SECRET} link {length}")
    os.link(top / SECRET, deep / f"{SECRET} twin")
    for path in (top, deep, top / SECRET):
        os.setxattr(path, f"user.{SECRET}", SECRET.encode())
    os.setxattr(top / f"{SECRET}a", f"user.{SECRET}".ljust(255, "k"), b"")


def seen_in(top, with_attributes=True):
    found = {}
    for path in (top, *paths_under(top)):
        attributes = path.lstat()
        if stat.S_ISLNK(attributes.st_mode):
            what = ["link", os.readlink(path), attributes.st_size]
        else:
            what = ["directory"] if path.is_dir() else ["file", path.read_bytes()]
            what += [{name: os.getxattr(path, name) for name in os.listxattr(path)
                      if name.startswith("user.") and with_attributes}]
        found[str(path.relative_to(top))] = what
    return found


def decoded(reader, path="."):
    """The same as seen_in(), by the decoder."""
    stored = reader.stored_path(path)
    if stored.is_symlink():
        return {path: ["link", reader.readlink(path), len(reader.readlink(path))]}
    if not stored.is_dir():
        return {path: ["file", reader.read(path), reader.attributes(path)]}
    found = {path: ["directory", reader.attributes(path)]}
    for name in reader.listdir(path):
        found |= decoded(reader, os.path.normpath(f"{path}/{name}"))
    return found


def rotate(lab, generation=1, **options):
    """The key file stays at one path. The first has the seed 0."""
    result = measfs("key", "rotate", "source", "--keyfile", "key", "--new-keyfile",
                    lab.file("new", data(32, generation)), **options)
    lab.file("key", data(32, generation))
    return result


def mount_of_kind(lab, names, options=""):
    """A mount that encrypts with the key file "key". `names` is "visible" or "hidden"."""
    if names == "hidden":
        return hidden_mount(lab, options)
    measfs("init", lab.source, "--keyfile", lab.file("key", data(32)))
    return lab.mount(f"keyfile={lab.path / 'key'},{options}")
