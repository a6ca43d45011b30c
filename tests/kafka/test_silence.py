"""A topic or a partition that stops."""

import time

import pytest

from streammahal.kafka.topic_silence import TopicSilence
from tests.kafka.support import readings, until

pytestmark = pytest.mark.xdist_group("kafka")

WAIT = 100


def reporting(growth, now, activity=None):
    """`growth` has the end offsets by the time at which they were read."""
    activity = activity or TopicSilence()
    for moment, ends in growth.items():
        activity.note(dict(enumerate(ends)), moment)
    return [
        number for number, end in enumerate(ends) if end and activity.should_report(number, end, WAIT, now)
    ]


def test_the_longest_of_the_partitions_that_stop_with_the_topic_reports():
    assert reporting({0: [5, 9, 9, 0], 10: [6, 9, 9, 0]}, now=111) == [1]


def test_a_partition_that_stopped_long_before_the_others_neither_covers_them_nor_is_covered():
    assert reporting({0: [900, 1, 1, 1], 500: [900, 8, 9, 1]}, now=601) == [0, 2, 3]


def test_partitions_have_the_wait_again_when_the_topic_resumes():
    activity = TopicSilence()
    assert reporting({0: [9, 5]}, 500, activity) == [0]
    assert 1 not in reporting({501: [10, 5]}, 502, activity)
    assert 1 in reporting({600: [20, 5]}, 601, activity)


def test_a_partition_whose_records_wait_is_not_silent():
    activity = TopicSilence()
    activity.note({0: 9}, 0)
    assert not activity.should_report(0, 8, WAIT, 500)


def test_a_topic_that_stops_pages_once_whichever_workers_have_it_and_whenever_they_die(new_topic):
    topic, flags = new_topic(3), ("--silent-after", "6s", "--rarer-than", "inf")
    workers = [topic.start("consume", *flags).wait_for("Reading") for _ in range(2)]
    with topic.producer() as producer:
        for row, (_, value) in enumerate(readings(300)):
            producer.send(topic.name, value, partition=row % 3)
    until(lambda: topic.read("incidents"))
    for worker in workers:
        worker.kill()
    worker = topic.start("consume", *flags).wait_for("partitions 0, 1, 2")
    time.sleep(8)  # long enough for a second page
    worker.stop()
    (opened,) = topic.read("incidents")
    assert (opened["key"], opened["reason"], opened["status"]) == (None, "silence", "open")
    for partition in range(3):
        topic.send(readings(1), partition)
    topic.consume()
    assert [(each["id"], each["ended_by"]) for each in topic.read("incidents")[1:]] == [
        (opened["id"], "recovery")
    ]
