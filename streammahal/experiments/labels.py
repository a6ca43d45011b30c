"""Labels as people spell them."""

import logging
import math
from collections.abc import Collection

import polars as pl

from streammahal.arrays import Floats
from streammahal.errors import InputError
from streammahal.records.numbers import parse_number
from streammahal.records.text import listed

log = logging.getLogger(__name__)

NORMAL = {0, "false", "f", "no", "n", "normal", "nominal", "inlier", "benign", "ok", "good"}
ANOMALOUS = {1, "true", "t", "yes", "y", "x", "anomaly", "anomalous", "abnormal", "outlier", "attack"}
ANOMALOUS |= {"fault", "faulty", "failure", "fraud", "bad"}


def read_labels(texts: pl.Series, normal: Collection[object], name: str) -> Floats:
    """1 for an anomaly, 0 for a normal row, NaN for a row with no label."""
    texts = texts.fill_null("")
    spellings = texts.unique(maintain_order=True).to_list()
    meanings = {text: _meaning(text) for text in spellings}
    named = {_meaning(str(label)) for label in normal}
    found = set(meanings.values()) - {None}
    if not found:
        raise InputError(f"{name}: the label column is empty.")
    shown = listed((repr(text) for text in spellings if meanings[text] is not None), most=8)
    if named and named.isdisjoint(meanings.values()):
        raise InputError(f"{name}: no label is one that --normal names. The labels are {shown}.")
    if not named and not found <= NORMAL | ANOMALOUS:
        raise InputError(f"{name}: the labels are {shown}. Say with --normal which of them mean normal.")
    # Where only the anomalies are marked, the rest is normal.
    normals = named or (NORMAL if found & NORMAL else {None})
    if not named and None in normals and None in meanings.values():
        log.info(f"{name}: only anomalies are labelled, so rows with no label count as normal.")
    labels = {
        text: 0.0 if meaning in normals else math.nan if meaning is None else 1.0
        for text, meaning in meanings.items()
    }
    return texts.replace_strict(labels, return_dtype=pl.Float64).to_numpy()


def _meaning(text: str) -> str | float | None:
    """One value for all spellings of a label: 1, 1.0 and 1,00, or Yes and YES. None if it is missing."""
    number = parse_number(text.replace(",", "."))
    if number is None:
        return text.strip().casefold()
    return None if math.isnan(number) else number
