"""Managed services and old brokers, as a gateway in front of the real broker plays them."""

import os
import subprocess
import sys

import pytest
from kafka.protocol.api_key import ApiKey
from kafka.protocol.broker_version_data import BROKER_API_VERSIONS

from tests.kafka.gateway import AWS, EVENT_HUBS_REQUEST_BYTES, MSK_SERVERLESS_CONFIGS, Gateway
from tests.kafka.support import readings

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture
def aws(monkeypatch):
    """Made-up keys, and no other place to look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    nowhere = {
        "ec2_metadata_disabled": "true",
        "config_file": os.devnull,
        "shared_credentials_file": os.devnull,
    }
    for name, value in (AWS | nowhere).items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    return monkeypatch


def test_msk_serverless_takes_the_iam_login_and_the_topics(broker, new_topic, aws):
    topic = new_topic()
    topic.send(readings(100))
    with Gateway(broker, configs=MSK_SERVERLESS_CONFIGS, iam=True) as msk:
        login = {"bootstrap_servers": msk.address, "tls_ca": msk.certificate, "sasl_mechanism": "aws_msk_iam"}
        assert len(topic.consume("--emit", "all", **login).lines) == 100
        topic.run("mute", "*", **login)
        assert msk.logins and "segment.bytes" in msk.refused_configs
        assert topic.config("state")["cleanup.policy"] == "compact"
        assert topic.config("commands")["retention.ms"] == "-1"

        aws.setenv("AWS_SECRET_ACCESS_KEY", "another")
        assert "refused these AWS credentials" in topic.consume(**login, code=1).stderr
        aws.delenv("AWS_DEFAULT_REGION")
        assert "region in AWS_DEFAULT_REGION" in topic.consume(**login, code=2).stderr


def test_no_request_is_too_large_for_event_hubs(broker, new_topic):
    topic = new_topic(4)
    topic.send(readings(12_000, 1000, features=16))
    with Gateway(broker, request_bytes=EVENT_HUBS_REQUEST_BYTES) as hub:
        worker = topic.consume("--key", "device", bootstrap_servers=hub.address)
    assert sum(len(each.value or b"") for each in topic.records("state")) > 2 * EVENT_HUBS_REQUEST_BYTES
    assert worker.scored == 12_000 and hub.largest_request <= EVENT_HUBS_REQUEST_BYTES


def test_a_broker_too_old_to_fence_is_refused_unless_repeats_are_allowed(broker, new_topic):
    topic = new_topic()
    topic.send(readings(10))
    with Gateway(
        broker, versions={key: newest for key, (_, newest) in BROKER_API_VERSIONS[2, 4].items()}
    ) as old:
        assert "2.5 or later" in topic.consume(bootstrap_servers=old.address, code=1).stderr
        assert topic.consume("--guarantee", "at-least-once", bootstrap_servers=old.address).scored == 10


def test_a_topic_whose_id_comes_and_goes_is_neither_scored_nor_commanded_again(broker, new_topic):
    topic, pairs, flags = new_topic(), readings(320), ("--warmup", 50, "--emit", "all")
    with Gateway(broker, versions={ApiKey.Metadata: 9}) as without_ids:
        topic.send(pairs[:100])
        topic.consume(*flags, bootstrap_servers=without_ids.address)
        topic.run("reset", bootstrap_servers=without_ids.address)
        topic.send(pairs[100:300])
        topic.consume(*flags, bootstrap_servers=without_ids.address)
        for start, address in (300, broker.address), (310, without_ids.address):
            topic.send(pairs[start : start + 10])
            lines = topic.consume(*flags, bootstrap_servers=address).lines
            assert [(line["offset"], line["is_warm"]) for line in lines] == [
                (start + n, True) for n in range(10)
            ]


def test_a_transaction_that_is_stuck_before_its_commit_is_repeated_without_a_restore(broker, new_topic):
    topic, pairs = new_topic(), readings(3000, outliers=0.02)
    topic.send(pairs[:1000])
    with Gateway(broker) as gateway:
        worker = topic.start("consume", bootstrap_servers=gateway.address)
        topic.wait_until_scored()
        for start, gateway.stuck_request in (1000, ApiKey.TxnOffsetCommit), (2000, ApiKey.AddPartitionsToTxn):
            topic.send(pairs[start : start + 1000])
            topic.wait_until_scored()
            gateway.stuck_ids |= set(gateway.transactional_ids)  # as when its markers cannot be written
        worker.stop()
    assert (
        gateway.transactional_ids[-1] != gateway.transactional_ids[0] and worker.stderr.count("Reading") == 1
    )
    assert topic.read("outliers") == worker.lines and worker.scored == 3000


UNTOUCHED = """
import importlib, inspect, logging, sys
from kafka import KafkaConsumer

def library():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "kafka"]
    classes = [each for module in modules for each in vars(module).values() if inspect.isclass(each)]
    names = ((owner, name, each) for owner in modules + classes for name, each in vars(owner).items())
    return {(owner, name): each for owner, name, each in names if callable(each)}

before = library()
logging.disable()
importlib.import_module("streammahal.kafka.source")
from streammahal.kafka.cluster import Cluster, ClusterSettings
from streammahal.kafka.internals import open_consumer
cluster = Cluster(ClusterSettings(bootstrap_servers=(sys.argv[1],)))
cluster.topic("none")
open_consumer(**cluster.config).close()
after = library()
assert len(before) > 1000 and not [place for place in before if after[place] is not before[place]]
login = {"tls_ca": sys.argv[3], "sasl_username": "a", "sasl_password": "b"}
try:
    Cluster(ClusterSettings(bootstrap_servers=(sys.argv[2],), **login)).admin
except Exception as error:
    print(type(error).__name__)
"""


def test_the_library_is_left_as_it_is_and_errors_are_known_with_logging_off(broker):
    arguments = broker.address, broker.secure_address, broker.certificate
    done = subprocess.run([sys.executable, "-c", UNTOUCHED, *arguments], capture_output=True, text=True)
    assert done.stdout == "SaslAuthenticationFailedError\n", done.stderr
