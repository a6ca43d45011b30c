import numpy as np
from playwright.sync_api import expect

from streammahal.web.figures import Cell, Chart, Line, ResultTable, Section, figures_html

MARKUP = "</script><img src=x onerror=alert(1)> & <b>bold</b>"


def test_figures_keep_a_lines_colour_across_charts(visit, tmp_path):
    ours, theirs = Line(MARKUP, np.arange(3), [1, np.nan, 2]), Line("theirs", [0, 1], [2, 3])
    charts = [Chart("first", "x", "y", [ours, theirs]), Chart("second", "x", "y", [theirs], log_y=True)]
    table = ResultTable(["name", "value"], [[Cell(MARKUP), Cell("0.12", is_best=True)]], numeric=[1])
    (tmp_path / "out.html").write_text(
        figures_html("test", [Section("results", table=table, charts=charts)]), "utf-8"
    )
    page = visit(tmp_path / "out.html")
    expect(page.locator("td")).to_have_text([MARKUP, "0.12"])
    expect(page.locator("mark")).to_have_text(["0.12"])
    expect(page.locator(".legendtext")).to_have_text([MARKUP, "theirs", "theirs"])
    first, second = page.evaluate("[...document.querySelectorAll('.chart')].map((chart) => chart.data)")
    assert first[0]["line"] != first[1]["line"] == second[0]["line"]


def test_a_label_that_would_cover_another_is_hidden(visit, tmp_path):
    line = Line("line", [1, 1.001, 2], [1, 1, 2], ["first", "too near", MARKUP])
    (tmp_path / "out.html").write_text(
        figures_html("test", [Section("results", charts=[Chart("", "x", "y", [line])])]), "utf-8"
    )
    expect(visit(tmp_path / "out.html").locator(".textpoint:visible")).to_have_text(["first", MARKUP])
