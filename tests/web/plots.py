"""What a page has drawn."""

import numpy as np

READING, SCORES = "#readings .plot", "#scores .plot"


def trace(page, chart, name):
    traces = page.locator(chart).first.evaluate("(plot) => plot.data")
    return next(each for each in traces if each.get("name") == name)


def lines(page, chart, name):
    """The x of each unbroken stretch of a line."""
    stretches = [[]]
    for x in trace(page, chart, name)["x"][:-1]:
        stretches.append([]) if x is None else stretches[-1].append(x)
    return stretches


def x_range(page, chart):
    return page.locator(chart).first.evaluate("(plot) => plot.layout.xaxis.range")


def shaded(page, chart):
    """From and to, for each incident that is marked."""
    shapes = page.locator(chart).first.evaluate("(plot) => plot.layout.shapes")
    return [
        (each["x0"], each["x1"]) for each in shapes if each["type"] == "rect" and each["line"]["width"] > 1
    ]


def seconds(moments):
    return np.array(moments, "datetime64[ms]").astype(float) / 1000
