"""umount(8) with our helper: when it returns, the data is on the disk and the disk is free."""
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import GCM, NOBODY, data, mounts_under, opened, run, wait_until
from power.disk import copy_image, mounted

pytestmark = pytest.mark.root

CONTENT = data(300_000)
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture(autouse=True)
def installed(scratch):
    """umount(8) looks only in /sbin. The session's mount namespace keeps this from the system."""
    if not os.path.ismount(scratch):
        pytest.skip("needs a mount namespace of its own")
    sbin = os.path.realpath("/sbin")
    run("mount", "-t", "overlay", "-o", f"lowerdir={harness.programs}:{sbin}", "overlay", sbin)
    yield
    run("umount", "--lazy", sbin)


def umount(*arguments, **options):
    return run("umount", *arguments, timeout=30, **options)


def after_a_power_cut(lab, image, name):
    """The stored bytes of a file in a copy of the image, which has only what reached the disk."""
    copy_image(lab.path / image, lab.path / "cut.img")
    with mounted(lab.path / "cut.img", lab.directory("cut")):
        path = lab.path / "cut" / name
        return path.read_bytes() if path.exists() else None


def is_durable(lab, name="f"):
    return after_a_power_cut(lab, "ext4.img", name) == (lab.source / name).read_bytes() != b""


def written_mount(lab, options=GCM, **how):
    lab.filesystem("ext4", megabytes=32, options="commit=300")
    mount = lab.mount(options, **how)
    harness.as_user(how.get("user", 0), lambda: (mount / "f").write_bytes(CONTENT))
    return mount


def has_gone(mount):
    return mount.process.poll() == 0


@pytest.mark.parametrize("arguments", [["{}"], ["mnt"], ["{}/"], ["-c", "{}"], ["-n", "{}"],
                                       ["-r", "{}"], ["-R", "{}"]])
def test_the_data_is_durable_and_the_disk_is_free(lab, arguments):
    mount = written_mount(lab, f"{GCM},cache=writeback")
    result = umount(*(word.format(mount.path) for word in arguments))
    assert has_gone(mount) and is_durable(lab) and result.stdout + result.stderr == ""
    umount(lab.source)
    assert str(mount.path) not in Path("/run/mount/utab").read_text()
    mount.reap(0)


@pytest.mark.parametrize("flag", ["-l", "-f"])
def test_an_impatient_unmount_is_durable_or_says_that_it_may_not_be(lab, flag):
    mount = written_mount(lab, f"{GCM},cache=writeback")
    result = umount(flag, mount.path, check=False)
    assert "has not finished" in result.stderr or (result.returncode == 0 and is_durable(lab))
    mount.reap(0)


@pytest.mark.parametrize("flag", ["-l", "-f"])
def test_an_impatient_unmount_hears_from_a_daemon_that_has_no_disk_to_wait_for(lab, flag):
    lab.filesystem("tmpfs")
    mount = lab.mount()
    assert umount(flag, mount.path).stderr == ""
    mount.reap(0)


def test_umount_still_waits_after_a_copy_of_the_mount_has_been_unmounted(lab):
    mount = written_mount(lab)
    run("unshare", "-m", "umount", "-i", mount.path)
    wait_until(lambda: str(mount.path) in Path("/run/mount/utab").read_text(), "its new entry")
    time.sleep(2.2)  # the daemon looks twice more, and has to find it
    assert Path("/run/mount/utab").read_text().count(f"={mount.path} ") == 1
    umount(mount.path)
    assert has_gone(mount) and is_durable(lab)
    mount.reap(0)


@pytest.mark.parametrize("by", [AS_NOBODY, {}], ids=["its user", "root"])
def test_a_users_mount(lab, by):
    mount = written_mount(lab, user=NOBODY)
    umount(mount.path, **by)
    assert has_gone(mount) and is_durable(lab)
    mount.reap(0)


