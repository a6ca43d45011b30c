"""A run with its totals, its summary, and the page or the report that shows it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streammahal.stream.loop import Pipelines, Sink, Source, run
from streammahal.stream.sinks import Tally

if TYPE_CHECKING:
    from streammahal.web.probes import Probes
    from streammahal.web.watch import Watcher

log = logging.getLogger(__name__)


class WatchedRun:
    def __init__(self, pipelines: Pipelines, tally: Tally, watcher: Watcher | None = None) -> None:
        self.pipelines, self.tally, self.watcher = pipelines, tally, watcher

    def consume(self, source: Source, sinks: Sequence[Sink], stop: threading.Event) -> None:
        """Run the source to its end, or until `stop` is set."""
        started = time.monotonic()
        run(
            source, self.pipelines, [self.tally, *sinks], stop, self.watcher.monitor if self.watcher else None
        )
        ending, tally = "Stopped" if stop.is_set() else "Done", self.tally
        log.info(f"{ending} after {time.monotonic() - started:.1f} s: {tally}.")
        if tally.left_out.records:
            log.warning("%s", tally.left_out)
        warming = tally.rows - tally.judged - tally.left_out.unjudged
        if warming > tally.judged:
            log.warning(f"{tally.row_word.title()}s still in warm-up, so not judged: {warming:,}.")
        if not tally.judged and 2 * tally.keys > tally.rows > 2:
            log.warning("The key hardly ever repeats, so no model will ever warm up. Choose another --key.")

    def finish(self) -> None:
        """Mark the page as finished, and write the report."""
        if self.watcher:
            self.watcher.finish()


@contextmanager
def watched(
    title: str,
    pipelines: Pipelines,
    *,
    serve: int | str | None,
    report: str | None,
    probes: Probes | None,
    always: bool = False,
) -> Iterator[WatchedRun]:
    """With `always`, what a report needs is kept even if none is asked for yet."""
    tally = Tally()
    if not (serve or report or always):
        yield WatchedRun(pipelines, tally)
        return
    from streammahal.web.watch import watching

    with watching(title, pipelines, tally, serve=serve, report=report or None, probes=probes) as watcher:
        yield WatchedRun(pipelines, tally, watcher)
