import tracemalloc

import numpy as np
import pytest

from streammahal.records.batch import Batch, Partition, Reject
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings
from streammahal.web import history
from streammahal.web.details import find_incident, incident_details, key_details
from streammahal.web.incident_plots import MARGIN
from streammahal.web.overview import IncidentTable, overview
from streammahal.web.page import to_json
from streammahal.web.report import MOST_KEYS, report_data
from streammahal.web.set_aside import MOST_KINDS, SetAside
from tests.web.runs import batches, feeding, fleet, readings


def details_of(feed, incident):
    return incident_details(find_incident(IncidentTable(feed.monitor), incident.key, incident.id))


@pytest.mark.parametrize("seed", range(4))
def test_an_incidents_plot_does_not_depend_on_batches_or_on_how_many_rows_are_held(monkeypatch, seed):
    random = np.random.default_rng(seed)
    values, keys = fleet(3, 8000)
    for start in random.integers(500, 7900, 6):
        values[random.integers(3) :: 3][start : start + random.integers(1, 400), 2] += 30
    plots = []
    monkeypatch.setattr("streammahal.web.monitor._MOST_WAITING_BYTES", 30_000)
    for size, most_bytes in ((None, history.ROW_BYTES), (int(random.integers(50, 5000)), 300_000)):
        monkeypatch.setattr(history, "ROW_BYTES", most_bytes)
        with feeding(textbook=False) as feed:
            feed.play(batches(values, keys, size=size))
        plots.append([to_json(details_of(feed, incident)) for incident in feed.incidents])
    assert feed.monitor.histories[None].recent.blocks[0].first > 15_000
    assert len(plots[0]) >= 3
    assert plots[0] == plots[1]


def test_a_long_incident_keeps_the_rows_around_its_start_its_peak_and_its_end(monkeypatch):
    monkeypatch.setattr(history, "ROW_BYTES", 200_000)
    monkeypatch.setattr("streammahal.web.monitor._MOST_WAITING_BYTES", 30_000)
    values = readings(12_000)
    values[1000:9000, 2] += 30
    values[5000, 2] += 30
    with feeding(freeze_after=500) as feed:
        feed.play(batches(values, size=700))
    details = details_of(feed, *feed.incidents)
    kept = [np.arange(row - MARGIN, row + MARGIN + 1) for row in (1000, 5000, 8999)]
    np.testing.assert_array_equal(details["rows"]["position"], np.concatenate(kept))
    assert details["rows"]["after_cuts"].tolist() == [len(kept[0]), 2 * len(kept[0])]
    assert details["rows"]["position"][details["peak_index"]] == 5000


def test_a_jump_is_shown_against_its_forecast_and_a_reading_outside_its_band_is_flagged():
    values = np.random.default_rng(0).normal(size=(4000, 1)).cumsum(axis=0)
    values[3000] += 40
    with feeding(textbook=False) as feed:
        feed.play(batches(values, features=("level",)))
    details = details_of(feed, next(each for each in feed.incidents if each.peak_at == 3000))
    (feature,), peak = details["rows"]["features"], details["peak_index"]
    assert feature["is_forecast"]
    assert feature["expected"][peak] == pytest.approx(details["causes"][0].expected, abs=0.01)
    is_outside = np.abs(feature["value"] - feature["expected"]) > feature["reach"]
    assert is_outside[peak]
    assert (details["rows"]["score"][is_outside] > 1).all()


def test_a_feature_that_comes_late_keeps_its_own_column():
    values = readings(600)
    with feeding() as feed:
        feed.play(batches(values[:300, 1:], features=("pressure", "noise")))
        feed.play(batches(values[300:], first=300))
        feed.play(batches(values[:100, :1], features=("flow",), first=600))
    rows = key_details(feed.monitor, IncidentTable(feed.monitor), "")["rows"]
    drawn = {each["name"]: each["value"] for each in rows["features"]}
    np.testing.assert_allclose(drawn["flow"], np.r_[values[400:, 0], values[:100, 0]], atol=1e-2)
    np.testing.assert_allclose(drawn["noise"], np.r_[values[400:, 2], [np.nan] * 100], atol=1e-2)


