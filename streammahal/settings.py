"""Typed groups of settings. A field is at once a flag, an environment variable and a config key."""

from typing import Any

import msgspec


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base of each group. Modules that define groups import nothing heavy: `--help` loads them."""


def about(description: str, *, metavar: str | None = None, secret: bool = False, **limits: Any) -> Any:
    """Annotate a field. A secret has no flag, since other users of a machine can read command lines."""
    return msgspec.Meta(description=description, extra={"metavar": metavar, "secret": secret}, **limits)
