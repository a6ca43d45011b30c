"""The demo: the simulated fleet played as JSON messages, and the score of the incidents that it raised."""

import time
from collections.abc import Sequence

import numpy as np

from streammahal.alerts.incident import Incident
from streammahal.experiments.fleet import KEY, PUMPS, TIME, Fault, Fleet
from streammahal.records.batch import Batch
from streammahal.records.decoder import Decoder
from streammahal.records.settings import RecordSettings
from streammahal.stream.outcome import Outcome

POLL_SECONDS, _PACED_ROWS = 0.1, 2 * PUMPS
_LEAD_IN_ROWS = 100 * PUMPS


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


class PumpDemo:
    """Gives the fleet's records and takes the outcomes. If `paced`, it slows down before the first fault."""

    def __init__(self, fleet: Fleet, *, paced: bool) -> None:
        self.fleet = fleet
        self.sent, self.total = 0, len(fleet.frame)
        self._messages = fleet.messages()
        self._unpaced = fleet.faults[0].rows.start - _LEAD_IN_ROWS if paced else len(self._messages)
        self._decoder = Decoder(RecordSettings(key=(KEY,), time=TIME), name="simulated pumps")
        self._incidents: dict[str, Incident] = {}
        self._openings: dict[str, Incident] = {}
        self._flagged: set[int] = set()

    def poll(self) -> list[Batch] | None:
        if self.sent:
            time.sleep(POLL_SECONDS)
        messages = self._messages[self.sent : max(self._unpaced, self.sent + _PACED_ROWS)]
        if not messages:
            return None
        positions = self.sent + np.arange(len(messages))
        self.sent += len(messages)
        return [self._decoder.decode_messages(messages, positions)]

    def write(self, outcome: Outcome) -> None:
        self._incidents |= {incident.id: incident for incident in outcome.incidents}
        self._openings |= {each.id: each for each in outcome.incidents if each.status == "open"}
        self._flagged.update(outcome.batch.positions[outcome.verdicts.flagged].tolist())

    def score(self) -> str:
        """A table of the faults played so far. One is caught if an incident holds a flag on its rows."""
        faults = [fault for fault in self.fleet.faults if fault.rows.start < self.sent]
        table = [("fault", "pump", "sensor", "lasts", "result", "blamed", "a limit on each column")]
        explained, caught = set(), 0
        for fault in faults:
            raised = [incident for incident in self._incidents.values() if self._flags_on(fault, incident)]
            explained |= {incident.id for incident in raised}
            caught += bool(raised)
            result, blamed = "missed", "-"
            if raised:
                delay = fault.rows.index(self._flags_on(fault, raised[0])[0])
                result = f"caught after {delay} s" if delay else "caught at once"
                blamed = self._openings[raised[0].id].causes[0].feature
            limit = "sees it" if fault.crosses_limit else "misses it"
            table.append(
                (fault.kind, fault.device, fault.feature, f"{len(fault.rows)} s", result, blamed, limit)
            )
        healthy = self.sent - sum(row < self.sent for fault in faults for row in fault.rows)
        return aligned(table) + (
            f"\nCaught {caught} of {len(faults)} faults and missed {len(faults) - caught}; "
            f"a limit on each column sees {sum(fault.crosses_limit for fault in faults)}. "
            f"False incidents: {len(self._incidents) - len(explained)} in {healthy:,} healthy records."
        )

    def _flags_on(self, fault: Fault, incident: Incident) -> list[int]:
        rows = fault.rows if incident.key == fault.device else ()
        return [row for row in rows if row in self._flagged and incident.start <= row <= incident.end]
