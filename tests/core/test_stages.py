"""A stage stays only if a test fails without it.

Each case is named after a stage. It is given a way to run a stream, and says whether the verdicts are right.
"""

import numpy as np
import pytest

from streammahal import Detector
from streammahal.core.model_state import ModelState
from tests.oracle import normal
from tests.oracle.twin import STAGES, Twin


def clock(run):
    """A slow feature may move far during a gap in the times."""
    elapsed = np.ones(900, int)
    elapsed[700::20] = 2000
    times = np.cumsum(elapsed)
    verdicts = run(np.cumsum(normal(times[-1] + 1, 1), axis=0)[times], times=times)
    return np.sum(verdicts.reason[700::20] == "jump") <= 1


def stand_ins(run):
    X = normal(700, 2)
    X[200::25, 0] = -999
    return run(X).is_outlier[400::25].mean() < 0.2


def totals(run):
    """A restart is no fault, and a wrong rate is."""
    X = 100 + normal(500, 1)
    X[450] += 20
    X = np.cumsum(X, axis=0)
    X[300:] -= X[299]
    verdicts = run(X)
    return not verdicts.is_outlier[300:302].any() and verdicts.is_outlier[450]


def cycles(run):
    """A machine fails to start."""
    X = normal(600, 1) + 20 * (np.arange(600)[:, None] % 40 >= 20)
    X[580:] -= 20
    return run(X, period=40).is_outlier[580:590].all()


def modes(run):
    """Two levels are both normal, and what lies between them is not."""
    X = normal(900, 1) + np.repeat([0, 0, 0, 100, 100, 0, 100, 0, 50], 100)[:, None]
    verdicts = run(X, relearn_after=60)
    return verdicts.is_outlier[400:800].mean() < 0.02 and verdicts.is_outlier[800:850].all()


def steps(run):
    """A thermometer that shows whole degrees flickers now and then."""
    X = np.c_[normal(900, 1), 20 + (np.arange(900) % 60 == 30)]
    return run(X).is_outlier[330::60].mean() < 0.3


def jump(run):
    """A spike that stays well inside the feature's range."""
    X = np.sin(np.arange(600) / 16)[:, None] + 0.01 * normal(600, 1)
    X[553] += 1
    return run(X).is_outlier[553]


def shift(run):
    X = normal(1100, 8)
    X[1000:, 0] += 2.5
    return run(X).is_outlier[1000:].mean() > 0.4


def stuck(run):
    X = normal(400, 2)
    X[300:, 0] = 0.1
    return run(X).is_outlier[340:].all()


def tail(run):
    """The rows' size varies, so their tail is heavy."""
    X = normal(3000, 8) * np.exp(0.5 * normal(3000, 1, seed=1))
    return run(X).is_outlier[1500:].mean() < 0.015


def score(run):
    """The rows of a fault lift each other, even those that look normal."""
    X = normal(700, 2)
    X[600::2, 0] += np.resize([8, -8], 50)
    scores = run(X).score
    return np.mean(scores[641::2, None] > scores[100:600]) > 0.85


def extremes(run):
    """Of two like spikes, one that stays inside the range seen is less rare than one that leaves it."""
    X = normal(1600, 1)
    X[500], X[1000], X[1550] = 40, -9, 9
    rarity = run(X).rarity
    return rarity[1000] > 1.8 * rarity[1550]


def rarity(run):
    """A burst that is a habit is flagged, but is not rare."""
    X = normal(1200, 2)
    X[100::50, 0] += 15
    verdicts = run(X)
    return verdicts.is_outlier[900::50].all() and np.median(verdicts.rarity[900::50]) < 200


def comeback(run):
    """The flags end as the forecast follows a step, but the reading has not come back."""
    X = 10 * np.sin(np.arange(2000) / 100)[:, None] + 0.1 * normal(2000, 1)
    X[1700:] += 6
    return run(X).is_new_normal[1700:1900].any()


def new_normal(run):
    X = normal(600, 2)
    X[300:, 0] += 20
    return run(X, relearn_after=60).is_outlier[400:].mean() < 0.05


def trust(run):
    """Outliers must not hide each other."""
    X = normal(900, 2)
    X[300], X[800::20] = 1000, 10
    verdicts = run(X)
    return np.all(verdicts.reason[800::20] == "level")


def warmup(run):
    X = normal(200, 2)
    X[3, 0], X[150, 0] = 1e6, 10
    return run(X).is_outlier[150]


def test_every_stage_of_the_model_can_be_switched_off():
    assert set(STAGES) == set(ModelState.parts()) - {"moments", "learning"} | {"cycles"}


@pytest.mark.parametrize("stage", STAGES)
def test_a_case_fails_without_the_stage(stage):
    def compiled(X, times=None, **settings):
        return Detector(**settings).process(X, times=times)

    def twin_without_it(X, times=None, **settings):
        return Twin(X.shape[1], without=stage, **settings).process(X, times)

    case = globals()[stage]
    assert case(compiled)
    assert not case(twin_without_it)
