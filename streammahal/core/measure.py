"""A row's distance from a model, and what each feature adds to it."""

from streammahal.core.blocks import Vector
from streammahal.core.inverse import eliminate
from streammahal.core.jit import routine, step
from streammahal.core.lanes import LANES, ahead, any_of, load, repeat, store, total, where
from streammahal.core.linear import dot, entry, multiply
from streammahal.core.moments import centre, complete_scatter, fill_gaps, noise_sq
from streammahal.core.state import ACTIVE, EUCLIDEAN, FLAT, MAHALANOBIS, Model, Rules, Work
from streammahal.core.threshold import fit_quadratic_form

FARTHEST = 1e300


@step
def measure(model: Model, rules: Rules, work: Work) -> None:
    """Set `work.distance_sq` and its law, on the marginal of the warm features that the row has."""
    width = model.width
    centre(model, work)
    work.eliminated = work.moved = work.distance_sq = work.dof = 0.0
    if not model.warm:
        return
    for j in range(0, width, LANES):
        store(work.counted, j, load(model.role, j) > 0.0)
    if model.has_flat:
        work.moved = _count_moved(model, work)
    multiply(work.solved, model.inverse, work.scaled, width)
    work.dof = model.rank
    if not work.complete:
        _leave_out_missing(model, rules, work)
    if rules.metric == MAHALANOBIS:
        work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, work.dof + work.moved
    else:
        _use_diagonal(model, rules, work)
    work.distance_sq = _sum_up(model, rules, work)


@step
def _count_moved(model: Model, work: Work) -> float:
    moved = repeat(0.0)
    for j in range(0, model.width, LANES):
        deviation, noise = load(work.deviation, j), noise_sq(load(model.origin, j))
        moved += where(load(model.role, j) <= FLAT, deviation * deviation > 100.0 * noise, 0.0)
    return total(moved) if any_of(moved) else 0.0


@routine
def _leave_out_missing(model: Model, rules: Rules, work: Work) -> None:
    spare = model.deficiency
    for j in range(model.size):
        if model.role[j] == ACTIVE and not work.present[j]:
            if eliminate(model, work, j) or spare == 0:
                work.dof -= 1
            else:
                spare -= 1
    fill_gaps(model, work, int(work.eliminated))


@routine
def _use_diagonal(model: Model, rules: Rules, work: Work) -> None:
    if work.eliminated:
        complete_scatter(model, work)
        fit_quadratic_form(model, rules, work)
    else:
        work.law_shift, work.law_gain, work.law_dof = model.law_shift, model.law_gain, model.law_dof
    for j in range(model.size):
        work.solved[j] = work.scaled[j] * own_precision(model, rules, work, j) if work.counted[j] else 0.0


@step
def own_precision(model: Model, rules: Rules, work: Work, j: int) -> float:
    """Entry (j, j) of the matrix that gave `work.solved`."""
    width = model.width
    if rules.metric == EUCLIDEAN:
        return 1.0 / work.spread[j] ** 2
    if rules.metric != MAHALANOBIS:
        ridge = (work.spread[j] * rules.resolution[j]) ** 2 + model.prior_rows * rules.prior[j]
        return 1.0 / (model.scatter[j * width + j] + ridge)
    precision = whole = model.inverse[j * width + j]
    for k in range(int(work.eliminated)):
        precision -= work.factor[k * width + j] ** 2
    return max(precision, 1e-15 * whole)


@step
def _flat_term(model: Model, rules: Rules, work: Work, j: int) -> float:
    """What a feature that never varied adds by moving.

    It has no unit of its own, so it gets the distance that it would have in a sample that included it.
    """
    size_sq = work.deviation[j] ** 2
    if model.role[j] != FLAT or size_sq <= 100.0 * noise_sq(model.origin[j]):
        return 0.0
    return size_sq if rules.metric == EUCLIDEAN else model.count[j]


@step
def _sum_up(model: Model, rules: Rules, work: Work) -> float:
    distance_sq = max(dot(work.scaled, work.solved, model.width), 0.0)
    if work.moved:
        for j in range(model.size):
            distance_sq += _flat_term(model, rules, work, j)
    return distance_sq if distance_sq < FARTHEST else FARTHEST


@routine
def drop_harmless(model: Model, rules: Rules, work: Work) -> float:
    """The distance without the one-sided features that lie on their harmless side of what is expected."""
    harmless, dropped = 0.0, True
    while dropped:
        dropped = False
        for j in range(model.size):
            if work.counted[j] and rules.direction[j] * work.solved[j] < 0:
                dropped = True
                if rules.metric == MAHALANOBIS:
                    eliminate(model, work, j)
                work.counted[j] = work.scaled[j] = 0.0
    for j in range(model.size):
        if rules.direction[j] * work.deviation[j] < 0:
            harmless += _flat_term(model, rules, work, j)
    return max(_sum_up(model, rules, work) - harmless, 0.0)


@routine
def explain(model: Model, rules: Rules, work: Work, causes: Vector, shifted: bool) -> None:
    """Write each feature's value, its value expected given the others and its share; then the leading pair.

    With u = P e, feature j lies u_j / P_jj from what the others predict, and the squared distance would
    fall by u_j^2 / P_jj without it. Shares are those falls, scaled to sum to 1. When the moving
    averages are what is `shifted`, the shares are theirs, and what is expected is what each was taken from.
    """
    width, size, whole = model.width, model.size, 0.0
    for j in range(size):
        observed = expected = share = float("nan")
        if model.role[j] and work.present[j] > 0:
            observed, surprise, share = work.row[j], work.deviation[j], 0.0
            if work.counted[j] and (work.surprised[j] or not shifted):
                scaled_surprise = work.solved[j] / own_precision(model, rules, work, j)
                surprise, share = scaled_surprise / work.spread[j], scaled_surprise * work.solved[j]
            elif rules.direction[j] * surprise >= 0:
                share = _flat_term(model, rules, work, j)
            if shifted:
                share = work.shifted[j]
            expected = model.origin[j] + model.mean[j] + (work.deviation[j] - surprise)
            whole += share
        causes[j], causes[width + j], causes[2 * width + j] = observed, expected, share
    if whole > 0:
        for j in range(size):
            causes[2 * width + j] /= whole
    _describe_pair(model, rules, work, ahead(causes, 2 * width), ahead(causes, 3 * width))


@step
def _describe_pair(model: Model, rules: Rules, work: Work, shares: Vector, pair: Vector) -> None:
    """The two leading features: their numbers, means, and the metric's 2 x 2 covariance."""
    complete_scatter(model, work)
    first = second = -1
    for j in range(model.size):
        if shares[j] >= 0 and (first < 0 or shares[j] > shares[first]):
            first, second = j, first
        elif shares[j] >= 0 and (second < 0 or shares[j] > shares[second]):
            second = j
    for k in range(2):
        j = second if k else first
        pair[k], pair[2 + k], pair[4 + 3 * k] = j, float("nan"), float("nan")
        if j >= 0:
            variance = model.scatter[j * model.width + j] / work.spread[j] ** 2 + rules.resolution[j] ** 2
            if model.role[j] == FLAT:
                variance = work.deviation[j] ** 2 / model.count[j]
            pair[2 + k] = model.origin[j] + model.mean[j]
            pair[4 + 3 * k] = 1.0 if rules.metric == EUCLIDEAN else variance
    pair[5] = pair[6] = 0.0
    if second >= 0 and rules.metric == MAHALANOBIS:
        pair[5] = pair[6] = (
            entry(model.scatter, first, second, model.width) / work.spread[first] / work.spread[second]
        )
