"""What a step of a pipeline hands to its source and its sinks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streammahal.alerts.events import Incidents
from streammahal.arrays import Bools, Ints
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch
from streammahal.stream.output import verdict_lines


@dataclass
class Outcome:
    """What one batch gave. `batch` has the rows that were judged.

    `model` is the live model, valid on the loop's thread only.
    """

    batch: Batch
    verdicts: Verdicts
    model: Detector | KeyedDetector
    incidents: Incidents
    muted: Bools | None = None
    """A bool for each row; None if no row is muted."""
    first_row: int = 0
    """How many rows the stream had before these, in all of its runs."""
    records: int = 0
    """How many records went in. Those of a window come out later, as one row."""

    @property
    def muted_count(self) -> int:
        return 0 if self.muted is None else int(np.count_nonzero(self.muted))

    @property
    def left_out(self) -> Ints:
        """The rows whose key has no model, as `max_keys` left no room for it."""
        return np.flatnonzero(self.verdicts.slots < 0) if self.verdicts.evicted else np.zeros(0, np.int64)

    @cached_property
    def flagged_lines(self) -> bytes:
        """As JSON Lines, which both a topic and stdout may get."""
        return verdict_lines(self.batch, self.verdicts, muted=self.muted)
