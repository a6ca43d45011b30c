"""Keys that move when partitions are added.

No worker knows the producers' partitioner. So for a day, each partition tells the others which keys are new
to it, by a command. `state repartition` later follows those commands, and carries the models over.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator

from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.batch import Batch
from streammahal.stream.commands import Moved
from streammahal.stream.pipeline import Pipeline

log = logging.getLogger(__name__)

WATCH_SECONDS = 86_400
# Together these keep a command within a broker's usual limit, however its keys are escaped.
_LONGEST_KEY, _KEYS_IN_A_COMMAND = 1000, 150


def is_watching(grown_at: float) -> bool:
    return time.time() < grown_at + WATCH_SECONDS


class Arrivals:
    """The keys that are new to one partition."""

    def __init__(self, pipeline: Pipeline, grown_at: float) -> None:
        self._known, self._grown_at = set(pipeline.reporting_keys()), grown_at
        self.untold: list[str] = []

    def note(self, batch: Batch) -> None:
        if batch.keys is not None and is_watching(self._grown_at):
            keys = batch.keys.unique(maintain_order=True).to_list()
            self.untold += [key for key in keys if key not in self._known and len(key) <= _LONGEST_KEY]
            self._known.update(keys)

    def commands(self, partition: int, ends: dict[int, int]) -> Iterator[Moved]:
        keys, self.untold = self.untold, []
        for start in range(0, len(keys), _KEYS_IN_A_COMMAND):
            yield Moved(tuple(keys[start : start + _KEYS_IN_A_COMMAND]), partition, ends)


def carry_models(pipelines: dict[int, Pipeline], homes: dict[str, int]) -> set[str]:
    """Copy each key's best model to its new partition, and give those keys.

    A key that still reports on another partition is left alone: that one is behind, or the key is split.
    """
    fleets, busy = _fleets(pipelines), set()
    for number, pipeline in pipelines.items():
        busy |= {key for key in pipeline.reporting_keys() if homes.get(key, number) != number}
    if busy:
        log.warning(
            f"{len(busy):,} keys, such as {min(busy)[:100]!r}, have not left their old partitions yet. "
            "Let the workers catch up, and run this again."
        )
    best: dict[str, tuple[int, int]] = {}
    for number, fleet in fleets.items():
        for key, rows in zip(fleet.keys, fleet.rows_by_key.tolist(), strict=True):
            if homes.get(key, number) != number and homes[key] in fleets and key not in busy:
                best[key] = max(best.get(key, (-1, -1)), (rows, number))
    routes = defaultdict(list)
    for key, (_, source) in best.items():
        routes[source, homes[key]].append(key)
    return {
        str(key)
        for (source, home), keys in routes.items()
        for key in fleets[home].take_models(fleets[source], keys)
    }


def reset_old_copies(pipelines: dict[int, Pipeline], homes: dict[str, int]) -> set[int]:
    """So that they are never carried over again. Gives the partitions that had any."""
    fleets = _fleets(pipelines)
    copies = [
        (number, key) for number in fleets for key in fleets[number].keys if homes.get(key, number) != number
    ]
    for number, key in copies:
        fleets[number].reset(key)
    return {number for number, _ in copies}


def _fleets(pipelines: dict[int, Pipeline]) -> dict[int, KeyedDetector]:
    return {number: each.model for number, each in pipelines.items() if isinstance(each.model, KeyedDetector)}
