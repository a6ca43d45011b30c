"""The one consumer loop: source -> batch -> pipeline -> outcome -> sinks."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from streammahal.records.batch import Batch, Partition
from streammahal.stream.outcome import Outcome
from streammahal.stream.pipeline import Pipeline

Pipelines = Mapping[Partition | None, Pipeline]
"""The state of each ordered stream, by its batches' origin. Kafka's partitions come and go between polls."""


class Source(Protocol):
    """Where records come from, and what makes their outcomes final."""

    def poll(self) -> list[Batch] | None:
        """What has arrived, without waiting for more; nothing after a short wait; None at the end."""

    def commit(self, outcomes: list[Outcome], *, last: bool) -> list[Outcome]:
        """Take the outcomes of one poll, and give back those that are final: the sinks see only these."""


class Sink(Protocol):
    def write(self, outcome: Outcome) -> None:
        """Take an outcome, without waiting on the network."""


class Observer(Protocol):
    def observe(self, outcomes: list[Outcome]) -> None:
        """Take the final outcomes of a poll. Unlike a sink, it hears of idle polls too.

        Their verdicts have `bands`.
        """


def run(
    source: Source,
    pipelines: Pipelines,
    sinks: Sequence[Sink],
    stop: threading.Event,
    observer: Observer | None = None,
) -> None:
    """Score the source until it ends or `stop` is set. The batch in hand is always finished."""
    last = False
    while not last:
        batches = source.poll()
        outcomes = [
            pipelines[batch.origin].step(batch, bands=observer is not None) for batch in batches or ()
        ]
        last = batches is None or stop.is_set()
        final = source.commit(outcomes, last=last)
        for outcome in final:
            for sink in sinks:
                sink.write(outcome)
        if observer:
            observer.observe(final)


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
