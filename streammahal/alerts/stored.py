"""A tracker's tables in a stored state, and episodes from what earlier releases kept or published."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streammahal.alerts import kinds
from streammahal.alerts.episodes import EPISODE, LEVEL, NONE, REASONS, Table
from streammahal.alerts.incident import Incident, seconds_of
from streammahal.storage import State

_CRITICAL_PEAK_OF_FORMAT_1 = 10
_SHARE_THAT_COVERS = 0.1
_KEPT_FROM_FORMAT_1 = (
    *("slot", "count", "first_row", "opening_row", "start", "end", "peak_at", "start_time", "end_time"),
    *("peak", "fingerprint", "observed", "expected", "share", "feature", "ending", "is_incident"),
    "was_relearned",
)


def write(state: State, label: str, table: Table) -> None:
    for name in table.dtype.names or ():
        if name != "next":  # a link, which is made anew
            state.arrays[f"incidents.{label}.{name}"] = table[name].copy()


def read(state: State, label: str, dtype: np.dtype, names: Sequence[str] = ()) -> Table:
    """The fields with these names, by default all."""
    names = names or [name for name in dtype.names or () if name != "next"]
    table = np.zeros(len(state.arrays[f"incidents.{label}.{names[0]}"]), dtype)
    for name in names:
        table[name] = state.arrays[f"incidents.{label}.{name}"].reshape(table[name].shape)
    return table


def read_format_1(state: State) -> Table:
    """The episodes of a format 1 state, which had at most one for each key."""
    episodes = read(state, "episode", EPISODE, _KEPT_FROM_FORMAT_1)
    calm_needed = state.arrays["incidents.pulse.calm_needed"]
    episodes["resolve_after"] = calm_needed[calm_needed != 0]
    episodes["reason"] = episodes["peak_reason"] = LEVEL
    # Receivers know the severity that it opened with, and no other.
    was_critical = state.arrays["incidents.episode.opening_peak"] >= _CRITICAL_PEAK_OF_FORMAT_1
    episodes["opened_critical"] = episodes["is_critical"] = was_critical
    return _carried_over(episodes, int(state.arrays["incidents.clock.rows"][0]))


def from_records(
    incidents: Sequence[Incident],
    slots: Sequence[int],
    features: Sequence[str],
    rows: int,
    resolve_after: int,
) -> Table:
    """The episodes of open incidents that are known only as they were published."""
    episodes = np.zeros(len(incidents), EPISODE)
    episodes["slot"], episodes["is_incident"], episodes["resolve_after"] = slots, True, resolve_after
    episodes["first_row"] = episodes["opening_row"] = rows - 1
    episodes["feature"] = NONE
    for episode, incident in zip(episodes, incidents, strict=True):
        episode["id"] = int.from_bytes(bytes.fromhex(incident.id), signed=True)
        for name in ("start", "end", "count", "peak", "peak_at", "rarity"):
            episode[name] = getattr(incident, name)
        episode["start_time"], episode["end_time"] = map(seconds_of, (incident.start_time, incident.end_time))
        episode["reason"] = episode["peak_reason"] = REASONS.index(incident.reason, LEVEL)
        episode["opened_critical"] = incident.first_severity == "critical"
        episode["is_critical"] = episode["opened_critical"] or incident.status == "escalated"
        for rank, cause in enumerate(each for each in incident.causes if each.feature in features):
            episode["feature"][rank] = features.index(cause.feature)
            for name in ("observed", "expected", "share"):
                episode[name][rank] = getattr(cause, name)
    return _carried_over(episodes, rows)


def _carried_over(episodes: Table, rows: int) -> Table:
    """Complete migrated episodes. Their causes give their kinds, and their next flags may add more."""
    episodes["last_row"] = rows - 1
    episodes["end_time"] = np.where(
        episodes["end_time"] < episodes["start_time"], episodes["start_time"], episodes["end_time"]
    )
    episodes["end"] = np.maximum(episodes["end"], episodes["start"])
    for episode in episodes:
        causes = zip(*(episode[name].tolist() for name in ("feature", "observed", "expected")), strict=True)
        for rank, cause in enumerate(causes):
            if cause[0] >= 0 and (rank == 0 or episode["share"][rank] >= _SHARE_THAT_COVERS):
                _in_python(kinds.add)(episode["kinds"], _in_python(kinds.kind_of)(*cause))
    return episodes


def _in_python(compiled_step: Any) -> Any:
    return compiled_step.py_func
