"""What an experiment measured, as data, as text and as a page."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl
from rich.console import Console
from rich.table import Column
from rich.table import Table as TextTable

from streammahal.experiments.metrics import Curves, Metrics
from streammahal.records.text import printable
from streammahal.storage import PathLike
from streammahal.web.figures import Chart, Line, Section, Table, write_figures

MOST_CURVES = 12

_RATES = ("roc_auc", "average_precision", "false_alarm_rate", "f1", "best_f1", "delay", "rows_per_second")
_COLUMNS = (
    dict.fromkeys(("stream", "detector"), pl.String)
    | dict.fromkeys(("seed", "rows", "anomalies", "events", "events_caught"), pl.Int64)
    | dict.fromkeys(_RATES, pl.Float64)
)
_SHOWN = {
    "roc_auc": ("ROC AUC", ".3f"),
    "average_precision": ("Avg prec", ".3f"),
    "false_alarm_rate": ("False alarms", ".2%"),
    "f1": ("F1", ".3f"),
    "best_f1": ("Best F1", ".3f"),
    "events": ("Events", ",.9g"),
    "events_caught": ("Caught", ",.9g"),
    "delay": ("Delay", ",.1f"),
    "rows_per_second": ("Rows/s", ",.0f"),
}
_HEADINGS = ("Detector", *(heading for heading, _ in _SHOWN.values()))
_LEGEND = (
    "Each row is scored, then learned. ROC AUC, average precision and best F1 (at the best cut, in "
    "hindsight) judge the scores. False alarms (the share of normal rows flagged), F1 (row by row), events "
    "caught and delay (rows to an event's first flag) judge the flags, which river's detectors get from a "
    "running quantile of their scores. With several seeds, figures are means, ± is the standard deviation, "
    "and curves are the first seed's. Over several streams, events are added up."
)


class Run(NamedTuple):
    stream: str
    detector: str
    seed: int | None
    rows: int
    anomalies: int
    metrics: Metrics
    rows_per_second: float | None
    curves: Curves | None


class Results:
    """`runs` is a polars table with a row for each stream, detector and seed."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._curves = {(run.stream, run.detector): run.curves for run in reversed(runs)}
        records = [run._asdict() | run.metrics._asdict() for run in runs]
        self.runs = pl.DataFrame(records, schema=_COLUMNS)

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each stream and detector: means over the seeds."""
        return self.runs.group_by("stream", "detector", maintain_order=True).agg(
            pl.col("rows", "anomalies", "events", "events_caught", *_RATES).mean(),
            roc_auc_deviation=pl.col("roc_auc").std(),
        )

    def to_csv(self) -> str:
        """`runs`. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
        safe = self.runs.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1"))
        return safe.write_csv(quote_style="non_numeric")

    def to_json(self, *, lines: bool = False) -> str:
        """`runs`, as an array of objects or as JSON Lines."""
        return self.runs.write_ndjson() if lines else self.runs.write_json() + "\n"

    def __repr__(self) -> str:
        columns = [Column(name, justify="right") for name in _HEADINGS[1:]]
        table = TextTable("", *columns, box=None, pad_edge=False)
        for _, title, rows in self._sections():
            for cells in [[], [printable(title)]] + [list(map(printable, row)) for row in rows]:
                table.add_row(*cells)
        text = io.StringIO()
        Console(file=text, width=10_000, markup=False, emoji=False, color_system=None).print(table)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def write_page(self, path: PathLike) -> None:
        """A self-contained HTML page of the tables, with ROC and precision-recall curves."""
        sections = [
            Section(title, *self._figures(stream, Table(_HEADINGS, rows)))
            for stream, title, rows in self._sections()
        ]
        write_figures(path, "Detectors compared", [*sections, Section("How to read this", _LEGEND)])

    def _figures(self, stream: str | None, table: Table) -> tuple[str, Table, list[Chart]]:
        rows = self.summary.filter(pl.col("stream").eq_missing(stream))
        best = rows.top_k(MOST_CURVES, by="average_precision")["detector"].to_list()
        curves = [
            (name, each)
            for name in rows["detector"]
            if stream and name in best and (each := self._curves[stream, name])
        ]
        if not curves:
            return "", table, []
        note = f"{rows['rows'][0]:,.0f} rows, {rows['anomalies'][0] / rows['rows'][0]:.1%} anomalous."
        if len(rows) > MOST_CURVES:
            note += f" Curves are drawn for the {MOST_CURVES} of highest average precision."
        roc = [Line(name, *each.roc) for name, each in curves]
        precision = [Line(name, *each.precision_recall) for name, each in curves]
        charts = [
            Chart("ROC", "share of normal rows flagged", "share of anomalies flagged", roc),
            Chart("Precision and recall", "recall", "precision", precision),
        ]
        return note, table, charts

    def _sections(self) -> Iterator[tuple[str | None, str, list[list[str]]]]:
        """Each stream with its title and its table's cells, and then the mean of them all."""
        summary = self.summary.with_columns(pl.col("events", "events_caught").round(1))
        streams = summary.partition_by("stream", as_dict=True)
        for (stream,), rows in streams.items():
            yield str(stream), str(stream), [_cells(row) for row in rows.iter_rows(named=True)]
        if len(streams) > 1:
            means = summary.group_by("detector", maintain_order=True).agg(
                pl.col(_RATES).mean(), pl.col("events", "events_caught").sum()
            )
            yield (
                None,
                f"Mean of {len(streams)} streams",
                [_cells(row) for row in means.iter_rows(named=True)],
            )


def _cells(row: dict[str, Any]) -> list[str]:
    cells = ["-" if row[name] is None else format(row[name], style) for name, (_, style) in _SHOWN.items()]
    if row.get("roc_auc_deviation") is not None:
        cells[0] += f" ±{row['roc_auc_deviation']:.3f}"
    return [row["detector"], *cells]
