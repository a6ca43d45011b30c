"""What a saved model has learned, as plain data."""

from typing import Any

import msgspec
import numpy as np

from streammahal.alerts.incident import Incident
from streammahal.errors import SettingsError, did_you_mean
from streammahal.estimators.detector import Detector
from streammahal.estimators.keyed import KeyedDetector
from streammahal.stream.pipeline import Pipeline

LISTED = 20
_CORRELATIONS = 10
_WEAKEST_CORRELATION = 0.3


class Feature(msgspec.Struct):
    name: str
    mean: float
    std: float
    std_given_others: float
    """How closely the other features predict this one. NaN while it is constant or warming up."""


class Correlation(msgspec.Struct):
    features: tuple[str, str]
    correlation: float


class Key(msgspec.Struct):
    key: str
    rows: int
    warmup_progress: float


class Summary(msgspec.Struct, tag_field="kind"):
    rows: int
    settings: dict[str, Any]
    open_incidents: list[Incident]


class ModelSummary(Summary, tag="Detector"):
    warmup_progress: float
    threshold_sq: float | None
    features: list[Feature]
    correlations: list[Correlation]
    covariance: list[list[float]]


class FleetSummary(Summary, tag="KeyedDetector"):
    features: list[str]
    key_count: int
    warm_count: int
    evictions: int
    first_keys: list[Key]


def summarise(pipeline: Pipeline, key: str | None = None) -> ModelSummary | FleetSummary:
    model, incidents = pipeline.model, pipeline.open_incidents()
    if not isinstance(model, KeyedDetector):
        if key is not None:
            raise SettingsError("--key: this file holds one model, not one a key.")
        return _of_model(model, list(incidents))
    keys = {str(each): each for each in model.keys}  # keys saved from Python may be numbers
    if key is None:
        first = {name: model[keys[name]] for name in sorted(keys)[:LISTED]}
        return FleetSummary(
            rows=int(model.rows_by_key.sum()),
            settings=model.settings,
            open_incidents=list(incidents),
            features=[str(name) for name in model.features],
            key_count=len(model),
            warm_count=model.warm_count,
            evictions=model.evictions,
            first_keys=[Key(name, each.rows, each.warmup_progress) for name, each in first.items()],
        )
    if key not in keys:
        raise SettingsError(f"--key: no model for {key!r}.{did_you_mean(key, keys)}")
    return _of_model(model[keys[key]], [incident for incident in incidents if incident.key == key])


def _of_model(model: Detector, incidents: list[Incident]) -> ModelSummary:
    names, covariance = [str(name) for name in model.features], model.covariance
    spread, precision = np.sqrt(covariance.diagonal()), model.precision.diagonal()
    given_others = np.where(precision > 0, precision, np.nan) ** -0.5
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.nan_to_num(np.triu(covariance / spread / spread[:, None], 1), posinf=0, neginf=0)
    strongest = np.argsort(-np.abs(correlation), axis=None)[:_CORRELATIONS]
    pairs = [divmod(int(cell), len(names)) for cell in strongest]
    return ModelSummary(
        rows=model.rows,
        settings=model.settings,
        open_incidents=incidents,
        warmup_progress=model.warmup_progress,
        threshold_sq=model.threshold_sq if model.is_warm else None,
        features=list(map(Feature, names, model.mean.tolist(), spread.tolist(), given_others.tolist())),
        correlations=[
            Correlation((names[first], names[second]), float(correlation[first, second]))
            for first, second in pairs
            if abs(correlation[first, second]) >= _WEAKEST_CORRELATION
        ],
        covariance=covariance.tolist(),
    )
