"""Models to and from the stored format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streammahal.core.state import is_sound
from streammahal.core.warmup import needs_first_rows
from streammahal.errors import ModelFileError, StreamMahalError
from streammahal.estimators.models import Models
from streammahal.estimators.rules import check
from streammahal.storage import PathLike, State, refusing_damage


class Saveable(ABC):
    """An estimator that is stored as versioned data, never as a pickle."""

    KIND: str

    @abstractmethod
    def state(self) -> State:
        """All that is needed to carry on. Its arrays share the estimator's memory until it next learns."""

    @classmethod
    @abstractmethod
    def _restore(cls, state: State) -> Self: ...

    @classmethod
    def from_state(cls, state: State, name: str = "stored state") -> Self:
        kind = state.meta.get("kind")
        if kind != cls.KIND:
            raise ModelFileError(f"{name} holds a {kind}, not a {cls.KIND}.")
        with refusing_damage(name):
            return cls._restore(state)

    def save(self, path: PathLike) -> None:
        """Write a model file. A crash leaves either the old file or the new one."""
        self.state().save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a model file. A damaged or newer one raises ModelFileError."""
        return cls.from_state(State.load(path), str(path))


def store(kind: str, models: Models) -> State:
    # Tables by feature go as pairs: JSON would turn the feature 0 into "0".
    settings = {
        name: {"by_feature": to_json(tuple(value.items()))} if isinstance(value, Mapping) else to_json(value)
        for name, value in models.settings.items()
    }
    names = {"features": to_json(models.features), "lanes": to_json(models.lanes)}
    arrays = models.bank.arrays()
    # Empty once a model is past its first rows, and as large as all the rest.
    arrays["first_rows"] = arrays["first_rows"][needs_first_rows(arrays)]
    arrays = {f"model.{name}": array for name, array in arrays.items()}
    return State({"kind": kind, "settings": settings, **names}, arrays)


def restore(state: State) -> Models:
    settings = {
        name: dict(from_json(value["by_feature"])) if isinstance(value, dict) else value
        for name, value in state.meta["settings"].items()
    }
    check(settings)
    arrays = {name[6:]: array for name, array in state.arrays.items() if name.startswith("model.")}
    features, lanes = from_json(state.meta["features"]), from_json(state.meta["lanes"])
    # The kernel trusts what it reads, so nothing unsound may reach it.
    if not is_sound(arrays, len(lanes)):
        raise ValueError("its models do not fit its features")
    if not (isinstance(features, tuple) and len(set(lanes)) == len(lanes) and set(lanes) <= set(features)):
        raise ValueError("its features do not fit each other")
    models = Models(settings, features, lanes, len(arrays["rows"]))
    first_rows = arrays.pop("first_rows")
    models.bank.restore(arrays)
    models.bank.restore({"first_rows": first_rows}, needs_first_rows(arrays))
    return models


def to_json(value: Any) -> Any:
    """A name, key or setting as JSON data from which `from_json` gives an equal one back."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return [each if type(each) is str else to_json(each) for each in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise StreamMahalError(f"Cannot save {value!r}: names and keys must be text, numbers or tuples of them.")


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(each if type(each) is str else from_json(each) for each in value)
    return value
