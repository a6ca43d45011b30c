"""`streammahal.detect`: what the command does, for a dataframe or a file."""

import os
import threading
from dataclasses import dataclass
from typing import Any

import polars as pl

from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.settings import RecordSettings
from streammahal.runs.config import DETECT_GROUPS, Config
from streammahal.runs.dataframes import InputFrame
from streammahal.runs.detecting import detecting
from streammahal.runs.watched import watched
from streammahal.storage import PathLike, write_atomically
from streammahal.stream.frames import FrameSink
from streammahal.stream.settings import DetectSettings, OutputSettings
from streammahal.web.monitor import Monitor
from streammahal.web.notebook import inline
from streammahal.web.report import report_html
from streammahal.web.settings import WebSettings


@dataclass(frozen=True, repr=False, eq=False)
class Detection:
    """What `detect` found. A notebook shows it as the run's report.

    The frames have the fields of the command's output, in the input's library, or in polars for a file.
    """

    verdicts: Any
    """A row for each record, or for each window."""
    incidents: Any
    """A row for each opening, escalation and resolution."""
    rejects: Any
    """The records that were set aside, with their reasons."""
    model: Detector | KeyedDetector
    """As the last record left it."""
    _summary: str
    _monitor: Monitor

    def write_page(self, path: PathLike) -> None:
        """The report, as `report=` writes it."""
        write_atomically(path, [report_html(self._monitor).encode()])

    def __repr__(self) -> str:
        return f"<Detection: {self._summary}>"

    def _repr_html_(self) -> str:
        return inline(report_html(self._monitor), self._summary)


def _as_given(result: pl.DataFrame, length: int, *columns: str) -> pl.DataFrame:
    """Rows that were counted from a frame's end, by their place in it."""
    return result.with_columns((length - 1 - pl.col(name)).alias(name) for name in columns if name in result)


def detect(source: Any, **settings: Any) -> Detection:
    """Find the outliers and the incidents in a dataframe, a series or files, as `streammahal detect` does.

    The settings are the command's options, with _ for -, and `overrides` and `mute` as a config file has
    them. `emit` is "all" unless it is given here. Environment variables are not read.
    """
    config = Config.of_keywords(settings | {"emit": settings.get("emit") or "all"}, DETECT_GROUPS)
    frame = None
    given = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
    if not paths or len(paths) < len(given):
        frame = InputFrame(source, config.load(RecordSettings))
        config = config.with_default("time", frame.index_time)
    sink = FrameSink(config.load(OutputSettings).emit)
    serve, report = config.load(WebSettings).serve, config.load(DetectSettings).report
    with (
        detecting(paths if frame is None else frame.table, config) as local,
        watched(
            local.title, local.pipelines, serve=serve, report=report, probes=local.probes, always=True
        ) as run,
    ):
        run.consume(local.source, [*local.sinks, sink], threading.Event())
        local.finish()
        run.finish()
        local.require_delivered()
    verdicts, incidents, rejects = sink.verdicts(), sink.incidents(), sink.rejects()
    if frame is not None and local.is_reversed():
        rejects = _as_given(rejects, len(frame.table), "row")
        if not sink.is_shaped:
            verdicts = _as_given(verdicts, len(frame.table), "row").reverse()
            incidents = _as_given(incidents, len(frame.table), "start", "end", "peak_at")
    if frame is not None:
        verdicts = frame.like(verdicts, by_record=not sink.is_shaped)
        incidents, rejects = frame.like(incidents), frame.like(rejects, by_record=True)
    assert run.watcher is not None
    model = local.pipelines[None].model
    return Detection(verdicts, incidents, rejects, model, str(run.tally), run.watcher.monitor)
