"""Attaches `--serve` and `--report` to a run."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from streammahal.errors import SettingsError
from streammahal.storage import PathLike, write_atomically
from streammahal.stream.loop import Pipelines
from streammahal.stream.preload import preload
from streammahal.stream.sinks import Tally
from streammahal.web.monitor import Monitor
from streammahal.web.probes import Probes
from streammahal.web.report import report_data, report_html
from streammahal.web.settings import parse_address

log = logging.getLogger(__name__)


@dataclass
class Watcher:
    monitor: Monitor
    report: Path | None
    url: str | None

    def finish(self) -> None:
        """Mark the page as finished, and write the report."""
        self.monitor.finish()
        if self.report:
            write_atomically(self.report, [report_html(self.monitor).encode()])
            log.info("Wrote %s", self.report)


@contextmanager
def watching(
    title: str,
    pipelines: Pipelines,
    tally: Tally,
    *,
    serve: int | str | None = None,
    report: PathLike | None = None,
    probes: Probes | None = None,
) -> Iterator[Watcher]:
    """A port in use, or a report that cannot be written, fails here and not at the end of the run."""
    path = None if report is None else _writable(Path(report))
    monitor = Monitor(title, pipelines, tally, probes, live=serve is not None)
    with ExitStack() as stack:
        url = None
        if serve is not None:
            from streammahal.web.server import serving

            url = stack.enter_context(serving(monitor, *parse_address(serve)))
            _preload()
            log.info("Serving %s with /metrics and /health", url)
        yield Watcher(monitor, path, url)


def _preload() -> None:
    """Watch one made-up incident, so that a live stream's first records do not wait for compiled code."""
    monitor = Monitor("", {}, Tally())
    preload(keyed=True, observer=monitor)
    monitor.finish()
    report_data(monitor)


def _writable(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise SettingsError(f"--report {path}: not a plain file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    return path
