"""What the time of day, the day of the week and a period add to each feature."""

import numpy as np

from streammahal.core import tuning
from streammahal.core.stages import cycles, profiles
from streammahal.core.stages.cycles import DAY_SLOT, DAY_SLOTS_IN_WEEK_SLOT, HOUR, WEEK_SLOT
from tests.oracle.stage import Stage


class Profile(Stage):
    SLOTS = profiles.SLOTS[profiles.DAY]
    REACH = 12
    """An unknown slot borrows from a known one this near."""

    def __init__(self, size):
        super().__init__(size)
        self.values, self.trust = self.zeros(2, self.SLOTS)
        self.anchor = self.zeros() + np.nan
        self.total, self.rival_total, self.count = self.zeros(3)
        self.usual_error, self.variance, self.evidence = self.zeros(3)
        self.slow, self.error_sq = self.zeros(2, 2)  # each with the profile, and without
        self.in_use = self.zeros(dtype=bool)
        self.slot = self.late_rows = self.progress = self.compared = self.rows = self.votes = 0

    def at(self, slot):
        """0 for a feature that does not use the profile, and NaN where nothing near is known."""
        if not self.in_use.any():
            return self.zeros()
        near = (slot + np.array(sorted(range(-self.REACH, self.REACH + 1), key=abs))) % self.SLOTS
        is_known = self.trust[near] > 0
        nearest = self.values[near[is_known.argmax(axis=0)], np.arange(self.size)]
        return np.where(self.in_use, np.where(is_known.any(axis=0), nearest, np.nan), 0)

    def is_late(self, slot):
        self.late_rows = self.late_rows + 1 if slot < self.slot and self.late_rows < cycles.MOST_LATE else 0
        return self.late_rows > 0

    def gather(self, value, rival):
        self.rows += self.compared > 0 or not self.rows
        index, relative = self.slot % self.SLOTS, value - self.anchor
        has = ~np.isnan(relative)
        change = ((relative - self.values[index]) ** 2 - self.variance) / self.rows
        self.variance += np.where(has & (self.trust[index] > 0), change, 0)
        self.total += np.where(has, relative, 0)
        self.rival_total += np.where(has & ~np.isnan(rival), rival, 0)
        self.count += has

    def close_slot(self, elapsed, is_in_fault):
        """`elapsed` is a share of the cycle."""
        value, trust = self.values[self.slot % self.SLOTS], self.trust[self.slot % self.SLOTS]
        mean, is_known = self.total / self.count, (self.count > 0) & (trust > 0)
        errors = np.array([mean - value, mean - self.rival_total / self.count])
        self.slow = np.where(is_known & ~self.slow.any(axis=0), errors, self.slow)
        fast = np.where(is_known, errors - self.slow, 0)
        self.error_sq += fast**2
        self.slow += min(4 * elapsed, 0.5) * fast

        votes, near = min(self.votes + 1, profiles.ERROR_MEMORY), profiles.NEAR * self.usual_error
        is_near = is_known & (abs(errors[0]) <= near)
        is_clipped = ~is_near & (near > 0) & (votes >= profiles.LEAST_COMPARED)
        error = np.where(
            is_clipped, np.where(self.in_use & is_in_fault, self.usual_error, near), abs(errors[0])
        )
        self.usual_error += np.where(is_known, (error - self.usual_error) / votes, 0)

        is_far = (self.count > 0) & ~is_near
        value[:] = np.where(is_near, value + errors[0] / (trust + 1), value)
        value[:] = np.where(is_far & (trust <= 1), mean, value)
        trust[is_near] = np.minimum(trust[is_near] + 1, profiles.MOST_TRUST)
        trust[is_far] = np.maximum(trust[is_far] - 1, 1)
        self.total, self.rival_total, self.count = self.zeros(3)
        self.compared += is_known.any()
        self.votes += is_known.any()
        self.progress += elapsed if self.compared else 0

    @property
    def is_review_due(self):
        return self.progress > 0.999 and self.compared >= profiles.LEAST_COMPARED

    def review(self, variance):
        """Returns the features that begin or cease to use the profile, and their new means and variances."""
        share = self.error_sq[0] / self.error_sq[1]
        gain = np.clip(-np.log(share), -profiles.MOST_EVIDENCE, profiles.MOST_EVIDENCE)
        self.evidence += np.where(np.isnan(share), 0, profiles.EVIDENCE_RATE * (gain - self.evidence))
        was_in_use = self.in_use
        self.in_use = self.evidence > np.where(was_in_use, -2, 1) * tuning.CYCLE_EVIDENCE
        centre = np.where(
            self.in_use & ~was_in_use, self.values.sum(axis=0) / (self.trust > 0).sum(axis=0), 0
        )
        self.values -= centre * (self.trust > 0)
        self.anchor += centre
        self.slow[1] -= centre
        self.error_sq[:] = self.progress = self.compared = self.rows = 0
        with_profile = np.maximum(self.variance, variance * np.minimum(share, 1))
        return (
            self.in_use != was_in_use,
            self.anchor + np.where(self.in_use, 0, self.slow[1]),
            np.where(self.in_use, with_profile, variance * (share < cycles.USELESS)),
        )


class WeekProfile(Profile):
    SLOTS, REACH = profiles.SLOTS[profiles.WEEK], 2


class PeriodProfile(Profile):
    SLOTS = profiles.SLOTS[profiles.PERIOD]


