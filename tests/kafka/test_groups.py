"""A group has topics of its own, and one set of settings."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streammahal.kafka.assignor import SettingsAssignor
from tests.kafka.support import readings

pytestmark = pytest.mark.xdist_group("kafka")


def test_a_second_group_shares_a_topic_only_when_told_to(new_topic):
    topic = new_topic()
    topic.send(readings(2000, bad=0.01))
    first = topic.consume().lines
    trial = topic.consume(
        "--group", "trial", "--alpha", 0.05, "--rejected-topic", f"{topic.name}.rejected"
    ).lines
    assert topic.read("outliers") == first and topic.read("trial.outliers") == trial != first
    offsets = [each["offset"] for each in topic.read("rejected")]
    assert len(offsets) == 2 * len(set(offsets)) > 0


def test_a_worker_with_other_settings_stands_by_until_they_are_the_groups(new_topic):
    topic, secret = new_topic(2), "http://127.0.0.1:1/s3cret"
    flags = "--warmup", 50, "--rarer-than", "inf", "--emit", "all"
    topic.send(readings(400, 10))
    first = topic.start("consume", *flags, "--halflife", 900)
    topic.wait_until_scored()
    other = topic.start("consume", *flags, "--alpha", 0.2, "--webhook", secret)
    other.wait_for("This worker stands by")
    first.wait_for("Another worker stands by")
    assert "(alpha: default -> 0.2; webhook: default -> #" in first.stderr
    topic.send(readings(400, 10, seed=1))
    topic.wait_until_scored()
    assert topic.run("state settings").stdout == "halflife = 900\nrarer_than = inf\nwarmup = 50\n"
    assert len(first.stop().lines) == 800 and other.lines == []

    other.wait_for("change: alpha: default -> 0.2")
    topic.send(readings(400, 10, seed=2))
    topic.wait_until_scored()
    assert sum(line["is_outlier"] for line in other.stop().lines) > 20
    assert other.stderr.count("change:") == 1 and "s3cret" not in first.stderr + other.stderr


def test_a_new_partition_takes_the_settings_that_were_left_out(new_topic):
    topic = new_topic()
    topic.send(readings(100))
    topic.consume("--warmup", 20, "--alpha", 0.01)
    with topic.admin() as admin:
        admin.create_partitions({topic.name: 2})
    topic.send(readings(30), partition=1)
    worker = topic.consume("--emit", "all")
    assert [line["is_warm"] for line in worker.lines] == [False] * 20 + [True] * 10
    assert "alpha = 0.01; warmup = 20" in worker.stderr and "change:" not in worker.stderr


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.integers(1, 8), st.randoms())
def test_all_partitions_go_to_the_commonest_settings_or_the_oldest_of_them(alphas, size, random):
    workers = {str(age): SettingsAssignor({"alpha": alpha}, age) for age, alpha in enumerate(alphas)}
    cluster = SimpleNamespace(topics=lambda: {"t"}, partitions_for_topic=lambda _: set(range(size)))
    in_force, before = max(alphas, key=alphas.count), None
    for generation in 1, 2:
        members = [
            SimpleNamespace(
                member_id=name, metadata=ConsumerProtocolSubscription.decode(each.metadata({"t"}).encode())
            )
            for name, each in random.sample(list(workers.items()), len(workers))
        ]
        for name, assignment in workers[members[0].member_id].assign(cluster, members).items():
            workers[name].on_assignment(ConsumerProtocolAssignment.decode(assignment.encode()), generation)
        shares = [{each.partition for each in worker.member_assignment} for worker in workers.values()]
        assert sorted(number for share in shares for number in share) == list(range(size))
        assert {alpha for alpha, share in zip(alphas, shares, strict=True) if share} == {in_force}
        assert all(worker.all_settings[0] == {"alpha": in_force} for worker in workers.values())
        assert before in (None, shares)
        before = shares
