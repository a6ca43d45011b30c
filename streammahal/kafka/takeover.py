"""Taking a partition over: its state, and the offset to go on from. Every gap or repeat is reported."""

import logging
from collections.abc import Callable, Iterator

from kafka import errors

from streammahal.errors import ModelFileError, SettingsError
from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.entries import Restored, replay
from streammahal.kafka.job import Job
from streammahal.kafka.ledger import Ledger, entries
from streammahal.kafka.member import Member
from streammahal.kafka.settings import Names
from streammahal.kafka.stored import Mark, read_state
from streammahal.records.batch import Partition

log = logging.getLogger(__name__)


def take_over(
    numbers: set[int],
    job: Job,
    cluster: Cluster,
    member: Member,
    topics: dict[str, Topic],
    new_at: dict[int, int],
    on_wait: Callable[[], None],
) -> Iterator[tuple[int, Restored, Ledger, int | None]]:
    """Each partition's state and ledger, and the offset at which it needs no new checkpoint.

    A partition that the group has never read starts at `new_at`, or else at its first record.
    """
    topic, state_topic = topics[job.names.topic], topics[job.names.state]
    marks = {number: _settled_mark(member, number, on_wait) for number in sorted(numbers)}
    stored, firsts = read_state(cluster, state_topic, marks, on_wait), cluster.first_offsets(topic)
    for number, mark in marks.items():
        records, place = stored.pop(number), f"{topic.name}[{number}]"
        state = restore(records, job.names, number)
        position = new_at.get(number, firsts[number]) if mark is None else mark.offset
        is_moved = mark is not None and mark.state_topic_id is None
        if state is None:
            if mark and not is_moved:
                log.warning(
                    "%s: its state in %s is gone. New models start at offset %d.",
                    place,
                    state_topic.name,
                    position,
                )
        elif is_moved:
            log.warning("%s: the group's offset was moved from %d to %d.", place, state.position, position)
        elif state.setup.topic_id != topic.id:
            position = firsts[number]
            log.warning("%s was recreated. Its models carry on from its first record.", place)
        elif state.unusable_from is not None and state.setup.reading != job.reading:
            position = state.unusable_from
            log.info(
                "%s: no record was usable so far, so the new settings apply from offset %d.", place, position
            )
        else:
            position = state.position
        is_current = state and state.setup.topic_id == topic.id and not is_moved
        committed = mark.offset if mark and is_current else None
        yield number, _ready(state, job, topic, position), Ledger(records), committed
        on_wait()


def restore(records: dict[bytes, bytes], names: Names, number: int) -> Restored | None:
    name = f"The state in {names.state}[{number}]"
    try:
        state = replay(entries(records, name), Partition(names.topic, number), name)
    except ModelFileError as error:
        raise ModelFileError(f"{error} To start afresh: {names.reset_command}") from None
    if state and (state.setup.group, state.setup.topic) != (names.group, names.topic):
        raise SettingsError(
            f"{names.state} holds the state of group {state.setup.group!r} on topic {state.setup.topic!r}. "
            "Give another --state-topic."
        )
    return state


def within_log(place: Partition, position: int, first: int, end: int) -> int:
    """The nearest offset that exists."""
    if position < first:
        log.warning(
            "%s[%d]: offsets %d to %d expired before they were read, and are not scored. Going on from %d.",
            *place, position, first - 1, first,
        )  # fmt: skip
    elif position > end:
        log.warning(
            "%s[%d] has shrunk to end at offset %d, before %d. Going on from there.", *place, end, position
        )
    return min(max(position, first), end)


def _ready(state: Restored | None, job: Job, topic: Topic, position: int) -> Restored:
    if state is None or state.unusable_from is not None:  # nothing was learned, so any settings will do
        since = state.unusable_from if state and state.setup.topic_id == topic.id else None
        since = position if since is None else min(since, position)
        return Restored(job.setup(topic.id, None), job.new_pipeline(), position, since, job.set_apart)
    job.adopt(state)
    state.setup, state.position = job.setup(topic.id, state.setup), position
    return state


def _settled_mark(member: Member, number: int, on_wait: Callable[[], None]) -> Mark | None:
    while True:
        try:
            return member.mark(number)
        except errors.KafkaTimeoutError:
            on_wait()
