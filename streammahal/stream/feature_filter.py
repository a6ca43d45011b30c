"""Features that a stream's models go without: those dropped by --exclude, and late ones that do not fit."""

import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from streammahal.core.state_arrays import check_room
from streammahal.errors import InputError, SettingsError
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.batch import Batch
from streammahal.records.names import is_among
from streammahal.records.settings import RecordSettings
from streammahal.records.text import listed

log = logging.getLogger(__name__)

SPARE = 2
"""A feature joins only if the models would still fit with this many times the keys."""


class FeatureFilter:
    def __init__(self, without: list[str]) -> None:
        self.without = without
        self._admitted: set[str] = set()

    def choose(
        self, records: RecordSettings, features: Sequence[Hashable], *, is_shaped: bool
    ) -> list[Hashable]:
        """Take a run's settings, and give those of a model's features that they exclude."""
        self.without = [name for name in self.without if not is_among(name, records.features)]
        self._admitted = set()
        # Windows call a field `mean(field)`, and a reading with tags is `name{tags}`.
        fields = {name: re.sub(r"^mean\((.*)\)$|\{.*\}$", r"\1", str(name)) for name in features}
        if dropped := [name for name, field in fields.items() if is_among(field, records.exclude)]:
            if len(dropped) == len(features):
                raise SettingsError("--exclude leaves none of the model's features.")
            log.info(f"The stored models carry on without {listed(map(str, dropped))}.")
            self.without += map(str, dropped if is_shaped else ())  # the shaper goes on giving them
        return dropped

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
        """Check the room for each new feature as of its first value, so that batch cuts do not matter."""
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
