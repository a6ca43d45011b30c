"""The tests of single features: jumps, small lasting shifts and stuck readings."""

import numpy as np

from streammahal.core import tuning
from streammahal.core.stages import jump, shift, stuck
from streammahal.core.stages.variance import FEWEST
from tests.oracle.stage import Stage


def updated(variance, signal, count, least):
    most = np.where(count > FEWEST, tuning.VARIANCE_CLIP**2 * np.maximum(variance, least), np.inf)
    return variance + (np.minimum(signal**2, most) - variance) / count


class Jump(Stage):
    def __init__(self, size):
        super().__init__(size)
        self.forecast, self.slope, self.doubt, self.variance = self.zeros(4)
        self.count, self.gain, self.last_sign = self.zeros(3)

    def _doubt(self, gap):
        return self.doubt + gap * self.gain**2 * self.variance + (gap * self.slope) ** 2

    def measure(self, row):
        """Returns each feature's departure and squared distance, as the other tests do."""
        row.innovation, variance = row.u - self.forecast, np.maximum(self.variance, row.floor**2)
        row.youth = 1 + jump.YOUTH / np.maximum(self.count, 1)
        row.innovation_variance = variance * row.youth + self._doubt(row.gap)
        z = row.innovation / np.sqrt(row.innovation_variance)
        is_judged = row.is_judged & (self.count > FEWEST) & (variance > 0) & (not row.has_switched)
        row.innovation_z = np.where(is_judged, z, 0)
        return row.innovation, row.innovation_z**2

    def follow(self, row, moments, learns):
        doubt, variance, gain = self._doubt(row.gap), self.variance, np.maximum(self.gain, jump.LEAST_GAIN)
        is_near, usual = row.innovation_z**2 <= row.tests["jump"].guard_sq, jump.USUAL * moments.sd
        is_back = ~is_near & (abs(row.deviation) <= usual) & (abs(self.forecast - moments.mean) > 2 * usual)
        starts = row.is_present & (row.has_switched | (self.count == 0) | is_back)
        rate = np.maximum(2 / (self.count + FEWEST), jump.ADAPTATION_RATE)
        teaches = row.is_present & ~starts & learns & ((doubt <= variance) | (self.count <= FEWEST))
        self.count = np.clip(self.count + teaches, starts, tuning.VARIANCE_ROWS)
        self.variance = np.where(
            teaches, updated(variance, row.innovation, self.count - 1, row.floor**2), variance
        )

        is_followed = row.is_present & ~starts & is_near
        adapts = is_followed & learns & (variance > 0) & (doubt <= variance)
        sign = np.clip(row.innovation / np.sqrt(row.innovation_variance / row.youth), -1.5, 1.5)
        self.gain[adapts] = np.clip(gain + rate * sign * self.last_sign, jump.LEAST_GAIN, 1)[adapts]
        self.slope[adapts] += (jump.ADAPTATION_RATE * gain**2 * row.innovation)[adapts]
        self.last_sign[adapts] = sign[adapts]

        kalman_gain = gain + (1 - gain) * np.where(doubt > 0, doubt / row.innovation_variance, 0)
        self.forecast += self.slope + np.where(is_followed, kalman_gain * row.innovation, 0)
        self.doubt = np.where(is_followed, 0, doubt * (1 + jump.DOUBT_GROWTH) + gain**2 * variance)
        self.settle(starts, row.u, moments.sd)

    def settle(self, features, level, sd):
        self.forecast[features], self.doubt[features] = level[features], sd[features] ** 2

    def correlation_time(self, variance):
        return np.where(self.variance > 0, np.fmax(variance / self.variance - 2, 0), 0)


class Shift(Stage):
    """Row 0 of the averages is for the deviation, and row 1 for the residual."""

    def __init__(self, size):
        super().__init__(size)
        self.count, self.spread = self.zeros(2)
        self.average, self.variance = self.zeros(2, 2)

    def _variance(self, spread):
        return np.maximum(self.variance, shift.INDEPENDENT * np.array([spread, np.ones(self.size)]))

    def measure(self, row, moments):
        spread = np.maximum(self.spread, row.floor**2)
        deviation = row.deviation + moments.mean - moments.origin
        inputs, most = np.array([deviation, row.residual]), shift.CLIP * np.sqrt([spread, np.ones(self.size)])
        sd, come_back = most / shift.CLIP, np.sign(self.average) * (self.average - inputs)
        before = np.where(
            (abs(self.average) > shift.LARGE * sd) & (come_back > shift.BACK * sd), 0, self.average
        )
        row.average = before + shift.RATE * (np.clip(inputs, -most, most) - before)
        variance = self._variance(spread) * (1 + tuning.YOUNG_AVERAGE / self.count)
        is_judged = row.is_judged & (self.count > FEWEST) & (spread > 0) & (not row.has_switched)
        row.deviation_z = np.where(is_judged, deviation / np.sqrt(spread), 0)
        row.average_z = np.where(is_judged, row.average / np.sqrt(variance), 0)
        own, given = row.average_z**2 * (inputs * row.average >= row.average**2 / 2)
        return np.where(given > own, row.residual * row.residual_sd, deviation), np.maximum(own, given)

    def follow(self, row, moments, learns):
        if row.has_switched:
            self.average[:] = 0
            return
        moves = row.is_present & (moments.weight > 0)
        self.average[:, moves] = row.average[:, moves]
        if learns:
            self.count = np.minimum(self.count + moves, tuning.VARIANCE_ROWS)
            least = np.maximum(row.floor, moments.sd * (self.spread == 0)) ** 2
            deviation = row.deviation + moments.is_warm * (moments.mean - moments.origin)
            self.spread[moves] = updated(self.spread, deviation, self.count, least)[moves]
            most = (
                tuning.AVERAGE_CLIP**2 * (1 + tuning.YOUNG_AVERAGE / self.count) * self._variance(self.spread)
            )
            self.variance += np.where(
                moves, (np.minimum(self.average**2, most) - self.variance) / self.count, 0
            )

    def rescale(self, features, spread):
        self.average[:, features], self.spread[features] = 0, spread[features]
        self.variance[0, features] = np.minimum(self.variance[0], spread)[features]


class Stuck(Stage):
    def __init__(self, size):
        super().__init__(size)
        self.run, self.moves, self.longest = self.zeros(3)

    @staticmethod
    def _repeats(row):
        return (row.move <= stuck.REPEAT * row.usual_move) & (row.value != 0)

    def measure(self, row):
        is_judged = row.is_judged & (self.moves >= stuck.FEWEST_MOVES) & self._repeats(row)
        return self.zeros(), is_judged * ((self.run + 1) / (4 + self.longest)) ** 2

    def follow(self, row):
        goes_on = self._repeats(row) & ~row.is_resting
        moves = ~goes_on & (row.move > 0)
        most = np.where(self.moves >= stuck.FEWEST_MOVES, stuck.MOST_GROWTH * (4 + self.longest), np.inf)
        self.longest[moves] = np.maximum(np.minimum(self.run, most), (1 - 1 / stuck.MEMORY) * self.longest)[
            moves
        ]
        self.moves += moves
        self.run += goes_on
        self.run[~goes_on & ((row.move >= 0) | row.has_switched)] = 0
