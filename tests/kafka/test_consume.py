"""`consume`, `produce` and `state` in everyday use, on a real broker."""

import base64
import json
import re

import httpx
import numpy as np
import polars as pl
import pytest
from kafka import OffsetAndMetadata, TopicPartition

from streammahal import Detector, KeyedDetector
from tests.kafka.broker import free_port
from tests.kafka.support import Worker, readings, until

pytestmark = pytest.mark.xdist_group("kafka")

KEY = ("--key", "device")


def write(path, pairs):
    path.write_bytes(b"".join(value + b"\n" for _, value in pairs))
    return path


def measures(lines):
    return [(line["key"], line["distance_sq"], line["is_outlier"], line["causes"]) for line in lines]


def test_a_file_sent_through_kafka_gives_the_same_verdicts(new_topic, tmp_path):
    file = tmp_path / "readings.csv"
    frame = pl.read_ndjson(write(tmp_path / "readings.jsonl", readings(3000)))
    frame.with_columns(time=pl.int_range(3000) + 1_700_000_000).write_csv(file, separator=";")
    topic = new_topic(3)
    topic.run("produce", file)
    consumed = topic.consume("--exclude", "sensor_7", "--emit", "all").lines
    detected = Worker("detect", file, "--exclude", "sensor_7", "--emit", "all").finish().lines
    assert measures(consumed) == measures(detected)
    assert [(line["offset"], line["time"]) for line in consumed] == [
        (line["row"], line["time"]) for line in detected
    ]
    assert topic.read("outliers") == [line for line in consumed if line["is_outlier"]] != []


def test_a_changing_schema_gives_the_files_verdicts_across_a_restart(new_topic, tmp_path):
    topic, pairs = new_topic(), []
    for row, (key, value) in enumerate(readings(1500)):
        record = json.loads(value) | {"time": 1_700_000_000 + row, f"once {row}a": 1.5}
        record |= {"sensor_1": "init"} if row < 25 else {"debug": [0.5] * 800} if row == 700 else {}
        pairs.append((key, json.dumps(record).encode()))
    topic.send(pairs[:30])  # sensor_1 is halfway to becoming a feature
    consumed = topic.consume("--emit", "all").lines
    topic.send(pairs[30:])
    worker = topic.consume("--emit", "all")
    detected = Worker("detect", write(tmp_path / "all.jsonl", pairs), "--emit", "all").finish().lines
    assert measures(consumed + worker.lines) == measures(detected) and len(detected) == 1500
    assert "sensor_1" in worker.stderr


def test_the_demo_fleet_is_keyed_and_its_topic_is_created(new_topic):
    topic = new_topic()
    topic.name += "-fleet"
    said = topic.run("produce", "--partitions", 3).stderr
    assert "Created topic" in said and "left out" not in said
    worker = topic.consume("--message-key", "--emit", "incidents")
    assert "shows up on partitions" not in worker.stderr
    records = topic.records("incidents")
    assert sorted(map(str, worker.lines)) == sorted(str(json.loads(each.value)) for each in records) != []
    assert all(each.key.decode() == json.loads(each.value)["key"] for each in records)
    assert len({each.partition for each in records}) > 1


def test_every_codec_is_read_and_aborted_records_are_not(new_topic, tmp_path):
    topic, pairs = new_topic(), readings(3000)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd", None]):
        topic.send(pairs[500 * number :][:500], compression_type=codec, batch_size=8000)
    with topic.producer(transactional_id=topic.name) as producer:
        producer.init_transactions()
        for chunk, end in [
            (readings(50, seed=1), producer.abort_transaction),
            (pairs[2500:], producer.commit_transaction),
        ]:
            producer.begin_transaction()
            for key, value in chunk:
                producer.send(topic.name, value, key)
            producer.flush()
            end()
    detected = Worker("detect", write(tmp_path / "all.jsonl", pairs), "--emit", "all").finish().lines
    assert measures(topic.consume("--emit", "all").lines) == measures(detected)


