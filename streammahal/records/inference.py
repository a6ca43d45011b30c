"""The one place that decides what a column is, by the records so far.

It never looks ahead, so a file, a pipe and a topic give the same schema, however they are cut.
"""

import math
import re
from collections import Counter
from functools import lru_cache

from streammahal.core.limits import LARGEST, MAX_FEATURES
from streammahal.errors import did_you_mean
from streammahal.records.batch import BadRecord
from streammahal.records.names import is_id
from streammahal.records.numbers import PLAIN, is_kelvin, parse_number
from streammahal.records.roles import Roles
from streammahal.records.rows import Fields, Rows
from streammahal.records.scanners.cells import IGNORED, SPAN, TEXT, UNKNOWN
from streammahal.records.schema import OPENING_RECORDS, Kind
from streammahal.records.text import NOT_UTF8
from streammahal.records.time_columns import may_be_excel, own_time, says_time, times_in
from streammahal.records.times import EXCEL, format_of

PROOF = 10
"""The doubt that a late field starts with, and at which a feature turns to text. A number takes 1 off."""
TEXT_WEIGHT = 2
"""What a text adds to the doubt, so a column that is over a third text is no feature."""
MOST_PROOF = 100  # fields that come in a crowd need as many records as they are, up to this
LONGEST_GAP = 10_000  # records between a late field's numbers, divided by the size of its crowd
LARGE_GROUP = 64  # more fields than this in one object or array need proof even in the first record
MOST_STRAYS = 100

_NO_VALUE = "no feature has a value"
_SWITCHES = {"on": 1.0, "off": 0.0}

Numbers = dict[str, float | None]
"""The fields that have a value; None for text."""


