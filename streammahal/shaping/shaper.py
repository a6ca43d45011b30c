"""The shaping stage of one ordered stream: a Batch of records in, a Batch of rows out."""

import logging
import math
import time
from collections.abc import Collection
from dataclasses import replace

import msgspec
import numpy as np

from streammahal.arrays import Bools
from streammahal.durations import format_duration
from streammahal.errors import SettingsError
from streammahal.records.batch import Batch, Partition, Reject
from streammahal.records.settings import Needs, RecordSettings
from streammahal.records.stored import store_batch, stored_batch
from streammahal.records.telemetry import TELEMETRY
from streammahal.records.times import format_time
from streammahal.shaping.clock import FOREVER, KEPT, LATE, MOST_VOTES, NEVER, WILD, Limits, follow, new_clock
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.windows import MICROSECONDS, OpenWindows
from streammahal.spelling import fold
from streammahal.storage import State

log = logging.getLogger(__name__)

HORIZON_WINDOWS = 1440
"""How far a time may be from the stream's before it is wild. Without --window, these are minutes."""
LIVE_SECONDS = 86_400
"""A stream whose times are further than this from our clock is a replay."""

_NO_TIME = "no time to put it in a row by; see --time and --time-format"


class Shaper:
    """Rows pass unchanged, unless there is a window or each is a single reading.

    The rows of `step` never depend on the wall clock. What that decides comes as a batch, from `due`.
    """

    def __init__(self, settings: WindowSettings) -> None:
        if settings.aggregate and not settings.window:
            raise SettingsError("--aggregate needs --window.")
        self.settings = settings
        self.fields: tuple[str, ...] = ()
        """The features of the records that have been shaped."""
        self._has_names = False
        self._clocks = new_clock()
        self._windows = OpenWindows(settings)
        self._undecided: Batch | None = None  # records since a leap in time that is not confirmed yet
        self._quiet, self._quiet_from = 0.0, time.monotonic()

    @property
    def is_used(self) -> bool:
        return bool(self.settings.window or self.fields)

    @property
    def has_started(self) -> bool:
        """True from the first record until the end of the input has closed every window."""
        return self._undecided is not None or self._time > NEVER

    @property
    def has_open_windows(self) -> bool:
        return self._undecided is not None or self._windows.has_records

    @property
    def has_backlog(self) -> bool:
        """More rows have closed than one step gives. Step with what is `due` before reading on."""
        return self._windows.has_rows_before(int(self._clocks[0]["first_open"]))

    @property
    def holds_records(self) -> bool:
        """Whether the state has records as they came, which a journal of decoded ones cannot give back."""
        return self._undecided is not None

    def needs(self, records: RecordSettings) -> Needs:
        sources = [each.source for each in self.settings.aggregates if each.source]
        numbers = tuple(dict.fromkeys(each.field for each in sources if not each.is_text))
        texts = tuple(dict.fromkeys(each.field for each in sources if each.is_text))
        if self.fields and self.fields != TELEMETRY and self._has_names != bool(records.names_from):
            raise SettingsError(
                f"The stored model was made {'with' if self._has_names else 'without'} --names-from."
            )
        if self.settings.aggregate and records.features:
            raise SettingsError("--aggregate names the features. Leave out --features.")
        taken = {fold(each) for each in (*records.key, *records.exclude, records.time or "")}
        for name in (*numbers, *(each for each in texts if each == records.time)):
            if fold(name) in taken:
                raise SettingsError(
                    f"--aggregate cannot use {name!r}: it is the key or the time, or excluded."
                )
        return Needs(bool(self.settings.window), numbers if self.settings.aggregate else None, texts)

    def adopt(self, given: WindowSettings) -> None:
        """Carry on under the given settings, or raise SettingsError. Only the lateness may change."""
        stored = self.settings
        if given.window not in (None, stored.window) or given.aggregate not in ((), stored.aggregate):
            window = f"--window {stored.window_seconds:g}s" if stored.window else "no --window"
            aggregate = f" and --aggregate {','.join(stored.aggregate)!r}" if stored.aggregate else ""
            raise SettingsError(f"The stored model has {window}{aggregate}, which cannot change.")
        if given.lateness is not None:
            self.settings = msgspec.structs.replace(stored, lateness=given.lateness)

    def afresh(self) -> "Shaper":
        """An empty shaper with the same settings and fields."""
        shaper = Shaper(self.settings)
        shaper.fields, shaper._has_names = self.fields, self._has_names
        return shaper

    def forget(self, keys: Collection[str]) -> None:
        """Give no more rows for these keys, not even for their open windows, unless they report again."""
        self._windows.forget(keys)

    def step(self, batch: Batch) -> Batch:
        if not (self.is_used or batch.names is not None):
            return batch
        if len(batch):
            self.fields, self._has_names = batch.features, batch.names is not None
        quiet = 0 if batch.quiet is None else round(min(batch.quiet * MICROSECONDS, FOREVER))
        times = np.full(len(batch), np.nan) if batch.times is None else batch.times
        rejects = batch.rejects + _rejects(batch, np.isnan(times), _NO_TIME)
        records = replace(batch, times=times, rejects=[])
        records = records.take(np.flatnonzero(~np.isnan(times))) if np.isnan(times).any() else records
        if self._undecided is not None:
            rejects = self._undecided.rejects + rejects
            records = Batch.join([self._undecided, records]) if len(records) else self._undecided

        parts, decided = self._admit(records, quiet, rejects)
        clock = self._clocks[0]
        if decided:
            self._quiet, self._quiet_from = 0.0, time.monotonic()
        elif batch.quiet and quiet < FOREVER:
            self._quiet, self._quiet_from = batch.quiet, time.monotonic() - batch.quiet
            clock["first_open"] = max(clock["first_open"], self._first_open_after(batch.quiet))
        if quiet == FOREVER:
            parts += self._close_all()
        elif self.has_backlog:
            parts.append(self._windows.close(int(clock["first_open"])))

        self._undecided = records.take(np.arange(decided, len(records))) if decided < len(records) else None
        rows = Batch.join(parts) if parts else Batch.empty()
        rows.origin, rows.rejects = batch.origin, self._in_order(rejects, at_once=batch.quiet is not None)
        return rows

    def due(self, origin: Partition | None = None, *, is_idle: bool = True) -> Batch | None:
        """A batch to step with if there are rows to give without more records.

        With `is_idle`, the source has none waiting, and the stream's time is taken to run on like ours.
        """
        windows = self._windows
        if self.has_backlog:
            return Batch.empty(origin, quiet=0.0)
        if not (is_idle and self.has_started):
            return None
        quiet, now = time.monotonic() - self._quiet_from, self._time / MICROSECONDS
        lateness = self.settings.lateness_seconds
        if self._undecided is not None and self._undecided.times is not None:
            leap = 2 * lateness if self._time == NEVER else self._undecided.times[0] - now
            if quiet + lateness > leap:  # as much time has passed for us
                return Batch.empty(origin, quiet)
        if abs(time.time() - quiet - now) > LIVE_SECONDS:  # a pause in a replay is no outage
            quiet = min(quiet, lateness + windows.width / MICROSECONDS)
        return Batch.empty(origin, quiet) if windows.has_rows_before(self._first_open_after(quiet)) else None

    def store_in(self, state: State) -> None:
        if not self.is_used:
            return
        state.meta["shaping"] = {
            "settings": msgspec.to_builtins(self.settings),
            "fields": self.fields,
            "has_names": self._has_names,
            "quiet": self._quiet,
            "clock": dict(zip(self._clocks.dtype.names or (), self._clocks[0].tolist(), strict=True)),
        }
        self._windows.store_in(state)
        if self._undecided is not None:
            store_batch(state, self._undecided, "undecided.", with_raw=True)

    @classmethod
    def stored_in(cls, state: State) -> "Shaper":
        """What `store_in` left there. A model that was saved from Python, or has no windows, has nothing."""
        if "shaping" not in state.meta:
            return cls(WindowSettings())
        meta = state.meta["shaping"]
        shaper = cls(msgspec.convert(meta["settings"], WindowSettings))
        shaper.fields, shaper._quiet = tuple(map(str, meta["fields"])), float(meta["quiet"])
        shaper._has_names = bool(meta["has_names"])
        shaper._quiet_from -= shaper._quiet
        shaper._clocks[0] = tuple(meta["clock"][name] for name in shaper._clocks.dtype.names or ())
        shaper._windows.restore(state)
        shaper._undecided = stored_batch(state, "undecided.")
        return shaper

    @property
    def _time(self) -> int:
        return int(self._clocks[0]["time"])

    @property
    def _limits(self) -> Limits:
        lateness = round(self.settings.lateness_seconds * MICROSECONDS)
        horizon = round(HORIZON_WINDOWS * (self.settings.window_seconds or 60) * MICROSECONDS)
        return Limits(self._windows.width, lateness, min(horizon + lateness, FOREVER // 4))

    def _first_open_after(self, quiet: float) -> int:
        width, lateness, _ = self._limits
        return (self._time + round(quiet * MICROSECONDS) - lateness) // width

    def _admit(self, records: Batch, quiet: int, rejects: list[Reject]) -> tuple[list[Batch], int]:
        """Put records in their windows or in `rejects`. Returns rows that closed, and how many it took."""
        assert records.times is not None
        times, positions = np.rint(records.times * MICROSECONDS).astype(np.int64), np.array(records.positions)
        lateness = format_duration(self.settings.lateness_seconds)
        reasons = {
            LATE: f"late by more than {lateness}; raise --lateness, or sort the input by time",
            WILD: "its time is far ahead of the stream's",
        }
        parts, done = [], 0
        while done < len(records):
            fates = np.full(len(records), -1)
            count, went_back = follow(
                self._clocks, self._limits, times[done:], positions[done:], quiet, fates[done:]
            )
            if (kept := fates == KEPT).any():
                chosen = records if kept.all() else records.take(np.flatnonzero(kept))
                self._windows.add(chosen, times[kept] // self._windows.width)
            for fate, reason in reasons.items():
                rejects += _rejects(records, fates == fate, reason)
            done += count
            if not went_back:
                break
            log.warning(
                f"The time goes back to {format_time(times[done] / MICROSECONDS)}, so all windows close and "
                "start anew. If the input is not sorted by time, sort it, or make --lateness span it."
            )
            while self._time > NEVER:
                parts += self._close_all()
        return parts, done

    def _close_all(self) -> list[Batch]:
        """Close every window, or as many as one step allows. Once none is left, the time starts anew."""
        windows, present = self._windows, self._time // self._windows.width
        partial_from = present if self.settings.window else FOREVER
        parts = [windows.close(present + 1, partial_from)] if windows.has_rows_before(present + 1) else []
        if not windows.has_rows_before(present + 1):
            parts += [windows.close(FOREVER, partial_from)] if windows.has_records else []
            windows.forget_keys()
            self._clocks = new_clock()
        return parts

    def _in_order(self, rejects: list[Reject], *, at_once: bool) -> list[Reject]:
        """Sorted, one for each message. Those after an undecided record wait with it, if they are few."""
        ordered = sorted({each.position: each for each in reversed(rejects)}.values())
        if self._undecided is None:
            return ordered
        first = math.inf if at_once or len(ordered) > MOST_VOTES else self._undecided.positions[0]
        self._undecided.rejects = [each for each in ordered if each.position >= first]
        return [each for each in ordered if each.position < first]


def _rejects(batch: Batch, chosen: Bools, reason: str) -> list[Reject]:
    rows = np.flatnonzero(chosen)
    positions, firsts = np.unique(batch.positions[rows], return_index=True)
    raws = (batch.raw.record(row) if batch.raw else b"" for row in rows[firsts].tolist())
    return [Reject(position, reason, raw) for position, raw in zip(positions.tolist(), raws, strict=True)]
