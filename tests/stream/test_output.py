import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from streammahal import Detector
from streammahal.records.batch import Batch, Partition
from streammahal.records.times import format_time
from streammahal.stream.output import verdict_lines


@pytest.fixture(params=[1, 8])
def scored(request):
    values = np.random.default_rng(0).normal(size=(400, request.param))
    values[300::10, 0] += 30
    values[310, 1:3] = np.nan
    times = np.resize([1.7e9, 1.7e9 + 0.25, np.nan, 12.5, 1.7e9 + 1e-6], 400)
    batch = Batch(
        tuple("abcdefgh"[: request.param]), values, np.arange(400) * 2, pl.Series(['k"\n'] * 400), times
    )
    return batch, Detector.textbook().process(values, features=batch.features)


def test_lines_say_what_the_verdicts_say(scored):
    batch, verdicts = scored
    lines = verdict_lines(batch, verdicts, np.arange(400)).splitlines()
    for row, (record, verdict) in enumerate(zip(map(json.loads, lines), verdicts, strict=True)):
        assert (record["id"], record["row"], record["key"]) == (f"row-{2 * row}", 2 * row, 'k"\n')
        assert record["time"] == format_time(batch.times[row])
        assert (record["distance_sq"], record["is_outlier"]) == (verdict.distance_sq, verdict.is_outlier)
        assert bool(record["causes"]) == verdict.is_outlier
        for written, cause in zip(record["causes"], verdict.causes, strict=False):
            assert written == {name: getattr(cause, name) for name in written}


def test_a_line_does_not_depend_on_its_neighbours(scored):
    batch, verdicts = scored
    batch = replace(batch, origin=Partition("T", 3))
    every = verdict_lines(batch, verdicts, np.arange(400)).splitlines()
    assert verdict_lines(batch, verdicts).splitlines() == [every[row] for row in verdicts.flagged]
    for row in range(295, 312):
        assert verdict_lines(batch, verdicts, np.array([row])).strip() == every[row]
    assert every[300].startswith(b'{"id":"T:3:600","topic":"T","partition":3,"offset":600,')
