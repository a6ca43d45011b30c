"""What a state log's entries hold, and the replay that turns them back into a partition's state."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streammahal.alerts.incident import Incident
from streammahal.alerts.settings import IncidentSettings
from streammahal.records.batch import Batch, Partition
from streammahal.records.schema import Schema
from streammahal.records.stored import store_batch, stored_batch
from streammahal.storage import State, refusing_damage
from streammahal.stream.commands import Command
from streammahal.stream.pipeline import METHOD, Pipeline
from streammahal.stream.settings import KeySettings


class Setup(msgspec.Struct, kw_only=True):
    """What holds for a snapshot and all of its journal."""

    group: str
    topic: str
    topic_id: str
    key: str | None
    message_key: bool
    reading: str
    """The settings that decide which records are usable, to notice a change."""
    has_keyed_baseline: bool
    method: int = 1
    """The METHOD that wrote it. The two fields below are plain data, since they are in its terms."""
    rules: dict[str, Any]
    keys: str = "{}"
    """As text from `json`, which keeps an infinite setting."""
    settings: dict[str, str] | None = None
    """All that differ from their defaults, as people read them. Release 0.1.0 stored none."""
    has_plain_names: bool = True
    """Whether the default output topics are T.outliers and so on, without the group's name."""
    partitions: int = 0
    grown_at: float = 0
    """When a worker first saw that the topic has that many, and no longer fewer."""


class Cursor(NamedTuple):
    """A place in the commands topic."""

    topic_id: str = ""
    offset: int = 0


class Progress(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Where an entry leaves the partition. A journal entry has only the changes to the notifications."""

    position: int
    unusable_from: int | None = None
    """Where reading began, for as long as every record has been set aside."""
    memory: dict[str, int] | None = None
    """The columns' roles, in format 1 only."""
    notifications: dict[str, bytes | None] = msgspec.field(default_factory=dict, name="letters")
    next_command: Cursor = Cursor()
    commands: list[Command] = []
    """Applied before the entry's records."""
    clock: float | None = None
    """When those were read."""
    fell_silent: bool = False


@dataclass
class ForeignJournal:
    """What is known of the incidents in a journal that another method wrote."""

    start: int
    incidents: list[Incident]
    """Those open at the snapshot."""
    notifications: list[dict[str, bytes]] = field(default_factory=list)
    """The notifications that each entry added."""
    relearned: dict[str | None, int] = field(default_factory=dict)
    """Where our method, as it learned the journal, last accepted a new normal for a key."""


@dataclass
class Restored:
    setup: Setup
    pipeline: Pipeline
    position: int = 0
    unusable_from: int | None = None
    notifications: dict[str, bytes] = field(default_factory=dict)
    next_command: Cursor = field(default_factory=Cursor)
    foreign_journal: ForeignJournal | None = None

    def snapshot(self) -> State:
        progress = Progress(
            position=self.position,
            unusable_from=self.unusable_from,
            notifications=dict(self.notifications),
            next_command=self.next_command,
        )
        return snapshot_entry(self.pipeline, self.setup, progress)


def snapshot_entry(pipeline: Pipeline, setup: Setup, progress: Progress) -> State:
    state = pipeline.state()
    state.meta |= {"setup": msgspec.to_builtins(setup), "progress": msgspec.to_builtins(progress)}
    return state


def journal_entry(batch: Batch | None, progress: Progress) -> State:
    """The decoded records: far smaller than the models that they change, which a replay gives again."""
    state = State({"progress": msgspec.to_builtins(progress)})
    if batch is not None:
        store_batch(state, batch)
    return state


def replay_journal(
    entries: Iterator[State], origin: Partition, name: str, *, until_learned: bool = False
) -> Restored | None:
    """With `until_learned`, stop as soon as the state has had a usable record."""
    restored = None
    for state in entries:
        with refusing_damage(name):
            progress = msgspec.convert(state.meta["progress"], Progress)
            if restored is None:
                restored = _from_snapshot(state, name)
            else:
                _follow(restored, progress, stored_batch(state), origin)
            restored.next_command = progress.next_command
            restored.position, restored.unusable_from = progress.position, progress.unusable_from
            if progress.memory is not None:
                restored.pipeline.schema = Schema.of_format_1(progress.memory)
            apply_changes(restored.notifications, progress.notifications)
        if until_learned and restored.unusable_from is None:
            break
    if restored and restored.foreign_journal:
        with refusing_damage(name):
            restored.pipeline.inherit(restored.foreign_journal.incidents)
    return restored


def _from_snapshot(state: State, name: str) -> Restored:
    setup, pipeline = msgspec.convert(state.meta["setup"], Setup), Pipeline.from_state(state, name)
    tables = json.loads(setup.keys)
    keys = tables if setup.method == METHOD else {"mute": tables.get("mute", ())}
    pipeline.configure(IncidentSettings.stored(setup.rules), msgspec.convert(keys, KeySettings))
    return Restored(setup, pipeline)


def _follow(restored: Restored, progress: Progress, batch: Batch | None, origin: Partition) -> None:
    """Do again what a journal entry's commit did."""
    pipeline = restored.pipeline
    if batch is not None:
        batch.origin = origin
    pipeline.clock = np.nan if progress.clock is None else progress.clock
    for command in progress.commands:
        pipeline.apply(command)
    pipeline.announce(origin)
    if restored.setup.method != METHOD:
        _learn(restored, progress, batch, origin)
        return
    if batch is not None:
        pipeline.step(batch)
    if progress.fell_silent:
        pipeline.fall_silent(origin)


def _learn(restored: Restored, progress: Progress, batch: Batch | None, origin: Partition) -> None:
    if restored.foreign_journal is None:
        still_open = list(restored.pipeline.open_incidents(origin))
        restored.foreign_journal = ForeignJournal(restored.position, still_open)
    journal = restored.foreign_journal
    new = {
        name: notification
        for name, notification in progress.notifications.items()
        if notification and name not in restored.notifications
    }
    journal.notifications.append(new)
    if batch is not None:
        batch = restored.pipeline.rows_of(batch)
        verdicts, _ = restored.pipeline.learn(batch)
        for row in np.flatnonzero(verdicts.is_new_normal).tolist():
            journal.relearned[None if batch.keys is None else batch.keys[row]] = int(batch.positions[row])


def apply_changes(notifications: dict[str, bytes], changes: dict[str, bytes | None]) -> None:
    for name, notification in changes.items():
        if notification is None:
            notifications.pop(name, None)
        else:
            notifications[name] = notification