def test_a_storm_leaves_the_strongest_incidents_with_their_readings(monkeypatch):
    monkeypatch.setattr(history, "ROW_BYTES", 2_000_000)
    monkeypatch.setattr(history, "ENDED_INCIDENTS", 250)
    values = readings(100_000)
    values[1000::100, 2] += np.random.default_rng(1).uniform(40, 60, 990)
    with feeding(freeze_after=500) as feed:
        feed.play(batches(values, size=3000))
    data, strongest = report_data(feed.monitor), sorted(feed.incidents, key=lambda each: -each.peak)
    assert data["run"]["opened"] == len(strongest) == 990
    assert len(data["run"]["incidents"]) <= 500
    assert [each["id"] for each in data["incidents"]] == [
        each.id for each in strongest[: history.SAVED_PLOTS]
    ]
    assert all(each["peak_index"] is not None for each in data["incidents"])


def test_a_full_report_stays_under_5_mb(tmp_path):
    values, keys = fleet(MOST_KEYS + 100, 140, "{:05}" + "x" * 60)
    values[-2500:, 2] += np.logspace(2, 12, 2500)
    with feeding(report=tmp_path / "out.html") as feed:
        feed.play(batches(values, keys, size=100_000))
    data = report_data(feed.monitor)
    assert (len(data["keys"]), len(data["incidents"])) == (MOST_KEYS, history.SAVED_PLOTS)
    assert (tmp_path / "out.html").stat().st_size < 5_000_000


def test_memory_is_flat_under_endless_new_keys(monkeypatch):
    monkeypatch.setattr(history, "ROW_BYTES", 2_000_000)
    values, sizes = readings(20_000), []
    with feeding(serve=0, max_keys=400) as feed:
        feed.write = lambda outcome: None
        for turn in range(12):
            if turn == 4:
                tracemalloc.start()
            feed.play(batches(values, np.char.mod(f"{turn}-%d", np.arange(len(values)) // 50), size=10_000))
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert feed.monitor.tally.evictions == 4400
    assert sizes[-1] < sizes[6] + 200_000


def test_a_revoked_partition_takes_its_models_and_open_incidents_along():
    first, second = Partition("t", 0), Partition("t", 1)
    values = readings(300)
    values[-1] += 1000

    def listed():
        run = overview(feed.monitor, incidents=9, keys=9)
        return [sorted(each["key"] for each in run[part]) for part in ("keys", "incidents")]

    with feeding(serve=0) as feed:
        feed.play([*batches(values, origin=first), *batches(values, origin=second)])
        assert listed() == [["t[0]", "t[1]"]] * 2
        del feed.pipelines[first]
        feed.play([])
        assert (listed(), feed.monitor.open_incidents) == ([["t[1]"]] * 2, 1)
        assert details_of(feed, feed.incidents[1])["key"] == "t[1]"


def test_a_key_is_shown_as_on_its_own_partition_where_all_start_from_one_trained_model():
    values, keys = fleet(2, 200)
    trained = Pipeline.start(ModelSettings(textbook=True), keyed=True)
    trained.step(next(batches(values, keys)))
    origins = [Partition("t", number) for number in range(3)]
    values[-1] += 1000
    with feeding(pipelines={each: Pipeline(trained.model.with_settings()) for each in origins}) as feed:
        feed.play(batches(values[1::2], keys[1::2], origin=origins[1]))
    run = overview(feed.monitor, incidents=9, keys=9)
    assert run["models"] == 2
    assert {each["key"]: each["flags"] for each in run["keys"]} == {"pump-0": 0, "pump-1": 1}
    assert len(key_details(feed.monitor, IncidentTable(feed.monitor), "pump-1")["rows"]["position"]) == 200


def test_reasons_are_counted_by_kind_and_the_kinds_are_bounded():
    reasons = ["3 cells, not 4", "flow: 'x' is not a number", "9 cells, not 4", *("a" * n for n in range(99))]
    batch, counts = Batch.empty(), SetAside()
    batch.rejects = [Reject(row, reason, b"") for row, reason in enumerate(reasons)]
    counts.add(batch)
    cells, text, *others = counts.kinds.values()
    assert (cells.count, cells.reason, cells.place, text.count) == (2, "9 cells, not 4", "row 2", 1)
    assert len(others) == MOST_KINDS - 2
