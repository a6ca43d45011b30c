"""Partitions are added during a fault, and keys move."""

import json

import numpy as np
import pytest

from streammahal import Detector, KeyedDetector
from tests.kafka.support import until

pytestmark = pytest.mark.xdist_group("kafka")

KEYS = [f"pump-{number}" for number in range(6)]
BEFORE = dict(zip(KEYS, [0, 0, 0, 1, 1, 1], strict=True))
AFTER = dict(zip(KEYS, [0, 1, 2, 2, 1, 2], strict=True))
MOVED = {key for key in KEYS if BEFORE[key] != AFTER[key]}
FAULTY = {"pump-0", "pump-1", "pump-2"}


def send(topic, minutes, homes, faulty=()):
    rng = np.random.default_rng(minutes.start)
    with topic.producer() as producer:
        for minute in minutes:
            for key, (x, y) in zip(KEYS, rng.uniform(-1, 1, (len(KEYS), 2)), strict=True):
                record = {"time": 1.7e9 + 60 * minute, "device": key, "x": x + 40 * (key in faulty), "y": y}
                producer.send(topic.name, json.dumps(record).encode(), partition=homes[key])


@pytest.mark.parametrize("shaping", [(), ("--window", "2m")], ids=["records", "windows"])
def test_incidents_say_that_the_key_moved_and_its_model_can_follow(new_topic, shaping):
    topic, flags = new_topic(2), ("--key", "device", "--rarer-than", 100, *shaping)
    send(topic, range(600), BEFORE)
    send(topic, range(600, 620), BEFORE, FAULTY)
    workers = [topic.start("consume", *flags) for _ in range(2)]
    topic.wait_until_scored()
    assert {each["key"] for each in topic.read("incidents")} == FAULTY
    with topic.admin() as admin:
        admin.create_partitions({topic.name: 3})
    for worker in workers:
        worker.wait_for("state repartition")
    send(topic, range(620, 624), AFTER, FAULTY)
    until(lambda: all(key in "".join(each.stderr for each in workers) for key in MOVED))
    send(topic, range(624, 800), AFTER, FAULTY)  # long enough to learn the fault, and to look silent
    topic.wait_until_scored()
    for worker in workers:
        worker.stop()
    last = {each["id"]: each for each in topic.read("incidents")}.values()
    assert {each["key"] for each in last if not each["ended_by"]} == FAULTY - MOVED
    # Minutes pass in an instant here, so a window can close empty before its key is known to have moved.
    ended = [each for each in last if each["ended_by"] and (each["key"] in FAULTY or not shaping)]
    assert {(each["key"], each["ended_by"]) for each in ended} == {(key, "moved") for key in MOVED & FAULTY}
    assert {each["ended_by"] for each in last} == {None, "moved"} and "key moved" in ended[0]["message"]

    assert f"models of {len(MOVED)} keys" in topic.run("state repartition").stderr
    assert "models of 0 keys" in topic.run("state repartition").stderr
    send(topic, range(800, 820), AFTER, FAULTY)
    reopened = topic.consume(*flags, "--emit", "incidents").lines
    assert {(each["key"], each["partition"]) for each in reopened if each["status"] == "open"} == {
        (key, AFTER[key]) for key in MOVED & FAULTY
    }


def test_a_key_is_given_up_only_after_its_last_record_on_the_old_partition(new_topic):
    topic, flags = new_topic(2), ("--key", "device", "--rarer-than", 100)
    send(topic, range(300), BEFORE)
    topic.consume(*flags)
    send(topic, range(300, 320), BEFORE, FAULTY)
    with topic.admin() as admin:
        admin.create_partitions({topic.name: 3})
    send(topic, range(320, 324), AFTER, FAULTY)
    topic.consume(*flags)
    assert f"models of {len(MOVED)} keys" in topic.run("state repartition").stderr
    send(topic, range(324, 400), AFTER, FAULTY)
    topic.consume(*flags)
    last = {(each["key"], each["partition"]): each["ended_by"] for each in topic.read("incidents")}
    assert last == {(key, BEFORE[key]): "moved" for key in MOVED & FAULTY} | {
        (key, AFTER[key]): None for key in FAULTY
    }


def test_a_model_that_is_taken_gives_the_same_verdicts_whatever_the_order_of_features():
    rng = np.random.default_rng(0)
    values, times = rng.normal(size=(3000, 3)) * [1, 10, 100], 1.7e9 + 600 * np.arange(3000)
    old, new = KeyedDetector(Detector()), KeyedDetector(Detector())
    old.process(values[:2900], ["a"] * 2900, features=list("xyz"), times=times[:2900])
    old.process(values[:1], ["idle"], features=list("xyz"))
    old.reset("idle")
    new.process(values[:300] + 500, ["b", "a", "idle"] * 100, features=list("zyx"), times=times[:300])
    assert new.take_models(old, ["a", "b", "idle", "unknown"]) == ["a"]
    theirs, ours = (
        each.process(values[2900:], ["a"] * 100, features=list("xyz"), times=times[2900:])
        for each in (old, new)
    )
    np.testing.assert_allclose(ours.distance_sq, theirs.distance_sq, rtol=1e-5)
    assert new.rows_by_key[[0, 2]].tolist() == [100, 100]