class Inference:
    """Reads one record at a time under a schema, and changes the schema as they prove things."""

    def __init__(self, roles: Roles) -> None:
        self._roles, self._schema = roles, roles.schema

    def read(self, rows: Rows, row: int) -> tuple[Fields, dict[int, float]]:
        """A record's fields by the schema's names, and its values by feature. Raises BadRecord."""
        roles, schema, as_written = self._roles, self._schema, rows.fields(row)
        fields = {roles.meet(name, as_written): text for name, text in as_written.items()}
        if rows.mark is None:
            rows.settle_mark(
                text for name, text in fields.items() if roles[name] >= 0 or roles[name] == UNKNOWN
            )
        numbers: Numbers = {}
        for name, text in fields.items():
            role = roles[name]
            # In a column of text, only what a scanner would notice counts.
            is_noticed = role != TEXT or schema.opening or PLAIN[rows.mark].fullmatch(text)
            if role > SPAN and role != IGNORED and is_noticed:
                number = parse_number(text, rows.mark)
                number = _SWITCHES.get(text.strip().lower()) if number is None and role >= 0 else number
                if number is None or not math.isnan(number):
                    numbers[name] = number
        self._check(fields, numbers, rows.mark, schema.records + row)
        unsettled = {name: number for name, number in numbers.items() if roles[name] < 0}
        if unsettled or schema.opening:
            new = list(numbers if self._is_first else unsettled)
            self._learn(fields, unsettled, schema.records + row)
            schema.in_kelvin += [
                name for name in new if roles[name] >= 0 and is_kelvin(fields[name], rows.mark)
            ]
        for name in numbers.keys() & schema.in_kelvin:
            numbers[name] = parse_number(fields[name], rows.mark, unit="K")
        found = ((roles[name], number) for name, number in numbers.items())
        return fields, {role: number for role, number in found if role >= 0 and number is not None}

    @property
    def _is_first(self) -> bool:
        return self._schema.opening == OPENING_RECORDS

    def _check(self, fields: Fields, numbers: Numbers, mark: str | None, now: int) -> None:
        """Refuse a bad record. It decides nothing, but that a feature which keeps holding text is text."""
        roles, is_open = self._roles, self._roles.chosen is None
        for what, names in (("key", roles.settings.key), ("name", roles.settings.names_from)):
            for name in names:
                if not fields.get(name, "").strip(" "):
                    raise BadRecord(_lacks(what, name, tuple(fields)))
        count = sum(number is not None and (is_open or roles[name] >= 0) for name, number in numbers.items())
        problems = {}
        for name, number in numbers.items():
            is_feature, is_new = roles[name] >= 0, roles[name] == UNKNOWN and is_open
            if is_new and re.search("[\ud800-\udfff\N{REPLACEMENT CHARACTER}]", name):
                raise BadRecord(f"a field's name {NOT_UTF8}")
            if number is not None:
                if abs(number) > LARGEST and (is_feature or (is_new and self._is_first)):
                    problems[name] = f"is beyond ±{LARGEST:g}"
            elif (is_feature or is_new) and mark is None and parse_number(fields[name], ",") is not None:
                problems[name] = "has a doubtful decimal mark; see --decimal"
            elif is_feature and not (count and is_open and self._turns_to_text(name, now)):
                problems[name] = "is not a number"
        for name, problem in problems.items():
            raise BadRecord(f"{name[:100]}: {fields[name][:40]!r} {problem}")
        # A record that says "unavailable" is a good one, with a missing value.
        stated = (name for name, text in fields.items() if text.strip() and name not in numbers)
        if roles.needs_a_number and not count and not any(roles[name] >= 0 for name in stated):
            raise BadRecord(_NO_VALUE)
        if self._is_first and count > MAX_FEATURES:
            raise BadRecord(f"more than {MAX_FEATURES:,} numeric columns; choose some with --features")

    def _turns_to_text(self, name: str, now: int) -> bool:
        doubt, then = self._schema.doubts.pop(name, (0, now - 1))
        doubt = max(doubt - (now - then - 1), 0) + TEXT_WEIGHT
        if doubt < PROOF:
            self._schema.doubts[name] = doubt, now
        else:
            self._leave_out(name, "text")
        return doubt >= PROOF

    def _learn(self, fields: Fields, unsettled: Numbers, now: int) -> None:
        schema = self._schema
        if schema.opening or any(name not in schema.doubts for name in unsettled):
            self._learn_times({name: text.strip() for name, text in fields.items()}, unsettled)
        unsettled = {name: each for name, each in unsettled.items() if self._roles[name] in (TEXT, UNKNOWN)}
        if self._is_first:
            # The first record shows the stream's shape, as a header does: its fields need no further proof.
            new = [name for name in fields if self._roles[name] == UNKNOWN and name not in schema.left_out]
            sizes = Counter(name.partition(".")[0] for name in new)
            few = [name for name in new if sizes[name.partition(".")[0]] <= LARGE_GROUP]
            others = ((name, unsettled.get(name)) for name in few)
            has_others = any(number is not None and not is_id(name, number) for name, number in others)
            for name in few if has_others or schema.features else new:
                self._leave_out(name, "empty so far")
        crowd = sum(number is not None for number in unsettled.values())
        for name, number in unsettled.items():
            self._weigh(name, number, crowd, now)
        if self._roles.needs_a_number and not schema.features:  # its numbers were all times and ids
            raise BadRecord(_NO_VALUE)
        schema.opening = max(schema.opening - 1, 0)

    def _learn_times(self, fields: Fields, unsettled: Numbers) -> None:
        """Set apart the new columns that hold times, and choose the record's own."""
        schema, before = self._schema, self._schema.time
        times = times_in(fields, [name for name in unsettled if schema.opening or name not in schema.doubts])
        if times and not schema.time and (schema.opening or says_time(times[0])):
            schema.time, schema.time_template = own_time(fields, times)
            if len(schema.time) == 1 and not says_time(times[0]):
                schema.first_times = {name: fields[name] for name in times}
        # A column whose name left a doubt gives way if it stands still while another moves.
        moved = [
            name for name, first in schema.first_times.items() if fields.get(name, "") not in ("", first)
        ]
        if moved and schema.opening:
            schema.time, schema.first_times = (moved[0],), {}
        for name in (*times, *before, *schema.time) if schema.time != before else times:
            self._leave_out(name, "a time")
        if schema.time_format is None and schema.time and (first := fields.get(schema.time[0])):
            spelling = format_of(first, may_be_excel(schema.time[0]))
            if len(schema.time) == 1 or spelling == EXCEL:
                schema.time_format = spelling

    def _weigh(self, name: str, number: float | None, crowd: int, now: int) -> None:
        """Count one value for or against a column that is no feature."""
        schema, kind = self._schema, self._schema.left_out.get(name)
        whole = 1 if kind == "empty so far" else PROOF if kind else min(max(PROOF, crowd), MOST_PROOF)
        had_numbers = name in schema.doubts
        doubt, then = schema.doubts.pop(name, (whole, now))
        if self._roles.chosen is not None:
            self._leave_out(name, "not asked for")
        elif number is None or abs(number) > LARGEST:
            if doubt + TEXT_WEIGHT < PROOF:
                schema.doubts[name] = doubt + TEXT_WEIGHT, now
            elif had_numbers and name in schema.left_out:
                schema.stray_numbers[name] = schema.stray_numbers.get(name, 0) + 1
            is_mixed = schema.stray_numbers.get(name, 0) > MOST_STRAYS
            self._leave_out(name, "text mixed with numbers" if is_mixed else "text")
        elif is_id(name, number):
            self._leave_out(name, "an id or counter")
        elif (doubt := (doubt if (now - then) * crowd <= LONGEST_GAP else whole) - 1) > 0:
            schema.doubts[name] = doubt, now
            if len(schema.doubts) > 2 * MAX_FEATURES:
                del schema.doubts[oldest := next(iter(schema.doubts))]
                self._roles.refresh(oldest)
        elif name in schema.features or len(schema.features) < MAX_FEATURES:
            schema.features += [name] * (name not in schema.features)
            schema.left_out.pop(name, None)
            schema.stray_numbers.pop(name, None)
        else:
            self._leave_out(name, "too many features")
        self._roles.refresh(name)

    def _leave_out(self, name: str, kind: Kind) -> None:
        self._schema.leave_out(name, kind)
        self._roles.refresh(name)


@lru_cache(maxsize=16)
def _lacks(what: str, name: str, names: tuple[str, ...]) -> str:
    return f"no {what} {name!r}." + ("" if name in names else did_you_mean(name, names))
