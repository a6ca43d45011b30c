"""Users' text, made safe and short for a terminal."""

from collections.abc import Iterable

NOT_UTF8 = "is not UTF-8; for a file, name its --encoding (Excel on Windows writes cp1252)"


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that they cannot act."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def listed(names: Iterable[str], most: int = 30) -> str:
    every = list(names)
    shown = ", ".join(printable(name[:120]) for name in every[:most])
    return shown + (f" and {len(every) - most:,} more" if len(every) > most else "")
