"""Coarse readings and rare counts: a feature's smallest recurring step sets a floor under its spread.

    votes = votes * (1 - 1 / MEMORY) + 1 for each move of that size        floor = step / 2, from ENOUGH votes

So a flicker by one step is two standard deviations, however seldom it comes.
"""

from streammahal.compiling.jit import by_feature, step
from streammahal.core.blocks import Block, Singles, Vector
from streammahal.core.row import Row

MEMORY = 2000.0
ENOUGH = 5.0
"""Three flickers, each away and back."""
TOLERANCE = 0.05


class Steps(Block):
    step: Vector
    votes: Singles


@step
def floor(steps: Steps, j: int) -> float:
    return 0.5 * steps.step[j] if steps.votes[j] >= ENOUGH else 0.0


@by_feature
def learn(steps: Steps, row: Row) -> bool:
    """Returns whether a floor has just been set."""
    new = 0
    for j in range(row.width):
        move, before = row.move[j], steps.votes[j]
        votes = before * (1.0 - 1.0 / MEMORY) + 1e-20  # which keeps it from slow, subnormal numbers
        if move > 0 and abs(move - steps.step[j]) <= TOLERANCE * steps.step[j]:
            votes += 1.0
        elif move > 0 and (move < steps.step[j] or votes < 0.5):
            steps.step[j], votes = move, 1.0
        steps.votes[j] = votes
        new += before < ENOUGH <= steps.votes[j]
    return new > 0
