"""Labelled streams: from arrays, from files, and river's Shuttle."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl

from streammahal.arrays import Floats, Ints
from streammahal.errors import InputError
from streammahal.estimators.keys import distinct
from streammahal.estimators.tables import Names, as_rows, times_of
from streammahal.estimators.times import as_times
from streammahal.experiments.labels import read_labels
from streammahal.records.batch import Batch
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
    keys: pl.Series | None = None
    """Text, as in a file."""
    seed: int | None = None
    """Set if the stream is one draw of many."""
    times: Floats | None = None
    utc_offsets: Floats | None = None
    """Both are as in a `Batch`."""

    @classmethod
    def of(
        cls,
        name: str,
        X: Any,
        y: Any,
        keys: Any = None,
        normal: Collection[object] = (),
        *,
        times: Any = None,
    ) -> Self:
        """From an array, a dataframe or dicts, and labels spelt as in a file. Each key gets a model.

        `times` are epoch seconds or datetimes, by default X's own. A datetime with no zone is in UTC.
        """
        values, names, dates = as_rows(X)
        times = times_of(X, dates) if times is None else times
        for what, column in ("label", y), ("key", keys), ("time", times):
            if column is not None and len(column) != len(values):
                raise InputError(
                    f"{name}: {len(values):,} rows need one {what} each, not {len(column):,} in all."
                )
        if not len(values):
            raise InputError(f"{name} holds no rows.")
        labels = read_labels(_as_text(y), normal, printable(name))
        features = names or tuple(range(values.shape[1]))
        keys = None if keys is None else _as_text(keys)
        seconds, offsets = (None, None) if times is None else as_times(times)
        return cls(name, features, values, labels, keys, times=seconds, utc_offsets=offsets)

    @cached_property
    def key_codes(self) -> Ints | None:
        """Each row's key as a number from 0."""
        return None if self.keys is None else distinct(self.keys)[0]

    def head(self, rows: int | None) -> Self:
        columns = {name: getattr(self, name) for name in ("values", "labels", "keys", "times", "utc_offsets")}
        return replace(self, **{name: each[:rows] for name, each in columns.items() if each is not None})

    def as_batch(self) -> Batch:
        features: Any = self.features  # a model trained on an array names them by integers
        positions = np.arange(len(self.values))
        return Batch(features, self.values, positions, self.keys, self.times, utc_offsets=self.utc_offsets)


def _as_text(column: Any) -> pl.Series:
    codes, found = distinct(column)
    return pl.Series(map(str, found), dtype=pl.String).gather(codes)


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
    return Stream(
        path,
        batch.features,
        batch.values,
        labels,
        batch.keys,
        times=batch.times,
        utc_offsets=batch.utc_offsets,
    )


def shuttle(rows: int | None = None) -> Stream:
    """Statlog (Shuttle), from the UCI repository by way of ODDS, as bundled with river."""
    from river.datasets import Shuttle

    records, labels = zip(*islice(Shuttle(), rows or SHUTTLE_ROWS), strict=True)
    return Stream.of("shuttle", records, labels)
