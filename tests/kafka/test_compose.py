"""The commands of docker-compose.yml, with the shipped config file, against the local broker."""

import re
from pathlib import Path

import httpx
import pytest

from tests.kafka.broker import free_port
from tests.kafka.support import until

pytestmark = pytest.mark.xdist_group("kafka")

ROOT = Path(__file__).parents[2]


def test_the_producer_and_two_detectors_find_incidents(new_topic):
    topic, compose = new_topic(4), (ROOT / "docker-compose.yml").read_text()
    compose = compose.replace("/etc/streammahal.toml", "CONFIG")

    def command(name):
        flags = re.search(rf"command: {name} (.*)", compose)[1].split()
        return name, *(ROOT / "configs/kafka.toml" if flag == "CONFIG" else flag for flag in flags)

    ports = [free_port(), free_port()]
    detectors = [topic.start(*command("consume"), "--serve", port) for port in ports]
    for detector, port in zip(detectors, ports, strict=True):
        detector.wait_for("Reading")
        assert httpx.get(f"http://127.0.0.1:{port}/health").status_code == 200
    topic.run(*command("produce"), "--rate", 50_000)
    topic.wait_until_scored()
    incidents = topic.read("incidents")
    assert incidents and all(each["key"] for each in incidents)
    until(lambda: sum(len(detector.lines) for detector in detectors) == len(incidents))
