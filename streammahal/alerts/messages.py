"""The words of a notification, about one incident or many."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from streammahal.alerts.incident import Incident, place_of, short_name
from streammahal.links import incident_link

_GROUP = "group-"
_LINES_IN_A_SUMMARY = 5
_MOST_RARITY_SAID = 1e6  # no stream has been watched for long enough to tell more


class Message(NamedTuple):
    title: str
    """The same for all records of an incident. On-call services know its page by it."""
    body: str
    link: str


def message_about(incidents: Sequence[Incident], omitted: int, page_url: str | None) -> Message:
    """`omitted` counts further incidents, which a full outbox dropped."""
    if len(incidents) + omitted > 1:
        return Message(headline(incidents, omitted), _worst_lines(incidents), page_url or "")
    [incident] = incidents
    subject = f" on {short_name(incident.key)}" if incident.key else ""
    title = f"{'Summary' if incident.status == 'summary' else 'Incident'} {incident.id}{subject}"
    label = {"open": incident.severity, "escalated": "now critical"}.get(incident.status, incident.status)
    body = f"{label.capitalize()}: {incident.message}"
    if not is_group(incident):
        body += f"\n{details(incident)}"
    return Message(title, body, link_to(incident, page_url))


def link_to(incident: Incident, page_url: str | None) -> str:
    if not page_url or incident.status == "summary" or is_group(incident):
        return page_url or ""
    return incident_link(page_url, incident.key, incident.id)


def details(incident: Incident) -> str:
    """When it began, and how rare it is."""
    place = place_of(incident.start, incident.topic, incident.unit)
    if incident.topic:
        place = f"{incident.topic}[{incident.partition}] {place}"
    since = place if incident.start_time is None else f"{incident.start_time} ({place})"
    if incident.reason in ("silence", "backlog") or not incident.rarity:
        return f"Since {since}."
    rounded = float(f"{min(incident.rarity, _MOST_RARITY_SAID):.2g}")
    how_often = "is rarer than" if incident.rarity >= _MOST_RARITY_SAID else "comes about"
    return f"Since {since}. This {how_often} once in {rounded:,.0f} {incident.unit}s."


def headline(incidents: Sequence[Incident], omitted: int = 0) -> str:
    """Such as "Incidents on 1,000 keys: 1,000 opened, 3 resolved; mostly flow"."""
    listed = [incident for incident in incidents if incident.status != "summary"]
    keys = len({incident.key for incident in listed})
    statuses = Counter(incident.status for incident in listed)
    counts = {
        "opened": statuses["open"],
        "turned critical": statuses["escalated"],
        "resolved": statuses["resolved"],
        "began and ended in old records": in_backlogs(incidents),
        "more not listed": omitted,
    }
    leading = Counter(each.causes[0].feature if each.causes else each.reason for each in listed)
    return "".join(
        [
            f"Incidents on {keys:,} keys: " if keys > 1 else "Incidents: ",
            ", ".join(f"{count:,} {words}" for words, count in counts.items() if count),
            *(f"; mostly {short_name(name)}" for name, count in leading.items() if 2 * count > len(listed)),
        ]
    )


def in_backlogs(incidents: Sequence[Incident]) -> int:
    """The number of old incidents that the summaries among these stand for."""
    return sum(incident.count for incident in incidents if incident.status == "summary")


def group_of(openings: Sequence[Incident]) -> Incident:
    """One opening that stands for all of these, for an on-call service."""
    worst = max(openings, key=lambda incident: (incident.severity == "critical", incident.peak))
    words = f"{headline(openings)}. This page closes with the last of them.\n{_worst_lines(openings)}"
    return replace(worst, id=_GROUP + worst.id, key=None, message=words)


def is_group(incident: Incident) -> bool:
    return incident.id.startswith(_GROUP)


def _worst_lines(incidents: Sequence[Incident]) -> str:
    latest = {incident.id: incident for incident in incidents}.values()
    worst = sorted(latest, key=lambda incident: (not incident.is_open, bool(incident.causes), -incident.peak))
    lines = [f"{incident.message} [{incident.id}]" for incident in worst[:_LINES_IN_A_SUMMARY]]
    if len(worst) > len(lines):
        lines.append(f"and {len(worst) - len(lines):,} more")
    return "\n".join(lines)
