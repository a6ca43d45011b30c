"""Kernels for the classifier and the whitener: distances, volumes, and the map onto a sphere."""

import math

from numba import types

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import step, unchecked
from streammahal.core.blocks import Vector
from streammahal.core.inverse import eliminate
from streammahal.core.judge import set_level_limits
from streammahal.core.lanes import ahead, start
from streammahal.core.linear import clear, dot
from streammahal.core.measure import measure, own_precision
from streammahal.core.model_state import model_in
from streammahal.core.moments import centre
from streammahal.core.row import LEVEL
from streammahal.core.setup import open_setup, prepare_input, read_row
from streammahal.core.state import MAHALANOBIS, Moments, Rules, Work

DISTANCE_SQ, THRESHOLD_SQ, LOG_DETERMINANT = range(3)


def _compare(
    models: Floats, setups: Floats, width: int, rows: Floats, columns: Ints, numbers: Ints, results: Floats
) -> None:
    """Measure each row against the model with its number, into three columns of `results`."""
    rules, row, work, table = open_setup(setups, 0, width, len(columns))
    prepare_input(rows, columns, work)
    for i in range(len(rows)):
        model = model_in(models, numbers[i], width, len(columns))
        read_row(rows, i, work, work.row)
        measure(model.moments, rules, work)
        set_level_limits(model, rules, row, work, table)
        results[i, DISTANCE_SQ], results[i, THRESHOLD_SQ] = work.distance_sq, row.threshold_sq[LEVEL]
        results[i, LOG_DETERMINANT] = _log_determinant(model.moments, rules, work)


@step
def _log_determinant(moments: Moments, rules: Rules, work: Work) -> float:
    """Of the metric's covariance over the features in the measured row's distance."""
    if not moments.warm:
        return 0.0
    result = 0.0
    if rules.metric == MAHALANOBIS:
        # det C_oo = det C * det P_mm, and the eliminated features' pivots give the second factor.
        result = moments.log_determinant
        for turn in range(work.eliminated):
            result += 2.0 * math.log(work.factor[turn * moments.width + work.order[turn]])
    for j in range(moments.size):
        if work.counted[j]:
            precision = 1.0 if rules.metric == MAHALANOBIS else own_precision(moments, rules, work, j)
            result -= math.log(precision * work.spread[j] ** 2)
    return result


def _whiten(
    models: Floats, setups: Floats, width: int, rows: Floats, columns: Ints, matrix: Floats, whitened: Floats
) -> None:
    """z = W (x - mean), NaN where x has no value. `matrix`, width by width, is left with the last row's W."""
    size = len(columns)
    rules, _, work, _ = open_setup(setups, 0, width, size)
    moments = model_in(models, 0, width, size).moments
    prepare_input(rows, columns, work)
    for i in range(len(rows)):
        read_row(rows, i, work, work.row)
        centre(moments, work)
        has_other_gaps = i == 0
        for j in range(size if i else 0):
            has_other_gaps |= (work.present[j] > 0) == math.isnan(whitened[i - 1, j])
        if has_other_gaps:
            _set_whitening_matrix(moments, rules, work, start(matrix))
            centre(moments, work)  # measuring has filled the gaps
        for j in range(size):
            whitened[i, j] = (
                dot(ahead(start(matrix), j * width), work.deviation, width)
                if work.present[j] > 0
                else math.nan
            )


@step
def _set_whitening_matrix(moments: Moments, rules: Rules, work: Work, matrix: Vector) -> None:
    """The Cholesky factor of the inverse covariance, of the features that the row has."""
    width = moments.width
    clear(matrix, width * width)
    measure(moments, rules, work)
    for j in range(moments.size if moments.warm else 0):
        if work.counted[j]:
            eliminate(moments, work, j)
            for k in range(j, moments.size):
                matrix[j * width + k] = work.factor[(work.eliminated - 1) * width + k] * work.spread[k]


_MATRIX, _INDICES = types.float64[:, ::1], types.int64[::1]
_INPUT = _MATRIX, _MATRIX, types.int64, types.Array(types.float64, 2, "A", readonly=True), _INDICES
compiled_compare = unchecked(_compare, *_INPUT, _INDICES, _MATRIX)
compiled_whiten = unchecked(_whiten, *_INPUT, _MATRIX, _MATRIX)
