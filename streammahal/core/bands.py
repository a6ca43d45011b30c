"""What was expected of each feature on a row, for charts. All is in the unit of the reading.

A band is the reading less what a test expected, and how far from that the test would let it go alone.
"""

import math

from streammahal.compiling.jit import by_feature, routine
from streammahal.core.blocks import Singles
from streammahal.core.judge import describe_features
from streammahal.core.measure import own_precision
from streammahal.core.model_state import ModelState
from streammahal.core.row import JUMP, LEVEL, Row
from streammahal.core.stages import jump
from streammahal.core.state import Rules, Work

LEVEL_DEPARTURE, LEVEL_REACH, JUMP_DEPARTURE, JUMP_REACH = range(4)
BAND_ROWS = 4


@routine
def write_bands(model: ModelState, rules: Rules, row: Row, work: Work, bands: Singles) -> None:
    """Call it before the row is explained. A feature that is not judged has NaN."""
    if rules.is_textbook:
        describe_features(model, rules, row, work)
    _write_each(model, rules, row, work, bands)


@by_feature
def _write_each(model: ModelState, rules: Rules, row: Row, work: Work, bands: Singles) -> None:
    width, level, jump_sq = row.width, math.sqrt(row.threshold_sq[LEVEL]), row.threshold_sq[JUMP]
    for j in range(width):
        scale = row.span[j] * row.unit[j] if row.is_judged[j] | row.is_resting[j] else math.nan
        sd = row.residual_sd[j]
        bands[LEVEL_DEPARTURE * width + j] = scale * (row.residual[j] * sd if sd else work.deviation[j])
        bands[LEVEL_REACH * width + j] = scale * sd * level
        scale = scale if rules.smooth & jump.is_judged(model.jump, row, j) else math.nan
        bands[JUMP_DEPARTURE * width + j] = scale * row.departure[JUMP * width + j]
        bands[JUMP_REACH * width + j] = scale * math.sqrt(jump_sq / row.jump_precision[j])


@routine
def leave_out_gross(model: ModelState, rules: Rules, row: Row, work: Work, bands: Singles) -> None:
    """Call it once the level is explained, so that a gross value does not throw the other features' bands."""
    for j in range(row.size):
        if row.residual_sd[j]:
            scale = row.span[j] * row.unit[j]
            bands[LEVEL_DEPARTURE * row.width + j] = scale * row.departure[LEVEL * row.width + j]
            if work.counted[j]:
                sd = 1.0 / (math.sqrt(own_precision(model.moments, rules, work, j)) * work.spread[j])
                bands[LEVEL_REACH * row.width + j] = scale * sd * math.sqrt(row.threshold_sq[LEVEL])
