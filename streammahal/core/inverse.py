"""The inverse of the scatter: a cache, kept by rank-one updates and rebuilt from the moments."""

import math

from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Vector
from streammahal.core.lanes import ahead
from streammahal.core.linear import add_multiple, add_outer, clear, copy_column, copy_multiple
from streammahal.core.state import ACTIVE, Moments, Work

COLLINEAR = 1e-9
"""A feature is determined by the others if they leave less than this share of its variance."""


@step
def sherman_morrison(moments: Moments, solved: Vector, multiple_sq: float, leverage: float) -> None:
    """(A + vv')^-1 = A^-1 - uu' / (1 + v'u).

    Here u = A^-1 v is a multiple of `solved`, and v'u is the `leverage`.
    """
    add_outer(moments.inverse, -multiple_sq / (1.0 + leverage), solved, moments.width)


@routine
def invert(moments: Moments, work: Work) -> None:
    """Invert `moments.inverse` in place over the active features, by the sweep operator.

    Its pivots are Cholesky's. One that is too small to trust is raised to a floor and left out of the
    rank, so a row that keeps an exact relation adds nothing and a row that breaks it is far away.
    """
    width, matrix, column, floor = moments.width, moments.inverse, work.update, work.spare
    for k in range(moments.size):
        floor[k] = COLLINEAR * matrix[k * width + k]
    moments.rank, moments.deficiency, moments.log_determinant = 0, 0, 0.0
    for k in range(moments.size):
        if moments.role[k] != ACTIVE:
            continue
        copy_column(column, matrix, k, width)
        pivot = max(column[k], floor[k])
        moments.rank += pivot > floor[k]
        moments.deficiency += pivot == floor[k]
        moments.log_determinant += math.log(pivot)
        add_outer(matrix, -1.0 / pivot, column, width)
        for i in range(moments.size):
            matrix[i * width + k] = matrix[k * width + i] = column[i] / pivot
        matrix[k * width + k] = -1.0 / pivot
    copy_multiple(matrix, -1.0, matrix, width * width)
    clear(floor, width)


@step
def eliminate(moments: Moments, work: Work, feature: int) -> bool:
    """Take a feature out of the row's distance, leaving the marginal of the rest.

    The marginal's inverse is the Schur complement P - ll', where l is the feature's Cholesky column.
    Returns whether a degree of freedom goes with it.
    """
    width, turn = moments.width, work.eliminated
    column = ahead(work.factor, turn * width)
    copy_column(column, moments.inverse, feature, width)
    whole = column[feature]
    for k in range(turn):
        add_multiple(column, -work.factor[k * width + feature], ahead(work.factor, k * width), width)
    pivot = max(column[feature], 1e-15 * whole)
    shrink = 1.0 / math.sqrt(pivot)
    copy_multiple(column, shrink, column, width)
    column[feature] = pivot * shrink
    work.order[turn] = feature
    work.residual[turn] = work.solved[feature] * shrink
    add_multiple(work.solved, -work.residual[turn], column, width)
    work.counted[feature] = 0.0
    work.eliminated += 1
    return pivot * moments.scatter[feature * (width + 1)] < 1e-3 / COLLINEAR or moments.deficiency == 0


@step
def solve_eliminated(work: Work, first: int, offsets: Vector) -> None:
    """Turn `offsets` from the residuals of the features eliminated since turn `first` into their scaled
    deviations from what the remaining features predict. It goes by turn, and is a back-substitution.
    """
    width = work.width
    for turn in range(work.eliminated - 1, first - 1, -1):
        for later in range(turn + 1, work.eliminated):
            offsets[turn] -= work.factor[turn * width + work.order[later]] * offsets[later]
        offsets[turn] /= work.factor[turn * width + work.order[turn]]
