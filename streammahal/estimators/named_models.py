"""Models whose features have names: what each public estimator holds."""

import logging
import math
import struct
import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Floats, Ints
from streammahal.core import summary
from streammahal.core.blocks import BY_FEATURE, Field
from streammahal.core.kernel import compiled_run
from streammahal.core.limits import LARGEST
from streammahal.core.model_state import ModelState
from streammahal.core.row import CAUSE_ROWS, CONTEXT, FOLLOW, LEARN, SCORE, VERDICT
from streammahal.core.stages.profiles import Profiles, Slot
from streammahal.core.state_arrays import NO_BANDS, StateArrays, check_room
from streammahal.errors import InputError, did_you_mean
from streammahal.estimators import contexts
from streammahal.estimators.rules import kernel_rules, meaning, plain
from streammahal.estimators.tables import Name, Names, Record, as_number, is_date, only_date
from streammahal.estimators.times import ZONE_STEP, as_time, offset_in
from streammahal.estimators.verdicts import IS_OUTLIER, Cause, Verdict, Verdicts, ranked_causes

log = logging.getLogger(__name__)
Overrides = Mapping[str, Mapping[str, Any]]
"""Settings by key pattern. Later patterns win."""
FIELDS: dict[str, Field] = {
    **ModelState.declared(),
    **{f"profiles.{name}": field for name, field in Profiles.declared().items()},
    **{f"slots.{name}": field for name, field in Slot.declared().items()},
}
_read_verdict = struct.Struct("<dddffffIB????").unpack_from
_write_context = struct.Struct("<qdfHB?").pack_into
_UNTIMED = [contexts.of_all(action) for action in (SCORE, FOLLOW, LEARN)]


