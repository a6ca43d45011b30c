"""The three distances, for a covariance that is already known."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streammahal import defaults
from streammahal.arrays import Floats
from streammahal.defaults import Metric
from streammahal.errors import InputError
from streammahal.estimators.rules import check

ROUNDING = 1e-8


def distance(
    x: ArrayLike, y: ArrayLike, covariance: ArrayLike | None = None, metric: Metric = defaults.METRIC
) -> Any:
    """The distance between x and y: sqrt((x - y)' A^-1 (x - y)).

    A is the covariance for "mahalanobis", its diagonal for "standardized" and the identity for
    "euclidean", which needs no covariance. Each of x and y is a point or rows of points. Two points give
    a float, and anything else an array.

    Examples
    --------
    >>> round(distance([-1, 7], [0, 5], [[1, 0.89], [0.89, 1]]), 4)
    6.4167
    >>> distance([[3, 4], [6, 8]], [0, 0], metric="euclidean")
    array([ 5., 10.])
    """
    check({"metric": metric})
    a, b = _numbers("x", x), _numbers("y", y)
    if not (a.ndim in (1, 2) and b.ndim in (1, 2) and a.shape[-1] == b.shape[-1] > 0) or (
        a.ndim == b.ndim == 2 and len(a) != len(b) and 1 not in (len(a), len(b))
    ):
        raise InputError(
            f"x and y must be points, or rows of points, of one size. Shapes: {a.shape} and {b.shape}."
        )
    gap = a - b
    if covariance is not None:
        sd, correlation = _split(_numbers("covariance", covariance), gap.shape[-1])
    elif metric != "euclidean":
        raise InputError(f"The {metric} distance needs a covariance.")
    if metric != "euclidean":
        if not sd.all():
            raise InputError(f"The covariance is singular: feature {sd.argmin()} has no variance.")
        gap /= sd
    if metric == "mahalanobis":
        variances, axes = np.linalg.eigh(correlation)
        if variances[0] <= len(sd) * np.finfo(float).eps * variances[-1]:
            raise InputError(
                "The covariance is singular: a feature is a combination of the others. Leave it out."
            )
        gap = gap @ (axes / np.sqrt(variances))
    result = np.sqrt(np.einsum("...i,...i", gap, gap))
    return result if result.ndim else float(result)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _split(covariance: Floats, size: int) -> tuple[Floats, Floats]:
    """Standard deviations and correlations, so that the checks do not depend on units."""
    if covariance.shape != (size, size):
        raise InputError(
            f"The covariance must have shape ({size}, {size}) for these points, not {covariance.shape}."
        )
    if not np.isfinite(covariance).all():
        raise InputError("The covariance holds NaN or infinity.")
    if (covariance.diagonal() < 0).any():
        raise InputError("The matrix is not a covariance: a variance on its diagonal is negative.")
    sd = np.sqrt(covariance.diagonal())
    unit = np.where(sd > 0, sd, 1.0)
    correlation = covariance / unit / unit[:, None]
    if not np.allclose(correlation, correlation.T, rtol=0, atol=100 * ROUNDING):
        raise InputError("The matrix is not a covariance: it is not symmetric.")
    if np.linalg.eigvalsh(correlation)[0] < -ROUNDING:
        raise InputError("The matrix is not a covariance: it is not positive semi-definite.")
    return sd, correlation
