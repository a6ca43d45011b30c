import json
import time

import msgspec
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streammahal import Detector, KeyedDetector, ModelFileError
from streammahal.alerts.incident import Incident
from streammahal.alerts.settings import IncidentSettings
from streammahal.core.eviction import IDLE_ROUNDS
from streammahal.records.batch import Batch, Partition
from streammahal.storage import State
from streammahal.stream.pipeline import Pipeline
from tests.alerts.streams import FEATURES, batch, frozen, rows

CALM = "." * 30


def events(pattern, pipeline=None, **more):
    return list((pipeline or frozen()).step(batch(rows(pattern), **more)).incidents)


def restarted(pipeline):
    copy = Pipeline.from_state(State.from_bytes(pipeline.state().to_bytes()))
    copy.rules = pipeline.rules
    return copy


def test_an_incident_tells_its_peak_and_its_times():
    pattern = "WWWWXW" + CALM
    times = 1_700_000_000.0 + np.arange(len(pattern))
    pipeline = frozen(max_keys=5)
    outcome = pipeline.step(batch(rows(pattern), ["pump-7"] * len(pattern), times, first=100))
    opened, escalated, resolved = outcome.incidents
    assert opened.id == escalated.id == resolved.id
    assert (opened.severity, resolved.severity, resolved.first_severity) == ("warning", "critical", "warning")
    assert (resolved.start, resolved.peak_at, resolved.end, resolved.ended_by) == (100, 104, 105, "recovery")
    assert (resolved.start_time, resolved.end_time) == ("2023-11-14T22:13:20Z", "2023-11-14T22:13:25Z")
    assert resolved.peak == outcome.verdicts.distance_sq[4] / outcome.verdicts.threshold_sq[4]
    assert list(map(msgspec.structs.astuple, resolved.causes)) == outcome.verdicts.causes(4)
    assert opened.message.startswith("pump-7: flow 6.30, expected ")
    assert resolved.message.startswith("pump-7: recovered, after 6 flagged records. At the peak: flow 20.0,")
    assert msgspec.json.decode(msgspec.json.encode(resolved), type=Incident) == resolved
    assert json.loads(msgspec.json.encode(opened))["status"] == "open"


@pytest.mark.parametrize("features", [2, 8, 50])
def test_clean_rows_open_at_most_one_incident_in_100_000(features):
    rng, pipeline, names = (
        np.random.default_rng(features),
        Pipeline(Detector()),
        tuple(map(str, range(features))),
    )
    batches = (batch(rng.normal(size=(100_000, features)), features=names) for _ in range(5))
    assert sum(pipeline.step(each).incidents.opened for each in batches) <= 5


def shifted(first, stop, features=3, by=10):
    values = np.random.default_rng(1).normal(size=(8000, features))
    values[first:stop, 0] += by
    return list(Pipeline(Detector()).step(batch(values, features=tuple(map(str, range(features))))).incidents)


@pytest.mark.parametrize("features", [1, 8, 50])
def test_a_lone_extreme_row_opens_an_incident(features):
    assert [(each.status, each.peak_at) for each in shifted(1000, 1001, features, 15)] == [
        ("open", 1000),
        ("resolved", 1000),
    ]


def test_a_run_of_200_rows_is_one_incident():
    opened, *_, resolved = found = shifted(1000, 1200)
    assert len({each.id for each in found}) == 1
    assert (opened.start, resolved.ended_by) == (1000, "recovery")
    assert 1199 <= resolved.end <= 1199 + len(CALM)  # a stray flag just after the run belongs to it


def test_a_lasting_shift_is_one_incident_that_ends_as_the_new_normal():
    opened, *_, resolved = found = shifted(1000, None)
    assert len({each.id for each in found}) == 1
    assert (opened.start, resolved.ended_by) == (1000, "new_normal")


def test_each_key_counts_its_own_rows():
    pipeline = frozen(max_keys=5)
    assert [each.key for each in events("....X" + CALM * 2, pipeline, keys=list("abbcd" + "a" * 60))] == ["d"]
    assert [(each.key, each.status) for each in events(CALM, pipeline, keys=["d"] * 30)] == [
        ("d", "resolved")
    ]


def test_an_evicted_key_resolves_and_its_heir_starts_afresh():
    keys = ["a", *"b" * IDLE_ROUNDS, "d"]  # b is left out, as a is not idle yet
    found = events(f"X{'X' * IDLE_ROUNDS}X", frozen(max_keys=1), keys=keys)
    assert [(each.key, each.ended_by) for each in found] == [("a", None), ("a", "eviction"), ("d", None)]


def test_a_stream_that_stops_opens_one_incident_and_its_next_record_resolves_that_one():
    pipeline = frozen(max_keys=5)
    pipeline.rules = IncidentSettings(silent_after=0.01)
    time.sleep(0.02)
    assert not pipeline.has_fallen_silent  # it has not begun
    [fault] = events("X..", pipeline, keys=list("abc"))
    time.sleep(0.02)
    assert pipeline.has_fallen_silent
    [stop] = pipeline.fall_silent().incidents
    assert (stop.key, stop.reason, stop.status, stop.severity) == (None, "silence", "open", "critical")
    assert stop.message == "the whole stream has stopped reporting; no record since row 2"
    pipeline = restarted(pipeline)
    time.sleep(0.02)
    assert not pipeline.has_fallen_silent
    assert list(pipeline.open_incidents()) == [fault, stop]
    [back] = events(".", pipeline, keys=["b"], first=3)
    assert (back.id, back.ended_by, back.end) == (stop.id, "recovery", 3)
    assert list(pipeline.open_incidents()) == [fault]


