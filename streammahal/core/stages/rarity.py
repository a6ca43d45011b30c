"""How seldom this key shows a flagged row like this one: once in how many rows.

Each signal of each feature has a usual peak in each direction: a high quantile of its largest z in a block
of rows, and at least 3. A row's evidence is measured against those peaks, so a habitual burst has little.
The key also counts the blocks in which it showed each amount of evidence. The rarity is the least of

    rows / (blocks with as much evidence - 2)     what the key has shown; a fault may come three times
    1000 * (evidence / least evidence)^3          where it has shown too little to tell
    0.001 / the row's Gaussian p-value            so that plain noise is never rare
    100 * rows                                    a young model is modest

The first two are multiplied by NOVELTY_FACTOR^novelty, for the leading feature (see `extremes`).
A row with less evidence than the key has just shown is an echo, and is not rare.
"""

import math
from typing import Annotated

from streammahal.compiling.jit import by_feature, routine, step
from streammahal.core.blocks import Block, Series, Singles
from streammahal.core.row import AVERAGE, DEVIATION, INNOVATION, LEVEL, RESIDUAL_AVERAGE, SIGNALS, STUCK, Row
from streammahal.core.stages.evidence import term, whole_row_term
from streammahal.core.state import Work
from streammahal.core.tuning import (
    ECHO_ROWS,
    EVIDENCE_A_FEATURE,
    LEAST_EVIDENCE,
    NOVELTY_FACTOR,
    PEAK_SHARE,
    PEAK_STEP,
    YOUNG_ROWS,
)

BLOCK_ROWS = 60
MEMORY_BLOCKS = 1000.0
FREE_BLOCKS = 2.0
SLOW_PACE = 900.0
"""Seconds. Slower rows each cover more of a key's life, so a model ages and echoes fade in fewer of them."""
MOST_MODEST = 3.0
OUTAGE_SHARE = 0.1
LEAST_PEAK = 3.0
LEAST_LEVEL_PEAK = 2.0
"""The whole row's distance has a usual peak too, as a multiple of its limit."""
STEPS, STEP_RATIO = 27, 1.3
"""Blocks are counted at these amounts of evidence: 1, 1.3, 1.3^2 and so on."""


class Rarity(Block):
    rows: float
    blocks: float
    block_evidence: float
    blocks_above: Annotated[Series, STEPS]
    level_peak: float
    block_level_peak: float
    peak: Annotated[Singles, 2 * SIGNALS]
    """Peaks are kept as their excess over the least. Row 2 s is signal s upwards, and the next downwards."""
    block_peak_sq: Annotated[Singles, 2 * SIGNALS]
    echo: Singles
    """The fading evidence of the last burst that each feature led, as it was at the last flag."""
    last_flag: float


@step
def _side(row: Row, signal: int, j: int) -> int:
    return (2 * signal + (row.signal_sq[signal * row.width + j] < 0)) * row.width + j


@step
def _beyond_peak(rarity: Rarity, row: Row, signal: int, j: int) -> float:
    z_sq, peak_sq = (
        abs(row.signal_sq[signal * row.width + j]),
        (LEAST_PEAK + rarity.peak[_side(row, signal, j)]) ** 2,
    )
    return 0.5 * term(z_sq / peak_sq) if z_sq > peak_sq else 1.0


@routine
def weigh(rarity: Rarity, row: Row) -> None:
    """Set the row's evidence and its leading feature. The larger of a feature's averages counts twice."""
    whole_row = row.evidence = math.log(whole_row_term(row, (LEAST_LEVEL_PEAK + rarity.level_peak) ** 2))
    row.leader, most = 0, 0.0
    for j in range(row.size):
        shift = max(_beyond_peak(rarity, row, AVERAGE, j), _beyond_peak(rarity, row, RESIDUAL_AVERAGE, j))
        product = (
            _beyond_peak(rarity, row, DEVIATION, j) * _beyond_peak(rarity, row, INNOVATION, j) * shift**2
        )
        row.evidence += math.log(product) if product > 1 else 0.0
        product *= 1.0 + row.z_sq[STUCK * row.width + j] ** 2
        if product > most:
            row.leader, most = j, product
    # A spike shows in two signals, but a broken relation may show in none.
    row.evidence = max(row.evidence, 2.0 * whole_row)


@routine
def of_row(rarity: Rarity, row: Row, work: Work, novelty: float, test: int, dof: float) -> float:
    period = _return_period(rarity, row, work, row.leader, row.evidence, novelty)
    return max(min(period, _by_chance(row, test, dof)), 1.0)


@step
def of_feature(rarity: Rarity, row: Row, work: Work, j: int, novelty: float) -> float:
    """The rarity of a row on which this feature alone had jumped as it did, whatever the others do."""
    product = _beyond_peak(rarity, row, DEVIATION, j) * _beyond_peak(rarity, row, INNOVATION, j)
    return _return_period(rarity, row, work, j, math.log(product), novelty) if product > 1 else 0.0


