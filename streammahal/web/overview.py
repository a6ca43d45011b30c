"""The run at a glance, as the page's data: its totals, and the incidents and keys to list."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from streammahal.alerts.episodes import REASONS
from streammahal.alerts.events import Incidents
from streammahal.alerts.incident import seconds_of
from streammahal.estimators.keyed import KeyedDetector
from streammahal.records.text import printable
from streammahal.web.history import History
from streammahal.web.incident_log import are_unresolved, strengths
from streammahal.web.incident_plots import Span
from streammahal.web.monitor import Monitor

_LONGEST_SHOWN = 300
_INCIDENT_COLUMNS = {
    "part": pl.Int64,
    "index": pl.Int64,
    "name": pl.String,
    "is_unresolved": pl.Boolean,
    "is_silence": pl.Boolean,
    "opened_earlier": pl.Boolean,
    "strength": pl.Float64,
    "time": pl.Float64,
}


class Held(NamedTuple):
    """An incident that the monitor holds."""

    history: History
    incidents: Incidents
    at: int

    @property
    def span(self) -> Span:
        return Span.of(self.incidents, self.at)


class IncidentTable:
    """Every incident that is held, of all streams. Make it, and use it, under the monitor's lock."""

    def __init__(self, monitor: Monitor) -> None:
        histories = monitor.histories.values()
        self.parts = [
            (each, part) for each in histories for part in (each.incidents.ended, each.incidents.open)
        ]
        frames = [self._frame(number) for number, (_, part) in enumerate(self.parts) if len(part)]
        self.frame = pl.concat([pl.DataFrame(schema=_INCIDENT_COLUMNS), *frames])

    def _frame(self, number: int) -> pl.DataFrame:
        history, part = self.parts[number]
        # The silence of a whole stream with keys is no key's.
        nameless = None if isinstance(history.model, KeyedDetector) else history.name
        names = [nameless if key is None else key for key in part.keys.tolist()]
        flags = are_unresolved(part), part.are_silences, history.is_earlier(part.episodes["opening_row"])
        columns = np.full(len(part), number), np.arange(len(part)), names, *flags, strengths(part)
        times = np.nan_to_num(part.end_times)
        return pl.DataFrame(dict(zip(_INCIDENT_COLUMNS, (*columns, times), strict=True)), _INCIDENT_COLUMNS)

    def held(self, rows: pl.DataFrame) -> list[Held]:
        return [
            Held._make((*self.parts[part], index)) for part, index in rows.select("part", "index").iter_rows()
        ]


