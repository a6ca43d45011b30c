"""What the detector says about rows."""

import math
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streammahal.arrays import Bools, Bytes, Floats, Ints
from streammahal.core.row import EXPECTED, OBSERVED, OWN_DISTANCE_SQ, OWN_RARITY, PAIR, SHARE, VERDICT
from streammahal.core.threshold import p_values
from streammahal.estimators.tables import Names, frame_like, rows_of

REASONS = ("", "level", "jump", "shift", "stuck")
"""By the kernel's number for each test."""
RARITY, REASON, IS_OUTLIER, IS_WARM, IS_NEW_NORMAL = 3, 8, 10, 11, 12
"""Places in a verdict's record."""
COLUMNS = ("score", "is_outlier", "reason", "rarity", "distance_sq", "threshold_sq", "p_value", "is_warm")


class Cause(NamedTuple):
    """One feature's part in a distance."""

    feature: Any
    observed: float
    expected: float
    """The reading that the time, the other features or its recent past predict."""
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
        How far the row is from what was expected, by the test that `reason` names, or else by its level.
    threshold_sq
        A row is flagged, `is_outlier`, when `distance_sq` is above this.
    p_value
        The chance that a normal row lies as far out. It is below alpha exactly for flagged rows.
    reason
        For a flagged row, the test that is furthest beyond its threshold: "level", "jump", "shift" or
        "stuck". For any other, "".
    rarity
        For a flagged row, once in how many rows this stream shows one like it. For any other, 0.
    score
        For ranking: higher is stranger. It is finite and does not saturate.
    is_warm
        False during warm-up, when the score is 0 and nothing is flagged.
    is_new_normal
        True on the row at which a lasting change was accepted.
    flagged
        Indices of the flagged rows.
    explained
        Those, and the rows that `explain` asked for. `observed`, `expected` and `share` have a row for
        each of them, and a column for each of `features`.
    bands
        If asked for, an array of (row, 4, feature), in the readings' units: the reading less what its level
        was expected to be, how far it may go from that, and the same two for its forecast. NaN if not judged.
    evicted
        For a KeyedDetector, the (row, key) of each model dropped to make room, and of each row left out.
    """

    def __init__(
        self,
        records: NDArray[np.void],
        causes: Floats,
        features: Names,
        alpha: float | Floats,
    ) -> None:
        self._records, self._causes, self._alpha = records, causes, alpha
        self.features = features
        self.evicted: list[tuple[int, Hashable]] = []
        self.bands: NDArray[np.float32] | None = None
        self._slots: Ints | None = None
        self._source: Any = None

    def _of(self, source: Any, slots: Ints | None = None) -> "Verdicts":
        """With the table that the rows came in, and their keys' slots."""
        self._source, self._slots = None if isinstance(source, np.ndarray | list | tuple) else source, slots
        return self

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, row: int) -> "Verdict":
        row = range(len(self))[row]
        return Verdict(self._records[row].item(), self.causes(row), float(self._alpha_at(row)))

    def __iter__(self) -> Iterator["Verdict"]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Verdicts on {len(self):,} rows, {len(self.flagged):,} flagged>"

    def _alpha_at(self, rows: Any) -> Any:
        return self._alpha if isinstance(self._alpha, float) else self._alpha[rows]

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
        return self._column("score")

    @cached_property
    def reason_codes(self) -> Bytes:
        """Indices into REASONS."""
        return self._column("reason")

    @cached_property
    def reason(self) -> NDArray[np.str_]:
        return np.array(REASONS)[self.reason_codes]

    @cached_property
    def rarity(self) -> Floats:
        rarity = self._records["rarity"].astype(float)
        if len(unknown := self.flagged[rarity[self.flagged] == 0]):
            rarity[unknown] = _rarity_of(p_values(self._records[unknown], self._alpha_at(unknown)))
        return rarity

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
    def explained(self) -> Ints:
        return np.flatnonzero(self._records["is_explained"])

    @cached_property
    def slots(self) -> Ints:
        """Each row's key as its place in `KeyedDetector.keys` at the time, or -1; 0 for a Detector."""
        return np.zeros(len(self), np.int64) if self._slots is None else self._slots

    @property
    def observed(self) -> Floats:
        return self._causes[:, OBSERVED, : len(self.features)]

    @property
    def expected(self) -> Floats:
        return self._causes[:, EXPECTED, : len(self.features)]

    @property
    def share(self) -> Floats:
        return self._causes[:, SHARE, : len(self.features)]

    @property
    def own_distance_sq(self) -> Floats:
        """For each explained row, each feature's squared distance, of which `share` is the proportion."""
        return self._causes[:, OWN_DISTANCE_SQ, : len(self.features)]

    @property
    def own_rarity(self) -> Floats:
        """For each explained row, the rarity that each feature's jump would have alone. NaN if not known."""
        return self._causes[:, OWN_RARITY, : len(self.features)]

    @property
    def pair(self) -> Ints:
        """For each explained row, its two leading features as indices into `features`; -1 for none."""
        return self._causes[:, PAIR, :2].astype(np.int64)

    @property
    def pair_mean(self) -> Floats:
        return self._causes[:, PAIR, 2:4]

    @property
    def pair_covariance(self) -> Floats:
        """The metric's covariance of the leading pair, before the row was learned."""
        return self._causes[:, PAIR, 4:8].reshape(-1, 2, 2)

    def causes(self, row: int) -> list[Cause]:
        """Why a row was flagged, largest share first. Nothing for a row that is not explained."""
        if not self._records["is_explained"][row]:
            return []
        return ranked_causes(self.features, self._causes[np.searchsorted(self.explained, row % len(self))])

    def take(self, rows: ArrayLike) -> "Verdicts":
        """The verdicts on the rows with these indices."""
        indices = np.asarray(rows, np.int64)
        records = self._records.take(indices)
        causes = self._causes[
            np.searchsorted(self.explained, indices[records["is_explained"]] % max(len(self), 1))
        ]
        slots = None if self._slots is None else self._slots[indices]
        source = None if self._source is None else rows_of(self._source, indices)
        taken = Verdicts(records, causes, self.features, self._alpha_at(indices))._of(source, slots)
        taken.bands = None if self.bands is None else self.bands[indices]
        return taken

    def to_frame(self) -> Any:
        """A row for each verdict, with the first cause of those that are explained.

        It is in the dataframe library of the input, with its index; in polars for any other input.
        """
        columns = {name: getattr(self, name) for name in (*COLUMNS, "is_new_normal")}
        known = np.flatnonzero(self.pair[:, 0] >= 0)
        rows, features = self.explained[known], self.pair[known, 0]
        causes = np.full(len(self), -1)
        causes[rows] = features
        columns["cause"] = np.array([*map(str, self.features), ""])[causes]
        for name in ("observed", "expected"):
            columns[name] = np.full(len(self), np.nan)
            columns[name][rows] = getattr(self, name)[known, features]
        return frame_like(self._source, columns)


def _rarity_of(p_value: Any) -> Any:
    """For a detector that keeps no habits. The scale allows for tails heavier than the Gaussian."""
    return 1e-4 / np.maximum(p_value, 1e-16)


class Verdict:
    """The verdict on one row, with the names of `Verdicts`. `causes` is empty unless it is explained."""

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
        self.score: float = record[2]
        self.is_outlier: bool = record[IS_OUTLIER]
        self.is_warm: bool = record[IS_WARM]
        self.is_new_normal: bool = record[IS_NEW_NORMAL]

    @property
    def distance(self) -> float:
        return math.sqrt(self.distance_sq)

    @property
    def reason(self) -> str:
        return REASONS[int(self._record[REASON])]

    @property
    def rarity(self) -> float:
        return float(self._record[RARITY] or (_rarity_of(self.p_value) if self.is_outlier else 0.0))

    @property
    def p_value(self) -> float:
        return float(p_values(np.array([self._record], VERDICT), self._alpha)[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Verdict) and (self._record, self.causes) == (other._record, other.causes)

    def __repr__(self) -> str:
        names = "is_outlier", "reason", "distance_sq", "threshold_sq", "score", "is_warm", "causes"
        return f"Verdict({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
