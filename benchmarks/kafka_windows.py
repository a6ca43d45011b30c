"""`streammahal consume --window` on raw request events, beside Quix Streams' tumbling windows feeding river.

Each side has one core, and shares the machine with a real broker. Ours is exactly-once, has a quantile, and
is timed as a whole process. The peer is at-least-once, has a mean in the quantile's place, and reads a part
of the topic, timed from its first record. Run alone: python -m benchmarks.speed kafka_windows
"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import confluent_kafka
import numpy as np
import polars as pl
from quixstreams import Application
from quixstreams.dataframe.windows import Count, Mean
from river.anomaly import HalfSpaceTrees

from benchmarks.kafka_throughput import PARTITIONS, PIECE, one_core
from tests.kafka.broker import Broker
from tests.kafka.support import Topic

SERVICES, REGIONS, RATE = 25, ("eu", "us", "ap", "sa"), 500
EVENTS, PEER_EVENTS = 20_000_000, 300_000
FLAGS = "--key", "service,region", "--window", "1m", "--aggregate", "count,p95(latency),share(status>=500)"


def rows(scale: float = 1.0):
    """(work, peer, our events a second, the peer's). Prints our peak memory."""
    with Broker() as broker:
        for share in (0.01, 0.1, 1):  # the first warms up
            count = int(EVENTS * scale * share)
            with Topic(broker.address, PARTITIONS) as topic:
                fill(topic, count)
                with one_core():
                    seconds, peak = consume(topic, count)
                    peer = _peer(topic, min(count, PEER_EVENTS)) if share == 1 else None
            print(f"{count:,} events in {seconds:.1f} s, with {peak / 1e6:.0f} MB at most", file=sys.stderr)
        yield "consume, 1-minute windows", "Quix Streams + HalfSpaceTrees", count / seconds, peer


def fill(topic, count):
    """RATE events a second of their own time, up to 5 s out of order."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": topic.address, "queue.buffering.max.messages": PIECE}
    )
    random = np.random.default_rng(0)
    for start in range(0, count, PIECE):
        size = min(PIECE, count - start)
        events = pl.DataFrame(
            {
                "ts": 1_700_000_000_000
                + (start + np.arange(size)) * 1000 // RATE
                + random.integers(5000, size=size),
                "service": "service-" + pl.Series(random.integers(SERVICES, size=size)).cast(pl.String),
                "region": random.choice(REGIONS, size),
                "path": "/items/" + pl.Series(random.integers(10**6, size=size)).cast(pl.String),
                "status": np.where(random.random(size) < 0.01, 503, 200),
                "latency": random.lognormal(4, 0.5, size).round(2),
            }
        )
        keys = events["service"] + "/" + events["region"]
        for key, value in zip(keys, events.write_ndjson().splitlines(), strict=True):
            producer.produce(topic.name, value, key)
        producer.flush()


def consume(topic, count):
    """The seconds that a new group takes, and its peak memory in bytes."""
    began, peak = time.perf_counter(), 0
    worker = topic.start("consume", *FLAGS, "--exit-at-end", session_timeout=10)
    while worker.process.poll() is None:
        with suppress(TypeError):  # it has just ended
            peak = 1024 * int(
                re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1]
            )
        time.sleep(0.02)
    seconds = time.perf_counter() - began
    still_open = 2 * 60 * RATE
    assert count - still_open <= worker.finish().scored <= count and ", 0 rejected" in worker.stderr
    return seconds, peak


def _peer(topic, count):
    limits = {"count": (0, 1000), "latency": (0, 200), "errors": (0, 1)}
    models = defaultdict(lambda: HalfSpaceTrees(seed=0, limits=limits))
    times, judged = [], []

    def see(event):
        event["failed"] = event["status"] >= 500
        times.append(time.perf_counter())
        if len(times) == count:
            app.stop()

    def judge(window, key, *_):
        features = {name: window[name] for name in limits}
        judged.append(models[key].score_one(features))
        models[key].learn_one(features)

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            topic.address,
            consumer_group=f"{topic.name}-peer",
            auto_offset_reset="earliest",
            state_dir=folder,
            loglevel="ERROR",
        )
        events = app.dataframe(app.topic(topic.name, timestamp_extractor=lambda event, *_: event["ts"]))
        windows = events.update(see).tumbling_window(60_000, grace_ms=30_000)
        windows.agg(count=Count(), latency=Mean("latency"), errors=Mean("failed")).final().update(
            judge, metadata=True
        )
        app.run()
    assert judged
    return len(times) / (times[-1] - times[0])
