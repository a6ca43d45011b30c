"""All that one ordered stream (a file, a pipe or a partition) has learned, and its step."""

from dataclasses import dataclass
from typing import Any

import msgspec

from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch
from streammahal.storage import State
from streammahal.stream.settings import ModelSettings


@dataclass(slots=True)
class Outcome:
    """What one batch gave. `model` is the live model, valid on the loop's thread only."""

    batch: Batch
    verdicts: Verdicts
    model: Detector | KeyedDetector


class Pipeline:
    """The same batches give the same outcomes, however they are cut and wherever state was stored."""

    def __init__(self, model: Detector | KeyedDetector) -> None:
        self.model = model

    @classmethod
    def start(cls, settings: ModelSettings, *, keyed: bool, baseline: Detector | None = None) -> "Pipeline":
        """A new stream. With `baseline`, each of its models starts as a copy of that one."""
        given = _detector_settings(settings)
        if baseline is not None:
            detector = baseline.with_settings(**given)
        else:
            detector = Detector.textbook(**given) if settings.textbook else Detector(**given)
        if not keyed:
            return cls(detector)
        return cls(KeyedDetector(detector, **({"max_keys": settings.max_keys} if settings.max_keys else {})))

    def adopt(self, settings: ModelSettings) -> None:
        """Carry on under changed settings, or raise SettingsError where that is not valid."""
        given = _detector_settings(settings)
        if isinstance(self.model, KeyedDetector) and settings.max_keys:
            given["max_keys"] = settings.max_keys
        self.model = self.model.with_settings(**given)

    def step(self, batch: Batch) -> Outcome:
        if isinstance(self.model, KeyedDetector):
            keys = [] if batch.keys is None else batch.keys
            verdicts = self.model.process(batch.values, keys, features=batch.features)
        else:
            verdicts = self.model.process(batch.values, features=batch.features)
        return Outcome(batch, verdicts, self.model)

    def state(self) -> State:
        """A model file with more in it, so `Detector.load` opens it too."""
        return self.model.state()

    @classmethod
    def from_state(cls, state: State, name: str = "stored state") -> "Pipeline":
        kind = KeyedDetector if state.meta.get("kind") == "KeyedDetector" else Detector
        return cls(kind.from_state(state, name))


def _detector_settings(settings: ModelSettings) -> dict[str, Any]:
    given = {name: value for name, value in msgspec.structs.asdict(settings).items() if value is not None}
    given.pop("max_keys", None)
    return (Detector.TEXTBOOK if given.pop("textbook", False) else {}) | given
