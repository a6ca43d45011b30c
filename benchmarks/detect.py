"""`streammahal detect`, as a whole process, beside a csv or orjson loop with river's HalfSpaceTrees.

Each side has one core, unless a row says two. The peer's rate is steady, so it reads a part of the file,
and its start-up is not counted; ours is. Run alone: python -m benchmarks.detect [SCALE]
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from river.anomaly import HalfSpaceTrees

ROWS, PEER_ROWS, PIECE_ROWS = 5_000_000, 100_000, 250_000
FEATURES = [f"x{index}" for index in range(8)]

PARSERS = {"csv": "csv", "jsonl": "orjson", "parquet": "polars"}

# work, format, how the stream differs, flags, target
CASES = (
    ("CSV", "csv", {}, (), 30),
    ("CSV, --emit all", "csv", {}, ("--emit", "all"), None),
    ("JSON Lines", "jsonl", {}, (), 15),
    ("CSV, on two cores", "csv", {}, (), 80),
    ("JSON Lines, on two cores", "jsonl", {}, (), 50),
    ("Parquet, on two cores", "parquet", {}, (), 110),
    ("CSV, 1% bad records", "csv", {"bad": True}, (), None),
    ("JSON Lines, 1% bad records", "jsonl", {"bad": True}, (), None),
    ("CSV, 20% outliers, all flagged", "csv", {"outliers": 0.2}, ("--freeze-after", "1000"), None),
    ("CSV, --report", "csv", {}, ("--report", "{folder}/report.html"), None),
    ("CSV, 1,000 text keys", "csv", {"keys": 1000}, ("--key", "device"), None),
    ("the same with --serve", "csv", {"keys": 1000}, ("--key", "device", "--serve", "0"), None),
)


def rows(scale: float = 1.0) -> Iterator[tuple[str, str, float, float, float | None]]:
    """(work, peer, our rows a second, the peer's, the target ratio)."""
    count = max(int(ROWS * scale), 2000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stream")
        for work, form, stream, flags, target in CASES:
            _write(path, form, 2000, **stream)
            _ours(path, flags, 2000)  # compiles, if need be
            _write(path, form, count, **stream)
            peer = f"{PARSERS[form]} loop + HalfSpaceTrees"
            yield (
                f"detect, {work}",
                peer,
                _ours(path, flags, count, 1 + ("two cores" in work)),
                _peer(path, form),
                target,
            )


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


def _ours(path: Path, flags: tuple[str, ...], count: int, core_count: int = 1) -> float:
    command = [sys.executable, "-m", "streammahal", "detect", str(path)]
    command += [flag.format(folder=path.parent) for flag in flags]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-core_count:])  # the child inherits it
    try:
        started = time.perf_counter()
        result = subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
        )
        seconds = time.perf_counter() - started
    finally:
        os.sched_setaffinity(0, cores)
    counted = re.findall(r"([\d,]+) (?:records|rejected)\b(?: of \d|[,.])", result.stderr)
    if sum(int(number.replace(",", "")) for number in counted) != count:
        raise RuntimeError(f"detect did not account for all {count:,} rows: {result.stderr}")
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


if __name__ == "__main__":
    for work, peer, ours, theirs, _ in rows(float(sys.argv[1]) if sys.argv[1:] else 1.0):
        print(f"{work}: {ours:,.0f} rows/s, {ours / theirs:.1f}x {peer}")
