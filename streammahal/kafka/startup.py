"""What a worker learns from its group's stored state before it joins: settings, topics and growth."""

import logging
from collections.abc import Callable
from contextlib import suppress

from kafka import errors

from streammahal.errors import SettingsError
from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.entries import Restored
from streammahal.kafka.group_settings import listing
from streammahal.kafka.job import Job
from streammahal.kafka.settings import Names
from streammahal.kafka.stored import GroupOffset, read_state
from streammahal.kafka.takeover import restore

log = logging.getLogger(__name__)


def read_group(job: Job, cluster: Cluster, topic: Topic, on_wait: Callable[[], None]) -> None:
    """Settings that the group's state cannot carry on under are refused here, so no rebalance is caused."""
    names = job.names
    committed = {n: GroupOffset.read(each) for n, each in cluster.group_offsets(names.group, topic).items()}
    # Asked before the state topic, which a worker that starts with us creates before it writes any output.
    in_use = [name for name in names.implied_outputs if names.is_usual_group and _has_records(cluster, name)]
    state_topic = cluster.topic(names.state)
    has_committed = any(not each.is_foreign for each in committed.values())
    if in_use and not (state_topic or has_committed):
        raise SettingsError(
            f"{in_use[0]} has the outputs of another group. Give --group NAME for topics of its own, or name "
            "the topics with --outliers-topic, --incidents-topic and --rejected-topic."
        )
    stored = stored_snapshot(cluster, names, state_topic, committed, on_wait) if state_topic else None
    if stored and stored.setup.settings is not None:
        has_plain_names = stored.setup.has_plain_names
    else:
        # In release 0.1.0 all groups had the plain names. A later one has made its own before it runs.
        has_run = has_committed or _has_records(cluster, names.state)
        own = [_topic(cluster, name) for name in names.implied_outputs]
        has_plain_names = has_run and bool(own) and not any(own)
    if has_plain_names:
        names.use_plain_names()
    job.continue_from(stored)
    log.info(f"Settings for group {names.group!r}: {listing(job.settings)}.")


def stored_snapshot(
    cluster: Cluster,
    names: Names,
    state_topic: Topic,
    committed: dict[int, GroupOffset],
    on_wait: Callable[[], None] = lambda: None,
) -> Restored | None:
    """All partitions have the same settings, so read just one: a small one that has learned something."""
    offsets = {n: committed[n].offset if n in committed else 0 for n in range(state_topic.size)}
    found = None
    for number in sorted(offsets, key=lambda n: (not offsets[n], offsets[n])):
        records = read_state(cluster, state_topic, {number: committed.get(number)}, on_wait)[number].records
        found = restore(records, names, number, until_learned=True) or found
        if found and found.unusable_from is None:
            break
    return found


def _topic(cluster: Cluster, name: str) -> Topic | None:
    with suppress(errors.TopicAuthorizationFailedError):
        return cluster.topic(name)
    return None


def _has_records(cluster: Cluster, name: str) -> bool:
    topic = _topic(cluster, name)
    return bool(topic and any(cluster.end_offsets(topic, with_open_transactions=True).values()))
