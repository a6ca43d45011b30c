"""Values that mean "no reading", such as -999.

Those in the `missing` setting always do. Another does once it has come back, exactly and far from the
mean, in several brief runs close together:

    occasions = occasions * (1 - 1 / MEMORY) + 1 at the end of each brief run

A long run is a reading after all, so a probe that fails for good is flagged. Zero is too often real.
"""

import math

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Flags, Singles, Tallies, Vector
from streammahal.core.limits import LARGEST
from streammahal.core.row import Row
from streammahal.core.state import Moments, Rules, Work

FAR = 20.0
"""Standard deviations."""
BRIEF = 40
MEMORY = 300.0
ENOUGH, TOO_FEW = 3.5, 0.5
"""Occasions at which a value becomes a stand-in, and ceases to be one."""


class StandIns(Block):
    candidate: Vector
    """0 for none."""
    occasions: Singles
    run: Tallies
    is_stand_in: Flags


@step
def blank(stand_ins: StandIns, rules: Rules, row: Row) -> None:
    _blank_learned(stand_ins, row)
    for k in range(rules.missing_count):
        for j in range(row.size):
            if row.reading[j] == rules.missing[k]:
                row.has_reading[j], row.value[j] = False, math.nan


@by_feature
def _blank_learned(stand_ins: StandIns, row: Row) -> None:
    candidates = 0
    for j in range(row.width):
        reading = row.reading[j]
        is_blank = stand_ins.is_stand_in[j] & (reading == stand_ins.candidate[j]) & (stand_ins.run[j] < BRIEF)
        row.has_reading[j] = (abs(reading) <= LARGEST) & (not is_blank)
        row.value[j] = reading if row.has_reading[j] else math.nan
        candidates += stand_ins.candidate[j] != 0
    row.has_candidates = candidates > 0


@step
def learn(stand_ins: StandIns, row: Row, moments: Moments, work: Work) -> int:
    """Returns a feature for which a value has just become a stand-in, or -1."""
    new = -1
    for j in range(row.size if row.has_candidates or row.worst_ratio > 1 else 0):
        reading = row.reading[j]
        is_far = row.worst_ratio > 1 and moments.role[j] != 0 and abs(work.deviation[j]) > FAR * moments.sd[j]
        if is_far and reading != 0 and reading != stand_ins.candidate[j] and stand_ins.occasions[j] < 1:
            stand_ins.candidate[j], stand_ins.occasions[j], stand_ins.run[j] = reading, 0.0, 0
            stand_ins.is_stand_in[j] = False
        if stand_ins.candidate[j] == 0:
            continue
        if reading == stand_ins.candidate[j] and (is_far or stand_ins.is_stand_in[j]):
            stand_ins.run[j] = min(stand_ins.run[j] + 1, BRIEF + 1)
            continue
        occasions = stand_ins.occasions[j] * (1.0 - 1.0 / MEMORY) + (0 < stand_ins.run[j] <= BRIEF)
        stand_ins.occasions[j], stand_ins.run[j] = occasions, 0
        if occasions >= ENOUGH:
            new = new if stand_ins.is_stand_in[j] else j
            stand_ins.is_stand_in[j] = True
        elif occasions < TOO_FEW:
            stand_ins.candidate[j], stand_ins.is_stand_in[j] = 0.0, False
    return new
