import re
import subprocess
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streammahal.errors import SettingsError, StreamMahalError
from streammahal.records.batch import Partition
from streammahal.stream.sinks import Tally
from streammahal.web import monitor
from streammahal.web.probes import Probes
from streammahal.web.settings import parse_address
from streammahal.web.watch import watching
from tests.web.runs import command, readings, streammahal


def ask(url, method="GET", **options):
    return httpx.request(method, url, trust_env=False, **options)


def scrape(url):
    families = text_string_to_metric_families(ask(f"{url}metrics").text)
    return {
        (sample.name.removeprefix("streammahal_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        (8080, ("127.0.0.1", 8080)),
        (" 8080", ("127.0.0.1", 8080)),
        (":8080", ("127.0.0.1", 8080)),
        ("0.0.0.0:80", ("0.0.0.0", 80)),
        ("[::1]:80", ("::1", 80)),
    ],
)
def test_an_address_is_on_loopback_unless_it_has_a_host(typed, address):
    assert parse_address(typed) == address


@pytest.mark.parametrize("typed", ["localhost", "70000", "-1", "host:", "http://localhost:80", "[::1"])
def test_a_wrong_address_is_refused(typed):
    with pytest.raises(SettingsError, match="expected a port"):
        parse_address(typed)


def test_a_port_in_use_is_a_clear_error_and_a_port_is_freed_at_the_end():
    with watching("first", {}, Tally(), serve=0) as first:
        port = httpx.URL(first.url).port
        with (
            pytest.raises(StreamMahalError, match=f"{port}: the port is in use"),
            watching("", {}, Tally(), serve=port),
        ):
            pass
        ask(first.url)
    with watching("again", {}, Tally(), serve=port) as again:
        assert ask(f"{again.url}health").text == "ok\n"


def test_the_server_is_read_only_and_keeps_its_data_from_other_sites():
    with watching("test", {}, Tally(), serve=0) as watcher:
        url = watcher.url
        assert ask(f"{url}state", "POST").status_code == 501
        assert ask(f"{url}static/style.css").status_code == 404
        assert ask(f"{url}state", headers={"Host": "localhost:1"}).status_code == 200
        for path in ("", "state", "key", "incident"):
            assert ask(f"{url}{path}", headers={"Host": "site.example"}).status_code == 403
        assert ask(f"{url}state?most=-1&find=%ff(").json()["keys"] == []
        assert ask(f"{url}key?key=absent").text == ask(f"{url}incident?incident=absent").text == "null"
        assert ask(f"{url}metrics", "HEAD", headers={"Host": "site.example"}).status_code == 200


def test_health_and_metrics_give_what_the_probes_say(monkeypatch):
    problems = ["broker unreachable"]
    probes = Probes(
        lag=lambda: {Partition("t", 3): 17}, problem=lambda: "".join(problems), failed_deliveries=lambda: 2
    )
    with watching("test", {}, Tally(), serve=0, probes=probes) as watcher:
        metrics, health = scrape(watcher.url), ask(f"{watcher.url}health")
        assert (metrics["lag_records", "3", "t"], metrics["failed_deliveries_total",]) == (17, 2)
        assert metrics["healthy",] == 0
        assert (health.status_code, health.text) == (503, "broker unreachable\n")
        problems.clear()
        assert ask(f"{watcher.url}healthz").status_code == 200
        monkeypatch.setattr(monitor, "STALLED_SECONDS", 0)
        assert ask(f"{watcher.url}health").text.startswith("stalled")


def test_detect_serves_the_totals_of_a_pipe_that_has_gone_quiet():
    values = readings(300)
    values[-1] += 1000
    rows = [f"old,{a},{b},{c}" for a, b, c in values] + ["old,1,2", "brief,1,2,3", "late,1,2,3"]
    arguments = command(
        "detect", "-", "--key", "pump", "--max-keys", 2, "--textbook", "--warmup", 50, "--serve", 0
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        url = next(
            found[0] for line in process.stderr if (found := re.search(r"http://127.0.0.1:\d+/", line))
        )
        print("pump,a,b,c", *rows, sep="\n", file=process.stdin, flush=True)
        expected = {
            ("records_total",): 302,
            ("flagged_total",): 1,
            ("rejected_total",): 1,
            ("incidents_total",): 1,
            ("evictions_total",): 0,
            ("left_out_total",): 1,
            ("open_incidents",): 1,
            ("keys",): 2,
            ("healthy",): 1,
            ("warming_keys",): 1,
        }
        deadline = time.monotonic() + 180
        while not expected.items() <= (metrics := scrape(url)).items() and time.monotonic() < deadline:
            time.sleep(0.1)
        process.communicate()
    assert {name: metrics[name] for name in expected} == expected
    assert metrics["records_per_second",] > 0
    assert all(len(name) == 1 for name in metrics), "a series has a label"
    assert process.returncode == 0


def test_a_report_that_cannot_be_written_fails_before_the_run(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    result = streammahal("detect", "in.csv", "--emit", "all", "--report", "absent/out.html", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "absent/out.html: No such file" in result.stderr
