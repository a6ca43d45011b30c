"""Runs under a monitor, fed by hand."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import polars as pl

from streammahal.records.batch import Batch
from streammahal.stream.loop import run
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings
from streammahal.stream.sinks import Tally
from streammahal.web.watch import watching

MARKUP = '</script><img src=x onerror="window.ran=1"><b>&amp;$x'
START = 1_700_000_000
FEATURES = "flow", "pressure", "noise"


def readings(rows, seed=0):
    """Two correlated features and an independent one, with no row far enough out to be flagged."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    return noise @ [[4.0, 2.0, 0], [0, 0.5, 0], [0, 0, 1]] + [30, 5, 0]


def fleet(keys, turns, name="pump-{}"):
    """Readings, and keys that take turns: key k has the rows k, k + keys and so on."""
    return readings(keys * turns), [name.format(key) for key in range(keys)] * turns


def batches(values, keys=None, *, size=None, features=FEATURES, times=1.0, origin=None, first=0):
    """`times` are an array, the seconds between rows, or None."""
    positions = first + np.arange(len(values))
    times = START + times * positions if np.isscalar(times) else times
    for start in range(0, len(values), size or len(values)):
        rows = slice(start, start + (size or len(values)))
        part = None if keys is None else pl.Series(keys[rows], dtype=pl.String)
        yield Batch(
            features,
            values[rows],
            positions[rows],
            part,
            None if times is None else times[rows],
            origin=origin,
        )


class Feed:
    """A source whose models carry on from one `play` to the next."""

    def __init__(self, watcher, settings):
        self.watcher, self.url, self.monitor = watcher, watcher.url, watcher.monitor
        self.settings = ModelSettings(**{"textbook": True, "warmup": 50} | settings)
        self.pipelines, self.outcomes = self.monitor.pipelines, []

    def play(self, batches):
        self.batches = iter(batches)
        run(self, self.pipelines, [self.monitor.tally, self], threading.Event(), self.monitor)

    def poll(self):
        batch = next(self.batches, None)
        if batch is not None and batch.origin not in self.pipelines:
            self.pipelines[batch.origin] = Pipeline.start(self.settings, keyed=batch.keys is not None)
        return None if batch is None else [batch]

    def commit(self, outcomes, *, last):
        return outcomes

    def write(self, outcome):
        self.outcomes.append(outcome)

    @property
    def incidents(self):
        """Each as it was last told, in the order of opening."""
        return list({each.id: each for outcome in self.outcomes for each in outcome.incidents}.values())


@contextmanager
def feeding(title="test", *, pipelines=None, serve=None, report=None, **settings):
    with watching(title, pipelines or {}, Tally(), serve=serve, report=report) as watcher:
        yield Feed(watcher, settings)
        watcher.finish()


def report(folder, batches, title="test", **settings):
    with feeding(title, report=folder / "out.html", **settings) as feed:
        feed.play(batches)
    return folder / "out.html"


def write_csv(path, values, keys=None, features=FEATURES):
    frame = pl.DataFrame(values, list(features))
    (frame if keys is None else frame.with_columns(pump=pl.Series(keys))).write_csv(path)


def command(*arguments):
    return [sys.executable, "-m", "streammahal", *map(str, arguments)]


def streammahal(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)
