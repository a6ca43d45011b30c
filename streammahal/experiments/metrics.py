"""How well scores and flags match labels.

scikit-learn is optional, so its two curves are counted here; the tests hold them to its figures.
"""

from typing import NamedTuple

import numpy as np

from streammahal.arrays import Bools, Floats, Ints
from streammahal.experiments.streams import Stream

CURVE_POINTS = 300


class Metrics(NamedTuple):
    """None where a metric is undefined, as most are for a stream with no anomalies."""

    roc_auc: float | None = None
    average_precision: float | None = None
    false_alarm_rate: float | None = None
    f1: float | None = None
    best_f1: float | None = None
    events: int = 0
    events_caught: int = 0
    delay: float | None = None
    """The mean of the rows before an event's first flag. One that is missed counts with all of its rows."""


class Curves(NamedTuple):
    """Each is an array of x and one of y."""

    roc: Floats
    precision_recall: Floats


def measure(stream: Stream, scores: Floats, flags: Bools) -> tuple[Metrics, Curves | None]:
    known, keys = ~np.isnan(stream.labels), stream.key_codes
    truth, scores, flags = stream.labels[known] == 1, scores[known], flags[known]
    lengths, caught, delays = _events(truth, flags, None if keys is None else keys[known])
    events = len(lengths)
    result = Metrics(
        false_alarm_rate=None if truth.all() else float(flags[~truth].mean()),
        f1=float(2 * (truth & flags).sum() / (truth.sum() + flags.sum())) if events else None,
        events=events,
        events_caught=len(caught),
        delay=float(delays.sum() + np.delete(lengths, caught).sum()) / events if events else None,
    )
    if truth.all() or not events:
        return result, None
    # For each distinct score from the top, the rows at or above it and the anomalies among them.
    _, ranks = np.unique(-scores, return_inverse=True)
    taken, hits = np.bincount(ranks).cumsum(), np.bincount(ranks, truth).cumsum()
    recall, precision = np.r_[0, hits / hits[-1]], np.r_[1, hits / taken]
    false_alarms = np.r_[0, (taken - hits) / (taken[-1] - hits[-1])]
    result = result._replace(
        roc_auc=float(np.trapezoid(recall, false_alarms)),
        average_precision=float(np.diff(recall) @ precision[1:]),
        best_f1=float(np.max(2 * hits / (taken + hits[-1]))),
    )
    return result, Curves(_thinned(false_alarms, recall), _thinned(recall, precision))


def _events(truth: Bools, flags: Bools, keys: Ints | None) -> tuple[Ints, Ints, Ints]:
    """Each event's length, which are caught, and their delays. An event is a key's run of anomalies."""
    continues = np.ones(len(truth), bool)
    if keys is not None:
        order = np.argsort(keys, kind="stable")
        truth, flags, continues = truth[order], flags[order], np.diff(keys[order], prepend=-1) == 0
    starts = np.flatnonzero(truth & ~(np.append(False, truth[:-1]) & continues))
    hits = np.flatnonzero(truth & flags)
    caught, first = np.unique(np.searchsorted(starts, hits, side="right") - 1, return_index=True)
    return np.add.reduceat(truth, starts, dtype=np.int64), caught, hits[first] - starts[caught]


def _thinned(x: Floats, y: Floats) -> Floats:
    """Points at even steps along the curve."""
    length = np.cumsum(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)))
    return np.array([x[kept], y[kept]])
