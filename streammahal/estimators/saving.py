"""Models to and from the stored format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streammahal.core.model_state import ModelState, is_sound
from streammahal.core.stages.profiles import Profiles
from streammahal.errors import ModelFileError, StreamMahalError
from streammahal.estimators import format_1
from streammahal.estimators.named_models import FIELDS, NamedModels
from streammahal.estimators.rules import check
from streammahal.storage import PathLike, State, refusing_damage

STAGES = {name: stage.VERSION for name, stage in (ModelState.parts() | {"profiles": Profiles}).items()}


class Saveable(ABC):
    """An estimator that is stored as versioned data, never as a pickle."""

    KIND: str
    _models: NamedModels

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
        with self._models.lock:
            self.state().save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a model file. A damaged or newer one raises ModelFileError."""
        return cls.from_state(State.load(path), str(path))


def store(kind: str, models: NamedModels) -> State:
    meta = {
        "kind": kind,
        "stages": STAGES,
        "settings": _stored(models.settings),
        "overrides": [[pattern, _stored(changes)] for pattern, changes in models.overrides.items()],
        "features": to_json(models.features),
        "lanes": to_json(models.dimensions),
    }
    return State(meta, models.arrays())


def restore(state: State) -> NamedModels:
    is_format_1 = state.format == 1
    if not is_format_1 and state.meta["stages"] != STAGES:
        raise ValueError(
            "its stages are not this release's. If a newer release wrote it, upgrade streammahal"
        )
    settings = (format_1.LATER_SETTINGS if is_format_1 else {}) | _settings(state.meta["settings"])
    overrides = (
        {} if is_format_1 else {str(key): _settings(changes) for key, changes in state.meta["overrides"]}
    )
    features, dimensions = from_json(state.meta["features"]), from_json(state.meta["lanes"])
    if not (
        isinstance(features, tuple)
        and len(set(dimensions)) == len(dimensions)
        and set(dimensions) <= set(features)
    ):
        raise ValueError("its features do not fit each other")
    arrays = format_1.migrate(state.arrays, len(dimensions)) if is_format_1 else state.arrays
    # The kernel trusts what it reads, so nothing unsound may reach it.
    if not (_have_their_shapes(arrays, len(dimensions)) and is_sound(arrays, len(dimensions))):
        raise ValueError("its models do not fit its features")
    models = NamedModels(settings, features, dimensions, len(arrays["moments.rows"]), overrides)
    models.restore(arrays)
    if is_format_1:
        models.states.rebuild()
    return models


def _have_their_shapes(arrays: Mapping[str, Any], size: int) -> bool:
    count, owners = len(arrays["moments.rows"]), int(np.count_nonzero(arrays["learning.has_profiles"]))
    lengths = {"profiles": owners, "slots": np.count_nonzero(arrays["slots.known"])} if owners else {}
    return count > 0 and all(
        arrays[name].dtype == field.dtype
        and arrays[name].shape == (lengths.get(name.partition(".")[0], count), *field.shape_for(size))
        for name, field in (FIELDS if owners else ModelState.declared()).items()
    )


def _stored(settings: Mapping[str, Any]) -> dict[str, Any]:
    # Tables by feature go as pairs: JSON would turn the feature 0 into "0".
    return {
        name: {"by_feature": to_json(tuple(value.items()))} if isinstance(value, Mapping) else to_json(value)
        for name, value in settings.items()
    }


def _settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = {
        name: dict(from_json(value["by_feature"])) if isinstance(value, dict) else value
        for name, value in stored.items()
    }
    check(settings)
    return settings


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
