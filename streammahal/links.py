"""Addresses on the live page."""

from urllib.parse import urlencode


def incident_link(page_url: str, key: str | None, incident_id: str) -> str:
    """The address that opens one incident, such as `http://host:8080/#key=pump-7&incident=9f2c`."""
    place = {"incident": incident_id} if key is None else {"key": key, "incident": incident_id}
    return f"{page_url}#{urlencode(place, errors='replace')}"
