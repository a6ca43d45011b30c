"""The detector."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from river import base

from streammahal import defaults
from streammahal.arrays import Floats
from streammahal.core import summary
from streammahal.core.kernel import level_threshold
from streammahal.core.row import LEARN, SCORE
from streammahal.defaults import Metric
from streammahal.estimators import saving
from streammahal.estimators.named_models import NamedModels
from streammahal.estimators.one_model import OneModel
from streammahal.estimators.row_options import RowOptions, read_rows
from streammahal.estimators.rules import check, check_freeze, check_names
from streammahal.estimators.tables import Name, Record
from streammahal.estimators.verdicts import Cause, Verdict, Verdicts
from streammahal.storage import State


class Detector(OneModel, base.AnomalyDetector, saving.Saveable):
    """Flags records that lie far from what is expected now, measured against the running covariance.

    Each record is scored, flagged, then learned. Given the records' times, it finds daily and weekly
    cycles. It knows a few normals, such as on and off, and judges a running total by its rate.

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
        Flagged rows in a run after which the change is accepted as the new normal.
    freeze_after
        Rows after which the baseline stops changing.
    resolution
        The smallest step that matters, for all features or by feature.
    direction
        "up" or "down", for all features or by feature: only a change that way is flagged.
    drift
        Standard deviations of extra room for features that wander slowly, such as temperatures.
    robust
        Keep far rows and stand-ins out of the model, and accept a lasting change as a new normal.
    calibrate
        Use the exact small-sample threshold, and raise it when the stream's tail is heavy.
    smooth
        Use the order of the rows: cycles, totals, steps, jumps, small shifts, stuck readings and habits.
    period
        A cycle besides the day and the week: a duration such as "8h", or without times a number of rows.
    timezone
        A name such as "Europe/Berlin". Cycles then follow its clocks.
    missing
        Values that mean "no reading", such as -999.
    least_change
        The least departure that is flagged, such as 2 or "5%", for all features or by feature.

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
        alpha: float = defaults.ALPHA,
        metric: Metric = defaults.METRIC,
        halflife: float | None = defaults.HALFLIFE,
        warmup: int | None = None,
        relearn_after: int = defaults.RELEARN_AFTER,
        freeze_after: int | None = None,
        resolution: float | Mapping[Any, float] | None = None,
        direction: str | Mapping[Any, str] | None = None,
        drift: float = defaults.DRIFT,
        robust: bool = True,
        calibrate: bool = True,
        smooth: bool = True,
        period: float | str | None = None,
        timezone: str | None = None,
        missing: float | Sequence[float] | None = None,
        least_change: float | str | Mapping[Any, float | str] | None = None,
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
        self.period = period
        self.timezone = timezone
        self.missing = missing
        self.least_change = least_change
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        check(settings)
        check_freeze(settings)
        self._models = NamedModels(settings)

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """The plain method: the sample mean and covariance of all earlier rows, against chi-square."""
        return cls(**(cls.TEXTBOOK | settings))

    def learn_one(self, x: Record, *, time: Any = None) -> None:
        models = self._models
        with models.lock:
            models.run_one(LEARN, models.take(x, True, time))

    def score_one(self, x: Record, *, time: Any = None) -> float:
        """How strange a record is: 0 in warm-up, higher is stranger. Changes nothing."""
        models = self._models
        with models.lock:
            models.run_one(SCORE, models.take(x, False, time))
            return models.score()

    def process_one(self, x: Record, *, learn: bool = True, time: Any = None) -> Verdict:
        """Score a record, then learn it. `time` is epoch seconds or a datetime; by default, the date in x."""
        models = self._models
        with models.lock:
            models.run_one(LEARN if learn else SCORE, models.take(x, learn, time))
            return models.verdict()

    def explain_one(self, x: Record, *, time: Any = None) -> list[Cause]:
        """What makes a record strange, largest share first; nothing in warm-up. Changes nothing."""
        models = self._models
        with models.lock:
            time = models.take(x, learn=False, time=time)
            models.run_one(SCORE, time, explain=True)
            return models.causes()

    def process(self, X: Any, learn: Any = True, **options: Unpack[RowOptions]) -> Verdicts:
        """Score, then learn, each row of an array, a dataframe or a series, in order.

        Parameters
        ----------
        learn
            With False, every row is scored as `score_one` would, and nothing changes. With a bool for each
            row, the rows that are not learned still count as the recent past of the next ones.
        features
            Names for an array's columns, which are otherwise 0 to d-1.
        times, utc_offsets
            Epoch seconds or datetimes. Cycles follow the offsets, in seconds, that these give or have.
            Without `times`, they are X's DatetimeIndex or its date column. Dates are never features.
        explain
            True, or a bool for each row: give the causes of rows that are not flagged too.
        bands
            Give the range that was expected of each feature on each row, as `Verdicts.bands`.
        """
        values, names, given = read_rows(X, learn, options)
        models = self._models
        with models.lock:
            columns = models.columns(values, names, learn=bool(np.ndim(learn) or learn))
            return models.run(values, columns, given, bands=options.get("bands", False))._of(X)

    def reset(self) -> None:
        """Forget all that was learned."""
        with self._models.lock:
            self._models.states.models[:] = self._models.states.profiles.rows[:] = 0.0

    def drop_features(self, names: Collection[Name]) -> None:
        """Forget these features, and keep all that was learned of the others."""
        models = self._models.without(names)
        models.states.rebuild()
        self._models = models

    def accept(self) -> bool:
        """Take the recent flagged rows as a new normal, now. Returns False if there are none."""
        with self._models.lock:
            return self._models.states.accept(0, 0)

    @property
    def precision(self) -> Floats:
        """The inverse covariance; zero for features that are constant or still warming up."""
        return self._models.describe(summary.precision)

    @property
    def rows(self) -> int:
        """Rows learned."""
        return int(self._models.states.fields["moments.rows"][0])

    @property
    def is_warm(self) -> bool:
        return bool(self._models.states.fields["moments.warm"][0])

    @property
    def warmup_progress(self) -> float:
        """From 0 to 1."""
        return float(summary.warmup_progress(self._models.states.arrays())[0])

    @property
    def threshold_sq(self) -> float:
        """The limit that the level of the next complete row will meet."""
        states = self._models.states
        with self._models.lock:
            return level_threshold(states.models, states.setups, states.width, states.size)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._models.settings)

    def with_settings(self, **changes: Any) -> Self:
        """A copy that keeps what was learned and carries on under changed settings."""
        check_names(changes, self.settings)
        check(changes)
        if "freeze_after" in changes and not self.is_warm:
            check_freeze(self.settings | changes)
        models = self._models.copy(settings=self.settings | changes)
        if models.settings["period"] != self.period:
            models.states.profiles.forget_period(models.states.with_profiles())
        if models.settings != self.settings:
            models.states.rebuild()
        return self._holding(models)

    def merge(self, other: "Detector") -> Self:
        """A new detector, with this one's settings and the moments of both."""
        models = self._models.copy()
        models.merge(other._models, np.zeros(1, int), np.zeros(1, int))
        models.states.rebuild()
        return self._holding(models)

    def state(self) -> State:
        return saving.store(self.KIND, self._models)

    @classmethod
    def _restore(cls, state: State) -> Self:
        return cls._holding(saving.restore(state))

    @classmethod
    def _holding(cls, models: NamedModels) -> Self:
        detector = cls()
        vars(detector).update(models.settings, _models=models)
        return detector
