"""What windows, single readings and the page cost, each beside our own plain run on the same numbers.

Files are timed as whole processes on one core, in readings a second. The page is timed in the loop, in rows
a second. Run alone: python -m benchmarks.speed features
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.detect import FEATURES, timed_detect
from streammahal.records.batch import Batch
from streammahal.stream.loop import run
from streammahal.stream.pipeline import Pipeline
from streammahal.stream.settings import ModelSettings
from streammahal.stream.sinks import Tally
from streammahal.web.monitor import Monitor

HOSTS, SECONDS_APART = 20, 30
SMALL, LARGE = 2000, 250_000  # rows
PAGE_CASES = ((20, 100_000), (2000, 2_000_000), (30_000, 3_000_000))  # rows in a batch, and in all
PAGE_FAULTS = 200


def rows(scale: float = 1.0) -> Iterator[tuple[str, str, float, float]]:
    """(work, peer, our rate, the peer's)."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stream")
        list(_file_rows(path, _table(SMALL)))  # compiles, if need be
        for count in (SMALL, max(int(LARGE * scale), SMALL)):
            yield from _file_rows(path, _table(count))
    for size, count in PAGE_CASES:
        batches = _batches(max(int(count * scale), SMALL), size)
        runs = [[_loop_rate(batches, has_page=each) for each in (True, False)] for _ in range(3)]
        yield f"the page, batches of {size:,}", "our loop without it", *np.max(runs, axis=0)


def _table(count: int) -> pl.DataFrame:
    """Hosts that report in turn, with a daily cycle."""
    seconds = 1_700_000_000 + np.arange(count) // HOSTS * SECONDS_APART
    values = np.random.default_rng(0).standard_normal((count, len(FEATURES)))
    values[:, 0] += 3 * np.sin(2 * np.pi * seconds / 86_400)
    hosts = "web-" + pl.Series(np.arange(count) % HOSTS).cast(pl.String)
    return pl.DataFrame(values.round(4), FEATURES).with_columns(time=seconds, host=hosts)


def _file_rows(path: Path, table: pl.DataFrame) -> Iterator[tuple[str, str, float, float]]:
    readings = len(table) * len(FEATURES)

    def rate(expected: str, *flags: str) -> float:
        seconds, summary = timed_detect(path, ("--key", "host", *flags))
        if f"of {HOSTS} keys{expected}" not in summary or ", 0 rejected" not in summary:
            raise RuntimeError(f"detect did not read all of the input: {summary}")
        return readings / seconds

    table.write_csv(path)
    peer, as_rows = rate(""), f" in {len(table):,} rows"
    rates = {"5-minute windows": rate(" in ", "--window", "5m", "--aggregate", "count,mean(x0),p95(x1)")}
    table.unpivot(index=["time", "host"]).sort("time", "host", maintain_order=True).write_csv(path)
    rates["one reading a record"] = rate(as_rows, "--names-from", "variable", "--values-from", "value")
    line = f"system,host={{}} {','.join(f'{name}={{}}' for name in FEATURES)} {{}}000000000"
    path.write_text("\n".join(table.select(pl.format(line, "host", *FEATURES, "time")).to_series()))
    rates["line protocol"] = rate(as_rows)
    path.write_bytes(b"".join(_otlp_requests(table)))
    rates["OTLP"] = rate(as_rows)
    for work, ours in rates.items():
        yield f"detect, {work}, {readings:,} readings", "our detect on a CSV table", ours, peer


def _otlp_requests(table: pl.DataFrame) -> Iterator[bytes]:
    """One for each row, after its size, as the collector's file exporter writes them."""
    request = MetricsData()
    resource = request.resource_metrics.add()
    host, scope = resource.resource.attributes.add(key="host").value, resource.scope_metrics.add()
    points = [scope.metrics.add(name=name).gauge.data_points.add() for name in FEATURES]
    for *values, second, host.string_value in table.iter_rows():
        for point, value in zip(points, values, strict=True):
            point.as_double, point.time_unix_nano = value, second * 10**9
        yield request.ByteSize().to_bytes(4) + request.SerializeToString()


def _batches(count: int, size: int) -> list[Batch]:
    table = _table(count)
    values, times = table[FEATURES].to_numpy(order="c").copy(), table["time"].to_numpy().astype(float)
    values[np.random.default_rng(1).integers(count, size=PAGE_FAULTS)] += 10
    whole = Batch(tuple(FEATURES), values, np.arange(count), table["host"], times)
    return [whole.take(np.arange(start, min(start + size, count))) for start in range(0, count, size)]


def _loop_rate(batches: list[Batch], *, has_page: bool) -> float:
    """With nothing to decode or print, so the page's share is as large as it gets."""
    pipelines, tally = {None: Pipeline.start(ModelSettings(), keyed=True)}, Tally()
    polls = ([batch] for batch in batches)
    source = SimpleNamespace(poll=lambda: next(polls, None), commit=lambda outcomes, last: outcomes)
    monitor = Monitor("", pipelines, tally, live=True) if has_page else None
    started = time.perf_counter()
    run(source, pipelines, [tally], threading.Event(), monitor)
    return tally.rows / (time.perf_counter() - started)
