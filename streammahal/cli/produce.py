"""`streammahal produce`: replay a file, or the demo's fleet, into a Kafka topic."""

import logging
from contextlib import closing
from itertools import chain
from typing import Any

import click

from streammahal.cli.options import load, options
from streammahal.errors import InputError
from streammahal.kafka.settings import ClusterSettings, ProduceSettings, input_topic
from streammahal.records.settings import FileSettings

log = logging.getLogger(__name__)


@click.command("produce")
@click.argument("file", required=False)
@options(ClusterSettings, ProduceSettings, FileSettings)
def command(file: str | None, **flags: Any) -> None:
    """Send a file's records to a Kafka topic, as JSON.

    FILE is whatever `detect` reads. Without it, the demo's fleet is sent, keyed by device. The topic is
    created if it is missing. Without --key, all records go to its first partition, in order.
    """
    access, settings = load(ClusterSettings, flags), load(ProduceSettings, flags)
    name = input_topic(access)

    from streammahal.experiments import fleet
    from streammahal.kafka.cluster import Cluster
    from streammahal.kafka.producing import produce
    from streammahal.kafka.topics import ensure
    from streammahal.records.files import read_messages
    from streammahal.stream.loop import stop_on_signals

    chunks = read_messages(file, load(FileSettings, flags)) if file else iter([fleet.simulate().messages()])
    first = next(chunks, None)  # a file that cannot be read leaves the cluster alone
    if first is None:
        raise InputError(f"{file} has no records.")
    key = settings.key or (() if file else (fleet.KEY,))
    with closing(Cluster(access)) as cluster, cluster.explaining():
        topic = ensure(cluster, {name: {}}, settings.partitions)[name]
        with stop_on_signals() as stop:
            sent = produce(cluster, topic, chain([first], chunks), key, settings.rate, stop)
    log.info("Sent %s records to %s.", f"{sent:,}", name)
