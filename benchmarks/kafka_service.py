"""`streammahal consume` exactly-once on a real broker: rate, latency, restore and state traffic.

python -m benchmarks.kafka_service [SCALE]
"""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import confluent_kafka
import numpy as np
import orjson

from benchmarks.kafka_throughput import KEYS, PARTITIONS, consume, fill, warm_up
from tests.kafka.broker import Broker
from tests.kafka.support import Topic, readings

RATE, MANY_KEYS = 10_000, 100_000
# A short warm-up, so that the first records of a live run can already be flagged.
FLAGS = ("--key", "device", "--warmup", 50)


def throughput(broker, scale):
    count = int(5_000_000 * scale)
    with Topic(broker.address, PARTITIONS) as topic:
        fill(topic, count)
        for workers in (1, 2):
            seconds = consume(topic, count, "--group", f"{topic.name}-{workers}", workers=workers)
            yield f"{workers} worker(s), {KEYS:,} keys, start-up included: {count / seconds:,.0f} records/s"


def live(broker, keys, seconds):
    """Feed a worker at a steady rate, kill it, and have another take over."""
    with Topic(broker.address, PARTITIONS) as topic, ThreadPoolExecutor(1) as pool:
        fill(topic, max(10 * keys, 200_000), keys)
        worker = topic.start("consume", *FLAGS, session_timeout=10)
        topic.wait_until_scored(600)
        pairs, before = readings(int(RATE * seconds), keys, seed=1), _log_bytes(topic)
        delays = pool.submit(_alert_delays, topic, seconds + 2)
        time.sleep(1)
        send_steadily(topic, pairs, RATE)
        topic.wait_until_scored()
        received, written = (_log_bytes(topic) - before) / seconds / 1e6
        title = f"{keys:,} keys at {RATE:,} records/s"
        if keys == KEYS:
            median, tail = np.percentile(delays.result(), [50, 99]) * 1000
            yield f"{title}: produce to alert {median:.0f} ms median, {tail:.0f} ms p99"
        yield f"{title}: {written:.2f} MB/s of state beside {received:.2f} MB/s of input"
        worker.kill()
        restore = re.search(r"restored in ([\d.]+) s", topic.consume(*FLAGS).stderr)[1]
        yield f"{keys:,} keys: restored after kill -9, with the journal, in {restore} s"


def send_steadily(topic, pairs, rate):
    producer = confluent_kafka.Producer({"bootstrap.servers": topic.address})
    producer.list_topics(topic.name)
    began, at_once = time.monotonic(), rate // 200
    for start in range(0, len(pairs), at_once):
        time.sleep(max(0, began + start / rate - time.monotonic()))
        for key, value in pairs[start : start + at_once]:
            producer.produce(topic.name, value, key)
        producer.poll(0)
    producer.flush()


def _alert_delays(topic, seconds):
    """From a record's creation to a read_committed consumer of its outlier."""
    name = f"{topic.name}.outliers"
    config = {"group.id": name, "isolation.level": "read_committed", "fetch.wait.max.ms": 10}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": topic.address, **config})
    consumer.assign(
        [confluent_kafka.TopicPartition(name, each.partition, end) for each, end in topic.ends(name).items()]
    )
    delays, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        if message := consumer.poll(0.1):
            delays.append(
                time.time() - datetime.fromisoformat(orjson.loads(message.value())["time"]).timestamp()
            )
    consumer.close()
    return delays


def _log_bytes(topic):
    """What the broker has on disk for the input and for the state."""
    with topic.admin() as admin:
        folders = [folder for broker in admin.describe_log_dirs() for folder in broker["log_dirs"]]
    sizes = {
        each["name"]: sum(p["partition_size"] for p in each["partitions"])
        for folder in folders
        for each in folder["topics"]
    }
    return np.array([sizes[topic.name], sizes[f"{topic.name}.state"]])


def main(scale=1.0):
    with Broker() as broker:
        warm_up(broker)
        for lines in (
            throughput(broker, scale),
            live(broker, KEYS, 60 * scale),
            live(broker, MANY_KEYS, 60 * scale),
        ):
            for line in lines:
                print(line, flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
