"""A model's moments as ordinary arrays, and the exact merge of two."""

from collections.abc import Mapping

import numpy as np

from streammahal.arrays import Floats

Arrays = Mapping[str, Floats]
"""Fields of models, as `Bank.arrays` gives them: the first axis is the model."""


def mean(models: Arrays) -> Floats:
    return np.where(models["weight"] > 0, models["origin"] + models["mean"], np.nan)


def covariance(models: Arrays, prior: Floats | float = 0.0) -> Floats:
    imagined: Floats = models["prior_rows"][:, None, None] * np.eye(models["mean"].shape[1]) * prior
    with np.errstate(all="ignore"):
        return (_mirrored(models["scatter"]) + imagined) / _outer(_spread(models))


def precision(models: Arrays) -> Floats:
    return _mirrored(models["inverse"]) * _outer(np.nan_to_num(_spread(models)))


def pooled_variances(models: Arrays) -> Floats:
    """Each feature's variance within models, with one imagined row of its variance between them.

    That row gives a feature its unit while no model has two different values of it. 0 means it has none.
    """
    models = _with_unit_weight(models)
    weight, means = models["weight"], np.nan_to_num(mean(models))
    share = weight / np.maximum(weight.sum(axis=0), 1e-300)
    centre = (share * means).sum(axis=0)
    between = (share * (means - centre) ** 2).sum(axis=0)
    within = np.einsum("mjj->j", models["scatter"])
    pooled = (within + between) / (np.maximum(weight - 1, 0).sum(axis=0) + 1)
    return np.where(pooled > 1e-30 * centre**2, pooled, 0.0)


def warmup_progress(models: Arrays) -> Floats:
    progress = models["count"].max(axis=1, initial=0) / np.maximum(models["warm_at"], 1)
    return np.where(models["warm"], 1.0, np.minimum(progress, 0.99))


def merge(a: Arrays, b: Arrays) -> dict[str, Floats]:
    """Chan's formula: the scatters add, with one more rank-one term for the gap between the means.

    What is not a moment comes from whichever model has seen more rows.
    """
    first = a["rows"] >= b["rows"]
    merged = {name: np.where(first.reshape(-1, *[1] * (a[name].ndim - 1)), a[name], b[name]) for name in a}
    a, b = _with_unit_weight(a), _with_unit_weight(b)
    weight = a["weight"] + b["weight"]
    share = b["weight"] / np.where(weight > 0, weight, 1.0)
    origin = np.where(a["weight"] > 0, a["origin"], b["origin"])
    gap = (b["origin"] - origin) + (b["mean"] - a["mean"])
    return merged | {
        "rows": a["rows"] + b["rows"],
        # The first rows of two models cannot be learned again as one.
        "screened": np.maximum(merged["screened"], (a["rows"] > 0) & (b["rows"] > 0)),
        "count": a["count"] + b["count"],
        "weight": weight,
        "weight_sq": a["weight_sq"] + b["weight_sq"],
        "extra_weight": np.zeros_like(weight),
        "origin": origin,
        "mean": a["mean"] + share * gap,
        "scatter": a["scatter"] + b["scatter"] + _outer(gap * np.sqrt(share * a["weight"])),
    }


def _with_unit_weight(models: Arrays) -> Arrays:
    unit = 1.0 + models["extra_weight"]
    return dict(models) | {
        "weight": models["weight"] / unit,
        "weight_sq": models["weight_sq"] / unit**2,
        "scatter": models["scatter"] / _outer(np.sqrt(unit)),
    }


def _spread(models: Arrays) -> Floats:
    with np.errstate(all="ignore"):
        return np.sqrt(
            np.abs(models["weight"] - models["weight_sq"] / models["weight"]) + models["prior_rows"][:, None]
        )


def _mirrored(matrices: Floats) -> Floats:
    """The kernel keeps only the lower triangle current."""
    return np.tril(matrices) + np.tril(matrices, -1).swapaxes(1, 2)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None, :]
