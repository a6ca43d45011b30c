"""Errors whose message alone tells a user what to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class StreamMahalError(Exception):
    """A failure that the command line prints without a traceback (exit 1)."""


class SettingsError(StreamMahalError, ValueError):
    """A setting is unknown or out of range (exit 2)."""


class InputError(StreamMahalError, ValueError):
    """The input as a whole cannot be used."""


class ModelFileError(StreamMahalError, ValueError):
    """Stored state is damaged, of another kind, or from a newer release."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no name is close."""
    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, list(known), n=1))
