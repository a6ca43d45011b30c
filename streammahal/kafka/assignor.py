"""Sharing partitions only among workers that have the same settings.

The settings of most workers win, and on a tie those of the oldest. So a worker that is started with other
flags by mistake scores nothing, and a rolling update takes effect halfway through.
"""

from collections import defaultdict
from typing import Any

import msgspec
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

from streammahal.kafka.group_settings import Described


class _Subscription(msgspec.Struct):
    settings: Described
    started_at: float
    sticky: bytes
    """The library's own data: the partitions that the worker had."""


class SettingsAssignor(StickyPartitionAssignor):  # type: ignore[misc]
    def __init__(self, settings: Described, started_at: float) -> None:
        super().__init__()
        self._settings, self._started_at = settings, started_at
        self.all_settings: list[Described] = []
        """Each set that some worker had at the last rebalance. The first is in force."""

    def metadata(self, topics: Any) -> Any:
        metadata = super().metadata(topics)
        sticky = bytes(metadata.user_data.encode()) if metadata.user_data else b""
        metadata.user_data = msgspec.json.encode(_Subscription(self._settings, self._started_at, sticky))
        return metadata

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        subscriptions = {each.member_id: self._subscription(each.metadata.user_data) for each in members}
        alike = defaultdict(list)
        for member in sorted(members, key=lambda each: subscriptions[each.member_id].started_at):
            subscription = subscriptions[member.member_id]
            member.metadata.user_data = subscription.sticky
            alike[frozenset(subscription.settings.items())].append(member)
        ranked = sorted(alike, key=lambda settings: -len(alike[settings]))
        shares = super().assign(cluster, alike[ranked[0]])
        all_settings = msgspec.json.encode(list(map(dict, ranked)))
        return {
            member_id: ConsumerProtocolAssignment(
                self.version,
                shares[member_id].assigned_partitions if member_id in shares else [],
                all_settings,
            )
            for member_id in subscriptions
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        super().on_assignment(assignment, generation)
        self.all_settings = msgspec.json.decode(assignment.user_data or b"[]", type=list[Described])

    def _subscription(self, data: bytes | None) -> _Subscription:
        try:
            return msgspec.json.decode(data or b"", type=_Subscription)
        except msgspec.DecodeError:  # a worker of release 0.1.0, which does not tell its settings
            return _Subscription(self._settings, self._started_at, data or b"")
