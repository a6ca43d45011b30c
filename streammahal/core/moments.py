"""Welford's running moments, and the rebuild that derives everything else from them."""

import math

import numpy as np

from streammahal.core.blocks import FIRST_ROWS
from streammahal.core.inverse import invert, sherman_morrison
from streammahal.core.jit import routine, step
from streammahal.core.lanes import LANES, Lanes, ahead, any_of, load, magnitude, repeat, root, store, where
from streammahal.core.limits import LARGEST
from streammahal.core.linear import add_outers_to_tile, clear, copy_multiple, dot, multiply
from streammahal.core.shift import drift_sq
from streammahal.core.state import ACTIVE, COLD, FLAT, MAHALANOBIS, Model, Rules, Work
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
def warmup_rows(model: Model, rules: Rules, features: float) -> float:
    if rules.has_prior:
        return 1.0
    # With no more rows than features, every new row would look like a broken relation.
    wanted = rules.warmup if rules.warmup >= 0 else max(50.0, 2.0 * features + 20.0)
    return max(wanted, features + 2.0 + model.left_out)


@step
def sample_size(model: Model) -> float:
    """The number of equal rows that would tell as much as the weighted ones."""
    k = int(model.heaviest)
    return model.weight[k] * model.weight[k] / model.weight_sq[k]


@step
def centre(model: Model, work: Work) -> None:
    """Set the row's deviation from the mean (0 where it lacks a value) and its scaled form."""
    strange = repeat(0.0)
    for j in range(0, model.width, LANES):
        value, weight = load(work.row, j), load(model.weight, j)
        present, seen = magnitude(value) <= LARGEST, weight > 0.0
        deviation = where(present, (value - load(model.origin, j)) - load(model.mean, j), 0.0)
        # W - sum(w^2) / W is n - 1 when the weights are equal.
        divisor = where(seen, magnitude(weight - load(model.weight_sq, j) / weight), 0.0)
        spread = root(divisor + model.prior_rows)
        store(work.present, j, present)
        store(work.deviation, j, deviation)
        store(work.spread, j, spread)
        store(work.scaled, j, deviation * spread)
        strange += magnitude(present - seen)
    work.complete = not any_of(strange)


@step
def add_row(model: Model, rules: Rules, work: Work, trust: float) -> None:
    """Welford: mean += w e / (W + w) and scatter += vv', with v = e sqrt(w W / (W + w)).

    The deviation e is first multiplied by `trust`. `work.present` is 1 for a value that the row has,
    -1 for one that was filled in, and 0 for one to leave out. Leaves v in `work.update`.
    """
    for j in range(0, model.width, LANES):
        present, old, unit = load(work.present, j), load(model.weight, j), 1.0 + load(model.extra_weight, j)
        observed, added = present > 0.0, where(present, unit, 0.0)
        gain = where(present, unit / (old + unit), 0.0)
        deviation = trust * load(work.deviation, j)
        store(work.update, j, deviation * root(gain * old))
        store(model.mean, j, load(model.mean, j) + gain * deviation)
        store(model.weight, j, old + added)
        store(model.weight_sq, j, load(model.weight_sq, j) + added * added)
        store(model.extra_weight, j, where(present, unit * rules.growth, unit) - 1.0)
        count, absence = load(model.count, j) + observed, load(model.absence, j)
        store(model.count, j, count)
        store(model.absence, j, absence + RECENT * ((count > 0.0) * (1.0 - observed + 1e-100) - absence))
    for j in range(0, model.width, LANES):
        add_outers_to_tile(model.scatter, j, j, 1.0, work.update, 1, model.width)
    if model.width > LANES:
        copy_multiple(
            ahead(work.waiting, int(work.waiting_rows) * model.width), 1.0, work.update, model.width
        )
        work.waiting_rows += 1
        if work.waiting_rows == FIRST_ROWS:
            complete_scatter(model, work)


@routine
def complete_scatter(model: Model, work: Work) -> None:
    """Add the waiting rows to the tiles off the diagonal. Call it before any of those is used.

    One pass for many rows spares most of the memory traffic, and gives the same bits as a pass for each.
    """
    width, count = model.width, int(work.waiting_rows)
    for i in range(LANES, width if count else 0, LANES):
        for j in range(0, i, LANES):
            add_outers_to_tile(model.scatter, i, j, 1.0, work.waiting, count, width)
    work.waiting_rows = 0.0


@step
def _random_sign(seed: int) -> float:
    """Depends on the seed alone, so that a replay draws the same. The mixing is SplitMix64's."""
    bits = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return 1.0 if bits >> np.uint64(63) else -1.0


@step
def fill_gaps(model: Model, work: Work, missing: int) -> None:
    """Give each missing feature a draw from its distribution given the others.

    The expected value alone would shrink variances and inflate correlations. A feature that is absent
    from most rows is left out instead: it would mostly learn from its own draws.
    """
    width, draws = model.width, work.spare
    for turn in range(missing - 1, -1, -1):
        feature = int(work.order[turn])
        draw = _random_sign(int(model.rows) * 4096 + turn) - work.residual[turn]
        for later in range(turn + 1, missing):
            draw -= work.factor[turn * width + int(work.order[later])] * draws[later]
        draws[turn] = draw / work.factor[turn * width + feature]
        if model.absence[feature] < 0.5:
            work.deviation[feature] = draws[turn] / work.spread[feature]
            work.present[feature] = -1.0


