"""Sinks that print or count what the loop gives."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from streammahal.alerts.episodes import grown
from streammahal.alerts.incident import Reading, describe
from streammahal.arrays import Bools, Ints
from streammahal.estimators.keyed import KeyedDetector
from streammahal.estimators.keys import MOST_COUNTED
from streammahal.records.text import listed, printable
from streammahal.records.times import format_time
from streammahal.stream.outcome import Outcome
from streammahal.stream.output import MOST_CAUSES, reject_json, verdict_lines

log = logging.getLogger(__name__)

REJECTS_TO_SHOW = 5
SECONDS_BETWEEN_REJECTS = 60


def json_lines(outcome: Outcome, emit: str) -> bytes:
    if emit == "incidents":
        return msgspec.json.Encoder().encode_lines(outcome.incidents)
    rows = emitted_rows(outcome, emit)
    if len(rows) == len(outcome.verdicts.flagged):
        return outcome.flagged_lines
    return verdict_lines(outcome.batch, outcome.verdicts, rows, outcome.muted)


class TextTable:
    """Verdicts or incidents for a terminal. A stream has no widest row, so columns only ever widen."""

    def __init__(self) -> None:
        self._widths: list[int] = []

    def lines(self, outcome: Outcome, emit: str) -> str:
        rows = list(_incident_rows(outcome) if emit == "incidents" else _verdict_rows(outcome, emit))
        if not rows:
            return ""
        cells = [list(row.values()) for row in rows]
        if len(self._widths) != len(rows[0]):
            cells.insert(0, list(rows[0]))
            self._widths = [7] + [0] * (len(rows[0]) - 1)
        self._widths = [
            max(width, *map(len, column)) for width, *column in zip(self._widths, *cells, strict=True)
        ]
        return "".join("  ".join(map(str.ljust, row, self._widths)).rstrip() + "\n" for row in cells)


def emitted_rows(outcome: Outcome, emit: str) -> Ints:
    """The rows whose verdicts are output."""
    if emit == "incidents":
        return np.zeros(0, np.int64)
    return np.arange(len(outcome.batch)) if emit == "all" else outcome.verdicts.explained


def _verdict_rows(outcome: Outcome, emit: str) -> Iterator[dict[str, str]]:
    batch, verdicts = outcome.batch, outcome.verdicts
    for row in emitted_rows(outcome, emit).tolist():
        cells = _place(
            outcome, batch.positions[row], None if batch.times is None else format_time(batch.times[row])
        )
        if batch.keys is not None:
            cells["key"] = printable(batch.keys[row][:40])
        if batch.windows:
            cells["records"] = f"{batch.windows.records[row]:,}"
        is_warm = verdicts.is_warm[row]
        cells["distance"] = f"{verdicts.distance[row]:.3g}" if is_warm else "-"
        cells["limit"] = f"{verdicts.threshold_sq[row] ** 0.5:.3g}" if is_warm else "-"
        is_left_out = verdicts.slots[row] < 0
        cells["why"] = "" if is_warm else "not judged" if is_left_out else "warming up"
        causes = tuple(Reading(str(each.feature), *each[1:]) for each in verdicts.causes(row))
        if verdicts.is_outlier[row]:
            cells["why"] = describe(None, causes[:3], 1, None, verdicts.reason[row])
        elif causes:
            cells["why"] = "not flagged: " + "; ".join(map(_in_full, causes[:MOST_CAUSES]))
        if is_left_out:
            cells["why"] = f"(left out by --max-keys) {cells['why']}"
        if outcome.muted is not None and outcome.muted[row]:
            is_partial = batch.windows and batch.windows.is_partial[row]
            cells["why"] = f"({'cut short' if is_partial else 'muted'}) {cells['why']}"
        yield cells


def _in_full(cause: Reading) -> str:
    return f"{describe(None, (cause,), 1, None)} ({cause.share:.0%})"


def _incident_rows(outcome: Outcome) -> Iterator[dict[str, str]]:
    for incident in outcome.incidents:
        opens = incident.status == "open"
        where = (incident.start, incident.start_time) if opens else (incident.end, incident.end_time)
        status = incident.severity if incident.is_open else incident.status
        yield _place(outcome, *where) | {"status": f"{status:8}", "incident": incident.message}


def _place(outcome: Outcome, position: int, moment: str | float | None) -> dict[str, str]:
    origin = outcome.batch.origin
    cells = {"row": str(position)} if origin is None else {"offset": f"{origin.partition}:{position}"}
    return cells if moment is None else cells | {"time": str(moment)}


class RejectFile:
    def __init__(self, path: str, *, append: bool) -> None:
        self._path = path
        self._file = Path(path).open("ab" if append else "wb")  # noqa: SIM115

    def write(self, outcome: Outcome) -> None:
        batch = outcome.batch
        try:
            self._file.write(b"".join(reject_json(reject, batch.origin) + b"\n" for reject in batch.rejects))
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._path) from None

    def close(self) -> None:
        with suppress(OSError):  # `write` has reported it
            self._file.close()


class LeftOut:
    """Counts the records whose key got no model, and those keys."""

    def __init__(self) -> None:
        self.records = self.unjudged = 0
        self.keys: dict[str, None] = {}

    def add(self, outcome: Outcome) -> None:
        rows, keys = outcome.left_out, outcome.batch.keys
        if len(rows) and keys is not None:
            self.records += len(rows)
            self.unjudged += int(np.count_nonzero(~outcome.verdicts.is_warm[rows]))
            if len(self.keys) < MOST_COUNTED:
                self.keys |= dict.fromkeys(keys.gather(rows).unique(maintain_order=True))

    def __str__(self) -> str:
        keys = "at least " * (len(self.keys) >= MOST_COUNTED) + _count(len(self.keys), "key")
        what = f"{_count(self.records, 'record')} of {keys} ({listed(self.keys, 5)})"
        return f"Left out for lack of room: {what}. Raise --max-keys to watch them."


class Tally:
    """Counts for the progress line and the summary. It also says why records are set aside."""

    def __init__(self) -> None:
        self.records = self.judged = self.flagged = self.rejected = self.incidents = self.new_normals = 0
        self.muted = self.rows = self.evictions = 0
        self.row_word = "record"
        self.left_out = LeftOut()
        self._slots_seen: dict[object, Bools] = {}  # by origin; a model may also hold keys that send nothing
        self._shown_at = 0.0

    def write(self, outcome: Outcome) -> None:
        batch, verdicts = outcome.batch, outcome.verdicts
        self.rows += len(batch)
        self.records += int(batch.windows.records.sum()) if batch.windows else len(batch)
        if batch.windows:
            self.row_word = "window" if batch.windows.seconds else "row"
        self.judged += int(np.count_nonzero(verdicts.is_warm))
        self.flagged += len(verdicts.flagged)
        self.new_normals += int(np.count_nonzero(verdicts.is_new_normal))
        self.muted += outcome.muted_count
        self.left_out.add(outcome)
        self.evictions += len(verdicts.evicted) - len(outcome.left_out)
        self.incidents += outcome.incidents.opened
        if isinstance(outcome.model, KeyedDetector):
            slots, seen = verdicts.slots, self._slots_seen.get(batch.origin, np.zeros(0, np.bool_))
            seen = self._slots_seen[batch.origin] = grown(seen, slots.max(initial=0) + 1, False)
            seen[slots[slots >= 0]] = True
        is_due = time.monotonic() - self._shown_at > SECONDS_BETWEEN_REJECTS
        for reject in batch.rejects[: max(REJECTS_TO_SHOW - self.rejected, is_due)]:
            place = "Row" if batch.origin is None else "{}[{}] offset".format(*batch.origin)
            log.warning(f"{place} {reject.position} is set aside: {printable(reject.reason)}")
            self._shown_at = time.monotonic()
        self.rejected += len(batch.rejects)

    @property
    def keys(self) -> int:
        return sum(int(np.count_nonzero(seen)) for seen in self._slots_seen.values())

    def __str__(self) -> str:
        records = _count(self.records, "record")
        if self.keys:
            records += f" of {_count(self.keys, 'key')}"
        if self.row_word != "record":
            records += f" in {_count(self.rows, self.row_word)}"
        share = f" ({self.flagged / self.rows:.2%})" if self.flagged else ""
        parts = [records, _count(self.flagged, "outlier") + share, _count(self.incidents, "incident")]
        if self.new_normals:
            parts.append(f"{_count(self.new_normals, 'lasting change')} relearned")
        if self.muted:
            parts.append(f"{_count(self.muted, self.row_word)} muted")
        return ", ".join([*parts, f"{self.rejected:,} rejected"])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
