"""Settings of how records are read."""

from typing import Annotated, Literal

from streammahal.errors import SettingsError
from streammahal.settings import Settings, about


class RecordSettings(Settings, frozen=True):
    """Columns"""

    features: Annotated[
        tuple[str, ...], about("Columns to score. [the numeric ones, less ids and times]", metavar="A,B")
    ] = ()
    exclude: Annotated[tuple[str, ...], about("Columns to leave out.", metavar="A,B")] = ()
    key: Annotated[str, about("Keep one model for each value of this column.", metavar="COLUMN")] | None = (
        None
    )
    time: Annotated[str, about("The time column. [found by its name]", metavar="COLUMN")] | None = None
    time_format: (
        Annotated[str, about("How times are spelt, such as '%d/%m/%Y %H:%M'.", metavar="FORMAT")] | None
    ) = None

    def __post_init__(self) -> None:
        for name in self.features:
            if name in (self.key, self.time):
                raise SettingsError(f"{name!r} cannot be both a feature and the key or the time.")
        if self.features and set(self.features) <= set(self.exclude):
            raise SettingsError("--exclude leaves none of --features.")
        if self.key is not None and self.key == self.time:
            raise SettingsError(f"{self.key!r} cannot be both the key and the time.")


class FileSettings(Settings, frozen=True):
    """Files"""

    encoding: (
        Annotated[str, about("Such as cp1252. [UTF-8, or as a byte-order mark says]", metavar="NAME")] | None
    ) = None
    decimal: Annotated[Literal["point", "comma"], about("A table's decimal mark. [as written]")] | None = None
