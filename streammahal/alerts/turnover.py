"""Tells a key that has died from one of those that come and go, such as pods, jobs and sessions."""

import numpy as np

from streammahal.alerts.episodes import Table
from streammahal.alerts.pace import LATE, LATE_GAPS, UNHEARD
from streammahal.arrays import Bools, Floats, Ints

ALIKE = 4
"""Keys are alike if their lifetimes differ by at most this factor."""
LEAST_CHANGES, LEAST_SHARE = 3, 0.25
"""Turnover needs this many similar keys that lately came or went, and this share of those that report."""
HANDOVER_GAPS = 30
"""A key's successor may start this many gaps before it stops."""
_PARTS_OF_A_LIFE = 12


def is_turnover(paces: Table, stopped: Ints, now: float) -> Bools:
    """For each slot that has `stopped`, whether similar keys come and go, so that it need not page."""
    heard, key = paces[paces["stage"] != UNHEARD], paces[stopped]
    born, seen, is_regular = heard["born"], heard["seen"], heard["is_regular"]
    life, its_life = seen - born, key["seen"] - key["born"]
    is_here = now - seen <= LATE_GAPS * heard["gap"]

    # Newer keys count as similar only if enough of them last. So a host among short jobs still pages.
    parts = key["born"] + its_life * np.linspace(0, 1, _PARTS_OF_A_LIFE + 1)[1:, None]
    newcomers = _from(born[is_here], parts)
    do_newcomers_last = ALIKE * newcomers[0] >= _from(born, parts[0])
    # A fleet that was enlarged once is no turnover.
    keep_coming = np.count_nonzero(np.diff(newcomers, axis=0, append=0), axis=0) >= LEAST_CHANGES
    came = newcomers[0] * (do_newcomers_last & keep_coming)

    # Keys that were there from the start, or are stopping just now, are no evidence of turnover.
    has_left = ~is_here & ((heard["stage"] > LATE) | ~is_regular)
    went = _from(life[has_left & (ALIKE * born > life) & (now - seen < ALIKE * life)], its_life / ALIKE)
    alike = _from(life[is_here], its_life / ALIKE) - _from(life[is_here], its_life * ALIKE)
    is_habit = came + went >= np.maximum(LEAST_CHANGES, LEAST_SHARE * alike)

    successors = _from(born, np.maximum(key["seen"] - HANDOVER_GAPS * key["gap"], parts[0]))
    departures = _from(seen[~is_here & is_regular], key["seen"] - key["gap"])
    return np.asarray(is_habit | (do_newcomers_last & (successors >= np.maximum(departures, 1))))


def _from(values: Floats, least: Floats) -> Ints:
    """For each of `least`, how many values reach it."""
    return len(values) - np.searchsorted(np.sort(values), least)
