"""Features as they come: counts, coarse steps, skew, stand-ins, running totals and stuck readings."""

import numpy as np

from tests.everyday.support import (
    HOUR,
    MINUTE,
    QUARTER,
    case,
    demand,
    every,
    expects,
    row_at,
    see,
    wander,
)


@case
def rare_counts(rng):
    """Three kinds of error come once in 10 to 200 rows, which is normal. Thirty timeouts at once page."""
    counts = rng.poisson([0.1, 0.02, 0.005], (9000, 3)).T
    counts[1, 8500:8504] = 30
    seen = see(every(10, 9000), dict(zip(("retries", "timeouts", "resets"), counts, strict=True)))
    seen.is_quiet(2000, 8500)
    seen.flags(2000, 8500, at_most=0.01)
    seen.pages(8500, within=4, naming="timeouts")


@case
def coarse_steps(rng):
    """Readings in steps of 0.5, 5 and 4,096 seldom move by one, which is normal. Twelve steps page."""
    steps = np.array([0.5, 5, 4096])
    values = (rng.normal([48.2, 15.9, 250.15], 0.18, (4000, 3)).round() * steps).T
    values[1, 3700:3706] -= 60
    seen = see(every(QUARTER, 4000), dict(zip(("volts", "battery", "bytes"), values, strict=True)))
    seen.is_quiet(0, 3700)
    seen.pages(3700, within=3, naming="battery")


@case
def flat_start_then_work(rng):
    """A queue that is empty for its first 400 rows costs a page or two when work begins, and no more."""
    depth = rng.poisson(25, 6000)
    depth[:400], depth[5500:5508] = 0, 140
    seen = see(every(10, 6000), {"depth": depth, "cpu": rng.normal(30, 2, 6000)})
    seen.is_quiet(0, 5500, but_for=2)
    seen.flags(2000, 5500, at_most=0.01)
    seen.pages(5500, within=4, naming="depth")


@case
def flat_then_far(rng):
    """Beside a noisy reading, one that has always been 3 is flagged and blamed when it is 900."""
    replicas, at = np.full(700, 3), int(rng.integers(150, 600))
    replicas[at] = 900
    seen = see(every(HOUR, 700), {"load": rng.normal(2, 0.3, 700), "replicas": replicas})
    seen.flags(at, at + 1, at_least=1)
    seen.flags(at + 1, at_most=0.04)
    assert seen.verdicts.causes(at)[0].feature == "replicas", seen.verdicts.causes(at)


@case
def skewed_latencies(rng):
    """Latencies that are often five times their median page seldom. A thousand times does."""
    shared = rng.normal(size=12_000)
    mean, worst = np.exp([[3], [5]] + 0.7 * shared + [[0.3], [0.7]] * rng.normal(size=(2, 12_000)))
    worst[11_000:11_006] = 150_000
    seen = see(every(10, 12_000), {"mean": mean, "worst": worst})
    seen.is_quiet(2000, 11_000, but_for=6)
    seen.flags(2000, 11_000, at_most=0.02)
    expects(seen.pages(11_000, within=5, naming="worst"), 0, 5000)


@case
def skewed_reading_collapses(rng):
    """A throughput between 200 and 5,000 pages when it stays at 1."""
    rate = 1000 * np.exp(0.6 * rng.normal(size=5000))
    rate[4500:4530] = rng.uniform(0.8, 1.2, 30)
    seen = see(every(MINUTE, 5000), {"throughput": rate})
    seen.is_quiet(1000, 4500, but_for=2)
    seen.pages(4500, within=30)


@case
def spread_grows_with_the_level(rng):
    """Noise is 5% of a level that varies eightfold. Peaks are normal; a night at double its level pages."""
    times = every(5 * MINUTE, 20 * 288)
    load, at = demand(times), row_at(times, 19, 3.5)
    load[at : at + 12] *= 2
    seen = see(times, {"bandwidth": 640 * load * rng.normal(1, 0.05, len(times))})
    seen.is_quiet(7 * 288, at)
    seen.flags(7 * 288, at, at_most=0.01)
    seen.pages(at, within=12)


def _sees_past(rng, stand_in, is_lost, **settings):
    """A rise of 15 deviations in a reading that is often `stand_in` is flagged, paged and explained."""
    values = rng.normal([410, 23, 1013], [12, 0.4, 2], (4000, 3)).T
    values[0, 3600:3615] += 180
    is_lost[3580:3640] = False
    values[0, is_lost] = stand_in
    seen = see(every(10, 4000), dict(zip(("co2", "heat", "pressure"), values, strict=True)), **settings)
    seen.is_quiet(1500, 3600)
    seen.flags(3600, 3615, at_least=0.9)
    expects(seen.pages(3600, within=5, naming="co2"), 370, 450)
    return seen


@case
def stand_in_now_and_then(rng):
    """A register reads 65535 in 4% of rows."""
    _sees_past(rng, 65535, rng.random(4000) < 0.04)


