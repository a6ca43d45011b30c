"""The shape of one cycle: a value for each slot of the day, the week or the period, and whether it helps.

When a slot ends, its mean y votes. If y is near the slot's value, the value moves by 1 / (trust + 1) of the
way and trust rises, up to MOST_TRUST. If not, trust falls, and y takes over at 0. So one bad day leaves no
mark, and a new habit is learned in a few.

Once a cycle, the squared errors with and without the profile are compared, with their slow parts removed so
that a trend is no cycle:

    evidence += EVIDENCE_RATE * (log(error without / error with) - evidence)

A feature uses the profile from CYCLE_EVIDENCE, until there is twice as much against it.
"""

import math
from typing import Annotated

import numpy as np

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.block_views import viewer
from streammahal.core.blocks import Block, Flags, Series, Singles, Tallies, Vector
from streammahal.core.lanes import ahead
from streammahal.core.tuning import CYCLE_EVIDENCE

DAY, WEEK, PERIOD = range(3)
SLOTS = (288, 336, 288)
"""A period has as many as the day."""
FIRST_SLOT = (0, 288, 624, 912)
_LONG_AGO = SLOTS[DAY] * SLOTS[WEEK] * 2**44
MOST_TRUST = 4
NEAR = 5.0
"""Mean absolute errors."""
ERROR_MEMORY = 500.0
EVIDENCE_RATE = 0.3
MOST_EVIDENCE = math.log(4.0)
LEAST_COMPARED = 48
LARGEST_SINGLE = 1e18


class Profiles(Block):
    """Row c of each field is for cycle c. The slots follow in memory."""

    slot: Annotated[Series, 3]
    """The slot being gathered, counted from time 0."""
    late_rows: Annotated[Series, 3]
    progress: Annotated[Series, 3]
    """Cycles since the last review."""
    compared: Annotated[Series, 3]
    rows: Annotated[Series, 3]
    """Slots and rows since then."""
    votes: Annotated[Series, 3]
    """Slots compared in all."""
    clock_change: float
    """Seconds that local clocks have moved since the profiles began."""
    clock_changes: float
    """Recent ones. Each makes the next need more evidence."""
    first_offset: float
    has_first_offset: bool
    clock_evidence: Annotated[Series, 2]

    anchor: Annotated[Vector, 3]
    """Slots hold the difference from this, so that single precision is enough."""
    has_anchor: Annotated[Flags, 3]
    total: Annotated[Vector, 3]
    rival_total: Annotated[Singles, 3]
    """Of what would be expected without this cycle."""
    count: Annotated[Singles, 3]

    usual_error: Annotated[Singles, 3]
    slow_with: Annotated[Singles, 3]
    slow_without: Annotated[Singles, 3]
    error_with: Annotated[Vector, 3]
    error_without: Annotated[Vector, 3]
    variance: Annotated[Singles, 3]
    """Of the rows around the profile, since the last review."""
    evidence: Annotated[Singles, 3]
    in_use: Annotated[Flags, 3]


class Slot(Block):
    ALIGNMENT = 8
    value: Singles
    trust: Tallies
    """0 while the value is unknown."""


profiles_at, _slot_at = viewer(Profiles), viewer(Slot)
_HEAD, _HEAD_A_FEATURE, _ = Profiles.offsets()[""]
_SLOT_A_FEATURE = Slot.offsets()[""][1]


@step
def slot_of(profiles: Profiles, cycle: int, index: int) -> Slot:
    place = FIRST_SLOT[cycle] + index
    skipped = (_HEAD + profiles.width * (_HEAD_A_FEATURE + place * _SLOT_A_FEATURE)) // 8
    return _slot_at(ahead(profiles.start, skipped), profiles.width, profiles.size)


@step
def index_of(cycle: int, slot: float) -> int:
    """Counted from a whole number of cycles before time 0, since a remainder with no sign is far quicker."""
    whole = np.uint64(int(slot) + _LONG_AGO) if abs(slot) < _LONG_AGO else np.uint64(0)
    return int(np.int64(whole % np.uint64(SLOTS[WEEK]) if cycle == WEEK else whole % np.uint64(SLOTS[DAY])))


@by_feature
def is_in_use(profiles: Profiles, cycle: int) -> bool:
    """By any feature."""
    features = 0
    for j in range(profiles.width):
        features += profiles.in_use[cycle * profiles.width + j]
    return features > 0


@step
def look_up(profiles: Profiles, cycle: int, index: int, values: Vector) -> None:
    """For the features that use the cycle, the value of the slot, or of a known one close by, or NaN."""
    if not _read_slot(profiles, cycle, index, values):
        for j in range(profiles.size):
            if profiles.in_use[cycle * profiles.width + j] and not slot_of(profiles, cycle, index).trust[j]:
                values[j] = _nearest(profiles, cycle, index, j)


@routine
def _nearest(profiles: Profiles, cycle: int, index: int, j: int) -> float:
    for distance in range(1, 3 if cycle == WEEK else 13):  # an hour of the day or the week
        for other in (index - distance, index + distance):
            slot = slot_of(profiles, cycle, other % SLOTS[cycle])
            if slot.trust[j]:
                return slot.value[j]
    return math.nan


@by_feature
def _read_slot(profiles: Profiles, cycle: int, index: int, values: Vector) -> bool:
    """The slot's values for the features that use the cycle, else 0. Returns whether all were known."""
    slot, unknown = slot_of(profiles, cycle, index), 0
    for j in range(profiles.width):
        in_use = profiles.in_use[cycle * profiles.width + j]
        values[j] = slot.value[j] if in_use else 0.0
        unknown += in_use & (slot.trust[j] == 0)
    return unknown == 0


