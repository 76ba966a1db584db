"""Real device-mapper, LVM and RAID stacks under the source, against the kernel's own counters."""
import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from harness import IN_GUEST, NOBODY, PROJECT, data, measfs, run
from schemes import as_uid

pytestmark = [pytest.mark.root,
              pytest.mark.skipif(not IN_GUEST, reason="./dev kernels runs this in a guest")]

DIRECT = "transport=auto,cache=none,backing_direct"
MIB = 1 << 20
SECTORS = 64 * MIB // 512
TOOLS = PROJECT / "build-tools/sbin"
NO_UDEV = ["--config", "activation{udev_sync=0 udev_rules=0} "
           "devices{obtain_device_list_from_udev=0} backup{backup=0 archive=0}"]

# Linux 6.11 and later cut larger requests into pieces, whose times overlap.
REQUESTS, REQUEST_BYTES = 200, 128 << 10
DELAY_MS = 20


class Devices:
    """Makes block devices, and undoes that when the test ends."""

    def __init__(self, lab, undo):
        self.lab, self.undo, self.count = lab, undo, 0

    def loop(self):
        self.count += 1
        image = Path(f"/dev/shm/{self.lab.path.name}.{self.count}")
        run("truncate", "-s", SECTORS * 512, image)
        self.undo.callback(image.unlink)
        device = run("losetup", "--find", "--show", image).stdout.strip()
        self.undo.callback(run, "losetup", "--detach", device)
        return Path(device)

    def mapping(self, target):
        self.count += 1
        name = f"{self.lab.path.name}-{self.count}"
        run("dmsetup", "create", "--noudevsync", name, "--table", f"0 {SECTORS} {target}")
        self.undo.callback(run, "dmsetup", "remove", "--noudevsync", name)
        return self.mapped(name)

    def mapped(self, name):
        minor = run("dmsetup", "info", "-c", "--noheadings", "-o", "minor", name).stdout.strip()
        return Path(f"/dev/dm-{minor}")

    def crypt(self, lower, options=""):
        return self.mapping(f"crypt aes-xts-plain64 {data(64).hex()} 0 {lower} 0 {options}")

    def make_source(self, device):
        run("mkfs.ext4", "-q", "-b4096", "-O", "^has_journal", "-E", "lazy_itable_init=0,nodiscard",
            device)
        run("mount", "-o", "noatime,no_prefetch_block_bitmaps", device, self.lab.source)
        self.undo.callback(run, "umount", self.lab.source)
        self.undo.callback(lambda: [mount.unmount() for mount in self.lab.mounts])
        (self.lab.source / "f").write_bytes(data(REQUESTS * REQUEST_BYTES))
        run("sync", "-f", self.lab.source)


@pytest.fixture
def devices(lab):
    run("modprobe", "dm-mod")
    with contextlib.ExitStack() as undo:
        yield Devices(lab, undo)


def ns_in(device):
    columns = Path("/sys/class/block", device.name, "stat").read_text().split()
    return (int(columns[3]) + int(columns[7])) * 1_000_000


def transfer(mount, direction, *watched):
    """Returns the statistics, and the time that each watched device counted."""
    mount.control("reset")
    before = [ns_in(device) for device in watched]
    ends = [f"if={mount / 'f'}", "of=/dev/null"] if direction == "read" else [
        "if=/dev/zero", f"of={mount / 'f'}", "conv=notrunc"]
    run("dd", *ends, f"bs={REQUEST_BYTES}", f"count={REQUESTS}")
    return mount.stats(), *(ns_in(device) - ns for device, ns in zip(watched, before))


def words_in(text):
    return " ".join(text.split())


def test_dm_crypt_gets_its_own_time_and_not_that_of_the_disk(lab, devices):
    lower = devices.loop()
    mapping = devices.crypt(lower)
    devices.make_source(mapping)
    mount = lab.mount(DIRECT)
    for direction in ("read", "write"):
        stats, mapping_ns, lower_ns = transfer(mount, direction, mapping, lower)
        split = stats["below"]["split"]
        print(direction, split, mapping_ns, lower_ns)
        assert split["dm_crypt_ns"] == pytest.approx(mapping_ns - lower_ns, rel=0.1)
        assert split["device_ns"] == pytest.approx(lower_ns, rel=0.1)
        assert split["queue_ns"] is None and split["method"] == "counters"
    screen = (mount / ".measfs/stats").read_text()
    (share,) = re.findall(r"dm-crypt, which takes an estimated (\d+)% of the waiting",
                          words_in(screen))
    waiting_ns = split["dm_crypt_ns"] + split["device_ns"] + split["other_wait_ns"]
    assert int(share) == pytest.approx(100 * split["dm_crypt_ns"] / waiting_ns, abs=1)
    assert re.search(r"(?m)^    dm-crypt +\d+%", screen)
    assert f"ext4 on {mapping.name} (dm-crypt) on {lower.name}" in words_in(screen)
    (seconds,) = re.findall(r'(?m)^measfs_backing_estimated_seconds{.*part="dm_crypt"} (.*)',
                            (mount / ".measfs/metrics").read_text())
    assert float(seconds) == pytest.approx(split["dm_crypt_ns"] / 1e9, rel=0.02)


def test_a_delay_under_dm_crypt_is_not_put_down_to_it(lab, devices):
    devices.make_source(devices.crypt(devices.mapping(f"delay {devices.loop()} 0 {DELAY_MS}")))
    mount = lab.mount(DIRECT)
    for direction in ("read", "write"):
        split = transfer(mount, direction)[0]["below"]["split"]
        print(direction, split)
        # The kernel's timer may fire a tick early.
        assert split["device_ns"] >= REQUESTS * (DELAY_MS - 4) * 1e6
        assert (split["dm_crypt_ns"] or 0) < split["device_ns"] / 2


