from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streammahal.web import timelines as module
from streammahal.web.timelines import ALL, CELLS, RECENT_SECONDS, Timelines


def add(timelines, lines, at, scores):
    verdicts = SimpleNamespace(
        distance_sq=2.0 * scores,
        threshold_sq=np.full(len(scores), 2.0),
        is_warm=scores != 0,
        flagged=np.flatnonzero(scores > 1),
    )
    timelines.add(np.array(lines), np.array(at, float), verdicts)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 20_000), st.integers(1, 50))
def test_thinning_keeps_each_stretchs_peak_however_the_rows_are_cut(seed, rows, cuts):
    random = np.random.default_rng(seed)
    scores, lines = random.lognormal(size=rows).round(2) + 1, random.choice([ALL, 1, 40], rows)
    whole, cut = Timelines(41), Timelines(41)
    add(whole, lines, np.arange(rows), scores)
    for part in np.array_split(np.arange(rows), cuts):
        add(cut, lines[part], part, scores[part])
    for line in (ALL, 1, 40):
        own = np.flatnonzero((lines == line) | (line == ALL))
        found = whole.read(line)
        assert found.records == len(own)
        assert len(found.at) <= CELLS
        width = next(2**power for power in range(20) if -(-len(own) // 2**power) == len(found.at))
        stretches = [scores[own[start : start + width]] for start in range(0, len(own), width)]
        np.testing.assert_allclose(found.peak, [each.max() for each in stretches], rtol=1e-3)
        np.testing.assert_allclose(found.mean, [each.mean() for each in stretches], rtol=1e-3)
        np.testing.assert_allclose(found.peak, scores[found.at.astype(int)], rtol=1e-3)
        np.testing.assert_array_equal(cut.read(line).at, found.at)
        assert whole.read(line, points=5).peak.max(initial=0) == found.peak.max(initial=0)


def test_warm_up_is_left_out_and_a_record_with_no_time_takes_the_last():
    timelines = Timelines(1)
    add(timelines, [ALL] * 2, [10, 11], np.array([0, 0.5]))
    add(timelines, [ALL], [np.nan], np.array([np.inf]))
    found = timelines.read(ALL)
    assert found.at.tolist() == [11, 11]
    assert 1e200 < found.peak[1] < np.inf


def test_the_recent_view_has_a_point_a_second_and_forgets(monkeypatch):
    timelines = Timelines(2)
    for second in range(0, 2 * RECENT_SECONDS + 50, 7):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda second=second: second + 0.5))
        add(timelines, [1, 1], [second, second], np.array([0.5, 1.0 + second]))
    recent = timelines.read(1, recent=True)
    assert recent.at.tolist() == [at for at in range(0, second + 1, 7) if at > second - RECENT_SECONDS]
    assert recent.peak.tolist() == (recent.at + 1).tolist()
    timelines.clear(1)
    assert timelines.read(1).records == timelines.read(1, recent=True).records == timelines.flags()[1] == 0
