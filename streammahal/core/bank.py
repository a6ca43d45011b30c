"""A bank of models: the arrays that the kernel works on, and the calls into it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streammahal.arrays import Floats, Ints
from streammahal.core.blocks import Block, padded
from streammahal.core.kernel import REBUILD, compiled_run
from streammahal.core.limits import MAX_FEATURES
from streammahal.core.state import VERDICT, Model, Rules, Work
from streammahal.core.threshold import quantile_table
from streammahal.errors import InputError

MAX_BYTES = 8 * 2**30
NO_SLOTS = np.empty(0, np.int64)


class Bank:
    """`count` models of `size` features under one set of rules."""

    def __init__(self, alpha: float, count: int = 1, size: int = 0) -> None:
        self.alpha = alpha
        self.count, self.size, self.width = count, size, padded(size)
        check_room(count, size)
        self.models = Model.zeros(count, self.width)
        self._set_up()

    @property
    def fields(self) -> Any:
        """The models as a structured array that shares their memory."""
        return Model.fields(self.models[: self.count], self.width)

    def set_rules(self, rules: Mapping[str, Any]) -> None:
        for name, value in rules.items():
            Rules.part(self.rules, name, self.size)[...] = value

    def resize(self, count: int, size: int, most: int = 2**62) -> None:
        """Make room for more models or features. The rules must be set again afterwards."""
        check_room(count, size)
        width = padded(size)
        if width != self.width:
            arrays = self.arrays()
            self.models, self.width = Model.zeros(count, width), width
            self._set_up()
            self.restore(arrays)
        elif count > len(self.models):
            models = Model.zeros(min(2 * count, most, MAX_BYTES // self.models[0].nbytes), width)
            models[: self.count] = self.models[: self.count]
            self.models = models
        self.count, self.size = count, size

    def arrays(self, which: Any = slice(None)) -> dict[str, Floats]:
        """Each field of the chosen models, without padding."""
        fields = Model.fields(self.models[: self.count][which], self.width)
        return {name: Model.part(fields, name, self.size) for name in fields.dtype.names}

    def restore(self, arrays: Mapping[str, Floats], which: Any = slice(None)) -> None:
        """Set fields of the chosen models, from arrays of `size` features."""
        fields = self.fields
        for name, array in arrays.items():
            Model.part(fields, name, self.size)[which] = array

    def run(self, rows: Floats, columns: Ints, slots: Ints, action: int) -> tuple[NDArray[np.void], Floats]:
        """The verdict of each row, and the causes of those that are flagged."""
        if not rows.shape[1]:  # the kernel reads a row's first cell for each feature that it lacks
            rows = np.zeros((len(rows), 1))
        run, verdicts = compiled_run(), np.empty(len(rows), VERDICT)
        causes = np.empty((len(rows) // 64 + 4, 4, self.width))
        done, explained = run(self.models, self.setup, rows, columns, slots, verdicts, causes, action)
        while done < len(rows):
            room = np.empty((min(3 * explained, len(rows) - done), 4, self.width))
            causes = np.concatenate([causes, room])
            rest = rows[done:], columns, slots[done:], verdicts[done:], causes[explained:]
            more_done, more_explained = run(self.models, self.setup, *rest, action)
            done, explained = done + more_done, explained + more_explained
        return verdicts, causes[:explained]

    def rebuild(self) -> None:
        """Derive all that follows from the moments, after they or the rules were changed from outside."""
        slots = np.flatnonzero(self.fields["rows"])
        self.run(np.empty((len(slots), 0)), np.full(self.size, -1), slots, REBUILD)

    def _set_up(self) -> None:
        """One array for the kernel: where the parts start, the rules, the scratch space and the table."""
        table = quantile_table(self.alpha, self.width)
        work_start = 8 + Rules.dtype(self.width).itemsize // 8
        table_start = work_start + Work.dtype(self.width).itemsize // 8
        self.setup = Block.aligned(table_start + len(table))
        self.setup[:2], self.setup[table_start:] = (work_start, table_start), table
        self.rules = Rules.fields(self.setup[None, 8:work_start], self.width)
        self.work = Work.fields(self.setup[None, work_start:table_start], self.width)


def check_room(count: int, size: int) -> None:
    if size > MAX_FEATURES:
        raise InputError(f"{size:,} features are more than the limit of {MAX_FEATURES:,}. Choose fewer.")
    needed = count * Model.dtype(padded(size)).itemsize
    if needed > MAX_BYTES:
        raise InputError(
            f"{count - 1:,} models of {size:,} features need {math.ceil(needed / 2**30)} GiB, "
            f"over the limit of {MAX_BYTES // 2**30} GiB. Lower max_keys, or choose fewer features."
        )
