"""What `detect`, `demo` and `consume` share: stdout, the progress line and signals."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from streammahal.cli.options import load
from streammahal.stream.settings import OutputSettings
from streammahal.web.settings import WebSettings

if TYPE_CHECKING:
    from streammahal.runs.local import LocalRun
    from streammahal.stream.loop import Pipelines, Sink, Source
    from streammahal.stream.outcome import Outcome
    from streammahal.stream.sinks import Tally
    from streammahal.web.probes import Probes

log = logging.getLogger(__name__)


def run_stream(
    source: Source,
    pipelines: Pipelines,
    flags: dict[str, Any],
    *,
    title: str,
    sinks: Sequence[Sink] = (),
    stop: threading.Event | None = None,
    probes: Probes | None = None,
    report: str | None = None,
    share_done: Callable[[], float] = lambda: 0,
    finish: Callable[[], None] = lambda: None,
    table: bool = False,
) -> None:
    """Run a source to its end or to a signal. `finish` follows the last verdict's output."""
    from streammahal.runs.watched import watched
    from streammahal.stream.loop import stop_on_signals

    serve = load(WebSettings, flags).serve
    with ExitStack() as stack:
        stop = stop or stack.enter_context(stop_on_signals())
        printer = _Stdout(load(OutputSettings, flags).emit, table or sys.stdout.isatty(), stop)
        run = stack.enter_context(watched(title, pipelines, serve=serve, report=report, probes=probes))
        with _progress(run.tally, share_done):
            run.consume(source, [*sinks, printer], stop)
        finish()
        run.finish()
        if serve and sys.stderr.isatty() and not stop.is_set():
            log.info("The page stays up until Ctrl-C.")
            stop.wait()


def run_locally(
    local: LocalRun, flags: dict[str, Any], *, then: Callable[[], None] = lambda: None, **options: Any
) -> None:
    """`run_stream` for a file, a pipe or the demo. `then` follows the last save and notification."""

    def finish() -> None:
        local.finish()
        then()

    run_stream(
        local.source,
        local.pipelines,
        flags,
        title=local.title,
        sinks=local.sinks,
        probes=local.probes,
        share_done=local.share_done,
        finish=finish,
        **options,
    )
    local.require_delivered()


def abandon_stdout() -> None:
    """Output that could not be written must not fail again when the interpreter flushes it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


class _Stdout:
    def __init__(self, emit: str, as_table: bool, stop: threading.Event) -> None:
        from streammahal.stream.sinks import TextTable, json_lines

        self._emit, self._stop = emit, stop
        self._format = TextTable().lines if as_table else json_lines

    def write(self, outcome: Outcome) -> None:
        lines = self._format(outcome, self._emit)
        if not lines:
            return
        try:
            if isinstance(lines, str):
                print(lines, end="", flush=True)
            else:
                # Under PYTHONUNBUFFERED, `sys.stdout.buffer` would drop the rest of a partial write.
                with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                    stdout.write(lines)
        except BrokenPipeError:  # the reader has had enough, as `head` does
            abandon_stdout()
            self._stop.set()
        except OSError as error:
            raise OSError(error.errno, error.strerror, "standard output") from None


@contextmanager
def _progress(tally: Tally, share_done: Callable[[], float]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def line() -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_row(
            ProgressBar(total=1 if share_done() else None, completed=share_done(), width=24), str(tally)
        )
        return grid

    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=sys.stdout.isatty()):
        console.show_cursor()  # a second Ctrl-C leaves no chance to restore it
        yield
