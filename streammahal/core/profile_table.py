"""The cycles' profiles of many models, and their compact form for storing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Ints
from streammahal.core.blocks import aligned_zeros, padded
from streammahal.core.stages.profiles import FIRST_SLOT, PERIOD, Profiles, Slot

Arrays = Mapping[str, NDArray[Any]]


class ProfileTable:
    """A row for each model. Rows take memory only once they are written."""

    def __init__(self, count: int, width: int, *, has_period: bool) -> None:
        self.width, self.has_period = width, has_period
        self.rows = aligned_zeros(count, self.row_length(width, has_period=has_period))

    @staticmethod
    def row_length(width: int, *, has_period: bool) -> int:
        return padded(Profiles.length(width) + FIRST_SLOT[PERIOD + has_period] * Slot.length(width))

    def _views(self) -> tuple[Any, Any]:
        head, slots = Profiles.length(self.width), FIRST_SLOT[PERIOD + self.has_period]
        cells = self.rows[:, head : head + slots * Slot.length(self.width)]
        return Profiles.records(self.rows[:, :head], self.width), cells.view(Slot.dtype(self.width))

    def arrays(self, numbers: Ints, size: int) -> dict[str, NDArray[Any]]:
        """The profiles of these models. Only the slots that hold something are kept."""
        heads, slots = self._views()
        heads, known = heads[numbers], slots["trust"][numbers].any(axis=2)
        owners, places = np.nonzero(known)
        cells = slots[numbers[owners], places]
        arrays = {f"profiles.{name}": Profiles.part(heads, name, size) for name in Profiles.declared()}
        return (
            arrays
            | {f"slots.{name}": Slot.part(cells, name, size) for name in Slot.declared()}
            | {"slots.known": known}
        )

    def restore(self, arrays: Arrays, numbers: Ints, size: int) -> None:
        """Models past the end of the table lose their profiles, as does a period that it has no room for."""
        heads, slots = self._views()
        fits = numbers < len(self.rows)
        self.rows[numbers[fits]] = 0.0
        for name in Profiles.declared():
            Profiles.part(heads, name, size)[numbers[fits]] = arrays[f"profiles.{name}"][fits]
        owners, places = np.nonzero(arrays["slots.known"])
        kept = fits[owners] & (places < slots.shape[1])
        for name in Slot.declared():
            Slot.part(slots, name, size)[numbers[owners[kept]], places[kept]] = arrays[f"slots.{name}"][kept]

    def forget_period(self, numbers: Ints) -> None:
        heads, slots = self._views()
        numbers = numbers[numbers < len(self.rows)]
        slots[numbers, FIRST_SLOT[PERIOD] :] = 0
        for name, field in Profiles.declared().items():
            if field.shape[:1] == (PERIOD + 1,):
                heads[name][numbers, PERIOD] = 0
