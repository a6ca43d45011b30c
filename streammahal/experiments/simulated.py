"""Seeded streams of correlated Gaussian readings, each with one kind of trouble."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streammahal.arrays import Floats, Ints
from streammahal.experiments.streams import Stream

ROWS = 4000
FEATURES = 6
CLEAN_START = 1000
EPISODE_ROWS = 40
EPISODE_EVERY = 400


def simulate(name: str, seed: int, rows: int | None = None) -> Stream:
    """Two hidden factors drive all the features, whose units span four orders of magnitude."""
    rng, rows = np.random.default_rng([seed, *name.encode()]), rows or ROWS
    angles = rng.uniform(0, 2 * np.pi, FEATURES)
    shared = rng.normal(size=(rows, 2)) @ [np.cos(angles), np.sin(angles)]
    values = 0.9**0.5 * shared + 0.1**0.5 * rng.normal(size=(rows, FEATURES))
    labels = np.zeros(rows)
    labels[TROUBLES[name](values, rng)] = 1
    values = (values + 10) * np.logspace(-1, 3, FEATURES)
    return Stream(name, tuple(f"x{index}" for index in range(FEATURES)), values, labels, seed=seed)


# Each changes standardized values in place, and returns the anomalous rows.


def _spikes(values: Floats, rng: Generator) -> Ints:
    rows = CLEAN_START + np.flatnonzero(rng.random(len(values[CLEAN_START:])) < 0.01)
    sizes = rng.uniform(2, 6, len(rows)) * rng.choice([-1, 1], len(rows))
    values[rows, rng.integers(FEATURES, size=len(rows))] += sizes
    return rows


def _level_shift(values: Floats, rng: Generator) -> Ints:
    episodes = _episodes(len(values), rng)
    for rows in episodes:
        values[rows, rng.integers(FEATURES)] += rng.uniform(1, 3) * rng.choice([-1, 1])
    return episodes.ravel()


def _drift(values: Floats, rng: Generator) -> Ints:
    """The drift is normal. The spikes on top of it are not."""
    values += np.outer(np.arange(len(values)) / 1000, rng.normal(size=FEATURES))
    return _spikes(values, rng)


def _broken_correlation(values: Floats, rng: Generator) -> Ints:
    episodes = _episodes(len(values), rng)
    for rows in episodes:
        values[rows, rng.integers(FEATURES)] = rng.normal(size=len(rows))
    return episodes.ravel()


def _contamination(values: Floats, rng: Generator) -> Ints:
    """A cluster of anomalies, there from the first row, which hides in a covariance that learns it."""
    rows = np.flatnonzero(rng.random(len(values)) < 0.05)
    values[rows] += 3 * rng.choice([-1, 1], FEATURES)
    return rows


def _episodes(rows: int, rng: Generator) -> Ints:
    """The rows of each episode."""
    starts = np.arange(CLEAN_START, rows - EPISODE_EVERY + 1, EPISODE_EVERY)
    starts += rng.integers(EPISODE_EVERY - 2 * EPISODE_ROWS, size=len(starts))
    return starts[:, None] + np.arange(EPISODE_ROWS)


TROUBLES: dict[str, Callable[[Floats, Generator], Ints]] = {
    "spikes": _spikes,
    "level-shift": _level_shift,
    "drift": _drift,
    "broken-correlation": _broken_correlation,
    "contamination": _contamination,
}
