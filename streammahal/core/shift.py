"""Small lasting shifts: a moving average of each feature, against its own variance.

Only rows that are not far out themselves go into it, so a spike leaves no trail.
"""

from streammahal.core.jit import step
from streammahal.core.lanes import LANES, Lanes, any_of, largest, load, repeat, store, where
from streammahal.core.state import Model, Rules, Work

RATE = 0.07
INDEPENDENT_VARIANCE = RATE / (2.0 - RATE)
"""Of the moving average of independent rows."""
VARIANCE_RATE = 0.0001
CALM = 0.65
"""Averages beyond this share of their limit are kept out of its variance, or a shift would hide itself."""
HOLD_AFTER, HOLD = 10, 0.4
"""After this many rows a shift holds down to this share of its limit, so that it does not flicker."""


@step
def drift_sq(rules: Rules, average_variance: Lanes) -> Lanes:
    """The variance allowed for drift, over a feature's own: none for noise, all for a wanderer."""
    allowed = rules.drift * average_variance * average_variance
    return allowed * allowed


@step
def measure_shift(model: Model, rules: Rules, work: Work, gross_sq: float, raised: float) -> float:
    """Move the averages on, in `work`. Returns the largest of `work.shifted` as a share of the threshold."""
    bar = raised * (HOLD if model.shifted_rows >= HOLD_AFTER and not model.burst_room else 1.0)
    most = most_shown = gross = repeat(0.0)
    for j in range(0, model.width, LANES):
        present, old, extra = (
            load(work.present, j) > 0.0,
            load(model.average, j),
            load(model.average_variance, j),
        )
        z = load(work.deviation, j) * load(model.per_sd, j) * present
        average, variance = old + RATE * present * (z - old), INDEPENDENT_VARIANCE + extra
        # A feature that wanders has had few independent looks at its own variance.
        allowed = (
            variance + model.shift_doubt * variance * variance + INDEPENDENT_VARIANCE * drift_sq(rules, extra)
        )
        shift = present * average * average / allowed
        shown = shift * (z * average > 0.5 * average * average) * (average * load(rules.direction, j) >= 0.0)
        store(work.average, j, average)
        store(work.shifted, j, shown)
        most, most_shown = where(shift > most, shift, most), where(shown > most_shown, shown, most_shown)
        gross += present * (z - old) * (z - old) > gross_sq
    work.shift, work.gross = 0.0, any_of(gross)
    if (
        work.far
        or not rules.find_shifts
        or not any_of(most > CALM * bar * min(model.shift_guard, model.shift_threshold))
    ):
        return 0.0
    work.shift = largest(most) / (model.shift_guard * bar)
    share: float = largest(most_shown) / (model.shift_threshold * bar)
    return share


@step
def keep_averages(model: Model, work: Work, steady: bool) -> None:
    """Take the row into the averages; if it is `steady`, into their variances too."""
    model.steady += steady
    model.shifted_rows = model.shifted_rows + 1 if work.shift > 1 else 0.0
    gain = steady * max(VARIANCE_RATE, 1.0 / (model.steady + 20.0))
    for j in range(0, model.width, LANES):
        average, extra = load(work.average, j), load(model.average_variance, j)
        extra += gain * (load(work.present, j) > 0.0) * (average * average - INDEPENDENT_VARIANCE - extra)
        store(model.average, j, average)
        store(model.average_variance, j, where(extra > 0.0, extra, 0.0))
