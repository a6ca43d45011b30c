"""One connection of a worker, from joining the group to the first failure."""

import logging
import time
from collections.abc import Callable

from kafka import errors

from streammahal.alerts.notifier import Notifier
from streammahal.errors import StreamMahalError
from streammahal.kafka.cluster import Cluster, Outage, Topic, is_same_topic
from streammahal.kafka.commands import CommandLog, as_message
from streammahal.kafka.group_settings import changes
from streammahal.kafka.internals import Fetched
from streammahal.kafka.job import Job
from streammahal.kafka.member import Member
from streammahal.kafka.moved_keys import Arrivals, is_watching
from streammahal.kafka.outputs import MESSAGE_OVERHEAD, messages
from streammahal.kafka.partition import OwnedPartition
from streammahal.kafka.takeover import take_over, within_log
from streammahal.kafka.topic_silence import TopicSilence
from streammahal.kafka.topics import commands_topic, group_topics
from streammahal.kafka.writer import Message, Writer
from streammahal.records.batch import Partition
from streammahal.stream.outcome import Outcome

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1


class Session:
    """State in memory is ahead of the broker between a step and its commit, so a failure ends the session."""

    def __init__(
        self,
        job: Job,
        cluster: Cluster,
        writer: Writer,
        notifier: Notifier,
        new_at: dict[int, int],
        member_id: str,
    ) -> None:
        self._job, self._cluster, self._writer, self._notifier = job, cluster, writer, notifier
        self._new_at, self._checked_at = new_at, 0.0
        self.owned: dict[int, OwnedPartition] = {}
        self._commands = CommandLog(cluster, job.names.commands)
        self._silence = TopicSilence()
        self.ends: dict[int, int] = {}
        self.topic = cluster.existing_topic(job.names.topic)
        job.note_partitions(self.topic.size)
        self._tells_moves = is_watching(job.grown_at) and self._may_write_commands()
        self._has_unread_commands = False
        self._all_settings = [job.settings]
        topics, batch_bytes = group_topics(cluster, job.names, self.topic)
        self._topics, self._most_bytes = (
            {self.topic.name: self.topic} | topics,
            batch_bytes - MESSAGE_OVERHEAD,
        )
        writer.open(self.topic, self._topics[job.names.state], batch_bytes)
        self._member = Member(cluster, job, self.topic, member_id)

    @property
    def is_stable(self) -> bool:
        return self._member.is_stable

    def fetch(self, on_wait: Callable[[], None]) -> dict[int, Fetched]:
        fetched: dict[int, Fetched] = {}
        if self.is_stable and any(each.pipeline.shaper.has_backlog for each in self.owned.values()):
            return fetched
        if self.is_stable or self._join(on_wait):
            try:
                fetched = self._member.gather()
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                self._cluster.wait_for_agreement([self.topic.name])
                self._check_topic(self.topic)
                self._seek(getattr(error, "divergent_offsets", {}))
        # A fetch names its topic without the id, so only this shows that the records are of the same one.
        if fetched:
            self._check_topic(self.topic)
        if time.monotonic() > self._checked_at + _CHECK_SECONDS:
            self._check()
            self._commands.refresh_if_allowed(on_wait)
            self._has_unread_commands = False
        for partition in self.owned.values():
            partition.apply_commands(self._commands)
        return fetched

    def commit(
        self, outcomes: list[Outcome], *, last: bool = False, force_snapshot: bool = False
    ) -> list[Outcome]:
        """Make all that was scored final, or raise."""
        if not self.is_stable and not outcomes:
            return []
        scored = {outcome.batch.origin: outcome for outcome in outcomes}
        final, checkpoints = [], {}
        for number, partition in self.owned.items():
            final += partition.conclude(scored.get(partition.origin), self._silence, last=last)
            if checkpoint := partition.checkpoint(self._most_bytes, force_snapshot=force_snapshot):
                checkpoints[number] = checkpoint
        if checkpoints:
            outputs = [
                each
                for outcome in final
                for each in messages(outcome, self._job.names, self._topics, self._most_bytes)
            ]
            positions = {number: self.owned[number].group_offset for number in checkpoints}
            moves = self._moves()
            self._writer.commit(outputs + moves, checkpoints, positions, self._member)
            self._has_unread_commands |= bool(moves)
        for partition in self.owned.values():
            partition.outbox.release()
        return final

    def has_reached(self, ends: dict[int, int]) -> bool:
        """Whether the whole group has committed these offsets, including those of a worker that died."""
        if (
            self._has_unread_commands
            or not self.is_stable
            or any(
                each.position < ends.get(number, 0) or each.pipeline.shaper.has_backlog
                for number, each in self.owned.items()
            )
        ):
            return False
        others = {number: end for number, end in ends.items() if end and number not in self.owned}
        group_offsets = self._cluster.group_offsets(self._job.names.group, self.topic) if others else {}
        return all(
            number in group_offsets and group_offsets[number].offset >= end for number, end in others.items()
        )

    def close(self) -> str:
        """Gives the member id to join with next."""
        self._keep(set())
        return self._member.close()

    def _join(self, on_wait: Callable[[], None]) -> bool:
        joined = self._member.join()
        if joined is None:
            return False
        assigned, unbroken = joined
        self._report_other_settings()
        self._cluster.wait_for_agreement([self.topic.name, self._job.names.state])
        self._check_topic(self.topic)
        before = set(self.owned)
        self._keep(assigned if unbroken else set())
        began, new = time.monotonic(), assigned - self.owned.keys()
        for number, state, state_log, committed in take_over(
            new, self._job, self._cluster, self._member, self._topics, self._new_at, on_wait
        ):
            origin = Partition(self.topic.name, number)
            self.owned[number] = OwnedPartition(
                origin, self._job, state, state_log, self._notifier, committed=committed
            )
            if self._tells_moves:
                self.owned[number].arrivals = Arrivals(state.pipeline, self._job.grown_at)
        self._seek({})
        self._checked_at = 0.0  # commands that wait come before the first records
        if new or assigned != before or not assigned:
            numbers = ", ".join(map(str, sorted(assigned))) or "none, as a spare"
            took = time.monotonic() - began
            log.info("Reading %s: partitions %s; restored in %.1f s.", self.topic.name, numbers, took)
        return True

    def _report_other_settings(self) -> None:
        before, self._all_settings = self._all_settings, self._member.assignor.all_settings
        if self._all_settings and self._all_settings != before:
            (in_force, *others), group = self._all_settings, self._job.names.group
            for settings in others:
                who = "This worker" if settings == self._job.settings else "Another worker"
                log.warning(
                    f"{who} stands by and scores nothing, as its settings are not those of group {group!r} "
                    f"({changes(in_force, settings)}). They take effect once most workers have them."
                )

    def _may_write_commands(self) -> bool:
        try:
            if commands_topic(self._cluster, self._job.names, self.topic).is_writable:
                return True
        except Outage:
            raise
        except (errors.TopicAuthorizationFailedError, StreamMahalError):
            pass
        log.warning(
            f"This user may not create or write {self._job.names.commands}, so keys that move will "
            "look silent, and their models cannot be carried over."
        )
        return False

    def _moves(self) -> list[Message]:
        arrivals = {
            n: each.arrivals for n, each in self.owned.items() if each.arrivals and each.arrivals.untold
        }
        ends = self._cluster.end_offsets(self.topic, with_open_transactions=True) if arrivals else {}
        return [
            as_message(self._job.names, command)
            for number, each in arrivals.items()
            for command in each.commands(number, ends)
        ]

    def _keep(self, numbers: set[int]) -> None:
        for number in self.owned.keys() - numbers:
            self.owned.pop(number).outbox.close()

    def _seek(self, divergent: dict[Partition, object]) -> None:
        """Fetch from where the state is. `divergent` has the offsets at which a new leader's log differs."""
        firsts = self._cluster.first_offsets(self.topic)
        ends = self._cluster.end_offsets(self.topic, with_open_transactions=True)
        for number, partition in self.owned.items():
            end = getattr(divergent.get(partition.origin), "offset", ends[number])
            partition.position = within_log(partition.origin, partition.position, firsts[number], end)
        self._member.seek({number: partition.position for number, partition in self.owned.items()})

    def _check(self) -> None:
        """A poll hides a lost broker; these requests do not."""
        self._check_topic(self.topic)
        self._check_topic(self._topics[self._job.names.state])
        self.ends = self._cluster.end_offsets(self.topic, with_open_transactions=True)
        self._checked_at = time.monotonic()
        self._silence.note(self.ends, self._checked_at)

    def _check_topic(self, known: Topic) -> None:
        topic = self._cluster.topic(known.name)
        if topic is None:
            raise Outage(f"Topic {known.name} was deleted.")
        if not is_same_topic(topic.id, known.id):
            raise Outage(f"Topic {known.name} was recreated.")
        if topic.size != known.size:
            raise Outage(f"Topic {known.name} has {topic.size} partitions now.")
