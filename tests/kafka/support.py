"""Topics, records and workers for the tests, the chaos script and the benchmarks."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import zlib
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
import numpy as np
import polars as pl
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource

from streammahal.kafka.cluster import Cluster
from streammahal.kafka.settings import ClusterSettings

OUTPUTS = ("outliers", "incidents", "rejected")


def readings(count, keys=1, *, seed=0, features=8, outliers=0.005, bad=0.0, first_key=0, times=None):
    """(key, JSON) pairs of correlated readings, with some spikes and some records cut short.

    With `times`, in milliseconds, they have a time and a daily cycle.
    """
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(features, features)) + 2 * np.eye(features)
    values = rng.normal(size=(count, features)) @ mixing + 50
    spikes = np.flatnonzero(rng.random(count) < outliers)
    values[spikes, rng.integers(features, size=len(spikes))] += 40
    devices = "pump-" + pl.Series(first_key + rng.integers(keys, size=count)).cast(pl.String)
    frame = pl.DataFrame(values.round(6), [f"sensor_{n}" for n in range(features)], orient="row")
    if times is not None:
        cycle = 3 * mixing[0] * np.sin(2 * np.pi * times / 86_400_000)[:, None]
        frame = pl.DataFrame((values + cycle).round(6), frame.columns, orient="row").with_columns(time=times)
    lines = frame.insert_column(0, devices.alias("device")).write_ndjson().encode().splitlines()
    for row in np.flatnonzero(rng.random(count) < bad):
        lines[row] = lines[row][:-9]
    return list(zip(devices.cast(pl.Binary), lines, strict=True))


def until(condition, seconds=90, explain=lambda: "", pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s\n{explain()}"
        time.sleep(pause)
    return result


@contextmanager
def serving(handler, port=0, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def registry(replies, tls=None):
    """A stand-in for a schema registry. `replies` maps a path to a body, or to (status, body or location)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            reply = replies.get(self.path, (404, {"error_code": 40403, "message": "Schema not found"}))
            status, body = reply if isinstance(reply, tuple) else (200, reply)
            self.send_response(status)
            if 300 <= status < 400:
                self.send_header("Location", body)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with serving(Handler, tls=tls) as server:
        server.requests = []
        yield server


@contextmanager
def receiver(port):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with serving(Handler, port):
        yield bodies


def reading_schema(features=8):
    fields = [{"name": f"sensor_{n}", "type": "double"} for n in range(features)]
    return {"type": "record", "name": "Reading", "fields": [{"name": "device", "type": "string"}, *fields]}


def as_avro(schema_id, schema, record):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return b"\0" + schema_id.to_bytes(4) + stream.getvalue()


