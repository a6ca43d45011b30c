"""Another library's detector over one stream: each row is scored, and only then learned."""

import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streammahal.arrays import Bools, Floats, Ints
from streammahal.core.limits import LARGEST
from streammahal.errors import InputError
from streammahal.experiments.candidates import Candidate
from streammahal.experiments.streams import Stream

SCORES_BEFORE_A_CUT = 100
SCORES_ABOVE_THE_CUT = 10


class Scored(NamedTuple):
    scores: Floats
    flags: Bools
    seconds: float
    """Processor time in the model, so other runs on the same core add little."""


def score_peer(candidate: Candidate, stream: Stream, seed: int | None) -> Scored:
    keys = np.zeros(len(stream.values), np.int64) if stream.key_codes is None else stream.key_codes
    models: dict[int, Any] = defaultdict(lambda: candidate.build(seed))
    scores, seconds = np.empty(len(keys)), 0.0
    for row, (key, values) in enumerate(zip(keys.tolist(), stream.values, strict=True)):
        # river's models take a missing value as an absent name.
        record = {name: x for name, x in zip(stream.features, values.tolist(), strict=True) if x == x}
        model, started = models[key], time.thread_time()
        try:
            scores[row] = model.score_one(record)
            model.learn_one(record)
        except Exception as error:  # any class may be named, and may raise anything
            raise InputError(f"at row {row}, {error!r}") from error
        seconds += time.thread_time() - started
    return Scored(*rank_and_flag(scores, keys, candidate.alpha, candidate.warmup), seconds)


def rank_and_flag(scores: Floats, keys: Ints, alpha: float, warmup: int) -> tuple[Floats, Bools]:
    """A peer's scores, lowest in warm-up, and whether each is above the quantile of its key's latest."""
    score = pl.col("score")
    # Some models say that they are still warming up with a score of 0.
    is_warm = (pl.int_range(pl.len()) >= warmup) & (score != 0).cum_max()
    table = pl.DataFrame({"score": scores, "key": keys}, nan_to_null=True)
    table = table.with_columns(pl.when(is_warm.over("key")).then(score.clip(-LARGEST, LARGEST)))
    window = min(max(round(SCORES_ABOVE_THE_CUT / alpha), SCORES_BEFORE_A_CUT), len(scores))
    cut = score.rolling_quantile(1 - alpha, "higher", window, min_samples=min(SCORES_BEFORE_A_CUT, window))
    table = table.select(
        score.fill_null(score.min() - 1).fill_null(0),
        flag=(score > cut.shift()).over("key").fill_null(False),
    )
    return table["score"].to_numpy(), table["flag"].to_numpy()
