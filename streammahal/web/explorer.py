"""Classes of points in a plane: what the distance patterns are drawn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streammahal.arrays import Floats
from streammahal.core.limits import LARGEST
from streammahal.errors import InputError
from streammahal.estimators.classifier import NearestCentreClassifier

MOST_CLASSES = 10  # as many as colours tell apart
_MOST_POINTS = 2000
_MOST_STRETCH = 5  # of one axis's range over the other's, for both to share a scale

_EXAMPLE = {
    "A": ((0.0, 0.0), ((11.4278, 6.73963), (6.73963, 4.91336))),
    "B": ((12.0, -4.0), ((7.163, -33.9277), (-33.9277, 228.504))),
}


@dataclass(frozen=True)
class Class:
    name: str
    centre: Floats
    covariance: Floats
    points: Floats
    """An even sample, if there are many."""


@dataclass(frozen=True)
class Plane:
    features: tuple[str, str]
    classes: list[Class]
    rows: int
    limits: Floats
    """The lowest and highest value to show, for each feature."""
    to_scale: bool
    """Whether a unit is as long on one axis as on the other, so that circles look round."""
    point: Floats


def example_plane() -> Plane:
    """Two classes that each metric divides differently."""
    random = np.random.default_rng(0)
    points = [random.multivariate_normal(*shape, size=300) for shape in _EXAMPLE.values()]
    return plane_of(np.concatenate(points), np.repeat(list(_EXAMPLE), 300))


def plane_of(X: ArrayLike, y: ArrayLike | None = None, features: Sequence[str] = ("x", "y")) -> Plane:
    """Learn each class's centre and covariance, from the rows that have both values."""
    values = np.asarray(X, np.float64)
    if values.ndim != 2 or values.shape[1] != 2 or len(features) != 2:
        raise InputError(f"X must have two columns, with two names; its shape is {values.shape}.")
    labels = np.full(len(values), "all rows") if y is None else np.asarray(y)
    if labels.shape != (len(values),):
        raise InputError(f"y must have one label for each of the {len(values):,} rows.")
    complete = (np.abs(values) <= LARGEST).all(axis=1)
    values = values[complete]
    names, codes = np.unique(labels[complete].astype(str), return_inverse=True)
    if not 1 <= len(names) <= MOST_CLASSES:
        found = f"There are {len(names):,} classes" if len(names) else "No row has both values"
        raise InputError(f"{found}; from 1 to {MOST_CLASSES} classes can be drawn.")
    for feature, span in zip(features, np.ptp(values, axis=0), strict=True):
        if not span:
            raise InputError(
                f"{feature!r} never varies, so there is no plane to draw. Choose another feature."
            )

    classifier = NearestCentreClassifier()
    classifier.learn_many(values, codes)
    centres, covariances = classifier.centres, classifier.covariances
    classes = [
        Class(str(name), centres[code], covariances[code], _sample(values[codes == code], len(names)))
        for code, name in enumerate(names)
    ]
    for each in classes:
        (xx, xy), (_, yy) = each.covariance
        if not (xx > 0 and yy > xy / xx * xy):
            raise InputError(f"The rows of {each.name!r} lie on a line, so there is no ellipse to draw.")
    limits, to_scale = _limits(np.concatenate([each.points for each in classes]))
    return Plane((features[0], features[1]), classes, len(values), limits, to_scale, _point(classes, limits))


def _sample(points: Floats, classes: int) -> Floats:
    return points[:: math.ceil(len(points) * classes / _MOST_POINTS)]


def _limits(points: Floats) -> tuple[Floats, bool]:
    low, high = points.min(axis=0), points.max(axis=0)
    middle, span = (low + high) / 2, np.where(high > low, high - low, 1.0)
    to_scale = bool(span.max() <= _MOST_STRETCH * span.min())
    reach = 0.56 * (span.max() if to_scale else span)
    return np.column_stack([middle - reach, middle + reach]), to_scale


def _point(classes: list[Class], limits: Floats) -> Floats:
    """A place to start: two deviations out along the first class's longest axis, in round numbers."""
    variances, axes = np.linalg.eigh(classes[0].covariance)
    place = classes[0].centre + 2 * np.sqrt(variances[-1]) * axes[:, -1] * np.copysign(1, axes[0, -1])
    decimals = 2 - np.floor(np.log10(np.ptp(limits, axis=1))).astype(int)
    margin = 0.1 * np.ptp(limits, axis=1)
    return np.array(list(map(round, np.clip(place, limits[:, 0] + margin, limits[:, 1] - margin), decimals)))
