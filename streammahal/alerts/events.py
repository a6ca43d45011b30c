"""Incidents as columns. They become objects, with ids and words, only for those who read them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, overload

import msgspec
import numpy as np

from streammahal.alerts.episodes import ENDINGS, OPEN, REASONS, SILENCE, Table
from streammahal.alerts.incident import (
    Incident,
    Reading,
    Severity,
    Status,
    Unit,
    describe,
    describe_silence,
    place_of,
)
from streammahal.arrays import Bools, Floats, Ints
from streammahal.records.batch import Partition
from streammahal.records.times import format_time

_ROWS_AT_ONCE = 1024
_SEVERITIES: tuple[Severity, Severity] = "warning", "critical"


@dataclass(frozen=True, slots=True, eq=False)
class Incidents(Sequence[Incident]):
    """Openings, escalations and resolutions, in the order in which they happened."""

    episodes: Table
    keys: Table
    features: tuple[Hashable, ...]
    origin: Partition | None
    unit: Unit = "record"

    @property
    def opened(self) -> int:
        is_as_it_opened = self.episodes["is_critical"] == self.episodes["opened_critical"]
        return int(np.count_nonzero((self.episodes["ending"] == OPEN) & is_as_it_opened))

    @property
    def resolved(self) -> int:
        return int(np.count_nonzero(self.episodes["ending"] != OPEN))

    @property
    def are_silences(self) -> Bools:
        return np.asarray(self.episodes["reason"] == SILENCE)

    @property
    def starts(self) -> Ints:
        return self.episodes["start"]

    @property
    def peaks(self) -> Floats:
        return self.episodes["peak"]

    @property
    def end_times(self) -> Floats:
        return self.episodes["end_time"]

    def __len__(self) -> int:
        return len(self.episodes)

    @overload
    def __getitem__(self, index: int) -> Incident: ...

    @overload
    def __getitem__(self, index: slice | Table) -> "Incidents": ...

    def __getitem__(self, index: int | slice | Table) -> "Incident | Incidents":
        if isinstance(index, slice | np.ndarray):
            return replace(self, episodes=self.episodes[index], keys=self.keys[index])
        return next(iter(self[np.array([index])]))

    def __iter__(self) -> Iterator[Incident]:
        names = [name for name in self.episodes.dtype.names or () if name != "kinds"]
        for first in range(0, len(self), _ROWS_AT_ONCE):
            part = self[first : first + _ROWS_AT_ONCE]
            columns = [part.episodes[name].tolist() for name in names]
            for key, *values in zip(part.keys, *columns, strict=True):
                yield self._incident(key, dict(zip(names, values, strict=True)))

    def _incident(self, key: str | None, episode: dict[str, Any]) -> Incident:
        readings = zip(*(episode[name] for name in ("feature", "observed", "expected", "share")), strict=True)
        causes = tuple(Reading(str(self.features[index]), *rest) for index, *rest in readings if index >= 0)
        ended_by = ENDINGS[episode["ending"]]
        topic, partition = self.origin or (None, None)
        subject = f"{topic}[{partition}]" if key is None and self.origin else key
        if episode["reason"] == SILENCE:
            times = episode["start_time"], episode["end_time"]
            place = place_of(episode["start"], topic, self.unit)
            message = describe_silence(subject, place, *times, ended_by, is_stream=episode["slot"] < 0)
        else:
            reason = REASONS[episode["peak_reason"]]
            message = describe(subject, causes, episode["count"], ended_by, reason, self.unit)
        status: Status = "open" if episode["is_critical"] == episode["opened_critical"] else "escalated"
        return Incident(
            id=self._id(key, episode),
            key=key,
            status="resolved" if ended_by else status,
            severity=_SEVERITIES[episode["is_critical"]],
            reason=REASONS[episode["reason"]],
            message=message,
            ended_by=ended_by,
            start=episode["start"],
            end=episode["end"],
            start_time=format_time(episode["start_time"]),
            end_time=format_time(episode["end_time"]),
            count=episode["count"],
            rarity=episode["rarity"],
            unit=self.unit,
            peak=episode["peak"],
            peak_at=episode["peak_at"],
            causes=causes,
            first_severity=_SEVERITIES[episode["opened_critical"]],
            topic=topic,
            partition=partition,
        )

    def _id(self, key: str | None, episode: dict[str, Any]) -> str:
        """A hash of the incident's first record. It has the values, so that two files give different ids."""
        if episode["id"]:
            return int(episode["id"]).to_bytes(8, signed=True).hex()
        place = episode["start"] if self.origin else episode["first_row"]
        values = ["silence", episode["slot"] < 0] if episode["reason"] == SILENCE else episode["fingerprint"]
        first_record = self.origin, key, place, episode["start_time"], values
        return blake2b(msgspec.json.encode(first_record), digest_size=8).hexdigest()
