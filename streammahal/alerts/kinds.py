"""A kind of fault is a feature and a direction. A set of kinds is an array of bits."""

from typing import Any

import numpy as np

from streammahal.alerts.flags import Flags
from streammahal.arrays import Bytes
from streammahal.compiling.jit import step

KIND_BYTES = 64
"""Two bits a feature, so 256 features have their own. Further ones share bits with them."""


@step
def kind_of(feature: int, observed: float, expected: float) -> int:
    """`kind ^ 1` is the same feature in the other direction."""
    return (2 * feature + int(observed > expected)) % (8 * KIND_BYTES)


@step
def kind_in(flags: Flags, flag: int, feature: int) -> int:
    return kind_of(feature, flags.observed[flag, feature], flags.expected[flag, feature])


@step
def has(kinds: Bytes, kind: int) -> bool:
    return bool(kinds[kind // 8] & 1 << kind % 8)


@step
def count(kinds: Bytes) -> int:
    total = 0
    for kind in range(8 * KIND_BYTES):
        total += has(kinds, kind)
    return total


@step
def add(kinds: Any, kind: int) -> None:
    kinds[kind // 8] |= 1 << kind % 8


@step
def leading_feature(flags: Flags, flag: int) -> int:
    leader, largest = 0, -np.inf
    for feature in range(flags.share.shape[1]):
        if flags.share[flag, feature] > largest:
            leader, largest = feature, flags.share[flag, feature]
    return leader


@step
def shares_of(kinds: Bytes, flags: Flags, flag: int) -> tuple[float, float]:
    """The total share that these kinds have in a flag, and the largest of their squared distances."""
    total = largest = 0.0
    for feature in range(flags.share.shape[1]):
        share = flags.share[flag, feature]
        if share > 0 and has(kinds, kind_in(flags, flag, feature)):
            total, largest = total + share, max(largest, flags.own_distance_sq[flag, feature])
    return total, largest


def of_features(sets: Bytes, features: list[int]) -> Bytes:
    """Renumber sets of kinds, a row each, after all other features have been dropped."""
    old = np.unpackbits(sets, axis=1, bitorder="little").reshape(len(sets), 4 * KIND_BYTES, 2)
    new = np.zeros_like(old)
    for place, feature in enumerate(features):
        new[:, place % (4 * KIND_BYTES)] |= old[:, feature % (4 * KIND_BYTES)]
    return np.packbits(new.reshape(len(sets), 8 * KIND_BYTES), axis=1, bitorder="little")
