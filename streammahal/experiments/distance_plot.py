"""The three metrics side by side, drawn with matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from streammahal.defaults import Metric
from streammahal.estimators.distance import distance
from streammahal.web.explorer import Plane, example_plane, plane_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TITLES: dict[Metric, str] = {
    "euclidean": "Euclidean: circles",
    "standardized": "Standardized: ellipses along the axes",
    "mahalanobis": "Mahalanobis: ellipses along the data",
}
_GRID = 400


def plot_distance_patterns(
    X: ArrayLike | None = None, y: ArrayLike | None = None, *, features: Sequence[str] | None = None
) -> "Figure":
    """Draw rings of equal distance around each class, and shade where each class is the nearest.

    Parameters
    ----------
    X
        An array or a dataframe of two columns. By default, two example classes.
    y
        Each row's class. By default all rows are of one class.
    features
        Names for the axes. By default the dataframe's, or x and y.

    Examples
    --------
    >>> figure = plot_distance_patterns()
    >>> len(figure.axes)
    3
    """
    try:
        from matplotlib import pyplot
        from matplotlib.lines import Line2D
    except ImportError as error:
        raise ImportError('Plots need matplotlib: pip install ".[plot]" in the checkout.') from error

    names = [str(name) for name in features or getattr(X, "columns", "xy")]
    plane = example_plane() if X is None else plane_of(X, y, names)
    figure, panels = pyplot.subplots(1, 3, figsize=(13, 5.3), sharex=True, sharey=True, layout="constrained")
    for axes, metric in zip(panels, _TITLES, strict=True):
        _draw(axes, plane, metric)
        axes.set_title(_TITLES[metric], fontsize=11)
        axes.set_xlabel(plane.features[0], parse_math=False)
    panels[0].set_ylabel(plane.features[1], parse_math=False)
    dots = [Line2D([], [], color=f"C{index}", marker="o", ls="") for index in range(len(plane.classes))]
    legend = figure.legend(dots, [each.name for each in plane.classes], loc="outside lower center", ncols=10)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _draw(axes: "Axes", plane: Plane, metric: Metric) -> None:
    x, y = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in plane.limits))
    places = np.column_stack([x.ravel(), y.ravel()])
    distances = np.reshape(
        [distance(places, each.centre, each.covariance, metric=metric) for each in plane.classes],
        (-1, *x.shape),
    )
    # Every class has its rings at the same distances. Euclidean ones are in the features' own units.
    unit = np.mean([np.linalg.det(each.covariance) ** 0.25 for each in plane.classes])
    rings = np.array([1, 2, 3]) * (unit if metric == "euclidean" else 1.0)
    for index, each in enumerate(plane.classes):
        colour = f"C{index}"
        if len(plane.classes) > 1:
            margin = distances[index] - np.delete(distances, index, axis=0).min(axis=0)
            axes.contourf(x, y, margin, levels=[-np.inf, 0], colors=colour, alpha=0.13)
            axes.contour(x, y, margin, levels=[0], colors="0.35", linewidths=0.7)
        axes.scatter(each.points[:, 0], each.points[:, 1], s=6, color=colour, alpha=0.35, linewidths=0)
        axes.contour(x, y, distances[index], levels=rings, colors=colour, linewidths=1.2)
        axes.plot(*each.centre, marker="P", color=colour, markeredgecolor="white", markersize=9)
    axes.set_box_aspect(1)
