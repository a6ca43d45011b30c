import time

import numpy as np
import pytest

from streammahal import ModelFileError
from streammahal.alerts import backlog, outbox
from streammahal.alerts.outbox import Outbox
from streammahal.storage import State
from tests.alerts.streams import batch, fleet_fault, frozen, pairs, post, rows

DAY = 86_400
CALM = "." * 30


def new_outbox(receivers="a", still_open=(), stored=None):
    return Outbox(list(receivers), 3600, still_open, stored or {})


def waiting(box, receiver="a"):
    return list(box.waiting(receiver, 10**6).values())


def feed(box, pipeline, pattern, age):
    times = np.full(len(pattern), time.time() - age)
    post(box, pipeline.step(batch(rows(pattern), times=times)).incidents, times)


def stored(box):
    state = State()
    box.store_in(state)
    return Outbox.stored_in(State.from_bytes(state.to_bytes()))


def test_nothing_goes_out_before_it_is_committed():
    box, (opened, _) = new_outbox(), fleet_fault(3)
    box.add(opened, None)
    assert waiting(box) == box.firing() == []
    box.release()
    assert waiting(box) == box.firing() == list(opened)


def test_the_stored_changes_keep_what_each_receiver_is_owed():
    box, (opened, resolved), topic = new_outbox("ab"), fleet_fault(3), {}
    post(box, opened)
    topic |= box.changes()
    box.acknowledge("a", box.waiting("a", 2), 0)
    box.acknowledge("b", box.waiting("b", 1), 0)
    post(box, resolved)
    topic |= box.changes()
    assert not box.has_changes
    compacted = {name: value for name, value in topic.items() if value is not None}
    assert compacted == stored(box)
    assert len(compacted) == 5
    heir = new_outbox("ab", stored=compacted)
    assert waiting(heir, "a") == [*opened[2:], *resolved]
    assert waiting(heir, "b") == [*opened[1:], *resolved]


def test_a_run_without_receivers_keeps_what_is_pending(caplog):
    box = new_outbox()
    post(box, fleet_fault(3)[0])
    assert stored(new_outbox("", stored=stored(box))) == stored(box)
    assert "3 notifications wait for a" in caplog.text


def test_a_damaged_notification_is_refused():
    with pytest.raises(ModelFileError, match="outbox is damaged"):
        new_outbox(stored={"0": b"{"})


def test_a_full_outbox_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PENDING", 4)
    box, (opened, _) = new_outbox(), fleet_fault(10)
    post(box, opened)
    assert (waiting(box), box.omitted("a"), len(stored(box))) == (list(opened[6:]), 6, 4)


@pytest.mark.parametrize("restart", [False, True])
def test_incidents_that_are_long_over_go_out_as_one_summary(restart):
    box, pipeline = new_outbox(), frozen()
    for pattern in ("W" + CALM + "W", "X", CALM, "W" + CALM):
        feed(box, pipeline, pattern, DAY)
        if restart:
            box = new_outbox(still_open=pipeline.open_incidents(), stored=stored(box))
        assert waiting(box) == []
    feed(box, pipeline, CALM, 0)
    [summary] = waiting(box)
    assert (summary.status, summary.count, box.firing()) == ("summary", 3, [])
    assert summary.message.startswith("3 incidents began and ended in old records, between 20")
    assert "The worst: recovered, after 2 flagged records. At the peak: flow 20.0" in summary.message
    box.acknowledge("a", box.waiting("a", 1), 0)
    assert stored(box) == {}


def test_an_old_incident_that_escalated_is_sent_in_order_if_it_lasts():
    box, pipeline = new_outbox(), frozen()
    feed(box, pipeline, "WX", DAY)
    box = new_outbox(still_open=pipeline.open_incidents(), stored=stored(box))
    assert waiting(box) == box.firing() == []
    feed(box, pipeline, "X", 0)
    assert [each.status for each in waiting(box)] == ["open", "escalated"]
    assert [each.severity for each in box.firing()] == ["critical"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("now", "statuses"), [("X", ["open"]), ("X" + CALM, ["open", "resolved"])])
def test_an_old_incident_that_lasts_into_the_present_is_sent(now, statuses, restart):
    box, pipeline = new_outbox(), frozen()
    feed(box, pipeline, "X", DAY)
    if restart:
        box = new_outbox(still_open=pipeline.open_incidents(), stored=stored(box))
    post(box, pipeline.step(batch(rows(""))).incidents)
    assert waiting(box) == box.firing() == []
    feed(box, pipeline, now, 0)
    assert [each.status for each in waiting(box)] == statuses


def test_an_old_incident_is_sent_if_it_is_open_when_the_backlog_runs_out(monkeypatch):
    box, pipeline = new_outbox(), frozen()
    feed(box, pipeline, "X", DAY)
    monkeypatch.setattr(backlog, "WATCH_SECONDS", 0)
    box.tick()
    box.release()
    assert pairs(waiting(box)) == pairs(pipeline.open_incidents())
    feed(box, pipeline, CALM, DAY)
    assert [each.status for each in waiting(box)] == ["open", "resolved"]


def test_a_live_stream_with_a_clock_that_is_behind_pages(monkeypatch):
    monkeypatch.setattr(backlog, "WATCH_SECONDS", 1)
    box, pipeline = new_outbox(), frozen()
    feed(box, pipeline, ".", DAY)
    time.sleep(1)
    feed(box, pipeline, "X" + CALM, DAY)
    assert [each.status for each in waiting(box)] == ["open", "resolved"]


def test_time_counted_from_zero_is_not_old():
    box = new_outbox()
    post(box, fleet_fault(2, np.arange(2.0))[0], np.arange(2.0))
    assert len(waiting(box)) == 2