def test_a_user_cannot_unmount_what_is_anothers(lab):
    mount = written_mount(lab, "allow_other")
    assert run(harness.programs / "umount.measfs", mount.path, check=False, **AS_NOBODY).returncode
    assert (mount / "f").read_bytes() == CONTENT


@pytest.mark.parametrize("how", ["fusermount3", "signal"])
def test_the_daemon_syncs_at_every_exit_also_a_filesystem_inside_the_source(lab, how):
    lab.filesystem("ext4", megabytes=32, options="commit=300")
    lab.filesystem("xfs", lab.directory("source/inner disk"))
    mount = lab.mount(at=lab.source)
    for name in ("f", "inner disk/g"):
        (mount / name).write_bytes(CONTENT)
    if how == "signal":
        mount.process.terminate()
    else:
        run("fusermount3", "-u", mount.path)
    mount.reap(0)
    assert after_a_power_cut(lab, "ext4.img", "f") == CONTENT
    copy_image(lab.path / "xfs.img", lab.path / "inner.img")
    run("mount", "-o", "loop,nouuid", "inner.img", "cut")
    assert (lab.path / "cut/g").read_bytes() == CONTENT


def test_a_mount_on_its_own_source(lab):
    mount = written_mount(lab, at=lab.source)
    umount(lab.source)
    assert has_gone(mount) and is_durable(lab) and mounts_under(lab.source) == [str(lab.source)]
    mount.reap(0)


def test_a_read_only_mount_frees_the_disk(lab):
    written_mount(lab).unmount()
    mount = lab.mount("ro")
    assert (mount / "f").read_bytes() == CONTENT
    assert "unmounted" in umount("-v", mount.path).stderr and has_gone(mount)
    umount(lab.source)
    mount.reap(0)


def test_a_sync_that_fails_fails_umount(lab):
    """The disk is an image that runs out of room."""
    small = lab.filesystem("tmpfs", lab.directory("small"), megabytes=8)
    run("mkfs.ext4", "-q", small / "image", "64M")
    run("mount", "-o", "loop,commit=300", small / "image", lab.source)
    mount = lab.mount()
    (mount / "f").write_bytes(data(16 << 20))
    result = umount(mount.path, check=False)
    assert result.returncode == 32 and f"cannot sync {lab.source}" in result.stderr
    mount.reap(32)


def test_a_busy_mount_stays(lab):
    mount = written_mount(lab)
    with opened(mount / "f", os.O_RDONLY):
        for _ in range(20):
            result = umount(mount.path, check=False)
            assert result.returncode == 32 and "busy" in result.stderr
    umount(mount.path)
    assert has_gone(mount) and is_durable(lab)
    mount.reap(0)


def test_a_lazy_unmount_syncs_and_does_not_wait_for_an_open_file(lab):
    mount = written_mount(lab)
    with opened(mount / "f", os.O_RDONLY) as fd:
        assert umount("-l", mount.path).stderr == "" and is_durable(lab)
        assert os.read(fd, 100) == CONTENT[:100]
    mount.reap(0)


def test_a_bind_mount_keeps_the_daemon(lab):
    mount = written_mount(lab)
    run("mount", "--bind", mount.path, lab.directory("bound"))
    assert "still mounted elsewhere" in umount(mount.path).stderr and is_durable(lab)
    (lab.path / "bound/g").write_bytes(CONTENT)
    umount("bound")
    assert has_gone(mount) and is_durable(lab, "g")
    mount.reap(0)


