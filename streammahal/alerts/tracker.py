"""The incidents of one ordered stream."""

from collections.abc import Hashable, Sequence

import numpy as np

from streammahal.alerts.episodes import (
    CLOCK,
    ENDINGS,
    EPISODE,
    NEW_NORMAL,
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

    def step(self, batch: Batch, verdicts: Verdicts, rules: IncidentSettings) -> Incidents:
        slots = np.require(verdicts.slots, np.int64, "CW")
        self._make_room(slots.max(initial=-1) + 1)
        flags = _flags(batch, verdicts, rules.open_below)
        first_row = self._clock["rows"][0]
        events = np.empty(2 * len(flags.rows) + self.open_count, EPISODE)
        count = walk(
            self._clock,
            self._pulses,
            self._episodes,
            slots,
            flags,
            np.flatnonzero(verdicts.is_new_normal),
            np.array([row for row, _ in verdicts.evicted], np.int64),
            rules.open_after,
            rules.resolve_after,
            events,
        )
        events = events[:count].copy()
        incidents = Incidents(events, self._name(events, batch, first_row), verdicts.features, batch.origin)
        self.open_count += 2 * incidents.opened - count
        return incidents

    def open_incidents(self, features: tuple[Hashable, ...], origin: Partition | None) -> Incidents:
        """The oldest first, each with its count and peak so far."""
        slots = self._open_slots()
        slots = slots[np.argsort(self._episodes["opening_row"][slots])]
        return Incidents(self._episodes[slots], self._keys[slots], features, origin)

    def end_all(self, ending: Ending, features: tuple[Hashable, ...], origin: Partition | None) -> Incidents:
        incidents = self.open_incidents(features, origin)
        ended = incidents.episodes
        ended["ending"] = np.where(ended["was_relearned"], NEW_NORMAL, ENDINGS.index(ending))
        self._pulses["calm_needed"] = self.open_count = 0
        return incidents

    def follow(self, before: Sequence[Hashable], after: Sequence[Hashable]) -> None:
        """Follow keys to new slots. Incidents of dropped keys wait beyond those, to fall silent."""
        slot_of = {key: slot for slot, key in enumerate(before)}
        kept = np.array([slot_of[key] for key in after], np.int64)
        order = np.concatenate([kept, np.setdiff1d(self._open_slots(), kept)])
        self._pulses, self._episodes, self._keys = (
            self._pulses[order],
            self._episodes[order],
            self._keys[order],
        )
        self._episodes["slot"] = np.arange(len(order))
        self._clock["keys"] = len(kept)

    def store_in(self, state: State) -> None:
        active = np.flatnonzero(self._pulses["calm_needed"])
        used = max(self._clock["keys"][0], active.max(initial=-1) + 1)
        tables = {"clock": self._clock, "pulse": self._pulses[:used], "episode": self._episodes[active]}
        for label, table in tables.items():
            state.arrays |= {
                f"incidents.{label}.{name}": table[name].copy() for name in _columns(table.dtype)
            }
        state.meta["incidents"] = {"keys": self._keys[self._open_slots()].tolist()}

    @classmethod
    def stored_in(cls, state: State, slots: int, features: int) -> "Tracker":
        """What `store_in` left there. A model saved from Python has no incidents."""
        if "incidents" not in state.meta:
            return cls(slots)
        pulses, episodes = _read(state, "pulse", PULSE), _read(state, "episode", EPISODE)
        tracker = cls(max(slots, len(pulses)))
        tracker._clock[:] = _read(state, "clock", CLOCK)
        tracker._pulses[: len(pulses)] = pulses
        active = np.flatnonzero(pulses["calm_needed"])
        # The compiled walk trusts these.
        is_whole = np.array_equal(episodes["slot"], active) and not episodes["ending"].any()
        if not is_whole or episodes["feature"].max(initial=-1) >= features:
            raise ValueError("its incidents do not match its model")
        tracker._episodes[active] = episodes
        tracker._keys[tracker._open_slots()] = state.meta["incidents"]["keys"]
        tracker.open_count = len(tracker._open_slots())
        return tracker

    def _open_slots(self) -> Ints:
        active = np.flatnonzero(self._pulses["calm_needed"])
        return active[self._episodes["is_incident"][active]]

    def _make_room(self, slots: int) -> None:
        if slots > len(self._pulses):
            more = max(slots - len(self._pulses), len(self._pulses) // 2)
            self._pulses = np.concatenate([self._pulses, np.zeros(more, PULSE)])
            self._episodes = np.concatenate([self._episodes, np.zeros(more, EPISODE)], dtype=EPISODE)
            self._keys = np.concatenate([self._keys, np.full(more, None)])

    def _name(self, events: Table, batch: Batch, first_row: int) -> Table:
        """The key of each event. A slot may have changed hands within the batch."""
        keys = self._keys[events["slot"]]
        if batch.keys is not None and len(events):
            rows = events["opening_row"] - first_row
            keys[rows >= 0] = batch.keys.gather(rows[rows >= 0]).to_numpy()
            opens = events["ending"] == OPEN
            self._keys[events["slot"][opens]] = keys[opens]
        return keys


def _flags(batch: Batch, verdicts: Verdicts, open_below: float) -> Flags:
    rows = np.require(verdicts.flagged, np.int64, "CW")
    causes = verdicts.observed, verdicts.expected, verdicts.share
    return Flags(
        rows,
        batch.positions[rows],
        np.full(len(rows), np.nan) if batch.times is None else batch.times[rows],
        verdicts.distance_sq[rows] / verdicts.threshold_sq[rows],
        verdicts.take(rows).p_value < open_below if len(rows) else np.zeros(0, np.bool_),
        *(np.require(table, np.float64, "CW") for table in causes),
    )


def _columns(dtype: np.dtype) -> tuple[str, ...]:
    return dtype.names or ()


def _read(state: State, label: str, dtype: np.dtype) -> Table:
    columns = {name: state.arrays[f"incidents.{label}.{name}"] for name in _columns(dtype)}
    table = np.zeros(max(map(len, columns.values())), dtype)
    for name, column in columns.items():
        table[name] = column
    return table
