"""The compiled walk that gives each flag to an episode of its key, and decides which episodes page.

Its only clock is the count of rows, so a replay gives the same events.
"""

from typing import Any, NamedTuple

import numpy as np

from streammahal.alerts import claims, kinds
from streammahal.alerts.episodes import (
    EVICTION,
    MAX_CAUSES,
    NEW_NORMAL,
    NONE,
    OPEN,
    RECOVERY,
    SHIFT,
    SILENCE,
    STUCK,
    Chains,
    Table,
)
from streammahal.alerts.flags import Flags
from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place, routine, step

CRITICAL_RARITY = 50
"""An incident is critical from this multiple of `rarer_than`."""


class Rows(NamedTuple):
    """A batch. `relearned` lists the rows that became a new normal; `evicting`, those that evicted a key."""

    first: int
    slots: Ints
    """NONE for a key that was left out, which has no incidents."""
    positions: Ints
    times: Floats
    relearned: Ints
    evicting: Ints


@in_place
def walk(chains: Chains, rows: Rows, flags: Flags, silences: Table) -> None:
    """Take a batch's rows in order, and record each opening, escalation and resolution in `chains`.

    Each of `silences` opens after its `opening_row`. One that has an ending ends its key's episodes instead.
    """
    flag = relearned = evicting = silence = 0
    for row in range(len(rows.slots)):
        slot = rows.slots[row]
        if _is_next(rows.evicting, evicting, row):
            _end_all(chains, slot, EVICTION)
            evicting += 1
        is_flagged, is_relearned = _is_next(flags.rows, flag, row), _is_next(rows.relearned, relearned, row)
        if slot != NONE and (is_flagged or chains.heads[slot] != NONE):
            _advance(chains, rows, row, flags, flag if is_flagged else NONE, is_relearned)
        flag += is_flagged
        relearned += is_relearned
        while silence < len(silences) and silences[silence].opening_row == rows.first + row:
            _take_silence(chains, silences[silence])
            silence += 1


@step
def _is_next(rows: Ints, index: int, row: int) -> bool:
    return index < len(rows) and rows[index] == row


@routine
def _advance(chains: Chains, rows: Rows, row: int, flags: Flags, flag: int, is_relearned: bool) -> None:
    """Take one record of a key that has episodes, or a flag."""
    slot = rows.slots[row]
    newest = chains.heads[slot]
    if newest != NONE and chains.episodes[newest].reason == SILENCE:
        _reach(chains.episodes[newest], rows, row)
        _end(chains, newest, RECOVERY)
    owner = second = NONE
    if flag != NONE:
        second = claims.second_fault(chains, slot, flags, flag)
    if flag != NONE and second == NONE:
        leader = kinds.leading_feature(flags, flag)
        owner = _take_flag(
            chains, claims.owner(chains, slot, flags, flag, leader), rows, row, flags, flag, leader
        )
    index = chains.heads[slot]
    while index != NONE:
        episode = chains.episodes[index]
        episode.age += 1
        # After a new normal the incident stays open until its flags stop, or the last would open another.
        episode.was_relearned |= is_relearned
        if index == owner:
            pass
        elif flag != NONE and episode.is_incident and claims.is_off(episode, flags, flag):
            _extend(episode, rows, row, flags, flag)
        elif second == NONE and not (flag != NONE and _hides(chains.episodes[owner], episode)):
            episode.calm += 1
            if episode.calm >= episode.resolve_after:
                _end(chains, index, RECOVERY)
        index = episode.next
    if second != NONE:
        claims.keep_unclaimed(chains, slot, flags, flag, second)
        chains.episodes[_take_flag(chains, NONE, rows, row, flags, flag, second)].age += 1


@step
def _hides(flagged: Any, episode: Any) -> bool:
    """Whether another incident's flag may mask this shift or stuck reading: a verdict names one test."""
    return bool(flagged.is_incident and episode.is_incident and episode.reason in (SHIFT, STUCK))