def test_another_namespace_keeps_the_daemon_until_it_is_unmounted_there(lab):
    mount = written_mount(lab)
    with subprocess.Popen(["unshare", "-m", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert "still mounted elsewhere" in umount(mount.path).stderr and is_durable(lab)
        Path(f"/proc/{holder.pid}/root{mount / 'g'}").write_bytes(CONTENT)
        umount("-c", "-N", holder.pid, mount.path)
        assert has_gone(mount) and is_durable(lab, "g")
    mount.reap(0)


def test_what_a_dead_daemon_wrote_is_synced(lab):
    mount = written_mount(lab)
    mount.process.kill()
    mount.reap(-signal.SIGKILL)
    assert umount(mount.path).stderr == "" and is_durable(lab) and not mounts_under(mount.path)


@pytest.mark.parametrize("flag, status", [("-l", 0), ("-f", 32)])
def test_the_flags_for_a_mount_that_hangs_do_not_hang(lab, flag, status):
    mount = lab.mount()
    mount.process.send_signal(signal.SIGSTOP)
    try:
        result = umount(flag, "-c", mount.path, check=False)
    finally:
        mount.process.send_signal(signal.SIGCONT)
    assert result.returncode == status and "has not finished" in result.stderr
    mount.reap(0)


def test_a_stuck_daemon_does_not_answer_for_the_mount_that_gets_its_device_number(lab):
    stuck = lab.mount(source=lab.directory("elsewhere"), at=lab.directory("stuck"))
    stuck.process.send_signal(signal.SIGSTOP)
    try:
        umount("-icl", stuck.path)
        mount = written_mount(lab)
        umount(mount.path)
        assert has_gone(mount) and is_durable(lab)
    finally:
        stuck.process.send_signal(signal.SIGCONT)
    stuck.reap(0), mount.reap(0)


def test_the_word_of_an_earlier_daemon_of_the_same_name_is_not_enough(lab):
    """It has the socket that the new daemon wants, and wakes up only after the unmount."""
    stuck = lab.mount(f"fsname={lab.source}", source=lab.directory("elsewhere"),
                      at=lab.directory("stuck"))
    stuck.process.send_signal(signal.SIGSTOP)
    umount("-icl", stuck.path)
    mount = written_mount(lab)
    mount.process.send_signal(signal.SIGSTOP)
    try:
        with subprocess.Popen(["umount", "-c", mount.path]) as unmounting:
            wait_until(lambda: not mounts_under(mount.path), "the unmount")
            stuck.process.send_signal(signal.SIGCONT)
            # Another test's mount may have taken the device number. Then the right daemon is asked.
            if "umount will not wait" not in mount.messages():
                mount.process.send_signal(signal.SIGCONT)
        assert unmounting.returncode == 0 and is_durable(lab)
    finally:
        for daemon in (stuck, mount):
            daemon.process.send_signal(signal.SIGCONT)
    stuck.reap(0), mount.reap(0)


def test_other_filesystems_are_left_alone(lab):
    """Also where a daemon that was killed has left its entry in libmount's table."""
    lab.mount().kill()
    lab.file("device", b"")
    with subprocess.Popen([harness.programs / "recording_disk", lab.file("image", b"x"), "log",
                           "device"]) as other:
        wait_until(lambda: mounts_under(lab.path / "device"), "another FUSE filesystem")
        run("mount", "-t", "tmpfs", lab.source, lab.mountpoint)
        refusals = [run(harness.programs / "umount.measfs", path, check=False)
                    for path in ("device", "mnt", "source")]
        traces = [umount(lab.path / name, env={**os.environ, "LIBMOUNT_DEBUG": "cxt"}).stderr
                  for name in ("device", "mnt")]
    assert [result.returncode for result in refusals] == [32] * 3 and other.returncode == 0
    assert all("umount(2) success" in trace for trace in traces)


def test_mount_8_still_records_the_users_options(lab):
    run("mount", "-t", "measfs", "-o", "x-mine,_netdev", lab.source, lab.mountpoint)
    shown = run("findmnt", "--mtab", "-no", "OPTIONS", lab.mountpoint).stdout.strip().split(",")
    umount(lab.mountpoint)
    assert {"x-mine", "_netdev"} <= set(shown)
    assert str(lab.mountpoint) not in Path("/run/mount/utab").read_text()
