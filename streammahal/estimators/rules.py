"""A detector's settings: checked by name, and turned into the kernel's rules."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal

from streammahal.core.limits import LARGEST
from streammahal.core.state import EUCLIDEAN, MAHALANOBIS, STANDARDIZED
from streammahal.errors import SettingsError, did_you_mean
from streammahal.estimators.tables import Name, Names
from streammahal.spelling import fold

Metric = Literal["mahalanobis", "standardized", "euclidean"]
METRICS = {"mahalanobis": MAHALANOBIS, "standardized": STANDARDIZED, "euclidean": EUCLIDEAN}
DIRECTIONS = {"up": 1.0, "down": -1.0}
MECHANISMS = {
    "fit_tail": True,
    "trim_when_young": True,
    "allow_for_youth": True,
    "allow_for_staleness": True,
    "learn_bursts": True,
    "learn_chronic": True,
    "find_shifts": True,
    "find_surprises": True,
    "smooth_score": True,
}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and (isinstance(value, Integral) or value == int(value))


def _is_step(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= LARGEST


def _is_direction(value: Any) -> bool:
    return isinstance(value, str) and value in DIRECTIONS


def _by_feature(check: Any) -> Any:
    return lambda value: (
        value is None or all(map(check, value.values() if isinstance(value, Mapping) else [value]))
    )


_SWITCH = (lambda value: isinstance(value, bool), "True or False")
_ROWS_OR_NONE = (lambda value: value is None or _is_count(value), "a whole number of rows, or None")
_AT_LEAST_ONE = (lambda value: _is_count(value) and value >= 1, "a whole number, at least 1")
_CHECKS = {
    "alpha": (lambda value: _is_number(value) and 0 < value < 1, "between 0 and 1, such as 0.001"),
    "metric": (lambda value: isinstance(value, str) and value in METRICS, "one of " + ", ".join(METRICS)),
    "halflife": (
        lambda value: value is None or value == math.inf or (_is_number(value) and value >= 1),
        "at least 1 row, or None for no forgetting",
    ),
    "warmup": _ROWS_OR_NONE,
    "freeze_after": _ROWS_OR_NONE,
    "relearn_after": _AT_LEAST_ONE,
    "max_keys": _AT_LEAST_ONE,
    "drift": (
        lambda value: _is_number(value) and 0 <= value <= 1e6,
        "from 0 to a million standard deviations",
    ),
    "robust": _SWITCH,
    "calibrate": _SWITCH,
    "smooth": _SWITCH,
    "quadratic": _SWITCH,
    "reject": _SWITCH,
    "resolution": (_by_feature(_is_step), "a number from 0 up, or a dict of them by feature"),
    "direction": (_by_feature(_is_direction), "'up' or 'down', or a dict of them by feature"),
}


def check(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        is_valid, wanted = _CHECKS[name]
        if not is_valid(value):
            raise SettingsError(f"{name} must be {wanted}, not {value!r}.")


def check_names(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in given:
        if name not in known:
            raise SettingsError(f"No setting {name!r}.{did_you_mean(name, known)}")


def meaning(name: Name, features: Names) -> Name:
    """The feature that a name in a setting stands for, in whatever letter case and spacing."""
    if name in features:
        return name
    return next((feature for feature in features if fold(str(feature)) == fold(str(name))), name)


def kernel_rules(settings: Mapping[str, Any], features: Names) -> dict[str, Any]:
    """Settings that an estimator does not have are the textbook's."""

    def by_feature(name: str) -> list[Any]:
        value = settings.get(name)
        if not isinstance(value, Mapping):
            return [value] * len(features)
        meant = {meaning(key, features): each for key, each in value.items()}
        return [meant.get(feature) for feature in features]

    warmup, freeze_after = settings.get("warmup"), settings.get("freeze_after")
    direction = [DIRECTIONS.get(each, 0.0) for each in by_feature("direction")]
    smooth = settings.get("smooth", False)
    return {
        **MECHANISMS,
        "find_shifts": smooth and MECHANISMS["find_shifts"],
        "smooth_score": smooth and MECHANISMS["smooth_score"],
        "adaptive": any(settings.get(name) for name in ("robust", "calibrate", "smooth")),
        "drift": settings.get("drift", 0.0),
        "metric": METRICS[settings.get("metric", "mahalanobis")],
        "growth": 2 ** (1 / (settings.get("halflife") or math.inf)),
        "has_prior": settings.get("has_prior", False),
        "warmup": -1 if warmup is None else warmup,
        "freeze_after": math.inf if freeze_after is None else freeze_after,
        "robust": settings.get("robust", False),
        "calibrate": settings.get("calibrate", False),
        "relearn_after": settings.get("relearn_after", math.inf),
        "resolution": [each or 0.0 for each in by_feature("resolution")],
        "direction": direction,
        "one_sided": any(direction),
    }
