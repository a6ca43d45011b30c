"""`explore` in a browser, and the matplotlib figure."""

import io
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from playwright.sync_api import expect

from streammahal.cli.explore import command
from streammahal.errors import InputError, SettingsError
from streammahal.estimators.classifier import NearestCentreClassifier
from streammahal.estimators.distance import distance
from streammahal.experiments.distance_plot import plot_distance_patterns
from streammahal.web.explorer import example_plane
from tests.web.runs import MARKUP, readings

matplotlib.use("agg")
METRICS = "euclidean", "standardized", "mahalanobis"


def explore(*arguments):
    CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def shown_distances(page):
    """Classes by metrics."""
    cells = page.locator("#distances td.number").all_inner_texts()
    return np.array([float(cell.replace(",", "")) for cell in cells]).reshape(-1, 3)


@pytest.mark.parametrize("rows", [2, 3000])
def test_the_pages_distances_and_class_are_the_classifiers(visit, tmp_path, rows):
    values = np.concatenate([readings(rows)[:, :2], readings(rows, 1)[:, :2] * [1, -3] + [6, 18]])
    frame = pd.DataFrame(values, columns=[MARKUP, "y"]).assign(kind=np.repeat([MARKUP, "b"], rows))
    frame.to_csv(tmp_path / "in.csv", index=False)
    with (tmp_path / "in.csv").open("a") as file:
        file.write("1,,b\n1,2,\n")
    explore(tmp_path / "in.csv", "--label", "kind", "-o", tmp_path / "out.html")
    page = visit(tmp_path / "out.html")
    expect(page.locator(".legendtext")).to_have_text([MARKUP, "b"])
    expect(page.locator(".xtitle")).to_have_text(MARKUP)

    for column, metric in enumerate(METRICS):
        classifier = NearestCentreClassifier(metric=metric)
        classifier.learn_many(frame.drop(columns="kind"), frame["kind"])
        page.click(f"#metric [value={metric}]")
        for point in ({MARKUP: 35, "y": 7.4}, {MARKUP: 31, "y": 7.5}):
            for field, value in zip(page.locator("#coordinates input").all(), point.values(), strict=True):
                field.fill(str(value))
            expected = classifier.distances_one(point)
            np.testing.assert_allclose(
                shown_distances(page)[:, column], [expected[MARKUP], expected["b"]], 1e-3
            )
            expect(page.locator("#verdict strong")).to_have_text(classifier.predict_one(point))


def test_dragging_moves_the_point_and_each_ring_passes_through_it(visit, tmp_path):
    explore("-o", tmp_path / "out.html")
    page, plane = visit(tmp_path / "out.html"), example_plane()
    box = page.locator(".nsewdrag").bounding_box()
    assert box["width"] == pytest.approx(box["height"], abs=2), "circles must look round"
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 0.75 * box["height"])
    page.mouse.up()
    point = [float(field.input_value()) for field in page.locator("#coordinates input").all()]
    np.testing.assert_allclose(
        point, plane.limits[:, 0] + np.ptp(plane.limits, axis=1) * [0.75, 0.25], atol=0.3
    )

    for column, metric in enumerate(METRICS):
        page.click(f"#metric [value={metric}]")
        traces = page.evaluate("document.querySelector('#patterns').data")
        rings = [trace for trace in traces if trace.get("mode") == "lines"]
        for each, ring, shown in zip(plane.classes, rings, shown_distances(page)[:, column], strict=True):
            places = np.vstack([point, np.column_stack([ring["x"], ring["y"]])])
            np.testing.assert_allclose(
                distance(places, each.centre, each.covariance, metric=metric), shown, 1e-3
            )


def test_each_place_is_shaded_in_the_colour_of_its_nearest_class(visit, tmp_path):
    explore("-o", tmp_path / "out.html")
    page, plane = visit(tmp_path / "out.html"), example_plane()
    for metric in METRICS:
        page.click(f"#metric [value={metric}]")
        image = pyplot.imread(io.BytesIO(page.screenshot(clip=page.locator(".nsewdrag").bounding_box())))
        for across, up in itertools.product([0.05, 0.9], [0.1, 0.45, 0.8]):
            place = plane.limits[:, 0] + np.ptp(plane.limits, axis=1) * [across, up]
            blue, orange = (
                distance(place, each.centre, each.covariance, metric=metric) for each in plane.classes
            )
            pixel = image[int((1 - up) * len(image)), int(across * len(image))]
            assert (pixel[2] > pixel[0]) == (blue < orange)


@pytest.mark.parametrize(
    ("text", "arguments", "error", "words"),
    [
        ("a,b\n1.5,2\n3,5\n", ["--features", "a"], SettingsError, "give two columns"),
        ("a,b\n1.5,2\n3,5\n", ["-o", "in.csv"], SettingsError, "is the input"),
        ("a,b\n1.5,x\n3,y\n", [], InputError, "one numeric column"),
        ("a,b,c\n" + "1.5,2,x\n3,2,y\n" * 500 + "2,3,y\n", ["--label", "c"], InputError, "'x' lie on a line"),
        ("a,b\n1.5,2\n3,2\n", [], InputError, "'b' never varies"),
        (
            "a,b,c\n" + "".join(f"{n}.5,{n % 3},k{n}\n" for n in range(11)),
            ["--label", "c"],
            InputError,
            "11 classes",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused(tmp_path, monkeypatch, text, arguments, error, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(error, match=words):
        explore("in.csv", *arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_the_figures_rings_and_borders_are_where_each_metric_puts_them():
    figure, (first, second) = plot_distance_patterns(), example_plane().classes
    for axes, metric in zip(figure.axes, METRICS, strict=True):
        _, border, _, rings = axes.collections[:4]
        for level, path in zip(rings.levels, rings.get_paths(), strict=True):
            found = distance(path.vertices, first.centre, first.covariance, metric=metric)
            np.testing.assert_allclose(found, level, rtol=0.03)
        places = border.get_paths()[0].vertices
        both = [distance(places, each.centre, each.covariance, metric=metric) for each in (first, second)]
        np.testing.assert_allclose(*both, rtol=0.03)
    pyplot.close(figure)


@pytest.mark.filterwarnings("error")
def test_the_figure_takes_a_dataframe_and_names_stay_text(tmp_path):
    frame = pd.DataFrame(readings(50)[:, :2] * [1e6, 1], columns=[r"$\oops$", "y"])
    figure = plot_distance_patterns(frame, [r"_$\oops$"] * 50)
    figure.savefig(tmp_path / "out.png")
    assert figure.axes[0].get_xlabel() == r"$\oops$"
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"_$\oops$"]
    pyplot.close(figure)
    with pytest.raises(InputError, match="two columns"):
        plot_distance_patterns(readings(50))
