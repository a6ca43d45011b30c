"""Why a row is far: each feature's reading, the reading that was expected, and its share.

For the level, with u = P e, feature j lies u_j / P_jj from what the others predict, and the squared distance
would fall by u_j^2 / P_jj without it. Shares are those falls, scaled to sum to 1. A gross feature would
make all that is predicted from it absurd, so gross ones are measured against the rest, and the rest without
them. For the other tests, the shares are those of each feature's own squared distance.
"""

import math

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Vector
from streammahal.core.harmless import is_harmless
from streammahal.core.inverse import eliminate, solve_eliminated
from streammahal.core.lanes import ahead
from streammahal.core.linear import add_multiple, entry, multiply
from streammahal.core.measure import flat_term, own_precision
from streammahal.core.model_state import ModelState
from streammahal.core.moments import complete_scatter
from streammahal.core.row import (
    EXPECTED,
    LEVEL,
    NO_TEST,
    OBSERVED,
    OWN_DISTANCE_SQ,
    OWN_RARITY,
    PAIR,
    SHARE,
    SHIFT,
    STUCK,
    Row,
)
from streammahal.core.stages import extremes, rarity
from streammahal.core.state import EUCLIDEAN, FLAT, MAHALANOBIS, Moments, Rules, Work

GROSS = 6.0
"""Standard deviations from the mean."""


@routine
def explain(model: ModelState, rules: Rules, row: Row, work: Work, reason: int, causes: Vector) -> None:
    """Write the rows of `causes`. A shift whose row is far on its own is explained by that row's level."""
    test = row.explaining_test = LEVEL if reason == NO_TEST or (reason == SHIFT and _is_far(row)) else reason
    moments, width, whole = model.moments, row.width, 0.0
    if splits_level(row):
        _split_level(moments, rules, row, work)
    shares = ahead(causes, SHARE * width)
    for j in range(row.size):
        observed = expected = share = own_rarity = math.nan
        if moments.role[j] and work.present[j] > 0:
            departure, share = row.departure[test * width + j], row.z_sq[test * width + j]
            if test != STUCK and rules.has_harmless and is_harmless(rules, row, j, departure):
                share = 0.0
            mean = moments.origin[j] + moments.mean[j]
            observed, expected = row.reading[j], _to_value(row, j, mean + (work.deviation[j] - departure))
            if rules.robust and departure:
                usual = row.offset[j] + row.unit[j] * mean
                expected = extremes.plausible(model.extremes, row, j, expected - row.season[j], usual)
            expected = row.before[j] + row.span[j] * expected
            if rules.smooth:
                novelty = extremes.novelty(model.extremes, row, j)
                own_rarity = rarity.of_feature(model.rarity, row, work, j, novelty)
            share = min(share, 1e300)
            whole += share
        causes[OBSERVED * width + j], causes[EXPECTED * width + j] = observed, expected
        causes[OWN_DISTANCE_SQ * width + j] = shares[j] = share
        causes[OWN_RARITY * width + j] = own_rarity
    if whole > 0:
        for j in range(row.size):
            shares[j] /= whole
    _describe_pair(moments, rules, row, work, shares, ahead(causes, PAIR * width))


@step
def _is_far(row: Row) -> bool:
    return row.distance_sq[LEVEL] > row.threshold_sq[LEVEL]


@step
def splits_level(row: Row) -> bool:
    """A far level is split whatever explains the row, since the bands show it too."""
    return row.explaining_test == LEVEL or _is_far(row)


@step
def _to_value(row: Row, j: int, common: float) -> float:
    return row.season[j] + row.offset[j] + row.unit[j] * common


@step
def _split_level(moments: Moments, rules: Rules, row: Row, work: Work) -> None:
    first, at = work.eliminated, LEVEL * row.width
    for j in range(row.size if rules.robust and rules.metric == MAHALANOBIS and moments.warm else 0):
        if work.counted[j] and abs(work.deviation[j]) > GROSS * moments.sd[j]:
            eliminate(moments, work, j)
    if work.eliminated > first:
        _solve_without_gross(moments, work, first)
    for j in range(row.size):
        row.departure[at + j], row.z_sq[at + j] = work.deviation[j], flat_term(moments, rules, work, j)
        if moments.warm and work.counted[j]:
            scaled = work.solved[j] / own_precision(moments, rules, work, j)
            row.departure[at + j], row.z_sq[at + j] = scaled / work.spread[j], scaled * work.solved[j]
    for turn in range(first, work.eliminated):
        j = work.order[turn]
        row.departure[at + j] = work.deviation[j] + work.spare[turn] / work.spread[j]
        row.z_sq[at + j] = (row.departure[at + j] / moments.sd[j]) ** 2


@routine
def _solve_without_gross(moments: Moments, work: Work, first: int) -> None:
    """Solve again with the gross features at their means, since their size would swamp the rest's digits.

    Leaves in `work.spare` how far their means lie from what the rest predict, scaled.
    """
    width = work.width
    for turn in range(first, work.eliminated):
        work.scaled[work.order[turn]] = 0.0
    multiply(work.solved, moments.inverse, work.scaled, width)
    for turn in range(work.eliminated):
        j, column = work.order[turn], ahead(work.factor, turn * width)
        work.spare[turn] = work.solved[j] / column[j]
        add_multiple(work.solved, -work.spare[turn], column, width)
    solve_eliminated(work, first, work.spare)


@step
def _describe_pair(
    moments: Moments, rules: Rules, row: Row, work: Work, shares: Vector, pair: Vector
) -> None:
    """The two leading features: their numbers, means, and the metric's 2 x 2 covariance, as readings."""
    complete_scatter(moments, work)
    first = second = -1
    for j in range(row.size):
        if shares[j] >= 0 and (first < 0 or shares[j] > shares[first]):
            first, second = j, first
        elif shares[j] >= 0 and (second < 0 or shares[j] > shares[second]):
            second = j
    row.cause, scales = max(first, 0), 1.0
    for k in range(2):
        j = second if k else first
        pair[k], pair[2 + k], pair[4 + 3 * k] = j, math.nan, math.nan
        if j >= 0:
            variance = moments.scatter[j * row.width + j] / work.spread[j] ** 2 + rules.resolution[j] ** 2
            if moments.role[j] == FLAT:
                variance = work.deviation[j] ** 2 / moments.count[j]
            elif not rules.is_textbook:
                variance = max(variance, moments.sd[j] ** 2)
            scale = row.span[j] * row.unit[j]
            pair[2 + k] = row.before[j] + row.span[j] * _to_value(row, j, moments.origin[j] + moments.mean[j])
            pair[4 + 3 * k] = scale * scale * (1.0 if rules.metric == EUCLIDEAN else variance)
            scales *= scale / work.spread[j]
    pair[5] = pair[6] = 0.0
    if second >= 0 and rules.metric == MAHALANOBIS:
        pair[5] = pair[6] = entry(moments.scatter, first, second, row.width) * scales
