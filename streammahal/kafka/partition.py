"""One partition that a worker owns: its records to batches, and its state to checkpoints."""

import logging
import time

from streammahal.alerts.notifier import Notifier
from streammahal.kafka.commands import CommandLog
from streammahal.kafka.decoding import decode
from streammahal.kafka.entries import Progress, Restored, apply_changes, journal_entry, snapshot_entry
from streammahal.kafka.internals import Fetched
from streammahal.kafka.job import Job
from streammahal.kafka.moved_keys import Arrivals
from streammahal.kafka.registry import Registry
from streammahal.kafka.state_log import Checkpoint, StateLog
from streammahal.kafka.stored import GroupOffset
from streammahal.kafka.topic_silence import TopicSilence
from streammahal.records.batch import Batch, Partition
from streammahal.records.decoder import Decoder
from streammahal.stream.commands import Command, ModelCommand, Moved
from streammahal.stream.outcome import Outcome

log = logging.getLogger(__name__)


class OwnedPartition:
    def __init__(
        self,
        origin: Partition,
        job: Job,
        state: Restored,
        state_log: StateLog,
        notifier: Notifier,
        *,
        committed: int | None,
    ) -> None:
        self.origin, self.pipeline, self.position = origin, state.pipeline, state.position
        self.outbox = notifier.outbox(self.pipeline.open_incidents(origin), state.notifications)
        self.unusable_from = state.unusable_from
        self.arrivals: Arrivals | None = None
        self._setup, self._state_log, self._notifications = state.setup, state_log, state.notifications
        self._next_command = state.next_command
        self._committed = committed, self._next_command
        # What has happened since the last checkpoint.
        self._commands: list[Command] = []
        self._announced: list[Outcome] = []
        self._fell_silent = False
        self._batch: Batch | None = None
        options = self.pipeline.decoder_options(job.records)
        self._decoder = Decoder(job.records, name=origin.topic, **options)

    @property
    def group_offset(self) -> GroupOffset:
        return GroupOffset(self.position, next_command=self._next_command.offset)

    def apply_commands(self, commands: CommandLog) -> None:
        """Apply the new commands, ahead of this poll's records."""
        new, self._next_command = commands.pending(
            self._next_command, self.origin.partition, self.position, has_learned=self.unusable_from is None
        )
        for command in filter(None, map(self._own_part, new)):
            self.pipeline.apply(command)
            self._commands.append(command)
            log.info("{}[{}]: applied the command: {}.".format(*self.origin, command))
        self._announced += self.pipeline.announce(self.origin)

    def _own_part(self, command: Command) -> Command | None:
        if isinstance(command, Moved):
            keys = tuple(filter(self.pipeline.has_key, command.keys))
            return Moved(keys, command.to) if keys else None
        return (
            None if isinstance(command, ModelCommand) and not self.pipeline.has_key(command.key) else command
        )

    def next_batch(
        self, fetched: Fetched | None, registry: Registry | None, *, is_idle: bool
    ) -> Batch | None:
        """What to score in this poll: the fetched records, or else the word that windows are due."""
        if fetched is None:
            self._batch = self.pipeline.shaper.due(self.origin, is_idle=is_idle)
        else:
            batch = decode(
                fetched.records, self.origin, self._decoder, registry, keyed=self._setup.message_key
            )
            if fetched.records.skipped:
                batch.rejects = sorted([*batch.rejects, *fetched.records.skipped])
            if self.arrivals:
                self.arrivals.note(batch)
            self.position, self._batch = fetched.next_offset, batch if len(batch) or batch.rejects else None
            self.unusable_from = None if len(batch) else self.unusable_from
        if self._batch is not None:
            self.pipeline.clock = time.time()
        return self._batch

    def checkpoint(self, part_bytes: int, *, force_snapshot: bool = False) -> Checkpoint | None:
        """What to store now that the batch has been scored, if anything."""
        changes, batch = self.outbox.changes(), self._batch
        force_snapshot = force_snapshot and self._state_log.has_journal
        reached = self.position, self._next_command
        has_news = batch is not None or changes or self._announced or self._fell_silent
        if reached == self._committed and not (has_news or force_snapshot):
            return None
        apply_changes(self._notifications, changes)
        progress = Progress(
            position=self.position,
            unusable_from=self.unusable_from,
            next_command=self._next_command,
        )
        weight = batch.values.nbytes + 24 * len(batch) if batch else 0
        if force_snapshot or self.pipeline.shaper.holds_records or self._state_log.prefers_snapshot(weight):
            progress.notifications = dict(self._notifications)
            checkpoint = self._state_log.snapshot(
                snapshot_entry(self.pipeline, self._setup, progress), part_bytes
            )
        else:
            progress.notifications, progress.commands = changes, self._commands
            progress.clock, progress.fell_silent = self.pipeline.clock, self._fell_silent
            checkpoint = self._state_log.append(journal_entry(batch, progress), part_bytes)
        self._committed = reached
        self._commands, self._announced, self._fell_silent, self._batch = [], [], False, None
        return checkpoint

    def conclude(self, outcome: Outcome | None, silence: TopicSilence, *, last: bool) -> list[Outcome]:
        """The outcomes of commands, this poll and a long silence, with their incidents put in the outbox."""
        outcomes = self._announced + ([outcome] if outcome else [])
        if self.pipeline.has_fallen_silent and silence.should_report(
            self.origin.partition, self.position, self.pipeline.silent_after, time.monotonic()
        ):
            self._fell_silent = True
            outcomes.append(self.pipeline.fall_silent(self.origin))
        for each in outcomes:
            self.outbox.add(each.incidents, each.batch.times)
        self.outbox.tick(last=last)
        return outcomes
