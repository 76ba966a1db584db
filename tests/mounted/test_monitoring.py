"""The metrics file, checked by Prometheus's own programs."""
import contextlib
import json
import os
import re
import socket
import subprocess
import threading
import urllib.parse
import urllib.request

import pytest

from harness import PROJECT, data, opened, run, wait_until

RULES = PROJECT / "packaging/prometheus/measfs.rules.yml"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def metrics(mount):
    lines = (mount / ".measfs/metrics").read_text().splitlines()
    return {name: float(value) for name, value in
            (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}


def read_often(mount, times):
    (mount / "f").write_bytes(data(4096 * 100))
    with opened(mount / "f") as fd:
        for number in range(times):
            os.pread(fd, 100, number * 37 % 100 * 4096)


@pytest.mark.heavy
def test_promtool_finds_nothing(lab):
    mount = lab.mount("encrypt,cache=none", at=lab.directory('a"b\\c\n} 1'))
    for _ in range(2):
        result = run("promtool", "check", "metrics", input=(mount / ".measfs/metrics").read_text())
        assert result.stdout + result.stderr == ""
        read_often(mount, 100)


def test_the_histograms_are_those_of_stats_json(lab):
    mount = lab.mount("encrypt,cache=none")
    read_often(mount, 200)
    found, read = metrics(mount), mount.stats()["ops"]["read"]
    labels = f'mountpoint="{mount.path}",op="read"'
    assert found[f"measfs_request_bytes_total{{{labels}}}"] == read["bytes"]
    for layer, histogram in read["layers"].items():
        name, own = ("request", labels) if layer == "total" else \
            ("layer", f'{labels},layer="{layer}"')
        name = f"measfs_{name}_duration_seconds"
        assert found[f"{name}_sum{{{own}}}"] == histogram["sum_ns"] / 1e9
        for power in range(8, 37):
            assert found[f'{name}_bucket{{{own},le="{2 ** power / 1e9:.12g}"}}'] == \
                sum(histogram["buckets"][:power])


def test_counters_never_fall_across_resets(lab):
    mount = lab.mount("encrypt,cache=none")
    reader = threading.Thread(target=read_often, args=(mount, 5000))
    reader.start()
    earlier = {}
    for line in 12 * ["reset", "profile off", "profile on", "device nvme", "device none"]:
        mount.control(line)
        later = {name: value for name, value in metrics(mount).items()
                 if re.match(r"\w+_(total|bucket|sum|count){", name)}
        assert all(later[name] >= value for name, value in earlier.items())
        earlier = later
    reader.join()
    count = f'measfs_request_duration_seconds_count{{mountpoint="{mount.path}",op="mkdir"}}'
    for name in "abc":
        (mount / name).mkdir()
        mount.control("reset")
    assert metrics(mount)[count] == 3 and mount.stats()["ops"]["mkdir"]["count"] == 0


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def server(*command):
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def query(address, expression):
    url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    with LOOPBACK.open(url, timeout=10) as answer:
        return [float(series["value"][1]) for series in json.load(answer)["data"]["result"]]


@pytest.mark.heavy
def test_prometheus_merges_two_mounts_into_one_p99(lab):
    def has_both():
        with contextlib.suppress(OSError):
            return query(prometheus, 'count(measfs_info)') == [2]

    fast = lab.mount("encrypt,cache=none")
    slow = lab.mount("cache=none,backing_direct,device=hdd", source=lab.directory("other"),
                     at=lab.directory("slow"))
    read_often(fast, 6000)  # long enough to have a verdict
    read_often(slow, 80)
    (lab.directory("textfiles") / "fast.prom").symlink_to(fast / ".measfs/metrics")
    run("sh", "-c", "cat ../slow/.measfs/metrics >new && mv new slow.prom", cwd="textfiles")
    exporter, prometheus = free_address(), free_address()
    lab.file("prometheus.yml", json.dumps({
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "node", "scrape_interval": "500ms",
                            "static_configs": [{"targets": [exporter]}]}]}).encode())
    with server("prometheus-node-exporter", f"--web.listen-address={exporter}",
                "--collector.disable-defaults", "--collector.textfile",
                "--collector.textfile.directory=textfiles"), \
            server("prometheus", f"--web.listen-address={prometheus}", "--storage.tsdb.path=tsdb",
                   "--config.file=prometheus.yml"):
        wait_until(has_both, "a scrape", 60)
        assert query(prometheus, "node_textfile_scrape_error") == [0]
        (p99,) = query(prometheus, 'histogram_quantile(0.99, sum by (le) '
                                   '(measfs_request_duration_seconds_bucket{op="read"}))')
        page = (PROJECT / "docs/files.md").read_text().split("# Queries")[1].split("\n###")[0]
        examples = re.findall(r"^    ([^#\s].*)", page, re.MULTILINE)
        assert len(examples) >= 3
        for example in examples:
            wait_until(lambda: query(prometheus, example), example)
    merged = [sum(pair) for pair in zip(*(mount.stats()["ops"]["read"]["layers"]["total"]["buckets"]
                                          for mount in (fast, slow)))]
    bucket = next(i for i in range(64) if sum(merged[:i + 1]) >= 0.99 * sum(merged))
    assert sum(merged) == 6080 and 2 ** bucket <= p99 * 1e9 <= 2 ** (bucket + 1)


@pytest.mark.heavy
@pytest.mark.unmounted
def test_the_alert_for_damage_fires_at_once(lab):
    summary = "Stored data under  /bad is damaged or forged. Run measfs fsck on its source."
    lab.file("test.yml", json.dumps({"rule_files": [str(RULES)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": f'measfs_authentication_failures_total{{mountpoint="{name}"}}',
                          "values": values}
                         for name, values in (("/bad", "0 0 1"), ("/ok", "0 0 0"))],
        "alert_rule_test": [
            {"eval_time": "1m", "alertname": "MeasfsAuthenticationFailed", "exp_alerts": []},
            {"eval_time": "2m", "alertname": "MeasfsAuthenticationFailed", "exp_alerts": [{
                "exp_labels": {"mountpoint": "/bad", "severity": "critical"},
                "exp_annotations": {"summary": summary}}]}]}]}).encode())
    assert "SUCCESS" in run("promtool", "test", "rules", "test.yml").stdout


@pytest.mark.heavy
@pytest.mark.unmounted
def test_the_alert_fires_when_hidden_becomes_exposed(lab):
    def series(mountpoint, crypto, values):
        labels = f'mountpoint="{mountpoint}",crypto="{crypto}"'
        return {"series": f"measfs_encryption_verdict{{{labels}}}", "values": values}

    summary = "The cost of encryption on  /changed was hidden, and is now an estimated 10% of " \
        "throughput or more."
    lab.file("test.yml", json.dumps({"rule_files": [str(RULES)], "tests": [{
        "interval": "1m",
        "input_series": [series("/changed", "hidden", "1+0x9 0+0x20"),
                         series("/changed", "exposed", "0+0x9 1+0x20"),
                         series("/always", "hidden", "0+0x30"),
                         series("/always", "exposed", "1+0x30")],
        "alert_rule_test": [
            {"eval_time": "15m", "alertname": "MeasfsEncryptionBecameExposed", "exp_alerts": []},
            {"eval_time": "25m", "alertname": "MeasfsEncryptionBecameExposed", "exp_alerts": [{
                "exp_labels": {"mountpoint": "/changed", "crypto": "exposed",
                               "severity": "warning"},
                "exp_annotations": {"summary": summary}}]}]}]}).encode())
    assert "SUCCESS" in run("promtool", "test", "rules", "test.yml").stdout
