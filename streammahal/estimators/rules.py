"""A detector's settings: checked by name, and turned into the kernel's rules."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

from streammahal import defaults
from streammahal.core.limits import LARGEST
from streammahal.core.state import EUCLIDEAN, MAHALANOBIS, MOST_MISSING, STANDARDIZED
from streammahal.core.threshold import GUARD_ALPHA
from streammahal.durations import parse_duration
from streammahal.errors import SettingsError, did_you_mean
from streammahal.estimators.tables import Name, Names
from streammahal.spelling import fold

METRICS = {"mahalanobis": MAHALANOBIS, "standardized": STANDARDIZED, "euclidean": EUCLIDEAN}
DIRECTIONS = {"up": 1.0, "down": -1.0}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and (isinstance(value, Integral) or value == int(value))


def _is_step(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= LARGEST


def _is_direction(value: Any) -> bool:
    return isinstance(value, str) and value in DIRECTIONS


def _least_change(value: Any) -> tuple[float, float]:
    """As an amount and as a share. NaN if it is neither."""
    if isinstance(value, str) and value.rstrip().endswith("%"):
        with suppress(ValueError):
            return 0.0, float(value.rstrip()[:-1]) / 100
    return (value, 0.0) if _is_number(value) else (math.nan, 0.0) if value is not None else (0.0, 0.0)


def _period(value: Any) -> float:
    """In seconds or rows. NaN if it is neither."""
    if isinstance(value, str):
        with suppress(ValueError):
            return parse_duration(value)
    return value if _is_number(value) else math.nan


def _is_timezone(value: Any) -> bool:
    with suppress(KeyError, ValueError, TypeError, OSError):
        return bool(ZoneInfo(value))
    return False


def _listed(missing: Any) -> tuple[Any, ...]:
    return () if missing is None else tuple(missing) if isinstance(missing, Collection) else (missing,)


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
    "least_change": (
        _by_feature(lambda value: all(map(_is_step, _least_change(value)))),
        "a number from 0 up or a share such as '5%', or a dict of them by feature",
    ),
    "period": (
        lambda value: value is None or _period(value) > 0,
        "a duration such as '8h', or a number of rows",
    ),
    "timezone": (lambda value: value is None or _is_timezone(value), "a name such as 'Europe/Berlin'"),
    "missing": (
        lambda value: len(_listed(value)) <= MOST_MISSING and all(map(_is_number, _listed(value))),
        f"a number, or up to {MOST_MISSING} of them",
    ),
    "direction": (_by_feature(_is_direction), "'up' or 'down', or a dict of them by feature"),
}


def check(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        is_valid, wanted = _CHECKS[name]
        if not is_valid(value):
            raise SettingsError(f"{name} must be {wanted}, not {value!r}.")


def check_freeze(settings: Mapping[str, Any]) -> None:
    """For a model that is not warm yet."""
    rows, warmup = (
        settings["freeze_after"],
        defaults.LEAST_WARMUP if settings["warmup"] is None else settings["warmup"],
    )
    if rows is not None and rows < warmup:
        raise SettingsError(
            f"freeze_after is {rows}, below the warm-up of {warmup} rows. Raise it, or lower warmup."
        )


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Valid settings, in the form that is compared and stored."""
    missing = settings.get("missing")
    return dict(settings) | ({} if missing is None else {"missing": tuple(map(float, _listed(missing)))})


def check_names(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in given:
        if name not in known:
            raise SettingsError(f"No setting {name!r}.{did_you_mean(name, known)}")


def check_overrides(overrides: Any, settings: Mapping[str, Any], *, is_warm: bool) -> None:
    if overrides is not None and not isinstance(overrides, Mapping):
        raise SettingsError(f"overrides must be a dict from key patterns to settings, not {overrides!r}.")
    for pattern, changes in (overrides or {}).items():
        if not (isinstance(pattern, str) and isinstance(changes, Mapping)):
            raise SettingsError(f"overrides must give a dict of settings for each pattern, not {changes!r}.")
        check_names(changes, settings)
        check(changes)
        if not is_warm:
            check_freeze({**settings, **changes})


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
    least = [_least_change(each) for each in by_feature("least_change")]
    alpha, period, missing = (
        settings.get("alpha", defaults.ALPHA),
        settings.get("period"),
        settings.get("missing") or (),
    )
    switches = {name: settings.get(name, False) for name in ("robust", "calibrate", "smooth")}
    has_harmless = any(direction) or any(map(any, least))
    return switches | {
        "alpha": alpha,
        "tail_reach": min(math.log(alpha) / math.log(GUARD_ALPHA), 1.0),
        "is_textbook": not (any(switches.values()) or has_harmless or missing),
        "drift": settings.get("drift", defaults.DRIFT),
        "metric": METRICS[settings.get("metric", defaults.METRIC)],
        "growth": 2 ** (1 / (settings.get("halflife") or math.inf)),
        "has_prior": settings.get("has_prior", False),
        "warmup": -1 if warmup is None else warmup,
        "freeze_after": math.inf if freeze_after is None else freeze_after,
        "relearn_after": settings.get("relearn_after", math.inf),
        "period": 0.0 if period is None else _period(period),
        "period_needs_times": isinstance(period, str),
        "missing": [*missing, *[0.0] * (MOST_MISSING - len(missing))],
        "missing_count": len(missing),
        "resolution": [each or 0.0 for each in by_feature("resolution")],
        "direction": direction,
        "least_change": [amount for amount, _ in least],
        "least_share": [share for _, share in least],
        "has_harmless": has_harmless,
    }
