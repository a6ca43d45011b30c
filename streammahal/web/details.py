"""One incident or one key, as the page's data: its readings with their bands, its scores and its model."""

from typing import Any

import numpy as np
import polars as pl

from streammahal.arrays import Floats
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.learned import learned
from streammahal.web.history import History
from streammahal.web.incident_plots import MARGIN, code_of
from streammahal.web.monitor import Monitor
from streammahal.web.overview import Held, IncidentTable, foremost, shown, summary_of
from streammahal.web.recent_rows import JUMP_BAND, LEVEL_BAND, Excerpt
from streammahal.web.timelines import MOST_CELLS, Timelines

_INCIDENTS_OF_A_KEY = 50
_CHARTED_FEATURES = 8
_LISTED_FEATURES = 64


def find_incident(table: IncidentTable, name: str | None, incident_id: str) -> Held | None:
    """A link to an incident of a stream without keys has no name."""
    for history, incidents in table.parts:
        keys = {name, None} if name == history.name else {name}
        indices = np.flatnonzero([key in keys for key in incidents.keys.tolist()])[::-1]
        for index, incident in zip(indices.tolist(), incidents[indices], strict=True):
            if incident.id == incident_id:
                return Held(history, incidents, index)
    return None


def incident_details(held: Held, margin: int = MARGIN) -> dict[str, Any]:
    span, summary = held.span, summary_of(held)
    plot = held.history.plot(span)
    excerpt = plot.excerpt.take(span.are_near(plot.excerpt.numbers, plot.excerpt.rows.score, margin))
    numbers, band = excerpt.numbers, JUMP_BAND if summary["test"] == "jump" else LEVEL_BAND
    during = np.flatnonzero((numbers >= span.first) & (numbers <= span.last))
    return summary | {
        "rows": _readings(excerpt, band),
        "during": during[[0, -1]] if len(during) else None,
        "peak_index": None if plot.peak_row is None else numbers.searchsorted(plot.peak_row),
        "ellipse": plot.ellipse and plot.ellipse._asdict(),
    }


def overall_details(monitor: Monitor) -> dict[str, Any]:
    """Of all keys together."""
    histories = list(monitor.histories.values())
    # Positions of one partition do not fit the line of all.
    pauses = [
        pause._asdict() | ({"positions": None} if each.origin else {})
        for each in histories[:1]
        for pause in each.pauses
    ]
    return {"timeline": _timeline(monitor.overall, 0, MOST_CELLS), "pauses": pauses}


def key_scores(monitor: Monitor, name: str, points: int = MOST_CELLS) -> dict[str, Any] | None:
    """None for a key that has no model."""
    if not (found := _find_key(monitor, name)):
        return None
    history, _, slot = found
    return {
        "name": shown(name),
        "warmup": history.warmup[slot],
        "timeline": _timeline(history.timelines, slot, points),
        "pauses": [pause._asdict() for pause in history.pauses],
    }


def key_details(
    monitor: Monitor, table: IncidentTable, name: str, points: int = MOST_CELLS
) -> dict[str, Any] | None:
    """Its scores, with its incidents, its latest readings and what it has learned."""
    if not (found := _find_key(monitor, name)):
        return None
    history, key, _ = found
    incidents = table.held(foremost(table.frame.filter(pl.col("name") == name), _INCIDENTS_OF_A_KEY))
    leading = [name for each in incidents for name in each.span.features[:1]]
    recent, held = history.recent, history.recent.features
    features = [each for each in dict.fromkeys([*leading, *held]) if each in held][:_CHARTED_FEATURES]
    excerpt = recent.excerpt(recent.before(code_of(key), recent.end, MARGIN), features)
    return (key_scores(monitor, name, points) or {}) | {
        "incidents": list(map(summary_of, incidents)),
        "rows": _readings(excerpt),
        "feature_count": len(held),
        "learned": _learned(history, key),
    }


