"""Batches and frames as part of a stored state."""

import msgspec
import numpy as np
import polars as pl

from streammahal.records.batch import Batch, Raw, Reject
from streammahal.records.schema import Schema
from streammahal.storage import State

_NUMBERS, _TEXTS = ("times", "utc_offsets"), ("keys", "names", "tags")


def store_frame(state: State, name: str, frame: pl.DataFrame) -> None:
    """A frame of numbers and text, without nulls. Each distinct text is stored once."""
    for column in frame:
        label = f"{name}.{column.name}"
        if column.dtype == pl.String:
            texts = column.unique().sort()
            state.meta[label], column = texts.to_list(), texts.search_sorted(column).cast(pl.Int32)
        state.arrays[label] = column.to_numpy()


def stored_frame(state: State, name: str, schema: pl.Schema) -> pl.DataFrame:
    columns = {}
    for column, kind in schema.items():
        values = state.arrays[f"{name}.{column}"].ravel()
        if kind == pl.String:
            values = np.array(msgspec.convert(state.meta[f"{name}.{column}"], list[str]), object)[
                values
            ].tolist()
        columns[column] = values
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError(f"the columns of {name} differ in length")
    return pl.DataFrame(columns, schema)


def store_batch(state: State, batch: Batch, prefix: str = "", *, with_raw: bool = False) -> None:
    """A batch that is not shaped. `with_raw` keeps its rejects too, and what it takes to make more."""
    meta = {name: None if (texts := getattr(batch, name)) is None else texts.to_list() for name in _TEXTS}
    meta |= {"features": batch.features, "quiet": batch.quiet, "schema": msgspec.to_builtins(batch.schema)}
    meta["texts"] = None if batch.texts is None else batch.texts.to_dict(as_series=False)
    arrays = {name: array for name in _NUMBERS if (array := getattr(batch, name)) is not None}
    arrays |= {"values": batch.values, "steps": np.diff(batch.positions, prepend=0)}
    if with_raw:
        meta["rejects"] = msgspec.to_builtins(batch.rejects)
    if with_raw and batch.raw:
        data, *bounds = Raw.join([batch.raw])
        arrays |= {"raw": data, "bounds": np.array(bounds)}
    state.meta |= {prefix + name: value for name, value in meta.items()}
    state.arrays |= {prefix + name: array for name, array in arrays.items()}


def stored_batch(state: State, prefix: str = "") -> Batch | None:
    if f"{prefix}steps" not in state.arrays:
        return None
    meta, arrays = (
        {name.removeprefix(prefix): value for name, value in part.items() if name.startswith(prefix)}
        for part in (state.meta, state.arrays)
    )
    features = msgspec.convert(meta["features"], tuple[str, ...])
    positions = np.cumsum(arrays["steps"], dtype=np.int64)
    batch = Batch(features, arrays["values"].astype(float).reshape(len(positions), len(features)), positions)
    for name in arrays.keys() & _NUMBERS:
        setattr(batch, name, arrays[name].astype(float).reshape(len(positions)))
    for name in _TEXTS:
        if meta.get(name) is not None:
            setattr(batch, name, pl.Series(msgspec.convert(meta[name], list[str]), dtype=pl.String))
    if meta.get("texts"):
        texts = msgspec.convert(meta["texts"], dict[str, list[str]])
        batch.texts = pl.DataFrame(texts, dict.fromkeys(texts, pl.String))
    columns = (batch.keys, batch.names, batch.tags, batch.texts)
    if any(column is not None and len(column) != len(batch) for column in columns):
        raise ValueError("the columns of its records differ in length")
    if "raw" in arrays:
        batch.raw = Raw(arrays["raw"], *arrays["bounds"].reshape(2, len(positions)))
    batch.quiet = msgspec.convert(meta.get("quiet"), float | None)
    batch.schema = msgspec.convert(meta.get("schema"), Schema | None)
    batch.rejects = msgspec.convert(meta.get("rejects", []), list[Reject])
    return batch
