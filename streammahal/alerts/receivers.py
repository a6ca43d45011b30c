"""Where notifications go. Addresses hold secrets, so messages name a receiver by its kind and number."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import msgspec

from streammahal.alerts.incident import Incident, Severity, short_name
from streammahal.alerts.messages import details, headline, in_backlogs, link_to
from streammahal.errors import SettingsError, StreamMahalError

if TYPE_CHECKING:
    from httpx import URL

TIMEOUT_SECONDS = 10
LEASE = timedelta(minutes=5)
# Alertmanager tells no one of an alert that ends within its `group_wait`, by default 30 seconds.
SHORTEST_ALERT = timedelta(seconds=40)
_CLOCK_SKEW = timedelta(seconds=1)


class DeliveryError(StreamMahalError):
    def __init__(self, reason: str, *, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.status, self.retry_after = status, retry_after
        self.is_refusal = status in (400, 413, 422)
        """The receiver objects to the message itself."""


class Receiver(ABC):
    max_incidents = 500
    """The most in one message."""
    is_on_call = False
    """Whether what it is sent opens a page, which stays open until we close it."""

    def __init__(self, name: str, page_url: str | None) -> None:
        self.name, self.page_url = name, page_url

    @abstractmethod
    def send(self, incidents: Sequence[Incident], omitted: int = 0) -> None:
        """Deliver one message, or raise DeliveryError. `omitted` more incidents are known by count only."""

    @abstractmethod
    def close(self) -> None:
        """Free any connections."""


class HttpClient:
    """Posts JSON. Its errors never quote the address."""

    def __init__(self, name: str) -> None:
        import httpx

        try:
            self._client = httpx.Client(timeout=TIMEOUT_SECONDS, headers={"Content-Type": "application/json"})
        except (ImportError, ValueError):
            raise SettingsError(f"{name} needs HTTP_PROXY and the like to name an HTTP proxy.") from None

    def close(self) -> None:
        self._client.close()

    def post(self, url: "URL | str", body: Any, headers: Mapping[str, str] | None = None) -> None:
        import httpx

        try:
            # Streamed, so that a reply's body, which may be endless, is never read.
            with self._client.stream(
                "POST", url, content=msgspec.json.encode(body), headers=headers
            ) as reply:
                if not reply.is_success:
                    phrase = httpx.codes.get_reason_phrase(reply.status_code)
                    raise DeliveryError(
                        f"HTTP {reply.status_code} {phrase}".strip(),
                        status=reply.status_code,
                        retry_after=_retry_after(reply.headers.get("Retry-After", "")),
                    )
        except httpx.TimeoutException:
            raise DeliveryError(f"no answer in {TIMEOUT_SECONDS} seconds") from None
        except httpx.NetworkError as error:
            raise DeliveryError(str(error) or "the connection broke") from None
        except httpx.HTTPError as error:  # its text may quote the request
            raise DeliveryError(f"no valid answer ({type(error).__name__})") from None


class Webhook(Receiver):
    def __init__(self, name: str, address: str, page_url: str | None) -> None:
        super().__init__(name, page_url)
        self._url, self._http = _http_url(name, address), HttpClient(name)

    def send(self, incidents: Sequence[Incident], omitted: int = 0) -> None:
        summary = incidents[0].message if len(incidents) + omitted == 1 else headline(incidents, omitted)
        body = {"summary": summary, "incidents": incidents, "omitted": omitted + in_backlogs(incidents)}
        if self.page_url:
            body["links"] = {each.id: link_to(each, self.page_url) for each in incidents}
        self._http.post(self._url, body)

    def close(self) -> None:
        self._http.close()


class Alertmanager(Webhook):
    """An open incident is an alert with a lease, which is renewed by sending it again.

    Severity is a label, and labels cannot change. So an escalation is a second alert, and both end together.
    """

    def __init__(self, name: str, address: str, page_url: str | None) -> None:
        super().__init__(name, address, page_url)
        root = self._url.path.rstrip("/").removesuffix("/api/v2/alerts")
        self._url = self._url.copy_with(path=f"{root}/api/v2/alerts")
        self._earliest_ends: dict[tuple[str, Severity], datetime] = {}

    def send(self, incidents: Sequence[Incident], omitted: int = 0) -> None:
        now = datetime.now(UTC)
        ends = {name: end for name, end in self._earliest_ends.items() if end > now}
        ends |= {
            (each.id, each.severity): now + SHORTEST_ALERT for each in incidents if each.status != "resolved"
        }
        self._earliest_ends = ends
        alerts = []
        for incident, severity in _labelled(incidents):
            alert = _alert(incident, severity, link_to(incident, self.page_url))
            # Our clock is used, as the records' may be in the future. Alertmanager keeps the first start.
            if incident.is_open:
                alerts.append(alert | {"startsAt": now, "endsAt": now + LEASE})
                continue
            # Alertmanager ends a lease early only for an end in its past. A brief alert then fires again,
            # to outlast `group_wait`.
            alerts.append(alert | {"startsAt": now - _CLOCK_SKEW, "endsAt": now - _CLOCK_SKEW})
            if (incident.id, severity) in ends:
                alerts.append(alert | {"startsAt": now, "endsAt": ends[incident.id, severity]})
        self._http.post(self._url, alerts)

    def renew(self, still_open: Sequence[Incident]) -> None:
        now = datetime.now(UTC)
        lease = {"startsAt": now, "endsAt": now + LEASE}
        alerts = [_alert(each, had, link_to(each, self.page_url)) for each, had in _labelled(still_open)]
        self._http.post(self._url, [alert | lease for alert in alerts])


def _http_url(name: str, address: str) -> "URL":
    import httpx

    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host.encode("idna") and 0 <= (url.port or 0) < 2**16:
            return url
    raise SettingsError(f"{name} is not a valid URL that starts with http:// or https://.")


def _retry_after(header: str) -> float:
    """A Retry-After header, which is a number or a date, in seconds."""
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return 0


def _labelled(incidents: Sequence[Incident]) -> list[tuple[Incident, Severity]]:
    """Each incident with each severity that it has had."""
    return [(each, had) for each in incidents for had in dict.fromkeys((each.first_severity, each.severity))]


def _alert(incident: Incident, severity: Severity, link: str) -> dict[str, Any]:
    """Labels are an alert's identity, so they hold only what never changes in an incident."""
    labels = {
        "alertname": "StreamMahalIncident",
        "incident": incident.id,
        "severity": severity,
        "key": incident.key and short_name(incident.key),
        "topic": incident.topic,
        "partition": incident.partition,
    }
    return {
        "labels": {name: str(value) for name, value in labels.items() if value not in (None, "")},
        "annotations": {"summary": incident.message, "description": details(incident)},
        **({"generatorURL": link} if link else {}),
    }
