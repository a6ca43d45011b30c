"""Figures as the cells of a table, and tables as text."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Column, Table

from streammahal.records.text import printable
from streammahal.web.figures import Cell

MOST_CURVES = 12
"""More lines than this in one chart cannot be told apart."""


class Figure(NamedTuple):
    """How a field is shown."""

    heading: str
    style: str
    best: Callable[[list[float]], float] | None = None
    """`max` or `min`, for a field by which detectors are compared."""


Shown = Mapping[str, Figure]


def headings(shown: Shown) -> list[str]:
    return [figure.heading for figure in shown.values()]


def cells(rows: Mapping[str, Mapping[str, Any]], shown: Shown) -> list[list[Cell]]:
    """For each named row its name and its figures, with the best of each column marked."""
    columns = [_column([row.get(name) for row in rows.values()], figure) for name, figure in shown.items()]
    return [list(row) for row in zip(map(Cell, rows), *columns, strict=True)]


def _column(values: list[float | None], figure: Figure) -> list[Cell]:
    """Figures that read the same are a tie, and a tie of all marks none."""
    texts = ["-" if value is None else format(value, figure.style) for value in values]
    known = [value for value in values if value is not None]
    differ = len(set(texts) - {"-"}) > 1
    best = format(figure.best(known), figure.style) if figure.best and differ else None
    return [Cell(text, text == best) for text in texts]


class GroupedTable(NamedTuple):
    """Each row is a name, and then a cell for each heading."""

    title: str
    headings: Sequence[str]
    groups: Mapping[str, list[list[Cell]]]

    def __str__(self) -> str:
        columns = [Column(name, justify="right") for name in self.headings]
        table = Table(self.title, *columns, box=None, pad_edge=False)
        for title, rows in self.groups.items():
            for row in [[], [Cell(title)], *rows]:
                table.add_row(*(printable(cell.text) for cell in row))
        text = io.StringIO()
        # In a notebook, rich would otherwise display the table and write nothing.
        console = Console(
            file=text, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
        )
        console.print(table)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