def test_bad_and_oversized_records_are_set_aside_and_tombstones_skipped(new_topic):
    topic, good = new_topic(max_message_bytes=4 << 20), readings(1200, outliers=0)
    topic.create(f"{topic.name}.outliers", max_message_bytes=2000)
    spike = json.dumps(json.loads(good[0][1]) | {"sensor_0": 1e6}).encode()
    long_key = b"k" * 50_000
    odd = [b"{", b"\xff\xfe", b"", None, b"[1]", b"x" * (2 << 20)]
    pairs = [(long_key, value) for _, value in good] + [(b"a", value) for value in odd]
    topic.send([*pairs, (None, spike), (long_key, spike)], max_request_size=4 << 20, compression_type="zstd")
    worker = topic.consume("--message-key")
    assert "Skipped 1 tombstones" in worker.stderr
    rejects = {each["offset"] - 1200: each for each in topic.read("rejected")}
    assert list(rejects) == [0, 1, 2, 4, 5, 6]
    assert (rejects[0]["raw"], base64.b64decode(rejects[1]["raw_base64"])) == ("{", b"\xff\xfe")
    assert (
        rejects[5]["truncated"] and rejects[5]["raw"].startswith("xxx") and "longer" in rejects[5]["reason"]
    )
    assert "no key" in rejects[6]["reason"]
    outlier = topic.read("outliers")[-1]
    assert (
        outlier["truncated"] and outlier["offset"] == 1207 and outlier["causes"][0]["feature"] == "sensor_0"
    )


def test_a_batch_that_inflates_past_the_limit_is_set_aside_and_the_stream_goes_on(new_topic):
    topic, pairs = new_topic(), readings(20)
    topic.send(pairs[:10])
    huge = {"batch_size": 1 << 27, "max_request_size": 1 << 27, "linger_ms": 5000, "compression_type": "zstd"}
    with topic.producer(**huge) as producer:
        sends = [producer.send(topic.name, b" " * (1 << 20)) for _ in range(70)]
    assert sends[-1].get(30).offset == 79
    topic.send(pairs[10:])
    assert topic.consume().scored == 20
    (reject,) = topic.read("rejected")
    assert (reject["partition"], reject["offset"]) == (0, 10)
    assert "offsets 10 to 79" in reject["reason"] and "64 MiB" in reject["reason"]


def test_a_mistyped_key_is_an_error_and_costs_no_record(new_topic):
    topic = new_topic()
    topic.send(readings(300, 3))
    failed = topic.consume("--key", "devise", code=1)
    assert "Did you mean 'device'?" in failed.stderr and "no usable record" in failed.stderr
    assert len(topic.consume(*KEY, "--emit", "all").lines) == 300


def test_a_missing_topic_is_an_error_that_creates_nothing(new_topic):
    topic = new_topic()
    real, topic.name = topic.name, topic.name + "s"
    assert f"has no topic {topic.name!r}. Did you mean {real!r}?" in topic.consume(code=1).stderr
    with topic.admin() as admin:
        assert [name for name in admin.list_topics() if name.startswith(real)] == [real]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--topic"),
        (["--topic", "a b"], "cannot name a topic"),
        (["--topic", "t", "--group", "a b"], "--state-topic"),
        (["--topic", "t", "--outliers-topic", "t"], "must differ"),
        (["--topic", "t", "--message-key", *KEY], "not both"),
        (["--topic", "t", "--sasl-username", "me"], "STREAMMAHAL_SASL_PASSWORD"),
        (["--topic", "t", "--sasl-mechanism", "oauthbearer"], "--oauth-token-file"),
        (["--topic", "t", "--tls-ca", "missing.pem"], "--tls-ca"),
        (["--topic", "t", "--schema-registry", "registry:8081"], "http://"),
    ],
)
def test_wrong_usage_is_refused_before_connecting(arguments, message):
    assert (
        message
        in Worker("consume", *arguments, bootstrap_servers=f"127.0.0.1:{free_port()}").finish(2).stderr
    )


def test_state_carries_on_under_valid_changes_and_is_reset_for_others(new_topic):
    topic, pairs = new_topic(2), readings(6000, 4)
    topic.send(pairs[:5000])
    topic.consume(*KEY, "--warmup", 100)
    topic.send(pairs[5000:5500])
    changed = topic.consume(*KEY, "--alpha", 0.2, "--exclude", "sensor_1", "--emit", "all")
    assert len(changed.lines) == 500 and all(line["is_warm"] for line in changed.lines)
    assert sum(line["is_outlier"] for line in changed.lines) > 25
    assert "carry on without sensor_1" in changed.stderr

    topic.send(pairs[5500:])
    assert "none of --features" in topic.consume(*KEY, "--features", "other", code=2).stderr
    refused = topic.consume(code=2).stderr
    assert "one model for each 'device'" in refused
    Worker(*re.search(r"streammahal (state reset .*)", refused)[1].split()).finish()
    afresh = topic.consume("--emit", "all")
    assert len(afresh.lines) == 500 and not afresh.lines[0]["is_warm"] and "is gone" not in afresh.stderr
    topic.run("state reset", "--rewind")
    assert len(topic.consume("--emit", "all").lines) == 6000


