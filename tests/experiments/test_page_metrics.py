"""Pages against events, by values worked out on paper."""

import numpy as np
import pytest

from streammahal.experiments.page_metrics import PageCounts, count_pages


def labelled(rows, *runs):
    labels = np.zeros(rows)
    for first, last in runs:
        labels[first : last + 1] = 1
    return labels


def counted(labels, pages, keys=None):
    return count_pages(labels, np.array(pages, np.int64), keys)


def test_each_figure():
    counts = counted(labelled(2000, (100, 149), (500, 500), (900, 950)), [1500, 140, 104, 495, 20])
    assert counts == PageCounts(rows=2000, events=3, pages=5, false_pages=2, delays=(4, 0), missed_delay=61)
    assert (counts.caught, counts.f1, counts.false_per_10k, counts.delay) == (2, 4 / 8, 10, 65 / 3)


@pytest.mark.parametrize(("page", "caught"), [(89, 0), (90, 1), (130, 1), (131, 0)])
def test_a_page_may_come_ten_rows_early_or_late(page, caught):
    counts = counted(labelled(200, (100, 120)), [page])
    assert (counts.caught, counts.false_pages) == (caught, 1 - caught)


@pytest.mark.parametrize(("between", "events"), [(29, 1), (30, 2)])
def test_runs_under_thirty_rows_apart_are_one_event(between, events):
    assert counted(labelled(100, (0, 9), (10 + between, 99)), []).events == events


def test_events_and_pages_follow_their_key():
    keys, labels = np.arange(400) % 4, np.zeros(400)
    labels[[396, 1, 202]] = 1  # the last row of key 0, the first of key 1, and one of key 2
    counts = counted(labels, [203, 202 + 4 * 10, 5], keys)
    assert counts == PageCounts(rows=400, events=3, pages=3, false_pages=1, delays=(1, 10), missed_delay=11)


def test_a_row_with_no_label_has_no_false_page():
    labels = labelled(300, (200, 220))
    labels[:100] = labels[205] = np.nan
    assert counted(labels, [50, 205]) == PageCounts(
        rows=199, events=1, pages=1, false_pages=0, delays=(5,), missed_delay=0
    )


def test_figures_that_are_undefined():
    counts = counted(labelled(100), [7])
    assert (counts.f1, counts.delay, counts.false_per_10k) == (None, None, 100)


@pytest.mark.parametrize("seed", range(20))
def test_dropping_a_page_never_lowers_the_delay(seed):
    random = np.random.default_rng(seed)
    labels, pages = (random.random(900) < 0.02).astype(float), np.flatnonzero(random.random(900) < 0.05)
    order = random.permutation(pages)
    delays = [counted(labels, order[dropped:]).delay for dropped in range(len(order) + 1)]
    assert delays == sorted(delays)
    assert delays[0] < delays[-1]


def test_pooling_adds_counts_before_it_divides():
    pooled = PageCounts.pooled([PageCounts(1000, 1, 1, 0, (9,), 0), PageCounts(9000, 3, 7, 5, (1, 2), 20)])
    assert (pooled.f1, pooled.false_per_10k, pooled.delay) == (6 / 12, 5, 8)


@pytest.mark.parametrize("seed", range(20))
def test_interleaved_keys_count_as_their_own_streams(seed):
    random = np.random.default_rng(seed)
    keys, labels = random.integers(3, size=900), (random.random(900) < 0.02).astype(float)
    is_page = random.random(900) < 0.03
    apart = [counted(labels[keys == key], np.flatnonzero(is_page[keys == key])) for key in range(3)]
    assert counted(labels, np.flatnonzero(is_page), keys) == PageCounts.pooled(apart)
