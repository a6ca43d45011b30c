"""Crashes and changes to the cluster: each is reported, then survived."""

import json

import pytest
from kafka import TopicPartition

from tests.kafka.broker import free_port
from tests.kafka.support import Worker, readings, receiver, until

pytestmark = pytest.mark.xdist_group("kafka")

KEY = ("--key", "device")


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_a_journal_is_replayed_after_a_kill(new_topic, guarantee):
    topic, pairs = new_topic(), readings(14_000, 100, bad=0.002)
    flags = (*KEY, "--warmup", 50, "--guarantee", guarantee)
    topic.send(pairs[:10_000])
    worker = topic.start("consume", *flags)
    for start in range(10_000, 12_000, 500):
        topic.wait_until_scored()
        topic.send(pairs[start : start + 500])
    topic.wait_until_scored()
    worker.kill()
    assert any(record.key.split(b"/")[1] == b"2" for record in topic.records("state"))
    topic.send(pairs[12_000:])
    topic.consume(*flags)
    assert topic.outputs() == topic.unbroken_outputs(*flags)


def test_expired_offsets_a_recreated_topic_and_new_partitions(new_topic):
    topic, pairs = new_topic(), readings(2000)
    topic.send(pairs[:500])
    topic.consume("--warmup", 100)
    topic.send(pairs[500:800])
    with topic.admin() as admin:
        admin.delete_records({TopicPartition(topic.name, 0): 700})
        worker = topic.start("consume", "--emit", "all").wait_for("offsets 500 to 699 expired")
        topic.wait_until_scored()

        admin.delete_topics([topic.name])
        topic.create(topic.name)
        topic.send(pairs[800:1900])  # past the old position, so that no fetch fails
        worker.wait_for("carry on from its first record")
        topic.wait_until_scored()

        admin.create_partitions({topic.name: 2})
        worker.wait_for("Growing")
        topic.send(pairs[1900:], partition=1)
        topic.wait_until_scored()
    lines = worker.stop().lines
    assert [line["offset"] for line in lines] == [*range(700, 800), *range(1100), *range(100)]
    assert all(line["is_warm"] for line in lines[:1200]) and "Working again" in worker.stderr


def test_lost_and_damaged_state_are_reported(new_topic):
    topic, pairs = new_topic(), readings(200)
    topic.send(pairs[:100])
    topic.consume()
    with topic.producer() as producer:
        key = next(record.key for record in reversed(topic.records("state")) if record.value)
        producer.send(f"{topic.name}.state", b"scribble", key).get(30)
    assert "is damaged" in (refused := topic.consume(code=1).stderr) and "state reset" in refused
    assert "holds" not in topic.run("state reset").stderr
    topic.consume()
    assert (
        "holds the state of group"
        in topic.consume("--group", "g", "--state-topic", f"{topic.name}.state", code=2).stderr
    )

    with topic.admin() as admin:
        admin.delete_topics([f"{topic.name}.state"])
    topic.send(pairs[100:])
    worker = topic.consume("--emit", "all")
    assert "is gone" in worker.stderr and len(worker.lines) == 100


def test_a_state_topic_that_would_lose_models_is_refused(new_topic):
    topic = new_topic()
    topic.create(f"{topic.name}.state")
    assert "cleanup.policy=compact" in topic.consume(code=1).stderr


def test_an_unreachable_broker_is_an_error_at_the_start():
    address = f"127.0.0.1:{free_port()}"
    assert (
        f"Kafka at {address} cannot be reached"
        in Worker("consume", topic="t", bootstrap_servers=address).finish(1).stderr
    )


def test_a_pending_notification_survives_a_kill_and_is_not_sent_again(new_topic):
    topic, port = new_topic(), free_port()
    flags = ("--warmup", 200, "--webhook", f"http://127.0.0.1:{port}/")
    topic.send(readings(1000, outliers=0) + readings(1, outliers=1))
    worker = topic.start("consume", *flags)
    topic.wait_until_scored()
    worker.kill()
    (incident,) = topic.read("incidents")
    with receiver(port) as bodies:
        worker = topic.start("consume", *flags)
        until(lambda: bodies)
        worker.stop()
        topic.consume(*flags)
    assert len(bodies) == 1 and incident["id"] in json.dumps(bodies)


def test_a_silent_partition_pages_once_and_resolves_no_other_page(new_topic):
    topic = new_topic()
    flags = ("--warmup", 200, "--silent-after", 1, "--emit", "incidents")
    topic.send(readings(1000, outliers=0) + readings(1, outliers=1))
    worker = topic.start("consume", *flags)
    until(lambda: len(worker.lines) == 2)
    worker.kill()
    topic.send(readings(100, outliers=0))
    topic.consume(*flags)
    found = [(each["reason"] == "silence", each["ended_by"]) for each in topic.read("incidents")]
    assert found == [(False, None), (True, None), (True, "recovery"), (False, "recovery")]
