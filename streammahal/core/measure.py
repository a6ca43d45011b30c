"""A row's distance from the moments."""

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Vector
from streammahal.core.inverse import eliminate
from streammahal.core.lanes import LANES, any_of, load, repeat, store, total, where
from streammahal.core.linear import copy_diagonal, dot, multiply
from streammahal.core.moments import centre, complete_scatter, fill_gaps, noise_sq
from streammahal.core.state import ACTIVE, EUCLIDEAN, FLAT, MAHALANOBIS, Moments, Rules, Work
from streammahal.core.threshold import fit_quadratic_form

FARTHEST = 1e300


@step
def measure(moments: Moments, rules: Rules, work: Work) -> None:
    """Set `work.distance_sq` and its law, on the marginal of the warm features that the row has."""
    width = moments.width
    centre(moments, work)
    work.eliminated, work.moved, work.dof, work.distance_sq = 0, 0, 0, 0.0
    if not moments.warm:
        work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, 1.0
        return
    for j in range(0, width, LANES):
        store(work.counted, j, load(moments.role, j) > 0.0)
    if moments.has_flat:
        work.moved = _count_moved(moments, work)
    multiply(work.solved, moments.inverse, work.scaled, width)
    work.dof = moments.rank
    if not work.complete:
        _leave_out_missing(moments, rules, work)
    if rules.metric == MAHALANOBIS:
        work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, work.dof + work.moved
    else:
        _use_diagonal(moments, rules, work)
    work.distance_sq = sum_up(moments, rules, work)


@step
def _count_moved(moments: Moments, work: Work) -> int:
    moved = repeat(0.0)
    for j in range(0, moments.width, LANES):
        deviation, noise = load(work.deviation, j), noise_sq(load(moments.origin, j))
        moved += where(load(moments.role, j) <= FLAT, deviation * deviation > 100.0 * noise, 0.0)
    return int(total(moved)) if any_of(moved) else 0


@routine
def _leave_out_missing(moments: Moments, rules: Rules, work: Work) -> None:
    spare = moments.deficiency
    for j in range(moments.size):
        if moments.role[j] == ACTIVE and not work.present[j]:
            if eliminate(moments, work, j) or spare == 0:
                work.dof -= 1
            else:
                spare -= 1
    fill_gaps(moments, work)


@routine
def _use_diagonal(moments: Moments, rules: Rules, work: Work) -> None:
    if work.eliminated:
        complete_scatter(moments, work)
        fit_quadratic_form(moments, rules, work)
    else:
        work.law_shift, work.law_gain, work.law_dof = moments.law_shift, moments.law_gain, moments.law_dof
    for j in range(moments.size):
        work.solved[j] = work.scaled[j] * own_precision(moments, rules, work, j) if work.counted[j] else 0.0


@step
def own_precision(moments: Moments, rules: Rules, work: Work, j: int) -> float:
    """Entry (j, j) of the matrix that gave `work.solved`."""
    width = moments.width
    if rules.metric == EUCLIDEAN:
        return 1.0 / work.spread[j] ** 2
    if rules.metric != MAHALANOBIS:
        ridge = (work.spread[j] * rules.resolution[j]) ** 2 + moments.prior_rows * rules.prior[j]
        return 1.0 / (moments.scatter[j * width + j] + ridge)
    precision = whole = moments.inverse[j * width + j]
    for k in range(work.eliminated):
        precision -= work.factor[k * width + j] ** 2
    return max(precision, 1e-15 * whole)


@step
def own_precisions(moments: Moments, rules: Rules, work: Work, precisions: Vector) -> None:
    copy_diagonal(precisions, moments.inverse, moments.width)
    for j in range(moments.size if work.eliminated or rules.metric != MAHALANOBIS else 0):
        precisions[j] = own_precision(moments, rules, work, j)


@step
def flat_term(moments: Moments, rules: Rules, work: Work, j: int) -> float:
    """What a feature that never varied adds by moving.

    It has no unit of its own, so it gets the distance that it would have in a sample that included it.
    """
    size_sq = work.deviation[j] ** 2
    if moments.role[j] != FLAT or size_sq <= 100.0 * noise_sq(moments.origin[j]):
        return 0.0
    return size_sq if rules.metric == EUCLIDEAN else moments.count[j]


@step
def sum_up(moments: Moments, rules: Rules, work: Work) -> float:
    distance_sq = max(dot(work.scaled, work.solved, moments.width), 0.0)
    if work.moved:
        for j in range(moments.size):
            distance_sq += flat_term(moments, rules, work, j)
    return distance_sq if distance_sq < FARTHEST else FARTHEST
