"""measfs top, in tmux."""
import os
import re
import shlex
import signal

import pytest

import harness
from harness import data, measfs, run, wait_until


class Terminal:
    def __init__(self, lab, *variables, flags=()):
        self.socket = lab.path / "tmux"
        top = shlex.join(["env", *variables, str(harness.programs / "measfs"), "top", "mnt", "0.1",
                          *flags])
        self.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24",
                  f'echo before; {top}; echo "status $?"; stty -a; exec cat')

    def tmux(self, *words):
        return run("tmux", "-S", self.socket, *words, errors="replace",
                   env={**os.environ, "SHELL": "/bin/sh", "LC_ALL": "C.UTF-8"}).stdout

    def shows(self, pattern, *flags):
        def is_shown():
            self.screen = self.tmux("capture-pane", "-p", *flags)
            return re.search(pattern, self.screen, re.MULTILINE | re.DOTALL)

        try:
            wait_until(is_shown, pattern)
        except AssertionError:
            print(self.screen)
            raise
        return self.screen

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)


@pytest.fixture
def terminal(lab, monkeypatch):
    def open_one(*variables, flags=()):
        terminals.append(Terminal(lab, *variables, flags=flags))
        terminals[-1].shows("^q quit")
        return terminals[-1]

    terminals = []
    monkeypatch.delenv("NO_COLOR", raising=False)
    yield open_one
    for each in terminals:
        each.tmux("kill-server")


@pytest.fixture
def mount(lab):
    mount = lab.mount("encrypt,cache=none,backing_direct,device=hdd")
    (mount / "f").write_bytes(data(32 << 20))
    return mount


def test_everything_fits_80_by_24_and_the_keys_work(mount, terminal):
    top = terminal()
    top.shows("^last .*no requests")
    top.press("a")
    screen = top.shows(r"^all .*Encryption's cost .*write [\d.]+ [KM]iB/s.*modelled hdd"
                       r".*^> write .*[fcbd]{28}.*write: total time"
                       r".*#.*slowest.* write .*/f$")
    assert screen.splitlines()[23].startswith("q quit")
    top.press("l", "l")
    top.shows("write: crypto time")
    top.press("Down")
    chosen = re.findall(r"^> (\w+)", top.shows("^  write .*^> "), re.MULTILINE)[0]
    top.shows(f"{chosen}: crypto time")
    top.press("q")
    top.shows("status 0.* echo ", "-S", "-")


def test_resizing(mount, terminal):
    top = terminal()
    top.press("a")
    top.resize(132, 50)
    screen = top.shows(r"^> write [^\n]*[fcbd]{80}.*^q quit[^\n]*\n\Z")
    assert len(screen.splitlines()) == 50
    top.resize(20, 3)
    top.shows("Needs 60x16")
    top.resize(60, 16)
    top.shows("> write.*#.*slowest.*^q quit")


@pytest.mark.parametrize("variables, is_coloured", [([], True), (["NO_COLOR=1"], False)])
def test_colour(mount, terminal, variables, is_coloured):
    top = terminal(*variables)
    top.press("a")
    assert bool(re.search("\033\\[3[1-6]m", top.shows("all.*> write.*quit", "-e"))) == is_coloured


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_names_cannot_disturb_it(lab, terminal, locale):
    at = lab.directory("\033]2;taken\a")
    lab.mountpoint.rmdir()
    lab.mountpoint.symlink_to(at)
    mount = lab.mount("cache=none,backing_direct,device=hdd", at=at)
    for name in (b"\033[2J\033]2;taken\a\n\x9b2J\xff", "\u202e%n%s漢".encode() + b"w" * 200):
        with open(os.fsencode(mount.path) + b"/" + name, "wb", buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    top = terminal(f"LC_ALL={locale}")
    screen = top.shows(r"(?=.*/\\x1b\[2J\\x1b\]2;taken)(?=.*\\xae%n%s.*www)^last.*^q quit")
    assert screen.splitlines()[23].startswith("q quit") and "\u202e" not in screen
    assert "taken" not in top.tmux("display-message", "-p", "#{pane_title}")


@pytest.mark.parametrize("end", ["unmount", "kill"])
def test_the_mount_going_away(mount, terminal, end):
    top = terminal()
    getattr(mount, end)()
    top.shows("is gone.*status 1.* echo ", "-S", "-", "-J")


def test_an_interrupt_restores_the_terminal(mount, terminal):
    top = terminal()
    shell = top.tmux("display-message", "-p", "#{pane_pid}").strip()
    os.kill(int(open(f"/proc/{shell}/task/{shell}/children").read()), signal.SIGINT)
    top.shows("status 0.* echo ", "-S", "-")


def test_without_a_terminal(mount):
    result = measfs("top", "mnt", check=False)
    assert result.returncode == 1 and "needs a terminal" in result.stderr


def test_a_ranking_takes_the_histograms_place(mount, terminal):
    top = terminal(flags=["--by", "file"])
    top.press("a")
    top.shows(r"^all .* bytes  file *\n *[\d.]+% [^\n]* 32.0 MiB  f$")
    top.resize(120, 30)
    top.shows(r" daemon format  file *\n[^\n]*%  f$")
    top.press("a")
    top.shows(r"^last .* file *\n\n")
    top.press("q")
    top.shows("^status 0")
