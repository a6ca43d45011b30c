"""Models as release 0.1.0 stored them: one record of floats, with the moments among them.

The moments carry over exactly. The other stages start from what the moments say, on the cautious side, and
settle within some hundred rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammahal.core.model_state import ModelState
from streammahal.core.stages import tail, totals
from streammahal.core.tuning import TAIL_STEP

LATER_SETTINGS = dict.fromkeys(("period", "timezone", "missing", "least_change"))
_MOMENTS = (
    "rows",
    "left_out",
    "origin",
    "mean",
    "count",
    "weight",
    "weight_sq",
    "extra_weight",
    "absence",
    "scatter",
)
_ASSUMED_ROWS = 50
"""What the signals' first variances count for."""


def migrate(stored: Mapping[str, NDArray[Any]], size: int) -> dict[str, NDArray[Any]]:
    """The fields of today's models. They need a rebuild."""
    old = {name.removeprefix("model."): array for name, array in stored.items()}
    count = len(old["rows"])
    new = {
        name: np.zeros((count, *field.shape_for(size)), field.dtype)
        for name, field in ModelState.declared().items()
    }
    new |= {f"moments.{name}": old[name] for name in _MOMENTS}

    is_warm, mean = old["role"] != 0, old["origin"] + old["mean"]
    variance = is_warm * np.einsum("mjj->mj", old["scatter"]) / np.maximum(old["weight"], 1.0)
    for name in ("jump.variance", "jump.doubt", "shift.spread"):
        new[name][:] = variance
    new["jump.last"][:] = mean
    new["jump.count"][:] = new["shift.count"][:] = is_warm * _ASSUMED_ROWS
    new["shift.variance"][:, 0] = variance * np.maximum(old["average_variance"], 0.0)
    new["shift.variance"][:, 1] = np.maximum(old["surprise_variance"], 0.0)
    new["extremes.lowest"][:] = mean - 4 * np.sqrt(variance)
    new["extremes.highest"][:] = mean + 4 * np.sqrt(variance)
    new["extremes.was_negative"][:] = new["extremes.lowest"] < 0
    new["rarity.rows"][:] = old["judged"]
    new["tail.excess"][:] = (tail.CHANCE + np.log(np.maximum(old["inflation"], 1.0)) / TAIL_STEP)[:, None]
    # A few rises by chance must not turn a feature with a long past into a running total.
    new["totals.rises"][:] = is_warm * (totals.RISES - totals.FALL_COST)

    # The mean before the last new normal becomes a second mode.
    had_another = old["former_features"] > 0
    new["modes.others"][:] = had_another
    new["modes.offset"][:, 1] = had_another[:, None] * is_warm * (old["former_mean"] - mean)
    return new
