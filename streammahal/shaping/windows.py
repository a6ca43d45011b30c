"""The open windows: records go in, and rows of features come out as the windows close."""

import logging
from collections.abc import Collection

import numpy as np
import polars as pl

from streammahal.arrays import Floats, Ints
from streammahal.core.limits import MAX_FEATURES
from streammahal.records.batch import Batch, Windows, offsets_if_any
from streammahal.records.stored import store_frame, stored_frame
from streammahal.records.text import listed
from streammahal.shaping import activity
from streammahal.shaping.aggregates import COMPARISONS, COUNT, Aggregate, Source
from streammahal.shaping.clock import FOREVER, NEVER
from streammahal.shaping.quantiles import bins_of, quantiles
from streammahal.shaping.series import Series
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.totals import LAST, MAX, MIN, NOTHING, SUM, N, Totals, means
from streammahal.spelling import fold
from streammahal.storage import State

log = logging.getLogger(__name__)

MICROSECONDS = 1_000_000
CELLS_AT_ONCE = 1 << 21
_LEAST_WIDTH = 8  # a narrow row counts as this many cells, for its overhead

# The columns that are totalled: these two, and then one for each source.
_POSITION, _UTC_OFFSET, _FIRST_SOURCE = range(3)
_KINDS = {"count": N, "sum": SUM, "min": MIN, "max": MAX, "last": LAST}


