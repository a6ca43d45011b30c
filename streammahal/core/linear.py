"""The vector and matrix loops that the other steps are made of."""

from streammahal.core.blocks import Matrix, Vector
from streammahal.core.jit import step
from streammahal.core.lanes import LANES, load, multiply_add, repeat, store, total


@step
def dot(a: Vector, b: Vector, width: int) -> float:
    products = repeat(0.0)
    for j in range(0, width, LANES):
        products = multiply_add(load(a, j), load(b, j), products)
    result: float = total(products)
    return result


@step
def add_multiple(target: Vector, gain: float, vector: Vector, width: int) -> None:
    for j in range(0, width, LANES):
        store(target, j, multiply_add(gain, load(vector, j), load(target, j)))


@step
def copy_multiple(target: Vector, gain: float, vector: Vector, width: int) -> None:
    for j in range(0, width, LANES):
        store(target, j, gain * load(vector, j))


@step
def clear(target: Vector, length: int) -> None:
    for j in range(0, length, LANES):
        store(target, j, repeat(0.0))


@step
def multiply(product: Vector, symmetric: Matrix, vector: Vector, width: int) -> None:
    """product = symmetric @ vector."""
    for j in range(0, width, LANES):
        # Four sums, so that each need not wait for the one before.
        a = b = c = d = repeat(0.0)
        for i in range(0, width, 4):
            at = i * width + j
            a = multiply_add(vector[i], load(symmetric, at), a)
            b = multiply_add(vector[i + 1], load(symmetric, at + width), b)
            c = multiply_add(vector[i + 2], load(symmetric, at + 2 * width), c)
            d = multiply_add(vector[i + 3], load(symmetric, at + 3 * width), d)
        store(product, j, (a + b) + (c + d))


@step
def add_outer(matrix: Matrix, gain: float, vector: Vector, width: int) -> None:
    """matrix += gain * vector vector'."""
    for i in range(width):
        times = gain * vector[i]
        for j in range(0, width, LANES):
            store(matrix, i * width + j, multiply_add(times, load(vector, j), load(matrix, i * width + j)))
