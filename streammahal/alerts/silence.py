"""What becomes of keys that stop reporting, and of a stream that does."""

import math
from collections.abc import Callable

import numpy as np

from streammahal.alerts import episodes, pace
from streammahal.alerts.episodes import EPISODE, NONE, SILENCE, Table, grown
from streammahal.alerts.pace import CLOCK, GONE, LATE, PACE, REPORTING, RETIRED, SILENT, UNHEARD
from streammahal.alerts.paging import Rows
from streammahal.alerts.rules import Rules
from streammahal.alerts.settings import IncidentSettings, seconds
from streammahal.alerts.turnover import is_turnover
from streammahal.arrays import Floats, Ints

IsMuted = Callable[[str | None, float], bool]
"""Whether a key is muted at a time, which is NaN in a stream that has none."""

KEY_SECONDS, STREAM_SECONDS = 60.0, 3600.0
"""The defaults of `silent_after`."""
MORE_GAPS = 2
"""A late key is silent after this many more gaps, so that one leap of the clock cannot page."""
MORE_GAPS_AFTER_A_PAUSE = 50
"""Keys do not all come back at once when a stream resumes."""


class Silences:
    def __init__(self, slots: int) -> None:
        self.clocks = np.zeros(1, CLOCK)
        self.clocks["keys"] = slots
        self.paces = np.zeros(slots, PACE)

    @property
    def clock(self) -> np.void:
        clock: np.void = self.clocks[0]
        return clock

    def step(
        self, rows: Rows, rules: Rules, name: Callable[[Ints, Ints], Table], is_muted: IsMuted | None
    ) -> tuple[Table, Floats]:
        """The silences that open and the keys that retire, as episodes; and each row's usual spacing.

        `name` gives the keys that had these slots at these rows of the stream.
        """
        self.paces = grown(self.paces, rows.slots.max(initial=NONE) + 1, np.zeros((), PACE))
        self.clock["is_silent"] = False
        found, spacing = [np.zeros(0, EPISODE)], np.empty(len(rows.slots))
        retire_after, row = seconds(rules.common.retire_after), -1
        while True:
            evicting = rows.evicting[rows.evicting > row]
            columns = rows.slots, rows.positions, rows.times, evicting
            row = pace.follow(self.clocks, self.paces, *columns, row + 1, retire_after, spacing)
            if row == len(rows.slots):
                return np.concatenate(found, dtype=EPISODE), spacing
            found.append(self._settle(rules, name, is_muted))

    def forget(self, slots: Ints) -> None:
        self.paces["stage"][slots], self.paces["due"][slots] = UNHEARD, math.inf

    def stream_patience(self, rules: IncidentSettings) -> float:
        clock = self.clock
        if clock["is_silent"] or not (rules.silence and clock["is_started"]):
            return math.inf
        if rules.silent_after is not None:
            return seconds(rules.silent_after)
        if clock["rows"] < pace.REGULAR_TURNS:
            return math.inf
        return max(STREAM_SECONDS, (pace.LATE_GAPS + MORE_GAPS) * float(clock["gap"] * clock["is_timed"]))

    def stop_stream(self) -> Table:
        """The episode for a silence of the whole stream; none if it is already open."""
        clock = self.clock
        if clock["is_silent"] or not clock["rows"]:
            return np.zeros(0, EPISODE)
        clock["is_silent"], clock["resumed_row"] = True, clock["rows"]
        last = np.zeros(1, PACE)
        last["row"], last["position"], last["time"] = clock["rows"] - 1, clock["position"], clock["time"]
        episode = self._episodes(np.array([NONE]), last)
        episode["opened_critical"] = episode["is_critical"] = True
        return episode

    def _settle(self, rules: Rules, name: Callable[[Ints, Ints], Table], is_muted: IsMuted | None) -> Table:
        """Move each overdue key to its next stage: late, then silent or gone, then retired."""
        clock, now = self.clock, self.clock["now"]
        paces = self.paces[: clock["keys"]]
        due = np.flatnonzero(paces["due"] < now)
        stage = paces["stage"][due]
        late = due[(stage == REPORTING) & paces["is_regular"][due]]
        stopped = due[stage == LATE]
        retired = np.setdiff1d(due, np.r_[late, stopped])

        more = np.where(paces["row"][late] < clock["resumed_row"], MORE_GAPS_AFTER_A_PAUSE, MORE_GAPS)
        paces["stage"][late], paces["due"][late] = LATE, now + more * paces["gap"][late]
        paces["stage"][retired], paces["due"][retired] = RETIRED, math.inf
        if len(stopped):
            keys, is_usual = name(stopped, paces["row"][stopped]), is_turnover(paces, stopped, now)
            for slot, key, comes_and_goes in zip(stopped, keys, is_usual, strict=True):
                self._judge(paces[slot], key, rules.of(key), comes_and_goes, is_muted)

        slots = np.r_[stopped[paces["stage"][stopped] == SILENT], retired]
        found = self._episodes(slots, paces[slots])
        found["ending"][len(slots) - len(retired) :] = episodes.RETIRED
        return found

    def _judge(
        self, key_pace: np.void, key: str, rules: IncidentSettings, is_usual: bool, is_muted: IsMuted | None
    ) -> None:
        """Decide on a key that has stopped. It stays late, and is due again, if it cannot page yet."""
        now, is_timed = self.clock["now"], self.clock["is_timed"]
        earliest = key_pace["seen"] + (seconds(rules.silent_after or KEY_SECONDS) if is_timed else 0)
        if is_usual or not rules.silence or rules.silent_after == "inf":
            key_pace["stage"], key_pace["due"] = GONE, now + seconds(rules.retire_after)
        elif now < earliest:
            key_pace["due"] = earliest
        elif is_muted and is_muted(key, float(self.clock["time"]) if is_timed else math.nan):
            key_pace["due"] = now + pace.LATE_GAPS * key_pace["gap"]
        else:
            key_pace["stage"], key_pace["due"] = SILENT, now + seconds(rules.retire_after)

    def _episodes(self, slots: Ints, last: Table) -> Table:
        """A silence for each slot, from its `last` record to the present row."""
        clock, found = self.clock, np.zeros(len(slots), EPISODE)
        found["slot"], found["is_incident"], found["feature"] = slots, True, NONE
        found["reason"] = found["peak_reason"] = SILENCE
        found["first_row"], found["start_time"] = last["row"], last["time"]
        found["opening_row"] = found["last_row"] = clock["rows"] - 1
        # The last record may have been in an earlier file.
        found["start"] = found["peak_at"] = np.minimum(last["position"], clock["position"])
        found["end"], found["end_time"] = clock["position"], np.fmax(last["time"], clock["time"])
        return found
