import csv
import io
import json

import numpy as np
import pytest
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from streammahal import Detector, InputError, KeyedDetector, SettingsError
from streammahal.experiments.evaluation import evaluate
from streammahal.experiments.simulated import TROUBLES, simulate
from streammahal.experiments.streams import Stream

SPIKES = simulate("spikes", seed=0, rows=1500)


def untimed(results):
    return results.runs.drop("rows_per_second")


def test_the_default_beats_rivers_documented_figures_on_shuttle():
    run = evaluate("shuttle", "streammahal").runs.row(0, named=True)
    assert run["rows"] == 10_000
    assert run["roc_auc"] > 0.965


@pytest.mark.parametrize("name", TROUBLES)
def test_simulated_streams_are_seeded_and_their_trouble_is_real(name):
    assert np.array_equal(simulate(name, 1).values, simulate(name, 1).values)
    assert not np.array_equal(simulate(name, 1).values, simulate(name, 2).values)
    assert evaluate(name, "streammahal").runs["roc_auc"][0] > 0.7
    assert evaluate(name, "streammahal", rows=3).runs["rows"][0] == 3


def test_a_peer_scores_each_row_before_it_learns_it():
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(n_trees=3, seed=7), []
    ready_made = model.clone()
    for row in SPIKES.values.tolist():
        scores.append(model.score_one(dict(zip(SPIKES.features, row, strict=True))))
        model.learn_one(dict(zip(SPIKES.features, row, strict=True)))
    stream = Stream.of(
        "s", [dict(zip(SPIKES.features, row, strict=True)) for row in SPIKES.values], SPIKES.labels
    )
    detectors = [{"model": "river.anomaly.HalfSpaceTrees", "n_trees": 3}, ready_made]
    runs = evaluate(stream, detectors, seeds=[7], jobs=1).runs
    assert runs["roc_auc"].to_list() == pytest.approx([roc_auc_score(SPIKES.labels, scores)] * 2)


def test_each_key_has_its_own_model():
    keys = np.arange(1500) % 2
    values = SPIKES.values * (1 + 50 * keys[:, None])
    values[::7, 0] = np.nan
    verdicts = KeyedDetector(Detector(alpha=0.01)).process(values, keys)
    keyed, mixed = Stream.of("keyed", values, SPIKES.labels, keys), Stream.of("mixed", values, SPIKES.labels)
    detectors = ["streammahal", {"model": "LODA", "n_random_cuts": 10}]
    runs = evaluate([keyed, mixed], detectors, alpha=0.01, jobs=1).runs
    assert runs["roc_auc"][0] == pytest.approx(roc_auc_score(SPIKES.labels, verdicts.score))
    assert runs["false_alarm_rate"][0] == verdicts.is_outlier[SPIKES.labels == 0].mean()
    assert runs["roc_auc"][1] > runs["roc_auc"][3]


def test_grids_and_seeds_give_the_same_on_any_number_of_cores():
    detectors = [{"halflife": [100, 1000], "robust": [True, False]}, {"model": "HalfSpaceTrees", "height": 3}]
    streams, calls = ["drift", Stream.of("fixed", SPIKES.values, SPIKES.labels)], []
    one = evaluate(streams, detectors, seeds=[0, 1], rows=1500, jobs=1)
    two = evaluate(
        streams, detectors, seeds=[0, 1], rows=1500, jobs=2, progress=lambda *call: calls.append(call)
    )
    assert untimed(one).equals(untimed(two))
    assert calls == [(done, 16) for done in range(17)]
    assert one.runs.filter(stream="fixed")["seed"].to_list() == [None] * 4 + [0, 1]
    assert one.summary["detector"][1] == "streammahal halflife=100 robust=False"
    assert one.summary["roc_auc_deviation"][4] > 0


def test_a_ready_made_detector_is_left_as_it_was():
    detector = Detector(alpha=0.05)
    runs = untimed(evaluate(SPIKES, [detector, {"alpha": 0.05}])).drop("detector")
    assert runs.row(0) == runs.row(1)
    assert detector.rows == 0


def test_settings_as_people_type_them():
    typed = {
        "Name": "typed",
        "alpha": "0.05",
        "Metric": "Standardized",
        "halflife": "null",
        "robust": "False",
    }
    plain = {"alpha": 0.05, "metric": "standardized", "halflife": None, "robust": False}
    runs = untimed(evaluate(SPIKES, [typed, plain])).drop("detector")
    assert runs.row(0) == runs.row(1)


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        ("HalfSpaceTree", "Did you mean 'HalfSpaceTrees'"),
        ("nowhere.Model", "No module named 'nowhere'"),
        ("math.sqrt", "not a class with a method score_one"),
        ({"halflive": 3}, "Did you mean 'halflife'"),
        ({"alpha": [0.1, 2]}, "alpha must be between 0 and 1"),
        ({"model": "LODA", "alpha": "low"}, "alpha must be between 0 and 1"),
        ({"model": "LODA", "scaler": "MinMax"}, "Did you mean 'MinMaxScaler'"),
        ({"model": 3}, "needs the methods"),
        ({"alpha": []}, "from 1 to 10,000 points"),
        ({"warmup": list(range(101)), "halflife": list(range(101))}, "from 1 to 10,000 points"),
        ("textbook", "2 detectors are called 'textbook'"),
    ],
)
def test_a_wrong_detector_is_named_before_any_run(detector, message):
    with pytest.raises(SettingsError, match=message):
        evaluate(SPIKES, ["textbook", detector], progress=pytest.fail)


def test_it_is_an_error_if_every_run_fails():
    with pytest.raises(InputError, match="GaussianScorer failed on spikes with seed 0: at row 0"):
        evaluate(SPIKES, "GaussianScorer", jobs=1)


class Fragile:
    def score_one(self, x):
        return x["a"]

    def learn_one(self, x):
        pass


def test_a_detector_that_fails_costs_only_its_own_runs(caplog):
    streams = [Stream.of("has a", [{"a": label} for label in SPIKES.labels], SPIKES.labels), SPIKES]
    results = evaluate(streams, [Fragile, "textbook"], jobs=1)
    assert results.failures.rows() == [("spikes", "Fragile", 0, "at row 0, KeyError('a')")]
    assert untimed(results)[1:].equals(untimed(evaluate(streams, "textbook")))
    assert results.runs["detector"][0] == "Fragile"
    assert "Fragile failed on spikes" in caplog.text
    # Its mean would be of the easy stream alone.
    assert "Fragile" not in str(results).partition("Mean of 2 streams")[2].partition("Pages")[0]


def test_users_text_stays_text():
    names = ["=1+1", "@SUM(A1)", " -2", "a;=1", "[red]\x1b[2J"]
    results = evaluate(SPIKES, [{"name": name} for name in names])
    cells = [row["detector"] for row in csv.DictReader(io.StringIO(results.to_csv()))]
    assert cells == ["'=1+1", "'@SUM(A1)", "' -2", *names[3:]]
    assert [run["detector"] for run in json.loads(results.to_json())] == names
    assert "[red]\\x1b[2J" in str(results)
