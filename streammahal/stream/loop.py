"""The one consumer loop: source -> batch -> pipeline -> outcome -> sinks."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from streammahal.records.batch import Batch
from streammahal.stream.pipeline import Outcome, Pipeline


class Source(Protocol):
    """Where records come from, and where what was learned from them is kept."""

    def poll(self) -> list[Batch] | None:
        """What has arrived, without waiting for more; nothing after a short wait; None at the end."""

    def pipeline(self, batch: Batch) -> Pipeline:
        """The state of the ordered stream that `batch` belongs to."""

    def commit(self, outcomes: list[Outcome], *, last: bool) -> list[Outcome]:
        """Take the outcomes of one poll, and give back those that are final: the sinks see only these."""


class Sink(Protocol):
    def write(self, outcome: Outcome) -> None:
        """Take an outcome, without waiting on the network."""


def run(source: Source, sinks: Sequence[Sink], stop: threading.Event) -> None:
    """Score the source until it ends or `stop` is set. The batch in hand is always finished."""
    last = False
    while not last:
        batches = source.poll()
        outcomes = [source.pipeline(batch).step(batch) for batch in batches or ()]
        last = batches is None or stop.is_set()
        for outcome in source.commit(outcomes, last=last):
            for sink in sinks:
                sink.write(outcome)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that Ctrl-C and SIGTERM set. The same signal again ends the process at once."""
    stop = threading.Event()

    def request_stop(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    previous = {number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
