"""Other users get what the source would give them, and a normal user can run the daemon."""
import errno
import itertools
import os
import stat

import pytest

from harness import NOBODY, as_user, data, fails_with, is_encrypted, measfs, opened, run, set_switch

pytestmark = pytest.mark.root

ALICE, BOB, STAFF = 1001, 1002, 2000


@pytest.fixture
def both(lab, options):
    """A directory in a mount and one outside it. What happens outside is right."""
    mount = lab.mount(f"{options},allow_other,suid")
    (mount / "d").mkdir()
    return mount / "d", lab.directory("native")


def outcome(uid, action, groups=()):
    try:
        return as_user(uid, action, groups)
    except OSError as error:
        return errno.errorcode[error.errno]


def describe(path):
    attributes = os.lstat(path)
    return (oct(attributes.st_mode), attributes.st_uid, attributes.st_gid,
            run("getfacl", "-cnP", path).stdout)


def append(path):
    with opened(path, os.O_WRONLY | os.O_APPEND) as fd:
        return os.write(fd, b"x")


def test_new_files_follow_umask_acl_and_group(both):
    def create(directory):
        os.umask(0o077)
        os.mkdir(directory / "dir")
        os.mkfifo(directory / "fifo")
        os.symlink("x", directory / "link")
        os.close(os.open(directory / "file", os.O_CREAT | os.O_WRONLY, 0o6775))

    def observe(top):
        for name, mode in (("umask", 0o770), ("acl", 0o770), ("setgid", 0o2770)):
            (top / name).mkdir()
            os.chown(top / name, 0, STAFF)
            os.chmod(top / name, mode)
        run("setfacl", "-m", f"d:u:{BOB}:rwx,d:o::r", top / "acl")
        for name in ("umask", "acl", "setgid"):
            assert outcome(BOB, lambda: create(top / name)) == "EACCES"
            as_user(ALICE, lambda: create(top / name), [STAFF])
        return [describe(path) for path in sorted(top.glob("*/*"))]

    assert observe(both[0]) == observe(both[1])


def test_access_follows_modes_groups_and_acls(both):
    def observe(top):
        results = []
        acls = ("", f"u:{BOB}:rw", f"u:{BOB}:-")
        for mode, acl in itertools.product((0o640, 0o604, 0o620), acls):
            path = top / f"{mode}{acl}"
            path.write_text("text")
            os.chown(path, ALICE, STAFF)
            os.chmod(path, mode)
            if acl:
                run("setfacl", "-m", acl, path)
            results += [outcome(BOB, action, groups) for groups in ([], [STAFF])
                        for action in (path.read_text, lambda: append(path), lambda: path.chmod(0))]
        return results

    assert observe(both[0]) == observe(both[1])


@pytest.mark.parametrize("mode, groups", [(0o6777, []), (0o2666, []), (0o2666, [STAFF])],
                         ids=["executable", "outside the group", "in the group"])
def test_set_id_bits_are_dropped_as_on_the_source(both, mode, groups):
    def allocate(path):
        with opened(path) as fd:
            os.posix_fallocate(fd, 0, 9000)

    def copy_into(path):
        with opened(path) as fd:
            os.copy_file_range(fd, fd, 2, 0, 10)

    def observe(top):
        modes = []
        for uid, change in itertools.product((0, ALICE, BOB), (
                append, allocate, copy_into, lambda path: os.truncate(path, 1),
                lambda path: path.write_text(""), lambda path: os.chown(path, -1, ALICE),
                lambda path: os.chown(path, -1, -1),
                lambda path: run("setfacl", "-m", "u:7:r", path, check=False))):
            (top / "f").write_text("text")
            os.listdir(top)  # by when the news of its closing has arrived
            os.chown(top / "f", ALICE, STAFF)
            os.chmod(top / "f", mode)
            is_refused = outcome(uid, lambda: change(top / "f") and None, groups)
            modes.append((is_refused, oct(os.stat(top / "f").st_mode)))
            os.unlink(top / "f")
        return modes

    assert observe(both[0]) == observe(both[1])


def test_trusted_xattrs_are_listed_for_root_alone(lab):
    mount = lab.mount("allow_other")
    os.setxattr(mount.path, "trusted.x", b"1")
    assert os.listxattr(mount.path) == ["trusted.x"]
    assert as_user(ALICE, lambda: os.listxattr(mount.path)) == []


def test_write_only_and_read_only_files_of_a_normal_user(lab, options):
    mount = lab.mount(options, user=NOBODY)
    script = """set -e
        git init -q ../home/repo
        git -C ../home/repo -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m m
        cp -a ../home/repo repo
        git -C repo fsck
        echo a >f; chmod 200 f; echo x >>f; stat -c '%a %s' f; chmod 600 f; cat f
        find repo/.git/objects -type f -printf '%m\\n' | sort -u"""
    output = run("sh", "-c", f"cd {mount.path}; {script}", user=NOBODY, group=NOBODY,
                 env={"PATH": os.environ["PATH"], "HOME": str(lab.path / "home")}).stdout
    assert output == "200 4\na\nx\n444\n"