def test_dm_crypt_without_work_queues_is_never_called_free(lab, devices):
    """Where its cipher runs depends on the kernel, and may be inside the disk's own time."""
    devices.make_source(devices.crypt(devices.loop(), "2 no_read_workqueue no_write_workqueue"))
    mount = lab.mount(DIRECT)
    for direction in ("read", "write"):
        split = transfer(mount, direction)[0]["below"]["split"]
        print(direction, split)
        if split["dm_crypt_ns"] is None:
            assert "in dm-crypt and the device together" in (mount / ".measfs/stats").read_text()
        else:
            assert split["dm_crypt_ns"] > split["device_ns"] / 2


def test_run_tells_a_normal_user_on_luks_where_the_time_goes(lab, devices):
    disk, key = devices.loop(), lab.file("key", b"secret")
    run("cryptsetup", "luksFormat", "-qd", key, "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000",
        "--luks2-keyslots-size=256k", disk)
    run("cryptsetup", "open", "-d", key, disk, lab.path.name)
    devices.undo.callback(run, "cryptsetup", "close", lab.path.name)
    devices.make_source(devices.mapped(lab.path.name))
    os.chown(lab.source, NOBODY, NOBODY)
    text = measfs("run", "--mount", "source", "--", "/bin/dd", "if=/dev/zero", "of=source/g",
                  "bs=1M", "count=8", "conv=fsync", **as_uid(NOBODY)).stdout
    print(text)
    assert re.search(r"dm-crypt, which takes an estimated [1-9]\d*% of the waiting", words_in(text))


def test_lvm_over_raid_1_is_named_and_timed(lab, devices):
    run("modprobe", "raid1")
    disks, raid = [devices.loop(), devices.loop()], Path("/dev/md0")
    run(TOOLS / "mdadm", "--create", raid, "--run", "--assume-clean", "--level=1",
        "--raid-devices=2", *disks)
    devices.undo.callback(run, TOOLS / "mdadm", "--stop", raid)
    run(TOOLS / "lvm", "vgcreate", *NO_UDEV, "group", raid)
    devices.undo.callback(run, TOOLS / "lvm", "vgremove", *NO_UDEV, "--force", "group")
    run(TOOLS / "lvm", "lvcreate", *NO_UDEV, "--size=48m", "--name=volume", "group")
    volume = devices.mapped("group-volume")
    devices.make_source(volume)
    mount = lab.mount(DIRECT)
    assert (f"ext4 on {volume.name} (LVM) on md0 (RAID 1) on {disks[0].name} (loop device) on "
            f"tmpfs and {disks[1].name} (loop device) on tmpfs") in words_in(
                measfs("stats", "mnt").stdout)
    for direction in ("read", "write"):
        stats, *counted = transfer(mount, direction, volume, raid, *disks)
        wide = [layer["device_wide"] for layer in stats["below"]["stack"] if "device" in layer]
        print(direction, stats["below"]["split"], counted)
        assert [(each["read_ms"] + each["write_ms"]) * 1e6 for each in wide] == pytest.approx(
            counted, rel=0.05, abs=8e6)
        assert stats["below"]["split"]["dm_crypt_ns"] is None
        assert_device_time_is(stats, counted[0])


def assert_device_time_is(stats, counted_ns):
    """A mapping's time is counted in ticks of 4 ms, so by chance it may exceed the layer's."""
    backing_ns = sum(op["layers"]["backing"]["sum_ns"] for op in stats["ops"].values())
    assert stats["below"]["split"]["device_ns"] == pytest.approx(min(counted_ns, backing_ns),
                                                                 rel=0.1)


def test_a_device_with_no_request_queue_never_shows_no_time(lab, devices):
    run("modprobe", "zram")
    zram = Path("/dev/zram" + Path("/sys/class/zram-control/hot_add").read_text().strip())
    devices.undo.callback(Path("/sys/class/zram-control/hot_remove").write_text, zram.name[4:])
    Path("/sys/block", zram.name, "disksize").write_text("64M")
    devices.make_source(zram)
    # Random bytes are merely copied, and all those reads could fall between two ticks.
    two_letters = bytes.maketrans(bytes(range(256)), b"ab" * 128)
    (lab.source / "f").write_bytes(data(REQUESTS * REQUEST_BYTES).translate(two_letters))
    run("sync", "-f", lab.source)
    stats, counted_ns = transfer(lab.mount(DIRECT), "read", zram)
    assert stats["below"]["block"] is None and stats["below"]["split"]["queue_ns"] is None
    assert counted_ns > 0
    assert_device_time_is(stats, counted_ns)
    assert f"could not be traced, because {zram.name} has no request queue" in words_in(
        measfs("stats", "mnt", "--full").stdout)


def test_dm_multipath_is_traced_at_its_own_queue(lab, devices):
    run("modprobe", "--all", "dm-multipath", "dm-round-robin")
    devices.make_source(devices.mapping(f"multipath 0 0 1 1 round-robin 0 1 1 {devices.loop()} 1"))
    (stats,) = transfer(lab.mount(DIRECT), "read")
    below = stats["below"]
    assert below["stack"][1]["role"] == "dm-multipath" and below["stack"][1]["has_queue"]
    assert below["block"]["own"]["requests"] == below["stack"][1]["device_wide"]["reads"] > 0
    assert below["split"]["method"] == "tracepoints" and below["split"]["device_ns"] > 0
    assert json.loads(measfs("doctor", "source", "--json").stdout)["stack"][1]["has_queue"]