@by_feature
def gather(profiles: Profiles, cycle: int, index: int, values: Vector, rivals: Vector) -> None:
    """Add a row to the slot being gathered. NaN is no value."""
    slot, gain = slot_of(profiles, cycle, index), 1.0 / profiles.rows[cycle]
    for j in range(profiles.width):
        at = cycle * profiles.width + j
        has_value, variance = profiles.has_anchor[at] & (not math.isnan(values[j])), profiles.variance[at]
        relative = max(min(values[j] - profiles.anchor[at], LARGEST_SINGLE), -LARGEST_SINGLE)
        relative = relative if has_value else 0.0
        change = gain * ((relative - slot.value[j]) ** 2 - variance)
        profiles.variance[at] += change * (has_value & (slot.trust[j] > 0))
        profiles.total[at] += relative
        profiles.rival_total[at] += rivals[j] * has_value
        profiles.count[at] += has_value


@by_feature
def close_slot(profiles: Profiles, cycle: int, elapsed: float, is_in_fault: bool) -> None:
    """Compare and vote. `elapsed` is the share of a cycle that the slot stands for."""
    slot, known = slot_of(profiles, cycle, index_of(cycle, profiles.slot[cycle])), 0
    votes = min(profiles.votes[cycle] + 1.0, ERROR_MEMORY)
    for j in range(profiles.width):
        at = cycle * profiles.width + j
        if profiles.count[at]:
            known += slot.trust[j] > 0
            _vote(profiles, slot, at, j, votes, elapsed, is_in_fault)
            profiles.total[at] = profiles.rival_total[at] = profiles.count[at] = 0.0
    profiles.compared[cycle] += known > 0
    profiles.votes[cycle] += known > 0
    if profiles.compared[cycle]:
        profiles.progress[cycle] += elapsed


@step
def _vote(
    profiles: Profiles, slot: Slot, at: int, j: int, votes: float, elapsed: float, is_in_fault: bool
) -> None:
    mean, trust, usual = profiles.total[at] / profiles.count[at], slot.trust[j], profiles.usual_error[at]
    error = mean - slot.value[j]
    is_near = (trust > 0) & (abs(error) <= NEAR * usual)
    if trust:
        _compare(profiles, at, error, mean - profiles.rival_total[at] / profiles.count[at], elapsed)
        # A long fault must not raise the usual error until it is near itself.
        far = usual if is_in_fault & profiles.in_use[at] else NEAR * usual
        clipped = abs(error) if is_near | (votes < LEAST_COMPARED) | (usual == 0) else far
        profiles.usual_error[at] += (clipped - usual) / votes
    if is_near:
        slot.value[j] += error / (trust + 1.0)
    elif trust <= 1:
        slot.value[j] = mean
    slot.trust[j] = min(trust + 1, MOST_TRUST) if is_near else max(trust - 1, 1)


@step
def _compare(profiles: Profiles, at: int, error_with: float, error_without: float, elapsed: float) -> None:
    if not (profiles.slow_with[at] or profiles.slow_without[at]):
        profiles.slow_with[at], profiles.slow_without[at] = error_with, error_without
    fast_with, fast_without = error_with - profiles.slow_with[at], error_without - profiles.slow_without[at]
    profiles.error_with[at] += fast_with * fast_with
    profiles.error_without[at] += fast_without * fast_without
    gain = min(4.0 * elapsed, 0.5)
    profiles.slow_with[at] += gain * fast_with
    profiles.slow_without[at] += gain * fast_without


@step
def is_review_due(profiles: Profiles, cycle: int) -> bool:
    return profiles.progress[cycle] > 0.999 and profiles.compared[cycle] >= LEAST_COMPARED


@routine
def review(profiles: Profiles, cycle: int, j: int) -> bool:
    """Returns whether the feature has just begun or ceased to use the cycle."""
    at = cycle * profiles.width + j
    was_in_use = profiles.in_use[at]
    if profiles.error_with[at] + profiles.error_without[at] > 0:
        gain = math.log(profiles.error_without[at] / profiles.error_with[at])
        gain = max(min(gain, MOST_EVIDENCE), -MOST_EVIDENCE)
        profiles.evidence[at] += EVIDENCE_RATE * (gain - profiles.evidence[at])
    profiles.error_with[at] = profiles.error_without[at] = 0.0
    profiles.in_use[at] = profiles.evidence[at] > (-2.0 * CYCLE_EVIDENCE if was_in_use else CYCLE_EVIDENCE)
    if profiles.in_use[at] and not was_in_use:
        _centre(profiles, cycle, j)
    return profiles.in_use[at] != was_in_use


@step
def _centre(profiles: Profiles, cycle: int, j: int) -> None:
    """Move the profile's mean into the anchor, so that taking the cycle out leaves the feature's level."""
    total, known = 0.0, 0
    for index in range(SLOTS[cycle]):
        slot = slot_of(profiles, cycle, index)
        total, known = total + slot.value[j], known + (slot.trust[j] > 0)
    for index in range(SLOTS[cycle]):
        slot = slot_of(profiles, cycle, index)
        if slot.trust[j]:
            slot.value[j] -= total / known
    at = cycle * profiles.width + j
    profiles.anchor[at] += total / known
    profiles.slow_without[at] -= total / known


@routine
def forget_slots(profiles: Profiles, cycles: int, j: int) -> None:
    for place in range(FIRST_SLOT[cycles]):
        slot = slot_of(profiles, DAY, place)
        if slot.trust[j]:
            slot.value[j], slot.trust[j] = 0.0, 0
