"""The detector."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from streammahal.arrays import Floats
from streammahal.core import summary
from streammahal.core.bank import NO_SLOTS
from streammahal.core.kernel import EXPLAIN, LEARN, SCORE
from streammahal.estimators import saving
from streammahal.estimators.models import Models
from streammahal.estimators.one_model import OneModel
from streammahal.estimators.rules import Metric, check, check_names
from streammahal.estimators.tables import Name, Record, as_table
from streammahal.estimators.verdicts import Cause, Verdict, Verdicts
from streammahal.storage import State


class Detector(OneModel, base.AnomalyDetector, saving.Saveable):
    """Flags records that lie far from the running mean, measured against the running covariance.

    Each record is scored, flagged, then learned. It suits streams whose normal records form one cloud,
    however stretched or tilted; for several separate regimes, give each its own key in a KeyedDetector.

    Parameters
    ----------
    alpha
        The share of normal records to flag.
    metric
        "mahalanobis" uses the whole covariance, "standardized" its diagonal, "euclidean" none of it.
    halflife
        Rows after which a row has half its weight. None forgets nothing.
    warmup
        Values that a feature needs before it is judged. None is 50, or 2 d + 20 for d features if more.
    relearn_after
        Strange rows in a run after which the change is accepted as the new normal.
    freeze_after
        Rows after which the baseline stops changing.
    resolution
        The smallest step that matters, for all features or by feature.
    direction
        "up" or "down", for all features or by feature: only a change that way is flagged.
    drift
        Standard deviations of extra room for features that wander slowly, such as temperatures.
    robust
        Keep strange rows out of the model, and accept a lasting change as the new normal.
    calibrate
        Use the exact small-sample threshold, and raise it when the stream's tail is heavy.
    smooth
        Flag small lasting shifts too, and rank by the recent level when distances come in waves.

    Examples
    --------
    >>> flow = np.random.default_rng(0).normal(30, 3, 1000)
    >>> pressure = flow / 10 + np.random.default_rng(1).normal(0, 0.05, 1000)
    >>> detector = Detector()
    >>> _ = detector.process(np.c_[flow, pressure], features=["flow", "pressure"])
    >>> verdict = detector.process_one({"flow": 27.0, "pressure": 3.4})
    >>> verdict.is_outlier, verdict.causes[0].feature, round(verdict.causes[0].expected, 1)
    (True, 'pressure', 2.7)

    References
    ----------
    Mahalanobis, "On the generalised distance in statistics", 1936. Welford, "Note on a method for
    calculating corrected sums of squares and products", 1962. The equations are in docs/method.md.
    """

    KIND = "Detector"
    TEXTBOOK: ClassVar[dict[str, Any]] = {
        "halflife": None,
        "robust": False,
        "calibrate": False,
        "smooth": False,
    }

    def __init__(
        self,
        alpha: float = 0.001,
        metric: Metric = "mahalanobis",
        halflife: float | None = 50_000,
        warmup: int | None = None,
        relearn_after: int = 500,
        freeze_after: int | None = None,
        resolution: float | Mapping[Any, float] | None = None,
        direction: str | Mapping[Any, str] | None = None,
        drift: float = 0.0,
        robust: bool = True,
        calibrate: bool = True,
        smooth: bool = True,
    ) -> None:
        self.alpha = alpha
        self.metric = metric
        self.halflife = halflife
        self.warmup = warmup
        self.relearn_after = relearn_after
        self.freeze_after = freeze_after
        self.resolution = resolution
        self.direction = direction
        self.drift = drift
        self.robust = robust
        self.calibrate = calibrate
        self.smooth = smooth
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        check(settings)
        self._models = Models(settings)

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """The plain method: the sample mean and covariance of all earlier rows, against chi-square."""
        return cls(**(cls.TEXTBOOK | settings))

    def score_one(self, x: Record) -> float:
        """How strange a record is: 0 in warm-up, higher is stranger. Changes nothing."""
        models = self._models
        with models.lock:
            models.take(x, learn=False)
            models.run_one(SCORE)
            return models.score()

    def process_one(self, x: Record, *, learn: bool = True) -> Verdict:
        """Score a record, then learn it."""
        models = self._models
        with models.lock:
            models.take(x, learn=learn)
            models.run_one(LEARN if learn else SCORE)
            return models.verdict()

    def explain_one(self, x: Record) -> list[Cause]:
        """What makes a record strange, largest share first; nothing in warm-up. Changes nothing."""
        models = self._models
        with models.lock:
            models.take(x, learn=False)
            models.run_one(EXPLAIN)
            return models.causes()

    def process(self, X: Any, learn: bool = True, *, features: Sequence[Name] | None = None) -> Verdicts:
        """Score, then learn, each row of an array or a dataframe, in order.

        With `learn=False` every row is scored as `score_one` would, and nothing changes. An array's
        columns are named by `features`, or else 0 to d-1.
        """
        values, names = as_table(X, features)
        models = self._models
        with models.lock:
            columns = models.columns(values, names, learn=learn)
            records, causes = models.bank.run(values, columns, NO_SLOTS, LEARN if learn else SCORE)
            return Verdicts(records, causes, models.lanes, models.bank.alpha)

    @property
    def precision(self) -> Floats:
        """The inverse covariance; zero for features that are constant or still warming up."""
        return self._models.describe(summary.precision)

    @property
    def rows(self) -> int:
        """Rows learned."""
        return int(self._models.bank.fields["rows"][0])

    @property
    def is_warm(self) -> bool:
        return bool(self._models.bank.fields["warm"][0])

    @property
    def warmup_progress(self) -> float:
        """From 0 to 1."""
        return float(summary.warmup_progress(self._models.bank.arrays())[0])

    @property
    def threshold_sq(self) -> float:
        """The limit that the next complete row will meet."""
        mean = np.nan_to_num(self.mean).tolist()
        return self.process_one(dict(zip(self.features, mean, strict=True)), learn=False).threshold_sq

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._models.settings)

    def with_settings(self, **changes: Any) -> Self:
        """A copy that keeps what was learned and carries on under changed settings."""
        check_names(changes, self.settings)
        check(changes)
        return self._holding(self._models.copy(settings=self.settings | changes))

    def merge(self, other: "Detector") -> Self:
        """A new detector, with this one's settings and the moments of both."""
        models = self._models.copy()
        models.merge(other._models, slice(1), slice(1))
        return self._holding(models)

    def state(self) -> State:
        return saving.store(self.KIND, self._models)

    @classmethod
    def _restore(cls, state: State) -> Self:
        return cls._holding(saving.restore(state))

    @classmethod
    def _holding(cls, models: Models) -> Self:
        detector = cls(**models.settings)
        detector._models = models
        return detector
