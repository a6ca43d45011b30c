"""TLS, logins and the ACLs that docs/kafka-clusters.md lists, on a real broker."""

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.kafka.broker import USER
from tests.kafka.support import OUTPUTS, readings

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture
def login(broker):
    return {
        "bootstrap_servers": broker.secure_address,
        "tls_ca": broker.certificate,
        "sasl_username": USER,
        "sasl_password": broker.password,
    }


def allow(topic, kind, name, *operations, match="PREFIXED"):
    pattern = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[match])
    acls = [
        ACL(f"User:{USER}", "*", ACLOperation[each], ACLPermissionType.ALLOW, pattern) for each in operations
    ]
    with topic.admin() as admin:
        assert not admin.create_acls(acls)["failed"]


def test_each_login_works_over_tls_with_the_documented_rights(new_topic, login):
    topic, pairs = new_topic(), readings(300)
    assert "denies this user access" in topic.consume(**login, code=1).stderr
    allow(topic, "TOPIC", topic.name, "READ")
    allow(topic, "TOPIC", f"{topic.name}.", "WRITE", "CREATE")
    allow(topic, "GROUP", topic.group, "READ")
    assert "--guarantee at-least-once" in topic.consume(**login, code=1).stderr

    topic.send(pairs[:100])
    assert len(topic.consume("--guarantee", "at-least-once", "--emit", "all", **login).lines) == 100
    allow(topic, "TRANSACTIONAL_ID", topic.group, "WRITE")
    for start, mechanism in [(100, "SCRAM-SHA-256"), (200, "PLAIN")]:
        topic.send(pairs[start : start + 100])
        assert len(topic.consume("--sasl-mechanism", mechanism, "--emit", "all", **login).lines) == 100


def test_a_worker_that_may_not_read_commands_says_so_and_carries_on(new_topic, login):
    topic, pairs = new_topic(), readings(3)
    topic.send(pairs[:1])
    topic.consume()
    topic.run("mute", "*")
    for name in topic.name, f"{topic.name}.state":
        allow(topic, "TOPIC", name, "READ", match="LITERAL")
    for name in "state", *OUTPUTS:
        allow(topic, "TOPIC", f"{topic.name}.{name}", "WRITE")
    allow(topic, "GROUP", topic.group, "READ")
    allow(topic, "TRANSACTIONAL_ID", topic.group, "WRITE")
    topic.send(pairs[1:2])
    worker = topic.consume("--emit", "all", **login)
    assert f"may not read {topic.name}.commands" in worker.stderr and not worker.lines[0]["is_muted"]
    allow(topic, "TOPIC", f"{topic.name}.commands", "READ")
    topic.send(pairs[2:])
    assert topic.consume("--emit", "all", **login).lines[0]["is_muted"]


def test_a_wrong_password_and_an_unknown_certificate_are_named(new_topic, login):
    topic = new_topic()
    wrong = topic.start("consume", **login | {"sasl_password": "hunter2"})
    anonymous = topic.start("consume", bootstrap_servers=login["bootstrap_servers"])
    untrusted = topic.start("consume", **login | {"tls_ca": ""})
    assert f"refused user {USER!r}" in wrong.finish(1).stderr and "hunter2" not in wrong.stderr
    assert "certificate verify failed" in untrusted.finish(1).stderr
    assert "--tls" in anonymous.finish(1).stderr