def foremost(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Of an IncidentTable's rows: the strongest unresolved ones, then the strongest and the latest others."""
    ranked = rows.sort("strength", descending=True, maintain_order=True)
    ended = ranked.filter(~pl.col("is_unresolved"))
    latest = ended[most // 2 :].sort("time", "index").tail(most - most // 2)
    return pl.concat([ranked.filter("is_unresolved").head(most), ended.head(most // 2), latest])


def shown(name: str) -> str:
    """A very long name loses its middle, since names mostly differ at one end."""
    half = _LONGEST_SHOWN // 2
    return printable(name if len(name) <= _LONGEST_SHOWN else f"{name[:half]}…{name[-half:]}")


def summary_of(held: Held) -> dict[str, Any]:
    history, incident, episode = held.history, held.incidents[held.at], held.incidents.episodes[held.at]
    plain = "id", "status", "severity", "reason", "message", "ended_by", "count", "peak", "rarity"
    nameless = None if isinstance(history.model, KeyedDetector) else history.name
    name = nameless if incident.key is None else incident.key
    # The positions of an earlier run's rows mean nothing in this one.
    is_earlier, end_time = bool(history.is_earlier(episode["first_row"])), seconds_of(incident.end_time)
    if incident.reason == "silence" and incident.ended_by in (None, "end_of_input"):
        end_time = float(np.fmax(end_time, history.time))  # its record has the time at which it opened
    return {field: getattr(incident, field) for field in plain} | {
        "key": name,
        "name": shown(name or ""),
        "strength": strengths(held.incidents[held.at : held.at + 1])[0],
        "test": REASONS[episode["peak_reason"]],
        "is_earlier": is_earlier,
        "start": {
            "position": None if is_earlier else incident.start,
            "time": seconds_of(incident.start_time),
        },
        "end": {"position": None if is_earlier else incident.end, "time": end_time},
        "causes": [msgspec.structs.replace(each, feature=shown(each.feature)) for each in incident.causes],
    }


def key_table(monitor: Monitor, incidents: IncidentTable) -> pl.DataFrame:
    """A row for each key, from the partition that gets its records. One that was left out has no `warmup`."""
    left_out = pl.DataFrame({"name": monitor.left_out}, {"name": pl.String})
    frames = [
        pl.DataFrame(
            {"name": each.names, "warmup": each.warmup, "flags": each.timelines.flags(len(each.names))}
        ).filter(each.are_reporting == is_reporting)
        for is_reporting in (True, False)
        for each in monitor.histories.values()
    ]
    empty = pl.DataFrame(schema={"name": pl.String, "warmup": pl.Float64, "flags": pl.Int64})
    keys = pl.concat([empty, *frames, left_out], how="diagonal").unique("name", keep="first")
    unresolved = incidents.frame.filter("is_unresolved")
    return keys.with_columns(
        has_incident=pl.col("name").is_in(unresolved["name"].implode()),
        is_silent=pl.col("name").is_in(unresolved.filter("is_silence")["name"].implode()),
    )


def key_summaries(monitor: Monitor, keys: pl.DataFrame) -> list[dict[str, Any]]:
    return [
        row | {"key": row["name"], "name": shown(row["name"]), "is_muted": _is_muted(monitor, row["name"])}
        for row in keys.iter_rows(named=True)
    ]


def _is_muted(monitor: Monitor, name: str) -> bool:
    return any(mute.fits(name) for mute in monitor.mutes)


def overview(monitor: Monitor, *, find: str = "", incidents: int, keys: int) -> dict[str, Any]:
    """With at most this many open incidents, ended ones and keys, of the keys that contain `find`."""
    table = IncidentTable(monitor)
    fits = (
        pl.col("name").str.to_lowercase().str.contains(find.lower(), literal=True) if find else pl.lit(True)
    )
    all_keys = key_table(monitor, table)
    found_incidents, found_keys = table.frame.filter(fits), all_keys.filter(fits)
    # A list that is reordered every second cannot be clicked on, so only a finished run is ranked by flags.
    flags = pl.col("flags").fill_null(0) * monitor.finished
    is_exact, length = pl.col("name") == find, pl.col("name").str.len_bytes()
    first_keys = found_keys.bottom_k(keys, by=[~is_exact, ~pl.col("has_incident"), -flags, length, "name"])
    return _totals(monitor) | {
        "opened": monitor.tally.incidents + int(table.frame["opened_earlier"].sum()),
        "unresolved": table.frame["is_unresolved"].sum(),
        "incidents": list(map(summary_of, table.held(foremost(found_incidents, incidents)))),
        "incidents_found": len(found_incidents),
        "keys": key_summaries(monitor, first_keys),
        "keys_found": len(found_keys),
        "models": all_keys["warmup"].count(),
        "warming": (all_keys["warmup"] < 1).sum(),
    }


def _totals(monitor: Monitor) -> dict[str, Any]:
    tally, histories, problem = monitor.tally, monitor.histories.values(), monitor.problem()
    counts = "records", "rows", "judged", "flagged", "rejected", "evictions"
    lags = list(monitor.probes.lag().values()) if monitor.probes.lag else None
    return {name: getattr(tally, name) for name in counts} | {
        "now": time.time(),
        "finished": monitor.finished,
        "problem": problem,
        "quiet": None if monitor.finished else monitor.arrivals.quiet(),
        "rate": monitor.rate,
        "has_lag": lags is not None,
        "lag": sum(lags) if lags is not None and not problem else None,
        "has_keys": any(each.origin or isinstance(each.model, KeyedDetector) for each in histories),
        "has_offsets": any(each.origin for each in histories),
        "row_word": monitor.row_word,
        "row_seconds": monitor.row_seconds,
        "cut_short": monitor.cut_short,
        "muted": tally.muted - monitor.cut_short,
        "warmup": max((each.warmup.max(initial=0) for each in histories), default=0),
        "left_out": tally.left_out.records,
        "mutes": list(map(str, monitor.mutes)),
        "set_aside": sorted(map(replace, monitor.set_aside.kinds.values()), key=lambda kind: -kind.count),
    }
