"""Fitting the threshold to the stream's own tail.

Two ladders of counters follow the median and the 0.9 quantile of the distances. Each ladder has a step
exactly at the Gaussian value, so Gaussian data leaves the threshold alone. Quantiles this low are not
moved by the few per cent of outliers that the threshold is meant to find.
"""

import math

import numpy as np

from streammahal.arrays import Floats
from streammahal.core.blocks import Vector
from streammahal.core.jit import step
from streammahal.core.lanes import LANES, load, start, store
from streammahal.core.state import Model, Work
from streammahal.core.threshold import MEDIAN, SHOULDER

RATE = 1 / 5000
POWER = 2.45
"""A lognormal tail would give 2.41: the normal 0.999 quantile over the 0.9 one."""
MEDIAN_STEPS = np.array([1 / 16, 0.25, 0.5, 0.8, 1.0, 1.25, 2.0, 8.0])
SHOULDER_STEPS = np.array([0.25, 0.6, 1.0, 1.1, 1.4, 2.0, 4.0, 16.0])
_LOG_MEDIAN_STEPS, _LOG_SHOULDER_STEPS = np.log(MEDIAN_STEPS), np.log(SHOULDER_STEPS)


@step
def observe(model: Model, work: Work, weight: float) -> None:
    model.judged += weight
    gain = weight * max(RATE, 1.0 / model.judged)
    _climb(model.above_median, MEDIAN_STEPS, work.limits[MEDIAN], work.distance_sq, gain)
    _climb(model.above_shoulder, SHOULDER_STEPS, work.limits[SHOULDER], work.distance_sq, gain)


@step
def _climb(above: Vector, steps: Floats, gaussian: float, distance_sq: float, gain: float) -> None:
    shares = load(above, 0)  # the tiny term keeps the decay away from subnormal numbers, which are slow
    store(above, 0, shares + gain * ((distance_sq > gaussian * load(start(steps), 0)) + 1e-100 - shares))


@step
def heaviness(model: Model) -> float:
    """Log of the factor between the stream's 0.999 quantile and the Gaussian one, at least 0.

    The excess of the shoulder over the median is extrapolated. Each is read two standard errors on the
    side of the Gaussian, so that noise raises nothing.
    """
    if model.judged < 10:
        return 0.0
    error = 2.0 * math.sqrt(max(RATE, 1.0 / model.judged))
    median = _crossing(model.above_median, _LOG_MEDIAN_STEPS, 0.5 - 0.5 * error)
    shoulder = _crossing(model.above_shoulder, _LOG_SHOULDER_STEPS, 0.1 + 0.3 * error)
    return max(0.0, shoulder, POWER * (shoulder - median))


@step
def median_multiple(model: Model) -> float:
    return math.exp(_crossing(model.above_median, _LOG_MEDIAN_STEPS, 0.5)) if model.judged else 1.0


@step
def _crossing(above: Vector, log_steps: Floats, share: float) -> float:
    """Log of the multiple of the Gaussian quantile that `share` of the rows exceed."""
    below: float = log_steps[0]
    if above[0] <= share:
        return below
    for j in range(1, LANES):
        rise: float = log_steps[j] - below
        if above[j] <= share:
            return below + rise * (above[j - 1] - share) / (above[j - 1] - above[j])
        below += rise
    return below
