"""Labels, flags and metrics, against values worked out on paper."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from streammahal import InputError
from streammahal.experiments.labels import read_labels
from streammahal.experiments.metrics import CURVE_POINTS, Metrics, measure
from streammahal.experiments.peers import rank_and_flag
from streammahal.experiments.streams import Stream


def measured(labels, flags, scores=None, keys=None):
    stream = Stream.of("s", np.zeros((len(labels), 1)), labels, keys)
    return measure(stream, np.array(flags if scores is None else scores, float), np.array(flags, bool))


def test_each_metric():
    result, _ = measured(
        labels=[0, 1, 1, 1, 0, 0, 1, 0], flags=[0, 0, 0, 1, 1, 0, 0, 0], scores=[1, 4, 6, 8, 7, 2, 5, 3]
    )
    assert result == pytest.approx(
        Metrics(
            roc_auc=13 / 16,
            average_precision=(1 + 2 / 3 + 3 / 4 + 4 / 5) / 4,
            false_alarm_rate=1 / 4,
            f1=1 / 3,  # point adjustment would give 3/4
            best_f1=8 / 9,
            events=2,
            events_caught=1,
            delay=(2 + 1) / 2,
        )
    )


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_figures_are_scikit_learns(decimals):
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.1
    scores = np.round(rng.normal(size=2000) + labels, decimals)
    result, _ = measured(labels, scores > 1, scores)
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert result.average_precision == pytest.approx(metrics.average_precision_score(labels, scores))
    assert result.f1 == pytest.approx(metrics.f1_score(labels, scores > 1))


def test_events_follow_their_key():
    result, _ = measured(labels=[1, 0, 1, 1, 1, 1], flags=[0, 0, 0, 0, 1, 1], keys=list("ababab"))
    assert (result.events, result.events_caught, result.delay) == (2, 2, 1.5)
    result, _ = measured(labels=[0, 1, 1, 0], flags=[0, 1, 0, 0], keys=list("aabb"))
    assert (result.events, result.events_caught) == (2, 1)


def test_missing_an_event_is_worse_than_catching_it_late():
    labels = [1, 1, 0, 1, 1, 1, 1, 0]
    late, _ = measured(labels, flags=[1, 0, 0, 0, 0, 0, 1, 0])
    missed, _ = measured(labels, flags=[1, 0, 0, 0, 0, 0, 0, 1])
    blind, _ = measured(labels, flags=[0] * 8)
    assert (late.delay, missed.delay, blind.delay) == (1.5, 2, 3)


def test_rows_with_no_label_count_for_nothing():
    assert measured([0, None, 1, None, 1], [0, 1, 0, 1, 1])[0] == measured([0, 1, 1], [0, 0, 1])[0]


def test_a_stream_of_one_class_gives_what_is_defined():
    assert measured([0, 0, 0, 0], [0, 1, 0, 0]) == (Metrics(false_alarm_rate=0.25), None)
    assert measured([1, 1], [1, 1]) == (Metrics(f1=1, events=1, events_caught=1, delay=0), None)


def test_a_thinned_curve_keeps_its_area():
    rng = np.random.default_rng(0)
    labels = rng.random(50_000) < 0.1
    result, curves = measured(labels, labels, rng.normal(size=50_000) + 2 * labels)
    x, y = curves.roc
    assert len(x) <= CURVE_POINTS
    assert np.trapezoid(y, x) == pytest.approx(result.roc_auc, abs=0.001)


def test_a_peers_cut_flags_about_alpha_and_never_looks_ahead():
    scores, keys = np.random.default_rng(0).normal(size=20_000), np.arange(20_000) % 2
    scores[keys == 1] += 100
    scores[:200] = 1e6
    ranks, flags = rank_and_flag(scores, keys, alpha=0.01, warmup=100)
    assert ranks[:200].max() < ranks[200:].min()
    assert [flags[keys == key].mean() for key in (0, 1)] == pytest.approx([0.01, 0.01], abs=0.003)
    assert (rank_and_flag(scores[:3000], keys[:3000], 0.01, 100)[1] == flags[:3000]).all()


def test_the_end_of_a_peers_own_warm_up_is_no_alarm():
    scores = np.append(np.zeros(500), np.linspace(1, 0.5, 500))
    scores[[700, 800]] = np.nan, np.inf
    ranks, flags = rank_and_flag(scores, np.zeros(1000, int), alpha=0.01, warmup=100)
    assert np.flatnonzero(flags).tolist() == [800]
    assert np.isfinite(ranks).all()


@pytest.mark.parametrize(
    ("no", "yes", "normal"),
    [
        ("0", "1", ()),
        ("0.0", "1.0", ()),
        ("0,00", "1,00", ()),
        ("FALSE", "True", ()),
        ("no", " Yes ", ()),
        ("Normal", "Attack", ()),
        (None, "x", ()),
        ("1.0", "-1", [1]),
        ("FALSCH", "WAHR", ["falsch"]),
        ("0", "7", ["0"]),
    ],
)
def test_label_spellings(no, yes, normal):
    assert read_labels(pl.Series([no, yes, no]), normal, "f").tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("texts", "normal", "message"),
    [
        (["1", "-1"], (), "'1', '-1'. Say with --normal"),
        (["0", "1", "2"], (), "Say with --normal"),
        (["0", "1"], ["ok"], "no label is one that --normal names"),
        (["", "NA"], (), "is empty"),
    ],
)
def test_doubtful_labels_are_refused(texts, normal, message):
    with pytest.raises(InputError, match=message):
        read_labels(pl.Series(texts), normal, "f")
