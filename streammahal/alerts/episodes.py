"""The compiled walk that groups each key's flags into episodes, and tells which of them are incidents.

An episode starts at a flag and ends after a stretch of normal rows. Its only clock is the count of rows,
so a replay gives the same events.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streammahal.alerts.incident import Ending
from streammahal.arrays import Bools, Floats, Ints
from streammahal.core.jit import in_place, step

Table = NDArray[Any]

MAX_CAUSES = 3
ENDINGS: tuple[Ending | None, ...] = (None, "recovery", "new_normal", "silence", "eviction", "end_of_input")
OPEN, RECOVERY, NEW_NORMAL, SILENCE, EVICTION = range(5)

# A key is silent once the stream has run on without it for this many of its usual gaps.
SILENT_GAPS = 10
SILENT_ROWS_AT_LEAST = 1000
GAP_DECAY = 0.999
SWEEP_ROWS_AT_LEAST = 256

CLOCK = np.dtype([("rows", "i8"), ("keys", "i8"), ("next_sweep", "i8")])

# One a key, touched by every row, and so kept small. `calm_needed` is 0 outside an episode.
PULSE = np.dtype([("seen_at", "i8"), ("gap", "f4"), ("calm_needed", "i4")])

# One a key, touched by flags only. `*_row` are readings of the clock; `start`, `end` and `peak_at` are
# positions in the source.
EPISODE = np.dtype(
    [
        *[(name, "i8") for name in ("slot", "count", "first_row", "opening_row", "start", "end", "peak_at")],
        *[(name, "f8") for name in ("start_time", "end_time", "peak", "opening_peak", "fingerprint")],
        *[(name, "f8", MAX_CAUSES) for name in ("observed", "expected", "share")],
        ("feature", "i4", MAX_CAUSES),
        ("ending", "u1"),
        ("is_incident", "?"),
        ("was_relearned", "?"),
    ],
    align=True,
)


class Flags(NamedTuple):
    """The flagged rows of a batch."""

    rows: Ints
    positions: Ints
    times: Floats
    excess: Floats
    is_extreme: Bools
    observed: Floats
    expected: Floats
    share: Floats


_INTS, _FLOATS, _TABLE = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0))
NO_FLAGS = Flags(_INTS, _INTS, _FLOATS, _FLOATS, np.zeros(0, np.bool_), _TABLE, _TABLE, _TABLE)


@in_place
def walk(
    clocks: Table,
    pulses: Table,
    episodes: Table,
    slots: Ints,
    flags: Flags,
    relearned_rows: Ints,
    evicting_rows: Ints,
    open_after: int,
    resolve_after: int,
    events: Table,
) -> int:
    """Copy each episode into `events` as it opens or resolves an incident, and return their number."""
    clock = clocks[0]
    count = flag = relearned = evicting = 0
    for row in range(len(slots)):
        slot = slots[row]
        pulse = pulses[slot]
        evicts = _is_next(evicting_rows, evicting, row)
        evicting += evicts
        if evicts or slot >= clock.keys:
            count = _end(pulse, episodes[slot], EVICTION, events, count)
            pulse.seen_at, pulse.gap = clock.rows, 0
            clock.keys = max(clock.keys, slot + 1)
        pulse.gap = max(clock.rows - pulse.seen_at, GAP_DECAY * pulse.gap)
        pulse.seen_at = clock.rows

        is_flagged = _is_next(flags.rows, flag, row)
        if is_flagged:
            episode = episodes[slot]
            if not pulse.calm_needed:
                _begin(episode, slot, clock.rows, flags, flag)
            pulse.calm_needed = resolve_after
            _extend(episode, flags, flag)
            if not episode.is_incident and (episode.count >= open_after or flags.is_extreme[flag]):
                episode.is_incident, episode.opening_row, episode.opening_peak = (
                    True,
                    clock.rows,
                    episode.peak,
                )
                events[count] = episode
                count += 1
            flag += 1
        if _is_next(relearned_rows, relearned, row):
            # The incident ends with its flags, so that any last ones do not open another.
            episodes[slot].was_relearned = True
            relearned += 1
        if pulse.calm_needed and not is_flagged:
            if pulse.calm_needed == 1:
                count = _end(pulse, episodes[slot], RECOVERY, events, count)
            else:
                pulse.calm_needed -= 1

        clock.rows += 1
        if clock.rows >= clock.next_sweep:
            count = _sweep(clock, pulses, episodes, events, count)
    return count


@step
def _is_next(rows: Ints, index: int, row: int) -> bool:
    return index < len(rows) and rows[index] == row


@step
def _begin(episode: Any, slot: int, now: int, flags: Flags, flag: int) -> None:
    episode.slot, episode.first_row, episode.opening_row = slot, now, 0
    episode.start, episode.start_time = flags.positions[flag], flags.times[flag]
    episode.count, episode.peak, episode.opening_peak, episode.fingerprint = 0, -1.0, 0.0, 0.0
    episode.ending, episode.is_incident, episode.was_relearned = OPEN, False, False
    for feature in range(flags.observed.shape[1]):
        if not np.isnan(flags.observed[flag, feature]):
            episode.fingerprint += flags.observed[flag, feature]


@step
def _extend(episode: Any, flags: Flags, flag: int) -> None:
    episode.count += 1
    episode.end, episode.end_time = flags.positions[flag], flags.times[flag]
    if flags.excess[flag] > episode.peak:
        episode.peak, episode.peak_at = flags.excess[flag], flags.positions[flag]
        _keep_causes(episode, flags, flag)


@step
def _keep_causes(episode: Any, flags: Flags, flag: int) -> None:
    """The features of largest share, in order; -1 where there are no more."""
    for rank in range(MAX_CAUSES):
        best, largest = -1, -np.inf
        for feature in range(flags.share.shape[1]):
            if flags.share[flag, feature] > largest and not _is_kept(episode, feature, rank):
                best, largest = feature, flags.share[flag, feature]
        episode.feature[rank] = best
        episode.share[rank] = largest if best >= 0 else 0.0
        episode.observed[rank] = flags.observed[flag, best] if best >= 0 else 0.0
        episode.expected[rank] = flags.expected[flag, best] if best >= 0 else 0.0


@step
def _is_kept(episode: Any, feature: int, kept: int) -> bool:
    found = False
    for rank in range(kept):
        found |= episode.feature[rank] == feature
    return found


@step
def _end(pulse: Any, episode: Any, ending: int, events: Table, count: int) -> int:
    if pulse.calm_needed and episode.is_incident:
        episode.ending = NEW_NORMAL if episode.was_relearned else ending
        events[count] = episode
        count += 1
    pulse.calm_needed = 0
    return count


@step
def _sweep(clock: Any, pulses: Table, episodes: Table, events: Table, count: int) -> int:
    """End the episodes of silent keys. Once in as many rows as there are keys, so O(1) a row."""
    clock.next_sweep = clock.rows + max(SWEEP_ROWS_AT_LEAST, clock.keys)
    for slot in range(clock.keys):
        pulse = pulses[slot]
        patience = max(SILENT_ROWS_AT_LEAST, SILENT_GAPS * max(clock.keys, pulse.gap))
        if pulse.calm_needed and clock.rows - pulse.seen_at > patience:
            count = _end(pulse, episodes[slot], SILENCE, events, count)
    return count
