"""A streaming Mahalanobis outlier detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streammahal.detection import Detection, detect
    from streammahal.errors import InputError, ModelFileError, SettingsError, StreamMahalError
    from streammahal.estimators.classifier import NearestCentreClassifier
    from streammahal.estimators.detector import Detector
    from streammahal.estimators.distance import distance
    from streammahal.estimators.keyed import KeyedDetector
    from streammahal.estimators.verdicts import Cause, Verdict, Verdicts
    from streammahal.estimators.whitener import Whitener
    from streammahal.experiments.distance_plot import plot_distance_patterns
    from streammahal.experiments.evaluation import evaluate
    from streammahal.experiments.streams import Stream

# Loaded on first use, so that `streammahal --help` does not wait for numba.
_HOMES = {
    "Cause": "estimators.verdicts",
    "Detection": "detection",
    "Detector": "estimators.detector",
    "InputError": "errors",
    "KeyedDetector": "estimators.keyed",
    "ModelFileError": "errors",
    "NearestCentreClassifier": "estimators.classifier",
    "SettingsError": "errors",
    "Stream": "experiments.streams",
    "StreamMahalError": "errors",
    "Verdict": "estimators.verdicts",
    "Verdicts": "estimators.verdicts",
    "Whitener": "estimators.whitener",
    "detect": "detection",
    "distance": "estimators.distance",
    "evaluate": "experiments.evaluation",
    "plot_distance_patterns": "experiments.distance_plot",
}

__all__ = [
    "Cause",
    "Detection",
    "Detector",
    "InputError",
    "KeyedDetector",
    "ModelFileError",
    "NearestCentreClassifier",
    "SettingsError",
    "Stream",
    "StreamMahalError",
    "Verdict",
    "Verdicts",
    "Whitener",
    "detect",
    "distance",
    "evaluate",
    "plot_distance_patterns",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streammahal' has no attribute {name!r}")
    return getattr(import_module(f"streammahal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
