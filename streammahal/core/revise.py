"""Changes to the moments other than adding a row. Each makes a rebuild due."""

from streammahal.compiling.jit import routine
from streammahal.core.block_views import forget
from streammahal.core.linear import copy_multiple
from streammahal.core.moments import complete_scatter, rescale
from streammahal.core.state import Moments, Work


@routine
def forget_feature(moments: Moments, work: Work, j: int) -> None:
    _detach(moments, work, j)
    forget(moments, j)


@routine
def restate(moments: Moments, work: Work, j: int, mean: float, variance: float) -> None:
    """Give a feature a new mean and variance, and no correlations."""
    _detach(moments, work, j)
    moments.origin[j], moments.mean[j] = mean, 0.0
    divisor = moments.weight[j] - moments.weight_sq[j] / moments.weight[j]
    moments.scatter[j * moments.width + j] = divisor * variance


@routine
def discount(moments: Moments, work: Work, rows: float) -> None:
    """Let all that was learned weigh no more than this many new rows. The covariance hardly changes."""
    complete_scatter(moments, work)
    rescale(moments, work)
    share = min(rows / moments.weight[moments.heaviest], 1.0)
    for sums in (moments.weight, moments.weight_sq):
        copy_multiple(sums, share, sums, moments.width)
    copy_multiple(moments.scatter, share, moments.scatter, moments.width * moments.width)
    moments.rebuild_at = 0.0


@routine
def _detach(moments: Moments, work: Work, j: int) -> None:
    complete_scatter(moments, work)
    for i in range(moments.size):
        moments.scatter[i * moments.width + j] = moments.scatter[j * moments.width + i] = 0.0
    moments.rebuild_at = 0.0
