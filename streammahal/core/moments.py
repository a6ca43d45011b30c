"""Welford's running moments, and the rebuild that derives everything else from them."""

import math

import numpy as np

from streammahal.compiling.jit import routine, step
from streammahal.core.inverse import invert, sherman_morrison, solve_eliminated
from streammahal.core.lanes import LANES, Lanes, ahead, any_of, load, magnitude, repeat, root, store, where
from streammahal.core.limits import LARGEST
from streammahal.core.linear import add_outers_to_tile, clear, copy_multiple, dot, multiply
from streammahal.core.state import ACTIVE, COLD, FLAT, MAHALANOBIS, MOST_WAITING, Moments, Rules, Work
from streammahal.core.threshold import fit_quadratic_form

LONGEST_BETWEEN_REBUILDS = 4096
STRAINING_LEVERAGE = 1e3
"""An update this large cancels most digits of the inverse, so it is rebuilt instead."""
RECENT = 1 / 32


@step
def noise_sq(level: Lanes) -> Lanes:
    """Variance that is only rounding, at a feature's level."""
    return 1e-30 * level * level + 1e-80


@step
def warmup_rows(moments: Moments, rules: Rules, features: float) -> float:
    if rules.has_prior:
        return 1.0
    # With no more rows than features, every new row would look like a broken relation.
    wanted = rules.warmup if rules.warmup >= 0 else max(50.0, 2.0 * features + 20.0)
    return max(wanted, max(features + 2.0, wanted / 2) + moments.left_out)


@step
def sample_size(moments: Moments) -> float:
    """The number of equal rows that would tell as much as the weighted ones."""
    k = moments.heaviest
    return moments.weight[k] * moments.weight[k] / moments.weight_sq[k]


@step
def centre(moments: Moments, work: Work) -> None:
    """Set the row's deviation from the mean (0 where it lacks a value) and its scaled form."""
    strange = repeat(0.0)
    for j in range(0, moments.width, LANES):
        value, weight = load(work.row, j), load(moments.weight, j)
        present, seen = magnitude(value) <= LARGEST, weight > 0.0
        deviation = where(present, (value - load(moments.origin, j)) - load(moments.mean, j), 0.0)
        # W - sum(w^2) / W is n - 1 when the weights are equal.
        divisor = where(seen, magnitude(weight - load(moments.weight_sq, j) / weight), 0.0)
        spread = root(divisor + moments.prior_rows)
        store(work.present, j, present)
        store(work.deviation, j, deviation)
        store(work.spread, j, spread)
        store(work.scaled, j, deviation * spread)
        strange += magnitude(present - seen)
    work.complete = not any_of(strange)


@step
def _add_row(moments: Moments, rules: Rules, work: Work, trust: float) -> None:
    """Welford: mean += w e / (W + w) and scatter += vv', with v = e sqrt(w W / (W + w)).

    A warm feature's e is first multiplied by `trust`. `work.present` is 1 for a value that the row has,
    -1 for one that was filled in, and 0 for one to leave out. Leaves v in `work.update`.
    """
    for j in range(0, moments.width, LANES):
        present, old, unit = (
            load(work.present, j),
            load(moments.weight, j),
            1.0 + load(moments.extra_weight, j),
        )
        observed, added = present > 0.0, where(present, unit, 0.0)
        gain = where(present, unit / (old + unit), 0.0)
        deviation = where(load(moments.role, j), trust, 1.0) * load(work.deviation, j)
        store(work.update, j, deviation * root(gain * old))
        store(moments.mean, j, load(moments.mean, j) + gain * deviation)
        store(moments.weight, j, old + added)
        store(moments.weight_sq, j, load(moments.weight_sq, j) + added * added)
        store(moments.extra_weight, j, where(present, unit * rules.growth, unit) - 1.0)
        count, absence = load(moments.count, j) + observed, load(moments.absence, j)
        store(moments.count, j, count)
        store(moments.absence, j, absence + RECENT * ((count > 0.0) * (1.0 - observed + 1e-100) - absence))
    for j in range(0, moments.width, LANES):
        add_outers_to_tile(moments.scatter, j, j, 1.0, work.update, 1, moments.width)
    if moments.width > LANES:
        copy_multiple(ahead(work.waiting, work.waiting_rows * moments.width), 1.0, work.update, moments.width)
        work.waiting_rows += 1
        if work.waiting_rows == MOST_WAITING:
            complete_scatter(moments, work)


@routine
def complete_scatter(moments: Moments, work: Work) -> None:
    """Add the waiting rows to the tiles off the diagonal. Call it before any of those is used.

    One pass for many rows spares most of the memory traffic, and gives the same bits as a pass for each.
    """
    width, count = moments.width, work.waiting_rows
    for i in range(LANES, width if count else 0, LANES):
        for j in range(0, i, LANES):
            add_outers_to_tile(moments.scatter, i, j, 1.0, work.waiting, count, width)
    work.waiting_rows = 0


@step
def _random_sign(seed: int) -> float:
    """Depends on the seed alone, so that a replay draws the same. The mixing is SplitMix64's."""
    bits = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return 1.0 if bits >> np.uint64(63) else -1.0


@step
def fill_gaps(moments: Moments, work: Work) -> None:
    """Give each missing feature a draw from its distribution given the others.

    The expected value alone would shrink variances and inflate correlations. A feature that is absent
    from most rows is left out instead: it would mostly learn from its own draws.
    """
    draws = work.spare
    for turn in range(work.eliminated):
        draws[turn] = _random_sign(int(moments.rows) * 4096 + turn) - work.residual[turn]
    solve_eliminated(work, 0, draws)
    for turn in range(work.eliminated):
        feature = work.order[turn]
        if moments.absence[feature] < 0.5:
            work.deviation[feature] = draws[turn] / work.spread[feature]
            work.present[feature] = -1.0


