"""Carrying on from what a killed worker of release 0.1.0 left, on a real broker.

The fixture has that worker's state and incidents, with no receiver and with one that was down. Never write it
again. Its keys had an incident open at the snapshot and still open ("lasting"), open then and resolved in the
journal ("healed"), opened in the journal ("late"), opened and resolved there ("brief"), and none ("calm").
"""

import base64
import json
import struct
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import zstandard

from streammahal.kafka.state_log import read_entries
from streammahal.stream.pipeline import METHOD
from tests.kafka.broker import free_port
from tests.kafka.support import receiver

pytestmark = pytest.mark.xdist_group("kafka")

FIXTURE = json.loads(Path(__file__).with_name("journal-method-1.json").read_text())
KEYS = ["lasting", "healed", "late", "brief", "calm"]


def rows(count, faulty=()):
    noise = np.random.default_rng(count).uniform(-1, 1, (count * len(KEYS), 2)).tolist()
    return [
        (key.encode(), json.dumps({"device": key, "x": 20 + x + 40 * (key in faulty), "y": 5 + y}).encode())
        for key, (x, y) in zip(KEYS * count, noise, strict=True)
    ]


def rewritten(entry, replacements):
    """The broker chooses a topic's id. With texts that are as long, only the checksum changes."""
    data = zstandard.decompress(base64.b64decode(entry))
    for old, new in replacements.items():
        data = data.replace(old.encode(), new.encode())
    return zstandard.compress(data[:16] + struct.pack("<I", zlib.crc32(data[20:])) + data[20:])


def publish(topic, writer, state, incidents):
    with topic.producer(transactional_id=f"{topic.name}-{writer}") as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for key, value in state.items():
            producer.send(f"{topic.name}.state", value, key.encode())
        for incident in incidents:
            producer.send(f"{topic.name}.incidents", json.dumps(incident).encode())
        producer.commit_transaction()


def left_behind(topic, fixture, *, has_incidents, name=None, group_prefix="streammahal"):
    topic.name = name or fixture["topic"]
    topic.group = f"{group_prefix}.{topic.name}"
    topic.create(topic.name)
    topic.create(f"{topic.name}.state", cleanup_policy="compact")
    topic.create(f"{topic.name}.incidents")
    topic.send([(None, b"already read")] * fixture["position"])
    with topic.admin() as admin:
        topic_id = str(admin.describe_topics([topic.name])[0]["topic_id"])
    texts = {
        fixture["topic_id"]: topic_id,
        f'"streammahal.{fixture["topic"]}"': f'"{topic.group}"',
        f'"{fixture["topic"]}"': f'"{topic.name}"',
    }
    state = {key: rewritten(entry, texts) for key, entry in fixture["state"].items()}
    published = [json.loads(each) for each in fixture["incidents"]]
    publish(topic, "ours", state, published if has_incidents else [])
    return published


def stored_entries(topic):
    stored = {record.key: record.value for record in topic.records("state")}
    return list(read_entries({key: value for key, value in stored.items() if value}, "state"))


def assert_each_opens_and_resolves_once(incidents, published):
    counts = Counter((each["id"], each["status"]) for each in incidents if each["status"] != "escalated")
    assert counts == {(each["id"], status): 1 for each in published for status in ("open", "resolved")}


def test_what_was_published_as_open_resolves_once_and_nothing_else_does(new_topic):
    topic = new_topic()
    published = left_behind(topic, FIXTURE["plain"], has_incidents=True)
    of_another_group = published[-1] | {"id": "f" * 16, "key": "calm"}
    publish(topic, "theirs", {}, [of_another_group])

    worker = topic.start("consume", "--key", "device").wait_for("open incidents: 2")
    topic.wait_until_scored()
    worker.kill()
    (snapshot,) = stored_entries(topic)
    assert snapshot.meta["setup"]["method"] == METHOD

    topic.send(rows(50, faulty=["lasting", "late"]))
    lines = topic.consume("--key", "device", "--emit", "all").lines
    assert len(lines) == 250 and all(line["is_warm"] for line in lines)
    assert not [line for line in lines if line["is_outlier"] and line["key"] not in ("lasting", "late")]
    assert [each["status"] for each in topic.read("incidents")].count("resolved") == 2
    topic.send(rows(100))
    topic.consume("--key", "device")
    ours = [each for each in topic.read("incidents") if each != of_another_group]
    assert_each_opens_and_resolves_once(ours, published)
    assert {each["ended_by"] for each in ours} == {None, "recovery"}


def test_pending_notifications_go_out_once_even_if_the_incidents_have_expired(new_topic):
    topic = new_topic()
    published = left_behind(topic, FIXTURE["notifying"], has_incidents=False)
    topic.send(rows(100))
    with receiver(port := free_port()) as bodies:
        flags = "--key", "device", "--webhook", f"http://127.0.0.1:{port}/"
        topic.consume(*flags)
        topic.consume(*flags)
    assert_each_opens_and_resolves_once([each for body in bodies for each in body["incidents"]], published)


def test_a_named_group_keeps_the_plain_topics_and_the_usual_group_keeps_out_of_them(new_topic):
    topic, fixture = new_topic(), FIXTURE["plain"]
    left_behind(topic, fixture, has_incidents=True, name=fixture["topic"].upper(), group_prefix="productions")
    group = "--group", topic.group, "--state-topic", f"{topic.name}.state"
    topic.send(rows(5, faulty=["calm"]))
    topic.consume("--key", "device", *group)
    topic.run("state reset", *group)
    topic.send([(None, b"{")])
    topic.consume("--key", "device", *group, code=1)
    assert "calm" in {each["key"] for each in topic.read("outliers")} and len(topic.read("rejected")) == 1
    assert (
        "has the outputs of another group" in topic.consume("--state-topic", f"{topic.name}.s", code=2).stderr
    )
