"""Runs under a monitor, fed by hand."""

import subprocess
import sys
import threading

import numpy as np
import polars as pl

from streammahal.records.batch import Batch
from streammahal.stream.loop import run
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings

MARKUP = '</script><img src=x onerror="window.ran=1"><b>&amp;$x'
START = 1_700_000_000


def readings(rows, seed=0):
    """Two correlated features and an independent one, with no row far enough out to be flagged."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    return noise @ [[4.0, 2.0, 0], [0, 0.5, 0], [0, 0, 1]] + [30, 5, 0]


def batches(values, keys=None, *, size=None, features=("flow", "pressure", "noise"), timed=True, origin=None):
    for start in range(0, len(values), size or len(values)):
        rows = np.arange(start, min(start + (size or len(values)), len(values)))
        part = None if keys is None else pl.Series(keys[start : rows[-1] + 1], dtype=pl.String)
        yield Batch(features, values[rows], rows, part, START + rows * 1.0 if timed else None, origin=origin)


class Feed:
    """A source whose models carry on from one `play` to the next."""

    def __init__(self, watcher, **settings):
        self.watcher = watcher
        self.settings = ModelSettings(**{"textbook": True, "warmup": 50} | settings)
        self.pipelines = watcher.monitor.pipelines
        self.outcomes = []

    def play(self, batches):
        self.batches = iter(batches)
        run(self, self.pipelines, [self], threading.Event(), self.watcher.monitor)

    def idle_until(self, condition):
        for _ in range(1000):
            self.play([])
            if condition():
                return
            threading.Event().wait(0.03)
        raise AssertionError("the condition never held")

    def poll(self):
        batch = next(self.batches, None)
        if batch is not None:
            self.pipeline(batch)
        return None if batch is None else [batch]

    def pipeline(self, batch):
        if batch.origin not in self.pipelines:
            self.pipelines[batch.origin] = Pipeline.start(self.settings, keyed=batch.keys is not None)
        return self.pipelines[batch.origin]

    def commit(self, outcomes, *, last):
        return outcomes

    def write(self, outcome):
        self.outcomes.append(outcome)


def command(*arguments):
    return [sys.executable, "-m", "streammahal", *map(str, arguments)]


def streammahal(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)
