"""Windows and telemetry on a real broker."""

import json
import time

import pytest

from tests.cli.running import detect, records
from tests.cli.test_windows import FLAGS, line_protocol, readings, request_log
from tests.kafka import chaos
from tests.kafka.support import until
from tests.records.test_telemetry import exported

pytestmark = pytest.mark.xdist_group("kafka")


def judged(verdicts):
    return [[each[name] for name in ("row", "key", "time", "records", "distance")] for each in verdicts]


def test_chaos_leaves_no_trace_in_the_windows(broker):
    disturbed, unbroken = chaos.run(
        [broker], chaos.FAULTS, records=60_000, keys=12, partitions=4, kills=3, windows=True
    )
    assert disturbed == unbroken and all(unbroken.values())


@pytest.mark.parametrize("form", ["events", "telemetry"])
def test_a_killed_worker_leaves_its_open_windows_and_gives_the_verdicts_of_a_file(new_topic, tmp_path, form):
    text, flags = {
        "events": (request_log(minutes=70).write_ndjson(), FLAGS),
        "telemetry": (line_protocol(readings()), ("--key", "host", "--lateness", "5m")),
    }[form]
    topic, pairs = new_topic(), [(None, line) for line in text.encode().splitlines()]
    flags, sent = (*flags, "--emit", "all"), len(pairs) // 2
    topic.send(pairs[:sent])
    worker = topic.start("consume", *flags)
    for _ in range(6):  # few records a commit, which go to the journal
        topic.wait_until_scored()
        topic.send(pairs[sent : (sent := sent + 25)])
    topic.wait_until_scored()
    time.sleep(0.5)
    worker.kill()
    topic.send(pairs[sent:])
    last = topic.consume(*flags)
    expected = records(detect("-", *flags, "--model", tmp_path / "model", input=text))
    assert judged(worker.lines + last.lines) == judged(expected)
    assert len({each["id"] for each in last.lines}) == len(last.lines) and "stay open" in last.stderr
    assert "cannot change" in topic.consume(*flags, "--window", "7m", code=2).stderr

    topic.run("state export", tmp_path / "export")
    assert all(
        each["is_warm"]
        for each in records(detect("-", "--model", tmp_path / "export", "--emit", "all", input=text))
    )
    baseline = ("--model", tmp_path / "export", "--group", f"{topic.name}-2")
    again = topic.consume(*flags[:2], "--emit", "all", *baseline).lines
    assert len(again) == len(expected) and all(each["is_warm"] for each in again)


def test_a_quiet_topic_closes_each_window_once_across_a_kill(new_topic):
    topic, flags = new_topic(), ("--window", "1s", "--emit", "all")
    worker = topic.start("consume", *flags).wait_for("Reading")
    late = json.dumps({"time": time.time() - 60}).encode()
    topic.send([(None, json.dumps({"time": time.time()}).encode())] * 3)
    until(lambda: len(worker.lines) >= 2)
    topic.send([(None, late)])
    [reject] = until(lambda: topic.read("rejected"))
    worker.kill()
    second = topic.start("consume", *flags)
    until(lambda: second.lines)
    assert [each["records"] for each in worker.lines[:2]] == [3, 0] and worker.lines[0]["offset"] == 2
    assert second.lines[0]["row"] > worker.lines[-1]["row"] and reject["raw"] == late.decode()


def test_otlp_protobuf_is_read_without_being_told(new_topic):
    topic, requests = new_topic(), [exported(host) for _ in range(4) for host in "ab"]
    for number, request in enumerate(requests):
        for metric in request.resource_metrics[0].scope_metrics[0].metrics:
            getattr(metric, metric.WhichOneof("data")).data_points[0].time_unix_nano = (
                (28_000_000 + number // 2) * 60 * 10**9
            )
    topic.send([(None, request.SerializeToString()) for request in requests])
    lines = topic.consume("--key", "host.name", "--emit", "all").lines
    assert [(each["key"], each["records"]) for each in lines] == [("a", 7), ("b", 7)] * 3
