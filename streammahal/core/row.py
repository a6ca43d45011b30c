"""What goes into the kernel with a row, what the stages make of it, and what comes out."""

from typing import Annotated

import numpy as np

from streammahal.core.block_views import viewer
from streammahal.core.blocks import Block, Flags, Series, Vector

SCORE, FOLLOW, LEARN = range(3)
"""A row changes nothing; moves the recent past on, but teaches nothing; or is learned."""
CONTEXT = np.dtype(
    [
        ("model", "i8"),  # ~m first makes model m a copy of model 0
        ("time", "f8"),
        ("utc_offset", "f4"),
        ("rule_set", "u2"),
        ("action", "u1"),
        ("explain", "?"),
    ],
    align=True,
)

NO_TEST, LEVEL, JUMP, SHIFT, STUCK = range(5)
TESTS = 5
VERDICT = np.dtype(
    [
        ("distance_sq", "f8"),
        ("threshold_sq", "f8"),
        ("score", "f8"),
        ("rarity", "f4"),
        # The law behind the threshold, from which the p-value is worked out when it is read.
        ("dof", "f4"),
        ("sample", "f4"),
        ("shift", "f4"),
        ("tries", "u4"),  # the test has alpha / tries
        ("reason", "u1"),
        ("is_explained", "?"),
        ("is_outlier", "?"),
        ("is_warm", "?"),
        ("is_new_normal", "?"),
    ],
    align=True,
)

OBSERVED, EXPECTED, SHARE, OWN_DISTANCE_SQ, OWN_RARITY, PAIR = range(6)
"""What is written for an explained row, each with an entry for each feature."""
CAUSE_ROWS = 6

DEVIATION, INNOVATION, AVERAGE, RESIDUAL_AVERAGE = range(4)
"""Each feature's signals: from its mean, from its forecast, and the two moving averages."""
SIGNALS = 4


class Row(Block):
    """What each stage gives to the later ones."""

    reading: Vector
    """As it came."""

    # clock
    now: float
    """The row's time, or a guess at it. Without times, the count of rows."""
    pace: float
    """The usual time between rows."""
    gap: float
    """Usual steps that were skipped since the last row."""
    is_dated: bool
    utc_offset: float

    # stand-ins and totals
    has_candidates: bool
    has_reading: Flags
    value: Vector
    """NaN where there is none, and a rate for a running total."""
    before: Vector
    span: Vector
    """reading = before + span * value."""

    # cycles
    has_profiles: bool
    season: Vector
    daily: Vector
    periodic: Vector
    cycle_input: Vector
    cycle_rival: Vector
    cycle_spare: Annotated[Vector, 3]

    # modes
    mode: int
    has_switched: bool
    has_left_rest: bool
    is_resting: Flags
    offset: Vector
    per_unit: Vector
    unit: Vector
    """value = season + offset + unit * the number that the moments see. Later fields are on that scale."""
    move: Vector
    """The size of the step from the feature's last value; NaN if there is none."""
    usual_move: Vector

    # steps and the distance
    floor: Vector
    """The least standard deviation."""
    is_judged: Flags
    features: int
    """How many are."""
    readings: int
    """Features that could be in the distance in some mode."""
    precision: Vector
    residual: Vector
    """The deviation from what the other features predict, in units of `residual_sd`."""
    residual_sd: Vector

    # jumps, shifts and stuck readings
    signal_sq: Annotated[Vector, SIGNALS]
    """Each signal's z^2, with the sign of z; 0 where it is not judged. Squares spare the roots."""
    average: Annotated[Vector, 2]
    jump_precision: Vector
    """1 / the variance of an innovation."""
    departure: Annotated[Vector, TESTS]
    """Under each test, how far each feature is from what was expected."""
    z_sq: Annotated[Vector, TESTS]
    """And its squared distance."""

    # limits
    gaussian_sq: Annotated[Series, TESTS]
    guard_sq: Annotated[Series, TESTS]
    """The limits at alpha = 0.001, without and with the tail's factor.

    Learning goes by them, so that it does not depend on alpha."""
    ratio: Annotated[Series, TESTS]
    """Squared distance over guard, with no regard to harmless changes."""
    worst_ratio: float
    distance_sq: Annotated[Series, TESTS]
    threshold_sq: Annotated[Series, TESTS]
    sample: float

    # score and rarity
    factor: Vector
    """Each feature's factor in the product whose log is the plain evidence."""
    plain_evidence: float
    has_large_z: bool
    evidence: float
    """Against the key's habits. It and the leader are set for flagged rows only."""
    leader: int
    explaining_test: int
    cause: int
    """The feature with the largest share."""

    # learning
    may_have_totals: bool
    is_in_fault: bool
    """Whether the row lies beyond the first few of a run of flags."""
    relearn_after: float
    is_far: bool
    turns_chronic: bool
    is_trimming: bool
    is_revised: bool
    """Whether a new normal is due, or any feature restarts."""
    restarts: Flags
    """Features that have changed in meaning, and so start again."""
    fresh_mean: Vector
    fresh_variance: Vector
    """What such a feature starts from; with a variance of 0, it warms up."""


row_at = viewer(Row)