class OpenWindows:
    """Without --window, a window is one microsecond wide, and so holds the readings of one moment."""

    def __init__(self, settings: WindowSettings) -> None:
        self.width = max(round(settings.window_seconds * MICROSECONDS), 1)
        self.closed = NEVER
        """The rows of all windows before this one have been given out."""
        self.fields: tuple[str, ...] = ()
        """The features of the records that come in."""
        self._seconds, self._asked = settings.window_seconds, settings.aggregates
        self._is_keyed = self._has_names = self._has_checked = False
        self._rows = 0
        self._active = pl.DataFrame(schema=activity.SCHEMA)
        self._totals = Totals()
        self._bins = Totals(source=pl.Int64, bin=pl.Int64)
        self._readings = Totals(name=pl.String, tags=pl.String)
        self._series = Series()

    @property
    def has_records(self) -> bool:
        return self._totals.earliest < FOREVER

    def has_rows_before(self, window: int) -> bool:
        has_empty = self._seconds and len(self._active) and window > self.closed
        return bool(self._totals.earliest < window or has_empty)

    def add(self, batch: Batch, windows: Ints) -> None:
        assert batch.times is not None
        self.fields = batch.features
        self._is_keyed, self._has_names = batch.keys is not None, batch.names is not None
        groups = pl.DataFrame({"window": windows}).with_columns(
            key=pl.lit("") if batch.keys is None else batch.keys
        )
        times = np.array(batch.times)
        offsets = np.full(len(batch), np.nan) if batch.utc_offsets is None else batch.utc_offsets
        sources = {source: _values(batch, source) for source in self._sources}
        self._totals.add(groups, times, np.column_stack([batch.positions, offsets, *sources.values()]))
        for source in dict.fromkeys(each.source for each in self._asked if each.function == "quantile"):
            assert source
            given = ~np.isnan(sources[source])
            values, number = sources[source][given], pl.lit(self._sources[source], pl.Int64)
            bins = groups.filter(given).with_columns(source=number, bin=bins_of(values))
            self._bins.add(bins, times[given], values.reshape(-1, 1))
        if batch.names is not None:
            tags = pl.lit("{}") if batch.tags is None or self._asked else batch.tags
            self._readings.add(groups.with_columns(name=batch.names, tags=tags), times, batch.values.copy())

    def close(self, stop: int, partial_from: int = FOREVER) -> Batch:
        """The rows of the windows before `stop`. If `closed` is then short of it, there are more to come."""
        filled, totals = self._totals.before(stop)
        totals = np.concatenate([totals, np.tile(NOTHING, (1, totals.shape[1], 1))])
        filled = filled.with_columns(
            position=totals[:-1, _POSITION, MAX].astype(np.int64), utc_offset=totals[:-1, _UTC_OFFSET, LAST]
        )
        names = self._readings.before(stop)[0]["name"].n_unique() if self._has_names else 0
        width = min(max(_LEAST_WIDTH, totals.shape[1], names, len(self._series.features)), MAX_FEATURES)
        rows, self._active, stop = activity.close(
            self._active, filled, self.closed, stop, CELLS_AT_ONCE // width, windowed=bool(self._seconds)
        )
        totals = totals[rows["index"].fill_null(len(filled)).to_numpy()]
        rows = rows.with_row_index("row")
        features = self._features(rows, totals, stop)
        for each in (self._totals, self._bins, self._readings):
            each.keep_where(pl.col("window") >= stop)
        self._series.keep_only(self._active)
        self.closed, self._rows = stop, self._rows + len(rows)
        windows = rows["window"].to_numpy()
        records = totals[:, _POSITION, N].astype(np.int64)
        return Batch(
            tuple(features),
            np.column_stack([np.empty((len(rows), 0)), *features.values()]),
            np.arange(self._rows - len(rows), self._rows),
            rows["key"] if self._is_keyed else None,
            windows * self.width / MICROSECONDS,
            utc_offsets=offsets_if_any(rows["utc_offset"].to_numpy(writable=True)),
            windows=Windows(self._seconds, records, rows["position"].to_numpy(), windows >= partial_from),
        )

    def forget_keys(self) -> None:
        """With all windows closed, be ready for records of any time."""
        self.closed, self._active = NEVER, self._active.clear()
        self._series.keep_only(self._active)

    def forget(self, keys: Collection[str]) -> None:
        is_other = ~pl.col("key").is_in(list(keys))
        for each in (self._totals, self._bins, self._readings):
            each.keep_where(is_other)
        self._active = self._active.filter(is_other)
        self._series.keep_only(self._active)

    def store_in(self, state: State) -> None:
        state.meta["windows"] = [self.closed, self._rows, self._is_keyed, self._has_names, self.fields]
        store_frame(state, "windows.active", self._active)
        for name, part in self._parts.items():
            part.store_in(state, f"windows.{name}")

    def restore(self, state: State) -> None:
        closed, rows, self._is_keyed, self._has_names, fields = state.meta["windows"]
        self.closed, self._rows, self.fields = int(closed), int(rows), tuple(map(str, fields))
        self._active = stored_frame(state, "windows.active", activity.SCHEMA)
        for name, part in self._parts.items():
            part.restore(state, f"windows.{name}")

    @property
    def _parts(self) -> dict[str, Totals | Series]:
        return {
            "totals": self._totals,
            "bins": self._bins,
            "readings": self._readings,
            "series": self._series,
        }

    @property
    def _aggregates(self) -> tuple[Aggregate, ...]:
        """The aggregates asked for, or the default. `_by_name` makes the default for single readings."""
        fields = () if self._has_names else self.fields
        usual = (COUNT, *(Aggregate(f"mean({field})", "mean", Source(field)) for field in fields))
        return self._asked or (usual if self._seconds else ())

    @property
    def _sources(self) -> dict[Source, int]:
        """What the aggregates read, each with its column in the totals."""
        sources = dict.fromkeys(each.source for each in self._aggregates if each.source)
        return {source: column for column, source in enumerate(sources, _FIRST_SOURCE)}

    def _features(self, rows: pl.DataFrame, totals: Floats, stop: int) -> dict[str, Floats]:
        sources, features = self._sources, {}
        counts, held, by_name = totals[:, _POSITION, N], np.full(totals.shape[:2], np.nan), {}
        if self._has_names:
            readings, reading_totals = _of_rows(self._readings, rows, stop)
            # The count is that of the name with most readings, as in the wide form of the table.
            counts = np.zeros(len(rows))
            np.maximum.at(counts, readings["row"].to_numpy(), reading_totals[:, N])
            if self._asked:
                held = self._series.held(rows, totals[:, :, LAST])
            else:
                by_name = self._by_name(rows, readings, reading_totals)
        for name, function, source, share in self._aggregates:
            if source is None:
                features[name] = counts
                continue
            column = sources[source]
            if function == "quantile":
                bins, bin_totals = _of_rows(self._bins, rows, stop)
                own = (bins["source"] == column).to_numpy()
                values = quantiles(bins.filter(own), bin_totals[own], len(rows), share)
            else:
                values = (
                    totals[:, column, _KINDS[function]] if function in _KINDS else means(totals[:, column])
                )
            features[name] = np.where(np.isnan(values), held[:, column], values)
        self._check_names(totals)
        return features | by_name

    def _by_name(self, rows: pl.DataFrame, readings: pl.DataFrame, totals: Floats) -> dict[str, Floats]:
        columns = self._series.features_of(readings)
        totals = totals[columns.is_not_null().to_numpy()]
        cells = readings["row"].filter(columns.is_not_null()).to_numpy(), columns.drop_nulls().to_numpy()
        lasts = np.full((len(rows), len(self._series.features)), np.nan)
        lasts[cells] = totals[:, LAST]
        values, names = self._series.held(rows, lasts), list(self._series.features)
        if self._seconds:
            values[cells], names = means(totals), [f"mean({name})" for name in names]
        return dict(zip(names, values.T, strict=True))

    def _check_names(self, totals: Floats) -> None:
        """Warn once of names in --aggregate that no reading has had. They may yet come, so no error."""
        if self._has_names and len(totals) and not self._has_checked:
            self._has_checked = True
            unseen = [each.field for each, column in self._sources.items() if not totals[:, column, N].any()]
            if unseen:
                log.warning(f"--aggregate: so far no reading is named {listed(unseen)}.")


def _of_rows(totals: Totals, rows: pl.DataFrame, stop: int) -> tuple[pl.DataFrame, Floats]:
    """The groups before `stop`, by window and then by arrival, each with its `row`; and their totals."""
    groups, found = totals.before(stop)
    groups = groups.with_row_index().sort("window", "index")
    groups = groups.join(
        rows.select("window", "key", "since", "row"), ["window", "key"], maintain_order="left"
    )
    return groups, found[groups["index"].to_numpy()].reshape(-1, len(NOTHING))


def _values(batch: Batch, source: Source) -> Floats:
    """What each record gives. One that lacks a field does not meet a condition on it."""
    if source.is_text:
        assert batch.texts is not None
        texts = batch.texts[source.field]
        holds: pl.Series = COMPARISONS[source.comparison](texts, source.operand) & (texts != "")
        return holds.to_numpy().astype(float)
    if batch.names is None:
        values = batch.values[:, batch.features.index(source.field)]
    else:
        named = batch.names.is_in([name for name in batch.names.unique() if fold(name) == fold(source.field)])
        values = np.where(named.to_numpy(), batch.values[:, 0], np.nan)
    if not source.comparison:
        return values
    meets = COMPARISONS[source.comparison](values, source.operand)
    return np.where(np.isnan(values), 0.0 if batch.names is None else np.nan, meets)
