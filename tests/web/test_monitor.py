import tracemalloc

import numpy as np
import pytest

from streammahal.records.batch import Partition
from streammahal.stream.sinks import Tally
from streammahal.web.cases import STRONGEST_IN_REPORT
from streammahal.web.following import MOST_KEYS
from streammahal.web.probes import Probes
from streammahal.web.views import live_view, report_view
from streammahal.web.watch import watching
from tests.web.runs import START, Feed, batches, readings


def report_on(tmp_path, values, keys=None, **options):
    with watching("test", {}, Tally(), report=tmp_path / "report.html") as watcher:
        feed = Feed(watcher)
        feed.play(batches(values, keys, **options))
        watcher.finish()
    return report_view(watcher.monitor), feed


@pytest.mark.parametrize("size", [None, 7])
def test_the_ellipse_is_that_of_the_keys_model_before_the_peak(tmp_path, size):
    values, keys = readings(2000), ["a", "b"] * 1000
    values[1::2] += 100
    values[1001:1011:2, 1] += [3, 9, 3, 3, 3]
    values[1500::2] *= 5  # what another key does, or this one learns later, must not show
    view, _ = report_on(tmp_path, values, keys, size=size)

    (incident,) = (each for each in view["incidents"] if each["name"] == "b")
    assert (incident["from"], incident["status"]) == (START + 1001, "resolved")
    portrait = view["portraits"][incident["id"]]
    assert portrait.features == ["pressure", "flow"]
    earlier = values[1:1003:2, 1::-1]
    np.testing.assert_allclose(portrait.mean, earlier.mean(axis=0))
    np.testing.assert_allclose(portrait.covariance, np.cov(earlier.T))
    np.testing.assert_array_equal(portrait.peak, values[1003, 1::-1])
    np.testing.assert_array_equal(portrait.normal[::-1], earlier[-101:-1])
    np.testing.assert_array_equal(portrait.flagged[::-1], values[1001:1011:2, 1::-1])


def test_a_storm_leaves_exactly_the_strongest_incidents(tmp_path):
    values = readings(100_000)
    values[1000::100, 2] += np.random.default_rng(1).uniform(40, 60, 990)
    view, feed = report_on(tmp_path, values, size=3000)
    every = {incident.id: incident for outcome in feed.outcomes for incident in outcome.incidents}
    strongest = sorted(every, key=lambda name: -every[name].peak)[:STRONGEST_IN_REPORT]
    assert view["totals"].incidents == len(every) > 4 * STRONGEST_IN_REPORT
    assert {each["id"] for each in view["incidents"]} == set(strongest)
    assert all(each["status"] == "resolved" and view["portraits"][each["id"]] for each in view["incidents"])


def test_a_key_beyond_the_first_thousand_is_followed_from_its_incident(tmp_path):
    count = MOST_KEYS + 100
    values, keys = readings(100 * count), [f"key-{index}" for index in range(count)] * 100
    values[90 * count - 1] += 1000
    view, _ = report_on(tmp_path, values, keys, size=count)
    incident = max(view["incidents"], key=lambda each: each["peak"])
    assert (incident["name"], len(view["keys"])) == (keys[-1], MOST_KEYS)
    timeline = view["timelines"][incident["key"]]
    assert timeline["records"] == 11
    assert timeline["peak"].max() == pytest.approx(incident["peak"], rel=1e-3)


def test_a_full_report_stays_under_5_mb(tmp_path):
    """Every limit is reached, so more rows would add nothing."""
    rows, names = 1 << 19, [f"{index:04}" + "x" * 150 for index in range(MOST_KEYS)]
    values, keys = readings(rows), np.arange(rows) % MOST_KEYS
    values[(keys < 300) & (np.arange(rows) > rows - 45 * MOST_KEYS), 2] += np.logspace(2, 12, 300 * 45 - 1)
    view, _ = report_on(tmp_path, values, [names[key] for key in keys], size=rows // 2)
    assert (len(view["keys"]), len(view["incidents"])) == (MOST_KEYS, STRONGEST_IN_REPORT)
    assert min(len(each.normal) + len(each.flagged) for each in view["portraits"].values()) > 130
    assert (tmp_path / "report.html").stat().st_size < 5_000_000


def test_memory_is_flat_under_endless_new_keys():
    values, sizes = readings(50_000), []
    with watching("test", {}, Tally(), serve=0) as watcher:
        feed = Feed(watcher, max_keys=1000)
        feed.write = lambda outcome: None
        for turn in range(16):
            if turn == 4:
                tracemalloc.start()
            feed.play(batches(values, np.char.mod(f"{turn}-%d", np.arange(len(values)) // 50), size=10_000))
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert watcher.monitor.totals.evictions == 15_000
    assert sizes[-1] < sizes[9] + 200_000


def test_a_revoked_partition_takes_its_models_and_open_incidents_along():
    first, second = Partition("t", 0), Partition("t", 1)
    owned = {first: 3, second: 4}
    values = readings(300)
    values[-1] += 1000
    with watching("t", {}, Tally(), serve=0, probes=Probes(lag=lambda: dict(owned))) as watcher:
        feed, totals = Feed(watcher), watcher.monitor.totals
        feed.play([*batches(values, origin=first), *batches(values, origin=second)])
        feed.idle_until(lambda: totals.open_incidents == totals.models == 2)
        view = live_view(watcher.monitor, {})
        assert ([key["name"] for key in view["keys"]], view["lag"]) == (["t[0]", "t[1]"], 7)
        del owned[first], feed.pipelines[first]
        feed.idle_until(lambda: totals.open_incidents == totals.models == 1)
        assert [each["name"] for each in live_view(watcher.monitor, {})["incidents"]] == ["t[1]"]


def test_an_incident_that_opened_before_this_run_is_listed():
    values = readings(310)
    values[299] += 1000
    before, after = batches(values, size=300)
    with watching("t", {}, Tally(), serve=0) as watcher:
        feed = Feed(watcher)
        feed.pipeline(before).step(before)
        feed.play([after])
        feed.idle_until(lambda: watcher.monitor.cases.by_id)
        (incident,) = live_view(watcher.monitor, {})["incidents"]
    assert (incident["status"], incident["from"]) == ("open", START + 299)
