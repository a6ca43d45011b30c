"""One model: the state of each stage. These names are the stored format."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from streammahal.arrays import Floats
from streammahal.compiling.jit import step
from streammahal.core.block_views import viewer
from streammahal.core.blocks import Block
from streammahal.core.lanes import ahead, start
from streammahal.core.stages.clock import Clock
from streammahal.core.stages.comeback import Comeback
from streammahal.core.stages.extremes import Extremes
from streammahal.core.stages.jump import Jump
from streammahal.core.stages.modes import MODES, Modes
from streammahal.core.stages.new_normal import NewNormal
from streammahal.core.stages.rarity import Rarity
from streammahal.core.stages.score import Score
from streammahal.core.stages.shift import Shift
from streammahal.core.stages.stand_ins import StandIns
from streammahal.core.stages.steps import Steps
from streammahal.core.stages.stuck import Stuck
from streammahal.core.stages.tail import Tail
from streammahal.core.stages.totals import Totals
from streammahal.core.stages.trust import Trust
from streammahal.core.stages.warmup import KEPT, Warmup
from streammahal.core.state import ACTIVE, Moments


class Learning(Block):
    run: int
    """Up by one for each flagged row, down by one for each other."""
    has_profiles: bool


class ModelState(Block):
    """All zeros is a model that has seen nothing. The cycles' profiles are large, so they lie apart."""

    moments: Moments
    clock: Clock
    stand_ins: StandIns
    totals: Totals
    modes: Modes
    steps: Steps
    jump: Jump
    shift: Shift
    stuck: Stuck
    tail: Tail
    score: Score
    extremes: Extremes
    rarity: Rarity
    comeback: Comeback
    new_normal: NewNormal
    trust: Trust
    learning: Learning
    warmup: Warmup


_model_at = viewer(ModelState)


@step
def model_in(models: Floats, number: int, width: int, size: int) -> ModelState:
    return _model_at(ahead(start(models), number * models.shape[1]), width, size)


def is_sound(models: Mapping[str, NDArray[Any]], size: int) -> bool:
    """Whether the fields that the kernel indexes by are in range."""
    last = max(size - 1, 0)
    limits = {
        "moments.rows": 2.0**53,
        "moments.count": 2.0**53,
        "moments.heaviest": last,
        "moments.rank": size,
        "moments.deficiency": size,
        "moments.law_dof": max(size, 1),
        "modes.current": MODES - 1,
        "modes.others": MODES - 1,
        "comeback.feature": last,
        "warmup.kept": KEPT,
    }
    in_range = all(((models[name] >= 0) & (models[name] <= limit)).all() for name, limit in limits.items())
    return in_range and bool((models["moments.rank"] <= (models["moments.role"] == ACTIVE).sum(axis=1)).all())
