"""Chat, e-mail and on-call services, through Apprise."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, cast

import apprise
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from streammahal.alerts.incident import Incident
from streammahal.alerts.messages import Message, message_about
from streammahal.alerts.receivers import DeliveryError, HttpClient, Receiver
from streammahal.errors import SettingsError

# What Apprise's plugins call the id of a page.
_PAGE_IDS = ("dedup", "alias", "entity_id")
# Their plugins close only the alerts that this process opened, so we close them by their alias.
_ALERT_APIS = {"opsgenie": OPSGENIE_API_LOOKUP, "jira": JIRA_API_LOOKUP}
_MARKUP_BYTES = 16  # what Apprise puts between a title and its body


class Service(Receiver):
    """A service that people read. An on-call one gets a page at a time; others, a summary of any number."""

    def __init__(self, name: str, address: str, page_url: str | None) -> None:
        super().__init__(name, page_url)
        self._apprise = apprise.Apprise()
        if not self._apprise.add(address):
            raise SettingsError(
                f"{name} is not an Apprise URL, or lacks a part. One for Slack looks like slack://A/B/C."
            )
        self._plugin = cast(Any, self._apprise[0])
        self._given = set(re.findall(r"[?&](\w+)=", address.lower()))
        self._set("overflow", apprise.OverflowMode.TRUNCATE, attribute="overflow_mode")
        if "map" in self._plugin.template_args.get("action", {}).get("values", ()):
            self._set("action", "map")  # or a resolution would open a second page
        self.is_on_call = getattr(self._plugin, "action", None) == "map"
        self.max_incidents = 1 if self.is_on_call else 1_000_000
        self._alert_api = _ALERT_APIS.get(address.partition(":")[0].lower()) if self.is_on_call else None
        self._http = HttpClient(name) if self._alert_api else None

    def send(self, incidents: Sequence[Incident], omitted: int = 0) -> None:
        title, body, link = message_about(incidents, omitted, self.page_url)
        message = _fitted(Message(_without_mentions(title), _without_mentions(body), link), self._plugin)
        severities = {incident.severity for incident in incidents if incident.status != "resolved"}
        self._set("click", link or None)
        if self.is_on_call:
            for name in _PAGE_IDS:
                self._set(name, sha256(message.title.encode()).hexdigest())
        if severities:
            self._notify(message, "failure" if "critical" in severities else "warning")
        if not severities or (self.is_on_call and not incidents[0].is_open):
            self._resolve(message)

    def close(self) -> None:
        if self._http:
            self._http.close()

    def _set(self, argument: str, value: object, attribute: str | None = None) -> None:
        """Set an argument of the URL, if the service has it and the user has not given it."""
        if argument not in self._given and hasattr(self._plugin, attribute or argument):
            setattr(self._plugin, attribute or argument, value)

    def _notify(self, message: Message, kind: str) -> None:
        body = f"{message.body}\n{message.link}".rstrip()
        with self._apprise.notify(body, message.title, kind, body_format="text") as result:
            if not result:
                # Apprise's own words may quote the address.
                status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
                if status:
                    raise DeliveryError(f"HTTP {status[1]}", status=int(status[1]))
                raise DeliveryError("no answer, or a refusal")

    def _resolve(self, message: Message) -> None:
        plugin = self._plugin
        if self._alert_api and self._http:
            self._http.post(
                f"{self._alert_api[plugin.region_name]}/{plugin.quote(plugin.alias, safe='')}/close"
                "?identifierType=alias",
                {"source": "streammahal", "note": message.body},
                {"Authorization": f"GenieKey {plugin.apikey}"},
            )
        else:
            self._notify(message, "success")


def _fitted(message: Message, plugin: Any) -> Message:
    """Shorten the body to the service's limit here, since Apprise would cut off the link at its end."""
    room = plugin.body_maxlen - _MARKUP_BYTES
    if not plugin.title_maxlen or plugin.overflow_amalgamate_title:
        room -= len(message.title.encode())
    link = message.link if 2 * len(message.link) <= room else ""  # what happened matters more
    room -= len(link.encode())
    body = message.body.encode()
    if plugin.overflow_mode != apprise.OverflowMode.TRUNCATE or room <= 0:
        return message
    if len(body) > room:
        body = body[:room] + "…".encode()
    return Message(message.title, body.decode(errors="ignore"), link)


def _without_mentions(text: str) -> str:
    """A zero-width space keeps a key such as @everyone or <!channel> from calling anyone."""
    return re.sub(r"(@|<(?=[!#]))", "\\1\N{ZERO WIDTH SPACE}", text)