@step
def learn(model: Model, rules: Rules, work: Work, trust: float) -> None:
    """Add the measured row to the moments, and bring the inverse up to date."""
    width, k = model.width, int(model.heaviest)
    if not work.complete:
        for j in range(model.size):
            if (work.present[j] != 0) != (model.weight[j] > 0) and model.rows > 1:
                model.even = 0.0
    old, unit = model.weight[k], 1.0 + model.extra_weight[k]
    add_row(model, rules, work, trust)
    stale = model.rows >= model.rebuild_at or work.moved > 0
    if model.warm and not stale:
        if model.even and work.eliminated == 0 and rules.metric == MAHALANOBIS:
            # The update is a multiple of the vector that was just solved for.
            multiple_sq = trust * trust * (unit * old / ((old + unit) * work.spread[k] ** 2))
            leverage = multiple_sq * work.distance_sq
        else:
            multiply(work.solved, model.inverse, work.update, width)
            multiple_sq, leverage = 1.0, dot(work.update, work.solved, width)
        sherman_morrison(model, work.solved, multiple_sq, leverage)
        stale = not 0.0 <= leverage < STRAINING_LEVERAGE
        if rules.has_prior and not stale:  # only classes need it
            model.log_determinant += math.log1p(leverage)
    if stale or (not model.even and _feature_due(model)):
        rebuild(model, rules, work)


@step
def _feature_due(model: Model) -> bool:
    due = repeat(0.0)
    for j in range(0, model.width, LANES):
        due += where(load(model.role, j), 0.0, load(model.count, j) > model.warm_at - 0.5)
    result: bool = any_of(due)
    return result


@routine
def rebuild(model: Model, rules: Rules, work: Work) -> None:
    """Work out from the moments which features count, the inverse, and when to do this again."""
    width, size = model.width, model.size
    complete_scatter(model, work)
    _rescale(model, work)
    features, k = 0.0, 0
    for j in range(size):
        features += model.count[j] > 0
        k = j if model.weight[j] > model.weight[k] else k
    model.heaviest, model.warm_at = k, warmup_rows(model, rules, features)
    if rules.has_prior and features:
        model.prior_rows = features * (features / (features + model.count[k])) ** 2
    model.warm, model.even, model.has_flat, model.review_at = 0.0, 1.0, 0.0, 0.0
    ridge = work.spare
    for j in range(size):
        model.role[j], work.counted[j] = COLD, 0.0
        weight = model.weight[j]
        if weight > 0 and (weight != model.weight[k] or model.weight_sq[j] != model.weight_sq[k]):
            model.even = 0.0
        if model.count[j] >= model.warm_at and weight > 0:
            divisor = abs(weight - model.weight_sq[j] / weight) + model.prior_rows
            ridge[j] = divisor * rules.resolution[j] ** 2 + model.prior_rows * rules.prior[j]
            ridge[j] += model.scatter[j * width + j] * drift_sq(rules, model.average_variance[j])
            varies = model.scatter[j * width + j] + ridge[j] > divisor * noise_sq(model.origin[j])
            model.role[j] = ACTIVE if varies else FLAT
            model.has_flat = model.has_flat or not varies
            model.warm, work.counted[j], work.spread[j] = 1.0, varies, math.sqrt(divisor)
    clear(model.inverse, width * width)
    if not model.warm:
        model.rebuild_at = model.rows + max(1.0, model.warm_at - model.count[k])
        return
    for i in range(size):
        if work.counted[i]:
            for j in range(0, width, LANES):
                store(
                    model.inverse, i * width + j, load(model.scatter, i * width + j) * load(work.counted, j)
                )
            model.inverse[i * width + i] += ridge[i]
    invert(model, work)
    if rules.metric != MAHALANOBIS:
        fit_quadratic_form(model, rules, work)
        model.law_shift, model.law_gain, model.law_dof = work.law_shift, work.law_gain, work.law_dof
    # Rounding errors, the floors and the law of the other metrics all age as the weight grows.
    patience = 0.5 if rules.metric == MAHALANOBIS else 0.125
    model.rebuild_at = model.rows + min(math.ceil(patience * model.weight[k]), LONGEST_BETWEEN_REBUILDS)


@step
def _rescale(model: Model, work: Work) -> None:
    """Bring the next row's weight back to 1, and move the mean into the origin."""
    width, shrink = model.width, work.spare
    for j in range(0, width, LANES):
        unit = 1.0 + load(model.extra_weight, j)
        store(shrink, j, 1.0 / root(unit))
        store(model.weight, j, load(model.weight, j) / unit)
        store(model.weight_sq, j, load(model.weight_sq, j) / (unit * unit))
        store(model.extra_weight, j, repeat(0.0))
        origin, mean = load(model.origin, j), load(model.mean, j)
        moved = origin + mean
        store(model.origin, j, moved)
        store(model.mean, j, mean - (moved - origin))
    for i in range(model.size):
        for j in range(0, width, LANES):
            store(
                model.scatter,
                i * width + j,
                load(model.scatter, i * width + j) * (shrink[i] * load(shrink, j)),
            )
