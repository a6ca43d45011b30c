"""The default detector in plain NumPy: the stages in order, with a direct solve for each row.

It leaves out exact relations between features, the other metrics, harmless changes, `drift`, `resolution`,
`warmup`, frozen models, rows that are not learned, and the guards against overflow.
"""

import math
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy import special

from streammahal import Detector
from streammahal.core import learning, tuning
from streammahal.core.stages.comeback import WATCH_FROM
from streammahal.core.stages.cycles import ODD_SQ
from streammahal.core.stages.tail import TRIMMING_WEIGHT
from streammahal.core.stages.warmup import MOST_LEFT_OUT
from streammahal.core.threshold import GUARD_ALPHA, MINOR_TESTS
from tests.oracle.cycles import Cycles
from tests.oracle.guards import Screen, Trust, youth
from tests.oracle.level import Moments, Tail, quantile
from tests.oracle.normals import Comeback, Modes, NewNormal
from tests.oracle.ranking import Extremes, Rarity, Score
from tests.oracle.readings import Clock, StandIns, Steps, Totals
from tests.oracle.signals import Jump, Shift, Stuck

STAGES = (
    *("clock", "stand_ins", "totals", "cycles", "modes", "steps", "jump", "shift", "stuck", "tail"),
    *("score", "extremes", "rarity", "comeback", "new_normal", "trust", "warmup"),
)
COLUMNS = ("reason", "distance_sq", "threshold_sq", "score", "rarity", "is_new_normal", "is_warm", "cause")


@dataclass
class Outcome:
    """Of one test on one row. Learning goes by the guard, which is the threshold at the default alpha."""

    distance_sq: float
    threshold_sq: float
    guard_sq: float
    gaussian_sq: float
    dof: int = 1
    departure: np.ndarray | None = None
    z_sq: np.ndarray | None = None

    @property
    def ratio(self):
        return self.distance_sq / self.guard_sq


@cache
def single_limit(alpha, tries):
    return special.chdtri(1, alpha / (MINOR_TESTS * tries))


