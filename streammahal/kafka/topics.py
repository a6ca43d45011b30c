"""Creating a group's topics, and checking that they are fit to hold its results."""

import logging
import time
from collections.abc import Collection
from typing import Any

from kafka import errors

from streammahal.errors import StreamMahalError
from streammahal.kafka.cluster import REQUEST_SECONDS, Cluster, Outage, Topic, message_limit
from streammahal.kafka.settings import Names

log = logging.getLogger(__name__)

_MIN_ISR = "min.insync.replicas"
# Short segments let compaction keep up with the journal.
_STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 << 20),
    "segment.ms": "3600000",
    "delete.retention.ms": "3600000",
}
# Kept for ever, since a partition that is added or reset learns the mutes from here.
_COMMANDS_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1"}
# Data is lost without these. The others are left out where a service, such as MSK Serverless, refuses them.
_ESSENTIAL = ("cleanup.policy", "retention.ms")
_CONFIG_REFUSED = errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError
_LEAST_BATCH_BYTES = 2000


def group_topics(cluster: Cluster, names: Names, source: Topic) -> tuple[dict[str, Topic], int]:
    """The output and state topics, made like `source` if missing, and the batch size that all accept."""
    wanted = {
        name: _STATE_CONFIG if name == names.state else {} for name in sorted({*names.outputs, names.state})
    }
    topics = ensure(cluster, wanted, source.size, like=source)
    topics[names.state] = grown(cluster, topics[names.state], source)
    configs = cluster.topic_configs([source.name, *topics])
    _name_weaker(topics.values(), source, configs)
    if leaderless := cluster.leaderless(topics):
        raise Outage(leaderless[0])
    if configs[names.state].get("cleanup.policy", "compact") != "compact":
        raise StreamMahalError(
            f"{names.state} needs cleanup.policy=compact, or Kafka deletes the models in it."
        )
    batch_bytes = message_limit(configs[name] for name in topics)
    if batch_bytes < _LEAST_BATCH_BYTES:
        raise StreamMahalError(
            f"Output and state topics need max.message.bytes of at least {_LEAST_BATCH_BYTES}."
        )
    return topics, batch_bytes


def commands_topic(cluster: Cluster, names: Names, source: Topic) -> Topic:
    return ensure(cluster, {names.commands: _COMMANDS_CONFIG}, 1, like=source)[names.commands]


def ensure(
    cluster: Cluster, wanted: dict[str, dict[str, str]], size: int, like: Topic | None = None
) -> dict[str, Topic]:
    """These topics. A missing one is made with its configuration, and is replicated as `like` is."""
    missing = {name: config for name, config in wanted.items() if cluster.topic(name) is None}
    if missing:
        source_config = cluster.topic_configs([like.name])[like.name] if like else {}
        inherited = {_MIN_ISR: source_config[_MIN_ISR]} if _MIN_ISR in source_config else {}
        shape = {"num_partitions": size, "replication_factor": like.replication if like else -1}
        if created := [name for name in missing if _create(cluster, name, shape, inherited | missing[name])]:
            log.info("Created topic%s %s.", "s" * (len(created) > 1), ", ".join(sorted(created)))
        cluster.admin.wait_for_topics(missing, REQUEST_SECONDS * 1000)
        cluster.wait_for_agreement(missing)
    return {name: cluster.existing_topic(name) for name in wanted}


def grown(cluster: Cluster, topic: Topic, source: Topic) -> Topic:
    """`topic`, with at least as many partitions as `source`."""
    if topic.size < source.size:
        log.info("Growing %s to the %d partitions of %s.", topic.name, source.size, source.name)
        cluster.admin.create_partitions({topic.name: source.size}, raise_errors=False)
        deadline = time.monotonic() + 5
        while (topic := cluster.existing_topic(topic.name)).size < source.size:
            if time.monotonic() > deadline:
                raise Outage(
                    f"{topic.name} has fewer partitions than {source.name}. "
                    "Add them, or let this user alter it."
                )
            time.sleep(0.05)
    return topic


def _create(cluster: Cluster, name: str, shape: dict[str, Any], config: dict[str, str]) -> bool:
    """False if another worker was quicker."""
    request = {name: shape | {"configs": config}}
    (answer,) = cluster.ask(lambda admin: admin.create_topics(request, raise_errors=False))["topics"]
    error = errors.for_code(answer["error_code"])
    if error in (errors.NoError, errors.TopicAlreadyExistsError):
        return error is errors.NoError
    essential = {key: value for key, value in config.items() if key in _ESSENTIAL}
    if error in _CONFIG_REFUSED and essential != config:
        return _create(cluster, name, shape, essential)
    # Too few brokers for the replication is an outage, since the input has that many.
    may_pass = issubclass(error, errors.RetriableError | errors.InvalidReplicationFactorError)
    reason = answer["error_message"] or error.__name__
    raise (Outage if may_pass else StreamMahalError)(
        f"Topic {name!r} is missing and cannot be created: {reason}"
    )


def _name_weaker(topics: Collection[Topic], source: Topic, configs: dict[str, dict[str, str]]) -> None:
    def in_sync(topic: Topic) -> int:
        return min(int(configs[topic.name].get(_MIN_ISR, 0)), topic.replication)

    for topic in topics:
        if topic.replication < source.replication:
            log.warning(
                f"{topic.name} has replication {topic.replication}, and {source.name} has "
                f"{source.replication}. Losing a broker can stop scoring, or lose what was committed. "
                "Raise it with kafka-reassign-partitions.sh."
            )
        elif 0 < in_sync(topic) < in_sync(source):
            log.warning(
                f"{topic.name} has {_MIN_ISR}={in_sync(topic)}, and {source.name} has {in_sync(source)}. "
                "Losing a broker can lose what was committed. Raise it with kafka-configs.sh."
            )
