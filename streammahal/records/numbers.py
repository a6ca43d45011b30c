"""How numbers and missing values are spelt."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from streammahal.records.scanners.cells import BOOLEANS, MISSING

PLAIN = {
    mark: re.compile(rf"(?i)^ *([+-]?[0-9]+([{mark or '.'}][0-9]+)?(e[+-]?[0-9]{{1,4}})?|true|false) *$")
    for mark in (".", ",", None)
}
"""By decimal mark: what the scanners take for a number."""

_WORDS = dict.fromkeys(MISSING, math.nan) | BOOLEANS
_MULTIPLES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_MULTIPLES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_FRACTIONS = {"m": 1e-3, "\N{GREEK SMALL LETTER MU}": 1e-6, "u": 1e-6, "n": 1e-9}
_SI = ["W", "Wh", "V", "VA", "A", "Hz", "Pa", "bar", "J"]
_COUNTED = ["", "B", "b", "bit", "bps", "p", "req", "ops", "io"]
_UNITS = (
    {prefix + unit: size for prefix, size in _MULTIPLES.items() for unit in _SI + _COUNTED}
    | {prefix + unit: size for prefix, size in _FRACTIONS.items() for unit in [*_SI, "s"]}
    | dict.fromkeys(["%", "%H", "°", "°C", "°F", "dB", "dBm", "ppm", "rpm", "psi", "€", "$", "£", "s"], 1.0)
    | {"hPa": 100.0, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "min": 60.0, "mins": 60.0}
    | {"hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0, "week": 604800.0, "weeks": 604800.0}
)
"""Each in its base unit. "m" is not here: it may be metres, minutes or thousandths."""

_LEAST_KELVIN = 100

_BARE = re.compile(r"[+-]?((\d++\.?\d*+|\.\d++)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d*)?", re.ASCII)
_FRACTION = re.compile(r"[+-]?(\d*|\d{1,3}(?:[., ]\d{3})+)(?P<mark>[.,])\d+([eE][+-]?\d+)?")
_THOUSANDS_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
# A code such as 12A or 3b is no quantity, so those units need a space.
_QUANTITY = re.compile(
    r"(?P<sign>-?)[$€£]?(?P<digits>[-+\d., ]++)(?!(?<! )[ABVWJPTbp]$)(?P<unit>[^\d/]*+)(/s)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")


def parse_number(text: str, mark: str | None = ".", *, unit: str = "") -> float | None:
    """The number in `text`; NaN if it says "missing"; None if it is text. `mark` is None until known.

    A quantity is given in `unit`, or else in its base unit.
    """
    if mark != "," and _BARE.fullmatch(text):
        return float(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number = _bare_number(text.lower(), mark)
    if number is None and (quantity := _QUANTITY.fullmatch(text)) and quantity["unit"] in _UNITS:
        number = _bare_number(quantity["sign"] + quantity["digits"].strip(), mark)
        return number and number * (_UNITS[quantity["unit"]] / _UNITS[unit])
    return number


def is_kelvin(text: str, mark: str | None) -> bool:
    """Whether a column that opens so is in kelvin. Grafana spells thousands alike, as in `1.20 K`."""
    return text.split()[-1:] == ["K"] and (parse_number(text, mark, unit="K") or 0) >= _LEAST_KELVIN


def _bare_number(text: str, mark: str | None) -> float | None:
    if mark == ",":
        text = text.translate(_SWAP_MARKS)
    if negative := _ACCOUNTANTS_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if _BARE.fullmatch(text):
        return float(text)
    grouped = _GROUPED.fullmatch(text)
    return float(text.replace(grouped[1], "")) if grouped and (mark or grouped[1] != ",") else None


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that most fractions use. 1,234 alone decides only between semicolons."""
    clear: Counter[str] = Counter()
    unclear = set()
    for cell in cells:
        if fraction := _FRACTION.fullmatch(_without_unit(unicodedata.normalize("NFKC", cell).strip())):
            if _THOUSANDS_OR_FRACTION.fullmatch(fraction[0]):
                unclear.add(fraction["mark"])
            else:
                clear[fraction["mark"]] += 1
    if clear:
        return clear.most_common(1)[0][0]
    if "," in unclear and delimiter == ";":
        return ","
    return "." if "." in unclear else None


def _without_unit(text: str) -> str:
    quantity = _QUANTITY.fullmatch(text)
    return quantity["digits"].strip() if quantity and quantity["unit"] in _UNITS else text
