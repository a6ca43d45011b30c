"""Avro schemas as instructions that copy a message to JSON. `reader.py` runs them.

An instruction is an operation and two arguments. A record with a `double` named flow is:

    TEXT '{"flow":'   DOUBLE   TEXT '}'   RETURN

Only what decides the bytes is read from a schema. Defaults, for one, are not, since registries accept
invalid ones.
"""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from streammahal.records.batch import BadRecord

(
    TEXT,  # write `texts[first:second]`
    JUMP,  # to `first`
    CALL,  # the named type at `first`
    RETURN,
    CHOOSE,  # read a number below `first`, and skip that many instructions
    OPEN_LIST,
    NEXT_ITEM,  # of an array or a map; after the last, jump to `first`
    BOOLEAN,
    LONG,
    FLOAT,
    DOUBLE,
    STRING,
    BYTES,  # `first` of them, or as many as the message says if that is -1
    DECIMAL,  # the same, with `second` digits after the point
    TIME,  # `first` ticks make a second, and `second` has the parts to write
) = range(15)
DATE_PART, CLOCK_PART, UTC_PART = 1, 2, 4

_PRIMITIVES = {
    "boolean": BOOLEAN,
    "int": LONG,
    "long": LONG,
    "float": FLOAT,
    "double": DOUBLE,
    "string": STRING,
}
_TICKS = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
_PARTS = {
    "time": CLOCK_PART,
    "local-timestamp": DATE_PART | CLOCK_PART,
    "timestamp": DATE_PART | CLOCK_PART | UTC_PART,
}
_TIMES = {"date": (1, DATE_PART)} | {
    f"{kind}-{unit}": (ticks, parts) for kind, parts in _PARTS.items() for unit, ticks in _TICKS.items()
}
_MOST_SCALE = 1000


class Program:
    """The instructions of any number of schemas, since a topic can mix them."""

    def __init__(self) -> None:
        self.instructions = np.empty((0, 3), np.int64)
        self.texts = np.empty(0, np.uint8)

    def add(self, schema: str, references: Iterable[str] = ()) -> int:
        """Where the schema's instructions start. Each reference comes after those that it needs."""
        writer = _Writer(len(self.instructions), len(self.texts))
        try:
            for text in [*references, schema]:
                start = writer.here
                writer.write(json.loads(text), "")
                writer.emit(RETURN)
            instructions = np.array(writer.instructions, np.int64)
        except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
            raise BadRecord(f"it is not an Avro schema ({type(error).__name__}: {error})") from None
        self.instructions = np.vstack([self.instructions, instructions])
        self.texts = np.concatenate([self.texts, np.frombuffer(writer.texts, np.uint8)])
        return start


class _Writer:
    def __init__(self, first_instruction: int, first_text: int) -> None:
        self.instructions: list[list[int]] = []
        self.texts = bytearray()
        self._first_instruction, self._first_text = first_instruction, first_text
        self._named: dict[str, int] = {}

    @property
    def here(self) -> int:
        return self._first_instruction + len(self.instructions)

    def emit(self, operation: int, first: int = 0, second: int = 0) -> list[int]:
        """Gives the instruction, so that a jump can be aimed later."""
        self.instructions.append([operation, first, second])
        return self.instructions[-1]

    def write(self, schema: Any, namespace: str) -> None:
        if isinstance(schema, list):
            self._choice([partial(self.write, branch, namespace) for branch in schema])
            return
        schema = {"type": schema} if isinstance(schema, str) else schema
        kind = schema["type"]
        if not isinstance(kind, str):
            self.write(kind, namespace)
        elif kind in ("int", "long") and schema.get("logicalType") in _TIMES:
            self.emit(TIME, *_TIMES[schema["logicalType"]])
        elif kind in _PRIMITIVES:
            self.emit(_PRIMITIVES[kind])
        elif kind == "null":
            self._text("null")
        elif kind == "bytes":
            self._bytes(schema, -1)
        elif kind in ("array", "map"):
            self._list(schema, namespace)
        elif kind in ("record", "error", "enum", "fixed"):
            self._define(schema, namespace)
        elif names := [name for name in (f"{namespace}.{kind}", kind) if name in self._named]:
            self.emit(CALL, self._named[names[0]])
        else:
            raise BadRecord(f"it does not define the type {kind!r}")

    def _define(self, schema: dict[str, Any], namespace: str) -> None:
        """A named type is written once and called, since it may contain itself."""
        name = schema["name"]
        if "." not in name and (namespace := schema.get("namespace", namespace)):
            name = f"{namespace}.{name}"
        over = self.emit(JUMP)
        start = self._named[name] = self.here
        if schema["type"] == "enum":
            self._choice([partial(self._text, json.dumps(symbol)) for symbol in schema["symbols"]])
        elif schema["type"] == "fixed":
            self._bytes(schema, max(int(schema["size"]), 0))
        else:
            for number, field in enumerate(schema["fields"]):
                self._text(f"{',' if number else '{'}{json.dumps(field['name'], ensure_ascii=False)}:")
                self.write(field["type"], name.rpartition(".")[0])
            self._text("}" if schema["fields"] else "{}")
        self.emit(RETURN)
        over[1] = self.here
        self.emit(CALL, start)

    def _choice(self, branches: Sequence[partial[None]]) -> None:
        self.emit(CHOOSE, len(branches))
        entries, exits = [self.emit(JUMP) for _ in branches], []
        for entry, write in zip(entries, branches, strict=True):
            entry[1] = self.here
            write()
            exits.append(self.emit(JUMP))
        for jump in exits:
            jump[1] = self.here

    def _list(self, schema: dict[str, Any], namespace: str) -> None:
        is_map = schema["type"] == "map"
        self._text("{" if is_map else "[")
        self.emit(OPEN_LIST)
        loop, next_item = self.here, self.emit(NEXT_ITEM)
        if is_map:
            self.emit(STRING)
            self._text(":")
        self.write(schema["values" if is_map else "items"], namespace)
        self._text(",")
        self.emit(JUMP, loop)
        next_item[1] = self.here
        self._text("}" if is_map else "]")

    def _bytes(self, schema: dict[str, Any], size: int) -> None:
        scale = int(schema.get("scale", 0)) if schema.get("logicalType") == "decimal" else -1
        self.emit(DECIMAL if 0 <= scale <= _MOST_SCALE else BYTES, size, scale)

    def _text(self, text: str) -> None:
        start = self._first_text + len(self.texts)
        self.texts += text.encode()
        self.emit(TEXT, start, self._first_text + len(self.texts))
