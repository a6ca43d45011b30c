"""`streammahal notify`: send a test notification."""

from contextlib import ExitStack
from typing import Any

import click
from msgspec.structs import replace

from streammahal.alerts.settings import NotifySettings
from streammahal.cli.options import load, options
from streammahal.errors import SettingsError, StreamMahalError


@click.command()
@options(NotifySettings)
def command(**flags: Any) -> None:
    """Send a test notification to each receiver."""
    from streammahal.alerts.incident import Incident, example
    from streammahal.alerts.notifier import receivers
    from streammahal.alerts.receivers import DeliveryError, Receiver

    chosen = receivers(load(NotifySettings, flags))
    if not chosen:
        raise SettingsError("No receiver is set. Give --webhook, --alertmanager or --notify a URL.")
    incident = example()
    failures = []

    def send(receiver: Receiver, record: Incident, done: str) -> bool:
        try:
            receiver.send([record])
        except DeliveryError as error:
            failures.append(f"Could not notify {receiver.name}: {error}.")
            return False
        click.echo(done.format(f"test incident {record.id}", receiver.name))
        return True

    with ExitStack() as stack:
        for receiver in chosen:
            stack.callback(receiver.close)
        paged = [each for each in chosen if send(each, incident, "Sent {} to {}.") and each.is_on_call]
        if paged:
            click.pause("Press any key to close the page.")
        for receiver in paged:
            send(receiver, replace(incident, status="resolved"), "Closed {} in {}.")
    if failures:
        raise StreamMahalError(" ".join(failures))
