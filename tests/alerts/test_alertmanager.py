"""Against the real Alertmanager."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress
from datetime import datetime, timedelta
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from streammahal.alerts import delivery, receivers
from streammahal.alerts.notifier import Notifier
from streammahal.alerts.settings import NotifySettings
from streammahal.links import incident_link
from streammahal.records.batch import Partition
from tests.alerts.streams import batch, fleet_fault, frozen, post, rows, wait_until

CONFIG = """
route: {{receiver: inbox, group_by: [alertname], group_wait: 300ms, group_interval: 200ms}}
receivers: [{{name: inbox, webhook_configs: [{{url: "{url}"}}]}}]
"""


@pytest.fixture
def alertmanager(tmp_path, inbox, monkeypatch):
    """Its address. It passes alerts on to `inbox`."""
    monkeypatch.setattr(receivers, "SHORTEST_ALERT", timedelta(0))
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        pytest.skip("needs Alertmanager: apt-get install prometheus-alertmanager")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "config.yml").write_text(CONFIG.format(url=inbox.url))
    flags = [
        f"--config.file={tmp_path}/config.yml",
        f"--storage.path={tmp_path}",
        "--cluster.listen-address=",
    ]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready").is_success

    with subprocess.Popen([program, *flags, f"--web.listen-address={address}"]) as server:
        try:
            wait_until(is_ready)
            yield f"http://{address}"
        finally:
            server.kill()


def firing(url):
    return httpx.get(f"{url}/api/v2/alerts").json()


def notifying(url):
    return Notifier(NotifySettings(alertmanager=(url,), page_url="https://live.example/"))


@pytest.mark.parametrize("path", ["", "/", "/api/v2/alerts"])
def test_an_incident_fires_fires_as_critical_too_and_resolves(alertmanager, inbox, path):
    pipeline, key = frozen(max_keys=1), 'pump "7" {{é}}'
    with notifying(alertmanager + path) as sender:
        outbox = sender.outbox([], {})
        opened = pipeline.step(batch(rows("...W"), [key] * 4, origin=Partition("pumps", 0))).incidents
        post(outbox, opened)
        wait_until(lambda: inbox.bodies)
        [alert] = firing(alertmanager)
        assert alert["annotations"]["summary"] == opened[0].message
        assert alert["generatorURL"] == incident_link("https://live.example/", key, opened[0].id)
        assert alert["labels"] == {
            "alertname": "StreamMahalIncident",
            "incident": opened[0].id,
            "severity": "warning",
            "key": key,
            "topic": "pumps",
            "partition": "0",
        }
        post(outbox, pipeline.step(batch(rows("X"), [key], first=4, origin=Partition("pumps", 0))).incidents)
        wait_until(lambda: len(inbox.bodies[-1]["alerts"]) == 2)
        assert {alert["labels"]["severity"] for alert in firing(alertmanager)} == {"warning", "critical"}
        ending = batch(rows("." * 30), [key] * 30, first=5, origin=Partition("pumps", 0))
        post(outbox, pipeline.step(ending).incidents)
        wait_until(lambda: inbox.bodies[-1]["status"] == "resolved")
    assert (firing(alertmanager), sender.failures) == ([], 0)


def test_a_long_incident_stays_firing_across_a_restart_and_lapses_when_abandoned(alertmanager, monkeypatch):
    monkeypatch.setattr(receivers, "LEASE", timedelta(seconds=2))
    monkeypatch.setattr(delivery, "RENEW_SECONDS", 0.1)
    opened, _ = fleet_fault(1)
    with notifying(alertmanager) as sender:
        post(sender.outbox([], {}), opened)
        sender.drain()
    [before] = firing(alertmanager)
    with notifying(alertmanager) as sender:
        sender.outbox(opened, {})
        time.sleep(3)
        [after] = firing(alertmanager)
    assert after["startsAt"] == before["startsAt"]
    wait_until(lambda: not firing(alertmanager))


def test_an_incident_shorter_than_the_group_wait_reaches_people(alertmanager, inbox, monkeypatch):
    monkeypatch.setattr(receivers, "SHORTEST_ALERT", timedelta(seconds=2))
    with notifying(alertmanager) as sender:
        outbox = sender.outbox([], {})
        for incidents in fleet_fault(1):
            post(outbox, incidents)
        sender.drain()
    wait_until(lambda: inbox.bodies and inbox.bodies[-1]["status"] == "resolved")
    assert inbox.bodies[0]["status"] == "firing"


def test_a_summary_of_old_incidents_reaches_people_and_ends_by_itself(alertmanager, inbox, monkeypatch):
    monkeypatch.setattr(receivers, "SHORTEST_ALERT", timedelta(seconds=2))
    with notifying(alertmanager) as sender:
        outbox, times = sender.outbox([], {}), np.full(3, 1e9)
        for incidents in fleet_fault(3, times):
            outbox.add(incidents, times)
        outbox.tick(last=True)
        outbox.release()
        sender.drain()
        wait_until(lambda: inbox.bodies and inbox.bodies[-1]["status"] == "resolved")
    [alert] = inbox.bodies[0]["alerts"]
    assert alert["status"] == "firing"
    assert alert["annotations"]["summary"].startswith("3 incidents began and ended")


def test_a_resolution_counts_though_our_clock_is_a_little_ahead(alertmanager, monkeypatch):
    ahead = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(seconds=0.8))
    monkeypatch.setattr(receivers, "datetime", ahead)
    with notifying(alertmanager) as sender:
        outbox = sender.outbox([], {})
        for incidents, expected in zip(fleet_fault(1), (1, 0), strict=True):
            post(outbox, incidents)
            sender.drain()
            assert len(firing(alertmanager)) == expected


def test_a_short_run_renews_what_an_earlier_run_left_open(alertmanager):
    with notifying(alertmanager) as sender:
        sender.drain()
        sender.outbox(fleet_fault(1)[0], {})
        sender.drain()
    assert len(firing(alertmanager)) == 1


def test_a_whole_fleet_fires_and_resolves(alertmanager):
    with notifying(alertmanager) as sender:
        outbox = sender.outbox([], {})
        for incidents, expected in zip(fleet_fault(1200), (1200, 0), strict=True):
            post(outbox, incidents)
            assert sender.drain() == sender.failures == 0
            assert len(firing(alertmanager)) == expected
