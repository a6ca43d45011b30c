"""The vector and matrix loops that the other steps are made of.

A symmetric matrix is kept in tiles of eight by eight, of which only those on and below the diagonal are
read or written.
"""

from streammahal.compiling.jit import step
from streammahal.core.blocks import Matrix, Vector
from streammahal.core.lanes import (
    LANES,
    Lanes,
    ahead,
    largest,
    load,
    multiply_add,
    new_tile,
    repeat,
    row_totals,
    store,
    strided,
    total,
    where,
)


@step
def dot(a: Vector, b: Vector, width: int) -> float:
    products = repeat(0.0)
    for j in range(0, width, LANES):
        products = multiply_add(load(a, j), load(b, j), products)
    result: float = total(products)
    return result


@step
def sum_of(vector: Vector, width: int) -> float:
    sums = repeat(0.0)
    for j in range(0, width, LANES):
        sums += load(vector, j)
    result: float = total(sums)
    return result


@step
def largest_of(vector: Vector, width: int) -> float:
    """At least 0. NaN is passed over."""
    best = repeat(0.0)
    for j in range(0, width, LANES):
        best = where(load(vector, j) > best, load(vector, j), best)
    result: float = largest(best)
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
    across = new_tile()
    for i in range(0, width, LANES):
        tiles, weights = ahead(symmetric, i * width), ahead(vector, i)
        own = _combine_rows(ahead(tiles, i), weights, width)
        if i:
            # A tile below the diagonal also stands for its mirror image above.
            clear(across, LANES * LANES)
            for j in range(0, i, LANES):
                part = load(vector, j)
                for row in range(LANES):
                    so_far = load(across, row * LANES)
                    store(across, row * LANES, multiply_add(load(tiles, row * width + j), part, so_far))
                store(product, j, load(product, j) + _combine_rows(ahead(tiles, j), weights, width))
            own += row_totals(across)
        store(product, i, own)


@step
def _combine_rows(tile: Matrix, weights: Vector, width: int) -> Lanes:
    # Two sums, so that each term need not wait for the one before.
    even, odd = weights[0] * load(tile, 0), weights[1] * load(tile, width)
    for row in range(2, LANES, 2):
        even = multiply_add(weights[row], load(tile, row * width), even)
        odd = multiply_add(weights[row + 1], load(tile, (row + 1) * width), odd)
    return even + odd


@step
def add_outer(symmetric: Matrix, gain: float, vector: Vector, width: int) -> None:
    """symmetric += gain * vector vector'."""
    # Upwards, to meet `multiply` at the ends that are still in the cache.
    for i in range(width - LANES, -1, -LANES):
        for j in range(0, i + 1, LANES):
            add_outers_to_tile(symmetric, i, j, gain, vector, 1, width)


@step
def add_outers_to_tile(
    symmetric: Matrix, i: int, j: int, gain: float, vectors: Vector, count: int, width: int
) -> None:
    """The tile at (i, j) gains gain * vv' for each of `count` vectors v in turn."""
    tile, held = ahead(symmetric, i * width + j), new_tile()
    for row in range(LANES):
        store(held, row * LANES, load(tile, row * width))
    for k in range(count):
        vector = ahead(vectors, k * width)
        part = gain * load(vector, j)
        for row in range(LANES):
            store(held, row * LANES, multiply_add(vector[i + row], part, load(held, row * LANES)))
    for row in range(LANES):
        store(tile, row * width, load(held, row * LANES))


@step
def entry(symmetric: Matrix, i: int, j: int, width: int) -> float:
    return symmetric[max(i, j) * width + min(i, j)]


@step
def copy_diagonal(diagonal: Vector, matrix: Matrix, width: int) -> None:
    for j in range(0, width, LANES):
        store(diagonal, j, strided(ahead(matrix, j * (width + 1)), width + 1))


@step
def copy_column(column: Vector, symmetric: Matrix, k: int, width: int) -> None:
    beyond = k - k % LANES + LANES
    copy_multiple(column, 1.0, ahead(symmetric, k * width), beyond)
    for i in range(beyond, width):
        column[i] = symmetric[i * width + k]
