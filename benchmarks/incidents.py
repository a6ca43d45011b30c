"""How well incidents match the labelled events of public streams.

    python -m benchmarks.incidents DATA [--textbook] [--set resolve_after=60 ...]

DATA is as benchmarks/labelled.py describes. An event is a run of
rows labelled anomalous. An incident lasts from the row that opens it to its last flag.

    false    incidents whose flags span no anomalous row, per 10,000 normal rows
    caught   share of events that an incident overlaps
    delay    median rows from the start of a caught event until an incident is open
    a catch  incidents for each caught event; 1 is ideal
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.labelled import streams, suites
from streammahal import Detector
from streammahal.alerts.settings import IncidentSettings
from streammahal.records.batch import Batch
from streammahal.stream.pipeline import Pipeline

GAUSSIAN_ROWS = 5_000_000


def batch(values: np.ndarray) -> Batch:
    return Batch(tuple(map(str, range(values.shape[1]))), values, np.arange(len(values)))


def spans(pipeline: Pipeline, values: np.ndarray) -> np.ndarray:
    """For each incident, the rows of its first flag, its opening and its last flag."""
    events = [*pipeline.step(batch(values)).incidents, *pipeline.end_incidents("end_of_input").incidents]
    opened_at = {each.id: each.end for each in events if each.status == "open"}
    found = [(each.start, opened_at[each.id], each.end) for each in events if each.status == "resolved"]
    return np.array(found, int).reshape(-1, 3)


def judge(incidents: np.ndarray, anomalous: np.ndarray, start: int) -> tuple[Counter[str], list[int]]:
    """Counts, and the delay of each caught event."""
    _, opened, last = incidents.T
    counted = anomalous & (np.arange(len(anomalous)) >= start)
    false = sum(not anomalous[first : end + 1].any() for first, at, end in incidents if at >= start)
    counts, delays = Counter(false=false, normal=int((~anomalous[start:]).sum())), []
    for first, stop in np.flatnonzero(np.diff(np.r_[0, counted, 0])).reshape(-1, 2):
        overlaps = (opened < stop) & (last >= first)
        counts.update(events=1, overlaps=int(overlaps.sum()))
        if overlaps.any():
            delays.append(max(opened[overlaps][0] - first, 0))
    return counts, delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--textbook", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=JSON", help="an incident setting")
    parser.add_argument("--gaussian-rows", type=int, default=GAUSSIAN_ROWS)
    args = parser.parse_args()
    rules = {name: json.loads(value) for name, value in (item.split("=", 1) for item in args.set)}

    def new_pipeline() -> Pipeline:
        pipeline = Pipeline(Detector.textbook() if args.textbook else Detector())
        pipeline.rules = IncidentSettings(**rules)
        return pipeline

    print(
        "| Suite | False incidents per 10,000 rows | Events caught | Median delay, rows | Incidents a catch |"
    )
    print("|---|---|---|---|---|")
    for suite in suites(args.data):
        total, delays = Counter[str](), []
        for values, anomalous, start, _ in streams(suite):
            counts, more = judge(spans(new_pipeline(), values), anomalous, start)
            total, delays = total + counts, delays + more
        print(
            f"| {suite.name} | {1e4 * total['false'] / total['normal']:.1f} "
            f"| {len(delays):,} of {total['events']:,} ({len(delays) / total['events']:.0%}) "
            f"| {np.median(delays):.0f} | {total['overlaps'] / len(delays):.1f} |"
        )
    print()
    for features in (2, 8, 50):
        rng, pipeline, calls = np.random.default_rng(0), new_pipeline(), args.gaussian_rows // 100_000
        batches = (batch(rng.normal(size=(100_000, features))) for _ in range(calls))
        opened = sum(pipeline.step(each).incidents.opened for each in batches)
        print(f"{calls * 100_000:,} clean Gaussian rows of {features} features: {opened} incidents")


if __name__ == "__main__":
    main()
