"""A self-contained page of tables and line charts."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from streammahal.web.page import render


@dataclass(frozen=True)
class Line:
    """Lines of the same name have the same colour throughout the page."""

    name: str
    x: ArrayLike
    y: ArrayLike
    labels: Sequence[str] = ()
    """If given, each point is marked and has its label."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False
    log_y: bool = False
    from_zero: bool = False


@dataclass(frozen=True)
class Cell:
    text: str
    is_best: bool = False


@dataclass(frozen=True)
class ResultTable:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Sequence[int] = ()
    """The columns that hold figures. The others hold names, which may wrap."""


@dataclass(frozen=True)
class Section:
    heading: str
    note: str = ""
    table: ResultTable | None = None
    charts: Sequence[Chart] = ()
    lead: str = ""
    """The section's finding, which comes first."""
    warnings: Sequence[str] = ()


def figures_html(title: str, sections: Sequence[Section]) -> str:
    return render("figures", title, sections).decode()
