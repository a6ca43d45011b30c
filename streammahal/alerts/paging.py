"""The compiled walk that gives each flag to an episode of its key, and decides which episodes page.

Its only clock is the count of rows, so a replay gives the same events.
"""

from typing import Any, NamedTuple

import numpy as np

from streammahal.alerts import kinds
from streammahal.alerts.episodes import (
    EVICTION,
    JUMP,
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

HOLD_SHARE = 0.1
"""A flag of another kind keeps an incident open from this share of `rarer_than`."""
CRITICAL_RARITY = 50
"""An incident is critical from this multiple of `rarer_than`."""
MOST_INCIDENTS = 4
"""Open on one key, besides a silence. A key also has at most this many runs that have not paged."""
CLOSE_RECORDS = 5
"""A fault's onset lasts this many records, and a swing back comes within as many of its last flag."""
REAL_DISTANCE_SQ = 12.0
"""A feature is off if it adds this much to the squared distance, which noise seldom does."""
REAL_SHARE = 0.1
"""An incident comes to cover a feature that is off and has this much of the leading feature's share."""

# How good an episode's claim to a flag is.
NO_CLAIM, CLOSE_RUN, SAME_RUN, HELD, RELATED, SAME_KIND = range(6)


class Rows(NamedTuple):
    """A batch. `relearned` and `evicting` list the rows at which the detector did so."""

    first: int
    slots: Ints
    """NONE for a key that was left out, which has no incidents."""
    positions: Ints
    times: Floats
    relearned: Ints
    evicting: Ints


@in_place
def walk(chains: Chains, rows: Rows, flags: Flags, silences: Table) -> None:
    """Each of `silences` opens after its `opening_row`. One with an ending ends its key's episodes."""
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
    owner = NONE if flag == NONE else _take_flag(chains, rows, row, flags, flag)
    index = chains.heads[slot]
    while index != NONE:
        episode = chains.episodes[index]
        episode.age += 1
        # The incident still ends with its flags, so that any last ones do not open another.
        episode.was_relearned |= is_relearned
        if index == owner:
            pass
        elif flag != NONE and episode.is_incident and _is_off(episode, flags, flag):
            _extend(episode, rows, row, flags, flag)
        elif not (flag != NONE and _hides(chains.episodes[owner], episode)):
            episode.calm += 1
            if episode.calm >= episode.resolve_after:
                _end(chains, index, RECOVERY)
        index = episode.next


@step
def _is_off(episode: Any, flags: Flags, flag: int) -> bool:
    _, largest = kinds.shares_of(episode.kinds, flags, flag)
    return bool(largest * flags.distance_sq[flag] >= REAL_DISTANCE_SQ)


@step
def _hides(flagged: Any, episode: Any) -> bool:
    """A verdict names one test. A small shift or a stuck reading does not show in another incident's flag."""
    return bool(flagged.is_incident and episode.is_incident and episode.reason in (SHIFT, STUCK))


@step
def _take_flag(chains: Chains, rows: Rows, row: int, flags: Flags, flag: int) -> int:
    """Give a flag to an episode, page if that is due, and return the episode."""
    slot, leader = rows.slots[row], kinds.leading_feature(flags, flag)
    index = _owner(chains, slot, flags, flag, leader)
    if index == NONE:
        index = _link(chains, slot)
        _begin(chains.episodes[index], rows, row, flags, flag)
    episode = chains.episodes[index]
    _extend(episode, rows, row, flags, flag)
    opens = not episode.is_incident and _pages(flags, flag, 1)
    if opens:
        _open(episode, rows.first + row, flags, flag)
    _cover(chains, index, flags, flag, leader)
    if episode.is_incident:
        episode.rarity = max(episode.rarity, flags.rarity[flag])
        if flags.distance_sq[flag] / flags.threshold_sq[flag] > episode.peak:
            _keep_peak(episode, flags, flag)
        escalates = not episode.is_critical and _pages(flags, flag, CRITICAL_RARITY)
        episode.is_critical |= escalates
        if opens or escalates:
            _announce(chains, index)
    return index


@step
def _pages(flags: Flags, flag: int, multiple: float) -> bool:
    return bool(flags.rarity[flag] >= multiple * flags.rarer_than[flag] and not flags.is_muted[flag])


@step
def _owner(chains: Chains, slot: int, flags: Flags, flag: int, leader: int) -> int:
    """The episode with the best claim, the newest among equals. NONE if the flag begins one."""
    best, best_claim = NONE, NO_CLAIM
    incidents, runs, newest_incident, newest_run = 0, 0, NONE, NONE
    index = chains.heads[slot]
    while index != NONE:
        episode = chains.episodes[index]
        claim = _claim(episode, flags, flag, leader)
        if claim > best_claim:
            best, best_claim = index, claim
        if episode.is_incident:
            incidents, newest_incident = incidents + 1, max(newest_incident, index)
        else:
            runs, newest_run = runs + 1, max(newest_run, index)
        index = episode.next
    if incidents == MOST_INCIDENTS and best_claim < HELD and _pages(flags, flag, 1):
        return newest_incident
    return newest_run if best == NONE and runs == MOST_INCIDENTS else best


@step
def _claim(episode: Any, flags: Flags, flag: int, leader: int) -> int:
    kind = kinds.kind_in(flags, flag, leader)
    is_covered, is_close = kinds.has(episode.kinds, kind), episode.calm < CLOSE_RECORDS
    if not episode.is_incident:
        return SAME_RUN if is_covered else CLOSE_RUN if is_close else NO_CLAIM
    if is_covered:
        return SAME_KIND
    swings_back = kinds.has(episode.kinds, kind ^ 1) and (is_close or flags.reason[flag] == JUMP)
    # Where a fault moves many features alike, noise picks the leader. So a new kind must outweigh the rest.
    stands_out = flags.share[flag, leader] > kinds.shares_of(episode.kinds, flags, flag)[0]
    # A gross value moves what is predicted of the other features, and their averages take a while to settle.
    trails = is_close and flags.reason[flag] == SHIFT
    if swings_back or trails or not stands_out:
        return RELATED
    rarity = flags.rarity[flag] / flags.rarer_than[flag]
    return HELD if rarity >= HOLD_SHARE and (rarity < 1 or episode.age < CLOSE_RECORDS) else NO_CLAIM


@step
def _cover(chains: Chains, index: int, flags: Flags, flag: int, leader: int) -> None:
    """Add the kinds that have a real share in a flag. No two incidents have one kind, so each ends alone."""
    episode = chains.episodes[index]
    least = max(REAL_SHARE * flags.share[flag, leader], REAL_DISTANCE_SQ / flags.distance_sq[flag])
    for feature in range(flags.share.shape[1]):
        if feature == leader or flags.share[flag, feature] >= least:
            kind = kinds.kind_in(flags, flag, feature)
            if not _is_taken(chains, episode.slot, kind):
                kinds.add(episode.kinds, kind)
            if feature == leader and flags.reason[flag] == STUCK:  # which has no direction
                kinds.add(episode.kinds, kind ^ 1)


@step
def _is_taken(chains: Chains, slot: int, kind: int) -> bool:
    index = chains.heads[slot]
    while index != NONE:
        episode = chains.episodes[index]
        if episode.is_incident and kinds.has(episode.kinds, kind):
            return True
        index = episode.next
    return False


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
    """Kinds and causes count from here, so that they are those of the flag that paged."""
    episode.is_incident, episode.opening_row, episode.age = True, now, 0
    episode.reason, episode.was_relearned = flags.reason[flag], False
    episode.opened_critical = _pages(flags, flag, CRITICAL_RARITY)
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
