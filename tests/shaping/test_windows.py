"""Windows against polars' own grouping of the whole stream."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streammahal.errors import SettingsError
from streammahal.records.settings import RecordSettings
from streammahal.shaping import windows
from streammahal.shaping.quantiles import BIN_WIDTH
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.shaper import Shaper
from streammahal.storage import State
from tests.shaping.support import START, Run, events, shaped, shaped_in_pieces

latency = pl.col("latency")
ORACLE = {
    "count": pl.len(),
    "count(latency)": latency.count(),
    "sum(latency)": latency.sum(),
    "mean(latency)": latency.mean(),
    "min(latency)": latency.min(),
    "max(latency)": latency.max(),
    "last(latency)": latency.sort_by("time", maintain_order=True).drop_nulls().last(),
    "share(status>=500)": (pl.col("status") >= 500).mean(),
    "share(latency < 20)": (latency < 20).fill_null(False).mean(),
    "share(method==POST)": (pl.col("method") == "POST").mean(),
    "share(method!='a,b')": (pl.col("method") != "a,b").mean(),
}
QUANTILES = {"median(latency)": 0.5, "p95(latency)": 0.95, "p99.9(latency)": 0.999, "p0(latency)": 0}
SETTINGS = {"key": "service,region", "window": "1m", "aggregate": ",".join([*ORACLE, *QUANTILES])}


def requests(random, count=6000, seconds=1200):
    """Up to 25 s out of order. One service stops for a while."""
    sent = np.sort(random.uniform(0, seconds, count))
    frame = pl.DataFrame(
        {
            "time": (START + sent + random.uniform(0, 25, count)).round(3),
            "service": random.choice(["api", "web", "rare"], count, p=[0.7, 0.295, 0.005]),
            "region": random.choice(["eu", "us"], count),
            "method": random.choice(["GET", "POST", "a,b"], count),
            "status": random.choice([200, 404, 503], count),
            "latency": np.where(random.random(count) < 0.1, np.nan, random.lognormal(3, 1, count)),
        }
    ).fill_nan(None)
    return frame.filter((pl.col("service") != "web") | ~(pl.col("time") - START).is_between(300, 560))


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_those_of_a_group_by(seed):
    frame = requests(np.random.default_rng(seed))
    run = shaped(frame.to_dicts(), **SETTINGS)
    groups = frame.group_by(
        key=pl.concat_str("service", "region", separator="/"), second=(pl.col("time") - START) // 60 * 60
    )
    quantiles = {name: latency.quantile(share, "linear") for name, share in QUANTILES.items()}
    expected = groups.agg(**ORACLE, **quantiles).sort("key", "second")
    rows = run.rows.filter(pl.col("records") > 0).sort("key", "second")
    assert run.rejects == [] and rows["records"].equals(expected["count"])
    for names, tolerance in ((ORACLE, 1e-12), (QUANTILES, BIN_WIDTH)):
        columns = ["key", "second", *names]
        assert_frame_equal(rows[columns], expected[columns], check_dtypes=False, rel_tol=tolerance, abs_tol=0)

    empty = run.rows.filter(key="web/eu", records=0, is_partial=False)
    assert empty["second"].to_list() == [300, 360, 420, 480]
    assert empty.select("count", "sum(latency)", "mean(latency)", "p95(latency)").row(0) == (0, 0, None, None)
    assert run.rows["second"].is_sorted() and run.rows["row"].to_list() == list(range(len(run.rows)))


@pytest.mark.parametrize("seed", range(12))
def test_cuts_and_restarts_change_nothing(seed, monkeypatch):
    random = np.random.default_rng(seed)
    records = requests(random, int(random.choice([60, 1500])), int(random.choice([600, 60_000]))).to_dicts()
    for row in random.integers(len(records), size=30):
        records[row]["time"] += random.choice([-1e9, -400, 100, 4000, 1e9])
    for row in random.integers(len(records), size=10):
        records[row]["service"] = None
    records[-20:] = [each | {"bytes": 7} for each in records[-20:]]
    settings = SETTINGS | ({"aggregate": ()} if seed % 2 else {})
    whole = shaped(records, **settings)
    monkeypatch.setattr(windows, "CELLS_AT_ONCE", 2000)
    cut = shaped_in_pieces(records, random, 40, **settings)
    assert_frame_equal(cut.rows, whole.rows, check_exact=True)
    assert cut.rejects == whole.rejects
    assert whole.rows["records"].sum() + len(whole.rejects) == len(records)


def test_without_aggregates_there_are_the_count_and_each_mean():
    rows = shaped(
        [*events([1, 2], y=4, late=None), *events([31], x=4), *events([61], late=2)], window=60
    ).rows
    assert rows.select("count", "mean(x)", "mean(y)", "mean(late)").rows() == [
        (3, 2, 4, None),
        (1, 1, None, 2),
    ]
    assert rows["is_partial"].to_list() == [False, True]


def test_records_with_no_number_are_counted():
    records = [{"time": START + second, "path": "/"} for second in range(90)]
    assert shaped(records, window="1m").rows["count"].to_list() == [60, 30]


@pytest.mark.parametrize("values", [[-5, 0, 0, 1e-200, 3, 1e90], np.linspace(-1, 1, 5001), [0.1] * 7])
def test_quantiles_of_any_sign_and_size(values):
    records = [{"time": START, "x": float(value)} for value in values]
    row = shaped(records, window="1m", aggregate="p10(x),p50(x),p75(x),mean(x)").rows.row(0)
    np.testing.assert_allclose(row[-4:-1], np.quantile(values, [0.1, 0.5, 0.75]), BIN_WIDTH, 1e-100)
    assert min(values) <= row[-1] <= max(values)


def test_memory_does_not_grow_with_the_records_of_a_window():
    random, run, sizes = np.random.default_rng(0), Run(window="1h", aggregate="p95(x)"), []
    for _ in range(10):
        run.send([{"time": START, "x": x} for x in random.uniform(10, 100, 5000)])
        run.shaper.store_in(state := State())
        sizes.append(len(state.to_bytes()))
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_key_stays_active_in_proportion_to_its_history():
    records = events(range(0, 6000, 30)) + events([5], "once") + events([5, 65, 125], "thrice")
    rows = shaped(sorted(records, key=lambda each: each["time"]), key="k", window="1m").rows
    assert dict(rows.filter(count=0)["key"].value_counts().rows()) == {"once": 10, "thrice": 30}


def test_a_long_outage_comes_out_in_pieces(monkeypatch):
    records = [each for second in range(0, 600, 20) for key in "abc" for each in events([second], key)]
    records += [each | {"time": each["time"] + 3000} for each in records]
    whole = shaped(records, key="k", window="1m")
    monkeypatch.setattr(windows, "CELLS_AT_ONCE", 8 * 20)
    run = Run(key="k", window="1m").send(records)
    while run.shaper.has_backlog:
        run.step(run.shaper.due())
    assert max(map(len, run.batches)) <= 20
    assert_frame_equal(run.end().rows, whole.rows)
    assert (whole.rows["count"] == 0).sum() == 3 * 40


def test_a_window_has_the_utc_offset_of_its_records():
    records = [{"time": f"2024-03-01T10:0{minute}:00+05:30", "x": 1} for minute in (0, 1, 3, 4)]
    run = shaped(records, window="1m")
    assert np.concatenate([each.utc_offsets for each in run.batches if len(each)]).tolist() == [19_800] * 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": "soon"}, "expected a duration"),
        ({"window": 0}, "expected a duration"),
        ({"window": "nan"}, "expected a duration"),
        ({"window": 1, "lateness": -1}, "expected a duration"),
        ({"aggregate": "count"}, "needs --window"),
        ({"window": 1, "aggregate": "maen(x)"}, "Did you mean 'mean'"),
        ({"window": 1, "aggregate": "mean(x"}, "is not count"),
        ({"window": 1, "aggregate": "p100(x)"}, "is not count"),
        ({"window": 1, "aggregate": "share(x)"}, "needs a comparison"),
        ({"window": 1, "aggregate": "share(x>=)"}, "needs a comparison"),
        ({"window": 1, "aggregate": "share(x>high)"}, "only by == and !="),
        ({"window": 1, "aggregate": "share(x==a),mean(x)"}, "both for a number and for text"),
        ({"window": 1, "aggregate": "mean(k)"}, "it is the key"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        Shaper(WindowSettings(**settings)).needs(RecordSettings(key="k"))


def test_a_stored_window_cannot_change_but_its_lateness_can():
    shaper = Run(window="1m", aggregate="count").restart().shaper
    shaper.adopt(WindowSettings(window="60s", lateness="5s"))
    assert (shaper.settings.aggregate, shaper.settings.lateness) == (("count",), 5)
    for changed in (WindowSettings(window="2m"), WindowSettings(aggregate="mean(x)")):
        with pytest.raises(SettingsError, match="has --window 60s and --aggregate 'count'"):
            shaper.adopt(changed)
