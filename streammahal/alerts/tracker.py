"""The incidents of one ordered stream."""

from collections.abc import Collection, Hashable, Sequence
from functools import partial

import msgspec
import numpy as np

from streammahal.alerts import kinds, stored
from streammahal.alerts.episodes import (
    ENDINGS,
    EPISODE,
    EVICTION,
    NEW_NORMAL,
    NONE,
    REASONS,
    RECOVERY,
    SILENCE,
    Episodes,
    Table,
    grown,
)
from streammahal.alerts.events import Incidents
from streammahal.alerts.flags import flags_of
from streammahal.alerts.incident import Ending, Incident
from streammahal.alerts.pace import CLOCK, PACE, UNHEARD
from streammahal.alerts.paging import Rows, walk
from streammahal.alerts.rules import Overrides, Rules
from streammahal.alerts.settings import IncidentSettings
from streammahal.alerts.silence import IsMuted, Silences
from streammahal.arrays import Bools, Ints
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch, Partition
from streammahal.storage import State

_KEY_IS_GONE = "reset", "moved"


class Tracker:
    """Turns flags and silences into incidents. It keeps one small entry for each of the model's slots."""

    def __init__(self, keys: Sequence[Hashable] = ()) -> None:
        """`keys` are the model's, in the order of its slots; [None] for a model with no keys."""
        self._keys = np.array([None if key is None else str(key) for key in keys], object)
        self._silences = Silences(len(keys))
        self._episodes = Episodes(len(keys))
        self._features: tuple[Hashable, ...] = ()
        # Incidents with no slot, which the next record ends: the stream's silence, and those of lost keys.
        self._loose, self._loose_keys = np.zeros(0, EPISODE), np.zeros(0, object)

    def step(
        self,
        batch: Batch,
        verdicts: Verdicts,
        rules: IncidentSettings,
        *,
        overrides: Overrides | None = None,
        muted: Bools | None = None,
        is_muted: IsMuted | None = None,
    ) -> Incidents:
        """Rows that are `muted` open and escalate nothing. `is_muted` is asked about keys that send none."""
        if not len(batch):
            return self._incidents(np.zeros(0, EPISODE), batch.origin)
        self._features = verdicts.features
        by_key, known = Rules(rules, overrides), self._slots
        rows = Rows(
            self.rows,
            verdicts.slots,
            np.require(batch.positions, np.int64, ["C", "W"]),
            np.full(len(batch), np.nan)
            if batch.times is None
            else np.require(batch.times, float, ["C", "W"]),
            np.flatnonzero(verdicts.is_new_normal),
            np.array([row for row, _ in verdicts.evicted if verdicts.slots[row] != NONE], np.int64),
        )
        self._keys = grown(self._keys, rows.slots.max() + 1, None)
        name = partial(self._name, batch, rows.first)
        silences, spacing = self._silences.step(rows, by_key, name, is_muted)
        flags = flags_of(batch, verdicts, by_key, muted, spacing)
        chains = self._episodes.chains(self._slots, len(flags.rows) + len(silences))
        walk(chains, rows, flags, silences)

        events = chains.events[: chains.used["events"][0]].copy()
        keys = name(events["slot"], events["first_row"])
        if len(self._loose):
            keys = np.r_[self._loose_keys, keys]
            events = np.concatenate([self._end_loose(rows), events], dtype=EPISODE)
        if known < self._slots or len(rows.evicting):
            taken = np.r_[known : self._slots, rows.slots[rows.evicting]]
            self._keys[taken] = name(taken, self._silences.paces["row"][taken])
        return Incidents(events, keys, self._features, batch.origin)

    def open_incidents(self, origin: Partition | None) -> Incidents:
        """The oldest first, each with its count and peak so far."""
        incidents = self._incidents(self._episodes.live(), origin)
        episodes = np.concatenate([incidents.episodes, self._loose], dtype=EPISODE)
        return Incidents(episodes, np.r_[incidents.keys, self._loose_keys], self._features, origin)

    def end_all(self, ending: Ending, origin: Partition | None) -> Incidents:
        incidents = self.open_incidents(origin)
        self._episodes.replace(incidents.episodes[:0])
        self._loose, self._loose_keys = self._loose[:0], self._loose_keys[:0]
        return _ended(incidents, ending)

    def are_reporting(self) -> Bools:
        """By slot: whether the key has had a record here, and has not been reset or moved since."""
        return np.asarray(self._silences.paces["stage"][: self._slots] != UNHEARD)

    def reporting_keys(self) -> list[str]:
        return list(self._keys[: self._slots][self.are_reporting()])

    def end_keys(self, keys: Collection[str | None], ending: Ending, origin: Partition | None) -> Incidents:
        """End their incidents. A key that was reset or moved is not expected again, so its silence ends."""
        slots = np.flatnonzero([key in keys for key in self._keys[: self._slots]])
        live = self._episodes.live()
        ends = np.isin(live["slot"], slots)
        if ending in _KEY_IS_GONE:
            self._silences.forget(slots)
        else:
            ends &= live["reason"] != SILENCE
        self._episodes.replace(live[~ends])
        return _ended(self._incidents(live[ends], origin), ending)

    def drop_features(self, names: Collection[Hashable]) -> None:
        """Renumber the features of the episodes, which hold them by index."""
        kept = [place for place, name in enumerate(self._features) if name not in names]
        moved_to = np.full(len(self._features) + 1, NONE)
        moved_to[kept] = range(len(kept))
        live = self._episodes.live()
        for episodes in (live, self._loose):
            episodes["feature"] = moved_to[episodes["feature"]]
            episodes["kinds"] = kinds.of_features(episodes["kinds"], kept)
        self._episodes.replace(live)
        self._features = tuple(self._features[place] for place in kept)

    @property
    def last_time(self) -> float:
        """The time of the last record; NaN if it had none."""
        return float(self._silences.clock["time"]) if self.rows else np.nan

    def silent_after(self, rules: IncidentSettings) -> float:
        """Seconds of the wall clock, without any record, after which to call `fall_silent`."""
        return self._silences.stream_patience(rules)

    def fall_silent(self, origin: Partition | None) -> Incidents:
        """Open one incident for the whole stream, which its next record resolves. Others stay open."""
        episodes = self._silences.stop_stream()
        keys = np.full(len(episodes), None)
        self._loosen(episodes, keys)
        return Incidents(episodes, keys, self._features, origin)

    def inherit(self, incidents: Sequence[Incident], features: Sequence[Hashable]) -> None:
        """Carry on with incidents that have been announced, under their ids."""
        slot_of = {key: slot for slot, key in enumerate(self._keys[: self._slots])}
        slots = [slot_of.get(incident.key, NONE) for incident in incidents]
        self._features = tuple(features)
        names, resolve_after = list(map(str, features)), IncidentSettings().resolve_after
        episodes = stored.from_records(incidents, slots, names, self.rows, resolve_after)
        is_lost = episodes["slot"] == NONE
        self._loosen(episodes[is_lost], np.array([incident.key for incident in incidents], object)[is_lost])
        self._episodes.replace(np.concatenate([self._episodes.live(), episodes[~is_lost]], dtype=EPISODE))

    def store_in(self, state: State) -> None:
        stored.write(state, "clock", self._silences.clocks)
        stored.write(state, "pace", self._silences.paces[: self._slots])
        stored.write(state, "episode", self._episodes.live())
        stored.write(state, "loose", self._loose)
        state.meta["incidents"] = {
            "loose_keys": self._loose_keys.tolist(),
            "features": list(map(str, self._features)),
        }

    @classmethod
    def stored_in(cls, state: State, keys: Sequence[Hashable]) -> "Tracker":
        """What `store_in` left there, in any release. A model saved from Python has no incidents."""
        tracker = cls(keys)
        if "incidents" not in state.meta:
            return tracker
        names = msgspec.convert(state.meta["incidents"], dict[str, list[str | None]])
        tracker._features, silences = tuple(names["features"]), tracker._silences
        if "loose_keys" in names:
            silences.clocks[:] = stored.read(state, "clock", CLOCK)
            silences.paces = stored.read(state, "pace", PACE)
            tracker._loosen(stored.read(state, "loose", EPISODE), np.array(names["loose_keys"], object))
            episodes = stored.read(state, "episode", EPISODE)
        else:
            silences.clocks[:] = stored.read(state, "clock", CLOCK, ("rows", "keys"))
            episodes = stored.read_format_1(state)
        if not tracker._fits(episodes, len(keys)):
            raise ValueError("its incidents do not fit its models")
        tracker._episodes.replace(episodes)
        return tracker

    @property
    def rows(self) -> int:
        """The stream's rows so far, over all runs. Episodes number their rows by this count."""
        return int(self._silences.clock["rows"])

    @property
    def _slots(self) -> int:
        return int(self._silences.clock["keys"])

    def _fits(self, episodes: Table, slots: int) -> bool:
        """Check what the compiled code trusts, and what is used as an index."""
        every, paces = np.concatenate([episodes, self._loose], dtype=EPISODE), self._silences.paces
        return bool(
            self._slots == len(paces) == slots
            and len(self._loose) == len(self._loose_keys)
            and ((episodes["slot"] >= 0) & (episodes["slot"] < slots)).all()
            and every["first_row"].max(initial=NONE) < self.rows < 2**62
            and paces["row"].max(initial=0) <= self.rows
            and not every["ending"].any()
            and every["feature"].max(initial=NONE) < len(self._features)
            and np.r_[every["reason"], every["peak_reason"], 0].max() < len(REASONS)
        )

    def _incidents(self, episodes: Table, origin: Partition | None) -> Incidents:
        episodes = episodes[episodes["is_incident"]]
        episodes = episodes[np.argsort(episodes["opening_row"], kind="stable")]
        return Incidents(episodes, self._keys[episodes["slot"]], self._features, origin)

    def _name(self, batch: Batch, first_row: int, slots: Ints, rows: Ints) -> Table:
        """The keys that had these slots at these rows. A slot may have changed hands within the batch."""
        keys: Table = self._keys[slots]
        in_batch = rows >= first_row
        if batch.keys is not None and in_batch.any():
            keys[in_batch] = batch.keys.gather(rows[in_batch] - first_row).to_numpy()
        return keys

    def _loosen(self, episodes: Table, keys: Table) -> None:
        self._loose = np.concatenate([self._loose, episodes], dtype=EPISODE)
        self._loose_keys = np.r_[self._loose_keys, keys]

    def _end_loose(self, rows: Rows) -> Table:
        ended, self._loose, self._loose_keys = self._loose, self._loose[:0], self._loose_keys[:0]
        is_silence = ended["reason"] == SILENCE
        ended["ending"] = np.where(is_silence, RECOVERY, EVICTION)
        ended["end"][is_silence] = np.maximum(ended["end"][is_silence], rows.positions[0])
        ended["end_time"][is_silence] = np.fmax(ended["end_time"][is_silence], rows.times[0])
        return ended


def _ended(incidents: Incidents, ending: Ending) -> Incidents:
    is_accepted = incidents.episodes["was_relearned"] & (ending not in _KEY_IS_GONE)
    incidents.episodes["ending"] = np.where(is_accepted, NEW_NORMAL, ENDINGS.index(ending))
    return incidents