class Topic:
    """A new topic. Leaving its `with` block kills the workers that were started on it."""

    def __init__(self, address, partitions=1, replication=1, **configs):
        self.address, self.partitions = address, partitions
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.group = f"streammahal.{self.name}"
        self._workers = []
        self.create(self.name, partitions, replication, **configs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create(self, name, partitions=1, replication=1, **configs):
        configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
        with self.admin() as admin:
            shape = {"num_partitions": partitions, "replication_factor": replication, "configs": configs}
            admin.create_topics({name: shape}, wait_for_metadata=True)

    def config(self, suffix):
        name = f"{self.name}.{suffix}"
        with self.admin() as admin:
            found = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
        return {key: each["value"] for key, each in found["topic"][name].items()}

    def producer(self, **config):
        usual = {"linger_ms": 10, "batch_size": 1 << 18, "metrics_enabled": False, "retry_backoff_ms": 20}
        return KafkaProducer(bootstrap_servers=self.address, **usual | config)

    def partition_of(self, key):
        return zlib.crc32(key or b"") % self.partitions

    def send(self, pairs, partition=None, **config):
        with self.producer(**config) as producer:
            sends = [
                producer.send(
                    self.name,
                    value,
                    key,
                    partition=self.partition_of(key) if partition is None else partition,
                )
                for key, value in pairs
            ]
            for send in sends:
                send.get(120)

    def records(self, suffix):
        """What the stock consumer reads under read_committed, by partition and offset."""
        name, found = f"{self.name}.{suffix}", []
        options = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "fetch_max_wait_ms": 50,
        }
        with KafkaConsumer(bootstrap_servers=self.address, retry_backoff_ms=10, **options) as consumer:
            ends = self.ends(name)
            consumer.assign(list(ends))
            deadline = time.monotonic() + 120
            while any(consumer.position(each) < end for each, end in ends.items()):
                assert time.monotonic() < deadline, f"a transaction on {name} stays open"
                found += [record for records in consumer.poll(50, 10_000).values() for record in records]
        return sorted(found, key=lambda record: (record.partition, record.offset))

    def read(self, suffix):
        return [json.loads(record.value) for record in self.records(suffix)]

    def outputs(self, prefix=""):
        return {name: self.read(prefix + name) for name in OUTPUTS}

    def ends(self, name=None):
        with closing(Cluster(ClusterSettings(bootstrap_servers=tuple(self.address.split(","))))) as cluster:
            topic = cluster.existing_topic(name or self.name)
            ends = cluster.end_offsets(topic, with_open_transactions=True)
        return {each: ends[each.partition] for each in topic.partitions}

    def wait_until_scored(self, seconds=90):
        ends = self.ends()

        def is_scored():
            with suppress(errors.RetriableError):  # a new broker has no coordinator yet
                marks = admin.list_group_offsets(self.group)[self.group]
                return all(each in marks and marks[each].offset == end for each, end in ends.items())

        with self.admin() as admin:
            until(is_scored, seconds, lambda: "\n".join(worker.stderr for worker in self._workers))

    def start(self, command, *arguments, **variables):
        """Run `streammahal COMMAND` on this topic."""
        variables = {"bootstrap_servers": self.address, "session_timeout": 3} | variables
        self._workers.append(Worker(*command.split(), "--topic", self.name, *arguments, **variables))
        return self._workers[-1]

    def run(self, command, *arguments, code=0, **variables):
        return self.start(command, *arguments, **variables).finish(code)

    def consume(self, *arguments, **options):
        return self.run("consume", "--exit-at-end", *arguments, **options)

    def unbroken_outputs(self, *arguments):
        """The outputs of one undisturbed run, by a group of its own."""
        self.consume("--group", f"{self.name}-unbroken", *arguments, session_timeout=10)
        return self.outputs(f"{self.name}-unbroken.")


class Worker:
    """A `streammahal` process. Keyword arguments become STREAMMAHAL_* variables."""

    launch = subprocess.Popen

    def __init__(self, *arguments, stdout=None, **variables):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        env = os.environ | {f"STREAMMAHAL_{name.upper()}": str(value) for name, value in variables.items()}
        with (stdout or self._out).open("wb") as out, self._err.open("wb") as err:
            command = [sys.executable, "-m", "streammahal", *map(str, arguments)]
            self.process = self.launch(command, stdout=out, stderr=err, env=env)

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stdout_size(self):
        return self._out.stat().st_size

    @property
    def scored(self):
        """The count of records in the closing summary."""
        return int(re.search(r" s: ([\d,]+) record", self.stderr)[1].replace(",", ""))

    @property
    def lines(self):
        return [json.loads(line) for line in self._out.read_bytes().splitlines()]

    @property
    def last_lines(self):
        """Whole lines from the last 64 KB of a worker that is still writing."""
        with self._out.open("rb") as out:
            out.seek(max(0, self.stdout_size - (64 << 10)))
            return [json.loads(line) for line in out.read().split(b"\n")[1:-1]]

    def wait_for(self, text, times=1):
        until(
            lambda: self.stderr.count(text) >= times or self.process.poll() is not None,
            explain=lambda: self.stderr,
        )
        assert self.stderr.count(text) >= times, self.stderr
        return self

    def finish(self, code=0):
        until(lambda: self.process.poll() is not None, 300, lambda: self.stderr)
        assert self.process.returncode == code and "Traceback" not in self.stderr, self.stderr
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()
