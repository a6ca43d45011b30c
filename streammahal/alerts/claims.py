"""Which of a key's episodes a flag belongs to, and whether it shows a second fault beside an open one."""

import math
from typing import Any

from streammahal.alerts import kinds
from streammahal.alerts.episodes import JUMP, NONE, SHIFT, STUCK, Chains
from streammahal.alerts.flags import Flags
from streammahal.compiling.jit import routine, step

HOLD_SHARE = 0.1
"""A flag of another kind keeps an incident open from this share of `rarer_than`."""
MOST_INCIDENTS = 4
"""The most incidents open on one key, besides a silence; also the most runs that have not paged."""
CLOSE_RECORDS = 5
"""Flags within this many records of an incident's opening, or of its last flag, count as close to it."""
REAL_DISTANCE_SQ = 12.0
"""A feature is off if it adds this much to the squared distance, which noise seldom does."""
CLEAR_DISTANCE_SQ = 25.0
"""And noise does not reach this even in a long incident."""
WIDESPREAD = 4
"""A fault that has this many kinds is taken to be spreading, so one more is no second fault."""
REAL_SHARE = 0.1
"""A feature that is off joins an incident's kinds if it has this much of the leading feature's share."""

# An episode's claim to a flag, from the weakest to the strongest. A run is an episode that has not paged.
NO_CLAIM, CLOSE_RUN, SAME_RUN, HELD, RELATED, SAME_KIND = range(6)


@step
def is_off(episode: Any, flags: Flags, flag: int) -> bool:
    _, largest = kinds.shares_of(episode.kinds, flags, flag)
    return bool(largest >= REAL_DISTANCE_SQ)


@step
def pages(flags: Flags, flag: int, multiple: float) -> bool:
    return bool(flags.rarity[flag] >= multiple * flags.rarer_than[flag] and not flags.is_muted[flag])


@step
def owner(chains: Chains, slot: int, flags: Flags, flag: int, leader: int) -> int:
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
    if incidents == MOST_INCIDENTS and best_claim < HELD and pages(flags, flag, 1):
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
    if swings_back or trails or not stands_out or _is_widespread(episode):
        return RELATED
    rarity = flags.rarity[flag] / flags.rarer_than[flag]
    return HELD if rarity >= HOLD_SHARE and (rarity < 1 or episode.age < CLOSE_RECORDS) else NO_CLAIM


@step
def cover(chains: Chains, index: int, flags: Flags, flag: int, leader: int) -> None:
    """Add the kinds that have a real share in a flag. No two incidents have one kind, so each ends alone."""
    episode = chains.episodes[index]
    for feature in range(flags.share.shape[1]):
        is_large = flags.share[flag, feature] >= REAL_SHARE * flags.share[flag, leader]
        is_rare = flags.own_rarity[flag, feature] >= HOLD_SHARE * flags.rarer_than[flag]
        is_clear = flags.own_distance_sq[flag, feature] >= CLEAR_DISTANCE_SQ
        # After the onset, noise would in time cover every feature, and so hide a second fault.
        is_part = (is_large or is_rare) if episode.age < CLOSE_RECORDS else is_clear
        if feature == leader or (is_part and _is_real(flags, flag, feature)):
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


@routine
def second_fault(chains: Chains, slot: int, flags: Flags, flag: int) -> int:
    """The rarest feature that would page alone, and that no open incident accounts for. Else NONE."""
    found, least = NONE, flags.rarer_than[flag]
    for feature in range(0 if flags.is_muted[flag] else flags.share.shape[1]):
        is_rare = flags.own_rarity[flag, feature] >= least
        if is_rare and _is_real(flags, flag, feature) and _is_new(chains, slot, flags, flag, feature):
            found, least = feature, flags.own_rarity[flag, feature]
    return found


@step
def _is_widespread(episode: Any) -> bool:
    return kinds.count(episode.kinds) >= WIDESPREAD


@step
def _is_real(flags: Flags, flag: int, feature: int) -> bool:
    return bool(flags.own_distance_sq[flag, feature] >= REAL_DISTANCE_SQ)


@step
def _is_new(chains: Chains, slot: int, flags: Flags, flag: int, feature: int) -> bool:
    """What comes during an incident's onset, or swings back, is part of that incident."""
    kind, index, incidents = kinds.kind_in(flags, flag, feature), chains.heads[slot], 0
    while index != NONE:
        episode = chains.episodes[index]
        if episode.is_incident:
            incidents += 1
            if (
                episode.age < CLOSE_RECORDS
                or _is_widespread(episode)
                or kinds.has(episode.kinds, kind)
                or kinds.has(episode.kinds, kind ^ 1)
            ):
                return False
        index = episode.next
    return 0 < incidents < MOST_INCIDENTS


@routine
def keep_unclaimed(chains: Chains, slot: int, flags: Flags, flag: int, leader: int) -> None:
    """Turn a flag into that of a second fault, by leaving out what the open incidents account for."""
    left = 0.0
    for feature in range(flags.share.shape[1]):
        if _is_taken(chains, slot, kinds.kind_in(flags, flag, feature)):
            flags.share[flag, feature] = math.nan
        left += flags.share[flag, feature] if flags.share[flag, feature] > 0 else 0.0
    for feature in range(flags.share.shape[1]):
        flags.share[flag, feature] /= left
    flags.distance_sq[flag] = max(left * flags.distance_sq[flag], flags.threshold_sq[flag])
    flags.rarity[flag] = flags.own_rarity[flag, leader]
