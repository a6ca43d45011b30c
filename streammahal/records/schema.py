"""What each column of a stream is. The settings and `Inference` change it, and each batch carries a copy."""

from typing import Literal

import msgspec

OPENING_RECORDS = 40
MAX_NAMES = 10_000

Kind = Literal[
    "empty so far",
    "text",
    "text mixed with numbers",
    "a time",
    "an id or counter",
    "excluded",
    "as before",
    "not asked for",
    "too many features",
]
_BY_SETTINGS = ("excluded", "as before", "not asked for")
DayOrder = Literal["day first", "month first"]


class Schema(msgspec.Struct, kw_only=True, omit_defaults=True):
    features: list[str] = []
    """In the order of a batch's values. One that has turned to text keeps its place."""
    left_out: dict[str, Kind] = {}
    in_kelvin: list[str] = []
    """The features in which K is the unit, and does not mean thousands."""

    time: tuple[str, ...] = ()
    """Its column, or the columns of its parts."""
    time_template: str = "{}"
    """How the parts are put together."""
    time_format: str | None = None
    """What the first time showed of how bare numbers are meant; empty for epochs."""
    day_order: DayOrder | None = None

    records: int = 0
    """How many have been read, good or bad."""
    opening: int = OPENING_RECORDS
    """For so many more good records, another column may yet prove to be the time."""
    first_times: dict[str, str] = {}
    """During the opening, the first value of each such column."""
    doubts: dict[str, tuple[int, int]] = {}
    """For a column that may become or cease to be a feature: the weight against it, and its last record."""
    stray_numbers: dict[str, int] = {}
    """How often numbers in a column of text came to nothing."""

    def leave_out(self, name: str, kind: Kind) -> None:
        if len(self.left_out) < MAX_NAMES or name in self.left_out or name in self.features:
            self.left_out[name] = kind

    def copy(self) -> "Schema":
        return msgspec.convert(msgspec.to_builtins(self), Schema)

    def reconsidered(self) -> "Schema":
        """For other settings: what the old ones left out gets another look."""
        kept = {name: kind for name, kind in self.left_out.items() if kind not in _BY_SETTINGS}
        return msgspec.structs.replace(self.copy(), left_out=kept)

    @classmethod
    def of_format_1(cls, roles: dict[str, int]) -> "Schema":
        """Release 0.1.0 stored -2 for the time, -4 for a column left out, and a count for one with text."""
        time = tuple(name for name, role in roles.items() if role == -2)[:1]
        kinds: dict[str, Kind] = {name: "as before" if role < 0 else "text" for name, role in roles.items()}
        kinds |= dict.fromkeys(time, "a time")
        return cls(left_out=kinds, time=time, opening=OPENING_RECORDS - 1)
