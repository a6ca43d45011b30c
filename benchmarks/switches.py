"""Switching the detector's stages off, one at a time, with no recompiling.

Numba freezes a module's constants into the code. Here the constants that can disable a stage are read from
memory instead, so import this before the detector first runs. Its code is kept out of the cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.extending import typeof_impl

from streammahal.compiling.cache import KernelCache
from streammahal.core import relearning
from streammahal.core.stages import (
    jump,
    modes,
    profiles,
    rarity,
    score,
    shift,
    stand_ins,
    steps,
    stuck,
    tail,
    totals,
    trust,
    warmup,
)

NEVER = 1e30
SWITCHES = {
    "stand-ins": (stand_ins, "FAR", NEVER),
    "totals": (totals, "RISES", NEVER),
    "cycles": (profiles, "CYCLE_EVIDENCE", NEVER),
    "returning to known modes": (modes, "CLEARLY_BETTER", NEVER),
    "screening the warm-up": (warmup, "GROSS", NEVER),
    "steps": (steps, "ENOUGH", NEVER),
    "the allowance for wandering": (relearning, "WANDER_ALLOWANCE", 0.0),
    "jumps": (jump, "YOUTH", NEVER),
    "shifts": (shift, "YOUNG_AVERAGE", NEVER),
    "stuck readings": (stuck, "FEWEST_MOVES", NEVER),
    "the tail's factor": (tail, "TAIL_STEP", 0.0),
    "learning scattered rows": (trust, "TOO_SCATTERED", NEVER),
    "trimming when young": (trust, "YOUTH", 0.0),
    "smoothing the score": (score, "SCORE_SMOOTHING", 0.0),
    "usual peaks": (rarity, "PEAK_STEP", 0.0),
    "counting blocks": (rarity, "FREE_BLOCKS", NEVER),
    "the range seen": (rarity, "NOVELTY_FACTOR", 1.0),
    "echoes": (rarity, "ECHO_ROWS", 1 / NEVER),
}


class _Live(float):
    cell: np.ndarray


def _constant(context, builder, kind, value, frozen=BaseContext.get_constant_generic):
    if not isinstance(value, _Live):
        return frozen(context, builder, kind, value)
    return builder.load(
        builder.inttoptr(ir.IntType(64)(value.cell.ctypes.data), ir.DoubleType().as_pointer())
    )


typeof_impl.register(_Live)(lambda *_: numba.float64)
BaseContext.get_constant_generic = _constant
KernelCache.load_overload = KernelCache.save_overload = lambda *_: None
for _module, _name, _ in SWITCHES.values():
    _live = _Live(getattr(_module, _name))
    _live.cell = np.array([_live], float)
    setattr(_module, _name, _live)


@contextmanager
def without(stage: str) -> Iterator[None]:
    module, name, off = SWITCHES[stage]
    live = getattr(module, name)
    live.cell[0] = off
    yield
    live.cell[0] = live
