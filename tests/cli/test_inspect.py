import json

import numpy as np
import pytest
from click.testing import CliRunner

from streammahal import Detector, KeyedDetector, ModelFileError
from streammahal.cli.inspect import command
from streammahal.errors import SettingsError
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings
from tests.web.runs import batches, readings

NAMES = "[red]flow:fire:", "pres\x1b[2Jsure", "noise"


@pytest.fixture
def inspect(tmp_path):
    def run(model, *arguments):
        model.state().save(tmp_path / "model")
        return (
            CliRunner().invoke(command, [str(tmp_path / "model"), *arguments], catch_exceptions=False).stdout
        )

    return run


def test_json_gives_the_moments(inspect):
    values, detector = readings(500), Detector.textbook()
    detector.process(values, features=NAMES)
    summary, covariance = json.loads(inspect(detector)), np.cov(values.T)
    assert (summary["rows"], summary["threshold_sq"]) == (500, pytest.approx(16.266, abs=1e-3))
    assert [each["name"] for each in summary["features"]] == list(NAMES)
    for name, expected in (
        ("mean", values.mean(axis=0)),
        ("std", values.std(axis=0, ddof=1)),
        ("std_given_others", np.linalg.inv(covariance).diagonal() ** -0.5),
    ):
        np.testing.assert_allclose([each[name] for each in summary["features"]], expected)
    np.testing.assert_allclose(summary["covariance"], covariance)
    correlation = pytest.approx(np.corrcoef(values.T)[0, 1])
    assert summary["correlations"] == [{"features": list(NAMES[:2]), "correlation": correlation}]


def test_tables_show_keys_and_open_incidents_and_names_stay_text(inspect):
    values = readings(310)
    values[299, 0] += 1000
    pipeline = Pipeline.start(ModelSettings(textbook=True, warmup=50), keyed=True)
    pipeline.step(next(batches(values, ["[b]\x07old"] * 300 + ["young"] * 10, features=NAMES)))
    fleet, old = (inspect(pipeline, "--format", "table", *more) for more in ((), ("--key", "[b]\x07old")))
    assert "Models for 2 keys, learned from 310 rows: 1 past warm-up" in fleet
    assert ["young", "10", "20%"] in [line.split() for line in fleet.splitlines()]
    for text in (fleet, old):
        assert r"[b]\x07old: [red]flow:fire:" in text.split("Open incidents: 1")[1]
        assert r"pres\x1b[2Jsure" in text
        assert text.replace("\n", "").isprintable()
    with pytest.raises(SettingsError, match="Did you mean 'young'"):
        inspect(pipeline, "--key", "yung")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 200])
def test_a_model_with_few_rows_or_constant_and_empty_features(inspect, rows):
    detector = Detector()
    detector.process(np.column_stack([np.ones(rows), np.full(rows, np.nan), np.arange(rows) % 7]))
    assert json.loads(inspect(detector))["rows"] == rows
    assert "nan" not in inspect(detector, "--format", "table")


def test_keys_that_are_numbers_can_be_named(inspect):
    fleet = KeyedDetector()
    fleet.process(readings(3), [7, 7, 8])
    assert json.loads(inspect(fleet, "--key", "7"))["rows"] == 2


def test_a_fleet_counts_the_rows_of_the_keys_that_it_holds(inspect):
    fleet = KeyedDetector()
    fleet.process(readings(3), [7, 7, 8])
    assert json.loads(inspect(fleet.subset([7]).merge(fleet.subset([8]))))["rows"] == 3


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ModelFileError, match="not a streammahal model"):
        CliRunner().invoke(command, [str(tmp_path / "in.csv")], catch_exceptions=False)
