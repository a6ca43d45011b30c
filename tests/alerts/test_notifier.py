import logging
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from streammahal.alerts import courier, notifier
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
    monkeypatch.setattr(courier, "PACE_SECONDS", 3600)
    opened, _ = fleet_fault(100)
    with notifying(inbox) as sender:
        outbox = sender.outbox([], {})
        for number in range(100):
            post(outbox, opened[number : number + 1])
            if number < courier.BURST:
                wait_until(lambda: not sender.pending)
        sender.drain()
    assert [len(body["incidents"]) for body in inbox.bodies] == [1] * 10 + [90]


def test_failures_are_retried_with_growing_pauses_and_hide_the_address(inbox, caplog, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_RETRY_SECONDS", 0.05)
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
    monkeypatch.setattr(courier, "FIRST_RETRY_SECONDS", 60)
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
    assert inbox.incidents == pairs(opened[:99])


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
