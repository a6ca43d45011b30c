"""Pages, against stand-ins that keep the state and enforce the documented limits of the services."""

import hashlib
import random
import time
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from apprise.plugins import base, jira, opsgenie, pagerduty, splunk
from click.testing import CliRunner

from streammahal.alerts import delivery, rate_limit
from streammahal.alerts.notifier import Notifier
from streammahal.alerts.outbox import Outbox
from streammahal.alerts.settings import NotifySettings
from streammahal.cli import notify
from tests.alerts.streams import batch, fleet_fault, frozen, post, rows, wait_until

PAGE = "https://live.example/"
CALM = "." * 30


class Service:
    def __init__(self, inbox, monkeypatch):
        self.inbox, self.open, self.opened = inbox, {}, []
        inbox.reply = lambda body: (self.answer(*inbox.attempts[-1][1:], body), {})
        self.route(monkeypatch)

    def trigger(self, name, text):
        if name not in self.open:
            self.opened.append(text)
        self.open[name] = text

    def notifier(self):
        return Notifier(NotifySettings(notify=(self.address,), page_url=PAGE))


class PagerDuty(Service):
    """Events API v2."""

    address = "pagerduty://integration@key"

    def route(self, monkeypatch):
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", self.inbox.url)

    def answer(self, path, headers, body):
        if sum(at > time.monotonic() - 60 for at, *_ in self.inbox.attempts) > 120:
            return 429
        if int(headers["Content-Length"]) > 512_000 or len(body["dedup_key"]) > 255:
            return 400
        if body["event_action"] == "resolve":
            self.open.pop(body["dedup_key"], None)
        elif len(body["payload"]["summary"]) > 1024:
            return 400
        else:
            self.trigger(body["dedup_key"], body["payload"]["summary"])
        return 202


class Opsgenie(Service):
    """The Alert API. The id that it answers with is the request's, and closes nothing."""

    address = "opsgenie://key/#ops"

    def route(self, monkeypatch):
        monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, "us", f"http://{self.inbox.address}/v2/alerts")

    def answer(self, path, headers, body):
        if headers["Authorization"] != "GenieKey key":
            return 401
        limits = {"message": 130, "alias": 512, "description": 15_000, "note": 25_000, "source": 100}
        if any(len(body.get(field, "")) > limit for field, limit in limits.items()):
            return 422
        url = urlsplit(path)
        if url.path == "/v2/alerts":
            self.trigger(body.get("alias", object()), f"{body['message']}\n{body['description']}")
        elif url.path.endswith("/close") and parse_qs(url.query) == {"identifierType": ["alias"]}:
            self.open.pop(url.path.split("/")[-2], None)
        return 202


class Jira(Opsgenie):
    address = "jira://key"

    def route(self, monkeypatch):
        monkeypatch.setitem(jira.JIRA_API_LOOKUP, "us", f"http://{self.inbox.address}/v2/alerts")


class SplunkOnCall(Service):
    address = "splunk://route@key"

    def route(self, monkeypatch):
        monkeypatch.setattr(splunk.NotifySplunk, "notify_url", self.inbox.url)

    def answer(self, path, headers, body):
        if body["message_type"] == "RECOVERY":
            self.open.pop(body["entity_id"], None)
        else:
            self.trigger(body["entity_id"], f"{body['entity_display_name']}\n{body['state_message']}")
        return 200


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(base.NotifyBase, "request_rate_per_sec", 0)
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.005)


@pytest.fixture(params=[PagerDuty, Opsgenie, Jira, SplunkOnCall])
def service(request, inbox, monkeypatch, no_pauses):
    return request.param(inbox, monkeypatch)


@pytest.fixture
def pager(inbox, monkeypatch, no_pauses):
    return PagerDuty(inbox, monkeypatch)


def run(service, topic, still_open, *batches):
    """One process, whose outbox is committed to `topic`."""
    with service.notifier() as sender:
        outbox = sender.outbox(still_open, {name: record for name, record in topic.items() if record})
        for incidents in batches:
            post(outbox, incidents)
        outbox.tick(last=True)
        outbox.release()
        assert sender.drain() == sender.failures == 0
        topic |= outbox.changes()


def test_each_of_a_few_incidents_has_a_page_that_a_later_process_closes(service):
    (opened, resolved), topic = fleet_fault(3), {}
    run(service, topic, [], opened)
    assert len(service.open) == 3
    for incident, page in zip(opened, service.opened, strict=True):
        assert incident.message in page
        assert page.endswith(f"\n{PAGE}#key={incident.key}&incident={incident.id}")
    run(service, topic, opened, resolved)
    assert (service.open, len(service.opened), any(topic.values())) == ({}, 3, False)


def test_a_fleet_wide_fault_is_one_page_that_closes_with_its_last_incident(service):
    (opened, resolved), topic = fleet_fault(1000), {}
    run(service, topic, [], opened)
    run(service, topic, opened, resolved[:999])
    [page] = service.open.values()
    assert "Incidents on 1,000 keys: 1,000 opened; mostly flow" in page
    run(service, topic, resolved[999:], resolved[999:])
    assert (service.open, service.opened, any(topic.values())) == ({}, [page], False)