class Twin:
    """`without` names a stage to switch off. `settings` are a Detector's, with `period` as a number."""

    def __init__(self, size, without=None, **settings):
        assert without in (None, *STAGES)
        self.size, self.settings = size, SimpleNamespace(**Detector(**settings).settings)
        self.uses = SimpleNamespace(**{stage: stage != without for stage in STAGES})
        self.clock, self.stand_ins, self.totals = Clock(), StandIns(size), Totals(size)
        self.cycles, self.modes, self.steps = Cycles(size, self.settings.period), Modes(size), Steps(size)
        self.moments, self.jump, self.shift, self.stuck = Moments(size), Jump(size), Shift(size), Stuck(size)
        self.tails = {"level": Tail(), "jump": Tail(), "shift": Tail(tuning.SHIFT_TAIL_WEIGHT)}
        self.score, self.rarity, self.comeback = Score(), Rarity(size), Comeback()
        self.new_normal, self.trust, self.extremes = NewNormal(size), Trust(), Extremes(size)
        self.screens, self.run, self.has_been_warm = [Screen() for _ in range(size)], 0, False

    def process(self, X, times=None, utc_offsets=None):
        """The verdicts, as one array a name."""
        none, rows = [None] * len(X), []
        with np.errstate(all="ignore"):
            for given in zip(
                X, *(none if each is None else each for each in (times, utc_offsets)), strict=True
            ):
                rows.append(self._judge(*given))
                self._absorb(rows[-1])
        columns = {name: np.array([getattr(row, name) for row in rows]) for name in COLUMNS}
        return SimpleNamespace(is_outlier=columns["reason"] != "", **columns)

    def _judge(self, reading, time, utc_offset):
        row = SimpleNamespace(reading=reading, utc_offset=utc_offset, is_warm=self.moments.is_warm.any())
        self.clock.tell(row, time)
        reading = np.where(
            np.isin(reading, self.settings.missing or ()), np.nan, self.stand_ins.blank(reading)
        )
        row.has_reading, row.value = ~np.isnan(reading), self.totals.to_rates(reading, row.now)
        row.season = self.cycles.expect(row)
        self._test(row, self.modes.current)
        if row.worst_ratio > 1 or row.has_left_rest:
            limit_sq = row.tests["level"].guard_sq + 2 * row.is_resting.sum()
            if (mode := self.modes.best_fit(row, self.moments, limit_sq)) != row.mode:
                self._test(row, mode)
        self.moments.fill_gaps(row)
        self._report(row)
        return row

    def _test(self, row, mode):
        alpha, moments = self.settings.alpha, self.moments
        self.modes.to_common_scale(row, mode, moments)
        row.floor, distance_sq = self.steps.floor, moments.measure(row)
        dof = row.dof + row.has_moved.sum()
        limit_sq, gaussian_sq = (quantile(tail, dof, moments.sample) for tail in (alpha, GUARD_ALPHA))
        factor, reach = self.tails["level"].factor(dof), min(math.log(alpha) / math.log(GUARD_ALPHA), 1)
        row.tests = {
            "level": Outcome(distance_sq, limit_sq * factor**reach, gaussian_sq * factor, gaussian_sq, dof)
        }
        singles = self.jump.measure(row), self.shift.measure(row, moments), self.stuck.measure(row)
        for name, (departure, z_sq) in zip(("jump", "shift", "stuck"), singles, strict=True):
            tries = max(row.is_judged.sum(), 1) * (2 if name == "shift" else 1)
            limit_sq, gaussian_sq = single_limit(alpha, tries), single_limit(GUARD_ALPHA, tries)
            factor = self.tails[name].factor(1) if name in self.tails else 1
            row.tests[name] = Outcome(
                z_sq.max(), limit_sq * factor, gaussian_sq * factor, gaussian_sq, 1, departure, z_sq
            )
        row.z = np.array([row.deviation_z, row.innovation_z, *row.average_z])
        row.worst_ratio = max(test.ratio for test in row.tests.values())

    def _report(self, row):
        ratios = {name: test.distance_sq / test.threshold_sq for name, test in row.tests.items()}
        worst = max(ratios, key=ratios.get)
        row.reason = worst if ratios[worst] > 1 else ""
        test = row.tests[row.reason or "level"]
        row.distance_sq, row.threshold_sq = test.distance_sq, test.threshold_sq
        row.score = self.score.of_row(row, row.distance_sq / row.threshold_sq)
        if not self.uses.score:
            row.score = math.sqrt(row.distance_sq / row.threshold_sq)
        row.rarity, row.cause, row.is_new_normal = 0.0, -1, False
        if row.reason:
            by_level = worst == "level" or (worst == "shift" and ratios["level"] > 1)
            row.departure, row.z_sq = self.moments.split(row) if by_level else (test.departure, test.z_sq)
            row.novelty = self.extremes.novelty(row) * self.uses.extremes
            row.rarity, row.cause = self.rarity.of_row(row), row.z_sq.argmax()

    def _absorb(self, row):
        uses, moments = self.uses, self.moments
        self.clock.follow(row)
        if not uses.clock:
            self.clock.steps = 0
        if row.is_warm and uses.stand_ins and (features := self.stand_ins.learn(row, self.moments)).any():
            for stage in self.jump, self.shift, self.rarity:
                stage.forget(features)
            row.is_new_normal = True
        if not row.has_reading.any():
            return
        moments.rows += 1
        self.run = min(max(self.run + (1 if row.worst_ratio > 1 else -1), 0), learning.LONGEST_RUN)
        trust = self._trust(row)
        if trust and self.trust.is_far:
            row.is_new_normal |= self.comeback.gives_up()
        self.extremes.follow(row, moments)
        self.modes.follow(row, moments.rows, trust > 0)
        is_due = row.is_warm and self._follow_flags(row)
        self._follow_signals(row, is_habit=self.run <= tuning.HABIT_ROWS)
        self._follow_meanings(row)
        if trust:
            moments.learn(row, trust, growth=2 ** (1 / (self.settings.halflife or math.inf)))
        if is_due:
            self._accept()
            row.is_new_normal = True
        if row.restarts.any():
            self._restart(row)
        if moments.rows >= moments.rebuild_at:
            self._rebuild()

    def _trust(self, row):
        moments, level, was_chronic = self.moments, row.tests["level"], self.trust.is_chronic
        row.is_trimming = False
        if self.uses.warmup and not self._screen(row):
            return 0
        if not self.uses.trust:
            return 1
        trust = self.trust.of_row(row, moments)
        if self.trust.is_chronic and not was_chronic:
            self.comeback.evidence, row.is_new_normal = 0, True
        row.is_trimming = (
            moments.rows < youth(moments)
            and row.is_warm
            and moments.is_warm[row.is_present].all()
            and level.guard_sq == level.gaussian_sq
            and not self.trust.is_chronic
            and not self.jump.correlation_time(moments.sd**2).any()
        )
        return trust * row.is_present.any() * (self.trust.trimmed(row, moments) if row.is_trimming else 1)

    def _screen(self, row):
        """Take gross values of cold features out of the row. Returns whether it is still to be learned."""
        moments = self.moments
        is_cold, (is_gross, was_gross) = row.is_present & ~moments.is_warm, np.zeros((2, self.size), bool)
        for j in np.flatnonzero(is_cold):
            if self.screens[j].reach is None:
                was_gross[j] = self.screens[j].keep(row.u[j], is_last=moments.count[j] + 1 >= moments.warm_at)
            else:
                is_gross[j] = self.screens[j].is_gross(row.u[j])
        is_newcomer = is_cold & (moments.count == 0) & (moments.rows > 1)
        all_start_again = (
            not row.is_warm and moments.rows <= learning.EARLY_ROWS and (was_gross | is_newcomer).any()
        )
        if was_gross.any() and not all_start_again:
            self._forget(was_gross)
        self._leave_out(row, is_gross | was_gross)
        has_usual_gap = (~row.is_present & (2 * moments.count >= moments.rows)).any()
        if row.is_warm or not (all_start_again or (has_usual_gap and moments.left_out < 2 * MOST_LEFT_OUT)):
            return True
        count, everything = moments.count + row.has_reading, np.ones(self.size, bool)
        if all_start_again:
            self._forget(everything)
        moments.count, moments.left_out = count, moments.rows if all_start_again else moments.left_out + 1
        self._leave_out(row, everything)
        return False

    @staticmethod
    def _leave_out(row, features):
        row.is_present[features], row.deviation[features] = False, 0
        row.value[features] = row.move[features] = np.nan

    def _follow_flags(self, row):
        """Returns whether a new normal is due."""
        for name, tail in self.tails.items() if self.uses.tail else ():
            weight = TRIMMING_WEIGHT if row.is_trimming and name == "level" else 1
            tail.learn(row.tests[name].ratio, row.tests[name].dof, weight)
        latest = max(
            learning.MOST_CYCLES * self.cycles.shortest_upset(row.deviation_z**2 > ODD_SQ) / row.pace,
            self.moments.warm_at,
        )
        relearn_after = min(self.settings.relearn_after, latest)
        return self.uses.new_normal and self.new_normal.follow(row, self.moments, relearn_after)

    def _follow_signals(self, row, is_habit):
        uses, moments = self.uses, self.moments
        if uses.jump:
            self.jump.follow(row, moments, is_habit)
        if uses.shift:
            self.shift.follow(row, moments, is_habit)
        if uses.stuck:
            self.stuck.follow(row)
        if uses.steps and is_habit and self.steps.learn(row.move):
            moments.rebuild_at = 0
            row.is_new_normal |= self.new_normal.lasted > 0
        if not row.is_warm:
            return
        self.score.follow(row, is_habit)
        if uses.rarity:
            self.rarity.learn(row, is_habit)
        else:
            self.rarity.rows += 1
        if uses.comeback and row.rarity >= WATCH_FROM:
            self.comeback.watch(row, moments)
        row.is_new_normal |= self.comeback.has_stayed_away(row)

    def _follow_meanings(self, row):
        row.restarts, (row.fresh_mean, row.fresh_variance) = (
            np.zeros(self.size, bool),
            np.zeros((2, self.size)),
        )
        self.has_been_warm |= row.is_warm
        if self.uses.cycles and self.has_been_warm:
            row.is_in_fault = self.run > tuning.HABIT_ROWS
            row.is_new_normal |= self.cycles.learn(row, self.moments)
        if self.uses.totals and (features := self.totals.follow(row)).any():
            row.restarts[features], row.fresh_variance[features] = True, 0
            self.cycles.forget(features)

    def _accept(self):
        moments, everything = self.moments, np.ones(self.size, bool)
        is_wider = self.new_normal.accept(self.modes, moments, self.steps.floor, self.uses.modes)
        self._rebuild()
        if is_wider:
            self.jump.forget(everything)
            self.shift.forget(everything)
        else:
            self.jump.settle(everything, moments.mean, moments.sd)
            self.shift.average[:] = 0
        self.run = self.comeback.evidence = 0

    def _restart(self, row):
        """Features whose numbers have changed in meaning start from what is known, or warm up again."""
        moments = self.moments
        is_known = row.restarts & (row.fresh_variance > 0) & moments.is_warm
        moments.restate(is_known, row.fresh_mean, row.fresh_variance)
        for stage in self.modes, self.new_normal, self.rarity:
            stage.forget(is_known)
        self.jump.settle(is_known, moments.mean, moments.sd)
        self.extremes.restate(is_known, row.fresh_mean, row.fresh_variance**0.5)
        self.shift.rescale(is_known, row.fresh_variance)
        self._forget(row.restarts & ~is_known)
        for j in np.flatnonzero(row.restarts & ~is_known):
            self.screens[j] = Screen()
        if self.comeback.evidence and row.restarts[self.comeback.feature]:
            row.is_new_normal |= self.comeback.gives_up()

    def _forget(self, features):
        for stage in (
            self.moments,
            self.steps,
            self.stuck,
            self.modes,
            self.new_normal,
            self.jump,
            self.shift,
            self.rarity,
        ):
            stage.forget(features)

    def _rebuild(self):
        variance = self.moments.scatter.diagonal() / self.moments.weight
        self.moments.rebuild(self.steps.floor, self.jump.correlation_time(variance))
