"""`streammahal detect`, as a whole process, beside a csv or orjson loop with river's HalfSpaceTrees.

Each side has one core, unless a row says two. The peer's rate is steady, so it reads a part of the file,
and its start-up is not counted; ours is. Run alone: python -m benchmarks.speed detect
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from river.anomaly import HalfSpaceTrees

ROWS, PEER_ROWS, PIECE_ROWS = 5_000_000, 100_000, 250_000
FEATURES = [f"x{index}" for index in range(8)]

PARSERS = {"csv": "csv", "jsonl": "orjson", "parquet": "polars"}

# work, format, how the stream differs, flags. Neighbours with the same stream share its file.
CASES = (
    ("CSV", "csv", {}, ()),
    ("CSV, on two cores", "csv", {}, ()),
    ("CSV, --emit all", "csv", {}, ("--emit", "all")),
    ("CSV, --report", "csv", {}, ("--report", "{folder}/report.html")),
    ("JSON Lines", "jsonl", {}, ()),
    ("JSON Lines, on two cores", "jsonl", {}, ()),
    ("Parquet, on two cores", "parquet", {}, ()),
    ("CSV, 1% bad records", "csv", {"bad": True}, ()),
    ("JSON Lines, 1% bad records", "jsonl", {"bad": True}, ()),
    ("CSV, 20% outliers, all flagged", "csv", {"outliers": 0.2}, ("--freeze-after", "1000")),
    ("CSV, 1,000 text keys", "csv", {"keys": 1000}, ("--key", "device")),
    ("the same with --serve", "csv", {"keys": 1000}, ("--key", "device", "--serve", "0")),
)


def rows(scale: float = 1.0) -> Iterator[tuple[str, str, float, float]]:
    """(work, peer, our rows a second, the peer's)."""
    count = max(int(ROWS * scale), 2000)
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder, "small"), Path(folder, "stream")
        for (form, stream), cases in groupby(CASES, itemgetter(1, 2)):
            _write(small, form, 2000, **stream)
            _write(path, form, count, **stream)
            peer, theirs = f"{PARSERS[form]} loop + HalfSpaceTrees", _peer(path, form)
            for work, _, _, flags in cases:
                _ours(small, flags, 2000)  # compiles, if need be
                yield f"detect, {work}", peer, _ours(path, flags, count, 1 + ("two cores" in work)), theirs


def _write(
    path: Path, form: str, count: int, outliers: float = 0.005, bad: bool = False, keys: int = 0
) -> None:
    """Correlated readings with all 17 digits and a daily cycle, one a second, with ISO times."""
    random = np.random.default_rng(0)
    mixing = random.standard_normal((len(FEATURES), len(FEATURES)))
    frames = []
    with path.open("w") as file:
        for start in range(0, count, PIECE_ROWS):
            size = min(PIECE_ROWS, count - start)
            values = random.standard_normal((size, len(FEATURES)))
            values[(random.random(size) < outliers) & (start + np.arange(size) >= 1000)] *= 6
            seconds = 1_700_000_000 + start + np.arange(size)
            values[:, 0] += 3 * np.sin(2 * np.pi * seconds / 86_400)
            frame = pl.DataFrame(values @ mixing, FEATURES).with_columns(
                time=pl.from_epoch(pl.Series(seconds))
            )
            if keys:
                frame = frame.with_columns(
                    device="pump-" + pl.Series(random.integers(keys, size=size)).cast(pl.String),
                )
            if form == "parquet":
                frames.append(frame)
                continue
            text = frame.write_csv(include_header=not start) if form == "csv" else frame.write_ndjson()
            if bad:
                lines = text.split("\n")
                lines[50::100] = [line.replace(".", "x", 1) for line in lines[50::100]]
                text = "\n".join(lines)
            file.write(text)
    if frames:
        pl.concat(frames).write_parquet(path)


def timed_detect(path: Path, flags: tuple[str, ...], core_count: int = 1) -> tuple[float, str]:
    """The seconds of the whole process, and what it said."""
    command = [sys.executable, "-m", "streammahal", "detect", str(path)]
    command += [flag.format(folder=path.parent) for flag in flags]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-core_count:])  # the child inherits it
    try:
        started = time.perf_counter()
        result = subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
        )
        return time.perf_counter() - started, result.stderr
    finally:
        os.sched_setaffinity(0, cores)


def _ours(path: Path, flags: tuple[str, ...], count: int, core_count: int = 1) -> float:
    seconds, summary = timed_detect(path, flags, core_count)
    counted = re.findall(r"([\d,]+) (?:records|rejected)\b(?: of \d|[,.])", summary)
    if sum(int(number.replace(",", "")) for number in counted) != count:
        raise RuntimeError(f"detect did not account for all {count:,} rows: {summary}")
    return count / seconds


def _peer(path: Path, form: str) -> float:
    trees = HalfSpaceTrees(limits=dict.fromkeys(FEATURES, (-15.0, 15.0)), seed=0)
    done = 0
    with path.open() as file:
        started = time.perf_counter()
        if form == "csv":
            next(file)
        lines = csv.reader(file) if form == "csv" else file
        if form == "parquet":
            lines = pl.read_parquet(path, n_rows=PEER_ROWS).iter_rows()
        for line in islice(lines, PEER_ROWS):
            done += 1
            try:
                record = (
                    orjson.loads(line)
                    if isinstance(line, str)
                    else dict(zip(FEATURES, map(float, line), strict=False))
                )
            except ValueError:
                continue
            record.pop("time", None)
            trees.score_one(record)
            trees.learn_one(record)
        return done / (time.perf_counter() - started)