@pytest.mark.parametrize("max_keys", [None, 5])
def test_a_batch_of_rejects_alone_changes_nothing(max_keys):
    pipeline = frozen(max_keys)
    events("X", pipeline, keys=max_keys and ["a"])
    before = pipeline.state().to_bytes()
    assert not pipeline.step(Batch((), np.empty((0, 0)), np.empty(0, np.int64))).incidents
    assert pipeline.state().to_bytes() == before


@settings(max_examples=25)
@example(0, [402], 5)  # a restart in the first rows of a key, before a late feature
@given(st.integers(0, 100), st.lists(st.integers(0, 6000), max_size=8), st.sampled_from([5, 12, 100]))
def test_cuts_and_restarts_change_nothing(seed, cuts, max_keys):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(6000, 3)) * rng.choice([1, 3, 10], size=(6000, 1), p=[0.9, 0.07, 0.03])
    values[:2000, 0] = np.nan
    keys = (rng.integers(5, size=6000) + np.arange(6000) // 400).astype(str)
    times = np.arange(6000.0)

    def start():
        return Pipeline(KeyedDetector(Detector(warmup=20), max_keys=max_keys))

    unbroken, pipeline, found = start(), start(), []
    expected = list(unbroken.step(batch(values, keys, times)).incidents)
    for first, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 6000], strict=True):
        found += pipeline.step(
            batch(values[first:stop], keys[first:stop], times[first:stop], first)
        ).incidents
        pipeline = restarted(pipeline)
    assert found == expected
    assert list(pipeline.open_incidents()) == list(unbroken.open_incidents())

    found += pipeline.end_incidents("end_of_input").incidents
    lives = {}
    for each in found:
        lives.setdefault((each.id, each.key), []).append(each.status)
    assert lives
    assert all(life in (["open", "resolved"], ["open", "escalated", "resolved"]) for life in lives.values())
    assert all(each.key == keys[each.start] for each in found)


def test_ids_tell_streams_apart():
    def first_id(values, origin=None):
        return frozen().step(batch(values, origin=origin)).incidents[0].id

    origins = [None, Partition("a", 0), Partition("a", 1), Partition("b", 0)]
    assert len({first_id(rows("X"), origin) for origin in origins} | {first_id(rows("X") + 0.1)}) == 5
    assert first_id(rows("X")) == first_id(rows("X"))


@pytest.mark.parametrize("keyed", [False, True])
def test_model_files_pass_both_ways_between_python_and_a_pipeline(keyed, tmp_path):
    model, keys = frozen(5 if keyed else None).model, ["a"] if keyed else None
    model.process(rows("."), *filter(None, [keys]), features=FEATURES)
    model.save(tmp_path / "model")
    pipeline = Pipeline.from_state(State.load(tmp_path / "model"))
    assert len(events("X", pipeline, keys=keys)) == 1
    pipeline.state().save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").features == FEATURES


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("clock.keys", [7]),
        ("clock.rows", [-1]),
        ("episode.slot", [7]),
        ("episode.feature", [[7, 0, 1]]),
        ("episode.reason", [77]),
        ("pace.seen", [1, 2]),
    ],
)
def test_incidents_that_do_not_fit_the_model_are_refused(name, value):
    pipeline = frozen()
    events("X", pipeline)
    state = pipeline.state()
    state.arrays[f"incidents.{name}"] = np.array(value)
    with pytest.raises(ModelFileError, match="pumps is damaged"):
        Pipeline.from_state(state, "pumps")


def test_an_incident_goes_on_when_another_feature_is_dropped():
    pipeline = frozen()
    (opened,) = pipeline.step(batch(rows("XXX")[:, ::-1])).incidents
    pipeline.drop_features(["flow"])
    rest = batch(rows("XXX" + CALM)[:, 1::-1], first=3, features=FEATURES[1:])
    (resolved,) = restarted(pipeline).step(rest).incidents
    assert (resolved.id, resolved.count, resolved.causes[0].feature) == (opened.id, 6, "temperature")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("first", "second"), [(300, 12), (40, -10), (12, 40), (7, 12)])
def test_a_second_fault_pages_at_once_whatever_the_size_of_the_first(first, second, seed):
    X = np.random.default_rng(seed).normal(size=(3400, 3))
    X[3000:3300, 0] += first
    X[3100:3150, 2] += second
    incidents = [each for each in Pipeline(Detector()).step(batch(X)).incidents if each.status != "escalated"]
    told = [(each.status, each.start, each.causes[0].feature) for each in incidents]
    opened = [("open", 3000, "flow"), ("open", 3100, "temperature")]
    assert told == [*opened, ("resolved", 3100, "temperature"), ("resolved", 3000, "flow")]
    assert incidents[1].end == 3100
    assert incidents[1].causes[0].expected == pytest.approx(0, abs=1)
    assert 3149 <= incidents[2].end < 3200


def test_a_habitual_burst_pages_no_one_during_another_incident():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9400, 3))
    X[100::100, 2] += rng.uniform(10, 14, 93)
    X[9050:9350, 0] += 100
    opened = [each.end for each in Pipeline(Detector()).step(batch(X)).incidents if each.status == "open"]
    assert [row for row in opened if row > 9000] == [9050]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_fault_blames_no_correlated_feature_and_ends_with_its_last_row(seed):
    X = np.random.default_rng(seed).normal(size=(3200, 3)) @ [[1, 0.9, 0], [0, 0.4, 0], [0, 0, 1]]
    X[3000:3050, 0] += 8
    *_, resolved = Pipeline(Detector()).step(batch(X)).incidents
    assert (resolved.causes[0].feature, resolved.end) == ("flow", 3049)
    assert resolved.causes[0].share > 0.85
