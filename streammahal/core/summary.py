"""A model's moments as ordinary arrays in the units of its present mode, and the exact merge of two."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Floats

Arrays = Mapping[str, NDArray[Any]]
"""Fields of models, as `StateArrays.arrays` gives them: the first axis is the model."""


def mean(models: Arrays) -> Floats:
    moments = _moments(models)
    return np.where(moments["weight"] > 0, moments["origin"] + moments["mean"], np.nan)


def covariance(models: Arrays, prior: Floats | float = 0.0) -> Floats:
    moments = _moments(models)
    imagined: Floats = moments["prior_rows"][:, None, None] * np.eye(moments["mean"].shape[1]) * prior
    with np.errstate(all="ignore"):
        return (mirrored(moments["scatter"]) + imagined) / _outer(_spread(moments))


def precision(models: Arrays) -> Floats:
    scale = np.nan_to_num(_spread(_moments(models))) / _mode(models)[1]
    return mirrored(models["moments.inverse"]) * _outer(scale)


def pooled_variances(models: Arrays) -> Floats:
    """Each feature's variance within models, with one imagined row of its variance between them.

    That row gives a feature its unit while no model has two different values of it. 0 means it has none.
    """
    moments = _with_unit_weight(_moments(models))
    weight, means = moments["weight"], np.nan_to_num(mean(models))
    share = weight / np.maximum(weight.sum(axis=0), 1e-300)
    centre = (share * means).sum(axis=0)
    between = (share * (means - centre) ** 2).sum(axis=0)
    within = np.einsum("mjj->j", moments["scatter"])
    pooled = (within + between) / (np.maximum(weight - 1, 0).sum(axis=0) + 1)
    return np.where(pooled > 1e-30 * centre**2, pooled, 0.0)


def warmup_progress(models: Arrays) -> Floats:
    progress = models["moments.count"].max(axis=1, initial=0) / np.maximum(models["moments.warm_at"], 1)
    return np.where(models["moments.warm"], 1.0, np.minimum(progress, 0.99))


def merge(first: Arrays, second: Arrays) -> dict[str, NDArray[Any]]:
    """Chan's formula: the scatters add, with one more rank-one term for the gap between the means.

    The other stages come from whichever model has seen more rows.
    """
    leads = first["moments.rows"] >= second["moments.rows"]
    merged = {
        name: np.where(leads.reshape(-1, *[1] * (field.ndim - 1)), field, second[name])
        for name, field in first.items()
    }
    a, b = _with_unit_weight(_moments(first)), _with_unit_weight(_moments(second))
    weight = a["weight"] + b["weight"]
    share = b["weight"] / np.where(weight > 0, weight, 1.0)
    origin = np.where(a["weight"] > 0, a["origin"], b["origin"])
    gap = (b["origin"] - origin) + (b["mean"] - a["mean"])
    offset, unit = _mode(merged)
    moments = {name: a[name] + b[name] for name in ("rows", "count", "weight", "weight_sq")} | {
        "extra_weight": np.zeros_like(weight),
        "origin": (origin - offset) / unit,
        "mean": (a["mean"] + share * gap) / unit,
        "scatter": (a["scatter"] + b["scatter"] + _outer(gap * np.sqrt(share * a["weight"]))) / _outer(unit),
    }
    return merged | {f"moments.{name}": field for name, field in moments.items()}


def _mode(models: Arrays) -> tuple[Floats, Floats]:
    """The present mode's offsets and units, as `stages.modes.mapping` has them."""
    present = np.arange(len(models["modes.current"])), models["modes.current"]
    offset, unit = models["modes.offset"][present], models["modes.unit"][present].astype(float)
    unit[unit == 0] = 1.0
    centre = models["moments.origin"] + models["moments.mean"]
    return offset - np.where(models["modes.rests"][present], unit * centre, 0.0), unit


def _moments(models: Arrays) -> Arrays:
    offset, unit = _mode(models)
    moments = {name.removeprefix("moments."): field for name, field in models.items()}
    return moments | {
        "origin": offset + unit * moments["origin"],
        "mean": unit * moments["mean"],
        "scatter": moments["scatter"] * _outer(unit),
    }


def _with_unit_weight(moments: Arrays) -> Arrays:
    unit = 1.0 + moments["extra_weight"]
    return dict(moments) | {
        "weight": moments["weight"] / unit,
        "weight_sq": moments["weight_sq"] / unit**2,
        "scatter": moments["scatter"] / _outer(np.sqrt(unit)),
    }


def _spread(moments: Arrays) -> Floats:
    with np.errstate(all="ignore"):
        divisor = np.abs(moments["weight"] - moments["weight_sq"] / moments["weight"])
        spread: Floats = np.sqrt(divisor + moments["prior_rows"][:, None])
    return spread


def mirrored(matrices: Floats) -> Floats:
    """The kernel keeps only the lower triangle current."""
    return np.tril(matrices) + np.tril(matrices, -1).swapaxes(1, 2)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None, :]
