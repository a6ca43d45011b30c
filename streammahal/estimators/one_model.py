"""What the estimators that hold a single model share."""

from streammahal.arrays import Floats
from streammahal.core import summary
from streammahal.core.row import LEARN
from streammahal.estimators.named_models import NamedModels
from streammahal.estimators.tables import Names, Record


class OneModel:
    _models: NamedModels

    def learn_one(self, x: Record) -> None:
        models = self._models
        with models.lock:
            models.take(x, learn=True)
            models.run_one(LEARN)

    @property
    def features(self) -> Names:
        """Names, in the order of `mean` and of the matrices."""
        return self._models.features

    @property
    def mean(self) -> Floats:
        return self._models.describe(summary.mean)

    @property
    def covariance(self) -> Floats:
        return self._models.describe(summary.covariance)