@pytest.mark.parametrize("letter", ["k", "é", "\N{BELL}", "@"])
@pytest.mark.parametrize("keys", [2, 16])
def test_long_names_are_cut_to_fit(pager, letter, keys):
    pipeline, topic = frozen(max_keys=keys), {}
    values = np.full((keys, 3), 20.0)
    opened = pipeline.step(batch(values, [f"{n}{letter * 2000}" for n in range(keys)])).incidents
    run(pager, topic, [], opened)
    assert len(pager.open) == (2 if keys == 2 else 1)
    run(pager, topic, opened, pipeline.end_incidents("recovery").incidents)
    assert pager.open == {}


def test_the_pause_that_apprise_makes_does_not_merge_pages(inbox, monkeypatch):
    pager = PagerDuty(inbox, monkeypatch)
    run(pager, {}, [], *fleet_fault(2))
    assert (len(pager.opened), pager.open) == (2, {})


def test_an_escalation_raises_the_same_page(pager):
    run(pager, {}, [], frozen().step(batch(rows("WX"))).incidents)
    page, escalation = pager.inbox.bodies
    assert (page["payload"]["severity"], escalation["payload"]["severity"]) == ("warning", "critical")
    assert page["links"][0]["href"].startswith(f"{PAGE}#incident=")
    [text] = pager.open.values()
    assert "Now critical: flow 20.0" in text


def test_a_refused_escalation_does_not_keep_its_page_open(pager):
    answer = pager.inbox.reply
    pager.inbox.reply = lambda body: (400, {}) if "Now critical" in str(body) else answer(body)
    with pager.notifier() as sender:
        post(sender.outbox([], {}), frozen().step(batch(rows("WX" + CALM))).incidents)
        assert sender.drain() == 0
    assert (len(pager.opened), pager.open, sender.failures) == (1, {}, 1)


def test_a_group_turns_critical_with_its_first_critical_incident(pager):
    pipeline, keys = frozen(max_keys=20), [f"pump-{n}" for n in range(20)]
    warnings = pipeline.step(batch(rows("W" * 20), keys)).incidents
    run(pager, {}, [], warnings, pipeline.step(batch(rows("X" * 20), keys, first=20)).incidents)
    assert [body["payload"]["severity"] for body in pager.inbox.bodies] == ["warning", "critical"]
    assert len(pager.open) == 1


def test_a_page_that_the_last_release_opened_is_closed(pager):
    opened, resolved = fleet_fault(1)
    pager.trigger(hashlib.sha256(f"Incident {opened[0].id} on pump-0".encode()).hexdigest(), "")
    run(pager, {}, opened, resolved)
    assert pager.open == {}


def test_a_page_is_closed_though_its_incident_ended_in_a_run_without_the_service(pager):
    (opened, resolved), topic = fleet_fault(2), {}
    run(pager, topic, [], opened)
    without = Outbox([], 3600, opened, {name: record for name, record in topic.items() if record})
    post(without, resolved[:1])
    topic |= without.changes()
    run(pager, topic, resolved[1:])
    [page] = pager.open.values()
    assert resolved[1].id in page


def test_a_summary_of_old_incidents_leaves_no_page_open(service):
    times = np.full(3, 1e9)
    run(service, {}, [], *fleet_fault(3, times))
    [page] = service.opened
    assert "3 incidents began and ended in old records" in page
    assert service.open == {}


def test_the_test_notification_closes_its_page(service):
    result = CliRunner().invoke(notify.command, ["--notify", service.address])
    assert (result.exit_code, len(service.opened), service.open) == (0, 1, {})


def test_pages_wait_out_a_rate_limit(pager, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 0.01)
    pager.inbox.attempts += [(time.monotonic() - 59.7, None, None)] * 120
    with pager.notifier() as sender:
        outbox = sender.outbox([], {})
        for incidents in fleet_fault(3):
            post(outbox, incidents)
        wait_until(lambda: not sender.pending)
    assert (len(pager.opened), pager.open) == (3, {})


@pytest.mark.parametrize("seed", range(8))
def test_no_crash_leaves_a_page_open_or_an_incident_without_one(seed, monkeypatch):
    """A crash loses what was not committed, such as the note that a page went out."""
    chance, clock = random.Random(seed), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    pipeline, topic, pages, most_pages = frozen(max_keys=40), {}, set(), 0

    def restored():
        stored = {name: record for name, record in topic.items() if record}
        return Outbox([], 3600, pipeline.open_incidents(), stored, on_call=["pager"])

    def deliver(limit):
        for number, page in outbox.waiting("pager", limit).items():
            (pages.add if page.is_open else pages.discard)(page.id)
            outbox.acknowledge("pager", [number], 0)

    outbox = restored()
    for turn in range(40):
        keys = chance.sample(range(40), chance.choice([1, 3, 30]))
        pattern = chance.choice(["W", "X", CALM])
        names = [f"pump-{key}" for key in keys for _ in pattern]
        outbox.add(pipeline.step(batch(rows(pattern * len(keys)), names, first=1000 * turn)).incidents, None)
        clock[0] += chance.choice([0.1, 1, rate_limit.SECONDS_APART])
        outbox.tick(last=turn == 39)
        deliver(chance.randrange(4))
        topic |= outbox.changes()
        outbox.release()
        deliver(chance.randrange(8))
        most_pages = max(most_pages, len(pages))
        if chance.random() < 0.3:
            outbox = restored()
    deliver(None)
    assert bool(pages) == bool(len(pipeline.open_incidents())) and most_pages > 1
    outbox.add(pipeline.end_incidents("recovery").incidents, None)
    outbox.tick(last=True)
    outbox.release()
    deliver(None)
    assert (pages, any((topic | outbox.changes()).values())) == (set(), False)
