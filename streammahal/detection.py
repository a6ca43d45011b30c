"""`streammahal.detect`: what the command does, for a dataframe or a file."""

import io
import os
import tempfile
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from streammahal.alerts.notifier import Notifier
from streammahal.alerts.settings import IncidentSettings, NotifySettings
from streammahal.records.files import FileReader
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.runs.config import Config
from streammahal.shaping.settings import WindowSettings
from streammahal.stream.explain import Selection
from streammahal.stream.local import LocalSource
from streammahal.stream.loop import run
from streammahal.stream.output import reject_json
from streammahal.stream.pipeline import Outcome, Pipeline
from streammahal.stream.settings import KeySettings, ModelSettings, OutputSettings
from streammahal.stream.sinks import Tally, json_lines

_GROUPS = RecordSettings, FileSettings, WindowSettings, ModelSettings, IncidentSettings, OutputSettings


@dataclass(frozen=True)
class Detection:
    """Frames with the fields of the command's output: in the input's library, or polars for a file."""

    verdicts: Any
    """Of every row that was judged."""
    incidents: Any
    rejects: Any


def detect(source: Any, **settings: Any) -> Detection:
    """Judge a dataframe or a file as `streammahal detect` does. The settings are named as its options."""
    groups: list[Any] = [Config.of_keywords(settings, _GROUPS).load(group) for group in _GROUPS]
    records, files, windows, model, rules, output = groups
    pipeline = Pipeline.start(model, keyed=bool(records.key))
    pipeline.shape(windows)
    pipeline.configure(rules, KeySettings())
    pipeline.explain = Selection(output.explain)
    frame = None if isinstance(source, str | os.PathLike) else nw.from_native(source, eager_only=True)
    with ExitStack() as stack:
        if frame is not None:  # through a file, so that columns are told apart by the same rules
            source = Path(stack.enter_context(tempfile.TemporaryDirectory()), "frame")
            has_times = getattr(nw.maybe_get_index(frame), "inferred_type", None) == "datetime64"
            (frame if has_times else nw.maybe_reset_index(frame)).write_parquet(source)
        reader = FileReader(source, records, files, **pipeline.decoder_options(records))
        stack.enter_context(closing(reader))
        reader.name = reader.name if frame is None else "the dataframe"
        outbox = stack.enter_context(Notifier(NotifySettings())).outbox(pipeline.open_incidents(), {})
        lines = _Lines()
        run(LocalSource(reader.poll, pipeline, outbox), {None: pipeline}, [Tally(), lines], threading.Event())
    frames = [_frame(each) for each in (lines.verdicts, lines.incidents, lines.rejects)]
    if frame is not None and not frame.implementation.is_polars():
        frames = [nw.from_arrow(each, backend=frame.implementation).to_native() for each in frames]
    return Detection(*frames)


@dataclass
class _Lines:
    verdicts: io.BytesIO = field(default_factory=io.BytesIO)
    incidents: io.BytesIO = field(default_factory=io.BytesIO)
    rejects: io.BytesIO = field(default_factory=io.BytesIO)

    def write(self, outcome: Outcome) -> None:
        self.verdicts.write(json_lines(outcome, "all"))
        self.incidents.write(json_lines(outcome, "incidents"))
        self.rejects.writelines(reject_json(each) + b"\n" for each in outcome.batch.rejects)


def _frame(lines: io.BytesIO) -> pl.DataFrame:
    return pl.read_ndjson(lines.getvalue(), infer_schema_length=None) if lines.tell() else pl.DataFrame()
