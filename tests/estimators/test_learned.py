import numpy as np

from streammahal import Detector, KeyedDetector
from streammahal.estimators.learned import learned, warmup_by_slot

MONDAY = np.datetime64("2025-03-03", "s").astype(float)


def noise(rows):
    return np.random.default_rng(0).normal(size=rows)


def test_a_weekly_cycle_starts_on_monday():
    days = np.arange(48 * 7 * 6) / 48
    detector = Detector()
    detector.process((100 - 50 * (days % 7 >= 5) + noise(len(days)))[:, None], times=MONDAY + 86_400 * days)
    (week,) = (cycle for cycle in learned(detector).cycles if cycle.kind == "week")
    np.testing.assert_allclose(week.values.reshape(7, 48).mean(axis=1), [100] * 5 + [50] * 2, atol=2)


def test_a_daily_cycle_is_in_utc_after_the_clocks_have_changed():
    times = MONDAY + 300.0 * np.arange(288 * 12)
    local_hours = (times / 3600 + np.where(times < MONDAY + 6 * 86_400 + 7 * 3600, -5, -4)) % 24
    detector = Detector(timezone="America/New_York")
    detector.process((50 * (local_hours // 1 == 9) + noise(len(times)))[:, None], times=times)
    (day,) = learned(detector).cycles
    np.testing.assert_allclose(day.values.reshape(24, 12).mean(axis=1), 50 * (np.arange(24) == 13), atol=2)


def test_a_key_has_its_own_period_and_none_is_told_in_warm_up():
    fleet, rows = KeyedDetector(Detector(period=288)), np.arange(288 * 8)
    fleet.process((20 * (rows % 288 < 72) + noise(len(rows)))[:, None], ["old"] * len(rows))
    fleet.process(noise((10, 1)), ["new"] * 10)
    (cycle,) = learned(fleet, "old").cycles
    assert (cycle.kind, cycle.length) == ("period", 288)
    np.testing.assert_allclose(cycle.values.reshape(4, 72).mean(axis=1), [20, 0, 0, 0], atol=1)
    assert learned(fleet, "new") is learned(fleet, "absent") is None
    assert warmup_by_slot(fleet).tolist() == [1, fleet.warmup_progress("new")]
