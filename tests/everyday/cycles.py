"""Days, weeks, scheduled jobs and other periods."""

import numpy as np

from tests.everyday.support import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    QUARTER,
    case,
    demand,
    every,
    expects,
    hour_of,
    is_weekend,
    row_at,
    see,
)


@case
def outage_at_the_evening_peak(rng):
    """A shop's three readings fall to their night level for two hours at 20:00. It pages at once."""
    times = every(QUARTER, 18 * 96)
    load, at = demand(times), row_at(times, 16, 19.5)
    load[at : at + 8] = 0.12
    visitors = rng.poisson(4000 * load)
    cpu = 8 + 55 * load + rng.normal(0, 1, len(times))
    seen = see(times, {"visitors": visitors, "orders": rng.binomial(visitors, 0.1), "cpu": cpu})
    seen.is_quiet(7 * 96, at)
    seen.pages(at, within=2)
    seen.flags(at, at + 8, at_least=0.85)
    seen.is_quiet(at + 2)


def _steps_for_good(rng, step, size):
    times = every(step, 26 * DAY // step)
    cpu, at = 10 + 50 * demand(times) + rng.normal(0, 2, len(times)), row_at(times, 14, 15)
    settled, dip = row_at(times, 20, 0), row_at(times, 24, 20)
    cpu[at:] += size
    cpu[dip : dip + 6] -= 30
    seen = see(times, {"cpu": cpu})
    seen.pages(at, within=2)
    seen.flags(settled, dip, at_most=0.01)
    seen.is_quiet(at + 5, dip)
    seen.pages(dip, within=6)
    assert "new_normal" in [each.ended_by for each in seen.incidents if each.start == at]


@case
def lasting_step_on_a_daily_cycle(rng):
    """A release adds to the load for good. It pages once, ends as a new normal, and the cycle still holds."""
    _steps_for_good(rng, 5 * MINUTE, 100)


@case
def lasting_step_on_a_cycle_of_few_rows(rng):
    """The same where the profile takes the step over before a mode would."""
    _steps_for_good(rng, rng.choice([10 * MINUTE, QUARTER, HOUR]), 100)


@case
def outage_in_hourly_readings(rng):
    """Four weeks of hourly readings are enough to page for an empty evening, and to say what was due."""
    times = every(HOUR, 30 * 24)
    calls, at = 800 * demand(times) * rng.normal(1, 0.05, len(times)), row_at(times, 28, 20)
    calls[at : at + 3] = 0
    seen = see(times, {"calls": calls})
    seen.is_quiet(7 * 24, at)
    expects(seen.pages(at, within=2), 500, 1000)


@case
def half_the_traffic_in_fast_readings(rng):
    """With a reading every ten seconds, a peak that halves on the fifth day pages within a minute."""
    times = every(10, 5 * 8640)
    load, at = demand(times), row_at(times, 4, 20)
    load[at : at + 120] /= 2
    seen = see(times, {"requests": rng.poisson(2500 * load), "latency": rng.normal(80, 6, len(times))})
    seen.is_quiet(2 * 8640, at)
    seen.pages(at, within=6, naming="requests")
    seen.flags(at, at + 120, at_least=0.9)


@case
def slow_fade_at_the_peak(rng):
    """An evening peak that never comes pages, though no reading jumps and none is out of range."""
    times = every(QUARTER, 24 * 96)
    load, at = demand(times), row_at(times, 22, 16)
    load[at : at + 28] = np.minimum(load[at : at + 28], load[at])
    seen = see(times, {"streams": 9000 * load * rng.normal(1, 0.03, len(times))})
    seen.is_quiet(7 * 96, at)
    seen.pages(at, within=16)


@case
def office_outage_at_noon(rng):
    """An office has no logins at night or at weekends. None at noon on a Thursday pages."""
    times = every(QUARTER, 33 * 96)
    is_open = (hour_of(times) >= 8) & (hour_of(times) < 18) & ~is_weekend(times)
    logins, at = rng.poisson(250 * is_open), row_at(times, 31, 12)
    logins[at : at + 6] = 0
    seen = see(times, {"logins": logins})
    seen.is_quiet(21 * 96, at)
    expects(seen.pages(at, within=2), 150, 350)


@case
def shop_is_busy_at_night(rng):
    """Tills that are silent from 21:00 to 07:00 page when they do a day's trade at 03:00."""
    times = every(2 * MINUTE, 13 * 720)
    is_open, at = (hour_of(times) >= 7) & (hour_of(times) < 21), row_at(times, 12, 3)
    is_open[at : at + 15] = True
    sales = rng.poisson(90 * is_open)
    seen = see(times, {"sales": sales, "revenue": sales * rng.normal(14, 1, len(times))})
    seen.is_quiet(6 * 720, at)
    seen.pages(at, within=4)


@case
def busy_weekends(rng):
    """A game has 2.5 times the players at weekends. A Saturday evening with a weekday's players pages."""
    times = every(HOUR, 8 * 168)
    players, at = 3000 * demand(times) * np.where(is_weekend(times), 2.5, 1), row_at(times, 54, 17)
    players[at : at + 6] /= 2.5
    players *= rng.normal(1, 0.04, len(times))
    seen = see(times, {"players": players, "matches": rng.poisson(players / 8)})
    seen.is_quiet(3 * 168, at)
    seen.pages(at, within=4)


@case
def weekly_report(rng):
    """A job on Sunday mornings pages no one after a month. The same load on a Tuesday does."""
    times = every(QUARTER, 45 * 96)
    runs = ((times - MONDAY) // DAY % 7 == 6) & (hour_of(times) >= 4) & (hour_of(times) < 6)
    at = row_at(times, 43, 4)
    runs[at : at + 8] = True
    seen = see(times, {"reads": rng.normal(300, 20, len(times)) + 900 * runs})
    seen.is_quiet(28 * 96, at)
    seen.pages(at, within=3)


def _backups(rng, times, runs):
    noise = rng.normal(size=(4, len(times)))
    return {
        "network": 12 + 1.5 * noise[0] + 85 * runs,
        "io_wait": 3 + 0.4 * noise[1] + 14 * runs,
        "memory": 61 + noise[2],
        "threads": 220 + 6 * noise[3],
    }


def _is_backup_time(times):
    return (hour_of(times) >= 1.5) & (hour_of(times) < 2.25)


@case
def nightly_backup(rng):
    """A backup at 01:30 pages no one after ten days. One at 11:00 does."""
    times = every(QUARTER, 30 * 96)
    runs, at = _is_backup_time(times), row_at(times, 28, 11)
    runs[at : at + 3] = True
    seen = see(times, _backups(rng, times, runs))
    seen.is_quiet(10 * 96, at)
    seen.pages(at, within=3)


@case
def nightly_backup_is_skipped(rng):
    """After four weeks of backups, a night without one is flagged."""
    times = every(QUARTER, 30 * 96)
    runs, at = _is_backup_time(times), row_at(times, 29, 1.5)
    runs[at : at + 3] = False
    see(times, _backups(rng, times, runs)).flags(at, at + 3, at_least=0.6)


@case
def nightly_backup_is_added_later(rng):
    """A new backup pages on its first night, and no longer after ten. One at 16:00 still does."""
    times = every(3 * MINUTE, 36 * 480)
    first, at = row_at(times, 14, 1.5), row_at(times, 35, 16)
    runs = _is_backup_time(times) & (np.arange(len(times)) >= first)
    runs[at : at + 15] = True
    seen = see(times, _backups(rng, times, runs))
    seen.pages(first, within=4)
    seen.is_quiet(first + 10 * 480, at)
    seen.pages(at, within=4)


@case
def period_in_time(rng):
    """A kiln fires every 100 minutes. With that period given, a firing that fails pages."""
    times = every(30, 45 * 200)
    heat = np.interp(np.arange(len(times)) % 200, [0, 30, 120, 160, 200], [200, 900, 900, 200, 200])
    heat[8400:8600] = 200
    seen = see(times, {"heat": heat + rng.normal(0, 8, len(times))}, period="100m")
    seen.is_quiet(2400, 8400)
    seen.pages(8400, within=30)


@case
def period_in_rows(rng):
    """A press has a stroke of 37 rows, and no times. A usual force at the wrong point of it pages."""
    stroke = np.arange(37 * 120) % 37
    force, at = 40 * np.sin(np.pi * stroke / 37) ** 2, 37 * 110 + 16
    force[at : at + 5] = 5
    noise = rng.normal(0, 0.8, (2, len(force)))
    seen = see(None, {"force": force + noise[0], "oil": 55 + noise[1]}, period=37)
    seen.is_quiet(37 * 25, at)
    expects(seen.pages(at, within=4, naming="force"), 30, 50)


@case
def no_cycle_loses_nothing(rng):
    """Over five weeks of plain noise, few rows are flagged, and nearly every spike of eight deviations is."""
    values, spikes = rng.normal(size=(5, 35 * 96)), np.arange(400, 35 * 96, 150)
    values[spikes % 4, spikes] += 8
    seen = see(every(QUARTER, 35 * 96), dict(zip("abcde", values, strict=True)))
    flags = seen.verdicts.is_outlier
    assert flags[spikes].mean() >= 0.9, f"{flags[spikes].sum()} of {len(spikes)} spikes are flagged"
    assert np.delete(flags, spikes).mean() < 0.006, f"{np.delete(flags, spikes).sum()} other rows are flagged"


@case
def weekends_stay_known(rng):
    """Weekends at half the level are still no news in the second month."""
    times = every(5 * MINUTE, 49 * 288)
    load = (100 + 50 * np.sin(times * 2 * np.pi / DAY)) * np.where(is_weekend(times), 0.4, 1)
    seen = see(times, {"load": load + rng.normal(0, 2, len(times))})
    seen.is_quiet(21 * 288)
    seen.flags(21 * 288, len(times), at_most=0.005)
