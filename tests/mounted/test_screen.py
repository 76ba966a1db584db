"""The first screen of the statistics, on real mounts."""
import json
import os
import re
import time

import pytest

from checks.rig import encrypt_in_kernel
from harness import GCM, data, measfs, opened, run
from work import SLOW, read_blocks, repeating


def screen_of(mount):
    text = (mount / ".measfs/stats").read_text()
    assert len(text.splitlines()) <= 60 and max(map(len, text.splitlines())) <= 80
    assert text.startswith("Encryption") and "\nNext: " in text
    return text


def answer_of(mount):
    return " ".join(screen_of(mount).split("\n\n")[0].split())


def test_a_varied_load_fits_and_the_rest_is_in_the_full_form(lab):
    mount = lab.mount(f"{GCM},cache=none")
    assert "No requests recorded" in screen_of(mount)
    run("cp", "-a", "/usr/include/linux/netfilter", mount / "tree")
    run("sh", "-c", "cd mnt; ls -lR; cat tree/*.h; ln -s a b; mv b c; df .; sync tree; rm -r tree")
    mount.control("profile off")
    ops = {name: op["layers"]["total"] for name, op in mount.stats()["ops"].items() if op["count"]}
    heaviest = max(ops, key=lambda name: ops[name]["sum_ns"])
    screen, full = screen_of(mount), (mount / ".measfs/stats.full").read_text()
    shares = re.findall(r"(?m)^  (?:fuse|crypto|backing|daemon) +(\d+)%", screen)
    assert len(shares) == 4 and sum(map(int, shares)) == pytest.approx(100, abs=2)
    assert re.search(rf"daemon\n{heaviest[:11]} .* {ops[heaviest]['count']} ", screen)
    assert f"\n{heaviest} requests by time" in screen
    assert len(ops) > 12 and all(f"\n{name} " in full for name in ops)
    assert measfs("stats", "mnt").stdout == screen
    assert measfs("stats", "mnt", "--full").stdout == full
    assert measfs("stats", "mnt", "1", "--full", check=False).returncode == 2


def test_a_prediction_is_shown_only_where_a_slow_device_hides_the_cost(lab):
    mount = lab.mount("encrypt,cipher=aes-256-xts,cache=none")
    (mount / "f").write_bytes(data(16 << 20))
    read_blocks(mount / "f", 64, 1 << 18)
    assert "predicts" not in answer_of(mount)
    mount.control(f"device {lab.file('slow.json', json.dumps(SLOW).encode())}")
    read_blocks(mount / "f", 40, 1 << 16)
    mount.control("profile off")
    answer = answer_of(mount)
    assert answer.startswith("Encryption's cost is hidden on the modelled slow: it takes an "
                             "estimated")
    predicted = json.loads(measfs("whatif", "mnt", "--device", "nvme", "--json").stdout)["verdict"]
    assert ("On an NVMe drive" in answer) == (predicted["crypto"] in ("hidden", "exposed"))


def test_a_trial_leads_until_a_reset_and_says_when_it_was_made(lab):
    mount = lab.mount("cache=none", env={"TZ": "UTC"})
    (mount / "f").write_bytes(data(1 << 20))
    assert "measfs trial MOUNT" in answer_of(mount) and mount.stats()["trial"] is None
    began = int(time.time())
    with opened(mount / "f") as fd, repeating(lambda _: os.pread(fd, 1 << 18, 0)):
        report = json.loads(measfs("trial", "mnt", "--json", "--seconds", 0.5).stdout)
    (measured,), kept = report["comparisons"], mount.stats()["trial"]
    for key in ("cost", "ci95"):
        assert kept[key] == pytest.approx(measured[key])
    assert kept["crypto"] == measured["crypto"] and began <= kept["ended_at"] <= time.time()
    when = time.strftime("%F %T UTC", time.gmtime(kept["ended_at"]))
    (figure,) = re.findall(rf"^Encryption's cost [a-z ]+: a trial at {when} added the work of "
                           r"aes-256-gcm .*? measured that it takes (\S+)%", answer_of(mount))
    assert float(figure) == pytest.approx(100 * measured["cost"], abs=0.5)
    # A later command is other work than the trial measured.
    assert "a trial at" not in measfs("run", "mnt", "true").stdout
    mount.control("reset")
    assert "a trial at" not in answer_of(mount)


def test_a_reader_that_computes_is_seen_to_run_while_the_kernel_reads_ahead(lab):
    mount = lab.mount(GCM)
    (mount / "f").write_bytes(data(32 << 20))
    mount.remount()
    with opened(mount / "f", os.O_RDONLY) as fd:
        began_s = time.thread_time()
        while os.read(fd, 4096):
            pass
        used_s = time.thread_time() - began_s
    read = mount.stats()["evidence"]["read"]
    # A running thread's time is brought up to date at the kernel's ticks, of up to 10 ms.
    assert 0 < read["reader_cpu_s"] <= used_s + 0.01 and read["reader_s"] > 0


@pytest.mark.root
def test_fscrypt_is_named_where_the_source_has_a_policy(lab):
    disk = lab.filesystem("ext4", lab.directory("disk"), mkfs=["-b4096", "-Oencrypt"])
    for name in ("open", "locked"):
        (disk / name).mkdir()
    encrypt_in_kernel(disk / "locked")
    assert "fscrypt" not in measfs("run", "--mount", disk / "open", "true").stdout
    result = measfs("run", "--mount", disk / "locked", "touch", disk / "locked/f")
    text = " ".join(result.stdout.split())
    assert "It is in fscrypt" in text and "The source is ext4 (fscrypt) on loop" in text