def _find_key(monitor: Monitor, name: str) -> tuple[History, str | None, int] | None:
    holders = [each for each in monitor.histories.values() if name in each.slots]
    if not holders:
        return None
    history = max(holders, key=lambda each: each.are_reporting[each.slots[name]])
    return history, name if isinstance(history.model, KeyedDetector) else None, history.slots[name]


def _timeline(timelines: Timelines, line: int, points: int) -> dict[str, Any] | None:
    timeline = timelines.read(line, points)
    return timeline and timeline._asdict() | {"score": _short_scores(timeline.score)}


def _readings(excerpt: Excerpt, band: int | None = None) -> dict[str, Any]:
    rows = excerpt.rows
    columns = zip(excerpt.features, rows.values.T, rows.bands.T.astype(float), strict=True)
    return {
        "position": rows.position,
        "time": rows.time,
        "score": _short_scores(rows.score),
        "muted": np.flatnonzero(rows.is_muted),
        "after_cuts": np.flatnonzero(np.diff(rows.ordinal) != 1) + 1,
        "features": [
            _feature(name, value, bands, _tighter_band(bands) if band is None else band)
            for name, value, bands in columns
        ],
    }


def _tighter_band(bands: Floats) -> int:
    """A reading that wanders is held far more closely by its recent past than by its level."""
    level, jump = bands[LEVEL_BAND + 1], bands[JUMP_BAND + 1]
    return JUMP_BAND if np.sum(2 * jump < level) > np.sum(2 * jump >= level) else LEVEL_BAND


def _feature(name: str, value: Floats, bands: Floats, band: int) -> dict[str, Any]:
    residual, reach = bands[band : band + 2]
    widths = reach[np.isfinite(reach) & (reach > 0)]
    # A thousandth of the band is more than a chart shows, and makes a report far smaller.
    decimals = int(np.clip(3 - np.floor(np.log10(widths.min())), 0, 100)) if len(widths) else None
    columns = {"value": value, "expected": _expected(value, residual, reach), "reach": reach}
    rounded = {part: each if decimals is None else each.round(decimals) for part, each in columns.items()}
    return rounded | {"name": shown(name), "is_forecast": band == JUMP_BAND}


def _expected(value: Floats, residual: Floats, reach: Floats) -> Floats:
    """The residual has six digits, so beside an absurd reading nothing is left of the expected value."""
    step = 10.0 ** np.floor(np.log10(np.clip(1e-6 * np.abs(residual), 1e-300, 1e300)))
    with np.errstate(all="ignore"):
        expected = np.where(residual == 0, value, np.round((value - residual) / step) * step)
    return np.where(step <= np.where(reach > 0, reach / 10, 0.01), expected, np.nan)


def _short_scores(scores: Floats) -> Floats:
    """Rounded up to three digits or so, which leaves each on its side of the threshold."""
    scale = 10.0 ** (2 - np.floor(np.log10(np.clip(np.nan_to_num(scores), 0.1, 100))))
    short: Floats = np.ceil(np.minimum(scores, 1e300) * scale) / scale
    return short


def _learned(history: History, key: str | None) -> dict[str, Any] | None:
    model = None if history.model is None else learned(history.model, key)
    if model is None:
        return None
    first = slice(_LISTED_FEATURES)
    # The week's profile has the day's in it.
    weekly = {cycle.feature for cycle in model.cycles if cycle.kind == "week"}
    cycles = [cycle for cycle in model.cycles if cycle.kind != "day" or cycle.feature not in weekly]
    return {
        "features": list(map(shown, model.features[first])),
        "feature_count": len(model.features),
        "is_rate": model.is_rate[first],
        "modes": [
            mode._replace(mean=mode.mean[first], std=mode.std[first])._asdict() for mode in model.modes
        ],
        "cycle_count": len(cycles),
        "cycles": [
            cycle._replace(feature=shown(cycle.feature))._asdict() for cycle in cycles[:_CHARTED_FEATURES]
        ],
    }