@routine
def _take_flag(chains: Chains, index: int, rows: Rows, row: int, flags: Flags, flag: int, leader: int) -> int:
    """Give a flag to an episode, or to a new one. Page if that is due, and return the episode."""
    if index == NONE:
        index = _link(chains, rows.slots[row])
        _begin(chains.episodes[index], rows, row, flags, flag)
    episode = chains.episodes[index]
    _extend(episode, rows, row, flags, flag)
    opens = not episode.is_incident and claims.pages(flags, flag, 1)
    if opens:
        _open(episode, rows.first + row, flags, flag)
    claims.cover(chains, index, flags, flag, leader)
    if episode.is_incident:
        episode.rarity = max(episode.rarity, flags.rarity[flag])
        if flags.distance_sq[flag] / flags.threshold_sq[flag] > episode.peak:
            _keep_peak(episode, flags, flag)
        escalates = not episode.is_critical and claims.pages(flags, flag, CRITICAL_RARITY)
        episode.is_critical |= escalates
        if opens or escalates:
            _announce(chains, index)
    return index


@step
def _begin(episode: Any, rows: Rows, row: int, flags: Flags, flag: int) -> None:
    episode.first_row = episode.last_row = rows.first + row
    episode.start = episode.end = rows.positions[row]
    episode.start_time = episode.end_time = rows.times[row]
    for feature in range(flags.observed.shape[1]):
        if not np.isnan(flags.observed[flag, feature]):
            episode.fingerprint += flags.observed[flag, feature]


@step
def _extend(episode: Any, rows: Rows, row: int, flags: Flags, flag: int) -> None:
    episode.count += 1
    episode.calm, episode.resolve_after = 0, flags.resolve_after[flag]
    _reach(episode, rows, row)


@step
def _reach(episode: Any, rows: Rows, row: int) -> None:
    """Move an episode's end to a row, but never before its start."""
    position, time = rows.positions[row], rows.times[row]
    # The rows of a later file count from 0 again. An incident counts on, and any other run starts anew.
    counted_on = episode.end + rows.first + row - episode.last_row
    if position < counted_on and not episode.is_incident:
        episode.start = counted_on = position
    episode.end, episode.last_row = max(position, counted_on), rows.first + row
    if not np.isnan(time):
        episode.end_time = episode.start_time if time < episode.start_time else time


@step
def _open(episode: Any, now: int, flags: Flags, flag: int) -> None:
    """Make a run an incident. Its kinds and causes start anew, from the flag that paged."""
    episode.is_incident, episode.opening_row, episode.age = True, now, 0
    episode.reason, episode.was_relearned = flags.reason[flag], False
    episode.opened_critical = claims.pages(flags, flag, CRITICAL_RARITY)
    for byte in range(kinds.KIND_BYTES):
        episode.kinds[byte] = 0
    _keep_peak(episode, flags, flag)


@step
def _keep_peak(episode: Any, flags: Flags, flag: int) -> None:
    """The causes are the features of largest share, in order; -1 where there are no more."""
    episode.peak = flags.distance_sq[flag] / flags.threshold_sq[flag]
    episode.peak_at, episode.peak_reason = episode.end, flags.reason[flag]
    for rank in range(MAX_CAUSES):
        best, largest = NONE, -np.inf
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


@routine
def _take_silence(chains: Chains, silence: Any) -> None:
    if silence.ending != OPEN:
        _end_all(chains, silence.slot, silence.ending)
        return
    index = _link(chains, silence.slot)
    silence.next = chains.episodes[index].next
    chains.episodes[index] = silence
    _announce(chains, index)


@step
def _link(chains: Chains, slot: int) -> int:
    """A blank episode, as the key's newest."""
    index: int = chains.used[0].episodes
    chains.used[0].episodes += 1
    chains.episodes[index].slot, chains.episodes[index].next = slot, chains.heads[slot]
    chains.heads[slot] = index
    return index


@step
def _announce(chains: Chains, index: int) -> None:
    chains.events[chains.used[0].events] = chains.episodes[index]
    chains.used[0].events += 1


@routine
def _end_all(chains: Chains, slot: int, ending: int) -> None:
    while chains.heads[slot] != NONE:
        _end(chains, chains.heads[slot], ending)


@routine
def _end(chains: Chains, index: int, ending: int) -> None:
    episode = chains.episodes[index]
    episode.ending = NEW_NORMAL if episode.was_relearned else ending
    if episode.is_incident:
        _announce(chains, index)
    newer = chains.heads[episode.slot]
    if newer == index:
        chains.heads[episode.slot] = episode.next
        return
    while chains.episodes[newer].next != index:
        newer = chains.episodes[newer].next
    chains.episodes[newer].next = episode.next
