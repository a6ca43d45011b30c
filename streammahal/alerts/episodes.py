"""Episodes: runs of flags of one kind, and silences. An episode that has paged is an incident.

They lie in one table. Each key has a chain through its own, newest first, so one with none costs 8 bytes.
"""

from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from streammahal.alerts.incident import Ending, Reason
from streammahal.alerts.kinds import KIND_BYTES
from streammahal.arrays import Ints

Table = NDArray[Any]

MAX_CAUSES = 3
# Both are stored by number, so new ones go last. Reasons up to "stuck" have the detector's numbers.
ENDINGS: tuple[Ending | None, ...] = (None, *get_args(Ending))
OPEN, RECOVERY, NEW_NORMAL, _, EVICTION, _, RESET, RETIRED, _ = range(len(ENDINGS))
REASONS: tuple[Reason, ...] = ("level", *get_args(Reason))
_, LEVEL, JUMP, SHIFT, STUCK, SILENCE, _ = range(len(REASONS))
NONE = -1

EPISODE = np.dtype(
    [
        ("id", "i8"),  # 0, unless it was published before a migration
        ("slot", "i8"),
        ("next", "i8"),
        ("first_row", "i8"),  # `*_row` count the stream's rows
        ("opening_row", "i8"),
        ("last_row", "i8"),
        ("start", "i8"),  # these three are positions in the source
        ("end", "i8"),
        ("peak_at", "i8"),
        ("count", "i8"),
        ("age", "i8"),  # the key's records since it opened
        ("calm", "i8"),  # and since its last flag
        ("resolve_after", "i8"),
        *[(name, "f8") for name in ("start_time", "end_time", "peak", "rarity", "fingerprint")],
        *[(name, "f8", MAX_CAUSES) for name in ("observed", "expected", "share")],
        ("feature", "i4", MAX_CAUSES),
        ("kinds", "u1", KIND_BYTES),
        *[(name, "u1") for name in ("reason", "peak_reason", "ending")],
        *[(name, "?") for name in ("is_incident", "was_relearned", "opened_critical", "is_critical")],
    ],
    align=True,
)


class Chains(NamedTuple):
    """What the compiled walk changes."""

    heads: Ints
    """For each slot, its newest episode."""
    episodes: Table
    events: Table
    """Copies of episodes, as they opened, escalated or resolved."""
    used: Table
    """One record: how many of `episodes` and of `events` are taken."""


USED = np.dtype([("episodes", "i8"), ("events", "i8")])


class Episodes:
    def __init__(self, slots: int) -> None:
        self._heads = np.full(slots, NONE, np.int64)
        self._table = np.zeros(0, EPISODE)
        self._used = np.zeros(1, USED)

    def live(self) -> Table:
        """A copy of those that have not ended, oldest first."""
        table = self._table[: self._used["episodes"][0]]
        live: Table = table[table["ending"] == OPEN]
        return live

    def replace(self, episodes: Table, room: int = 0) -> None:
        """Replace the table by these episodes, given oldest first, and `room` free places."""
        count = self._used["episodes"] = len(episodes)
        self._table = np.zeros(count + room, EPISODE)
        self._table[:count] = episodes
        by_slot = np.argsort(episodes["slot"], kind="stable")
        slots = episodes["slot"][by_slot]
        follows = np.diff(slots, prepend=NONE) == 0
        self._table["next"][by_slot] = np.where(follows, np.roll(by_slot, 1), NONE)
        is_newest = ~np.roll(follows, -1)
        self._heads[:] = NONE
        self._heads[slots[is_newest]] = by_slot[is_newest]

    def chains(self, slots: int, most_new: int) -> Chains:
        """The tables for `paging.walk`, with room for `most_new` episodes. Ended ones are dropped for it."""
        self._heads = grown(self._heads, slots, NONE)
        if self._used["episodes"][0] + most_new > len(self._table):
            live = self.live()
            self.replace(live, len(live) + 2 * most_new + len(self._heads) // 64)
        self._used["events"] = 0
        events = np.empty(2 * most_new + self._used["episodes"][0], EPISODE)
        return Chains(self._heads, self._table, events, self._used)


def grown(table: Table, length: int, fill: Any) -> Table:
    """The table, or a copy with at least that length."""
    if length <= len(table):
        return table
    longer = np.full(max(length, len(table) * 5 // 4), fill, table.dtype)
    longer[: len(table)] = table
    return longer
