"""`streammahal consume`, exactly-once with 1,000 keys, beside a confluent-kafka loop with HalfSpaceTrees.

Each side has one core, and shares the machine with a real broker. Ours is timed as a whole process, from
start-up to the last commit. The peer keeps one model and no guarantees; its rate is steady, so it reads a
part of the topic, timed from its first record. Run alone: python -m benchmarks.speed kafka_throughput
"""

import io
import os
import time
from contextlib import contextmanager

import confluent_kafka
import fastavro
import numpy as np
import orjson
from river.anomaly import HalfSpaceTrees

from tests.kafka.broker import Broker
from tests.kafka.support import Topic, as_avro, reading_schema, readings, registry

KEYS, PARTITIONS, PEER_RECORDS, PIECE = 1000, 8, 100_000, 250_000
SCHEMA = reading_schema()
SENSORS = [field["name"] for field in SCHEMA["fields"][1:]]
SCHEMA["fields"].append({"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}})
FIRST_TIME, MILLISECONDS_APART = 1_700_000_000_000, 60  # each key reports once a minute

# work, records, how the topic is filled
CASES = (
    ("JSON", 5_000_000, {}),
    ("JSON, one record a batch", 1_000_000, {"batch.num.messages": 1}),
    ("Avro", 5_000_000, {"avro": True}),
)


def rows(scale: float = 1.0):
    """(work, peer, our records a second, the peer's)."""
    with (
        Broker() as broker,
        registry({"/schemas/ids/1": {"schema": orjson.dumps(SCHEMA).decode()}}) as schemas,
    ):
        warm_up(broker)
        with Topic(broker.address) as topic:  # compiles the reader of Avro, if need be
            fill(topic, 2000, avro=True, timed=True)
            consume(topic, 2000, "--schema-registry", schemas.url)
        for work, records, filling in CASES:
            count, is_avro = max(int(records * scale), 2000), "avro" in filling
            with Topic(broker.address, PARTITIONS) as topic:
                fill(topic, count, timed=True, **filling)
                with one_core():
                    ours = count / consume(
                        topic, count, *(["--schema-registry", schemas.url] if is_avro else [])
                    )
                    peer = _peer(topic, min(count, PEER_RECORDS), is_avro)
            name = f"confluent-kafka + {'fastavro' if is_avro else 'orjson'} + HalfSpaceTrees"
            yield f"consume, {work}", name, ours, peer


def warm_up(broker):
    """Compile our kernels, if need be, and the broker's hot paths."""
    with Topic(broker.address, PARTITIONS) as topic:
        fill(topic, 100_000)
        consume(topic, 100_000)


def fill(topic, count, keys=KEYS, avro=False, timed=False, **config):
    """Send `count` records, and give the bytes of their keys and values. `timed` ones have a daily cycle."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": topic.address, "queue.buffering.max.messages": PIECE, **config}
    )
    size, schema = 0, fastavro.parse_schema(SCHEMA)
    for start in range(0, count, PIECE):
        places = np.arange(start, min(start + PIECE, count))
        times = FIRST_TIME + places * MILLISECONDS_APART if timed else None
        for key, value in readings(len(places), keys, seed=start, times=times):
            value = as_avro(1, schema, orjson.loads(value)) if avro else value
            producer.produce(topic.name, value, key)
            size += len(key) + len(value)
        producer.flush()
    return size


def consume(topic, count, *flags, workers=1):
    """The seconds that a new group takes, checked to have scored every record."""
    began = time.perf_counter()
    arguments = ("--key", "device", "--exit-at-end", *flags)
    started = [topic.start("consume", *arguments, session_timeout=10) for _ in range(workers)]
    for worker in started:
        worker.process.wait()
    seconds = time.perf_counter() - began
    assert sum(worker.finish().scored for worker in started) == count
    return seconds


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _peer(topic, count, is_avro):
    schema = fastavro.parse_schema(SCHEMA)
    parse = (
        (lambda value: fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)) if is_avro else orjson.loads
    )
    model = HalfSpaceTrees(seed=0, limits=dict.fromkeys(SENSORS, (30, 70)))
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": topic.address,
            "group.id": f"{topic.name}-peer",
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([topic.name])
    began, done = None, 0
    while done < count:
        messages = consumer.consume(min(10_000, count - done), 1)
        began = began or (messages and time.perf_counter())
        for message in messages:
            record = parse(message.value())
            del record["device"], record["time"]
            model.score_one(record)
            model.learn_one(record)
        done += len(messages)
    seconds = time.perf_counter() - began
    consumer.close()
    return done / seconds