def test_an_operator_can_move_the_offsets(new_topic):
    topic = new_topic()
    topic.send(readings(1000))
    topic.consume("--warmup", 100)
    with topic.admin() as admin:
        admin.alter_group_offsets(
            topic.group, {TopicPartition(topic.name, 0): OffsetAndMetadata(900, "", -1)}
        )
    again = topic.consume("--emit", "all")
    assert "moved from 1000 to 900" in again.stderr
    assert [line["offset"] for line in again.lines] == list(range(900, 1000)) and again.lines[0]["is_warm"]
    with topic.admin() as admin:
        admin.delete_groups([topic.group])  # as when a group's offsets expire
    assert topic.consume("--emit", "all").lines == []


def test_a_group_that_starts_at_the_latest_record_misses_none_after_it(new_topic):
    topic, pairs = new_topic(), readings(30)
    topic.send(pairs[:20])
    assert topic.consume("--start", "latest", "--emit", "all").lines == []
    topic.send(pairs[20:])
    assert [line["offset"] for line in topic.consume("--start", "latest", "--emit", "all").lines] == list(
        range(20, 30)
    )


def test_an_export_merges_the_partitions(new_topic, tmp_path):
    topic, pairs = new_topic(3), readings(3000, 30)
    topic.send(pairs)
    topic.consume("--textbook")
    topic.run("state export", tmp_path / "all.model")
    values = pl.read_ndjson(write(tmp_path / "all.jsonl", pairs)).drop("device").to_numpy()
    merged = Detector.load(tmp_path / "all.model")
    np.testing.assert_allclose(merged.mean, values.mean(axis=0))
    np.testing.assert_allclose(merged.covariance, np.cov(values.T))


@pytest.mark.parametrize("baseline_flags", [(), KEY], ids=["single", "keyed"])
def test_models_start_from_a_baseline(new_topic, tmp_path, baseline_flags):
    topic, pairs, model = new_topic(2), readings(4200, 5), tmp_path / "baseline.model"
    Worker(
        "detect",
        write(tmp_path / "past.jsonl", pairs[:4000]),
        "--textbook",
        "--exclude",
        "sensor_0",
        "--model",
        model,
        *baseline_flags,
    ).finish()
    topic.send(pairs[4000:])
    lines = topic.consume(*KEY, "--model", model, "--emit", "all").lines
    assert len(lines) == 200 and all(line["is_warm"] for line in lines)
    topic.run("state export", tmp_path / "now.model")
    fleet = KeyedDetector.load(tmp_path / "now.model")
    own = [sum(key == b"pump-1" for key, _ in part) for part in (pairs[:4000], pairs[4000:])]
    assert "sensor_0" not in fleet.features
    assert len(fleet) == 5 and fleet["pump-1"].rows == (own[0] if baseline_flags else 4000) + own[1]


def test_a_key_on_several_partitions_is_pointed_out_by_workers_with_one_each(new_topic):
    topic = new_topic(2)
    workers = [topic.start("consume", *KEY) for _ in range(2)]
    until(lambda: all(re.search(r"partitions \d;.*\n$", worker.stderr) for worker in workers))
    for partition in range(2):
        topic.send(readings(100, 5, seed=partition), partition)
    until(lambda: any("shows up on partitions" in worker.stderr for worker in workers))
    assert "has workers" in topic.run("state reset", code=1).stderr


def test_lag_and_health_are_served(new_topic):
    topic, port = new_topic(2), free_port()
    topic.send([*readings(100, 5), (b"gone", None)])
    worker = topic.start("consume", "--serve", port)
    topic.wait_until_scored()
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    assert re.search(r"^streammahal_tombstones\w* 1\b", metrics, re.M) and re.search(
        r"^streammahal_\w*lag.* 0\b", metrics, re.M
    )
    assert httpx.get(f"http://127.0.0.1:{port}/health").status_code == 200
    with topic.admin() as admin:
        admin.delete_topics([topic.name])
    worker.wait_for("was deleted")
    assert httpx.get(f"http://127.0.0.1:{port}/health").status_code == 503
    worker.stop()
