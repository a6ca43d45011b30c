"""What an experiment measured, as data, as text and as a page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from streammahal.experiments.back_test import Paging
from streammahal.experiments.metrics import Curves, Metrics
from streammahal.experiments.page_results import PAGE_COLUMNS, PAGE_FIGURES, PageResults, page_fields
from streammahal.experiments.streams import Stream
from streammahal.experiments.tables import MOST_CURVES, Figure, GroupedTable, Shown, cells, headings
from streammahal.records.text import listed, printable
from streammahal.storage import PathLike, write_atomically
from streammahal.web.figures import Cell, Chart, Line, ResultTable, Section, figures_html
from streammahal.web.notebook import inline

_RATES = ("roc_auc", "average_precision", "false_alarm_rate", "f1", "best_f1", "delay", "rows_per_second")
_COLUMNS = (
    dict.fromkeys(("stream", "detector"), pl.String)
    | dict.fromkeys(("seed", "rows", "anomalies", "events", "events_caught"), pl.Int64)
    | dict.fromkeys(_RATES, pl.Float64)
    | PAGE_COLUMNS
)
_SHOWN = {
    "roc_auc": Figure("ROC AUC", ".3f", max),
    "average_precision": Figure("Avg prec", ".3f", max),
    "false_alarm_rate": Figure("False alarms", ".2%", min),
    "f1": Figure("F1", ".3f", max),
    "best_f1": Figure("Best F1", ".3f", max),
    "events": Figure("Events", ",.9g"),
    "events_caught": Figure("Caught", ",.9g", max),
    "delay": Figure("Delay", ",.2f", min),
    "rows_per_second": Figure("Rows/s", ",.0f", max),
}
_OVERALL = _SHOWN | {"page_f1": PAGE_FIGURES["page_f1"]}
_MOST_FAILURES_SHOWN = 10
_HEADINGS = headings(_SHOWN)
_LEGEND = (
    "Each row is scored, then learned. ROC AUC, average precision and best F1 (at the best cut, in "
    "hindsight) judge the scores. False alarms (the share of normal rows flagged), F1 (row by row), events "
    "caught and delay judge the flags, which river's detectors get from a running quantile of their scores. "
    "Delay is the mean of rows before an event's first flag; a missed event counts with all of its rows. "
    "Figures are means over seeds and streams, but events are added up over streams. "
    "The best of each column is marked."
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
    paging: Paging | None
    """None for a peer."""


class Failure(NamedTuple):
    """A run in which the detector raised an error."""

    stream: str
    detector: str
    seed: int | None
    error: str

    def __str__(self) -> str:
        seed = "" if self.seed is None else f" with seed {self.seed}"
        return printable(f"{self.detector} failed on {self.stream}{seed}: {self.error}")


class Results:
    """Polars tables of what was measured.

    `runs` has a row for each stream, detector and seed. `pages` has one for each stream and each of our
    detectors, over all seeds, and then those over all streams, whose `stream` is null. `curve`, if it was
    asked for, has one for each of our detectors and each value of `rarer_than`, over all streams and seeds.
    `failures` has one for each run that failed. Its detector is in no figure over all streams.
    """

    def __init__(self, runs: Sequence[Run], streams: Sequence[Stream], failures: Sequence[Failure]) -> None:
        self._failures, self._streams = failures, _streams_table(streams)
        self._failed = sorted({failure.detector for failure in failures})
        kinds = (pl.String, pl.String, pl.Int64, pl.String)
        self.failures = pl.DataFrame(failures, dict(zip(Failure._fields, kinds, strict=True)), orient="row")
        self._curves = {(run.stream, run.detector): run.curves for run in reversed(runs)}
        self._pages = PageResults(
            [(run.stream, run.detector, run.paging) for run in runs if run.paging], self._failed
        )
        records = [
            run._asdict() | run.metrics._asdict() | (page_fields(run.paging) if run.paging else {})
            for run in runs
        ]
        self.runs = pl.DataFrame(records, schema=_COLUMNS)
        self.pages, self.curve = self._pages.pages(), self._pages.curve()

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each stream and detector: means over the seeds."""
        return self.runs.group_by("stream", "detector", maintain_order=True).agg(
            pl.col("rows", "anomalies", "events", "events_caught", *_RATES, *PAGE_COLUMNS).mean(),
            roc_auc_deviation=pl.col("roc_auc").std(),
        )

    def to_csv(self, *, curve: bool = False) -> str:
        """`runs` or `curve`. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
        table = self.curve if curve else self.runs
        safe = table.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1"))
        return safe.write_csv(quote_style="non_numeric")

    def to_json(self, *, lines: bool = False, curve: bool = False) -> str:
        """`runs` or `curve`, as an array of objects or as JSON Lines."""
        table = self.curve if curve else self.runs
        return table.write_ndjson() if lines else table.write_json() + "\n"

    def __repr__(self) -> str:
        groups = {stream: _cells(rows, _SHOWN) for stream, rows in self._by_stream().items()}
        if len(self._streams.rows) > 1:
            groups[f"Mean of {len(self._streams.rows)} streams"] = _cells(self._overall(), _SHOWN)
        tables = GroupedTable("Scores and flags", _HEADINGS, groups), *self._pages.tables()
        parts = [str(table) for table in tables if table.groups] + ["\n".join(failure_lines(self._failures))]
        return "\n\n\n".join(filter(None, parts))

    def write_page(self, path: PathLike) -> None:
        """A self-contained HTML page of the tables, with ROC, precision-recall and any curve of pages."""
        write_atomically(path, [self._page().encode()])

    def _repr_html_(self) -> str:
        return inline(self._page(), self._summary_section().lead)

    def _page(self) -> str:
        by_stream = [self._stream_section(*each) for each in self._by_stream().items()]
        streams = Section("Streams", table=self._streams)
        return figures_html(
            "Detectors compared", [self._summary_section(), streams, *by_stream, *self._pages.sections()]
        )

    def _summary_section(self) -> Section:
        totals = self.pages.filter(pl.col("stream").is_null()).select("detector", "page_f1")
        rows = self._overall().join(totals, "detector", "left", maintain_order="left")
        rows = rows.sort("average_precision", descending=True, nulls_last=True, maintain_order=True)
        table = _table(rows, _OVERALL)
        # Peers have no pages, so the two findings may name different detectors.
        findings = [
            _winners(table, "average_precision", "Ranks anomalies best"),
            _winners(table, "page_f1", "Sends the best pages"),
        ]
        return Section(
            "Summary",
            _LEGEND,
            table,
            lead=" ".join(filter(None, findings)),
            warnings=failure_lines(self._failures),
        )

    def _stream_section(self, stream: str, rows: pl.DataFrame) -> Section:
        best = rows.top_k(MOST_CURVES, by="average_precision")["detector"].to_list()
        curves = [
            (name, each) for name in rows["detector"] if name in best and (each := self._curves[stream, name])
        ]
        notes = []
        if rows["roc_auc_deviation"].count():
            notes.append("± is the standard deviation over seeds, and curves are the first seed's.")
        if len(rows) > MOST_CURVES:
            notes.append(f"Curves are drawn for the {MOST_CURVES} of highest average precision.")
        roc = [Line(name, *each.roc) for name, each in curves]
        precision = [Line(name, *each.precision_recall) for name, each in curves]
        charts = [
            Chart("ROC", "share of normal rows flagged", "share of anomalies flagged", roc),
            Chart("Precision and recall", "recall", "precision", precision),
        ]
        return Section(stream, " ".join(notes), _table(rows, _SHOWN), charts if curves else [])

    def _by_stream(self) -> Mapping[str, pl.DataFrame]:
        streams = self.summary.partition_by("stream", as_dict=True)
        return {str(stream): rows for (stream,), rows in streams.items()}

    def _overall(self) -> pl.DataFrame:
        complete = self.summary.filter(~pl.col("detector").is_in(self._failed))
        return complete.group_by("detector", maintain_order=True).agg(
            pl.col(_RATES).mean(), pl.col("events", "events_caught").sum()
        )


def failure_lines(failures: Sequence[Failure]) -> list[str]:
    """The first failure of each detector."""
    by_detector = defaultdict(list)
    for failure in failures:
        by_detector[failure.detector].append(failure)
    lines = [
        f"{first} (and in {len(others):,} more of its runs)" if others else str(first)
        for first, *others in by_detector.values()
    ]
    if (rest := len(lines) - _MOST_FAILURES_SHOWN) > 0:
        lines[_MOST_FAILURES_SHOWN:] = [f"Other detectors that failed: {rest:,}."]
    return lines


def _cells(rows: pl.DataFrame, shown: Shown) -> list[list[Cell]]:
    rounded = rows.with_columns(pl.col("events", "events_caught").round(1))
    records = {row["detector"]: row for row in rounded.iter_rows(named=True)}
    table = cells(records, shown)
    for row, record in zip(table, records.values(), strict=True):
        if record.get("roc_auc_deviation") is not None:
            row[1] = replace(row[1], text=f"{row[1].text} ±{record['roc_auc_deviation']:.3f}")
    return table


def _table(rows: pl.DataFrame, shown: Shown) -> ResultTable:
    return ResultTable(("Detector", *headings(shown)), _cells(rows, shown), list(range(1, len(shown) + 1)))


def _winners(table: ResultTable, field: str, finding: str) -> str:
    """Such as "Pages best: textbook (Page F1 0.812)." Nothing if no detector stands out."""
    heading = _OVERALL[field].heading
    column = table.columns.index(heading)
    best = [row for row in table.rows if row[column].is_best]
    names = listed((row[0].text for row in best), most=3)
    return f"{finding}: {names} ({heading} {best[0][column].text})." if best else ""


def _streams_table(streams: Sequence[Stream]) -> ResultTable:
    rows = [
        (
            stream.name,
            f"{len(stream.labels):,}",
            f"{(stream.labels == 1).mean():.1%}",
            "-" if stream.keys is None else f"{stream.keys.n_unique():,}",
            ", ".join(map(str, stream.features)),
        )
        for stream in streams
    ]
    columns = "Stream", "Rows", "Anomalous", "Keys", "Features"
    return ResultTable(columns, [list(map(Cell, row)) for row in rows], numeric=[1, 2, 3])