class NamedModels:
    """Models over features that are known by name. Some keys' models may have `overrides` to the settings.

    `features` are in the order that users gave. `dimensions` are those that have had a value, in the
    kernel's order: by first row, then by name, so that not even rounding depends on the order of a
    dict or on how rows were cut into calls.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        features: Names = (),
        dimensions: Names = (),
        count: int = 1,
        overrides: Overrides | None = None,
    ) -> None:
        self.settings = plain(settings)
        self.overrides = {pattern: plain(changes) for pattern, changes in (overrides or {}).items()}
        self.features, self.dimensions = features, dimensions
        self.rule_sets = [self.settings]
        """The settings of each combination of patterns that has been met."""
        self._rule_set_of: dict[tuple[str, ...], int] = {(): 0}
        self._has_period = any(each.get("period") for each in (settings, *self.overrides.values()))
        self.states = StateArrays(count, len(dimensions), has_period=self._has_period)
        # The kernel runs without the interpreter's lock, on scratch space that calls share.
        self.lock = threading.RLock()
        self._last_names: Names | None = None
        self._last_columns: Ints = np.empty(0, np.int64)
        self._has_warned = False
        self._lay_out()

    def rule_set(self, key: Hashable) -> int:
        patterns = tuple(pattern for pattern in self.overrides if fnmatchcase(str(key), pattern))
        if patterns not in self._rule_set_of:
            changes = {name: value for pattern in patterns for name, value in self.overrides[pattern].items()}
            self._rule_set_of[patterns] = len(self.rule_sets)
            self.rule_sets.append(self.settings | changes)
            self.set_rules()
        return self._rule_set_of[patterns]

    def set_rules(self, **more: Any) -> None:
        rule_sets = [kernel_rules(settings, self.dimensions) | more for settings in self.rule_sets]
        # Keys share scratch space, so the stages are skipped for all of them or for none.
        skips = rule_sets[0]["is_textbook"] and not self.overrides
        self.states.set_rules([rules | {"is_textbook": skips} for rules in rule_sets])

    def columns(self, values: Floats, names: Names | None, *, learn: bool) -> Ints:
        """For each dimension, its column in `values`, or -1. Learning adds the features that are new."""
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
        columns = np.array([place.get(name, -1) for name in self.dimensions], np.int64)
        if np.count_nonzero(columns >= 0) == len(names):
            self._last_names, self._last_columns = names, columns
        return columns

    def take(self, x: Record, learn: bool, time: Any = None) -> Any:
        """Put a record where `run_one` reads it. Returns `time`, or else the date that the record holds."""
        try:
            if len(x) == self._size and type(x) is dict:
                self._pack(*self._values(x))
                return time
        except (KeyError, TypeError, struct.error):
            pass
        if not hasattr(x, "items"):
            raise InputError(
                f"x must be a dict of features, not {type(x).__name__}. For arrays, use process."
            )
        numbers = {name: as_number(name, value) for name, value in x.items() if not is_date(value)}
        if time is None and len(numbers) < len(x):
            time = only_date({name: value for name, value in x.items() if name not in numbers}, "time")
        if learn and not self._known.issuperset(numbers):
            self.columns(np.array([list(numbers.values())]), tuple(numbers), learn=True)
        self.row[0, :-1] = [numbers.get(name, math.nan) for name in self.dimensions]
        return time

    def run(
        self, values: Floats, columns: Ints, given: contexts.Contexts, *, bands: bool = False
    ) -> Verdicts:
        if len(values):
            times = given["time"]
            self._expect_times(is_timed=not (math.isnan(times[0]) and np.isnan(times).all()))
        contexts.set_offsets(given, [settings.get("timezone") for settings in self.rule_sets])
        alphas = [float(settings["alpha"]) for settings in self.rule_sets]
        alpha = np.array(alphas)[given["rule_set"]] if len(set(alphas)) > 1 else alphas[0]
        band_table = self.states.new_bands(len(values) if bands else 0)
        verdicts = Verdicts(*self.states.run(values, columns, given, band_table), self.dimensions, alpha)
        verdicts.bands = band_table[:, :, : len(self.dimensions)] if bands else None
        return verdicts

    def run_one(
        self, action: int, time: Any = None, number: int = 0, rule_set: int = 0, explain: bool = False
    ) -> None:
        """Run the record that was taken."""
        states, batch = self.states, self._untimed_batches[action]
        if time is not None or number or rule_set or explain or self._has_period:
            (seconds, offset), batch = as_time(time), self._batch
            if timezone := self.rule_sets[rule_set].get("timezone"):
                offset = offset_in(timezone, seconds // ZONE_STEP)
            self._expect_times(is_timed=time is not None)
            _write_context(self._context_bytes, 0, number, seconds, offset, rule_set, action, explain)
        compiled_run(states.width)((states.models, states.profiles.rows, states.setups), batch)

    def _expect_times(self, *, is_timed: bool) -> None:
        if self._has_period or (is_timed and (self.overrides or self.settings.get("smooth"))):
            self.states.make_room_for_profiles()
        if not (is_timed or self._has_warned) and isinstance(period := self.settings.get("period"), str):
            self._has_warned = True
            log.warning(
                "period is %s, but these rows have no times. Give times, or a number of rows.", period
            )

    def score(self) -> float:
        return self._scores[0]

    def verdict(self, rule_set: int = 0) -> Verdict:
        record = _read_verdict(self._verdict_bytes)
        return Verdict(record, self.causes() if record[IS_OUTLIER] else [], self.rule_sets[rule_set]["alpha"])

    def causes(self) -> list[Cause]:
        return ranked_causes(self.dimensions, self._causes[0])

    def describe(self, quantity: Callable[[summary.Arrays], Floats], model: int = 0) -> Floats:
        """A model's mean or matrix in the order of `features`, read-only."""
        values = np.pad(
            quantity(self.states.arrays(slice(model, model + 1)))[0], (0, 1), constant_values=np.nan
        )
        dimension = {name: index for index, name in enumerate(self.dimensions)}
        order = [dimension.get(name, -1) for name in self.features]
        ordered: Floats = values[np.ix_(*[order] * values.ndim)]
        ordered.flags.writeable = False
        return ordered

    def arrays(self, which: Any = slice(None)) -> dict[str, NDArray[Any]]:
        """All that the chosen models hold. It may share their memory."""
        return self.states.arrays(which) | self.states.profile_arrays(which)

    def restore(self, arrays: summary.Arrays, which: Any = slice(None)) -> None:
        self.states.restore(arrays, which)
        self.states.restore_profiles(arrays, which)

    def copy(
        self,
        which: Any = slice(None),
        settings: Mapping[str, Any] | None = None,
        overrides: Overrides | None = None,
    ) -> "NamedModels":
        """The chosen models, under other settings if those are given. Then they need a rebuild."""
        with self.lock:
            arrays = self.arrays(which)
            count = len(arrays["moments.rows"])
            copy = NamedModels(settings or self.settings, self.features, self.dimensions, count, overrides)
            copy.restore(arrays)
        return copy

    def without(self, names: Collection[Name]) -> "NamedModels":
        """A copy that has never seen these features. It needs a rebuild."""
        kept = [dimension for dimension, name in enumerate(self.dimensions) if name not in names]
        features = tuple(name for name in self.features if name not in names)
        dimensions = tuple(self.dimensions[dimension] for dimension in kept)
        copy = NamedModels(self.settings, features, dimensions, self.states.count, self.overrides)
        with self.lock:
            arrays = _reordered(self.arrays(), kept)
        # These two fields hold the number of a dimension.
        watched = arrays["comeback.feature"]
        arrays["comeback.evidence"] = arrays["comeback.evidence"] * np.isin(watched, kept)
        arrays["comeback.feature"] = np.searchsorted(kept[:-1], watched)
        del arrays["moments.heaviest"]
        copy.restore(arrays)
        return copy

    def merge(self, other: "NamedModels", mine: Ints, theirs: Ints) -> None:
        """Add the moments of their models with these numbers to those of mine. Then they need a rebuild."""
        order = self._align(other)
        own, added = self.states.arrays(mine), _reordered(other.states.arrays(theirs), order)
        leads = added["moments.rows"] > own["moments.rows"]
        self.states.restore(summary.merge(own, added), mine)
        self.states.restore_profiles(
            _reordered(other.states.profile_arrays(theirs[leads]), order), mine[leads]
        )

    def replace(self, other: "NamedModels", mine: Ints, theirs: Ints) -> None:
        """Put copies of their models with these numbers in place of mine. Then they need a rebuild."""
        arrays = _reordered(other.arrays(theirs), self._align(other))
        # The incidents stay behind, so a fault that goes on must not pass for the echo of one.
        arrays["rarity.echo"] = np.zeros_like(arrays["rarity.echo"])
        self.states.profiles.rows[mine[mine < len(self.states.profiles.rows)]] = 0.0
        self.restore(arrays, mine)

    def _align(self, other: "NamedModels") -> list[int]:
        """Take on their features, and give the place that each of mine has among theirs, or -1."""
        self._extend(other.features, other.dimensions)
        dimension = {name: index for index, name in enumerate(other.dimensions)}
        return [dimension.get(name, -1) for name in self.dimensions]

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

    def _extend(self, features: Names, dimensions: Names) -> None:
        features = tuple(dict.fromkeys(self.features + features))
        dimensions = tuple(dict.fromkeys(self.dimensions + dimensions))
        check_room(1, len(features))
        if not self.features:
            self._point_out_unknown_names(features)
        self.features = features
        if dimensions != self.dimensions:
            self.states.resize(self.states.count, len(dimensions))
            self.dimensions = dimensions
            self._lay_out()

    def _point_out_unknown_names(self, features: Names) -> None:
        for setting, value in self.settings.items():
            for name in value if isinstance(value, Mapping) else ():
                if meaning(name, features) not in features:
                    hint = did_you_mean(str(name), map(str, features))
                    log.warning("%s names %r, which is not a feature so far.%s", setting, name, hint)

    def _lay_out(self) -> None:
        size = len(self.dimensions)
        self.set_rules()
        self._known = frozenset(self.dimensions)
        self._last_names = None
        # One record's way in and out, made once.
        self.row, self._verdict = np.zeros((1, size + 1)), np.zeros(1, VERDICT)
        self._verdict_bytes = self._verdict.view(np.uint8).data
        self._context = np.zeros(1, CONTEXT)
        self._context_bytes = self._context.view(np.uint8).data
        self.in_order, self._causes = np.arange(size), np.zeros((1, CAUSE_ROWS, self.states.width))
        self._scores = self._verdict["score"].data.cast("B").cast("d")
        *self._untimed_batches, self._batch = (
            (self.row, self.in_order, context, self._verdict, self._causes, NO_BANDS)
            for context in (*_UNTIMED, self._context)
        )
        self._size, self._pack = size, partial(struct.Struct(f"{size}d").pack_into, self.row.data, 0)
        dimensions = self.dimensions
        self._values = itemgetter(*dimensions) if size > 1 else lambda x: [x[name] for name in dimensions]

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: array.copy() for name, array in self.arrays().items()}
        return (
            NamedModels,
            (self.settings, self.features, self.dimensions, self.states.count, self.overrides),
            arrays,
        )

    def __setstate__(self, arrays: dict[str, Floats]) -> None:
        self.restore(arrays)


def _reordered(arrays: summary.Arrays, order: list[int]) -> dict[str, NDArray[Any]]:
    """With the features in this order. One that they lack, -1, gets zeros."""
    reordered = dict(arrays)
    if "moments.scatter" in arrays:
        reordered["moments.scatter"] = summary.mirrored(arrays["moments.scatter"])
    for name in FIELDS.keys() & arrays.keys():
        for axis, length in enumerate(FIELDS[name].shape, 1):
            if length == BY_FEATURE:
                field = reordered[name]
                reordered[name] = np.insert(field, field.shape[axis], 0, axis).take(order, axis)
    return reordered


def _order(name: Name) -> tuple[int, str]:
    return (int(name), "") if isinstance(name, int | np.integer) else (-1, str(name))
