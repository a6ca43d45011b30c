"""What is kept of single readings between rows: the feature that each series is, and its last value."""

import logging
import math
from collections import defaultdict

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import in_place
from streammahal.core.limits import MAX_FEATURES
from streammahal.records.batch import widen
from streammahal.records.stored import store_frame, stored_frame
from streammahal.records.text import listed
from streammahal.shaping.totals import numbered
from streammahal.storage import State

log = logging.getLogger(__name__)

# A key that was inactive starts afresh, so its series and values are stored by key and `since`.
_OWNER = {"key": pl.String, "since": pl.Int64}
_SERIES = _OWNER | {"name": pl.String, "tags": pl.String}
_MOST_FEATURES = MAX_FEATURES - 1  # beside the count


class Series:
    """A series is the readings of one key that have the same name and tags."""

    def __init__(self) -> None:
        self.features: dict[str, int] = {}
        self._known = pl.DataFrame(schema=_SERIES | {"feature": pl.Int64})
        self._owners = pl.DataFrame(schema=_OWNER)
        self._held = np.empty((0, 0))
        self._has_warned = False

    def features_of(self, readings: pl.DataFrame) -> pl.Series:
        """Each reading's feature number, or null past the limit. `readings` must be sorted by `window`."""
        new = readings.unique(list(_SERIES), keep="first", maintain_order=True).join(
            self._known, list(_SERIES), "anti", maintain_order="left"
        )
        if len(new):
            named = new.select(*_SERIES, feature=pl.Series(self._name(new), dtype=pl.Int64))
            self._known = pl.concat([self._known, named.drop_nulls()])
        return readings.join(self._known, list(_SERIES), "left", maintain_order="left")["feature"]

    def held(self, rows: pl.DataFrame, lasts: Floats) -> Floats:
        """`lasts`, with each gap filled by the key's previous value: a sensor may report only on change."""
        known = len(self._owners)
        self._owners, numbers = numbered(pl.concat([self._owners, rows.select(list(_OWNER))]))
        more = np.full((len(self._owners) - known, lasts.shape[1]), np.nan)
        self._held, lasts = np.vstack([widen(self._held, lasts.shape[1]), more]), lasts.copy()
        _hold(self._held, numbers[known:], lasts)
        return lasts

    def keep_only(self, active: pl.DataFrame) -> None:
        if len(active) < len(self._owners):
            kept = self._owners.with_row_index().join(active, list(_OWNER), "semi", maintain_order="left")
            self._owners, self._held = kept.drop("index"), self._held[kept["index"].to_numpy()]
            self._known = self._known.join(active, list(_OWNER), "semi", maintain_order="left")

    def store_in(self, state: State, name: str) -> None:
        store_frame(state, f"{name}.known", self._known)
        store_frame(state, f"{name}.owners", self._owners)
        state.meta[name], state.arrays[name] = list(self.features), self._held.copy()

    def restore(self, state: State, name: str) -> None:
        self.features = {
            each: index for index, each in enumerate(msgspec.convert(state.meta[name], list[str]))
        }
        self._known = stored_frame(state, f"{name}.known", self._known.schema)
        self._owners = stored_frame(state, f"{name}.owners", self._owners.schema)
        self._held = state.arrays[name].astype(float).reshape(len(self._owners), state.arrays[name].shape[1])

    def _name(self, new: pl.DataFrame) -> list[int | None]:
        """A feature's name has just the tags that tell its series from the key's others of that name."""
        siblings: dict[tuple[str, int, str], _Tags] = defaultdict(_Tags)
        metric = [*_OWNER, "name"]
        for key, since, name, tags in self._known.join(new, metric, "semi").select(list(_SERIES)).iter_rows():
            siblings[key, since, name].add(tags)
        names = []
        for window in new.partition_by("window"):
            series = window.select(list(_SERIES)).rows()
            for key, since, name, tags in series:
                siblings[key, since, name].add(tags)
            names += [name + siblings[key, since, name].label(tags) for key, since, name, tags in series]
        for name in names:
            if len(self.features) < _MOST_FEATURES:
                self.features.setdefault(name, len(self.features))
            elif name not in self.features and not self._has_warned:
                self._has_warned = True
                log.warning(
                    f"There are more than {_MOST_FEATURES:,} kinds of reading, so {listed([name])} and later "
                    "ones are left out. Choose with --features or --exclude, or add a tag to --key."
                )
        return list(map(self.features.get, names))


class _Tags:
    """The tags in which some series differ."""

    def __init__(self) -> None:
        self._first: dict[str, str] | None = None
        self._differing: set[str] = set()

    def add(self, spelt: str) -> None:
        tags = msgspec.json.decode(spelt)
        self._first = tags if self._first is None else self._first
        self._differing |= {name for name, _ in tags.items() ^ self._first.items()}

    def label(self, spelt: str) -> str:
        tags = msgspec.json.decode(spelt)
        pairs = ",".join(f"{name}={tags.get(name, '')}" for name in sorted(self._differing))
        return f"{{{pairs}}}" if pairs else ""


@in_place
def _hold(held: Floats, owners: Ints, values: Floats) -> None:
    for row, owner in enumerate(owners):
        for column in range(values.shape[1]):
            if math.isnan(values[row, column]):
                values[row, column] = held[owner, column]
            held[owner, column] = values[row, column]
