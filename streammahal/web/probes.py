"""What only a source or a notifier knows about a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from streammahal.records.batch import Partition


@dataclass(frozen=True, kw_only=True)
class Probes:
    """Each is called from the server's threads too, so it must answer from memory."""

    lag: Callable[[], Mapping[Partition, int]] | None = None
    """Records not yet scored, for exactly the partitions that this process owns."""
    problem: Callable[[], str | None] = lambda: None
    """Why the run is unhealthy, if it is."""
    tombstones: Callable[[], int] = lambda: 0
    failed_deliveries: Callable[[], int] = lambda: 0
    pending_deliveries: Callable[[], int] = lambda: 0
