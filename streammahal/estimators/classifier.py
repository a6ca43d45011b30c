"""Classification by least distance."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from streammahal import defaults
from streammahal.arrays import Bools, Floats, Ints
from streammahal.core import summary
from streammahal.core.geometry import DISTANCE_SQ, LOG_DETERMINANT, THRESHOLD_SQ, compiled_compare
from streammahal.core.row import LEARN
from streammahal.core.state_arrays import with_a_column
from streammahal.defaults import Metric
from streammahal.errors import InputError
from streammahal.estimators import contexts
from streammahal.estimators.keys import distinct
from streammahal.estimators.named_models import NamedModels
from streammahal.estimators.rules import check
from streammahal.estimators.tables import Names, Record, as_table, like


class NearestCentreClassifier(base.Classifier):
    """Keeps a centre and a covariance for each class, and picks the class at the least distance.

    A class with few rows leans on the variances pooled over all classes; that fades as its rows come.
    Probabilities are proportional to exp(-d^2 / 2), so the likeliest class is the one picked.

    Parameters
    ----------
    metric
        "mahalanobis", "standardized" or "euclidean".
    quadratic
        Add each class's log-determinant and frequency, as quadratic discriminant analysis does. Use it
        when classes differ much in spread: by distance alone, a wide class takes rows from a tight one.
    reject
        Answer None, with no probabilities, for a row that is an outlier to every class.
    alpha
        The share of a class's own rows that count as outliers to it.
    halflife
        Rows of a class after which one has half its weight. None forgets nothing.

    Examples
    --------
    >>> classifier = NearestCentreClassifier()
    >>> for length, kind in [(1.4, "small"), (5.1, "large"), (1.6, "small"), (4.8, "large")]:
    ...     classifier.learn_one({"length": length}, kind)
    >>> classifier.predict_one({"length": 4.0})
    'large'
    """

    def __init__(
        self,
        metric: Metric = defaults.METRIC,
        quadratic: bool = False,
        reject: bool = False,
        alpha: float = defaults.ALPHA,
        halflife: float | None = None,
    ) -> None:
        self.metric = metric
        self.quadratic = quadratic
        self.reject = reject
        self.alpha = alpha
        self.halflife = halflife
        settings = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        check(settings)
        self._models = NamedModels(settings | {"has_prior": True, "calibrate": reject})
        self._slots: dict[Hashable, int] = {}
        self._rows = self._pool_at = 0
        self._pooled: dict[Hashable, float] = {}
        self._lay_out()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Record, y: Any) -> None:
        models = self._models
        with models.lock:
            models.take(x, learn=True)
            slot = self._slot(y)
            self._catch_up()
            models.run_one(LEARN, number=slot)
            self._count(1)

    def learn_many(self, X: Any, y: Any) -> None:
        """`learn_one` for each row of an array or a dataframe."""
        values, names = as_table(X)
        if len(y) != len(values):
            raise InputError(f"y has {len(y):,} labels, but X has {len(values):,} rows.")
        (codes, labels), models = distinct(y), self._models
        with models.lock:
            columns = models.columns(values, names, learn=True)
            given = contexts.of_rows(len(values), learn=True, by_row=True)
            given["model"] = np.array([self._slot(label) for label in labels], np.int64)[codes]
            self._catch_up()
            done = 0
            while done < len(values):
                part = slice(done, min(done + max(self._pool_at - self._rows, 1), len(values)))
                models.states.run(values[part], columns, given[part])
                self._count(part.stop - done)
                done = part.stop

    def predict_proba_one(self, x: Record, **kwargs: Any) -> dict[Any, float]:
        with self._models.lock:
            compared = self._compare_one(x)
            if not self._slots or (self.reject and not _fits(compared).any()):
                return {}
            costs = self._costs(compared).tolist()
        least = min(costs)
        weights = [math.exp((least - cost) / 2) for cost in costs]
        whole = sum(weights)
        return {label: weight / whole for label, weight in zip(self._slots, weights, strict=True)}

    def distances_one(self, x: Record) -> dict[Any, float]:
        """The distance to each class's centre."""
        with self._models.lock:
            return dict(zip(self._slots, np.sqrt(self._compare_one(x)[:, DISTANCE_SQ]).tolist(), strict=True))

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`, in the kind of table that X is. A rejected row is all 0."""
        return like(X, dict(zip(self._slots, self._probabilities(X).T, strict=True)))

    def predict_many(self, X: Any) -> Any:
        """An array of labels for an array, a column of them for a dataframe."""
        probabilities = np.pad(self._probabilities(X), ((0, 0), (0, 1)), constant_values=1e-300)
        choices, labels = probabilities.argmax(axis=1), np.fromiter([*self._slots, None], object)
        plain = np.array(self.classes) if len({type(label) for label in self._slots}) == 1 else labels
        chosen = (plain if plain.ndim == 1 and choices.max(initial=0) < len(plain) else labels)[choices]
        table = (
            like(X, {"class": chosen if chosen.dtype != object else list(chosen)})
            if hasattr(X, "columns")
            else None
        )
        return chosen if table is None else table["class"]

    @property
    def classes(self) -> list[Any]:
        return list(self._slots)

    @property
    def features(self) -> Names:
        """Names, in the order of `centres` and `covariances`."""
        return self._models.features

    @property
    def centres(self) -> dict[Any, Floats]:
        return {label: self._models.describe(summary.mean, slot) for label, slot in self._slots.items()}

    @property
    def covariances(self) -> dict[Any, Floats]:
        """As the distances use them, with what is borrowed from the pooled variances."""

        def covariance(model: summary.Arrays) -> Floats:
            return summary.covariance(model, prior=self._prior)

        return {label: self._models.describe(covariance, slot) for label, slot in self._slots.items()}

    def _compare_one(self, x: Record) -> Floats:
        models = self._models
        models.take(x, learn=False)
        rows = np.ndarray((len(self._slots), len(self._prior)), float, models.row, strides=(0, 8))
        return self._compare(rows, self._informative, self._all)

    def _compare(self, rows: Floats, columns: Ints, slots: Ints) -> Floats:
        states, compared = self._models.states, np.empty((len(rows), 3))
        compiled_compare()(
            states.models, states.setups, states.width, with_a_column(rows), columns, slots, compared
        )
        return compared

    def _probabilities(self, X: Any) -> Floats:
        values, names = as_table(X)
        models, costs = self._models, np.empty((len(self._slots), len(values)))
        fits = np.full(len(values), not self.reject)
        with models.lock:
            columns = np.where(self._informative >= 0, models.columns(values, names, learn=False), -1)
            for slot in self._slots.values():
                compared = self._compare(values, columns, np.full(len(values), slot))
                costs[slot] = self._costs(compared, slot)
                fits |= _fits(compared)
        weights = np.exp((costs.min(axis=0, initial=np.inf) - costs) / 2)
        probabilities: Floats = (weights * fits / weights.sum(axis=0)).T
        return probabilities

    def _costs(self, compared: Floats, slots: Any = slice(None)) -> Floats:
        """Minus twice the log of each probability, but for a constant."""
        costs: Floats = compared[:, DISTANCE_SQ] / self._unit_sq
        if self.quadratic:
            rows = self._models.states.fields["moments.rows"][slots]
            costs += compared[:, LOG_DETERMINANT] - 2 * np.log(np.maximum(rows, 1e-300))
        return costs

    def _slot(self, label: Hashable) -> int:
        if label not in self._slots:
            self._models.states.resize(len(self._slots) + 1, len(self._models.dimensions))
            self._slots[label] = len(self._slots)
        return self._slots[label]

    def _catch_up(self) -> None:
        if len(self._all) != len(self._slots) or len(self._prior) != len(self._models.dimensions):
            self._lay_out()

    def _count(self, rows: int) -> None:
        """Pool the variances again on a schedule set by row count alone."""
        self._rows += rows
        if self._rows >= self._pool_at:
            self._pool_at = self._rows + min(self._rows // 8, 100_000)
            variances = summary.pooled_variances(self._models.states.arrays())
            self._pooled = dict(zip(self._models.dimensions, variances.tolist(), strict=True))
            self._lay_out()
            self._models.states.rebuild()

    def _lay_out(self) -> None:
        self._all: Ints = np.arange(len(self._slots))
        self._prior = np.array([self._pooled.get(name, 0.0) for name in self._models.dimensions])
        self._models.set_rules(prior=self._prior)
        # A feature that has not varied yet says nothing about the class, and has no unit.
        has_unit = (self._prior > 0) | (self.metric == "euclidean")
        self._informative: Ints = np.where(has_unit, np.arange(len(self._prior)), -1)
        self._unit_sq = float(self._prior.mean()) if self.metric == "euclidean" and self._prior.any() else 1.0

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._lay_out()


def _fits(compared: Floats) -> Bools:
    return compared[:, DISTANCE_SQ] <= compared[:, THRESHOLD_SQ]
