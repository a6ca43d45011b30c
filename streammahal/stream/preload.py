"""Loading code ahead of a live stream, so that its first records and its first flag do not wait."""

import numpy as np
import polars as pl

from streammahal.core.kernel import compiled_run
from streammahal.core.lanes import LANES
from streammahal.records.batch import Batch
from streammahal.records.decoder import load_scanners
from streammahal.stream.loop import Observer
from streammahal.stream.output import verdict_lines
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings


def preload(*, keyed: bool, observer: Observer | None = None) -> None:
    """Take made-up records, the last an outlier, through a throwaway pipeline and to a throwaway observer."""
    load_scanners()
    values = np.sin(np.arange(400.0) ** 2).reshape(-1, 2)
    values[-1] = 100
    positions = np.arange(len(values))
    keys = pl.Series(["a"] * len(values)) if keyed else None
    batch = Batch(("x", "y"), values, positions, keys, np.full(len(values), 1e9))
    outcome = Pipeline.start(ModelSettings(warmup=50), keyed=keyed).step(batch, bands=observer is not None)
    verdict_lines(batch, outcome.verdicts)
    if observer:
        observer.observe([outcome])


def preload_wide_kernel() -> None:
    """That of models with many features. A worker that compiled it in mid-stream would seem to stall."""
    compiled_run(2 * LANES)
