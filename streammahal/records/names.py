"""What a column's name says about it, and which columns a name in the settings means."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from streammahal.spelling import fold

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+|#")

_ID = {"id", "uuid", "guid", "seq", "idx"}
_ROW = {"row", "rowid", "rownum", "seqno", "sequence", "serial", "index", "#"}
# These name measurements too (NO is a gas, I a current), so they must also start at 0 or 1.
_COUNT = {"n", "i", "no", "nr", "num", "number", "counter", "step", "tick", "frame", "cycle", "iteration"}
_COUNT |= {"record", "sample", "line", "obs", "observation", "table"}
_COUNTED = {"reading", "event", "message", "msg", "measurement"}
_NAME = {"name", "tag", "tagname", "metric", "sensor", "signal", "variable", "field", "parameter", "entity"}
_VALUE = {"value", "val", "v", "reading", "state", "measurement"}


def is_id(name: str, number: float) -> bool:
    """Whether a column that starts with `number` identifies or counts records, and measures nothing."""
    words = words_of(name)
    if not words or not number.is_integer():
        return False
    if words[-1] in _ID or words[0] in ("id", "unnamed"):
        return True
    telling = set(words) - _COUNTED
    return bool(telling) and telling <= _ID | _ROW | _COUNT and (number in (0, 1) or bool(telling - _COUNT))


def is_name(name: str) -> bool:
    """Whether a column may say what a record's one reading measures, as `tag` or `sensor_id` does."""
    return not _NAME.isdisjoint(words_of(name))


def is_value(name: str) -> bool:
    """Whether a column's name leaves open what it measures."""
    return not _VALUE.isdisjoint(words_of(name)[-1:])


def words_of(name: str) -> list[str]:
    """The words of the last part of a dotted path."""
    return [word.lower() for word in _WORD.findall(name.rstrip(".").rpartition(".")[2])]


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """`cpu.usage_user` is among `cpu.usage_*`, and among `cpu`."""
    return any(
        fold(name) == fold(each) or name.startswith(f"{each}.") or fnmatchcase(name, each)
        for each in patterns
    )
