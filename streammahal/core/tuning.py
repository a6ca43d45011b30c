"""The constants that were chosen by measurement, on the tuning half of the labelled streams.

docs/method.md has the method. Other numbers in the stages are sizes, or follow from the law of noise.
"""

JUST_BEYOND = 1.5
"""A row is just beyond its limit up to 1 + this / sqrt(degrees of freedom) times it, and is learned."""
HABIT_ROWS = 5.0
"""The first rows of a run of flags teach the stream's habits. Later ones are a fault, and teach nothing."""
WANDER_ALLOWANCE = 8.0
"""A wandering feature's variance is widened by (this * its correlation time / rows seen)^2."""
CYCLE_EVIDENCE = 0.25
"""A cycle is used once it lowers the log of the squared error by this much."""

VARIANCE_ROWS = 20_000.0
"""The memory of the variances that jumps and shifts are measured against."""
VARIANCE_CLIP = 8.0
"""A value counts as at most this many standard deviations in the variance of deviations or of innovations."""
AVERAGE_CLIP = 2.0
"""And a moving average as this many in its own, so that a creep outruns that variance."""
YOUNG_AVERAGE = 200.0
"""A moving average's variance is doubled while it rests on this many rows."""

TAIL_STEP = 0.3
"""The log of the factor by which a row just beyond a limit raises it."""
SHIFT_TAIL_WEIGHT = 0.008
"""What such a row counts for at first under the test for shifts, whose flags come in long runs."""

PEAK_SHARE = 0.08
"""The share of blocks in which a signal passes its usual peak."""
PEAK_STEP = 0.5
"""The log of the factor by which a usual peak can rise in one block."""
LEAST_EVIDENCE = 4.8
"""The evidence that a stream with no habits is taken to show once in a thousand rows."""
EVIDENCE_A_FEATURE = 0.06
"""Each feature adds this to it."""
YOUNG_ROWS = 350.0
"""A model of this age needs twice the evidence."""
NOVELTY_FACTOR = 2.0
"""A value well beyond the range seen is this many times rarer, and one well inside it as many times less."""
ECHO_ROWS = 400.0
"""A burst hides smaller ones for about this many rows."""

SCORE_EVIDENCE = 2.0
"""The weight of the evidence in the score, beside the row's own distance."""
SCORE_RATE = 0.25
"""The weight of the newest row in the recent evidence."""
SCORE_SMOOTHING = 3.0
"""The score goes wholly by the recent evidence once its correlation with a row's is 1 / this."""
