"""A group's commands: records of a one-partition topic, which every worker reads.

Each input partition stores how far it has applied them, in the transaction that stores their effect.
"""

import logging
import time
from collections.abc import Callable

import msgspec
from kafka import errors

from streammahal.kafka.cluster import Cluster, is_same_topic
from streammahal.kafka.entries import Cursor
from streammahal.kafka.record_batches import OFFSET
from streammahal.kafka.settings import Names
from streammahal.kafka.stored import read_records
from streammahal.kafka.topics import commands_topic
from streammahal.kafka.writer import Message, send_once
from streammahal.stream.commands import Command, ModelCommand, Moved

log = logging.getLogger(__name__)

_SECONDS_AFTER_DENIAL = 60


class CommandLog:
    """A copy of the topic. The first command creates it, so a group that never gets one needs no rights."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._commands: dict[int, Command] = {}
        self._denied_at: float | None = None
        self.end = Cursor()

    def refresh(self, on_wait: Callable[[], None] = lambda: None) -> None:
        topic = self._cluster.topic(self._name)
        if topic is None:
            return
        if not is_same_topic(topic.id, self.end.topic_id):
            self._commands, self.end = {}, Cursor(topic.id, 0)
        if self._cluster.end_offsets(topic, with_open_transactions=True)[0] <= self.end.offset:
            return
        for _, (records, next_offset) in read_records(self._cluster, topic, {0: self.end.offset}, on_wait):
            for row, offset in enumerate(records.index[OFFSET].tolist()):
                try:
                    self._commands[offset] = msgspec.json.decode(records.value(row) or b"", type=Command)
                except msgspec.DecodeError as error:
                    log.warning(f"{self._name}: offset {offset} is skipped, as it is no command: {error}")
            self.end = Cursor(topic.id, next_offset)

    def refresh_if_allowed(self, on_wait: Callable[[], None]) -> None:
        """For a worker, which can do its job without commands."""
        if self._denied_at is not None and time.monotonic() < self._denied_at + _SECONDS_AFTER_DENIAL:
            return
        try:
            self.refresh(on_wait)
        except errors.TopicAuthorizationFailedError:
            if self._denied_at is None:
                log.warning(f"This user may not read {self._name}, so it takes no mute, reset or accept.")
            self._denied_at = time.monotonic()

    @property
    def moves(self) -> list[Moved]:
        return [command for command in self._commands.values() if isinstance(command, Moved)]

    def pending(
        self, cursor: Cursor, partition: int, position: int, *, has_learned: bool
    ) -> tuple[list[Command], Cursor]:
        """What a partition can apply now, and its cursor then. Models that are new take only mutes."""
        first = cursor.offset if is_same_topic(cursor.topic_id, self.end.topic_id) else 0
        if first >= self.end.offset:
            return [], cursor
        due: list[Command] = []
        for offset, command in self._commands.items():
            if offset < first or not _concerns(command, partition, has_learned):
                continue
            if isinstance(command, Moved) and position < command.ends.get(partition, 0):
                return due, self.end._replace(offset=offset)
            due.append(command)
        return due, self.end


def _concerns(command: Command, partition: int, has_learned: bool) -> bool:
    if isinstance(command, Moved):
        return has_learned and command.to != partition
    if isinstance(command, ModelCommand):
        return has_learned and command.partition in (None, partition)
    return True


def as_message(names: Names, command: Command) -> Message:
    return Message(names.commands, 0, None, msgspec.json.encode(command))


def append(cluster: Cluster, names: Names, command: Command) -> int:
    """Gives the command's offset."""
    commands_topic(cluster, names, cluster.existing_topic(names.topic))
    return send_once(cluster, [as_message(names, command)], enable_idempotence=True)[0]
