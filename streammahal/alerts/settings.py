"""Settings of incidents and notifications."""

from typing import Annotated

from streammahal.settings import Settings, about


class IncidentSettings(Settings, frozen=True):
    """Incidents"""

    open_after: Annotated[int, about("Flags close together that open an incident.", ge=1, le=10**9)] = 4
    open_below: Annotated[
        float, about("A single flag opens an incident below this p-value.", metavar="P", ge=0, le=1)
    ] = 1e-7
    resolve_after: Annotated[
        int, about("Normal records in a row that resolve an incident.", ge=1, le=10**9)
    ] = 30
    silent_after: Annotated[
        float, about("Seconds without any record that resolve all incidents.", metavar="SECONDS", gt=0)
    ] = 3600


class NotifySettings(Settings, frozen=True):
    """Notifications"""

    webhook: Annotated[tuple[str, ...], about("Post incidents to this address as JSON.", metavar="URL")] = ()
    alertmanager: Annotated[
        tuple[str, ...], about("Send incidents to this Prometheus Alertmanager.", metavar="URL")
    ] = ()
    notify: Annotated[
        tuple[str, ...],
        about("Slack, PagerDuty, e-mail and so on, as an Apprise URL. Keep it in a variable.", metavar="URL"),
    ] = ()
    notify_max_age: Annotated[
        float,
        about("Send no incident that was over this long before it was read.", metavar="SECONDS", gt=0),
    ] = 3600
