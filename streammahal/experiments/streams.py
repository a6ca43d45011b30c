"""Labelled streams: from arrays, from files, and river's Shuttle."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl

from streammahal.arrays import Floats, Ints
from streammahal.errors import InputError
from streammahal.estimators.keys import distinct
from streammahal.estimators.tables import Names, as_table
from streammahal.experiments.labels import read_labels
from streammahal.records.files import read_table
from streammahal.records.settings import FileSettings, RecordSettings
from streammahal.records.text import printable

log = logging.getLogger(__name__)

SHUTTLE_ROWS = 10_000  # as in river's own comparison


@dataclass(frozen=True)
class Stream:
    """Rows in order, and which of them are anomalies. Make one with `Stream.of`."""

    name: str
    features: Names
    values: Floats
    labels: Floats
    """1 for an anomaly, 0 for a normal row. A row with NaN is learned, but counts in no metric."""
    keys: Ints | None = None
    seed: int | None = None
    """Set if the stream is one draw of many."""

    @classmethod
    def of(cls, name: str, X: Any, y: Any, keys: Any = None, normal: Collection[object] = ()) -> Self:
        """From an array, a dataframe or dicts, and labels spelt as in a file. Each key gets a model."""
        values, names = as_table(X)
        if not len(values) == len(y) == len(y if keys is None else keys):
            raise InputError(f"{name}: each of the {len(values):,} rows needs one label, and one key if any.")
        if not len(values):
            raise InputError(f"{name} holds no rows.")
        codes, spellings = distinct(y)
        labels = read_labels(pl.Series(map(str, spellings), dtype=pl.String), normal, printable(name))[codes]
        features = names or tuple(range(values.shape[1]))
        return cls(name, features, values, labels, None if keys is None else distinct(keys)[0])

    def head(self, rows: int | None) -> Self:
        keys = None if self.keys is None else self.keys[:rows]
        return replace(self, values=self.values[:rows], labels=self.labels[:rows], keys=keys)


def read_stream(
    path: str, label: str, normal: Collection[object], records: RecordSettings, files: FileSettings
) -> Stream:
    batch, name = read_table(path, records, files, label=label), printable(path)
    assert batch.labels is not None
    labels = read_labels(batch.labels, normal, name)
    if batch.rejects:
        row, reason, _ = batch.rejects[0]
        log.warning(f"{name}: rows set aside: {len(batch.rejects):,}, first row {row}: {printable(reason)}")
    if unlabelled := np.isnan(labels).sum():
        log.warning(f"{name}: rows with no label, which are learned but not counted: {unlabelled:,}.")
    keys = None if batch.keys is None else distinct(batch.keys)[0]
    return Stream(path, batch.features, batch.values, labels, keys)


def shuttle(rows: int | None = None) -> Stream:
    """Statlog (Shuttle), from the UCI repository by way of ODDS, as bundled with river."""
    from river.datasets import Shuttle

    records, labels = zip(*islice(Shuttle(), rows or SHUTTLE_ROWS), strict=True)
    return Stream.of("shuttle", records, labels)
