"""A bank of models whose features have names: what each public estimator holds."""

import logging
import math
import struct
import threading
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from streammahal.arrays import Floats, Ints
from streammahal.core import summary
from streammahal.core.bank import NO_SLOTS, Bank, check_room
from streammahal.core.blocks import BY_FEATURE
from streammahal.core.kernel import compiled_run
from streammahal.core.limits import LARGEST
from streammahal.core.state import VERDICT, Model
from streammahal.errors import InputError, did_you_mean
from streammahal.estimators.rules import kernel_rules, meaning
from streammahal.estimators.tables import Name, Names, Record, as_number
from streammahal.estimators.verdicts import Cause, Verdict, ranked_causes

log = logging.getLogger(__name__)
_read_verdict = struct.Struct("<dddfff???").unpack_from


class Models:
    """Models under one set of settings, over features that are known by name.

    `features` are in the order that users gave. `lanes` are the features that have had a value, in the
    order of the bank: by first row, then by name, so that not even rounding depends on the order of a
    dict or on how rows were cut into calls.
    """

    def __init__(self, settings: Mapping[str, Any], features: Names = (), lanes: Names = (), count: int = 1):
        self.settings = dict(settings)
        self.features, self.lanes = features, lanes
        self.bank = Bank(settings.get("alpha", 0.001), count, len(lanes))
        # The kernel runs without the interpreter's lock, on scratch space that calls share.
        self.lock = threading.RLock()
        self._last_names: Names | None = None
        self._last_columns: Ints = NO_SLOTS
        self._lay_out()

    def columns(self, values: Floats, names: Names | None, *, learn: bool) -> Ints:
        """For each lane, its column in `values`, or -1. Learning adds the features that are new."""
        if names is None:
            if self.features and 0 not in self.features and values.size:
                raise InputError(
                    "X has no column names, but this model knows its features by name. "
                    "Pass a dataframe, or features=[...]."
                )
            names = tuple(range(values.shape[1]))
        if names == self._last_names:
            return self._last_columns
        place = {name: column for column, name in enumerate(names)}
        if len(place) < len(names):
            raise InputError(f"Two columns have the name {next(n for n in names if names.count(n) > 1)!r}.")
        if learn and len(values):
            self._add_features(values, place)
        columns = np.array([place.get(name, -1) for name in self.lanes], np.int64)
        if np.count_nonzero(columns >= 0) == len(names):
            self._last_names, self._last_columns = names, columns
        return columns

    def take(self, x: Record, *, learn: bool) -> None:
        """Put a record where `run_one` reads it."""
        try:
            if len(x) == self._size and type(x) is dict:
                return self._pack(self._row_bytes, 0, *self._values(x))
        except (KeyError, TypeError, struct.error):
            pass
        if not hasattr(x, "items"):
            raise InputError(
                f"x must be a dict of features, not {type(x).__name__}. For arrays, use process."
            )
        numbers = {name: as_number(name, value) for name, value in x.items()}
        if learn and not self._known.issuperset(numbers):
            self.columns(np.array([list(numbers.values())]), tuple(numbers), learn=True)
        self.row[0, :-1] = [numbers.get(name, math.nan) for name in self.lanes]

    def run_one(self, action: int, slots: Ints = NO_SLOTS) -> None:
        bank = self.bank
        compiled_run()(
            bank.models, bank.setup, self.row, self._in_order, slots, self._verdict, self._causes, action
        )

    def score(self) -> float:
        return math.sqrt(_read_verdict(self._verdict_bytes)[2])

    def verdict(self) -> Verdict:
        record = _read_verdict(self._verdict_bytes)
        return Verdict(record, self.causes() if record[-3] else [], self.bank.alpha)

    def causes(self) -> list[Cause]:
        return ranked_causes(self.lanes, self._causes[0])

    def whitened(self) -> list[float]:
        values: list[float] = self._causes[0, 0].tolist()
        return values

    def describe(self, quantity: Callable[[summary.Arrays], Floats], model: int = 0) -> Floats:
        """A model's mean or matrix in the order of `features`, read-only."""
        values = np.pad(
            quantity(self.bank.arrays(slice(model, model + 1)))[0], (0, 1), constant_values=np.nan
        )
        lane = {name: index for index, name in enumerate(self.lanes)}
        order = [lane.get(name, -1) for name in self.features]
        ordered: Floats = values[np.ix_(*[order] * values.ndim)]
        ordered.flags.writeable = False
        return ordered

    def copy(self, which: Any = slice(None), settings: Mapping[str, Any] | None = None) -> "Models":
        """The chosen models, under other settings if those are given."""
        arrays = self.bank.arrays(which)
        copy = Models(settings or self.settings, self.features, self.lanes, len(arrays["rows"]))
        copy.bank.restore(arrays)
        if copy.settings != self.settings:
            copy.bank.rebuild()
        return copy

    def merge(self, other: "Models", mine: Any, theirs: Any) -> None:
        """Add the moments of their chosen models to those of mine."""
        self._extend(other.features, other.lanes)
        lane = {name: index for index, name in enumerate(other.lanes)}
        order = [lane.get(name, -1) for name in self.lanes]
        aligned = {}
        for name, field in other.bank.arrays(theirs).items():
            for axis, length in enumerate(Model.shapes()[name], 1):
                if length == BY_FEATURE:  # a feature that they lack takes the zeros at the end
                    field = np.insert(field, field.shape[axis], 0.0, axis).take(order, axis)
            aligned[name] = field
        self.bank.restore(summary.merge(self.bank.arrays(mine), aligned), mine)
        self.bank.rebuild()

    def _add_features(self, values: Floats, place: dict[Name, int]) -> None:
        check_room(1, len(place))
        new = [name for name in place if name not in self._known]
        # Most features have a value in the first row; only the others need a look at their whole column.
        first_rows = {}
        for name in new:
            column = values[:, place[name]]
            row = 0 if abs(column[0]) <= LARGEST else int(np.argmax(np.abs(column) <= LARGEST))
            if abs(column[row]) <= LARGEST:
                first_rows[name] = row
        self._extend(
            tuple(place), tuple(sorted(first_rows, key=lambda name: (first_rows[name], _order(name))))
        )

    def _extend(self, features: Names, lanes: Names) -> None:
        features = tuple(dict.fromkeys(self.features + features))
        lanes = tuple(dict.fromkeys(self.lanes + lanes))
        check_room(1, len(features))
        if not self.features:
            self._point_out_unknown_names(features)
        self.features = features
        if lanes != self.lanes:
            self.bank.resize(self.bank.count, len(lanes))
            self.lanes = lanes
            self._lay_out()

    def _point_out_unknown_names(self, features: Names) -> None:
        for setting, value in self.settings.items():
            for name in value if isinstance(value, Mapping) else ():
                if meaning(name, features) not in features:
                    hint = did_you_mean(str(name), map(str, features))
                    log.warning("%s names %r, which is not a feature so far.%s", setting, name, hint)

    def _lay_out(self) -> None:
        size = len(self.lanes)
        self.bank.set_rules(kernel_rules(self.settings, self.lanes))
        self._known = frozenset(self.lanes)
        self._last_names = None
        # One record's way in and out, made once.
        self.row, self._verdict = np.zeros((1, size + 1)), np.zeros(1, VERDICT)
        self._row_bytes, self._verdict_bytes = self.row.data, self._verdict.view(np.uint8).data
        self._in_order, self._causes = np.arange(size), np.zeros((1, 4, self.bank.width))
        self._size, self._pack = size, struct.Struct(f"{size}d").pack_into
        lanes = self.lanes
        self._values = itemgetter(*lanes) if size > 1 else lambda x: [x[name] for name in lanes]

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: array.copy() for name, array in self.bank.arrays().items()}
        return Models, (self.settings, self.features, self.lanes, self.bank.count), arrays

    def __setstate__(self, arrays: dict[str, Floats]) -> None:
        self.bank.restore(arrays)


def _order(name: Name) -> tuple[int, str]:
    return (int(name), "") if isinstance(name, int | np.integer) else (-1, str(name))
