"""InfluxDB's line protocol: `measurement,tag=text field=1.5,other=2i 1700000000000000000`."""

import re

import msgspec
import numpy as np
import polars as pl

from streammahal.arrays import Ints
from streammahal.records.batch import Raw
from streammahal.records.scanners.cells import NEWLINE, join_spans

_WORD = r"(?:[^ ,=\\]|\\.)+"
_MEASUREMENT = r"(?:[^ ,\\]|\\.)+"
_TRUE, _FALSE = ("t", "T", "true", "True", "TRUE"), ("f", "F", "false", "False", "FALSE")
_NUMBER = r"-?[0-9]+i|[0-9]+u|-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_VALUE = rf'{_NUMBER}|{"|".join(sorted(_TRUE + _FALSE, reverse=True))}|"(?:[^"\\]|\\.)*"'
_FIELD = f"{_WORD}=(?:{_VALUE})"
_SERIES = f"{_MEASUREMENT}(?:,{_WORD}={_MEASUREMENT})*"
_LINE = f"^{_SERIES} +{_FIELD}(?:,{_FIELD})*(?: +-?[0-9]+)?$"
_ESCAPED = r"\\([ ,=\\])"


def is_line_protocol(text: str) -> bool:
    """Going by the first line that is no comment. Logs of `name=value` pairs have no measurement."""
    lines = (line.strip() for line in text.splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return re.match(_LINE, first) is not None and not re.match("[^ ,]*=", first)


def read_lines(raw: Raw, rows: Ints) -> tuple[pl.DataFrame, list[int]]:
    """The readings in these rows' messages, and the rows that hold a malformed line."""
    starts, ends = raw.starts[rows], raw.ends[rows]
    joined, text = join_spans(raw.data, starts, ends), pl.col("text")
    owners = rows[np.searchsorted(np.cumsum(ends - starts + 1), np.flatnonzero(joined == NEWLINE), "right")]
    texts = pl.Series([str(joined.data, "utf-8", "replace")]).str.split("\n")[0].head(len(owners))
    lines = pl.DataFrame({"message": owners, "text": texts.str.strip_chars()})
    lines = lines.filter(text != "", ~text.str.starts_with("#"))
    is_bad = ~text.str.contains(_LINE) | text.str.contains("\N{REPLACEMENT CHARACTER}", literal=True)
    malformed = lines.filter(is_bad)["message"].unique().to_list()
    messages, texts = lines.filter(~pl.col("message").is_in(malformed))

    # Patterns without groups are several times faster, so a line is checked first and then cut.
    series, times = texts.str.extract(f"^{_SERIES}", 0), texts.str.split(" ").list.last()
    distinct = [(each, *_measurement_and_tags(each)) for each in series.unique()]
    known = pl.DataFrame(distinct, dict.fromkeys(("series", "name", "tags"), pl.String), orient="row")
    readings = (
        pl.DataFrame({"message": messages, "series": series, "time": times.str.extract("^-?[0-9]+$", 0)})
        .join(known, "series", maintain_order="left")
        .select(
            "message", "time", "tags", "name", field=texts.str.strip_prefix(series).str.extract_all(_FIELD)
        )
        .explode("field")
    )
    # A number has no equals sign, so the last one in a field ends its name.
    values = readings["field"].str.split("=").list.last()
    names = readings["field"].str.strip_suffix("=" + values)
    names = names.str.replace_all(_ESCAPED, "$1") if ord("\\") in joined else names
    numbers = values.str.strip_chars_end("iu").cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        numbers = numbers.fill_null(
            values.replace_strict(dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0), default=None)
        )
    return readings.drop("field").with_columns(name=readings["name"] + "." + names, value=numbers), malformed


def _measurement_and_tags(series: str) -> tuple[str, str]:
    measurement, *pairs = re.findall(_MEASUREMENT, series)
    parts = (re.findall(f"({_WORD})=(.*)", pair)[0] for pair in pairs)
    tags = {_unescaped(name): _unescaped(text) for name, text in parts}
    return _unescaped(measurement), msgspec.json.encode(tags).decode()


def _unescaped(text: str) -> str:
    return re.sub(_ESCAPED, r"\1", text)
