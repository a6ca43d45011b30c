"""Public labelled streams, from a folder that has a folder for each suite.

A suite holds SKAB's CSV files, or .npz files with X (rows in order), y (1 for anomalous), start (the first
row that counts) and optionally cause (rows by features, 1 for a labelled cause).
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

SKAB_START = 400


class Labelled(NamedTuple):
    values: np.ndarray
    anomalous: np.ndarray
    start: int
    causes: np.ndarray | None = None


def suites(data: Path) -> list[Path]:
    return sorted(path for path in data.iterdir() if path.is_dir())


def streams(suite: Path) -> Iterator[Labelled]:
    for path in sorted(suite.glob("*.npz")):
        stream = np.load(path)
        yield Labelled(stream["X"].astype(float), stream["y"] == 1, int(stream["start"]), stream.get("cause"))
    for path in sorted(suite.glob("*.csv")):
        table = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 10))
        yield Labelled(table[:, :8].copy(), table[:, 8] == 1, SKAB_START)
