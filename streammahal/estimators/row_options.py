"""The options that `process` takes, with or without keys."""

from collections.abc import Sequence
from typing import Any, TypedDict

from streammahal.arrays import Floats
from streammahal.errors import did_you_mean
from streammahal.estimators import contexts
from streammahal.estimators.tables import Name, Names, as_rows, times_of


class RowOptions(TypedDict, total=False):
    """`Detector.process` describes them."""

    features: Sequence[Name] | None
    times: Any
    utc_offsets: Any
    explain: Any
    bands: bool


def read_rows(
    X: Any, learn: Any, options: RowOptions, *, by_row: bool = False
) -> tuple[Floats, Names | None, contexts.Contexts]:
    """The values, their names, and what the kernel is told of each row. Nothing changes if this raises."""
    for name in options.keys() - RowOptions.__annotations__:
        raise TypeError(f"process has no option {name!r}.{did_you_mean(name, RowOptions.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in options.items() if name != "bands"}
    values, names, dates = as_rows(X, given.pop("features", None))
    if given.get("times") is None:
        given["times"] = times_of(X, dates)
    return values, names, contexts.of_rows(len(values), learn, by_row=by_row, **given)
