"""Features that a stream's models go without: those dropped by --exclude, and late ones that do not fit."""

import logging
from dataclasses import replace

import numpy as np

from streammahal.core.bank import check_room
from streammahal.errors import InputError
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.batch import Batch
from streammahal.records.text import listed

log = logging.getLogger(__name__)

SPARE = 2
"""A feature joins only if the models would still fit with so many times the keys."""


class FeatureFilter:
    def __init__(self, without: list[str]) -> None:
        self.without = without
        self._admitted: set[str] = set()

    def apply(self, batch: Batch, model: Detector | KeyedDetector) -> Batch:
        if isinstance(model, KeyedDetector) and not self._admitted.issuperset(map(str, batch.features)):
            self._admit(batch, model)
        if not self.without:
            return batch
        without = set(self.without)
        kept = [place for place, name in enumerate(batch.features) if name not in without]
        features = tuple(batch.features[place] for place in kept)
        return replace(batch, features=features, values=batch.values.take(kept, axis=1))

    def _admit(self, batch: Batch, model: KeyedDetector) -> None:
        """Each is judged as of its first value, so that it does not matter where batches are cut."""
        learned = set(model.process(np.empty((0, 0)), (), learn=False, features=()).features)
        self._admitted = {*map(str, learned), *self.without}
        arrivals: dict[int, list[str]] = {}
        for name, values in zip(batch.features, batch.values.T, strict=True):
            if str(name) not in self._admitted and not (is_missing := np.isnan(values)).all():
                arrivals.setdefault(int(is_missing.argmin()), []).append(name)
        width = len(learned)
        for row, names in sorted(arrivals.items()):
            seen = () if batch.keys is None else batch.keys[: row + 1].unique()
            keys = min(len(model) + sum(key not in model for key in seen), model.max_keys)
            try:
                check_room(SPARE * keys, width + len(names))
                width += len(names)
            except InputError:
                self.without += names
                log.warning(
                    f"Left out, as the models of {keys:,} keys have no room for them: {listed(names)}. "
                    "Choose with --features, or lower --max-keys."
                )
