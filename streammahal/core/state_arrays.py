"""The states of many models: the arrays that the kernel works on, and the calls into it."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streammahal.arrays import Floats, Ints
from streammahal.core.bands import BAND_ROWS
from streammahal.core.blocks import aligned_zeros, padded
from streammahal.core.kernel import compiled_run, revise_models
from streammahal.core.limits import MAX_FEATURES
from streammahal.core.model_state import ModelState
from streammahal.core.profile_table import Arrays, ProfileTable
from streammahal.core.row import CAUSE_ROWS, VERDICT
from streammahal.core.setup import make_setups
from streammahal.errors import InputError

log = logging.getLogger(__name__)
MAX_BYTES = 8 * 2**30
"""For the models, and as much again for their profiles."""
NO_BANDS = np.empty((0, BAND_ROWS, 0), np.float32)


class StateArrays:
    """`count` models of `size` features. Set the rules before any run, and again when `size` changes."""

    def __init__(self, count: int = 1, size: int = 0, *, has_period: bool = False) -> None:
        self.count, self.size, self.width = count, size, padded(size)
        check_room(count, size)
        self.models = aligned_zeros(count, ModelState.length(self.width))
        self.profiles = ProfileTable(0, self.width, has_period=has_period)
        self.setups: Floats = np.zeros((0, 0))

    @property
    def fields(self) -> Any:
        """The models as a structured array that shares their memory."""
        return ModelState.records(self.models[: self.count], self.width)

    def set_rules(self, rule_sets: Sequence[Mapping[str, Any]]) -> None:
        self.setups = make_setups(rule_sets, self.size)

    def resize(self, count: int, size: int, most: int = 2**62) -> None:
        """Make room for more models or features."""
        check_room(count, size)
        width, old = padded(size), self.models
        if width != self.width or count > len(old):
            arrays, profiles, had_profiles = self.arrays(), self.profile_arrays(), len(self.profiles.rows)
            room = (
                count
                if count <= len(old)
                else min(2 * count, most, MAX_BYTES // (8 * ModelState.length(width)))
            )
            self.models = aligned_zeros(room, ModelState.length(width))
            self.profiles = ProfileTable(0, width, has_period=self.profiles.has_period)
            if width == self.width:
                self.models[: self.count] = old[: self.count]
            else:
                self.width = width
                self.restore(arrays)
            if had_profiles:
                self.make_room_for_profiles()
                self.restore_profiles(profiles)
        self.count, self.size = count, size

    def make_room_for_profiles(self) -> None:
        """Call it before rows with times, or with a period, are learned."""
        if not len(self.profiles.rows):
            has_period = self.profiles.has_period
            most = MAX_BYTES // (8 * ProfileTable.row_length(self.width, has_period=has_period))
            self.profiles = ProfileTable(min(len(self.models), most), self.width, has_period=has_period)
            if most < len(self.models):
                log.warning("There is room for the cycles of %s keys. Any more have none.", f"{most - 1:,}")

    def numbers(self, which: Any = slice(None)) -> Ints:
        numbers: Ints = np.arange(self.count)[which]
        return numbers

    def arrays(self, which: Any = slice(None)) -> dict[str, NDArray[Any]]:
        """Each field of the chosen models, without padding."""
        records = ModelState.records(self.models[: self.count][which], self.width)
        return {name: ModelState.part(records, name, self.size) for name in ModelState.declared()}

    def restore(self, arrays: Arrays, which: Any = slice(None)) -> None:
        """Set fields of the chosen models, from arrays of `size` features."""
        records = self.fields
        for name in ModelState.declared().keys() & arrays.keys():
            ModelState.part(records, name, self.size)[which] = arrays[name]

    def with_profiles(self, which: Any = slice(None)) -> Ints:
        numbers = self.numbers(which)
        chosen: Ints = numbers[self.fields["learning.has_profiles"][numbers]]
        return chosen

    def profile_arrays(self, which: Any = slice(None)) -> dict[str, NDArray[Any]]:
        """The profiles of those of the chosen models that have any."""
        return self.profiles.arrays(self.with_profiles(which), self.size)

    def restore_profiles(self, arrays: Arrays, which: Any = slice(None)) -> None:
        """Call it after `restore`."""
        numbers = self.with_profiles(which)
        if len(numbers):
            self.make_room_for_profiles()
            self.profiles.restore(arrays, numbers, self.size)
            self.fields["learning.has_profiles"][numbers[numbers >= len(self.profiles.rows)]] = False

    def run(
        self, rows: Floats, columns: Ints, contexts: NDArray[np.void], bands: NDArray[np.float32] = NO_BANDS
    ) -> tuple[NDArray[np.void], Floats]:
        """The verdict of each row, and the causes of those that are explained. Fills any `bands`."""
        verdicts, rows = np.empty(len(rows), VERDICT), with_a_column(rows)
        arrays, causes = (self.models, self.profiles.rows, self.setups), np.empty((0, CAUSE_ROWS, self.width))
        done = explained = 0
        while done < len(rows):
            room = min(max(3 * explained, len(rows) // 64 + 4), len(rows) - done)
            causes, old = np.empty((explained + room, CAUSE_ROWS, self.width)), causes
            causes[:explained] = old
            rest = contexts if len(contexts) == 1 else contexts[done:]
            outputs = verdicts[done:], causes[explained:], bands[done:]
            more_done, more = compiled_run(self.width)(arrays, (rows[done:], columns, rest, *outputs))
            done, explained = done + more_done, explained + more
        return verdicts, causes[:explained]

    def new_bands(self, rows: int) -> NDArray[np.float32]:
        return np.empty((rows, BAND_ROWS, self.width), np.float32)

    def rebuild(self, rule_sets: Ints | None = None) -> None:
        """Derive all that follows from the moments, after they or the rules were changed from outside."""
        self.revise(self.numbers(), np.zeros(self.count) if rule_sets is None else rule_sets)

    def accept(self, number: int, rule_set: int) -> bool:
        """Take a model's recent flagged rows as normal. False if it has none."""
        has_flags = bool(self.fields["new_normal.lasted"][number] > 0)
        if has_flags:
            self.revise([number], [rule_set], accepts=True)
        return has_flags

    def revise(self, numbers: ArrayLike, rule_sets: ArrayLike, *, accepts: bool = False) -> None:
        chosen = np.asarray(numbers, np.int64), np.asarray(rule_sets, np.int64)
        revise_models(self.models, self.setups, *chosen, self.width, self.size, accepts)


def with_a_column(rows: Floats) -> Floats:
    """The kernels read a row's first cell for each feature that it lacks."""
    return rows if rows.shape[1] else np.zeros((len(rows), 1))


def check_room(count: int, size: int) -> None:
    if size > MAX_FEATURES:
        raise InputError(f"{size:,} features are more than the limit of {MAX_FEATURES:,}. Choose fewer.")
    needed = count * 8 * ModelState.length(padded(size))
    if needed > MAX_BYTES:
        raise InputError(
            f"{count - 1:,} models of {size:,} features need {math.ceil(needed / 2**30)} GiB, "
            f"over the limit of {MAX_BYTES // 2**30} GiB. Lower max_keys, or choose fewer features."
        )
