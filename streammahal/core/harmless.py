"""Changes that the user does not care about: on the other side of `direction`, or under `least_change`.

They are left out of what is reported, but not of what is learned.
"""

from streammahal.compiling.jit import routine, step
from streammahal.core.inverse import eliminate
from streammahal.core.measure import flat_term, own_precision, sum_up
from streammahal.core.row import INNOVATION, JUMP, LEVEL, SHIFT, SIGNALS, Row
from streammahal.core.state import MAHALANOBIS, Moments, Rules, Work


@step
def is_harmless(rules: Rules, row: Row, j: int, departure: float) -> bool:
    """`departure` is on the moments' scale. A total's least change is one of its rate."""
    change = departure * row.unit[j]
    least = max(rules.least_change[j], rules.least_share[j] * abs(row.value[j] - change))
    return rules.direction[j] * change < 0 or abs(change) < least


@routine
def drop_harmless(moments: Moments, rules: Rules, row: Row, work: Work) -> None:
    row.distance_sq[LEVEL] = _level_without_harmless(moments, rules, row, work)
    if not rules.smooth:
        return
    for test in (JUMP, SHIFT):
        row.distance_sq[test] = 0.0
        for j in range(row.size):
            if not is_harmless(rules, row, j, row.departure[test * row.width + j]):
                row.distance_sq[test] = max(row.distance_sq[test], row.z_sq[test * row.width + j])
    for signal in range(SIGNALS):
        for j in range(row.size):
            departure = row.departure[JUMP * row.width + j] if signal == INNOVATION else work.deviation[j]
            z = row.signal_sq[signal * row.width + j]
            if rules.direction[j] * z < 0 or is_harmless(rules, row, j, departure):
                row.signal_sq[signal * row.width + j] = 0.0


@step
def _level_without_harmless(moments: Moments, rules: Rules, row: Row, work: Work) -> float:
    """Each feature is measured from what the others predict, so dropping one can change another's side."""
    flat, dropped = 0.0, True
    while dropped:
        dropped = False
        for j in range(row.size):
            if work.counted[j]:
                residual = work.solved[j] / own_precision(moments, rules, work, j) / work.spread[j]
                if is_harmless(rules, row, j, residual):
                    dropped = True
                    if rules.metric == MAHALANOBIS:
                        eliminate(moments, work, j)
                    work.counted[j] = work.scaled[j] = 0.0
    for j in range(row.size):
        if is_harmless(rules, row, j, work.deviation[j]):
            flat += flat_term(moments, rules, work, j)
    return max(sum_up(moments, rules, work) - flat, 0.0)
