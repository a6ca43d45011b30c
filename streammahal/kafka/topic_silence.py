"""Which partition reports a silence, so that a topic that stops pages once and not once a partition.

Every worker sees the end offsets of all partitions, so they agree on it without talking to each other.
"""

import math

_LEAST_SLACK_SECONDS = 2  # end offsets are read once a second


class TopicSilence:
    """When each of a topic's partitions last grew, by the clock of `now`."""

    def __init__(self) -> None:
        self._ends: dict[int, int] = {}
        self._grew_at: dict[int, float] = {}
        self._covered_at: dict[int, float] = {}

    def note(self, ends: dict[int, int], now: float) -> None:
        self._grew_at |= {number: now for number, end in ends.items() if end != self._ends.get(number, 0)}
        self._ends = ends

    def should_report(self, number: int, position: int, wait: float, now: float) -> bool:
        """For a partition that has had no record for `wait` seconds. Ask at each poll while that lasts.

        Of partitions that stop together with the whole topic, the longest reports. When the topic
        resumes, the others have that wait again.
        """
        if position < self._ends.get(number, 0):
            return False  # its records are there, but the worker is behind
        if self._is_covered(number, max(wait / 2, _LEAST_SLACK_SECONDS)):
            self._covered_at[number] = now
        return now - self._covered_at.get(number, -math.inf) > wait

    def _is_covered(self, number: int, slack: float) -> bool:
        stopped_at = self._grew_at.get(number, -math.inf)
        if not self._grew_at or max(self._grew_at.values()) > stopped_at + slack:
            return False
        together = (other for other, grew_at in self._grew_at.items() if grew_at >= stopped_at - slack)
        return max(together, key=lambda other: (self._ends[other], -other)) != number
