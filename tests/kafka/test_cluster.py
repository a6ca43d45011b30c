"""Three brokers, whose default is one replica."""

import pytest

from tests.kafka import broker as local
from tests.kafka import chaos, failover
from tests.kafka.support import OUTPUTS, Topic, readings

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def brokers():
    if not local.available():
        pytest.skip(local.NEEDS)
    with local.cluster(3, light=True) as brokers:
        yield brokers


@pytest.fixture
def topic(brokers):
    chaos.wait_until_in_sync(brokers)
    with Topic(",".join(each.address for each in brokers), 3, replication=3) as topic:
        yield topic


def test_new_topics_are_replicated_like_the_input_and_weaker_ones_are_named(brokers):
    with Topic(brokers[0].address, replication=3, min_insync_replicas=3) as topic:
        topic.create(f"{topic.name}.outliers")
        topic.create(f"{topic.name}.rejected", replication=3)
        topic.send(readings(10))
        told = topic.consume().stderr
        topic.run("mute", "*")
        assert f"{topic.name}.outliers has replication 1, and {topic.name} has 3" in told
        assert f"{topic.name}.rejected has min.insync.replicas=2" in told and ".state has" not in told
        with topic.admin() as admin:
            for suffix in "incidents", "state", "commands":
                (found,) = admin.describe_topics([f"{topic.name}.{suffix}"])
                assert len(found["partitions"][0]["replica_nodes"]) == 3
                assert topic.config(suffix)["min.insync.replicas"] == "3"
            admin.delete_topics([f"{topic.name}.outliers"])


def test_workers_carry_on_and_start_while_a_broker_hangs(brokers, topic):
    hanging, *others = brokers
    first = topic.start("consume", *failover.FLAGS, bootstrap_servers=hanging.address)
    with topic.admin() as admin:
        admin.create_topics({f"{topic.name}.weak.outliers": {"assignments": {0: [hanging.id]}}})
    with failover.flowing(topic):
        failover.wait_until_all_move(topic, [first])
        with hanging.frozen():
            second = topic.start("consume", *failover.FLAGS)
            with failover.addressing(topic, others):
                chaos.wait_until_dropped(hanging)
                weak = topic.start("consume", "--group", "weak")
                weak.wait_for(f"weak.outliers[0] has no leader until broker {hanging.id} is back").kill()
                second.wait_for("Reading")
                failover.wait_until_all_move(topic, [first, second])
                lines = first.stop().lines + second.stop().lines
    assert len({line["id"] for line in lines}) == len(lines)
    assert "fewer than three" not in first.stderr + second.stderr


def test_chaos_leaves_no_trace_in_the_outputs(brokers):
    faults = chaos.freeze_worker, chaos.crash_broker
    disturbed, unbroken = chaos.run(brokers, faults, records=40_000, keys=40, partitions=4, kills=2)
    assert disturbed == unbroken and all(unbroken[name] for name in OUTPUTS)
