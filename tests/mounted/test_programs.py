"""Real programs on an encrypted mount."""
import multiprocessing
import sqlite3

import pytest

from harness import EACH_KIND_AND_CACHE_ONCE, GCM, PROJECT, run

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
SOURCES = ["base", "cli", "crypto", "fs", "packaging", "prof", "CHANGELOG.md",
           "docs", "README.md", "tests", "workloads", "meson.build", "meson_options.txt"]


def copy_sources(to):
    run("cp", "-r", *(PROJECT / name for name in SOURCES), to)


@pytest.mark.parametrize("options", EACH_KIND_AND_CACHE_ONCE)
def test_git(lab, mount):
    copy_sources(lab.directory("origin"))
    for command in ("init -q", "add .", "commit -qm all"):
        run(*GIT, *command.split(), cwd="origin")
    run(*GIT, "clone", "-q", "origin", mount / "clone")
    run(*GIT, "gc", "-q", cwd=mount / "clone")
    mount.remount()
    run(*GIT, "fsck", "--full", "--strict", cwd=mount / "clone")
    run("diff", "-r", "-x", ".git", "origin", mount / "clone")


def insert_rows(path):
    database = sqlite3.connect(path, timeout=120)
    for _ in range(60):
        with database:
            database.execute("insert into t values (randomblob(3000))")
    database.close()


def test_sqlite_with_several_writers(mount):
    journal = "delete" if "cache=none" in mount.options else "wal"
    assert run("sqlite3", mount / "db", f"pragma journal_mode={journal}",
               "create table t(x)").stdout == f"{journal}\n"
    with multiprocessing.Pool(4) as pool:
        pool.map(insert_rows, [mount / "db"] * 4)
    mount.remount()
    assert run("sqlite3", mount / "db", "pragma integrity_check",
               "select count(*) from t").stdout == "ok\n240\n"


def test_fio_verifies_unaligned_writes(mount):
    job = ["fio", "--name=job", f"--directory={mount.path}", "--size=4m", "--numjobs=2",
           "--rw=randwrite", "--bsrange=1001-70007", "--bs_unaligned", "--verify=crc32c",
           "--verify_fatal=1", "--randseed=1"]
    assert run(*job).stdout.count("err= 0") == 2
    mount.remount()
    assert run(*job, "--verify_only").stdout.count("err= 0") == 2


@pytest.mark.heavy
@pytest.mark.parametrize("options", [f"{GCM},cache=writeback"])
def test_building_measfs(mount):
    copy_sources(mount.path)
    run("meson", "setup", "build", "--buildtype=plain", "-Dtests=disabled", cwd=mount.path)
    run("ninja", "-C", "build", cwd=mount.path)
    assert run(mount / "build/measfs", "--version").stdout.startswith("measfs ")