@routine
def _return_period(rarity: Rarity, row: Row, work: Work, j: int, evidence: float, novelty: float) -> float:
    rows = max(rarity.rows, 1.0)
    modesty = min(1.0 + (YOUNG_ROWS / rows) ** 2 / _slowness(row), _most_modest(row, work, j))
    least = (LEAST_EVIDENCE + EVIDENCE_A_FEATURE * row.features) * modesty
    period = 1000.0 * (evidence / least) ** 3
    seen = _blocks_above(rarity, evidence) - FREE_BLOCKS
    if seen > 0:
        period = min(period, BLOCK_ROWS * rarity.blocks / seen)
    period = min(period * NOVELTY_FACTOR**novelty, 100.0 * rows)
    return min(period, BLOCK_ROWS) if evidence < _fading(rarity, row) * rarity.echo[j] else period


@step
def _slowness(row: Row) -> float:
    return max(row.pace / SLOW_PACE, 1.0)


@step
def _fading(rarity: Rarity, row: Row) -> float:
    return math.exp((rarity.last_flag - rarity.rows) * _slowness(row) / ECHO_ROWS)


@step
def _most_modest(row: Row, work: Work, j: int) -> float:
    """A young model's spread may be far too small, but a change of half the reading needs none to judge.

    A fall to next to nothing is an outage at any age.
    """
    change = row.unit[j] * work.deviation[j]
    expected = abs(row.value[j] - change)
    if abs(row.value[j]) < OUTAGE_SHARE * expected:
        return 1.0
    return MOST_MODEST if abs(change) >= 0.5 * expected else math.inf


@step
def _by_chance(row: Row, test: int, dof: float) -> float:
    """How many times less likely the row is than one at the Gaussian limit, by chi-square's far tail."""
    limit_sq, distance_sq = row.gaussian_sq[test], row.distance_sq[test]
    return math.exp(
        min(0.5 * (distance_sq - limit_sq - (dof - 2.0) * math.log(distance_sq / limit_sq)), 100.0)
    )


@step
def _blocks_above(rarity: Rarity, evidence: float) -> float:
    place = math.log(evidence) / math.log(STEP_RATIO) if evidence > 1 else 0.0
    if not place < STEPS - 1:
        return 0.0
    below, above = rarity.blocks_above[int(place)], rarity.blocks_above[int(place) + 1]
    return below + (place - int(place)) * (above - below)


@step
def learn(rarity: Rarity, row: Row, is_flagged: bool, is_habit: bool) -> None:
    if is_flagged:
        _note_echo(rarity, row)
    if is_habit and (is_flagged or row.has_large_z):
        _note_peaks(rarity, row, is_flagged)
    rarity.rows += 1
    if int(rarity.rows) % BLOCK_ROWS == 0:
        _close_block(rarity)


@routine
def _note_echo(rarity: Rarity, row: Row) -> None:
    fading, rarity.last_flag = _fading(rarity, row), rarity.rows
    for j in range(row.size):
        rarity.echo[j] = fading * rarity.echo[j] if rarity.echo[j] > 1e-9 else 0.0
    rarity.echo[row.leader] = max(rarity.echo[row.leader], row.evidence)


@routine
def _note_peaks(rarity: Rarity, row: Row, is_flagged: bool) -> None:
    if is_flagged:
        rarity.block_evidence = max(rarity.block_evidence, row.evidence)
        rarity.block_level_peak = max(rarity.block_level_peak, math.sqrt(row.ratio[LEVEL]))
    for signal in range(SIGNALS):
        _note_peaks_of(rarity, row, signal)


@by_feature
def _note_peaks_of(rarity: Rarity, row: Row, signal: int) -> None:
    for j in range(row.width):
        signed_sq, up = row.signal_sq[signal * row.width + j], 2 * signal * row.width + j
        down = up + row.width
        rarity.block_peak_sq[up] = max(rarity.block_peak_sq[up], min(signed_sq, 1e30))
        rarity.block_peak_sq[down] = max(rarity.block_peak_sq[down], min(-signed_sq, 1e30))


@routine
def _close_block(rarity: Rarity) -> None:
    kept, evidence = 1.0 - 1.0 / MEMORY_BLOCKS, 1.0
    rarity.blocks = kept * rarity.blocks + 1.0
    for k in range(STEPS):
        rarity.blocks_above[k] = kept * rarity.blocks_above[k] + (rarity.block_evidence >= evidence)
        evidence *= STEP_RATIO
    rarity.level_peak = _moved(rarity.level_peak, LEAST_LEVEL_PEAK, rarity.block_level_peak)
    rarity.block_evidence = rarity.block_level_peak = 0.0
    _move_peaks(rarity)


@by_feature
def _move_peaks(rarity: Rarity) -> None:
    for at in range(2 * SIGNALS * rarity.width):
        rarity.peak[at] = _moved(rarity.peak[at], LEAST_PEAK, math.sqrt(rarity.block_peak_sq[at]))
        rarity.block_peak_sq[at] = 0.0


@step
def _moved(excess: float, least: float, highest: float) -> float:
    """A step of the running quantile, for a block with this highest value."""
    peak = least + excess
    up, down = math.exp(PEAK_STEP * (1.0 - PEAK_SHARE)), math.exp(-PEAK_STEP * PEAK_SHARE)
    return max((min(peak * up, highest) if highest > peak else peak * down) - least, 0.0)
