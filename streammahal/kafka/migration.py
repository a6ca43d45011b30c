"""Carrying on from a journal that another method wrote.

Our method would find other incidents in those records than the ones that people were told of. So the models
only learn them, and what is open at the journal's end is taken from what was stored and published.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import msgspec
import numpy as np
from kafka import errors

from streammahal.alerts.incident import Incident
from streammahal.alerts.outbox import Outbox
from streammahal.errors import StreamMahalError
from streammahal.kafka.cluster import Cluster, Topic
from streammahal.kafka.entries import ForeignJournal, Restored
from streammahal.kafka.record_batches import PRODUCER_ID
from streammahal.kafka.stored import read_records
from streammahal.storage import refusing_damage
from streammahal.stream.pipeline import Pipeline

log = logging.getLogger(__name__)


def migrate(
    state: Restored,
    number: int,
    writers: Collection[int],
    cluster: Cluster,
    topic: Topic,
    on_wait: Callable[[], None],
) -> None:
    """Settle the open incidents of partition `number`. `topic` is the incidents topic."""
    name = f"{state.setup.topic}[{number}]"
    if journal := state.foreign_journal:
        try:
            published = [
                incident
                for incident in _published(cluster, topic, number % topic.size, writers, on_wait)
                if (incident.topic, incident.partition) == (state.setup.topic, number)
                # The snapshot has the last word on what opened before it.
                and (incident.status == "resolved" or incident.end >= journal.start)
            ]
        except errors.TopicAuthorizationFailedError:
            raise StreamMahalError(
                f"{name} was left by another release without a snapshot, so its open incidents are read "
                f"from {topic.name}. Allow this user to read that topic, or run that release once more and "
                "stop it with SIGTERM."
            ) from None
        with refusing_damage(f"The state of {name}"):
            _hand_over(journal, published, state.pipeline)
    count = len(state.pipeline.open_incidents())
    log.info(f"{name}: carrying on from the state of another release; open incidents: {count:,}.")


def _hand_over(journal: ForeignJournal, published: list[Incident], pipeline: Pipeline) -> None:
    notified = [
        incident for notifications in journal.notifications for incident in Outbox.incidents_in(notifications)
    ]
    records = [*journal.incidents, *notified, *published]
    resolved = {incident.id for incident in records if not incident.is_open}
    still_open = list({each.id: each for each in records if each.id not in resolved}.values())
    pipeline.inherit(still_open)
    for incident in still_open:
        if journal.relearned.get(incident.key, -1) >= incident.start:
            pipeline.end_later(incident.key, "new_normal")  # or it would pass for a recovery


def _published(
    cluster: Cluster, topic: Topic, number: int, writers: Collection[int], on_wait: Callable[[], None]
) -> Iterator[Incident]:
    """Groups can share the topic. Ours wrote its incidents in the transactions that wrote its journal."""
    for _, (fetched, _) in read_records(cluster, topic, {number: 0}, on_wait):
        records = fetched.where(np.isin(fetched.index[PRODUCER_ID], list(writers)))
        for row in range(len(records)):
            with suppress(msgspec.DecodeError):  # the topic may hold other outputs too
                yield msgspec.json.decode(records.value(row) or b"", type=Incident)
