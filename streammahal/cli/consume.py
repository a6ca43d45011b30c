"""`streammahal consume`: score a Kafka topic."""

import logging
from contextlib import closing
from typing import Any

import click

from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.cli import running
from streammahal.cli.options import load, load_key_settings, options
from streammahal.kafka.settings import ClusterSettings, ConsumeSettings, GroupSettings, Names
from streammahal.records.settings import RecordSettings
from streammahal.runs.config import STREAM_GROUPS
from streammahal.shaping.settings import WindowSettings
from streammahal.stream.settings import ModelSettings, OutputSettings


@click.command("consume")
@options(ClusterSettings, GroupSettings, ConsumeSettings, *STREAM_GROUPS)
def command(**flags: Any) -> None:
    """Find the outliers in a Kafka topic.

    Values are JSON, line protocol or OTLP, or Avro or Protobuf with --schema-registry. Results go to stdout
    and to the topics TOPIC.outliers, TOPIC.incidents and TOPIC.rejected, exactly once; with --group, to
    TOPIC.GROUP.outliers and so on. Start more copies with the same settings to share the partitions.
    """
    access, settings = load(ClusterSettings, flags), load(ConsumeSettings, flags)
    names = Names(access, load(GroupSettings, flags), settings)
    records, model = load(RecordSettings, flags), load(ModelSettings, flags)
    rules, keys, notify = load(IncidentSettings, flags), load_key_settings(flags), load(NotifySettings, flags)

    from streammahal.alerts.notifier import Notifier
    from streammahal.kafka.cluster import Cluster
    from streammahal.kafka.job import Job
    from streammahal.kafka.source import KafkaSource
    from streammahal.records.batch import Partition
    from streammahal.stream.explain import Selection
    from streammahal.stream.loop import stop_on_signals
    from streammahal.stream.mutes import log_mutes
    from streammahal.stream.pipeline import Pipeline
    from streammahal.stream.preload import preload, preload_wide_kernel
    from streammahal.web.probes import Probes

    for name in (
        "records.notices",
        "stream.feature_filter",
        "stream.pipeline",
        "shaping.windows",
        "estimators.keyed",
        "kafka.job",
        "kafka.topics",
    ):
        logging.getLogger(f"streammahal.{name}").addFilter(_Once())
    job = Job(
        names,
        settings,
        records,
        load(WindowSettings, flags),
        model,
        rules,
        keys,
        Selection(load(OutputSettings, flags).explain),
        notify,
    )
    log_mutes(keys.mute)
    with closing(Cluster(access)) as cluster, Notifier(notify) as notifier:
        pipelines: dict[Partition | None, Pipeline] = {}
        source = KafkaSource(job, cluster, notifier, pipelines)
        if not settings.exit_at_end:
            preload(keyed=job.is_keyed)
            preload_wide_kernel()
        probes = Probes(
            lag=source.health.lag,
            problem=source.health.problem,
            tombstones=lambda: source.tombstones,
            failed_deliveries=lambda: notifier.failures,
            pending_deliveries=lambda: notifier.pending,
        )
        with stop_on_signals() as source.stop, closing(source), source.health.watching(cluster):
            running.run_stream(
                source,
                pipelines,
                flags,
                title=names.topic,
                stop=source.stop,
                probes=probes,
                finish=source.finish,
            )


class _Once(logging.Filter):
    """Drops repeated log lines. Each partition has its own decoder and model, which mostly say the same."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[int] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        count = len(self._said)
        self._said.add(hash(record.getMessage()))
        return len(self._said) > count