@pytest.mark.parametrize("kind", ["encrypt", "encrypt,cipher=aes-256-xts", "defaults"])
def test_looking_at_what_its_owner_may_not_read_moves_no_time(lab, kind):
    def prepare():
        (mount / "d").mkdir()
        (mount / "f").write_bytes(data(5000))
        set_switch(mount / "d", True)
        (mount / "d/makes the key").touch()

    def look():
        return (run("ls", "-l", mount.path).stdout.count(" 5000 "),
                [os.getxattr(mount / name, "system.measfs.encrypt") for name in "df"])

    def state():
        found = [os.stat(lab.source / name) for name in "df"]
        return [(attr.st_mode, attr.st_atime_ns, attr.st_mtime_ns, attr.st_ctime_ns)
                for attr in found]

    if run("unshare", "-r", "true", user=NOBODY, group=NOBODY, check=False).returncode:
        pytest.skip("a normal user may not have a user namespace here")
    mount = lab.mount(kind, user=NOBODY)
    as_user(NOBODY, prepare)
    mount.unmount()
    for name in "df":
        os.chmod(lab.source / name, 0)
    before = state()
    mount.start()
    assert as_user(NOBODY, look) == (1, [b"1", b"0" if kind == "defaults" else b"1"])
    assert state() == before


def test_an_unreadable_plain_file_is_not_carried_into_an_encrypting_directory(lab):
    def move():
        (mount / "vault").mkdir()
        set_switch(mount / "vault", True)
        (mount / "f").write_bytes(bytes(200) + b"text")
        os.chmod(mount / "f", 0)
        os.rename(mount / "f", mount / "vault/f")

    mount = lab.mount(user=NOBODY)
    assert outcome(NOBODY, move) == "EXDEV"


def test_a_normal_user_converts_files_whatever_their_mode(lab):
    mount = lab.mount(user=NOBODY)

    def prepare():
        (mount / "d").mkdir()
        for name, mode in (("read-only", 0o444), ("write-only", 0o200), ("set-id", 0o4755)):
            (mount / "d" / name).write_text("text")
            os.chmod(mount / "d" / name, mode)
        os.chmod(mount / "d", 0o555)

    as_user(NOBODY, prepare)
    modes = {path: path.stat().st_mode for path in lab.source.rglob("*")}
    measfs("encrypt", "-r", mount / "d", user=NOBODY, group=NOBODY,
           env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert modes == {path: path.stat().st_mode for path in modes}
    assert {lab.decoder().kind(f"d/{name}") for name in os.listdir(lab.source / "d")} == {"gcm"}
    assert as_user(NOBODY, lambda: is_encrypted(mount / "d"))


def test_control_directory_is_private(lab):
    mount = lab.mount("allow_other")
    for action in (lambda: os.listdir(mount / ".measfs"), mount.stats,
                   lambda: mount.control("reset")):
        with fails_with(errno.EACCES):
            as_user(ALICE, action)
    with fails_with(errno.ENODATA):
        as_user(ALICE, lambda: os.getxattr(mount.path, "user.measfs.key"))


def test_stats_public_opens_only_the_statistics(lab):
    mount = lab.mount("allow_other,stats_public")
    assert as_user(ALICE, mount.stats)["schema"] == 1
    with fails_with(errno.EACCES):
        as_user(ALICE, lambda: mount.control("reset"))


def test_stats_public_does_not_tell_others_where_the_key_is(lab):
    mount = lab.mount("allow_other,stats_public,encrypt")
    (mount / "f").write_text("text")
    for name in ("stats", "stats.full", "stats.json", "metrics"):
        assert "measfs/keys" not in as_user(ALICE, (mount / ".measfs" / name).read_text)
    assert str(lab.default_key()) in mount.stats()["key"]["note"]


def test_state_stays_the_daemons_when_another_user_makes_the_first_key(lab):
    mount = lab.mount("allow_other")
    os.chmod(mount.path, 0o1777)
    set_switch(mount.path, True)
    as_user(ALICE, lambda: (mount / "f").write_text("text"))
    state = os.stat(lab.source / ".measfs")
    assert (state.st_uid, stat.S_IMODE(state.st_mode)) == (0, 0o700)
    assert os.stat(lab.source / "f").st_uid == ALICE


def test_a_conversion_for_another_user_leaves_the_state_the_daemons(lab):
    mount = lab.mount("allow_other")
    os.chmod(mount.path, 0o1777)
    as_user(ALICE, lambda: (mount / "f").write_text("text"))
    as_user(ALICE, lambda: set_switch(mount / "f", True))
    assert {path.stat().st_uid for path in (lab.source / ".measfs").glob("**/*")} == {0}
    assert lab.default_key().stat().st_uid == 0 and os.stat(lab.source / "f").st_uid == ALICE
