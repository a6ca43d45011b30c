"""The pages of an experiment, pooled over its seeds and streams."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from heapq import nlargest
from itertools import groupby
from typing import Any

import polars as pl

from streammahal.experiments.back_test import PageCurve, Paging
from streammahal.experiments.page_metrics import APART, SLACK, PageCounts
from streammahal.experiments.tables import MOST_CURVES, Figure, GroupedTable, cells, headings
from streammahal.web.figures import Cell, Chart, Line, ResultTable, Section

_COUNTS = ("pages", "false_pages", "page_events", "page_events_caught", "page_events_missed")
_RATES = ("page_f1", "page_recall", "false_pages_per_10k", "page_delay")
_FIGURES = dict.fromkeys(_COUNTS, pl.Int64) | dict.fromkeys(_RATES, pl.Float64)
PAGE_COLUMNS = _FIGURES | {"silences": pl.Int64}

PAGE_FIGURES = {
    "page_f1": Figure("Page F1", ".3f", max),
    "page_events": Figure("Events", ","),
    "page_events_missed": Figure("Missed", ","),
    "page_recall": Figure("Caught", ".0%", max),
    "pages": Figure("Pages", ","),
    "false_pages": Figure("False", ","),
    "false_pages_per_10k": Figure("False/10k rows", ",.1f", min),
    "page_delay": Figure("Delay", ",.1f", min),
}
_WITH_SILENCES = PAGE_FIGURES | {"silences": Figure("Silences", ",")}
_PAGES_NOTE = (
    f"A page is the opening of an incident. It catches an event if it comes within {SLACK} rows of it, and "
    f"is false if it belongs to none. Anomalies under {APART} rows apart are one event here. Page F1 is "
    "2 * events caught / (events + pages), and delay is the mean of rows from an event's start to its "
    f"page; a missed event counts with all of its rows and {SLACK} more. "
    "Pages for silence are counted apart. Counts are added over seeds and streams. Other libraries' "
    "detectors give only scores, so they have no pages."
)
_CURVE_NOTE = "Each point is a back-test of all streams with that value of rarer_than. Lower left is better."


def page_fields(paging: Paging) -> dict[str, Any]:
    return _fields(paging.counts) | {"silences": paging.silences}


class PageResults:
    def __init__(self, runs: Sequence[tuple[str, str, Paging]], failed: Collection[str]) -> None:
        """Each run comes with its stream and its detector. One that `failed` anywhere has no totals."""
        by_stream: dict[str, dict[str, list[Paging]]] = defaultdict(lambda: defaultdict(list))
        by_detector: dict[str, list[Paging]] = defaultdict(list)
        for stream, detector, paging in runs:
            by_stream[stream][detector].append(paging)
            if detector not in failed:
                by_detector[detector].append(paging)
        self._streams = {stream: _pooled(detectors) for stream, detectors in by_stream.items()}
        self._totals = _pooled(by_detector)
        self._curves = {name: paging for name, paging in self._totals.items() if paging.curve}

    def pages(self) -> pl.DataFrame:
        records = [
            {"stream": stream, "detector": name} | page_fields(paging)
            for stream, detectors in [*self._streams.items(), (None, self._totals)]
            for name, paging in detectors.items()
        ]
        return pl.DataFrame(records, schema=dict.fromkeys(("stream", "detector"), pl.String) | PAGE_COLUMNS)

    def curve(self) -> pl.DataFrame:
        """`rarer_than` is text, as the setting takes it."""
        records = [
            {"detector": name, "rarer_than": _as_typed(value)} | _fields(counts)
            for name, paging in self._curves.items()
            for value, counts in paging.curve.items()
        ]
        return pl.DataFrame(records, schema=dict.fromkeys(("detector", "rarer_than"), pl.String) | _FIGURES)

    def tables(self) -> tuple[GroupedTable, GroupedTable]:
        """The pages by stream, and the curve by detector."""
        totals = {f"All {len(self._streams)} streams": self._totals} if len(self._streams) > 1 else {}
        streams = {
            stream: cells({name: page_fields(each) for name, each in detectors.items()}, _WITH_SILENCES)
            for stream, detectors in (self._streams | totals).items()
        }
        curves = {name: _curve_rows(paging) for name, paging in self._curves.items()}
        return (
            GroupedTable("Pages", headings(_WITH_SILENCES), streams),
            GroupedTable("Pages by rarer_than", headings(PAGE_FIGURES), curves),
        )

    def sections(self) -> list[Section]:
        pages, curve = self.tables()
        sections = [Section("Pages", _PAGES_NOTE, _flat(pages, "Stream", "Detector"))] if pages.groups else []
        if curve.groups:
            sections += [self._chart(), Section(curve.title, table=_flat(curve, "Detector", "rarer_than"))]
        return sections

    def _chart(self) -> Section:
        best = nlargest(MOST_CURVES, self._curves, key=lambda name: self._curves[name].counts.f1 or 0)
        lines = [_line(name, paging.curve) for name, paging in self._curves.items() if name in best]
        note = _CURVE_NOTE
        if len(lines) < len(self._curves):
            note += f" Curves are drawn for the {MOST_CURVES} detectors of highest page F1."
        chart = Chart("", "false pages per 10,000 rows", "% of events missed", lines, from_zero=True)
        return Section("Pages against misses", note, charts=[chart])


def _pooled(detectors: Mapping[str, Sequence[Paging]]) -> dict[str, Paging]:
    return {name: Paging.pooled(runs) for name, runs in detectors.items()}


def _fields(counts: PageCounts) -> dict[str, Any]:
    return {
        "pages": counts.pages,
        "false_pages": counts.false_pages,
        "page_events": counts.events,
        "page_events_caught": counts.caught,
        "page_events_missed": counts.missed,
        "page_f1": counts.f1,
        "page_recall": counts.recall,
        "false_pages_per_10k": counts.false_per_10k,
        "page_delay": counts.delay,
    }


def _as_typed(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"


def _curve_rows(paging: Paging) -> list[list[Cell]]:
    rows = {
        _as_typed(value) + " (in use)" * (value == paging.rarer_than): _fields(counts)
        for value, counts in paging.curve.items()
    }
    return cells(rows, PAGE_FIGURES)


def _flat(table: GroupedTable, *names: str) -> ResultTable:
    rows = [[Cell(title), *row] for title, group in table.groups.items() for row in group]
    columns = (*names, *table.headings)
    return ResultTable(columns, rows, list(range(len(names), len(columns))))


def _line(name: str, curve: PageCurve) -> Line:
    """Values that give the same point share its label."""

    def point(value: float | str) -> tuple[float, float]:
        counts = curve[value]
        return counts.false_per_10k or 0, 100 * counts.missed / max(counts.events, 1)

    x, y, labels = [], [], []
    for (false, missed), values in groupby(curve, point):
        first, *others = map(_as_typed, values)
        x.append(false)
        y.append(missed)
        labels.append(" to ".join([first, *others[-1:]]))
    return Line(name, x, y, labels)
