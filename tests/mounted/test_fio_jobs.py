"""A user's fio job as a workload. Where a figure is checked, fio's own pacing decides it."""
import json
import os

import pytest

from harness import measfs

# Each job moves 1 MB a second for half a second.
PACED = "[global]\nsize=1m\nrw=read\nrate=1000000\ntime_based\nruntime=500ms\n"

# With this, 1 MiB takes long enough for fio's clock.
LASTING = "[global]\nrate_iops=5000\n"


def bench(lab, job, *flags, **options):
    lab.file("job.fio", job.encode())
    return measfs("bench", "--workload", "fio=job.fio", "--target", "here=source", "--runs", 2,
                  "--out", "results", "--json", *flags, **options)


def cell_of(lab, job, *flags):
    (cell,) = json.loads(bench(lab, job, "--variant", "native", *flags).stdout)["cells"]
    return cell


@pytest.mark.heavy
@pytest.mark.parametrize("jobs,mb_s", [
    ("unified_rw_reporting=1\n[a]", 1),
    ("group_reporting\n[a]\nnumjobs=2", 2),
    ("[a]\n[b]\nnew_group", 2),
    ("[global-defaults]\nbs=4k\n[a]", 1),
    ("[a]\n[b]\nstonewall\n[c]", 1.5),
    ("[a]\n[b]\nwait_for=a", 1),
    ("[a]\n[b]\nstartdelay=1", 1),
    ("[a]\n[b]\nstartdelay=250ms", 1 / 0.75)])
def test_throughput_is_bytes_over_the_time_in_which_a_job_ran(lab, jobs, mb_s):
    assert cell_of(lab, PACED + jobs)["mean"] == pytest.approx(mb_s, rel=0.12)


def test_a_job_that_verifies_after_writing_took_the_time_of_both(lab):
    """The stand-in prints the figures of fio 3.33 for rw=write and verify=sha256."""
    job = {"desc": "0", "job_runtime": 582, "write": {"io_bytes": 10 ** 8, "runtime": 300},
           "read": {"io_bytes": 10 ** 8, "runtime": 283}}
    lab.file("fio", f"#!/bin/sh\necho '{json.dumps({'jobs': [job]})}'".encode()).chmod(0o755)
    found = bench(lab, "[a]\nrw=write\nverify=sha256", "--variant", "native",
                  env={**os.environ, "PATH": f"{lab.path}:{os.environ['PATH']}"})
    assert json.loads(found.stdout)["cells"][0]["mean"] == pytest.approx(200 / 0.582)


@pytest.mark.root
@pytest.mark.parametrize("cache,is_cached", [("warm", True), ("cold", False)])
def test_the_job_finds_the_stated_cache_state_and_leaves_its_files(lab, cache, is_cached):
    """It reads 12 KiB, and then notes how much of its file is in memory. So does the layout."""
    lab.filesystem("ext4")
    cell_of(lab, f"[a]\nfilename=f\nsize=8m\nio_size=12k\nrate_iops=40\nrw=randread\n"
                 f"invalidate=1\nunlink=1\npre_read={int(not is_cached)}\ndirectory=/nowhere\n"
                 f"exec_postrun=(fincore -nbo RES f >>{lab.path}/resident)", "--cache", cache)
    resident = [int(size) for size in (lab.path / "resident").read_text().split()]
    shares = [size / (8 << 20) for size in resident[1::2]]
    # The kernel may reclaim some clean pages at any time, and may read a few ahead.
    assert shares and all(share > 0.9 if is_cached else share < 0.1 for share in shares)


@pytest.mark.parametrize("jobs", ["[reader]\ncreate_on_open=1",
                                  "[writer]\nrw=write\nio_size=4k\nfallocate=truncate\n[reader]"])
def test_a_reader_finds_real_data(lab, jobs):
    cell_of(lab, f"{LASTING}filename=f\nsize=1m\n{jobs}\n"
                 f"exec_postrun=(cp f {lab.path}/seen)")
    seen = (lab.path / "seen").read_bytes()
    assert len(seen) == 1 << 20 and bytes(4096) not in seen


def test_a_job_as_windows_saves_it_with_an_included_file(lab):
    lab.file("common.fio", b"size = 1m ; small\r\nrate_iops=5000\r\n")
    assert cell_of(lab, "\ufeff# A job.\r\n\r\n[a]\r\ninclude common.fio\r\nrw=read")["mean"] > 0


@pytest.mark.parametrize("job,cause", [
    ("[a]\nfilename=/tmp/f", "job.fio: line 2: filename=/tmp/f can lead out"),
    ("[a]\n\nstartdelay=1-5", "line 3: startdelay=1-5: give one fixed time"),
    ("size=1m", "line 1: expected a heading"),
    ("[global]", "no job section"),
    ("[a]\ninclude missing", "missing: No such file"),
    ("[a]\ninclude job.fio", "job.fio: line 2"),
    ("[a]\n" * 300, "more than 256 job sections")], ids=range(7))
def test_a_bad_job_is_refused_before_anything_runs(lab, job, cause):
    result = bench(lab, job, check=False)
    assert result.returncode and cause in result.stderr and not (lab.path / "results").exists()


@pytest.mark.parametrize("job", [
    "[{out}/f]", "[../../../out/f]", "[a]\nname={out}/f", "[a]\nname=${{OUT}}/f",
    "[a]\nfilename=g:{out}/f", "[a]\nfilename=${{OUT}}/f", "[a]\n${{OPTION}}={out}/f",
    "[a]\nfilename_format=$clientuid{out}/f", "[.]\nfilename_format=.$jobname/f",
    "[a]\nname=\nfilename_format=$jobname{out}/f", "[a]\nopendir={out}", "[a]\ninclude={out}/job",
    "[a]\ninclude\t{out}/job", "[a]\nread_iolog={out}/log", "[a]\nreplay_redirect={out}/f",
    "[a]\nwrite_iolog={out}/f", "[a]\nwrite_bw_log={out}/f", "[a]\nwrite_lat_log=../f",
    "[a]\nioengine={out}/engine.so", "[a]\nprofile=tiobench"])
def test_no_way_of_naming_a_place_leads_out_of_the_scratch_folder(lab, job):
    out = lab.directory("out")
    (out / "job").write_text(f"filename={out}/f\n")
    (out / "log").write_text(f"fio version 2 iolog\n{out}/f add\n{out}/f open\n{out}/f write 0 9\n")
    result = bench(lab, "[global]\nsize=64k\nrw=write\n" + job.format(out=out), check=False,
                   env={**os.environ, "OUT": str(out), "OPTION": "filename"})
    assert result.returncode and "can lead out of the directory" in result.stderr
    assert sorted(os.listdir(out)) == ["job", "log"] and not (lab.path / "results").exists()


def test_a_job_that_is_too_short_for_fios_clock_is_refused(lab):
    result = bench(lab, "[a]\nsize=4k\nioengine=null", "--variant", "native", check=False)
    assert result.returncode == 1 and "too short" in result.stderr


def test_the_latencies_are_those_of_fios_requests(lab):
    (trial, _) = cell_of(lab, LASTING + "[a]\nsize=1m\nrw=randrw")["trials"]
    assert trial["latency"]["count"] == 256


def test_a_jobs_name_may_be_a_phrase(lab):
    assert cell_of(lab, LASTING + "[4k r/w: 1..4 jobs]\nsize=1m\nfilename=f")["mean"] > 0
