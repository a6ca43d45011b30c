"""The score of every row, and the rarity of a flagged one."""

import math

import numpy as np

from streammahal.core import tuning
from streammahal.core.stages import evidence, extremes, rarity, score
from tests.oracle.stage import Stage


def term(multiple):
    return np.log1p(np.minimum(abs(multiple), evidence.FARTHEST) ** 4)


def whole_row(row, level_scale):
    level, stuck = row.tests["level"], row.tests["stuck"]
    of_level = term(math.sqrt(level.distance_sq / level.threshold_sq) / level_scale)
    return of_level + term(math.sqrt(stuck.distance_sq) / evidence.STUCK_SCALE)


class Score:
    def __init__(self):
        self.recent = self.rows = self.mean = self.covariance = self.variance = 0.0

    def of_row(self, row, ratio):
        now = row.plain_evidence = (
            whole_row(row, math.sqrt(score.LEVEL_SCALE_SQ)) + term(row.z[:3] / score.SCALE).sum()
        )
        correlation = self.covariance / self.variance if self.variance else 0
        weight = min(max(tuning.SCORE_SMOOTHING * correlation, 0), 1)
        recent = self.recent + tuning.SCORE_RATE * (now - self.recent)
        return ratio**0.25 + tuning.SCORE_EVIDENCE * (weight * recent + (1 - weight) * now)

    def follow(self, row, learns):
        if learns:
            now, before = (each / (1 + each) for each in (row.plain_evidence, self.recent))
            self.rows = min(self.rows + 1, tuning.VARIANCE_ROWS)
            self.mean += (now - self.mean) / self.rows
            self.covariance += ((now - self.mean) * (before - self.mean) - self.covariance) / self.rows
            self.variance += ((now - self.mean) ** 2 - self.variance) / self.rows
        self.recent += tuning.SCORE_RATE * (row.plain_evidence - self.recent)


class Extremes(Stage):
    def __init__(self, size):
        super().__init__(size)
        self.lowest, self.highest = self.zeros(2)

    def novelty(self, row):
        value = row.value - row.season
        beyond = np.maximum(value - self.highest, self.lowest - value)
        return np.clip(np.nan_to_num(beyond / (extremes.FULL_NOVELTY * (self.highest - self.lowest))), -1, 1)

    def follow(self, row, moments):
        value, is_first = row.value - row.season, moments.weight == 0
        for bound, outer in (self.lowest, np.minimum), (self.highest, np.maximum):
            moved = np.where(is_first, value, outer(value, bound + (value - bound) / extremes.MEMORY))
            bound[row.is_present] = moved[row.is_present]

    def restate(self, features, mean, sd):
        self.lowest[features], self.highest[features] = (mean - 3 * sd)[features], (mean + 3 * sd)[features]


def moved_peak(peak, least, highest):
    up, down = np.exp(tuning.PEAK_STEP * (np.array([1, 0]) - tuning.PEAK_SHARE))
    return np.maximum(np.where(highest > peak, np.minimum(peak * up, highest), peak * down), least)


class Rarity(Stage):
    """Peaks go by direction (up, down), then by signal."""

    def __init__(self, size):
        super().__init__(size)
        self.peak, self.block_peak = self.zeros(2, 4) + rarity.LEAST_PEAK, self.zeros(2, 4)
        self.echo = self.zeros()
        self.level_peak, self.block_level_peak, self.block_evidence = rarity.LEAST_LEVEL_PEAK, 0, 0
        self.rows, self.past_blocks = 0, []

    def of_row(self, row):
        beyond = np.maximum(term(row.z / np.where(row.z < 0, self.peak[1], self.peak[0])) - math.log(2), 0)
        by_feature = beyond[:2].sum(axis=0) + 2 * beyond[2:].max(axis=0)
        together = whole_row(row, self.level_peak)
        row.evidence = together + max(by_feature.sum(), together)
        row.leader = (by_feature + np.log1p(row.tests["stuck"].z_sq ** 2)).argmax()

        rows, test = max(self.rows, 1), row.tests[row.reason]
        least = tuning.LEAST_EVIDENCE + tuning.EVIDENCE_A_FEATURE * row.is_judged.sum()
        change = (row.unit * row.deviation)[row.leader]
        value, expected = abs(row.value[row.leader]), abs(row.value[row.leader] - change)
        most = rarity.MOST_MODEST if abs(change) >= expected / 2 else np.inf
        youth = (tuning.YOUNG_ROWS / rows) ** 2 / max(row.pace / rarity.SLOW_PACE, 1)
        least *= 1 if value < rarity.OUTAGE_SHARE * expected else min(1 + youth, most)
        by_chance = np.exp((test.distance_sq - test.gaussian_sq) / 2) * (
            test.gaussian_sq / test.distance_sq
        ) ** (test.dof / 2 - 1)
        as_echo = rarity.BLOCK_ROWS if row.evidence < self.echo[row.leader] else np.inf
        by_evidence = np.nanmin([self._by_habit(row.evidence), 1000 * (row.evidence / least) ** 3])
        bounds = [
            by_evidence * tuning.NOVELTY_FACTOR ** row.novelty[row.leader],
            by_chance,
            100 * rows,
            as_echo,
        ]
        return max(np.nanmin(bounds), 1)

    def _by_habit(self, amount):
        weights = (1 - 1 / rarity.MEMORY_BLOCKS) ** np.arange(len(self.past_blocks))[::-1]
        amounts = rarity.STEP_RATIO ** np.arange(rarity.STEPS)
        above = (np.array(self.past_blocks) >= amounts[:, None]) @ weights
        seen = np.interp(np.log(amount), np.log(amounts), above, right=0) - rarity.FREE_BLOCKS
        return rarity.BLOCK_ROWS * weights.sum() / seen if seen > 0 else np.inf

    def learn(self, row, is_habit):
        if row.reason:
            self.echo[row.leader] = max(self.echo[row.leader], row.evidence)
        if is_habit:
            self.block_peak = np.maximum(self.block_peak, [row.z, -row.z])
        if is_habit and row.reason:
            self.block_evidence = max(self.block_evidence, row.evidence)
            self.block_level_peak = max(self.block_level_peak, math.sqrt(row.tests["level"].ratio))
        self.rows += 1
        self.echo *= math.exp(-max(row.pace / rarity.SLOW_PACE, 1) / tuning.ECHO_ROWS)
        if self.rows % rarity.BLOCK_ROWS == 0:
            self.past_blocks.append(self.block_evidence)
            self.peak = moved_peak(self.peak, rarity.LEAST_PEAK, self.block_peak)
            self.level_peak = float(
                moved_peak(self.level_peak, rarity.LEAST_LEVEL_PEAK, self.block_level_peak)
            )
            self.block_peak[:] = self.block_evidence = self.block_level_peak = 0
