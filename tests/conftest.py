"""Fixtures. Every test gets a scratch folder, and whatever it mounted is unmounted after it."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="kill -9s in each random crash test")
    parser.addoption("--histories", type=int, default=3, help="seeds in the test of mirrors")
    parser.addoption("--cuts", type=int, default=60, help="simulated power cuts, in all")


def pytest_runtest_setup(item):
    reason = None
    if not item.get_closest_marker("unmounted") and not harness.can_mount():
        reason = "NO USABLE /dev/fuse: the mounted tests did not run"
    if reason and os.environ.get("CI"):
        pytest.fail(reason)
    if item.get_closest_marker("root") and os.geteuid() != 0:
        reason = reason or "needs root"
    if reason:
        pytest.skip(reason)


@pytest.fixture(scope="session")
def scratch():
    path = Path(tempfile.mkdtemp(prefix="measfs-test-"))
    is_own_filesystem = harness.prepare_session(path)
    yield path
    if is_own_filesystem:
        harness.run("umount", "--lazy", path)
    shutil.rmtree(path)


@pytest.fixture
def lab(scratch, monkeypatch):
    lab = harness.Lab(Path(tempfile.mkdtemp(dir=scratch)))
    monkeypatch.setenv("XDG_DATA_HOME", str(lab.path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(lab.path / "cache"))
    monkeypatch.chdir(lab.path)
    yield lab
    lab.clean_up()


@pytest.fixture(params=harness.EACH_KIND_AND_CACHE_ONCE if harness.IS_SLOW else harness.VARIANTS)
def options(request):
    """Mount options for plain files and both ciphers, in every cache mode."""
    return request.param


@pytest.fixture
def mount(lab, options):
    return lab.mount(options)


@pytest.fixture
def postgres(lab, monkeypatch):
    """The server's user must be able to reach its programs, wherever the project lies."""
    unpacked = harness.PROJECT / "build-tools/usr"
    harness.run("mount", "--bind", "-o", "ro", unpacked if unpacked.exists() else "/usr",
                lab.directory("usr"))
    monkeypatch.setenv("PATH", f"{max(lab.path.glob('usr/lib/postgresql/*/bin'))}:"
                               f"{os.environ['PATH']}")