@case
def stand_in_in_runs(rng):
    """A probe reads -999 for ten rows at a time, a fifth of the time."""
    _sees_past(rng, -999, (rng.random(400) < 0.2).repeat(10))


@case
def stand_in_in_the_warm_up(rng):
    """A probe reads -999 for its first 35 rows, and now and then after."""
    _sees_past(rng, -999, (np.arange(4000) < 35) | (rng.random(4000) < 0.02))


@case
def stand_in_is_declared(rng):
    """With `missing`, a zero in a third of the rows is never an alarm."""
    seen = _sees_past(rng, 0, rng.random(4000) < 0.33, missing=(0,))
    seen.is_quiet(0, 3600)
    seen.flags(0, 3600, at_most=0.01)


def _total(increments, restarts=()):
    """The running total, which starts again from zero at each of `restarts`."""
    parts = np.split(increments, list(restarts))
    return np.concatenate([7e8 + parts[0].cumsum(), *(part.cumsum() for part in parts[1:])])


@case
def totals_restart(rng):
    """Two running totals restart four times, which is normal. It pages when one stalls."""
    packets = rng.poisson(4000, 7000)
    sent = (packets * rng.normal(900, 10, 7000)).round()
    sent[6500:6540] = 0
    restarts = 1300, 2900, 2960, 5100
    seen = see(every(10, 7000), {"packets": _total(packets, restarts), "bytes": _total(sent, restarts)})
    seen.is_quiet(300, 6500)
    seen.pages(6500, within=5, naming="bytes")


@case
def slow_total(rng):
    """A total that rises by one in every twelfth row is normal. Rising by 25 a row pages."""
    failures = rng.poisson(0.08, 6000)
    failures[5500:5506] = 25
    seen = see(every(MINUTE, 6000), {"failures": 310 + failures.cumsum(), "cpu": rng.normal(35, 3, 6000)})
    seen.is_quiet(1500, 5500)
    seen.flags(1500, 5500, at_most=0.02)
    seen.pages(5500, within=4, naming="failures")


@case
def total_read_at_uneven_times(rng):
    """A meter is read every 5 to 60 seconds, and once after an hour. Only a doubled rate pages."""
    waits = rng.uniform(5, 60, 5000)
    waits[3000] = HOUR
    power = rng.normal(3, 0.1, 5000)
    power[4500:4520] *= 2
    seen = see(every(0, 5000) + waits.cumsum(), {"energy": _total(power * waits)})
    seen.is_quiet(300, 2990)
    seen.is_quiet(2990, 3100, but_for=0)
    seen.pages(4500, within=5)


@case
def total_with_a_daily_cycle(rng):
    """A total's rate has its day too: the night's rate at the evening peak pages."""
    times = every(QUARTER, 21 * 96)
    load, at = demand(times), row_at(times, 19, 19.5)
    load[at : at + 6] = 0.12
    seen = see(times, {"served": _total(rng.poisson(20_000 * load), [1000])})
    seen.is_quiet(8 * 96, at)
    seen.pages(at, within=3)


@case
def reading_sticks(rng):
    """One of five wandering readings repeats its last value. It pages within 80 rows, as stuck."""
    values = np.array([100 + 3 * wander(rng, 5000, 0.9) for _ in range(5)]).round(2)
    values[3, 4000:4400] = values[3, 3999]
    seen = see(every(10, 5000), dict(zip("abcde", values, strict=True)))
    page = seen.pages(4000, within=80, naming="d")
    assert page.reason == "stuck", page.reason
    seen.never_recovers(4000, 4350)


@case
def whole_record_sticks(rng):
    """A gateway that repeats its last record pages within 60 rows."""
    values = rng.normal([230, 49.98, 12], [1.5, 0.02, 0.8], (2500, 3)).round(3)
    values[2000:2200] = values[1999]
    seen = see(every(QUARTER, 2500), dict(zip(("volts", "hertz", "amps"), values.T, strict=True)))
    seen.pages(2000, within=60)
    seen.is_quiet(2000, but_for=3)


@case
def slow_coarse_reading_is_not_stuck(rng):
    """A room's whole degrees stay the same for hours, and a set point for ever. Neither is stuck."""
    room = (21 + 1.2 * np.sin(np.arange(9000) / 230) + rng.normal(0, 0.03, 9000)).round()
    columns = {"room": room, "set_point": np.full(9000, 21), "fan": rng.normal(800, 15, 9000)}
    see(every(MINUTE, 9000), columns).is_quiet(2000)


@case
def quiet_service_stops_while_young(rng):
    """A service with 60 requests a minute stops in its third hour."""
    requests = rng.poisson(60, 300).astype(float)
    requests[150:165] = 0
    seen = see(every(MINUTE, 300), {"requests": requests})
    seen.is_quiet(0, 150)
    seen.pages(150, within=2)
