import numpy as np
import pytest

from streammahal.web.timelines import MOST_CELLS, Timelines


def add(timelines, slots, scores, first=0, codes=None):
    positions = first + np.arange(len(slots))
    return timelines.add(slots, slots + 100 if codes is None else codes, positions, positions * 2.0, scores)


@pytest.mark.parametrize("seed", range(5))
def test_each_line_keeps_its_peaks_as_keys_and_rows_grow(seed):
    random, timelines = np.random.default_rng(seed), Timelines()
    slots = (random.random(60_000) * np.linspace(1, 40, 60_000)).astype(np.int64)
    scores = random.exponential(0.2, len(slots))
    for rows in np.array_split(np.arange(len(slots)), random.integers(1, 50)):
        timelines.fit(int(slots[rows].max()) + 1, 100_000)
        add(timelines, slots[rows], scores[rows], rows[0])
    assert timelines.flags(40).tolist() == np.bincount(slots[scores > 1], minlength=40).tolist()
    for slot in range(30):
        for points in (MOST_CELLS, 10):
            line = timelines.read(slot, points)
            assert min(points, 64) // 2 <= len(line.score) <= min(points, 64)
            assert line.score.max() == scores[slots == slot].max()
            assert (slots[line.position] == slot).all() and (np.diff(line.position) > 0).all()
            np.testing.assert_array_equal([line.score, line.time], [scores[line.position], 2 * line.position])


def test_a_slot_starts_afresh_for_another_key_and_warm_up_is_not_drawn():
    timelines, slots = Timelines(), np.array([0, 0, -1, 0, 0, 0])
    timelines.fit(1, 1 << 20)
    ordinals = add(timelines, slots, np.array([5, 5, 5, np.nan, 0.5, 2]), codes=np.array([1, 1, 3, 2, 2, 2]))
    assert ordinals.tolist() == [0, 1, 0, 0, 1, 2]
    assert timelines.read(1) is None
    assert (timelines.read(0).score.tolist(), timelines.flags(1).tolist()) == ([0.5, 2], [1])
