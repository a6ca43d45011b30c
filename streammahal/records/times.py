"""Times as they are written, to seconds since the epoch, and back. A time without an offset is UTC."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import polars as pl

from streammahal.arrays import Bytes, Floats, Ints
from streammahal.errors import SettingsError
from streammahal.records.scanners.times import LAST_SECOND, scan_times
from streammahal.records.schema import DayOrder, Schema

# Numbers nearer zero than this (1966 to 1973) count time from the stream's own start.
LEAST_EPOCH = 1e8
EXCEL, NUMBER = "excel", "number"
"""Formats of bare numbers: Excel's days, and epochs or any other count of seconds."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXCEL_1970, _EXCEL_2000, _EXCEL_2050 = 25_569, 36_526, 54_789
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%3f"}
_OFFSET_DIRECTIVE = re.compile(r"%[:#]*z|%\+")
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)([ Tt_-]\d|$)", "$1-$2-$3$4"),
    (r"^(\d{4}-\d\d-\d\d)[ Tt_-](\d\d)(\d\d)(\d\d)?", "$1 $2:$3:$4"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3"),
    (r"^(\w{3} \w{3} +\d+) (\d.*) (\d{4})$", "$1 $3 $2"),  # C's ctime
    (r"(\d)(?:st|nd|rd|th)\b|(\d):([Zz]?)$", "$1$2$3"),
)
_DAY_AND_CLOCK = r"^(?P<day>.*?)(?:(?:^|[ ,Tt@:_]+)(?P<clock>\d\d?:\d\d.*))?$"
_DAYS: dict[DayOrder | None, tuple[str, ...]] = {
    "day first": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    "month first": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
    None: (
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%y-%m-%d", "%d.%m.%Y", "%d.%m.%y"),
        *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y"),
        *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%a %b %d %Y"),
    ),
}


def format_time(seconds: float) -> str | float | None:
    """ISO 8601 in UTC for an epoch, the number itself for any other count, and None for NaN."""
    if math.isnan(seconds):
        return None
    if not LEAST_EPOCH <= abs(seconds) <= LAST_SECOND:
        return float(seconds)
    moment = _EPOCH + timedelta(microseconds=round(seconds * 1e6))
    digits = "auto" if moment.microsecond % 1000 or not moment.microsecond else "milliseconds"
    return moment.isoformat(timespec=digits).replace("+00:00", "Z")


def format_times(seconds: Floats) -> pl.Expr:
    """`format_time` for a column that holds epochs only, or no epoch."""
    if not (np.abs(seconds) >= LEAST_EPOCH).any():
        return pl.lit(pl.Series(seconds, nan_to_null=True))
    microseconds = pl.lit(pl.Series(np.rint(seconds * 1e6), nan_to_null=True)).cast(pl.Int64)
    return microseconds.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")


def scan(data: Bytes, spans: Ints) -> Floats:
    """Seconds and offsets, as two rows, of the spans that hold epochs or ISO 8601."""
    times = np.empty((2, len(spans)))
    scan_times(data, spans, times[0], times[1])
    return times


def seconds_of(text: str) -> float:
    return float(
        scan(np.frombuffer(text.encode(errors="replace"), np.uint8), np.array([[0, len(text)]]))[0, 0]
    )


def format_of(first: str, may_be_excel: bool) -> str:
    """How bare numbers are meant in a column that starts so."""
    # Ten digits are an epoch too, of 2033 or later.
    if re.fullmatch(r"(19[5-9]|20[0-4])\d{5,}", first) and (len(first) != 10 or "2000" < first < "2031"):
        spelling = _COMPACT.get(len(first))
        if spelling and not np.isnan(_as_spelt(pl.Series([first]), spelling)[0, 0]):
            return spelling
    if may_be_excel and _EXCEL_2000 <= (days := seconds_of(first)) <= _EXCEL_2050:
        rounding = 86_400 * 10.0 ** -len(first[6:])
        if abs(days * 86_400 - round(days * 86_400)) <= max(rounding, 1e-3):  # a whole second
            return EXCEL
    return NUMBER