class Cycles:
    def __init__(self, size, period):
        self.day, self.week, self.periodic = Profile(size), WeekProfile(size), PeriodProfile(size)
        self.period, self.first_offset = period, None
        self.clock_change, self.clock_changes, self.clock_evidence = 0.0, 0.0, {-HOUR: 0.0, HOUR: 0.0}

    def forget(self, features):
        for profile in self.day, self.week, self.periodic:
            profile.forget(features)

    def _local_time(self, row):
        is_zoned = row.utc_offset is not None and self.first_offset is not None
        return row.now + (row.utc_offset - self.first_offset if is_zoned else self.clock_change)

    def _period_slot(self, time):
        return int(time * self.periodic.SLOTS // self.period)

    def _calendar(self, day_slot):
        if not self.week.in_use.any():
            return self.day.at(day_slot)
        day, index = self.day, day_slot % self.day.SLOTS
        half_hour = index - index % DAY_SLOTS_IN_WEEK_SLOT + np.arange(DAY_SLOTS_IN_WEEK_SLOT)
        detail = day.values[index] - day.values[half_hour].sum(axis=0) / (day.trust[half_hour] > 0).sum(
            axis=0
        )
        detail = np.where(day.in_use & (day.trust[index] > 0), detail, 0)
        return np.where(
            self.week.in_use, self.week.at(day_slot // DAY_SLOTS_IN_WEEK_SLOT) + detail, day.at(day_slot)
        )

    def expect(self, row):
        time = self._local_time(row)
        row.daily, row.calendar = self.day.at(int(time // DAY_SLOT)), self._calendar(int(time // DAY_SLOT))
        row.periodic = self.periodic.at(self._period_slot(time) if self.period else 0)
        return row.calendar + row.periodic

    def shortest_upset(self, is_odd):
        lengths = {self.day: 24 * HOUR, self.week: 168 * HOUR, self.periodic: self.period}
        return min(
            (length for profile, length in lengths.items() if (profile.in_use & is_odd).any()), default=np.inf
        )

    def learn(self, row, moments):
        """Marks the features whose cycles changed in `row.restarts`. Returns whether the clocks changed."""
        if row.utc_offset is not None:
            if self.first_offset is None:
                self.first_offset = row.utc_offset - self.clock_change
            self.clock_change = row.utc_offset - self.first_offset
        before, time = self.clock_change, self._local_time(row)
        if row.is_dated:
            value = row.value - row.periodic
            by_week = row.calendar - row.daily + self.week.anchor - self.day.anchor
            by_week = np.where(self.week.in_use, np.nan_to_num(by_week), 0)
            self._learn(self.day, int(time // DAY_SLOT), DAY_SLOT, value - by_week, 0, row, moments)
            self._learn(self.week, int(time // WEEK_SLOT), WEEK_SLOT, value, row.daily, row, moments)
        if self.period:
            slot, length = self._period_slot(time), self.period / self.periodic.SLOTS
            self._learn(self.periodic, slot, length, row.value - row.calendar, 0, row, moments)
        return self.clock_change != before

    def _learn(self, profile, slot, length, value, rival, row, moments):
        if profile.is_late(slot):
            return
        level_of_mode = row.offset + (row.unit - 1) * moments.mean
        if slot != profile.slot:
            elapsed = min(abs(slot - profile.slot) * length, length + 3 * row.pace)
            if profile is self.day and row.utc_offset is None:
                self._watch_clocks(min(elapsed / HOUR, 1))
            profile.close_slot(elapsed / (length * profile.SLOTS), row.is_in_fault)
            if profile.is_review_due:
                changed, mean, variance = profile.review((row.unit * moments.sd) ** 2)
                mean += ~profile.in_use * level_of_mode
                changed &= ~self.week.in_use | (profile is not self.day)
                row.restarts |= changed
                row.fresh_mean[changed], row.fresh_variance[changed] = mean[changed], variance[changed]
            profile.slot = slot
            is_first = np.isnan(profile.anchor) & moments.is_warm
            profile.anchor[is_first] = (row.offset + row.unit * moments.origin)[is_first]
        profile.gather(value - (profile.in_use & ~row.restarts) * level_of_mode, rival)

    def _watch_clocks(self, hours):
        as_it_is = self._misfit(0)
        for change in self.clock_evidence:
            evidence = self.clock_evidence[change]
            if (as_it_is > cycles.ODD_SQ or evidence) and abs(self.clock_change + change) <= HOUR:
                shifted = self._misfit(change)
                gain = (
                    -shifted if shifted > cycles.ODD_SQ else (as_it_is > cycles.ODD_SQ) * (as_it_is - shifted)
                )
                self.clock_evidence[change] = max(evidence + hours * (gain - 0.5), 0)
            if self.clock_evidence[change] > cycles.CLOCK_EVIDENCE * (1 + self.clock_changes):
                self.clock_change += change
                self.clock_changes += 1
                self.clock_evidence.update(dict.fromkeys(self.clock_evidence, 0.0))
        self.clock_changes *= 1 - hours / cycles.CHANGE_MEMORY_HOURS

    def _misfit(self, change):
        """The mean z^2 of the day's closing slot, against the calendar of `change` seconds later."""
        day, week, slot = self.day, self.week, self.day.slot + int(change // DAY_SLOT)
        counts = (day.in_use | week.in_use) & (day.count > 0)
        if not counts.any():
            return 0
        expected = day.at(day.slot) + (self._calendar(slot) - self._calendar(day.slot) if change else 0)
        usual_error = np.where(week.in_use, week.usual_error, day.usual_error)
        z_sq = ((day.total / day.count - expected) / (1.25 * usual_error)) ** 2
        z_sq[(change != 0) & (day.trust[slot % day.SLOTS] == 1)] = np.inf
        return np.fmin(z_sq, cycles.FARTHEST_SQ)[counts].mean()
