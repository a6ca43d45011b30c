"""Small lasting shifts: a moving average of each feature, against its own variance.

Only rows that are not far out themselves go into it, so a spike leaves no trail.
"""

from streammahal.core.jit import step
from streammahal.core.lanes import LANES, any_of, largest, load, repeat, store, where
from streammahal.core.state import Model, Rules, Work


@step
def independent_variance(rules: Rules) -> float:
    """Of the moving average of independent rows."""
    return rules.shift_rate / (2.0 - rules.shift_rate)


@step
def measure_shift(model: Model, rules: Rules, work: Work, gross_sq: float) -> float:
    """Move the averages on, in `work`. Returns the largest entry of `work.shifted`."""
    # A feature that wanders has had few independent looks at its own variance.
    floor, doubt = independent_variance(rules), rules.shift_doubt / (model.judged + 50.0)
    most = most_shown = gross = repeat(0.0)
    for j in range(0, model.width, LANES):
        z, old = load(work.deviation, j) * load(model.per_sd, j), load(model.average, j)
        present = load(work.present, j) > 0.0
        z = z * present
        average = old + rules.shift_rate * present * (z - old)
        variance = floor + load(model.average_variance, j)
        shift = average * average / (variance + doubt * variance * variance)
        shown = shift * (z * average > 0.5 * average * average) * (0.0 <= average * load(rules.direction, j))
        store(work.average, j, average)
        store(work.shifted, j, shown)
        shift = shift * present
        most, most_shown = where(shift > most, shift, most), where(shown > most_shown, shown, most_shown)
        gross += z * z > gross_sq
    work.shift, work.gross = largest(most), any_of(gross)
    result: float = largest(most_shown)
    return result


@step
def keep_averages(model: Model, rules: Rules, work: Work, steady: bool) -> None:
    """Take the row into the averages; if it is `steady`, into their variances too."""
    model.steady += steady
    floor, gain = independent_variance(rules), steady * max(rules.variance_rate, 1.0 / (model.steady + 20.0))
    for j in range(0, model.width, LANES):
        average, extra = load(work.average, j), load(model.average_variance, j)
        extra += gain * (load(work.present, j) > 0.0) * (average * average - floor - extra)
        store(model.average, j, average)
        store(model.average_variance, j, where(extra > 0.0, extra, 0.0))
