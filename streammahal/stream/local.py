"""The source for a stream with no broker behind it: a file, a pipe or the demo."""

import logging
import math
import time
from collections.abc import Callable

from streammahal.alerts.outbox import Outbox
from streammahal.errors import InputError
from streammahal.records.batch import Batch, Reject
from streammahal.storage import State
from streammahal.stream.outcome import Outcome
from streammahal.stream.pipeline import Pipeline

log = logging.getLogger(__name__)

SAVE_SECONDS = 10
SAVING_SHARE = 0.1  # of the time, at most


class LocalSource:
    """One pipeline. With `save`, it is saved at the end, and now and then if the stream is `endless`.

    A file is all or nothing, so that a run that was killed can be repeated.
    A save follows the writing of the verdicts that it covers, and precedes their notifications.
    `obey` applies the commands that wait, and says if there were any. A file takes them only at its start.
    """

    def __init__(
        self,
        poll: Callable[[], list[Batch] | None],
        pipeline: Pipeline,
        outbox: Outbox,
        save: Callable[[State], None] | None = None,
        *,
        endless: bool = False,
        obey: Callable[[], bool] = lambda: False,
    ) -> None:
        self._poll, self._pipeline, self._outbox, self._save = poll, pipeline, outbox, save
        self._endless, self._obey = endless, obey
        self._has_news = self._has_commands = obey()
        self._announced: list[Outcome] = []
        self._saved_at, self._save_took = time.monotonic(), 0.0
        self._has_ended, self._empty_polls = False, 0
        self._first_reject: Reject | None = None

    @property
    def is_saved(self) -> bool:
        return self._save is not None

    def poll(self) -> list[Batch] | None:
        waited = time.monotonic() - self._saved_at
        is_due = self._endless and (self._outbox.has_changes or waited > SAVE_SECONDS)
        is_awaited = self._endless and self._has_commands
        if self._save is None or is_awaited or (is_due and waited * SAVING_SHARE >= self._save_took):
            self.store()
        if self._endless and self._obey():
            self._has_news = self._has_commands = True
        self._announced = self._pipeline.announce()
        batches = self._records_or_due()
        self._pipeline.clock = time.time()
        return batches

    def commit(self, outcomes: list[Outcome], *, last: bool) -> list[Outcome]:
        outcomes = self._announced + outcomes
        if last and self._save is None:
            outcomes.append(self._pipeline.end_incidents("end_of_input"))
        elif self._endless and self._pipeline.has_fallen_silent:
            outcomes.append(self._pipeline.fall_silent())
        for outcome in outcomes:
            self._outbox.add(outcome.incidents, outcome.batch.times)
            self._has_news |= bool(len(outcome.batch) or len(outcome.incidents))
            self._first_reject = self._first_reject or next(iter(outcome.batch.rejects), None)
        self._outbox.tick(last=last)
        return outcomes

    def store(self) -> None:
        """Save what is new, then let its notifications go."""
        if self._save and (self._has_news or self._outbox.has_changes):
            started = time.monotonic()
            state = self._pipeline.state()
            self._outbox.store_in(state)
            self._save(state)
            self._has_news = self._has_commands = False
            self._saved_at = time.monotonic()
            self._save_took = self._saved_at - started
        self._outbox.release()

    def _records_or_due(self) -> list[Batch] | None:
        """Windows close by the clock in a quiet pipe, and at the end unless a later run carries them on."""
        shaper = self._pipeline.shaper
        # One empty poll may be just the end of a chunk, so it takes two to call the pipe idle.
        if (due := shaper.due(is_idle=self._endless and self._empty_polls > 1)) is not None:
            self._empty_polls = 0
            return [due]
        if not self._has_ended and (batches := self._poll()) is not None:
            self._empty_polls = 0 if batches else self._empty_polls + 1
            self._has_news |= any(map(len, batches))
            return batches
        if self._first_reject and not (
            self._has_ended or shaper.has_started or self._pipeline.model.features
        ):
            raise InputError("No record is usable. Row {}: {}".format(*self._first_reject))
        self._has_ended, self._empty_polls = True, 0
        if self._save is None and shaper.has_started:
            return [Batch.empty(quiet=math.inf)]
        if shaper.has_open_windows:
            log.info("The last windows stay open in the model, for the records of the next run.")
        return None
