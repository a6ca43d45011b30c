"""`streammahal notify`: send a test notification."""

from contextlib import closing
from typing import Any

import click

from streammahal.alerts.settings import NotifySettings
from streammahal.cli.options import load, options
from streammahal.errors import SettingsError, StreamMahalError


@click.command()
@options(NotifySettings)
def command(**flags: Any) -> None:
    """Send a test notification to each receiver."""
    from streammahal.alerts.incident import example
    from streammahal.alerts.receivers import DeliveryError, receivers

    chosen = receivers(load(NotifySettings, flags))
    if not chosen:
        raise SettingsError("No receiver is set. Give --webhook, --alertmanager or --notify a URL.")
    incident = example()
    failures = []
    for receiver in chosen:
        try:
            with closing(receiver):
                receiver.send([incident])
            click.echo(f"Sent test incident {incident.id} to {receiver.name}.")
        except DeliveryError as error:
            failures.append(f"Could not notify {receiver.name}: {error}.")
    if failures:
        raise StreamMahalError(" ".join(failures))
