"""The flagged rows of a batch, each with the settings of its key, as columns for the compiled walk."""

import logging
from functools import cache
from typing import NamedTuple

import numpy as np

from streammahal.alerts.rules import Rules
from streammahal.alerts.settings import DEFAULT_RARITY
from streammahal.arrays import Bools, Bytes, Floats, Ints
from streammahal.estimators.keys import distinct
from streammahal.estimators.verdicts import Verdicts
from streammahal.records.batch import Batch

log = logging.getLogger(__name__)


class Flags(NamedTuple):
    rows: Ints
    reason: Bytes
    rarity: Floats
    distance_sq: Floats
    threshold_sq: Floats
    rarer_than: Floats
    """In records."""
    resolve_after: Ints
    is_muted: Bools
    observed: Floats
    expected: Floats
    share: Floats
    own_distance_sq: Floats
    own_rarity: Floats


_INTS, _FLOATS, _TABLE = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0))
_NO_FLAGS = Flags(_INTS, np.zeros(0, np.uint8), *(_FLOATS,) * 4, _INTS, np.zeros(0, np.bool_), *(_TABLE,) * 5)


def flags_of(batch: Batch, verdicts: Verdicts, rules: Rules, muted: Bools | None, spacing: Floats) -> Flags:
    """`spacing` has for each row the usual seconds between its key's records, or 0 if that is unknown."""
    rows = verdicts.flagged
    if not len(rows):
        return _NO_FLAGS
    flagged = verdicts.take(rows)
    return Flags(
        rows,
        flagged.reason_codes,
        flagged.rarity,
        flagged.distance_sq,
        flagged.threshold_sq,
        *_settings(batch, rows, rules, spacing[rows]),
        np.zeros(len(rows), np.bool_) if muted is None else muted[rows],
        *map(np.array, (flagged.observed, flagged.expected, flagged.share)),
        *map(np.array, (flagged.own_distance_sq, flagged.own_rarity)),
    )


def _settings(batch: Batch, rows: Ints, rules: Rules, spacing: Floats) -> tuple[Floats, Ints]:
    """For each of these rows, `rarer_than` in records and `resolve_after`."""
    codes, settings = np.zeros(len(rows), np.int64), [rules.common]
    if rules.overrides and batch.keys is not None:
        codes, keys = distinct(batch.keys.gather(rows))
        settings = [rules.of(str(key)) for key in keys]
    by_key = np.array(
        [(each.rare_records, each.rare_seconds, each.resolve_after) for each in settings], float
    )
    records, seconds, resolve_after = by_key[codes].T
    if batch.times is None and seconds.any():
        _say_there_are_no_times()
    rarer_than = np.divide(seconds, spacing, out=records.copy(), where=(seconds > 0) & (spacing > 0))
    return rarer_than, resolve_after.astype(np.int64)


@cache
def _say_there_are_no_times() -> None:
    log.warning(
        "rarer_than is a duration, but the records have no times, so %d records stand in for it. "
        "Name their column with --time, or give a number of records.",
        DEFAULT_RARITY,
    )
