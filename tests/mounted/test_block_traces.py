"""Replaying traces of block devices, in the formats in which they are published."""
import bz2
import gzip
import json
import lzma
import os
import shutil
import struct

import pytest

from harness import measfs, opened

pytestmark = pytest.mark.unmounted

GIB = 1 << 30

# Each sample reads 12,288 bytes and writes 8,192, on two devices, within 0.25 seconds.
SAMPLES = {
    "msr": (["device-web-0", "device-web-1"], """\
128166372000000000,web,0,Read,536870912000,8192,41000
128166372000010000,web,0,Write,512,4096,9000
128166372000020000,web,1,Write,65536,4096,1200
128166372002499000,web,1,Read,65536,4096,1000
"""),
    "alibaba": (["device-3", "device-70"], """\
3,R,536870912000,8192,1577808000000000
3,W,512,4096,1577808000001000
70,W,65536,4096,1577808000002000
70,R,65536,4096,1577808000250000
"""),
    "blkparse": (["device-259-1", "device-8-0"], """\
259,1    0        1     0.000000000   697  A   R 1048578048 + 16 <- (259,2) 1048576000
259,1    0        2     0.000000100   697  Q  RA 1048576000 + 16 [my reader]
259,1    0        3     0.000001000   697  G  RA 1048576000 + 16 [my reader]
259,1    0        0     0.000001500     0  m   N bfq697 insert_request
259,1    0        4     0.000002000   697  P   N [my reader]
259,1    0        5     0.000003000   697  D  RA 1048576000 + 16 [my reader]
259,1    1        1     0.001000000    12  Q FWFS 1 + 8 [jbd2/nvme0n1p1-]
259,1    0        6     0.001500000     0  C  RA 1048576000 + 16 [0]
  8,0    1        1     0.002000000    44  Q  WS 128 + 8 [kworker/1:1]
  8,0    1        2     0.003000000    44  Q FWS [kworker/1:1]
  8,0    1        3     0.004000000    44  Q  DS 4096 + 4194304 [fstrim]
  8,0    1        4     0.005000000    44  Q   N [smartd]
  8,0    1        5     0.250000000   697  Q   R 128 + 8 [my reader]
CPU0 (nvme0n1p1):
 Reads Queued:           1,        8KiB  Writes Queued:           0,        0KiB
 Read depth:             1               Write depth:             0

Throughput (R/W): 0KiB/s / 0KiB/s
Events (nvme0n1p1): 7 entries
Skips: 0 forward (0 -   0.0%)
Input file nvme0n1p1.blktrace.0 added
"""),
}


def replay(lab, text, *flags, check=True):
    lab.file("trace", text.encode())
    return measfs("replay", "trace", "played", "--json", *flags, check=check)


def moved(result):
    report = json.loads(result.stdout)
    return report["format"], report["read_bytes"], report["written_bytes"]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_device_becomes_a_file_with_data_where_it_is_used(lab, name):
    devices, text = SAMPLES[name]
    result = replay(lab, text, "--speed", "recorded")
    assert moved(result) == (name, 12288, 8192) and sorted(os.listdir("played")) == devices
    report = json.loads(result.stdout)
    assert report["seconds"] > 0.249 and report["recorded_seconds"] == pytest.approx(0.25)
    assert report["streams"] == {"msr": 2, "alibaba": 2, "blkparse": 3}[name]
    assert report["operations"]["fdatasync"] == (3 if name == "blkparse" else 0)
    with opened(f"played/{devices[0]}") as fd:
        assert os.lseek(fd, GIB, os.SEEK_DATA) == 500 * GIB and any(os.pread(fd, 8, 500 * GIB))
        assert os.fstat(fd).st_blocks * 512 <= 64 << 10


@pytest.mark.parametrize("name, heading", [
    ("msr", "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime"),
    ("alibaba", "device_id,opcode,offset,length,timestamp")])
def test_a_csv_file_may_have_been_through_a_spreadsheet(lab, name, heading):
    rows = [line.split(",") for line in [heading, *SAMPLES[name][1].splitlines()]]
    for separator in ('","', '";"', '" , "'):
        text = "\ufeff" + "".join(f'"{separator.join(row)}"\r\n' for row in rows) + ",,,,\r\n"
        assert moved(replay(lab, text)) == (name, 12288, 8192)
        shutil.rmtree("played")


@pytest.mark.parametrize("name, heading", [
    ("msr", "timestamp,hostname,disknumber,type,offset,size,responsetime"),
    ("alibaba", "DEVICE_ID,OPCODE,OFFSET,LENGTH,TIMESTAMP")])
def test_columns_are_read_by_their_names(lab, name, heading):
    rows = [line.split(",") for line in [heading, *SAMPLES[name][1].splitlines()]]
    for arrange in (lambda row: row[::-1], lambda row: ["", '"a, b"', *row[1:], row[0], "c;d"]):
        text = "# exported today\n" + "".join(",".join(arrange(row)) + "\n" for row in rows)
        assert moved(replay(lab, text)) == (name, 12288, 8192)
        shutil.rmtree("played")
    commented = "#" + "".join(",".join(row[::-1]) + "\n" for row in rows)
    assert moved(replay(lab, commented)) == (name, 12288, 8192)


