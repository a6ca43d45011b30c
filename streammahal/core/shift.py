"""Small lasting shifts: moving averages, each against its own variance.

A feature has two: of its deviation from the mean, and of its surprise, the deviation from what the others
predict. Only rows that are not far out themselves go into them, so a spike leaves no trail.
"""

from streammahal.core.blocks import Vector
from streammahal.core.jit import step
from streammahal.core.lanes import LANES, Lanes, any_of, greater, largest, load, repeat, store, where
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
def measure_shift(model: Model, rules: Rules, work: Work, raised: float) -> float:
    """Move the averages on, in `work`. Returns the largest of `work.shifted` as a share of the threshold."""
    bar = raised * (HOLD if model.shifted_rows >= HOLD_AFTER and not model.burst_room else 1.0)
    # With a heavy tail, the relations between features move too much to hold them so tightly.
    counts = rules.find_surprises * (model.heaviness < 0.3)
    most = most_shown = gross = repeat(0.0)
    for j in range(0, model.width, LANES):
        present, direction = load(work.present, j) > 0.0, load(rules.direction, j)
        z, old = load(work.deviation, j) * load(model.per_sd, j), load(model.average, j)
        gross += present * (z - old) * (z - old) > model.jump_sq * raised
        extra = load(model.average_variance, j)
        average, shift, shown = _move_on(model, z, old, extra, drift_sq(rules, extra), present, direction)
        store(work.average, j, average)

        z, old = load(work.solved, j) * load(model.per_surprise, j), load(model.surprise, j)
        extra = load(model.surprise_variance, j)
        average, surprise, surprise_shown = _move_on(model, z, old, extra, repeat(0.0), present, direction)
        store(work.surprise, j, average)

        shift, shown = greater(shift, counts * surprise), greater(shown, counts * surprise_shown)
        store(work.shifted, j, shown)
        store(work.surprised, j, shown <= counts * surprise_shown)
        most, most_shown = greater(shift, most), greater(shown, most_shown)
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
def _move_on(
    model: Model, z: Lanes, old: Lanes, extra: Lanes, drift: Lanes, present: Lanes, direction: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The new averages, their squares over their variances, and those that are borne out and harmful."""
    average, variance = old + RATE * present * (z - old), INDEPENDENT_VARIANCE + extra
    # A feature that wanders has had few independent looks at its own variance.
    allowed = variance + model.shift_doubt * variance * variance + INDEPENDENT_VARIANCE * drift
    shift = where(present, average * average / allowed, 0.0)
    harmful = where(average * direction >= 0.0, shift, 0.0)
    return average, shift, where(z * average > 0.5 * average * average, harmful, 0.0)


@step
def keep_averages(model: Model, work: Work, steady: bool) -> None:
    """Take the row into the averages; if it is `steady`, into their variances too."""
    model.steady += steady
    model.shifted_rows = model.shifted_rows + 1 if work.shift > 1 else 0.0
    gain = steady * max(VARIANCE_RATE, 1.0 / (model.steady + 20.0))
    _keep(model.average, model.average_variance, work.average, gain, work)
    _keep(model.surprise, model.surprise_variance, work.surprise, gain, work)


@step
def _keep(averages: Vector, variances: Vector, new: Vector, gain: float, work: Work) -> None:
    for j in range(0, work.width, LANES):
        average, extra = load(new, j), load(variances, j)
        gap = average * average - INDEPENDENT_VARIANCE - extra
        extra += where(load(work.present, j) > 0.0, gain * gap, 0.0)
        store(averages, j, average)
        store(variances, j, greater(extra, 0.0))
