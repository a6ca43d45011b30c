"""`evaluate` as a process, as users run it."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streammahal import Detector
from streammahal.experiments import fleet
from tests.web.conftest import browser, visit  # noqa: F401

CONFIG = Path(__file__).parents[2] / "configs" / "experiment.toml"
RNG = np.random.default_rng(0)
LABELS = RNG.random(600) < 0.05
VALUES = (RNG.normal(size=(600, 2)) + 2 * LABELS[:, None]).round(4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{a},{b},{label:d}\n" for (a, b), label in zip(VALUES.tolist(), LABELS.tolist(), strict=True)]
    Path("in.csv").write_text("a,b,fault\n" + "".join(lines))


def evaluate(*arguments, code=0):
    command = [sys.executable, "-m", "streammahal", "evaluate", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in result.stderr
    assert result.returncode == code, result.stderr
    return result


def test_with_no_arguments_it_compares_with_river():
    result = evaluate()
    runs = [json.loads(line) for line in result.stdout.splitlines()]
    assert [run["detector"] for run in runs] == ["streammahal", "textbook", "HalfSpaceTrees", "LODA"] * 6
    assert all(run["roc_auc"] > 0.5 and run["rows_per_second"] > 0 for run in runs)
    assert result.stderr.endswith("Runs done: 24 of 24\n")


def test_files_as_people_save_them_give_the_librarys_figure():
    rows = list(zip(range(600), *VALUES.T.tolist(), LABELS.tolist(), strict=True))
    lines = [f"{row};{a};{b};{'Yes' if label else 'No'}\r\n".replace(".", ",") for row, a, b, label in rows]
    Path("excel.csv").write_text("row;a;b;Fault\r\n" + "".join(lines), "utf-8-sig", newline="")
    Path("in.jsonl").write_text(
        "".join(json.dumps({"a": a, "b": b, "fault": y}) + "\n" for _, a, b, y in rows)
    )
    options = "--label", "fault", "--detectors", "streammahal", "--halflife", "200", "--format", "csv"
    runs = csv.DictReader(evaluate("in.csv", "excel.csv", "in.jsonl", *options).stdout.splitlines())
    expected = roc_auc_score(LABELS, Detector(halflife=200).process(VALUES).score)
    assert [float(run["roc_auc"]) for run in runs] == pytest.approx([expected] * 3)


def test_the_sample_config_gives_a_table_and_a_page(visit):  # noqa: F811
    options = "--rows", "1500", "--seeds", "0,1", "--format", "table", "--report", "out.html"
    table = evaluate("--config", CONFIG, *options).stdout
    assert "Mean of 3 streams" in table
    page = visit(Path("out.html").resolve())
    traces = [chart.locator(".scatterlayer .trace").count() for chart in page.locator(".chart").all()]
    assert traces == [8] * 6 + [5]
    shuttle = page.locator("section", has=page.get_by_role("heading", name="shuttle"))
    cells = shuttle.locator("tbody tr").first.locator("td").all_inner_texts()
    assert " ".join(cells).split() == table.splitlines()[3].split()


def test_the_report_opens_with_the_winner_and_names_the_features_and_failures(visit):  # noqa: F811
    Path("in.csv").write_text(Path("in.csv").read_text().replace("a,b,", "a,<b>inlet</b>,"))
    detectors = "--detectors", "textbook,GaussianScorer,HalfSpaceTrees,streammahal"
    result = evaluate("in.csv", "--label", "fault", *detectors, "--report", "out.html")
    runs = {run["detector"]: run for run in map(json.loads, result.stdout.splitlines())}
    assert list(runs) == ["textbook", "HalfSpaceTrees", "streammahal"]
    assert "GaussianScorer failed on in.csv" in result.stderr

    page = visit(Path("out.html").resolve())
    summary, streams, *_ = page.locator("section").all()
    ranked = sorted(runs, key=lambda name: -runs[name]["average_precision"])
    assert f"Ranks anomalies best: {ranked[0]} " in summary.inner_text()
    assert "GaussianScorer failed" in summary.inner_text()
    assert summary.locator("td:first-child").all_inner_texts() == ranked
    columns = summary.locator("th").all_inner_texts()
    for heading, field, best in ("Avg prec", "average_precision", max), ("Delay", "delay", min):
        winner = best(runs, key=lambda name: runs[name][field])
        marked = summary.locator("tr", has=page.locator(f"td:nth-child({columns.index(heading) + 1}) mark"))
        assert winner in marked.locator("td:first-child").all_inner_texts() != ranked
    features = streams.get_by_text("a, <b>inlet</b>", exact=True).bounding_box()
    assert features["y"] + features["height"] < page.viewport_size["height"]


def test_it_counts_the_pages_that_detect_opens():
    frame = fleet.simulate().frame
    frame.write_csv("fleet.csv")
    frame.with_columns(fault=0).write_csv("labelled.csv")
    options = "--key", "device", "--rarer-than", "40s", "--resolve-after", "2", "--alpha", "0.01"
    command = [sys.executable, "-m", "streammahal", "detect", "fleet.csv", "--emit", "incidents", *options]
    incidents = map(json.loads, subprocess.check_output(command).splitlines())
    opened = sum(incident["status"] == "open" for incident in incidents)
    run = json.loads(
        evaluate("labelled.csv", "--label", "fault", "--detectors", "streammahal", *options).stdout
    )
    assert run["false_pages"] == opened > 0


def test_the_curve_as_records_and_as_a_chart(visit):  # noqa: F811
    options = "--detectors", "streammahal", "--curve", "--format", "json", "--report", "out.html"
    curve = json.loads(evaluate("shuttle", "spikes", *options).stdout)
    page = visit(Path("out.html").resolve())
    (line,) = page.evaluate("[...document.querySelectorAll('.chart')].at(-1).data")
    for end in 0, -1:
        assert curve[end]["rarer_than"] in line["text"][end].split()
        assert line["x"][end] == pytest.approx(curve[end]["false_pages_per_10k"])
        assert line["y"][end] == pytest.approx(100 * (1 - curve[end]["page_recall"]))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["in.csv"], 2, "with --label"),
        (["in.csv", "--label", "falt"], 1, "Did you mean 'fault'?"),
        (["in.csv", "--label", "a"], 1, "Say with --normal"),
        (["shutle"], 1, "Did you mean 'shuttle'?"),
        (["in.csv", "--label", "fault", "--report", "./in.csv"], 2, "would overwrite"),
        (["--rarer-than", "soon"], 2, "such as 90s"),
        (["--report", "nowhere/out.html"], 2, "a folder that exists"),
    ],
)
def test_mistakes_are_named(arguments, code, message):
    assert message in evaluate(*arguments, "--detectors", "textbook", code=code).stderr


def test_pages_follow_the_config_files_overrides_and_mutes():
    values = np.random.default_rng(0).uniform(-1, 1, 4000)
    values[3000:3020] += 50
    lines = [f"{1_700_000_000 + row},k{row % 4},{x},{int(x > 9)}\n" for row, x in enumerate(values.tolist())]
    Path("in.csv").write_text("ts,device,x,fault\n" + "".join(lines))
    Path("c.toml").write_text("""
        overrides = { k0 = { least_change = 100 }, k1 = { rarer_than = inf } }
        mute = [{ keys = "k2", from = 2023-11-14T23:00:00, until = 2023-11-14T23:10:00 }]
    """)
    arguments = "in.csv", "--label", "fault", "--key", "device", "--detectors", "streammahal"
    for more, caught in [((), 4), (("--config", "c.toml"), 1), (("--least-change", "x=100"), 0)]:
        assert json.loads(evaluate(*arguments, *more).stdout)["page_events_caught"] == caught
    assert "do not apply" in evaluate("spikes", "--detectors", "streammahal", "--config", "c.toml").stderr
