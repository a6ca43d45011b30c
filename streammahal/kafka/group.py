"""A group's state from the outside: exporting it, sending it commands, and dropping it."""

import logging
import time
from collections import Counter
from functools import reduce

import msgspec
from kafka import OffsetAndMetadata, TopicPartition, errors

from streammahal.errors import StreamMahalError
from streammahal.estimators.keyed import KeyedDetector
from streammahal.kafka.cluster import REQUEST_SECONDS, Cluster
from streammahal.kafka.commands import CommandLog, append
from streammahal.kafka.entries import Restored
from streammahal.kafka.internals import force_close
from streammahal.kafka.settings import Names
from streammahal.kafka.state_log import is_ours
from streammahal.kafka.stored import GroupOffset, read_state
from streammahal.kafka.takeover import restore
from streammahal.kafka.writer import Message, open_producer, send_and_wait
from streammahal.records.batch import Partition
from streammahal.records.settings import RecordSettings
from streammahal.storage import State
from streammahal.stream.commands import Command
from streammahal.stream.model_file import Reading
from streammahal.stream.requests import Request, Streams

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 30


def export(cluster: Cluster, names: Names) -> State:
    """The models of all partitions as one model file. Workers may be running."""
    states = [state for state in _restore_all(cluster, names).values() if state.unusable_from is None]
    if not states:
        raise StreamMahalError(f"Group {names.group!r} has learned nothing from {names.topic} yet.")
    models = [state.pipeline.model for state in states]
    fleets = [model for model in models if isinstance(model, KeyedDetector)]
    if states[0].setup.has_keyed_baseline:
        models = list(_without_idle_copies(fleets))
    elif split := [
        key for key, count in Counter(key for each in fleets for key in each.keys).items() if count > 1
    ]:
        log.warning(
            "%d keys, such as %r, show up on several partitions. Their models are merged.",
            len(split),
            split[0][:100],
        )
    merged = reduce(lambda one, other: one.merge(other), models)  # type: ignore[arg-type]
    log.info("Merged the models of %d partitions: %r", len(states), merged)
    state = merged.state()
    first, records = states[0], RecordSettings(**msgspec.json.decode(states[0].setup.reading)[0])
    first.pipeline.shaper.afresh().store_in(state)
    reading = Reading(first.setup.key, first.memory or {})
    reading.remember(records, first.pipeline)
    reading.store_in(state)
    return state


def pipelines(cluster: Cluster, names: Names) -> Streams:
    """Each partition's pipeline as it will be once the commands sent so far are applied."""
    states, commands = _restore_all(cluster, names), CommandLog(cluster, names.commands)
    if not states:
        raise StreamMahalError(f"Group {names.group!r} has no state of {names.topic} yet.")
    commands.refresh()
    for number, state in states.items():
        pending, _ = commands.pending(state.next_command, number, has_learned=state.unusable_from is None)
        for command in pending:
            state.pipeline.apply(command)
        state.pipeline.announce()
    return {Partition(names.topic, number): state.pipeline for number, state in states.items()}


def send(cluster: Cluster, names: Names, request: Request) -> tuple[Command, bool]:
    """Have a command applied to every partition. The bool is False if it still waits for a worker."""
    command = request(pipelines(cluster, names))
    offset = append(cluster, names, command)
    topic, deadline = cluster.existing_topic(names.topic), time.monotonic() + _PATIENCE_SECONDS
    while _has_workers(cluster, names) and time.monotonic() < deadline:
        group_offsets = map(GroupOffset.read, cluster.group_offsets(names.group, topic).values())
        if sum(group_offset.next_command > offset for group_offset in group_offsets) == topic.size:
            return command, True
        time.sleep(0.2)
    return command, False


def reset(cluster: Cluster, names: Names, *, rewind: bool) -> None:
    """Delete the models. The group goes on from its offsets or, with `rewind`, starts as a new one."""
    state_topic, topic = cluster.existing_topic(names.state), cluster.topic(names.topic)
    committed = cluster.group_offsets(names.group, topic) if topic else {}
    if _has_workers(cluster, names):
        raise StreamMahalError(
            f"Group {names.group!r} has workers. Stop them first; "
            "one that was killed counts until its session times out."
        )
    stored = read_state(cluster, state_topic, dict.fromkeys(range(state_topic.size)))
    # Snapshots go first, so that an interrupted reset leaves no half of a state.
    tombstones = [
        Message(names.state, number, key, None)
        for number in stored
        for key in sorted(stored[number].records)
        if is_ours(key)
    ]
    producer = open_producer(cluster, 1 << 14, REQUEST_SECONDS, enable_idempotence=False)
    try:
        send_and_wait(producer, tombstones, REQUEST_SECONDS)
    finally:
        force_close(producer)
    offsets = {
        TopicPartition(names.topic, n): OffsetAndMetadata(group_offset.offset, "", -1)
        for n, group_offset in committed.items()
    }
    if offsets:
        change = cluster.admin.delete_group_offsets if rewind else cluster.admin.alter_group_offsets
        for error in change(names.group, offsets).values():
            if error is not errors.NoError:
                raise error(names.group)
    log.info("Dropped the models%s of group %r.", " and offsets" if rewind else "", names.group)


def _restore_all(cluster: Cluster, names: Names) -> dict[int, Restored]:
    topic, state_topic = cluster.topic(names.topic), cluster.existing_topic(names.state)
    committed = cluster.group_offsets(names.group, topic) if topic else {}
    group_offsets = {
        n: GroupOffset.read(committed[n]) if n in committed else None for n in range(state_topic.size)
    }
    stored = read_state(cluster, state_topic, group_offsets)
    return {
        number: state
        for number in group_offsets
        if (state := restore(stored.pop(number).records, names, number))
    }


def _has_workers(cluster: Cluster, names: Names) -> bool:
    return bool(cluster.ask(lambda admin: admin.describe_groups([names.group]))[names.group]["members"])


def _without_idle_copies(fleets: list[KeyedDetector]) -> list[KeyedDetector]:
    """Every partition starts with all keys of a baseline. The copy with most rows is the one in use."""
    best: dict[str, tuple[int, int]] = {}
    for number, fleet in enumerate(fleets):
        for key, rows in zip(fleet.keys, fleet.rows_by_key.tolist(), strict=True):
            best[key] = max(best.get(key, (-1, -1)), (rows, number))
    return [
        fleet.subset([key for key in fleet.keys if best[key][1] == number])
        for number, fleet in enumerate(fleets)
    ]
