"""What an operator can tell a stream. Commands are data, so they can be queued and replayed."""

import msgspec

from streammahal.records.text import listed, printable
from streammahal.stream.settings import Mute


class _Command(msgspec.Struct, frozen=True, tag_field="command", tag=str.lower, omit_defaults=True):
    pass


class AddMute(_Command, frozen=True, tag="mute"):
    mute: Mute

    def __str__(self) -> str:
        return f"mute {self.mute}"


class Unmute(_Command, frozen=True):
    """Take back every mute that a command set for this very pattern."""

    keys: str

    def __str__(self) -> str:
        return f"unmute {printable(self.keys)}"


class ModelCommand(_Command, frozen=True):
    """For one key's model, or with no key for a stream's only one. It can be limited to a partition."""

    key: str | None = None
    partition: int | None = None

    def __str__(self) -> str:
        subject = "the model" if self.key is None else printable(self.key)
        place = "" if self.partition is None else f" of partition {self.partition}"
        return f"{type(self).__name__.lower()} {subject}{place}"


class Reset(ModelCommand, frozen=True):
    """Forget what was learned."""


class Accept(ModelCommand, frozen=True):
    """Take the readings that are being flagged as normal."""


class Moved(_Command, frozen=True):
    """These keys now arrive on another partition. Workers send it, after partitions were added."""

    keys: tuple[str, ...]
    to: int
    ends: dict[int, int] = {}
    """Each partition's end offset at the time. Up to there it may still have records of these keys."""

    def __str__(self) -> str:
        return f"{listed(self.keys)} moved to partition {self.to}"


Command = AddMute | Unmute | Reset | Accept | Moved
