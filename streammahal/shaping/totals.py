"""Running totals of the open windows. Records are added one by one, so sums never depend on the batches."""

import math

import numpy as np
import polars as pl

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place
from streammahal.records.stored import store_frame, stored_frame
from streammahal.shaping.clock import FOREVER
from streammahal.storage import State

N, SUM, MIN, MAX, LAST, LAST_TIME = range(6)
NOTHING = np.array([0, 0, np.nan, np.nan, np.nan, -np.inf])
"""The totals of no values."""

_LEAST_WAITING = 1 << 16
_CALL_ROWS = 64  # a waiting batch's overhead in memory, counted as rows


class Totals:
    """For each window and key, or finer group: the count, sum, least, greatest and last of some columns."""

    def __init__(self, **finer: type[pl.DataType]) -> None:
        self._groups = pl.DataFrame(schema={"window": pl.Int64, "key": pl.String, **finer})
        self._totals = np.empty((0, 0, len(NOTHING)))
        self.earliest = FOREVER
        """The first window that has records."""
        # A merge takes time in proportion to the number of groups, so small batches are merged together.
        self._waiting: list[tuple[pl.DataFrame, Floats, Floats]] = []
        self._waiting_rows = 0

    def add(self, groups: pl.DataFrame, times: Floats, values: Floats) -> None:
        """`values` has NaN where there is none, and may have more columns than before."""
        self.earliest = int(groups["window"].to_numpy().min(initial=self.earliest))
        self._waiting.append((groups, times, values))
        self._waiting_rows += len(groups) + _CALL_ROWS
        if self._waiting_rows > max(len(self._groups), _LEAST_WAITING):
            self._merge()

    def before(self, window: int) -> tuple[pl.DataFrame, Floats]:
        """The groups of earlier windows in order of arrival, and their totals by group, column and kind."""
        self._merge()
        chosen = self._groups["window"] < window
        return self._groups.filter(chosen), self._totals[chosen.to_numpy()]

    def keep_where(self, condition: pl.Expr) -> None:
        self._merge()
        kept = self._groups.select(condition).to_series()
        self._keep(self._groups.filter(kept), self._totals[kept.to_numpy()])

    def store_in(self, state: State, name: str) -> None:
        self._merge()
        store_frame(state, name, self._groups)
        state.arrays[name] = self._totals.copy()

    def restore(self, state: State, name: str) -> None:
        groups, totals = stored_frame(state, name, self._groups.schema), state.arrays[name]
        if groups.is_duplicated().any():
            raise ValueError("a window is stored twice")
        self._keep(groups, totals.astype(float).reshape(len(groups), totals.shape[1], len(NOTHING)))

    def _keep(self, groups: pl.DataFrame, totals: Floats) -> None:
        self._groups, self._totals = groups, totals
        self.earliest = int(groups["window"].to_numpy().min(initial=FOREVER))

    def _merge(self) -> None:
        if not self._waiting:
            return
        (known, width, _), waiting = self._totals.shape, self._waiting
        self._groups, numbers = numbered(pl.concat([self._groups, *(groups for groups, _, _ in waiting)]))
        totals = np.tile(NOTHING, (len(self._groups), max(width, *(part[2].shape[1] for part in waiting)), 1))
        totals[:known, :width] = self._totals
        for _, times, values in waiting:
            _add(totals, numbers[known : known + len(times)], times, values)
            known += len(times)
        self._totals, self._waiting, self._waiting_rows = totals, [], 0


def numbered(rows: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The distinct rows in order of appearance, and each row's number among them."""
    first = rows.with_row_index().select(pl.first("index").over(rows.columns)).to_series().to_numpy()
    is_first = first == np.arange(len(rows))
    return rows.filter(is_first), (np.cumsum(is_first) - 1)[first]


def means(totals: Floats) -> Floats:
    """NaN for no values. Rounding never takes a mean beyond its values, so a constant stays one."""
    with np.errstate(invalid="ignore"):
        return np.clip(totals[..., SUM] / totals[..., N], totals[..., MIN], totals[..., MAX])


@in_place
def _add(totals: Floats, groups: Ints, times: Floats, values: Floats) -> None:
    for row, group in enumerate(groups):
        for column, value in enumerate(values[row]):
            if not math.isnan(value):
                total = totals[group, column]
                total[MIN] = min(total[MIN], value) if total[N] else value
                total[MAX] = max(total[MAX], value) if total[N] else value
                total[N] += 1
                total[SUM] += value
                if times[row] >= total[LAST_TIME]:
                    total[LAST], total[LAST_TIME] = value, times[row]