def from_excel(seconds: Floats) -> Floats:
    return np.where(seconds < 1e5, np.round((seconds - _EXCEL_1970) * 86_400, 3), seconds)


def read_times(texts: pl.Series, schema: Schema, given: str | None) -> Floats:
    """Like `scan`, for any spelling. The first day that has one reading settles `schema.day_order`."""
    spelling = given or schema.time_format or NUMBER
    times = _scan_texts(texts) if spelling in (NUMBER, EXCEL) else _as_spelt(texts, spelling)
    if spelling == EXCEL and len(schema.time) > 1:
        times[0] = _days_with_clocks(texts, schema)
    if given in (None, NUMBER, EXCEL) and len(unread := np.flatnonzero(np.isnan(times[0]))):
        times[:, unread] = _scan_texts(_respelt(texts[unread], schema))
    return times


def _days_with_clocks(texts: pl.Series, schema: Schema) -> Floats:
    """Excel's days, each followed by a clock or by a fraction of a day."""
    days, clocks = texts.str.splitn(" ", 2).struct.unnest().fill_null("")
    fractions, seconds = _scan_texts(clocks)[0], _scan_texts(_respelt(clocks, schema))[0]
    return np.asarray(_scan_texts(days)[0] + np.where(np.isnan(fractions), seconds / 86_400, fractions))


def _scan_texts(texts: pl.Series) -> Floats:
    edges = np.append(0, texts.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy())
    data = np.frombuffer(texts.str.join().item().encode(), np.uint8)
    return scan(data, np.column_stack([edges[:-1], edges[1:]]))


def _as_spelt(texts: pl.Series, spelling: str) -> Floats:
    pattern = spelling.replace(".%f", "%.f")
    if re.search("%[HI]", pattern) and "%M" not in pattern:  # polars takes no hour without its minute
        texts, pattern = texts + "|00", f"{pattern}|%M"
    try:
        moments = texts.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise SettingsError(f"--time-format {spelling!r}: {str(error).splitlines()[0]}") from None
    seconds, local = moments.dt.epoch("us").to_numpy() / 1e6, np.full(len(texts), np.nan)
    if _OFFSET_DIRECTIVE.search(pattern):
        # Polars gives the moment in UTC, but its day and its clock as written.
        local = texts.str.to_date(pattern, strict=False).dt.epoch("s").to_numpy()
        local = local + texts.str.to_time(pattern, strict=False).to_physical().to_numpy() / 1e9
    return np.where(np.abs(seconds) <= LAST_SECOND, [seconds, np.rint(local - seconds)], np.nan)


def _respelt(texts: pl.Series, schema: Schema) -> pl.Series:
    """In ISO 8601. A batch has few days, so those are read one by one."""
    for pattern, replacement in _REWRITES:
        texts = texts.str.replace(pattern, replacement)
    days, clocks = texts.str.extract_groups(_DAY_AND_CLOCK).struct.unnest().fill_null("")
    distinct, before = days.unique(maintain_order=True), schema.day_order
    iso = days.replace_strict({day: _iso_day(day, before) for day in distinct}, return_dtype=pl.String)
    proofs = (day for day in distinct if len(_readings(day)) == 1 and None not in _readings(day))
    if before is None and (proof := next(proofs, None)):
        [schema.day_order] = _readings(proof)
        after = days.replace_strict({day: _iso_day(day, schema.day_order) for day in distinct})
        iso = after.zip_with((days == proof).cum_max(), iso)
    return (iso + " " + clocks).str.strip_chars().zip_with((iso != "") & (texts != ""), texts)


@lru_cache(maxsize=4096)
def _readings(day: str) -> dict[DayOrder | None, str]:
    readings: dict[DayOrder | None, str] = {} if day else {None: "1970-01-01"}
    for order, spellings in _DAYS.items():
        for spelling in spellings:
            with suppress(ValueError):
                readings.setdefault(order, datetime.strptime(day, spelling).date().isoformat())
    return readings


def _iso_day(day: str, order: DayOrder | None) -> str:
    """Empty if it has no reading, or two, as 01/02/2024 has."""
    readings = {iso for each, iso in _readings(day).items() if order is None or each in (order, None)}
    return readings.pop() if len(readings) == 1 else ""
