"""The transform under which Mahalanobis distance is Euclidean."""

from typing import Any

import numpy as np
from river import base

from streammahal.arrays import Floats, Ints
from streammahal.core.geometry import compiled_whiten
from streammahal.core.row import LEARN
from streammahal.core.state_arrays import with_a_column
from streammahal.estimators import contexts
from streammahal.estimators.named_models import NamedModels
from streammahal.estimators.one_model import OneModel
from streammahal.estimators.rules import check
from streammahal.estimators.tables import Record, as_table, like


class Whitener(OneModel, base.Transformer):
    """Maps x to W (x - mean), where W'W is the inverse of the running covariance.

    The outputs are uncorrelated with variance 1, so put it before a learner that measures Euclidean
    distance, such as nearest neighbours or k-means. Each output keeps the name of the input whose
    residual it is. Outputs are 0 during warm-up and for constant features.

    Parameters
    ----------
    halflife
        Rows after which a row has half its weight. None forgets nothing.
    warmup
        Rows to learn before there is an output. None is as for `Detector`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 0.9], [0, 0.3]]
    >>> whitener = Whitener()
    >>> whitener.learn_many(X)
    >>> np.allclose(np.cov(whitener.transform_many(X).T), np.eye(2))
    True
    """

    def __init__(self, halflife: float | None = None, warmup: int | None = None) -> None:
        self.halflife = halflife
        self.warmup = warmup
        settings = {"halflife": halflife, "warmup": warmup}
        check(settings)
        self._models = NamedModels(settings)

    def transform_one(self, x: Record) -> dict[Any, float]:
        """A record that lacks features is whitened on the marginal of those that it has."""
        models = self._models
        with models.lock:
            models.take(x, learn=False)
            whitened = zip(
                models.dimensions, self._whiten(models.row, models.in_order)[0][0].tolist(), strict=True
            )
        return dict.fromkeys(x, 0.0) | {name: value for name, value in whitened if value == value}

    def learn_many(self, X: Any) -> None:
        values, names = as_table(X)
        with self._models.lock:
            columns = self._models.columns(values, names, learn=True)
            self._models.states.run(values, columns, contexts.of_all(LEARN))

    def transform_many(self, X: Any) -> Any:
        """`transform_one` for each row, in the kind of table that X is."""
        values, names = as_table(X)
        models, result = self._models, np.zeros(values.shape)
        with models.lock:
            columns = models.columns(values, names, learn=False)
            whitened, _ = self._whiten(values, columns)
        given = columns >= 0
        result[:, columns[given]] = np.nan_to_num(whitened[:, given], copy=False)
        return result if names is None else like(X, dict(zip(names, result.T, strict=True)))

    @property
    def matrix(self) -> Floats:
        """W."""
        models = self._models
        with models.lock:
            size = len(models.dimensions)
            _, matrix = self._whiten(np.zeros((1, size)), models.in_order)
            return models.describe(lambda _: matrix[None, :size, :size])

    def _whiten(self, rows: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """The whitened rows, and W for the features that the last one has."""
        states = self._models.states
        whitened, matrix = np.empty((len(rows), len(columns))), np.empty((states.width, states.width))
        compiled_whiten()(
            states.models, states.setups, states.width, with_a_column(rows), columns, matrix, whitened
        )
        return whitened, matrix
