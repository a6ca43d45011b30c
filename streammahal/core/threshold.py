"""The distance beyond which a row is flagged, and the p-value that agrees with it.

Every law here is shift + gain * T(dof, sample). T is the squared Mahalanobis distance of a new Gaussian
row from `sample` earlier ones: a scaled F, and chi-square when the sample is infinite.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from streammahal.arrays import Floats
from streammahal.compiling.jit import routine, step
from streammahal.core.blocks import Vector
from streammahal.core.lanes import Lanes, ahead, load, store
from streammahal.core.linear import clear, dot, entry, multiply
from streammahal.core.state import STANDARDIZED, Moments, Rules, Work

# An entry of the table has the quantiles at alpha and at these tail probabilities. What is learned goes by
# the guard, so it does not depend on alpha.
GUARD_ALPHA = 0.001
TAILS = (GUARD_ALPHA, 0.1)
ALPHA, GUARD, Q90 = range(3)
ENTRY = 3
# A row of the table is one number of degrees of freedom. Its entries are for dof * F(dof, v): first with
# 1/v from 0 to 1/EXACT in equal steps, where it is nearly straight, then with v down to 1.
EXACT = 32
COLUMNS = 2 * EXACT
MINOR_TESTS = 30
"""A test of single features has this many times less of alpha than the test of the whole row."""


def _upper_quantile(tail: Any, dof: Any, spare_rows: Any) -> Any:
    """The quantile of dof * F(dof, spare_rows) with `tail` above it."""
    with np.errstate(all="ignore"):
        beta = special.betaincinv(spare_rows / 2, dof / 2, tail)
        small = np.fmin(spare_rows * (1 - beta) / beta, 1e200)
    return np.where(np.isinf(spare_rows), special.chdtri(dof, tail), small)


@lru_cache(maxsize=32)
def quantile_table(alpha: float, width: int) -> Floats:
    spare_rows = np.r_[np.inf, EXACT**2 / np.arange(1, EXACT + 1), np.arange(EXACT - 1, 0, -1)]
    dof = np.arange(1, width + 2)
    whole_rows = _upper_quantile(np.r_[alpha, TAILS], dof[:, None, None], spare_rows[:, None])
    tries = MINOR_TESTS * np.arange(1, 2 * width + 1)
    single_features = special.chdtri(1, np.r_[alpha, GUARD_ALPHA] / tries[:, None])
    return np.concatenate([whole_rows.ravel(), single_features.ravel()])


@step
def single_limit(table: Vector, width: int, tries: int, tail: int) -> float:
    """The limit, at ALPHA or GUARD, for the largest of this many squared z's, up to two for each feature."""
    return table[(width + 1) * COLUMNS * ENTRY + 2 * (tries - 1) + tail]


@step
def set_limits(work: Work, table: Vector, sample: float) -> None:
    """The quantiles of the row's law, for a model of `sample` rows."""
    dof = work.law_dof if work.law_dof > 1 else 1.0
    spare_rows = sample - dof if sample - dof > 1 else 1.0
    place = EXACT**2 / spare_rows if spare_rows >= EXACT else COLUMNS - spare_rows
    row, column = min(int(dof), work.width), min(int(place), COLUMNS - 2)
    at, across = ((row - 1) * COLUMNS + column) * ENTRY, place - column
    limits = _between(table, at, across)
    if dof > row:
        limits += (dof - row) * (_between(table, at + COLUMNS * ENTRY, across) - limits)
    scale = 1.0 if sample == math.inf else max((sample - 1.0 / sample) / spare_rows, 1.0)
    store(work.limits, 0, work.law_shift + work.law_gain * scale * limits)


@step
def _between(table: Vector, at: int, across: float) -> Lanes:
    return load(table, at) + across * (load(table, at + ENTRY) - load(table, at))


@routine
def fit_quadratic_form(moments: Moments, rules: Rules, work: Work) -> None:
    """The law of a standardized or Euclidean distance over `work.counted`.

    It is a sum of chi-squares weighted by the eigenvalues of the correlation or covariance matrix A.
    Pearson's approximation matches its first three cumulants, which need only tr A, tr A^2 and tr A^3.
    """
    width, scale, matrix = moments.width, work.spare, work.factor
    clear(scale, width)
    first = second = third = 0.0
    for i in range(moments.size):
        scatter = moments.scatter[i * width + i]
        if work.counted[i] and scatter > 0:
            variance = scatter / work.spread[i] ** 2
            unit = variance + rules.resolution[i] ** 2 if rules.metric == STANDARDIZED else 1.0
            scale[i] = 1.0 / (work.spread[i] * math.sqrt(unit))
            first += variance / unit
    work.law_shift, work.law_gain, work.law_dof = 0.0, 1.0, 1.0
    if first == 0:
        return
    clear(matrix, width * width)
    for i in range(moments.size):
        for j in range(moments.size):
            matrix[i * width + j] = entry(moments.scatter, i, j, width) * scale[i] * scale[j] / first
    for i in range(moments.size):
        row = ahead(matrix, i * width)
        multiply(work.update, matrix, row, width)
        second += work.update[i]
        third += dot(work.update, row, width)
    work.law_shift = first * max(1.0 - second**2 / third, 0.0)
    work.law_gain = first * third / second
    work.law_dof = min(second**3 / third**2, moments.size)


def p_values(verdicts: Any, alpha: float | Floats) -> Floats:
    """Each row's law, stretched so that its threshold has probability alpha above it.

    The largest of several tries gets Bonferroni's bound.
    """
    dof, shift = np.maximum(verdicts["dof"].astype(float), 1.0), verdicts["shift"].astype(float)
    spare_rows = np.maximum(verdicts["sample"] - dof, 1.0)
    # A quantile costs ten times a tail probability, so laws that hardly differ share one.
    spare_rows[spare_rows > 4000] = np.inf
    spare_rows = np.where(spare_rows < 256, spare_rows, np.round(spare_rows / 16) * 16)
    tries = np.maximum(verdicts["tries"], 1.0)
    law = np.c_[alpha / tries, dof, spare_rows]
    changes = np.r_[True, (law[1:] != law[:-1]).any(axis=1)][: len(law)]
    laws, index = np.unique(law[changes], axis=0, return_inverse=True)
    limit = _upper_quantile(*laws.T)[index][np.cumsum(changes) - 1]
    with np.errstate(all="ignore"):
        ratio = verdicts["distance_sq"] / verdicts["threshold_sq"]
        value = limit * np.maximum(ratio - shift, 0.0) / (1.0 - shift)
    large = np.isinf(spare_rows)
    p = np.empty(len(verdicts))
    p[large] = special.chdtrc(dof[large], value[large])
    p[~large] = special.fdtrc(dof[~large], spare_rows[~large], value[~large] / dof[~large])
    p = np.minimum(p * tries, 1.0)
    # Rounding must not put a row on the other side of alpha than its flag.
    return np.asarray(
        np.where(verdicts["is_outlier"], np.minimum(p, np.nextafter(alpha, 0)), np.maximum(p, alpha))
    )
