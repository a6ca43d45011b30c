"""What keeps outliers out of the moments: the warm-up's screen, and trust."""

import math

import numpy as np

from streammahal.core.stages import trust, warmup
from streammahal.core.threshold import GUARD_ALPHA
from streammahal.core.tuning import JUST_BEYOND
from tests.oracle.level import quantile
from tests.oracle.stage import noise_sq


class Screen:
    """For one feature, while it is cold."""

    def __init__(self):
        self.values, self.middle, self.reach, self.misses = set(), 0.0, None, 0

    def is_gross(self, value):
        is_gross = abs(value - self.middle) > self.reach
        self.misses = max(self.misses + (1 if is_gross else -1), 0)
        if self.misses >= warmup.MOST_LEFT_OUT:
            self.reach = math.inf
        return is_gross

    def keep(self, value, is_last):
        """Returns whether the values are now enough to tell that one of them was gross."""
        self.values.add(value)
        count = len(self.values)
        if count < (warmup.FEWEST if is_last else warmup.KEPT):
            return False
        self.middle = sorted(self.values)[count // 2]
        gaps = np.sort(abs(np.array(list(self.values)) - self.middle))
        inner = gaps[gaps <= 3.5 * 1.48 * gaps[count // 2]]
        variance = inner @ inner / (len(inner) - 1)
        self.reach = warmup.GROSS * math.sqrt(variance) if variance > noise_sq(self.middle) else math.inf
        return gaps[-1] > self.reach


def youth(moments):
    return trust.YOUTH * (1 + (moments.sd > 0).sum() / 10) * moments.warm_at


class Trust:
    """The factor on a row's deviation when it is learned. 0 leaves it out."""

    def __init__(self):
        self.scattered, self.is_far, self.is_chronic = 0.0, False, False

    def of_row(self, row, moments):
        level, was_far = row.tests["level"], self.is_far
        self.is_far = (
            level.ratio > 1 + JUST_BEYOND / math.sqrt(max(row.dof, 1)) or row.worst_ratio > 1 + JUST_BEYOND
        )
        memory = min(max(moments.rows - moments.warm_at, 0) + trust.FIRST_MEMORY, trust.MEMORY)
        self.scattered += ((self.is_far and not was_far) - self.scattered) / memory
        self.is_chronic = self.scattered > (0.75 if self.is_chronic else 1) * trust.TOO_SCATTERED
        if not self.is_far:
            return 1
        return self.is_chronic * min(np.sqrt(moments.weight[moments.heaviest] / level.distance_sq), 1)

    @staticmethod
    def trimmed(row, moments):
        """A young model learns only its inner rows, and scales them up for the variance that is lost."""
        age, level = moments.rows / youth(moments), row.tests["level"]
        inner, outer = (quantile(tail, level.dof, moments.sample) for tail in (0.1, GUARD_ALPHA))
        cut, dof = inner + (0.05 + age) * (outer - inner), max(row.dof, 1)
        lost = 0.12 * 0.01 ** (0.05 + age) * (cut + 2 + math.sqrt(dof - 1) / 2 - dof) / dof
        return (level.distance_sq <= cut) * math.sqrt(1 + lost)
