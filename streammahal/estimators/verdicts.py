"""What the detector says about rows."""

import math
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streammahal.arrays import Bools, Floats, Ints
from streammahal.core.state import VERDICT
from streammahal.core.threshold import p_values
from streammahal.estimators.tables import Names


class Cause(NamedTuple):
    """One feature's part in a distance."""

    feature: Any
    observed: float
    expected: float
    """The value that the other features predict."""
    share: float
    """A row's shares sum to 1."""


def ranked_causes(features: Names, causes: Floats) -> list[Cause]:
    each = map(Cause, features, *causes[:3].tolist())
    return sorted((cause for cause in each if not math.isnan(cause.share)), key=lambda cause: -cause.share)


class Verdicts:
    """Verdicts on rows, as one array a name. `verdicts[i]` is the Verdict on row i.

    Attributes
    ----------
    distance, distance_sq
        How far the row is from the model.
    threshold_sq
        A row is flagged, `is_outlier`, when `distance_sq` is above this.
    p_value
        The chance that a normal row lies as far out. It is below alpha exactly for flagged rows.
    score
        For ranking: higher is stranger. It is finite and does not saturate.
    is_warm
        False during warm-up, when the score is 0 and nothing is flagged.
    is_new_normal
        True on the row at which a lasting change was accepted.
    flagged
        Indices of the flagged rows. `observed`, `expected` and `share` have a row for each of them,
        and a column for each of `features`.
    evicted
        For a KeyedDetector, the (row, key) of each model dropped to make room.
    """

    def __init__(
        self,
        records: NDArray[np.void],
        causes: Floats,
        features: Names,
        alpha: float,
        models: Ints | None = None,
        evicted: list[tuple[int, Hashable]] | None = None,
    ) -> None:
        self._records, self._causes, self._alpha, self._models = records, causes, alpha, models
        self.features = features
        self.evicted = evicted or []

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, row: int) -> "Verdict":
        row = range(len(self))[row]
        return Verdict(self._records[row].item(), self.causes(row), self._alpha)

    def __iter__(self) -> Iterator["Verdict"]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Verdicts on {len(self):,} rows, {len(self.flagged):,} flagged>"

    def _column(self, name: str) -> NDArray[Any]:
        return np.ascontiguousarray(self._records[name])

    @cached_property
    def distance_sq(self) -> Floats:
        return self._column("distance_sq")

    @cached_property
    def distance(self) -> Floats:
        return np.sqrt(self.distance_sq)

    @cached_property
    def threshold_sq(self) -> Floats:
        return self._column("threshold_sq")

    @cached_property
    def score(self) -> Floats:
        score_sq: Floats = self._records["score_sq"]
        return np.sqrt(score_sq)

    @cached_property
    def p_value(self) -> Floats:
        return p_values(self._records, self._alpha)

    @cached_property
    def is_outlier(self) -> Bools:
        return self._column("is_outlier")

    @cached_property
    def is_warm(self) -> Bools:
        return self._column("is_warm")

    @cached_property
    def is_new_normal(self) -> Bools:
        return self._column("is_new_normal")

    @cached_property
    def flagged(self) -> Ints:
        return np.flatnonzero(self.is_outlier)

    @cached_property
    def slots(self) -> Ints:
        """For each row, the place of its key in `KeyedDetector.keys` at that time; 0 for a Detector."""
        if self._models is None:
            return np.zeros(len(self), np.int64)
        return np.maximum(self._models, ~self._models) - 1

    @property
    def observed(self) -> Floats:
        return self._causes[:, 0, : len(self.features)]

    @property
    def expected(self) -> Floats:
        return self._causes[:, 1, : len(self.features)]

    @property
    def share(self) -> Floats:
        return self._causes[:, 2, : len(self.features)]

    @property
    def pair(self) -> Ints:
        """For each flagged row, its two leading features as indices into `features`; -1 for none."""
        return self._causes[:, 3, :2].astype(np.int64)

    @property
    def pair_mean(self) -> Floats:
        return self._causes[:, 3, 2:4]

    @property
    def pair_covariance(self) -> Floats:
        """The metric's covariance of the leading pair, before the row was learned."""
        return self._causes[:, 3, 4:8].reshape(-1, 2, 2)

    def causes(self, row: int) -> list[Cause]:
        """Why a row was flagged, largest share first. Nothing for a row that was not."""
        if not self.is_outlier[row]:
            return []
        return ranked_causes(self.features, self._causes[np.searchsorted(self.flagged, row % len(self))])

    def take(self, rows: ArrayLike) -> "Verdicts":
        """The verdicts on the rows with these indices."""
        indices = np.asarray(rows, np.int64)
        records = self._records.take(indices)
        causes = self._causes[
            np.searchsorted(self.flagged, indices[records["is_outlier"]] % max(len(self), 1))
        ]
        models = None if self._models is None else self._models[indices]
        return Verdicts(records, causes, self.features, self._alpha, models)


class Verdict:
    """The verdict on one row, with the names of `Verdicts`. `causes` is empty unless it is flagged."""

    __slots__ = (
        "_alpha",
        "_record",
        "causes",
        "distance_sq",
        "is_new_normal",
        "is_outlier",
        "is_warm",
        "score",
        "threshold_sq",
    )

    def __init__(self, record: tuple[Any, ...], causes: list[Cause], alpha: float) -> None:
        self._record, self._alpha, self.causes = record, alpha, causes
        self.distance_sq: float = record[0]
        self.threshold_sq: float = record[1]
        self.score = math.sqrt(record[2])
        self.is_outlier: bool = record[-3]
        self.is_warm: bool = record[-2]
        self.is_new_normal: bool = record[-1]

    @property
    def distance(self) -> float:
        return math.sqrt(self.distance_sq)

    @property
    def p_value(self) -> float:
        return float(p_values(np.array([self._record], VERDICT), self._alpha)[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verdict) and (self._record, self.causes) == (other._record, other.causes)

    def __repr__(self) -> str:
        names = "is_outlier", "distance_sq", "threshold_sq", "score", "is_warm", "causes"
        return f"Verdict({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
