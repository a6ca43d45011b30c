"""A group's state from the outside: exporting it, sending it commands, and dropping it."""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from functools import reduce

import msgspec
from kafka import OffsetAndMetadata, TopicPartition, errors

from streammahal.errors import StreamMahalError
from streammahal.estimators.keyed import KeyedDetector
from streammahal.kafka.cluster import Cluster, message_limit
from streammahal.kafka.commands import CommandLog, append
from streammahal.kafka.entries import Restored
from streammahal.kafka.group_settings import Described, of_pipeline
from streammahal.kafka.moved_keys import carry_models, reset_old_copies
from streammahal.kafka.outputs import MESSAGE_OVERHEAD
from streammahal.kafka.settings import Names
from streammahal.kafka.startup import stored_snapshot
from streammahal.kafka.state_log import StateLog, is_ours
from streammahal.kafka.stored import GroupOffset, read_state
from streammahal.kafka.takeover import restore
from streammahal.kafka.writer import Message, send_once
from streammahal.records.batch import Partition
from streammahal.records.settings import RecordSettings
from streammahal.storage import State
from streammahal.stream.commands import Command
from streammahal.stream.model_file import StoredSettings
from streammahal.stream.pipeline import METHOD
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
    if states[0].setup.has_keyed_baseline or states[0].setup.grown_at:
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
    state.meta["schema"] = msgspec.to_builtins(first.pipeline.schema)
    reading = StoredSettings(first.setup.key)
    reading.remember(records, first.pipeline)
    reading.store_in(state)
    return state


def pipelines(cluster: Cluster, names: Names) -> Streams:
    """Each partition's pipeline as it will be once the commands sent so far are applied."""
    states = _restore_all(cluster, names)
    _apply_commands(states, CommandLog(cluster, names.commands), names)
    for state in states.values():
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
    _require_no_workers(cluster, names)
    stored = read_state(cluster, state_topic, dict.fromkeys(range(state_topic.size)))
    # Snapshots go first, so that an interrupted reset leaves no half of a state.
    tombstones = [
        Message(names.state, number, key, None)
        for number in stored
        for key in sorted(stored[number].records)
        if is_ours(key)
    ]
    send_once(cluster, tombstones, enable_idempotence=False)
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


def settings(cluster: Cluster, names: Names) -> Described:
    """As the group's workers last stored them."""
    topic = cluster.existing_topic(names.topic)
    committed = {n: GroupOffset.read(each) for n, each in cluster.group_offsets(names.group, topic).items()}
    stored = stored_snapshot(cluster, names, cluster.existing_topic(names.state), committed)
    if stored is None:
        raise StreamMahalError(f"Group {names.group!r} has no state of {names.topic} yet.")
    if stored.setup.settings is None:
        log.info("The state is from release 0.1.0, so only its detector settings are known.")
        return of_pipeline(stored.pipeline)
    return stored.setup.settings


def repartition(cluster: Cluster, names: Names) -> None:
    """Give each key that has moved since partitions were last added the model that it left behind."""
    _require_no_workers(cluster, names)
    logs: dict[int, StateLog] = {}
    states, commands = _restore_all(cluster, names, logs), CommandLog(cluster, names.commands)
    if any(state.setup.method != METHOD for state in states.values()):
        raise StreamMahalError("The state is from another release. Run a worker of this one first.")
    _apply_commands(states, commands, names)
    size = cluster.existing_topic(names.topic).size
    homes = {key: move.to for move in commands.moves if len(move.ends) == size for key in move.keys}
    pipelines = {number: state.pipeline for number, state in states.items()}
    part_bytes = message_limit(cluster.topic_configs([names.state]).values()) - MESSAGE_OVERHEAD

    def store(numbers: Iterable[int]) -> None:
        for number in numbers:
            checkpoint = logs[number].snapshot(states[number].snapshot(), part_bytes)
            for records in checkpoint.records.items(), ((key, None) for key in checkpoint.obsolete):
                messages = [Message(names.state, number, *record) for record in records]
                send_once(cluster, messages, enable_idempotence=False)

    # The old models go only once their copies are stored, so an interrupted run can be repeated.
    carried = carry_models(pipelines, homes)
    store({homes[key] for key in carried})
    store(reset_old_copies(pipelines, {key: homes[key] for key in carried}))
    log.info(f"Carried over the models of {len(carried):,} keys. Run this again if more keys report later.")


def _restore_all(
    cluster: Cluster, names: Names, logs: dict[int, StateLog] | None = None
) -> dict[int, Restored]:
    """`logs` gets a state log for each partition, to write on with."""
    topic, state_topic = cluster.topic(names.topic), cluster.existing_topic(names.state)
    committed = cluster.group_offsets(names.group, topic) if topic else {}
    offsets = {n: GroupOffset.read(committed[n]) if n in committed else None for n in range(state_topic.size)}
    stored, states = read_state(cluster, state_topic, offsets), {}
    for number in offsets:
        records = stored.pop(number).records
        if state := restore(records, names, number):
            states[number] = state
            if logs is not None:
                logs[number] = StateLog(records)
    return states


def _apply_commands(states: dict[int, Restored], commands: CommandLog, names: Names) -> None:
    if not states:
        raise StreamMahalError(f"Group {names.group!r} has no state of {names.topic} yet.")
    commands.refresh()
    for number, state in states.items():
        pending, state.next_command = commands.pending(
            state.next_command, number, state.position, has_learned=state.unusable_from is None
        )
        for command in pending:
            state.pipeline.apply(command)


def _require_no_workers(cluster: Cluster, names: Names) -> None:
    if _has_workers(cluster, names):
        raise StreamMahalError(
            f"Group {names.group!r} has workers. Stop them first; "
            "one that was killed counts until its session times out."
        )


def _has_workers(cluster: Cluster, names: Names) -> bool:
    return bool(cluster.ask(lambda admin: admin.describe_groups([names.group]))[names.group]["members"])


def _without_idle_copies(fleets: list[KeyedDetector]) -> list[KeyedDetector]:
    """A baseline or a move leaves a key on several partitions. The copy with most rows is the one to keep."""
    best: dict[str, tuple[int, int]] = {}
    for number, fleet in enumerate(fleets):
        for key, rows in zip(fleet.keys, fleet.rows_by_key.tolist(), strict=True):
            best[key] = max(best.get(key, (-1, -1)), (rows, number))
    return [
        fleet.subset([key for key in fleet.keys if best[key][1] == number])
        for number, fleet in enumerate(fleets)
    ]
