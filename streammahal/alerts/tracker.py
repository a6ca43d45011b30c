"""The incidents of one ordered stream."""

from collections.abc import Hashable

import msgspec
import numpy as np

from streammahal.alerts.episodes import (
    CLOCK,
    ENDINGS,
    EPISODE,
    NEW_NORMAL,
    NO_FLAGS,
    OPEN,
    PULSE,
    Flags,
    Table,
    walk,
)
from streammahal.alerts.events import Incidents
from streammahal.alerts.incident import Ending
from streammahal.alerts.settings import IncidentSettings
from streammahal.arrays import Ints
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch, Partition
from streammahal.storage import State


class Tracker:
    """Groups flags into incidents. It keeps one entry for each of the model's slots, and nothing else."""

    def __init__(self, slots: int = 0) -> None:
        self.open_count = 0
        self._clock = np.zeros(1, CLOCK)
        self._clock["keys"] = slots
        self._pulses = np.zeros(slots, PULSE)
        self._episodes = np.zeros(slots, EPISODE)
        self._keys = np.full(slots, None)  # valid where an incident is open
        self._features: tuple[Hashable, ...] = ()

    def step(self, batch: Batch, verdicts: Verdicts, rules: IncidentSettings) -> Incidents:
        self._make_room(verdicts.slots.max(initial=-1) + 1)
        self._features = verdicts.features
        flags = _flags(batch, verdicts, rules.open_below)
        first_row = self._clock["rows"][0]
        events = np.empty(2 * len(flags.rows) + self.open_count, EPISODE)
        count = walk(
            self._clock,
            self._pulses,
            self._episodes,
            verdicts.slots,
            flags,
            np.flatnonzero(verdicts.is_new_normal),
            np.array([row for row, _ in verdicts.evicted], np.int64),
            rules.open_after,
            rules.resolve_after,
            events,
        )
        events = events[:count].copy()
        incidents = Incidents(events, self._name(events, batch, first_row), self._features, batch.origin)
        self.open_count += 2 * incidents.opened - count
        return incidents

    def open_incidents(self, origin: Partition | None) -> Incidents:
        """The oldest first, each with its count and peak so far."""
        slots = self._open_slots()
        slots = slots[np.argsort(self._episodes["opening_row"][slots])]
        return Incidents(self._episodes[slots], self._keys[slots], self._features, origin)

    def end_all(self, ending: Ending, origin: Partition | None) -> Incidents:
        incidents = self.open_incidents(origin)
        ended = incidents.episodes
        ended["ending"] = np.where(ended["was_relearned"], NEW_NORMAL, ENDINGS.index(ending))
        self._pulses["calm_needed"] = self.open_count = 0
        return incidents

    def store_in(self, state: State) -> None:
        pulses = self._pulses[: self._clock["keys"][0]]
        episodes = self._episodes[np.flatnonzero(pulses["calm_needed"])]
        for label, table in {"clock": self._clock, "pulse": pulses, "episode": episodes}.items():
            for name in table.dtype.names or ():
                state.arrays[f"incidents.{label}.{name}"] = table[name].copy()
        keys = self._keys[self._open_slots()].tolist()
        state.meta["incidents"] = {"keys": keys, "features": list(map(str, self._features))}

    @classmethod
    def stored_in(cls, state: State, slots: int) -> "Tracker":
        """What `store_in` left there. A model saved from Python has no incidents."""
        tracker = cls(slots)
        if "incidents" not in state.meta:
            return tracker
        names = msgspec.convert(state.meta["incidents"], dict[str, list[str | None]])
        tracker._clock[:] = _read(state, "clock", CLOCK, 1)
        tracker._pulses[:] = _read(state, "pulse", PULSE, slots)
        active = np.flatnonzero(tracker._pulses["calm_needed"])
        tracker._episodes[active] = episodes = _read(state, "episode", EPISODE, len(active))
        tracker._features = tuple(names["features"])
        tracker._keys[tracker._open_slots()] = names["keys"]
        tracker.open_count = len(tracker._open_slots())
        # The compiled walk trusts these.
        if (
            tracker._clock["keys"][0] != slots
            or not np.array_equal(episodes["slot"], active)
            or episodes["opening_row"].min(initial=0) < 0
            or not episodes["opening_row"].max(initial=-1) < tracker._clock["rows"][0] < 2**62
            or episodes["ending"].any()
            or episodes["feature"].max(initial=-1) >= len(tracker._features)
        ):
            raise ValueError("its incidents do not fit its models")
        return tracker

    def _open_slots(self) -> Ints:
        return np.flatnonzero((self._pulses["calm_needed"] != 0) & self._episodes["is_incident"])

    def _make_room(self, slots: int) -> None:
        if slots > len(self._pulses):
            more = max(slots - len(self._pulses), len(self._pulses) // 2)
            self._pulses = np.concatenate([self._pulses, np.zeros(more, PULSE)])
            self._episodes = np.concatenate([self._episodes, np.zeros(more, EPISODE)], dtype=EPISODE)
            self._keys = np.concatenate([self._keys, np.full(more, None)])

    def _name(self, events: Table, batch: Batch, first_row: int) -> Table:
        """The key of each event. A slot may have changed hands within the batch."""
        keys: Table = self._keys[events["slot"]]
        if batch.keys is not None and len(events):
            rows = events["opening_row"] - first_row
            keys[rows >= 0] = batch.keys.gather(rows[rows >= 0]).to_numpy()
            opens = events["ending"] == OPEN
            self._keys[events["slot"][opens]] = keys[opens]
        return keys


def _flags(batch: Batch, verdicts: Verdicts, open_below: float) -> Flags:
    rows = verdicts.flagged
    if not len(rows):
        return NO_FLAGS
    flagged = verdicts.take(rows)
    return Flags(
        rows,
        batch.positions[rows],
        np.full(len(rows), np.nan) if batch.times is None else batch.times[rows],
        flagged.distance_sq / flagged.threshold_sq,
        flagged.p_value < open_below,
        *map(np.ascontiguousarray, (verdicts.observed, verdicts.expected, verdicts.share)),
    )


def _read(state: State, label: str, dtype: np.dtype, rows: int) -> Table:
    table = np.zeros(rows, dtype)
    for name in dtype.names or ():
        table[name] = state.arrays[f"incidents.{label}.{name}"].reshape(table[name].shape)
    return table
