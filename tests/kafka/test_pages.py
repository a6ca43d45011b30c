"""An on-call service's pages, kept in the state topic."""

import uuid

import pytest

from tests.kafka.broker import free_port
from tests.kafka.support import readings, receiver, until

pytestmark = pytest.mark.xdist_group("kafka")


def test_a_shared_page_is_closed_by_the_next_owner_after_a_kill(new_topic):
    topic, port = new_topic(), free_port()
    flags = ("--key", "device", "--notify", f"goalert://127.0.0.1:{port}/{uuid.UUID(int=1)}")
    topic.send(readings(6000, keys=15, outliers=0) + readings(150, keys=15, seed=1, outliers=1))
    with receiver(port) as bodies:
        worker = topic.start("consume", *flags)
        until(lambda: any("closes with the last" in body["details"] for body in bodies))
        worker.kill()
        topic.send(readings(3000, keys=15, seed=2, outliers=0))
        topic.consume(*flags)
    assert {body["dedup"]: body.get("action") for body in bodies} == {
        body["dedup"]: "close" for body in bodies
    }
