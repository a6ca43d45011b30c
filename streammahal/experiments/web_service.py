"""The demo's second story: the raw request log of a web shop with a daily cycle and known faults."""

import time
from typing import NamedTuple

import numpy as np
import polars as pl

from streammahal.alerts.incident import Incident
from streammahal.experiments.pump_demo import POLL_SECONDS, aligned
from streammahal.records.batch import Batch
from streammahal.records.decoder import Decoder
from streammahal.records.settings import RecordSettings
from streammahal.shaping.settings import WindowSettings
from streammahal.shaping.shaper import Shaper
from streammahal.stream.outcome import Outcome

DAYS, WINDOW_MINUTES = 6, 5
START = np.datetime64("2025-03-03T00:00:00", "ms")
RECORDS = RecordSettings(key=("service",))
WINDOWS = WindowSettings(
    window=f"{WINDOW_MINUTES}m", aggregate=("count", "p95(latency)", "share(status>=500)")
)
SERVICES = {"search": (60, 40), "cart": (40, 25), "checkout": (25, 120)}
"""Requests a minute on average, and their median latency in milliseconds."""

_SWING, _ERRORS = 0.7, 0.01
_UNPACED_RECORDS, _PACED_MINUTES = 100_000, 5


class Fault(NamedTuple):
    kind: str
    service: str
    minutes: range
    traffic: float = 1
    latency: float = 1
    errors: float = _ERRORS


def _at(day: int, hour: int, minutes: int) -> range:
    return range((24 * day + hour) * 60, (24 * day + hour) * 60 + minutes)


FAULTS = (
    Fault("errors rise from 1% to 30%", "checkout", _at(4, 10, 20), errors=0.3),
    Fault("latency doubles", "cart", _at(4, 19, 30), latency=2),
    Fault("daytime traffic at 3 a.m.", "search", _at(5, 3, 40), traffic=4),
    Fault("traffic stops", "cart", _at(5, 12, 30), traffic=0),
    Fault("night-time traffic at 3 p.m.", "checkout", _at(5, 15, 40), traffic=0.25),
)


def simulate(seed: int = 0) -> pl.DataFrame:
    """A row for each request, in the order of their ends. Traffic peaks at 3 p.m."""
    random, minutes, logs = np.random.default_rng(seed), np.arange(DAYS * 1440), []
    for service, (rate, median) in SERVICES.items():
        usual = 1 + _SWING * np.cos(2 * np.pi * (minutes / 1440 - 15 / 24))
        changes = np.tile([1, 1, _ERRORS], (len(minutes), 1))
        for fault in FAULTS:
            if fault.service == service:
                changes[fault.minutes] = fault.traffic, fault.latency, fault.errors
        traffic, latency, errors = changes.T
        at = np.repeat(minutes, random.poisson(rate * usual * traffic))
        columns = {
            "time": START + 60_000 * at + random.integers(60_000, size=len(at)),
            "service": pl.repeat(service, len(at), eager=True),
            "status": np.where(random.random(len(at)) < errors[at], 503, 200),
            "latency": (median * latency[at] * random.lognormal(0, 0.4, len(at))).round(1),
        }
        logs.append(pl.DataFrame(columns))
    return pl.concat(logs).sort(pl.col("time") + pl.duration(milliseconds="latency"), maintain_order=True)


class WebShopDemo:
    """Gives the requests and takes the outcomes. If `paced`, it slows down before the first fault."""

    def __init__(self, log: pl.DataFrame, *, paced: bool) -> None:
        self.sent, self.total = 0, len(log)
        self._log, self._minutes = log, (log["time"].to_numpy() - START).astype(np.int64) // 60_000
        self._paced_from = FAULTS[0].minutes.start - 240 if paced else DAYS * 1440
        self._decoder = Decoder(RECORDS, name="simulated web shop", needs=Shaper(WINDOWS).needs(RECORDS))
        self._pages: list[Incident] = []

    def poll(self) -> list[Batch] | None:
        if self.sent == self.total:
            return None
        minute = self._minutes[self.sent]
        if minute >= self._paced_from:
            time.sleep(POLL_SECONDS)
        is_played = self._minutes[self.sent :][:_UNPACED_RECORDS] < max(
            self._paced_from, minute + _PACED_MINUTES
        )
        positions = self.sent + np.arange(np.count_nonzero(is_played))
        self.sent += len(positions)
        return [
            self._decoder.decode_messages(
                self._log[positions].write_ndjson().encode().splitlines(), positions
            )
        ]

    def write(self, outcome: Outcome) -> None:
        self._pages += [incident for incident in outcome.incidents if incident.status == "open"]

    def score(self) -> str:
        """A table of the faults played so far. One is caught if an incident opens in one of its windows."""
        faults = [fault for fault in FAULTS if fault.minutes.start < self._minutes[self.sent - 1]]
        table, caught, explained = [("fault", "service", "lasts", "result", "blamed")], 0, 0
        for fault in faults:
            pages = [
                each for each in self._pages if each.key == fault.service and _minute(each) in fault.minutes
            ]
            caught, explained, result, blamed = caught + bool(pages), explained + len(pages), "missed", "-"
            if pages:
                delay = _minute(pages[0]) - fault.minutes.start
                result = f"caught after {delay} min" if delay else "caught in its first window"
                blamed = pages[0].causes[0].feature if pages[0].causes else pages[0].reason
            table.append((fault.kind, fault.service, f"{len(fault.minutes)} min", result, blamed))
        return aligned(table) + (
            f"\nCaught {caught} of {len(faults)} faults and missed {len(faults) - caught}. "
            f"False incidents: {len(self._pages) - explained} in {self.sent:,} requests."
        )


def _minute(page: Incident) -> int:
    """When the window at which it opened began."""
    return int((np.datetime64(str(page.end_time).removesuffix("Z")) - START) // np.timedelta64(1, "m"))