def test_each_device_is_played_at_the_earliest_step_that_it_has(lab):
    steps = ("8,0 Q", "8,16 C", "8,0 C", "8,32 D", "8,32 C")
    text = "".join(f"{step.replace(' ', ' 0 1 0.1 7 ')} W 0 + 8 [a]\n" for step in steps)
    assert moved(replay(lab, text)) == ("blkparse", 0, 3 * 4096)


def test_blkparse_may_have_comments_and_sums_for_each_process(lab):
    text = "# Maj,Mn CPU SeqNo\n" + SAMPLES["blkparse"][1].replace("CPU0 (", """# the end
my reader (697)
 Reads Queued:           2,       12KiB  Writes Queued:           0,        0KiB
kworker/1:1 (44, ...)
 IO unplugs:             1               Timer unplugs:           0

CPU0 (""")
    assert moved(replay(lab, text)) == ("blkparse", 12288, 8192)


@pytest.mark.parametrize("flags, syncs", [("WS", 0), ("WFS", 1), ("FWS", 1), ("FWFSM", 2)])
def test_a_write_is_synced_before_and_after_as_its_flags_say(lab, flags, syncs):
    counts = json.loads(replay(lab, f"8,0 0 1 0.1 7 Q {flags} 0 + 8 [a]").stdout)["operations"]
    assert (counts["write"], counts["fdatasync"]) == (1, syncs)


@pytest.mark.parametrize("step", "DC")
def test_a_trace_of_one_later_step_is_played_and_may_come_from_a_pipe(lab, step):
    text = "".join(line.replace(" Q ", f" {step} ")
                   for line in SAMPLES["blkparse"][1].splitlines(True) if " Q " in line)
    assert moved(measfs("replay", "-", "played", "--json", input=text)) == ("blkparse", 12288, 8192)


@pytest.mark.parametrize("text, flags, cause", [
    ("hello", [], "line 1: expected a trace in the format"),
    ("3,R,0,512,1\n3,X,0,512,2", [], "line 2: a request should be a read or a write, not 'X'"),
    ("3,R,0,512,1\n3,R,0,512", [], "line 2: expected the 5 fields"),
    ("opcode,offset,length,timestamp", [], "line 1: the heading lacks the column device_id"),
    ("device_id,opcode,offset,length,timestamp", [], "line 1: from here to its end, the trace has"),
    ("8,0 0 1 0.1 7 G R 0 + 8 [a]", [], "line 1: from here to its end, the trace has nothing"),
    ("3,R,-5,512,1", [], "line 1: the offset should be a whole number"),
    ("3,R,0,512,1", ["--format", "msr"], "line 1: expected the 7 fields"),
    ("3,R,0,512,1", ["--format", "measfs"], "line 1: expected 'measfs trace 1'"),
    ("1.28E+17,web,0,Read,0,512,1", [], "line 1: the timestamp should be a whole number"),
    ("1,web,0,Read,0,512,1\n#N/A,web,0,Read,0,512,1", [], "line 2: the timestamp should be"),
    ("1,../../web,0,Read,0,512,1", [], "line 1: a host's name should be"),
    ("8,0 0 1 0.1 7 Q R 0 + 8 [a]\nhello", [], "line 2: expected a device such as 8,0"),
    ("8,0 0 1 0.1 7 Q R 0 + 8 [a]\n8,0 0 2", [], "line 2: expected a device, a CPU"),
    ("8,0 0 1 0.1 7 Q R 0 + x [a]", [], "line 1: the number of sectors should be"),
    ("8,0 0 1 0.1 7 Q R 4096 8 [a]", [], "line 1: expected SECTOR + COUNT"),
    ("".join(f"1,W,{i << 30},{GIB},1\n" for i in range(4000)), [], "it needs at least 3.91 TiB"),
    ("".join(f"1,W,{i << 30},512,1\n" for i in range(70000)), [], "line 65537: its requests are"),
], ids=range(18))
def test_a_bad_trace_is_refused_before_anything_runs(lab, text, flags, cause):
    lab.directory("played")
    result = replay(lab, text, *flags, check=False)
    assert result.returncode == 1 and f"trace: {cause}" in result.stderr
    assert os.listdir("played") == []


@pytest.mark.unmounted
@pytest.mark.parametrize("pack, advice", [
    (gzip.compress, "zcat"), (lzma.compress, "xzcat"), (bz2.compress, "bzcat"),
    (lambda _: struct.pack("<II", 0x65617407, 1) + bytes(40), "blkparse")])
def test_a_trace_that_is_no_text_yet_gets_the_advice_that_makes_it_so(lab, pack, advice):
    lab.file("trace", pack(b"0,R,0,4096,1\n"))
    result = measfs("replay", "trace", "source", check=False)
    assert result.returncode == 1 and result.stderr.endswith(f" with {advice}\n")
