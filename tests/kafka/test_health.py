"""Lag, health and the log, when a worker is up and scores nothing."""

import os
import re

import httpx
import pytest

from streammahal.kafka.cluster import Topic
from streammahal.kafka.health import Health
from tests.kafka.broker import free_port
from tests.kafka.support import readings, until

pytestmark = pytest.mark.xdist_group("kafka")


class Served:
    def __init__(self):
        self.port = free_port()

    def get(self, path):
        return httpx.get(f"http://127.0.0.1:{self.port}/{path}")

    @property
    def lag(self):
        return sum(map(float, re.findall(r"^streammahal_lag\S* (\S+)", self.get("metrics").text, re.M)))

    def wait_for(self, status, text):
        until(lambda: (answer := self.get("health")).status_code == status and text in answer.text)


def test_an_open_transaction_upstream_and_a_run_of_rejects_are_told_until_they_end(new_topic):
    topic, served, pairs = new_topic(), Served(), readings(300)
    topic.send(pairs[:100])
    with topic.producer(transactional_id=topic.name) as upstream:
        upstream.init_transactions()
        upstream.begin_transaction()
        upstream.send(topic.name, pairs[100][1]).get(30)
        topic.send(pairs[101:200])
        worker = topic.start("consume", "--serve", served.port, session_timeout=1.5)
        worker.wait_for("[0] is held at offset 100 by a transaction")
        served.wait_for(503, "held at offset 100")
        assert served.lag == 100
        upstream.commit_transaction()
    served.wait_for(200, "ok")
    until(lambda: served.lag == 0)

    topic.send([(None, b"<xml/>")] * 20)
    served.wait_for(503, "Every record is being rejected")
    worker.wait_for("Every record is being rejected")
    topic.send(pairs[200:])
    served.wait_for(200, "ok")
    assert worker.stop().scored == 300


def test_lag_grows_and_health_fails_while_stdout_is_not_read(new_topic, tmp_path):
    topic, served, pipe = new_topic(), Served(), tmp_path / "pipe"
    os.mkfifo(pipe)
    topic.send(readings(2000))
    with os.fdopen(os.open(pipe, os.O_RDWR)) as lines:
        flags = "--emit", "all", "--serve", served.port
        worker = topic.start("consume", *flags, stdout=pipe, session_timeout=1.5)
        topic.wait_until_scored()
        topic.send(readings(500))
        worker.wait_for("Standard output is not being read")
        served.wait_for(503, "Standard output")
        until(lambda: served.lag == 500)
        assert all(lines.readline() for _ in range(2500))
        served.wait_for(200, "ok")


@pytest.fixture
def health():
    health = Health(10, clock=lambda: health.now)
    health.now = 0
    health.note_positions(Topic("t", "id", 1, 1, True), {0: 5}, {0: 5})
    return health


def test_transactions_that_follow_each_other_are_no_problem(health):
    for step in range(10):
        health.now = 20 * step
        health.note_positions(Topic("t", "id", 1, 1, True), {0: step}, {0: step})
        health.note_ends({0: step + 7}, {0: step})
        assert health.problem() is None and health.lag() == {("t", 0): 7}
    health.now += 31
    assert "held at offset 9" in health.problem()


def test_a_few_rejects_or_rejects_among_usable_records_are_no_problem(health):
    health.note_records(3, ["not JSON"] * 3)
    health.now = 1000
    assert health.problem() is None
    health.note_records(101, ["not JSON"] * 100)
    health.now = 2000
    health.note_records(100, ["late"] * 100)
    assert health.problem() is None
    health.now = 2011
    assert health.problem().endswith("late")
