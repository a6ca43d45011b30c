"""Attaches `--serve` and `--report` to a run."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from streammahal.errors import SettingsError
from streammahal.records.batch import Batch
from streammahal.storage import PathLike, write_atomically
from streammahal.stream.loop import Source
from streammahal.stream.pipeline import Outcome, Pipeline
from streammahal.stream.settings import ModelSettings
from streammahal.web.monitor import Monitor
from streammahal.web.page import render
from streammahal.web.probes import Probes
from streammahal.web.settings import parse_address
from streammahal.web.views import report_view

log = logging.getLogger(__name__)


@dataclass
class Watcher:
    monitor: Monitor
    report: Path | None
    url: str | None

    def watch(self, source: Source) -> Source:
        """The source to run in its place. Unlike a sink, this sees idle polls too."""
        return _Watched(source, self.monitor)

    def finish(self) -> None:
        """Mark the page as finished, and write the report."""
        self.monitor.finish()
        if self.report:
            write_atomically(self.report, [render("monitor", self.monitor.title, report_view(self.monitor))])
            log.info("Wrote %s", self.report)


@dataclass
class _Watched:
    source: Source
    monitor: Monitor

    def poll(self) -> list[Batch] | None:
        return self.source.poll()

    def pipeline(self, batch: Batch) -> Pipeline:
        pipeline = self.monitor.pipelines[batch.origin] = self.source.pipeline(batch)
        return pipeline

    def commit(self, outcomes: list[Outcome], *, last: bool) -> list[Outcome]:
        final = self.source.commit(outcomes, last=last)
        for outcome in final:
            self.monitor.write(outcome)
        self.monitor.tick()
        return final


@contextmanager
def watching(
    title: str,
    *,
    serve: int | str | None = None,
    report: PathLike | None = None,
    probes: Probes | None = None,
) -> Iterator[Watcher]:
    """A port in use, or a report that cannot be written, fails here and not at the end of the run."""
    path = None if report is None else _writable(Path(report))
    monitor = Monitor(title, probes or Probes(), live=serve is not None, report=path is not None)
    with ExitStack() as stack:
        url = None
        if serve is not None:
            from streammahal.web.server import serving

            url = stack.enter_context(serving(monitor, *parse_address(serve)))
            _load_kernels()
            log.info("Serving %s with /metrics and /health", url)
        yield Watcher(monitor, path, url)


def _load_kernels() -> None:
    """Watch one made-up incident, so that a live stream's first records do not wait for compiled code."""
    values = np.array([[0.0], [1.0], [2.0], [1e6]])
    batch = Batch(("x",), values, np.arange(len(values)), pl.Series(["key"] * len(values)))
    outcome = Pipeline.start(ModelSettings(textbook=True, warmup=3), keyed=True).step(batch)
    Monitor("", Probes(), live=True, report=False).write(outcome)


def _writable(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise SettingsError(f"--report {path}: not a plain file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    return path
