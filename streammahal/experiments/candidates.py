"""The detectors to compare: from names, tables with grids, or ready-made objects."""

import copy
import inspect
import json
import math
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import msgspec

from streammahal import defaults
from streammahal.alerts.settings import IncidentSettings
from streammahal.errors import SettingsError, did_you_mean
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.rules import check
from streammahal.stream.settings import KeySettings

DEFAULTS = ("streammahal", "textbook", "HalfSpaceTrees", "LODA")
MAX_GRID = 10_000
PEER_WARMUP = 100  # LODA has none of its own, and would rank its first rows as the strangest of all

_INCIDENT_SETTINGS = IncidentSettings.__struct_fields__
# HalfSpaceTrees expects features between 0 and 1; the others mix features, so their units must agree.
_SCALERS = {"HalfSpaceTrees": "MinMaxScaler"} | dict.fromkeys(
    ("LODA", "OneClassSVM", "LocalOutlierFactor"), "StandardScaler"
)


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Any
    """A class, or an object to copy."""
    parameters: dict[str, Any]
    scaler: type | None
    alpha: float
    warmup: int
    """With `alpha`, what turns a peer's scores into flags. Ours have both built in."""
    rules: IncidentSettings
    """What turns our flags into pages. A peer has no pages."""
    keys: KeySettings
    """Settings by key and mutes, which only ours follow."""

    @property
    def is_ours(self) -> bool:
        return self.model is Detector or isinstance(self.model, Detector)

    @property
    def takes_seed(self) -> bool:
        return inspect.isclass(self.model) and "seed" in _parameters(self.model) - self.parameters.keys()

    def build(self, seed: int | None, *, keyed: bool = False) -> Any:
        """A model that has seen nothing of the stream. Only ours can be `keyed`."""
        parameters: dict[str, Any] = self.parameters | ({"seed": seed} if self.takes_seed else {})
        limit = {"max_keys": parameters.pop("max_keys")} if self.is_ours and "max_keys" in parameters else {}
        if not inspect.isclass(self.model):
            model = copy.deepcopy(self.model)
        elif self.is_ours and parameters.pop("textbook", False):
            model = Detector.textbook(**parameters)
        else:
            model = self.model(**parameters)
        if self.scaler:
            return self.scaler() | model
        return KeyedDetector(model, **limit) if keyed else model


def candidates(entry: Any, settings: Mapping[str, Any], keys: KeySettings) -> Iterator[Candidate]:
    """One for each point of the entry's grid. Ours start from `settings`; peers take its alpha and warmup."""
    is_table = isinstance(entry, Mapping)
    table = {_key(key): value for key, value in entry.items()} if is_table else {"model": entry}
    model = table.pop("model", "streammahal")
    short = model if isinstance(model, str) else getattr(model, "__name__", None) or str(model)
    name = str(table.pop("name", "") or short.rpartition(".")[2])
    grid = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    if not 0 < math.prod(map(len, grid.values())) <= MAX_GRID:
        raise SettingsError(f"Detector {name!r}: a grid must have from 1 to {MAX_GRID:,} points.")
    for values in product(*grid.values()):
        point = {key: _as_meant(key, value) for key, value in zip(grid, values, strict=True)}
        varied = [f"{key}={value}" for key, value in point.items() if len(grid[key]) > 1]
        try:
            candidate = _candidate(" ".join([name, *varied]), model, point, settings, keys)
            candidate.build(seed=0, keyed=candidate.is_ours)
        except Exception as error:  # any class may be named, and may raise anything
            raise SettingsError(f"Detector {name!r}: {error}") from error
        yield candidate


def _candidate(
    name: str, model: Any, point: dict[str, Any], settings: Mapping[str, Any], keys: KeySettings
) -> Candidate:
    if isinstance(model, str):
        if model.strip().lower() == "textbook":
            point = {"textbook": True} | point
        is_ours = model.strip().lower() in ("streammahal", "textbook")
        model = Detector if is_ours else _find(model, "river.anomaly", "score_one")
    if not hasattr(model, "score_one") or not hasattr(model, "learn_one"):
        raise SettingsError("a detector needs the methods score_one and learn_one.")
    known = {_key(name): name for name in _parameters(model)} if inspect.isclass(model) else {}
    is_peer = model is not Detector and not isinstance(model, Detector)
    cut = {"alpha": defaults.ALPHA, "warmup": PEER_WARMUP}
    scaler = None
    if model is Detector:
        point, known = {**settings, **point}, known | {name: name for name in ("textbook", "max_keys")}
    rules = {name: settings[name] for name in _INCIDENT_SETTINGS if name in settings}
    if not is_peer:
        rules |= {name: point.pop(name) for name in _INCIDENT_SETTINGS if name in point}
    else:
        for key, default in cut.items():
            shared = settings.get(key, default)
            cut[key] = shared if key in known else point.pop(key, shared)
        check(cut)
        if path := point.pop("scaler", _SCALERS.get(getattr(model, "__name__", ""))):
            scaler = _find(str(path), "river.preprocessing", "transform_one")
    for key in point.keys() - known:
        names = [*known, "model", "name", *(["scaler"] if is_peer else _INCIDENT_SETTINGS)]
        raise SettingsError(f"no setting {key!r}.{did_you_mean(key, names)}")
    parameters = {known[key]: value for key, value in point.items()}
    paging = msgspec.convert(rules, IncidentSettings, strict=False)
    return Candidate(name, model, parameters, scaler, cut["alpha"], int(cut["warmup"] or 0), paging, keys)


def _find(path: str, home: str, method: str) -> type:
    """The class at an import path, or of that name in `home`. Nothing without `method` is ever called."""
    path = path.strip()
    try:
        found = pkgutil.resolve_name(path if "." in path or ":" in path else f"{home}.{path}")
    except (ImportError, AttributeError, ValueError) as error:
        names = [*pkgutil.resolve_name(home).__all__, "streammahal", "textbook"]
        raise SettingsError(f"{error}.{did_you_mean(path.rpartition('.')[2], names)}") from None
    if not inspect.isclass(found) or not hasattr(found, method):
        raise SettingsError(f"{path!r} is not a class with a method {method}.")
    return found


def _parameters(model: type) -> set[str]:
    return set(inspect.signature(model).parameters)


def _key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _as_meant(key: str, value: Any) -> Any:
    """Numbers and switches may be in quotes, and so may "null", which TOML lacks."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return json.loads(value.lower())
    return value.strip().lower() if key == "metric" else value
