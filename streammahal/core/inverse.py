"""The inverse of the scatter: a cache, kept by rank-one updates and rebuilt from the moments."""

import math

from streammahal.core.blocks import Vector
from streammahal.core.jit import routine, step
from streammahal.core.lanes import ahead
from streammahal.core.linear import add_multiple, add_outer, clear, copy_column, copy_multiple
from streammahal.core.state import ACTIVE, Model, Work

COLLINEAR = 1e-9
"""A feature is determined by the others if they leave less than this share of its variance."""


@step
def sherman_morrison(model: Model, solved: Vector, multiple_sq: float, leverage: float) -> None:
    """(A + vv')^-1 = A^-1 - uu' / (1 + v'u).

    Here u = A^-1 v is a multiple of `solved`, and v'u is the `leverage`.
    """
    add_outer(model.inverse, -multiple_sq / (1.0 + leverage), solved, model.width)


@routine
def invert(model: Model, work: Work) -> None:
    """Invert `model.inverse` in place over the active features, by the sweep operator.

    Its pivots are Cholesky's. One that is too small to trust is raised to a floor and left out of the
    rank, so a row that keeps an exact relation adds nothing and a row that breaks it is far away.
    """
    width, matrix, column, floor = model.width, model.inverse, work.update, work.spare
    for k in range(model.size):
        floor[k] = COLLINEAR * matrix[k * width + k]
    model.rank = model.deficiency = model.log_determinant = 0.0
    for k in range(model.size):
        if model.role[k] != ACTIVE:
            continue
        copy_column(column, matrix, k, width)
        pivot = max(column[k], floor[k])
        model.rank += pivot > floor[k]
        model.deficiency += pivot == floor[k]
        model.log_determinant += math.log(pivot)
        add_outer(matrix, -1.0 / pivot, column, width)
        for i in range(model.size):
            matrix[i * width + k] = matrix[k * width + i] = column[i] / pivot
        matrix[k * width + k] = -1.0 / pivot
    copy_multiple(matrix, -1.0, matrix, width * width)
    clear(floor, width)


@step
def eliminate(model: Model, work: Work, feature: int) -> bool:
    """Take a feature out of the row's distance, leaving the marginal of the rest.

    The marginal's inverse is the Schur complement P - ll', where l is the feature's Cholesky column.
    Returns whether a degree of freedom goes with it.
    """
    width, turn = model.width, int(work.eliminated)
    column = ahead(work.factor, turn * width)
    copy_column(column, model.inverse, feature, width)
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
    return pivot * model.scatter[feature * (width + 1)] < 1e-3 / COLLINEAR or model.deficiency == 0
