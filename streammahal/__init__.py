"""A streaming Mahalanobis outlier detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streammahal.errors import ModelFileError, SettingsError, StreamMahalError
    from streammahal.estimators.detector import Detector
    from streammahal.estimators.keyed import KeyedDetector
    from streammahal.estimators.verdicts import Cause, Verdict, Verdicts

# Loaded on first use, so that `streammahal --help` does not wait for numba.
_HOMES = {
    "Cause": "estimators.verdicts",
    "Detector": "estimators.detector",
    "KeyedDetector": "estimators.keyed",
    "ModelFileError": "errors",
    "SettingsError": "errors",
    "StreamMahalError": "errors",
    "Verdict": "estimators.verdicts",
    "Verdicts": "estimators.verdicts",
}

__all__ = [
    "Cause",
    "Detector",
    "KeyedDetector",
    "ModelFileError",
    "SettingsError",
    "StreamMahalError",
    "Verdict",
    "Verdicts",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streammahal' has no attribute {name!r}")
    return getattr(import_module(f"streammahal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
