import logging
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from streammahal.alerts import delivery, notifier, rate_limit
from streammahal.alerts.notifier import Notifier
from streammahal.alerts.settings import NotifySettings
from tests.alerts.streams import fleet_fault, pairs, post, wait_until


def notifying(*inboxes):
    return Notifier(NotifySettings(webhook=tuple(inbox.url for inbox in inboxes)))


def test_a_few_incidents_get_a_message_each(inbox):
    opened, resolved = fleet_fault(2)
    with notifying(inbox) as sender:
        outbox = sender.outbox([], {})
        post(outbox, opened)
        post(outbox, resolved)
        assert sender.drain() == sender.failures == 0
    assert inbox.incidents == pairs(opened, resolved)
    assert [body["summary"] for body in inbox.bodies] == [each.message for each in (*opened, *resolved)]
    assert set(outbox.changes().values()) == {None}


def test_a_fleet_wide_fault_is_summed_up_across_partitions(inbox):
    opened, _ = fleet_fault(1000)
    sender = notifying(inbox)
    for first in range(0, 1000, 100):
        post(sender.outbox([], {}), opened[first : first + 100])
    with sender:
        assert sender.drain() == 0
    assert sorted(inbox.incidents) == sorted(pairs(opened))
    assert [body["summary"] for body in inbox.bodies] == [
        "Incidents on 500 keys: 500 opened; mostly flow"
    ] * 2


def test_a_fault_that_spreads_slowly_is_summed_up_too(inbox, monkeypatch):
    monkeypatch.setattr(rate_limit, "SECONDS_APART", 3600)
    opened, _ = fleet_fault(100)
    with notifying(inbox) as sender:
        outbox = sender.outbox([], {})
        for number in range(100):
            post(outbox, opened[number : number + 1])
            if number < rate_limit.BURST:
                wait_until(lambda: not sender.pending)
        sender.drain()
    assert [len(body["incidents"]) for body in inbox.bodies] == [1] * 10 + [90]


def test_failures_are_retried_with_growing_pauses_and_hide_the_address(inbox, caplog, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 0.05)
    caplog.set_level(logging.DEBUG, "streammahal")
    inbox.reply = lambda _: (200 if len(inbox.attempts) > 4 else 503, {})
    opened, _ = fleet_fault(1)
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), opened)
        wait_until(lambda: not sender.pending)
    assert sender.failures == 4
    assert inbox.incidents == pairs(opened)
    assert inbox.attempts[4][0] - inbox.attempts[3][0] >= 0.8 * 0.4
    assert caplog.text.count("Could not notify --webhook: HTTP 503 Service Unavailable.") == 1
    assert "s3cret" not in caplog.text


def test_the_end_of_a_run_cuts_a_long_pause_short(inbox, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 60)
    inbox.reply = lambda _: (200 if len(inbox.attempts) > 1 else 503, {})
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), fleet_fault(1)[0])
        wait_until(lambda: sender.failures)
        assert sender.drain() == 0


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(inbox, as_date):
    def reply(_):
        later = format_datetime(datetime.now(UTC) + timedelta(seconds=2.1), usegmt=True)
        return (429, {"Retry-After": later if as_date else "1"}) if len(inbox.attempts) == 1 else (200, {})

    inbox.reply = reply
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), fleet_fault(1)[0])
        assert sender.drain() == 0
    assert inbox.attempts[1][0] - inbox.attempts[0][0] >= 1


def test_a_receiver_that_hangs_holds_up_no_one(new_inbox, monkeypatch, caplog):
    monkeypatch.setattr(notifier, "PATIENCE_SECONDS", 0.1)
    stuck, healthy, thaw = new_inbox(), new_inbox(), threading.Event()
    stuck.reply = lambda _: thaw.wait() and (200, {})
    opened, resolved = fleet_fault(2)
    with notifying(stuck, healthy) as sender:
        outbox = sender.outbox([], {})
        post(outbox, opened)
        wait_until(lambda: stuck.attempts)
        post(outbox, resolved)
        wait_until(lambda: sender.pending == 4 and healthy.incidents == pairs(opened, resolved))
        assert sender.drain() == 4
        assert "--webhook has not taken 4 notifications" in caplog.text
        thaw.set()
        wait_until(lambda: stuck.incidents == pairs(opened, resolved))


def test_messages_shrink_to_what_a_receiver_takes(inbox):
    def reply(body):
        keys = [each["key"] for each in body["incidents"]]
        return 413 if len(keys) > 30 or "pump-99" in keys else 200, {}

    inbox.reply = reply
    opened, _ = fleet_fault(100)
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), opened)
        assert sender.drain() == 0
    assert sorted(inbox.incidents) == sorted(pairs(opened[:99]))


@pytest.mark.parametrize("status", [400, 422, 500])
@pytest.mark.parametrize("keys", [3, 60])
def test_a_message_that_always_fails_blocks_no_other(inbox, monkeypatch, caplog, status, keys):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(rate_limit, "SECONDS_APART", 0.05)
    inbox.reply = lambda body: (
        status if "pump-0" in [each["key"] for each in body["incidents"]] else 200,
        {},
    )
    opened, resolved = fleet_fault(keys)
    with notifying(inbox) as sender:
        outbox = sender.outbox([], {})
        post(outbox, opened)
        post(outbox, resolved)
        # A refusal is final, while an error of the receiver's may pass.
        wait_until(lambda: sender.pending == (2 if status == 500 else 0))
    others = [each for each in resolved if each.key != "pump-0"]
    assert sorted(inbox.incidents) == sorted(pairs(opened[1:], others))
    assert set(dict(inbox.incidents).values()) == {"resolved"}
    assert (f"refuses incident {opened[0].id}: HTTP {status}" in caplog.text) == (status != 500)


def test_a_new_incident_does_not_wait_for_the_retry_of_another(inbox, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 3600)
    inbox.reply = lambda body: (500 if body["incidents"][0]["key"] == "pump-0" else 200, {})
    opened, _ = fleet_fault(2)
    with notifying(inbox) as sender:
        outbox = sender.outbox([], {})
        post(outbox, opened[:1])
        wait_until(lambda: sender.failures)
        post(outbox, opened[1:])
        wait_until(lambda: inbox.incidents == pairs(opened[1:]))


def test_a_receiver_that_is_down_is_not_tried_with_every_incident(inbox, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 3600)
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.001)
    inbox.reply = lambda _: (503, {})
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), fleet_fault(8)[0])
        wait_until(lambda: sender.failures >= 2)
        time.sleep(0.2)
    assert len(inbox.attempts) == 2


@pytest.mark.parametrize("first_refused", [1, 2])
def test_nothing_is_dropped_while_a_receiver_refuses_everything(inbox, monkeypatch, first_refused):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.001)
    inbox.reply = lambda _: (400 if first_refused <= len(inbox.attempts) < 8 else 200, {})
    opened, _ = fleet_fault(3)
    with notifying(inbox) as sender:
        post(sender.outbox([], {}), opened)
        assert sender.drain() == 0
    assert sorted(inbox.incidents) == sorted(pairs(opened))


def test_a_closed_outbox_sends_no_more(inbox):
    opened, _ = fleet_fault(2)
    sender = notifying(inbox)
    revoked = sender.outbox([], {})
    post(revoked, opened[:1])
    revoked.close()
    post(sender.outbox([], {}), opened[1:])
    with sender:
        assert sender.drain() == 0
    assert inbox.incidents == pairs(opened[1:])
