"""What a saved model has learned, for a terminal."""

import math
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

from streammahal.alerts.incident import short_name
from streammahal.cli.model_summary import LISTED, FleetSummary, ModelSummary
from streammahal.records.text import listed, printable


def print_summary(summary: ModelSummary | FleetSummary) -> None:
    # With markup and emoji off, a name such as "[red]" or ":fire:" is printed as it is.
    console = Console(markup=False, emoji=False, highlight=False)
    settings = ", ".join(f"{name}={value}" for name, value in summary.settings.items() if value is not None)
    headline, *details = _of_fleet(summary) if isinstance(summary, FleetSummary) else _of_model(summary)
    for part in (headline, f"Settings: {printable(settings)}", *details):
        console.print(part)
    if summary.open_incidents:
        console.print(f"Open incidents: {len(summary.open_incidents):,}")
        for incident in summary.open_incidents[:LISTED]:
            console.print(f"  {incident.message}")


def _of_model(model: ModelSummary) -> list[str | Table]:
    state = f"Warm-up is {_percent(model.warmup_progress)} done."
    if model.threshold_sq is not None:
        state = f"It flags a squared distance above {model.threshold_sq:.4g}."
    features = (
        (each.name, _mean(each.mean, each.std), _figure(each.std), _figure(each.std_given_others))
        for each in model.features
    )
    parts: list[str | Table] = [
        f"A model of {len(model.features):,} features, learned from {model.rows:,} rows. {state}",
        _table(("Feature", "Mean", "Std. dev.", "Std. dev. given the others"), features),
        "Any cycles are taken out, and a running total is given as its rate.",
    ]
    if model.correlations:
        pairs = ((" and ".join(each.features), f"{each.correlation:+.3f}") for each in model.correlations)
        parts.append(_table(("Move together most", "Correlation"), pairs))
    return parts


def _of_fleet(fleet: FleetSummary) -> list[str | Table]:
    keys = ((each.key, f"{each.rows:,}", _percent(each.warmup_progress)) for each in fleet.first_keys)
    unlisted = fleet.key_count - len(fleet.first_keys)
    return [
        f"Models for {fleet.key_count:,} keys, learned from {fleet.rows:,} rows: "
        f"{fleet.warm_count:,} past warm-up, {fleet.evictions:,} evicted.",
        f"Features: {listed(fleet.features)}",
        _table(("Key", "Rows", "Warm-up"), keys),
        f"{f'{unlisted:,} more keys. ' if unlisted else ''}--key KEY shows what one has learned.",
    ]


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Table:
    numbers = (Column(heading, justify="right", overflow="fold") for heading in headings[1:])
    table = Table(Column(headings[0], overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for name, *cells in rows:
        table.add_row(short_name(name), *cells)
    return table


def _percent(fraction: float) -> str:
    return f"{math.floor(100 * fraction)}%"


def _figure(value: float, digits: int = 4) -> str:
    return f"{value:,.{digits}g}" if math.isfinite(value) else "-"


def _mean(mean: float, std: float) -> str:
    """With enough digits to show changes of the size of the standard deviation."""
    return _figure(
        mean, min(3 + math.ceil(math.log10(abs(mean) / std)), 17) if 0 < std < abs(mean) / 10 else 4
    )
