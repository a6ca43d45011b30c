"""A run's totals for Prometheus. No label holds a key, so the number of series is bounded."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streammahal.web.monitor import Monitor


def registry_of(monitor: Monitor) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Run(monitor))
    ProcessCollector(registry=registry)
    return registry


class _Run(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor, tally, probes = self._monitor, self._monitor.tally, self._monitor.probes
        for name, about, count in (
            ("records", "Records scored or learned in warm-up.", tally.records),
            ("rows", "Rows scored or learned: windows with --window, and else records.", tally.rows),
            ("flagged", "Rows flagged as outliers.", tally.flagged),
            ("rejected", "Records set aside as unusable.", tally.rejected),
            ("tombstones", "Kafka tombstones skipped.", probes.tombstones()),
            ("incidents", "Incidents opened.", tally.incidents),
            ("evictions", "Keys dropped to make room for others.", tally.evictions),
            ("left_out", "Records whose key has no model, for lack of room.", tally.left_out.records),
            ("muted", "Rows under a mute.", tally.muted),
            ("failed_deliveries", "Attempts to notify that failed.", probes.failed_deliveries()),
        ):
            yield CounterMetricFamily(f"streammahal_{name}", about, count)
        for name, about, level in (
            ("records_per_second", "Records a second, over the last few seconds.", monitor.rate),
            ("healthy", "1 while /health answers ok, and else 0.", monitor.problem() is None),
            ("open_incidents", "Incidents open now.", monitor.open_incidents),
            ("active_mutes", "Mutes in force now.", len(monitor.mutes)),
            ("keys", "Models held: one a key, or one a partition if there is no key.", monitor.models),
            ("warming_keys", "Models still in warm-up.", monitor.warming),
            ("pending_deliveries", "Notifications not yet delivered.", probes.pending_deliveries()),
        ):
            yield GaugeMetricFamily(f"streammahal_{name}", about, level)
        if probes.lag:
            labels = ["topic", "partition"]
            lag = GaugeMetricFamily("streammahal_lag_records", "Records not yet scored.", labels=labels)
            for (topic, partition), behind in probes.lag().items():
                lag.add_metric([topic, str(partition)], behind)
            yield lag