@step
def learn(moments: Moments, rules: Rules, work: Work, trust: float) -> None:
    """Add the measured row to the moments, and bring the inverse up to date or make a rebuild due."""
    width, k = moments.width, moments.heaviest
    if not work.complete:
        for j in range(moments.size):
            if (work.present[j] != 0) != (moments.weight[j] > 0) and moments.rows > 1:
                moments.even = False
    old, unit = moments.weight[k], 1.0 + moments.extra_weight[k]
    _add_row(moments, rules, work, trust)
    stale = moments.rows >= moments.rebuild_at or work.moved > 0
    if moments.warm and not stale:
        if moments.even and work.eliminated == 0 and rules.metric == MAHALANOBIS:
            # The update is a multiple of the vector that was just solved for.
            multiple_sq = trust * trust * (unit * old / ((old + unit) * work.spread[k] ** 2))
            leverage = multiple_sq * work.distance_sq
        else:
            multiply(work.solved, moments.inverse, work.update, width)
            multiple_sq, leverage = 1.0, dot(work.update, work.solved, width)
        sherman_morrison(moments, work.solved, multiple_sq, leverage)
        stale = not 0.0 <= leverage < STRAINING_LEVERAGE
        if rules.has_prior and not stale:  # only classes need it
            moments.log_determinant += math.log1p(leverage)
    if stale or (not moments.even and _feature_due(moments)):
        moments.rebuild_at = 0.0


@step
def _feature_due(moments: Moments) -> bool:
    due = repeat(0.0)
    for j in range(0, moments.width, LANES):
        due += where(load(moments.role, j), 0.0, load(moments.count, j) > moments.warm_at - 0.5)
    result: bool = any_of(due)
    return result


@routine
def rebuild(moments: Moments, rules: Rules, work: Work) -> None:
    """Work out from the moments which features count, the inverse, and when to do this again."""
    width, size = moments.width, moments.size
    complete_scatter(moments, work)
    rescale(moments, work)
    features, k = 0.0, 0
    for j in range(size):
        features += moments.count[j] > 0
        k = j if moments.weight[j] > moments.weight[k] else k
    moments.heaviest, moments.warm_at = k, warmup_rows(moments, rules, features)
    if rules.has_prior and features:
        moments.prior_rows = features * (features / (features + moments.count[k])) ** 2
    moments.warm, moments.even, moments.has_flat = False, True, False
    ridge = work.spare
    for j in range(size):
        moments.role[j], moments.sd[j], work.counted[j] = COLD, 0.0, 0.0
        weight = moments.weight[j]
        if weight > 0 and (weight != moments.weight[k] or moments.weight_sq[j] != moments.weight_sq[k]):
            moments.even = False
        if moments.count[j] >= moments.warm_at and weight > 0:
            divisor = abs(weight - moments.weight_sq[j] / weight) + moments.prior_rows
            ridge[j] = divisor * rules.resolution[j] ** 2 + moments.prior_rows * rules.prior[j]
            scatter = moments.scatter[j * width + j]
            ridge[j] = max(ridge[j] + scatter * work.allowance[j], divisor * work.floor[j] ** 2 - scatter)
            varies = scatter + ridge[j] > divisor * noise_sq(moments.origin[j])
            moments.sd[j] = math.sqrt((scatter + ridge[j]) / divisor) if varies else 0.0
            moments.role[j] = ACTIVE if varies else FLAT
            moments.has_flat = moments.has_flat or not varies
            moments.warm, work.counted[j], work.spread[j] = True, varies, math.sqrt(divisor)
    clear(moments.inverse, width * width)
    if not moments.warm:
        moments.rebuild_at = moments.rows + max(1.0, moments.warm_at - moments.count[k])
        return
    for i in range(size):
        if work.counted[i]:
            for j in range(0, width, LANES):
                store(
                    moments.inverse,
                    i * width + j,
                    load(moments.scatter, i * width + j) * load(work.counted, j),
                )
            moments.inverse[i * width + i] += ridge[i]
    invert(moments, work)
    if rules.metric != MAHALANOBIS:
        fit_quadratic_form(moments, rules, work)
        moments.law_shift, moments.law_gain, moments.law_dof = work.law_shift, work.law_gain, work.law_dof
    # Rounding errors, the floors and the law of the other metrics all age as the weight grows.
    patience = 0.5 if rules.metric == MAHALANOBIS else 0.125
    moments.rebuild_at = moments.rows + min(math.ceil(patience * moments.weight[k]), LONGEST_BETWEEN_REBUILDS)


@step
def rescale(moments: Moments, work: Work) -> None:
    """Bring the next row's weight back to 1, and move the mean into the origin."""
    width, shrink = moments.width, work.spare
    for j in range(0, width, LANES):
        unit = 1.0 + load(moments.extra_weight, j)
        store(shrink, j, 1.0 / root(unit))
        store(moments.weight, j, load(moments.weight, j) / unit)
        store(moments.weight_sq, j, load(moments.weight_sq, j) / (unit * unit))
        store(moments.extra_weight, j, repeat(0.0))
        origin, mean = load(moments.origin, j), load(moments.mean, j)
        moved = origin + mean
        store(moments.origin, j, moved)
        store(moments.mean, j, mean - (moved - origin))
    for i in range(moments.size):
        for j in range(0, width, LANES):
            store(
                moments.scatter,
                i * width + j,
                load(moments.scatter, i * width + j) * (shrink[i] * load(shrink, j)),
            )
