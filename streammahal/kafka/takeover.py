"""Taking a partition over: its state, and the offset to go on from. Every gap or repeat is reported."""

import logging
import time
from collections.abc import Callable, Iterator

from kafka import errors

from streammahal.errors import ModelFileError, SettingsError
from streammahal.kafka.cluster import Cluster, Outage, Topic, is_same_topic
from streammahal.kafka.entries import Restored, replay_journal
from streammahal.kafka.job import Job
from streammahal.kafka.member import Member
from streammahal.kafka.migration import migrate
from streammahal.kafka.settings import Names
from streammahal.kafka.state_log import StateLog, read_entries
from streammahal.kafka.stored import LONGEST_WAIT, MAY_HANG, GroupOffset, read_state
from streammahal.records.batch import Partition
from streammahal.stream.pipeline import METHOD

log = logging.getLogger(__name__)


def take_over(
    numbers: set[int],
    job: Job,
    cluster: Cluster,
    member: Member,
    topics: dict[str, Topic],
    new_at: dict[int, int],
    on_wait: Callable[[], None],
) -> Iterator[tuple[int, Restored, StateLog, int | None]]:
    """Each partition's state and state log, and the offset at which it needs no new checkpoint.

    A partition that the group has never read starts at `new_at`, or else at its first record.
    """
    topic, state_topic = topics[job.names.topic], topics[job.names.state]
    group_offsets = {number: _stable_offset(member, number, on_wait) for number in sorted(numbers)}
    stored, firsts = read_state(cluster, state_topic, group_offsets, on_wait), cluster.first_offsets(topic)
    for number, group_offset in group_offsets.items():
        records, writers = stored.pop(number)
        state = restore(records, job.names, number)
        if state and state.setup.method != METHOD:
            migrate(state, number, set(writers.values()), cluster, topics[job.names.incidents], on_wait)
        if state:
            job.announce_changes(state)
        position = _position(
            job, topic, number, state, group_offset, new_at.get(number, firsts[number]), firsts[number]
        )
        # State of another method or other settings gets a snapshot at once.
        is_current = (
            group_offset
            and not group_offset.is_foreign
            and state
            and state.setup == job.setup(topic.id, state.setup)
        )
        committed = group_offset.offset if group_offset and is_current else None
        yield number, _ready(state, job, topic, position), StateLog(records), committed
        on_wait()


def restore(
    records: dict[bytes, bytes], names: Names, number: int, *, until_learned: bool = False
) -> Restored | None:
    name = f"The state in {names.state}[{number}]"
    try:
        state = replay_journal(
            read_entries(records, name), Partition(names.topic, number), name, until_learned=until_learned
        )
    except ModelFileError as error:
        raise ModelFileError(f"{error} To start afresh: {names.state_command('reset')}") from None
    if state and (state.setup.group, state.setup.topic) != (names.group, names.topic):
        raise SettingsError(
            f"{names.state} holds the state of group {state.setup.group!r} on topic {state.setup.topic!r}. "
            "Give another --state-topic."
        )
    return state


def within_log(place: Partition, position: int, first: int, end: int) -> int:
    """The nearest offset that exists."""
    name = "{}[{}]".format(*place)
    if position < first:
        log.warning(f"{name}: offsets {position} to {first - 1} expired unread, and are not scored.")
    elif position > end:
        log.warning(f"{name} has shrunk from offset {position} to {end}. Going on from there.")
    return min(max(position, first), end)


def _position(
    job: Job,
    topic: Topic,
    number: int,
    state: Restored | None,
    group_offset: GroupOffset | None,
    if_new: int,
    first: int,
) -> int:
    """The state says where to go on, unless an operator or a new topic says otherwise."""
    name = f"{topic.name}[{number}]"
    if state is None:
        if group_offset and not group_offset.is_foreign:
            log.warning(f"{name}: its state is gone. New models start at offset {group_offset.offset}.")
        return group_offset.offset if group_offset else if_new
    if group_offset and group_offset.is_foreign:
        log.warning(f"{name}: the group's offset was moved from {state.position} to {group_offset.offset}.")
        return group_offset.offset
    if not is_same_topic(state.setup.topic_id, topic.id):
        log.warning(f"{name} was recreated. Its models carry on from its first record.")
        return first
    since = state.unusable_from
    if since is not None and since < state.position and state.setup.reading != job.reading:
        log.info(f"{name}: no record was usable, so the new settings apply from offset {since}.")
        return since
    return state.position


def _ready(state: Restored | None, job: Job, topic: Topic, position: int) -> Restored:
    if state is None or state.unusable_from is not None:  # nothing was learned, so any settings will do
        since = state.unusable_from if state and is_same_topic(state.setup.topic_id, topic.id) else None
        since = position if since is None else min(since, position)
        return Restored(job.setup(topic.id, None), job.new_pipeline(), position, since)
    job.adopt(state)
    state.setup, state.position = job.setup(topic.id, state.setup), position
    return state


def _stable_offset(member: Member, number: int, on_wait: Callable[[], None]) -> GroupOffset | None:
    deadline = time.monotonic() + LONGEST_WAIT
    while time.monotonic() < deadline:
        try:
            return member.committed(number)
        except errors.KafkaTimeoutError:
            on_wait()
    raise Outage(f"The group's offset for partition {number} cannot be read; {MAY_HANG}.")
