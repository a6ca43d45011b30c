"""What a decoder tells the user: its schema, each change to it, and what looks wrong."""

import logging
from collections.abc import Iterable
from itertools import islice

import numpy as np
import polars as pl

from streammahal.errors import did_you_mean
from streammahal.records.batch import Batch
from streammahal.records.names import is_name, is_value
from streammahal.records.numbers import parse_number
from streammahal.records.roles import Roles
from streammahal.records.rows import Fields
from streammahal.records.schema import OPENING_RECORDS
from streammahal.records.text import listed, printable
from streammahal.records.times import EXCEL, format_time

log = logging.getLogger(__name__)

TELLING_ROWS = 20  # of one key, that show a counter or a clock that stands still
PASSED_OVER = 1000  # readings, with none chosen, that get a warning
MOST_NAMED = 100

_RECENT = 200  # rows whose times are kept
_WAITING = "waiting"
_SAID_APART = ("feature", "time", _WAITING)


class Notices:
    def __init__(self, roles: Roles, name: str) -> None:
        self.name = name
        self.unreadable_time: str | None = None
        self._roles, self._schema = roles, roles.schema
        self._said: set[str] = set()
        self._told: dict[str, str] = {}
        """The kind that each column was last said to have."""
        self._changes: int | None = None
        self._lines: list[tuple[int, str]] = []
        self._is_new = not roles.schema.features
        self._records: list[Fields] = []
        self._sample: list[Batch] = []
        self._last_times = np.empty(0)
        self._last_keys: list[str] = []
        self._passed_over = 0

    def see(self, fields: Fields, position: int) -> None:
        """A record that was not plain, and so may have changed the schema."""
        if self._changes != self._roles.changes and len(self._lines) < MOST_NAMED:
            self._describe(f", from record {position}")
        if self._is_new and len(self._records) < OPENING_RECORDS:
            self._records.append(fields)

    def pass_over(self, names: Iterable[str], count: int) -> None:
        """Readings that are about to be chosen from."""
        self._passed_over += count
        self._offered = list(islice(names, MOST_NAMED))

    def tell(self, batch: Batch) -> Batch:
        if not len(batch):
            if self._passed_over >= PASSED_OVER and "readings" not in self._said:
                self._once("none", f"--features and --exclude leave none of {listed(self._offered)}.")
            return batch
        if batch.schema:
            self._describe()
            while self._lines:
                log.log(*self._lines.pop(0))
            for name in self._roles.unmet:
                self._once(f"no {name}", self.no_such_column(name, "so far ").removeprefix(f"{self.name}: "))
        if batch.names is not None and "readings" not in self._said:
            self._once(
                "readings", f"readings {listed(batch.names.unique(maintain_order=True))}", logging.INFO
            )
        if len(self._records) == OPENING_RECORDS and "opening" not in self._said:
            self._said.add("opening")
            self._check_for_readings()
        if batch.names is None and self._is_new and "counters" not in self._said:
            self._check_for_counters(batch)
        self._check_times(batch)
        return batch

    def finish(self) -> None:
        if len(set(self._last_times)) == 1:
            self._check_for_standstill(min(TELLING_ROWS, max(len(self._last_keys), 2)))
        self._check_for_readings()

    def no_such_column(self, name: str, when: str = "") -> str:
        known = list(self._roles.own_names)
        return f"{self.name}: {when}no column {name!r}.{did_you_mean(name, known)} Columns: {listed(known)}."

    def _once(self, subject: str, message: str, level: int = logging.WARNING) -> None:
        if subject not in self._said:
            self._said.add(subject)
            log.log(level, f"{self.name}: {message}")

    def _describe(self, when: str = "") -> None:
        """All of the schema at first, and then what has changed."""
        schema, roles, is_first = self._schema, self._roles, self._changes is None
        kinds = dict.fromkeys(schema.doubts, _WAITING) | dict.fromkeys(schema.features, "feature")
        kinds |= schema.left_out | dict.fromkeys(schema.time, "time")
        has_room = len(self._told) < len(schema.features) + MOST_NAMED
        news = {
            name: kind
            for name, kind in kinds.items()
            if self._told.get(name) != kind and (has_room or kind == "feature" or name in self._told)
        }
        level = logging.WARNING if any(self._told.get(name) == "feature" for name in news) else logging.INFO
        self._told, self._changes = self._told | news, roles.changes
        what = "numbers" if roles.settings.names_from or roles.needs.counts_records else "features"
        parts = {
            what if is_first else f"new {what}": listed(name for name in news if news[name] == "feature"),
            "named by": listed(roles.settings.names_from * is_first),
            "key": listed(roles.settings.key * is_first),
            "conditions on": listed(roles.needs.texts * is_first),
            "time": listed(schema.time * ("time" in news.values())),
            "left out": listed(f"{name} ({kind})" for name, kind in news.items() if kind not in _SAID_APART),
            "left out until they prove regular:": listed(
                (name for name in news if news[name] == _WAITING), 3
            ),
        }
        if line := "; ".join(f"{words} {names}" for words, names in parts.items() if names):
            self._lines.append((level, f"{self.name}{'' if is_first else when}: {line}"))

    def _check_times(self, batch: Batch) -> None:
        given, times = self._roles.settings.time_format, batch.times
        if self.unreadable_time is not None:
            problem = "does not fit --time-format" if given else "has no single reading"
            advice = "Spell them out, as in --time-format '%d/%m/%Y %H:%M:%S'."
            self._once(
                "no time",
                f"the time {self.unreadable_time[:40]!r} {problem}, so such times are left unknown. {advice}",
            )
        if times is None or batch.schema is None:
            return
        if self._schema.time_format == EXCEL and not given:
            self._once(
                "excel", "the times are read as Excel's days. If they are seconds, give --time-format number."
            )
        if np.isnan(times).any():
            self._once("no time", f"record {batch.positions[np.isnan(times).argmax()]} has no time.")
        if self._roles.needs.counts_records or batch.names is not None or "backwards" in self._said:
            return  # windows have their own rules for times out of order
        every, earlier = np.append(self._last_times, times), self._last_keys
        keys = [""] * min(len(batch), _RECENT) if batch.keys is None else batch.keys.tail(_RECENT).to_list()
        self._last_times, self._last_keys = every[-_RECENT:], (earlier + keys)[-_RECENT:]
        if (np.diff(every) < 0).any():
            key = "" if batch.keys is None else pl.Series(earlier, dtype=pl.String).append(batch.keys)
            rows = pl.DataFrame({"time": every, "key": key}).drop_nans()
            if len(back := rows.filter(pl.col("time").diff().over("key") < 0)):
                self._once(
                    "backwards",
                    f"the time goes back to {format_time(back['time'][0])}, and records are judged as they "
                    "come. Sort them; or give --key if they are several series; or --exclude a wrong time.",
                )
        self._check_for_standstill(_RECENT // 2)

    def _check_for_standstill(self, count: int) -> None:
        times, keys = self._last_times, self._last_keys
        own = times[np.array(keys, object) == keys[-1]][-count:] if keys else times
        if len(own) == count and (own == own[-1]).all():
            moment = format_time(own[-1])
            self._once("constant", f"the time stays at {moment}. If another column has it, give --time.")

    def _check_for_counters(self, batch: Batch) -> None:
        """A row number with an odd name looks like a running total, so only the user can leave it out."""
        rows = np.arange(len(batch))
        if batch.keys is not None:
            first = self._sample[0].keys if self._sample else batch.keys
            rows = np.flatnonzero(batch.keys == first[0])  # type: ignore[index]
        self._sample += [batch.take(rows[:TELLING_ROWS])] if len(rows) else []
        if sum(map(len, self._sample)) >= TELLING_ROWS:
            sample, self._sample = Batch.join(self._sample), []
            steps = np.diff(sample.values[:TELLING_ROWS], axis=0)
            rising = np.flatnonzero((steps >= 0).all(axis=0) & ((steps > 0).mean(axis=0) > 0.5))
            if names := listed(str(sample.features[index]) for index in rising):
                self._once(
                    "counters",
                    f"only rising, like a counter: {names}. A running total is judged by its rate, unless "
                    "--textbook is given. If it only numbers the records, leave it out with --exclude.",
                )
            self._said.add("counters")

    def _check_for_readings(self) -> None:
        """The opening records may be unlike readings under one name, which no model can judge."""
        records, schema = self._records, self._schema
        values = [name for name in schema.features if is_value(name) or len(schema.features) == 1]
        labels = [name for name, kind in schema.left_out.items() if kind in ("text", "an id or counter")]
        seen = {name: {each[name] for each in records if name in each} for name in labels}
        names = [name for name in seen if seen[name] and is_name(name)]
        names += [
            name
            for name, texts in seen.items()
            if 1 < len(texts) <= len(records) / 2 and any(parse_number(text) is None for text in texts)
        ]
        # In a file that is sorted by name, the opening records all have one.
        names = [name for name in names if len(seen[name]) > 1] or names * any(map(is_value, values))
        times = {tuple(map(fields.get, schema.time)) for fields in records if schema.time}
        if (
            values
            and names
            and (is_value(values[0]) or is_name(names[0]) or 0 < len(times) <= len(records) / 2)
        ):
            name, value = printable(names[0]), printable(values[0])
            self._once(
                "pooled",
                f"every {value!r} is judged as one feature, whatever its {name!r}. If each record is one "
                f"reading, and {name!r} says of what, give --names-from {name} --values-from {value}. "
                f"To judge each {name!r} alone, add it to --key.",
            )
