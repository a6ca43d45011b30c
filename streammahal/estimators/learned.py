"""What a model has learned, in the readings' own units: its cycles and its modes. Safe from any thread."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from streammahal.arrays import Floats
from streammahal.core import summary
from streammahal.core.stages.profiles import DAY, FIRST_SLOT, PERIOD, SLOTS, WEEK
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.rules import kernel_rules

_DAY_SECONDS = 86_400
_THURSDAY = 3 * _DAY_SECONDS  # of a week that begins on Monday; time 0 was a Thursday


class Cycle(NamedTuple):
    """A feature's usual value through one cycle, in the present mode."""

    feature: str
    kind: str
    """"day" starts at midnight UTC, "week" on Monday, and "period" at each multiple of its length."""
    length: float
    """In seconds, or in the unit that the stream counts time in."""
    values: Floats
    """At even steps; NaN where nothing was seen."""


class Mode(NamedTuple):
    is_present: bool
    mean: Floats
    std: Floats
    """Around the cycle, if there is one."""


class Learned(NamedTuple):
    features: list[str]
    is_rate: list[bool]
    """A running total is learned as its rate."""
    modes: list[Mode]
    cycles: list[Cycle]


def warmup_by_slot(model: Detector | KeyedDetector) -> Floats:
    """From 0 to 1, in the order of `KeyedDetector.keys`."""
    with model._models.lock:
        progress = summary.warmup_progress(model._models.states.arrays())
    return progress[1:] if isinstance(model, KeyedDetector) else progress


def learned(model: Detector | KeyedDetector, key: Hashable = None) -> Learned | None:
    """None for a key that has no model, or is in warm-up."""
    models = model._models
    with models.lock:
        number = model._key_table.slot.get(key, -2) + 1 if isinstance(model, KeyedDetector) else 0
        if number < 0:
            return None
        arrays, features = models.arrays([number]), [str(name) for name in models.dimensions]
        period = float(kernel_rules(models.rule_sets[models.rule_set(key)], models.dimensions)["period"])
    if not arrays["moments.warm"][0]:
        return None
    modes = [_mode(arrays, number) for number in range(int(arrays["modes.others"][0]) + 1)]
    cycles = _cycles(arrays, features, period) if len(arrays["slots.known"]) else []
    return Learned(features, arrays["totals.is_total"][0].tolist(), modes, cycles)


def _mode(arrays: dict[str, Any], number: int) -> Mode:
    in_mode = arrays | {"modes.current": np.array([number])}
    std = np.sqrt(summary.covariance(in_mode)[0].diagonal())
    is_present = bool(arrays["modes.current"][0] == number)
    return Mode(is_present, summary.mean(in_mode)[0], np.where(arrays["modes.rests"][0, number], 0.0, std))


def _cycles(arrays: dict[str, Any], features: list[str], period: float) -> list[Cycle]:
    known, in_use = arrays["slots.known"][0], arrays["profiles.in_use"][0]
    slots = np.full((len(known), len(features)), np.nan)
    slots[known] = np.where(arrays["slots.trust"] > 0, arrays["slots.value"], np.nan)
    slots += summary.mean(arrays)[0]
    clock_change, cycles = arrays["profiles.clock_change"][0], []
    for cycle, kind, length, start in (
        (DAY, "day", _DAY_SECONDS, 0),
        (WEEK, "week", 7 * _DAY_SECONDS, _THURSDAY),
        (PERIOD, "period", period, 0),
    ):
        for j in np.flatnonzero(in_use[cycle]) if length else ():
            values = slots[FIRST_SLOT[cycle] : FIRST_SLOT[cycle + 1], j]
            turn = round((start - clock_change) / length * SLOTS[cycle])
            cycles.append(Cycle(features[j], kind, length, np.roll(values, turn)))
    return cycles
