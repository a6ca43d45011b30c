"""Eight floats at a time, for compiled code.

Numba's loop vectoriser gains nothing on loops as short as a record. `Lanes` is an LLVM vector, which
becomes whatever the processor has (AVX-512, AVX2, NEON). Sums run in one fixed order on all of them.
Arithmetic mixes lanes and numbers; a comparison gives 1.0 or 0.0 in each lane.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(64)
_ZERO, _ONE = ir.Constant(_VECTOR, [0.0] * LANES), ir.Constant(_VECTOR, [1.0] * LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _order(lanes: Iterable[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(lanes))


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _order(order))


def _on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with numbers repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if kind != _lanes:
                number = context.cast(builder, value, kind, types.float64)
                first = builder.insert_element(_ZERO, number, ir.IntType(32)(0))
                value = _shuffled(builder, first, [0] * LANES)
            vectors.append(value)
        return emit(builder, *vectors)

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f64"), vectors
        )

    return _on_lanes(emit)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), _ONE, _ZERO)


for _operators, _emit in {
    (operator.add, operator.iadd): ir.IRBuilder.fadd,
    (operator.sub, operator.isub): ir.IRBuilder.fsub,
    (operator.mul, operator.imul): ir.IRBuilder.fmul,
    (operator.truediv,): ir.IRBuilder.fdiv,
    (operator.gt,): _comparison(">"),
    (operator.ge,): _comparison(">="),
    (operator.le,): _comparison("<="),
}.items():
    for _operator in _operators:
        type_callable(_operator)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
        for _pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(_operator, *_pair)(_on_lanes(_emit))


def _function(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


def _address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer())


def _load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(_address(builder, pointer, index), align=8)


@_function
def load(_: Any, pointer: Any, index: Any) -> Any:
    return _lanes(pointer, types.intp), lambda _context, builder, _signature, at: _load(builder, *at)


@_function
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(builder, *arguments[:2]), align=8)

    return types.none(pointer, types.intp, _lanes), generate


@_function
def repeat(_: Any, number: Any) -> Any:
    return _lanes(number), _on_lanes(lambda _builder, vector: vector)


@_function
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(builder: Any, mask: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_unordered("!=", mask, _ZERO), a, b)

    return _lanes(condition, yes, no), _on_lanes(emit)


@_function
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanes(a, b, c), _llvm("fmuladd")


@_function
def root(_: Any, a: Any) -> Any:
    return _lanes(a), _llvm("sqrt")


@_function
def magnitude(_: Any, a: Any) -> Any:
    return _lanes(a), _llvm("fabs")


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            vector = combine(
                builder, vector, _shuffled(builder, vector, [i ^ distance for i in range(LANES)])
            )
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _on_lanes(emit)


@_function
def total(_: Any, a: Any) -> Any:
    return types.float64(a), _across(ir.IRBuilder.fadd)


@_function
def product(_: Any, a: Any) -> Any:
    return types.float64(a), _across(ir.IRBuilder.fmul)


@_function
def largest(_: Any, a: Any) -> Any:
    return types.float64(a), _across(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@_function
def row_totals(_: Any, pointer: Any) -> Any:
    """The total of each of the eight runs of lanes at `pointer`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rows = [_load(builder, arguments[0], _INDEX(LANES * row)) for row in range(LANES)]
        evens, odds = (_order(range(first, 2 * LANES, 2)) for first in (0, 1))
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [
                builder.fadd(builder.shuffle_vector(a, b, evens), builder.shuffle_vector(a, b, odds))
                for a, b in pairs
            ]
        return rows[0]

    return _lanes(pointer), generate


@_function
def gather(_: Any, pointer: Any, offsets: Any) -> Any:
    """The floats at eight offsets, in bytes, from `pointer`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _ZERO
        for lane in range(LANES):
            offset = builder.load(builder.gep(arguments[1], [_INDEX(lane)]))
            number = builder.load(cgutils.pointer_add(builder, arguments[0], offset))
            vector = builder.insert_element(vector, number, _INDEX(lane))
        return vector

    return _lanes(pointer, offsets), generate


@_function
def strided(_: Any, pointer: Any, stride: Any) -> Any:
    """Eight floats that lie `stride` apart."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _ZERO
        for lane in map(_INDEX, range(LANES)):
            number = builder.load(builder.gep(arguments[0], [builder.mul(arguments[1], lane)]))
            vector = builder.insert_element(vector, number, lane)
        return vector

    return _lanes(pointer, types.intp), generate


@_function
def new_tile(_: Any) -> Any:
    """Room for eight runs of lanes, which the compiler keeps in registers."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        tile = cgutils.alloca_once(builder, ir.ArrayType(_VECTOR, LANES))
        return builder.bitcast(tile, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(), generate


@_function
def any_of(_: Any, a: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", vector, _ZERO), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a), _on_lanes(emit)


@_function
def start(_: Any, array: Any) -> Any:
    """A pointer to an array's first element."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@_function
def ahead(_: Any, pointer: Any, count: Any) -> Any:
    """`pointer`, moved on by `count` elements."""
    return pointer(pointer, types.intp), lambda _c, builder, _s, at: builder.gep(at[0], [at[1]])


@_function
def prefetch(_: Any, pointer: Any) -> Any:
    """Ask for a cache line that will be written soon."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [arguments[0].type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [arguments[0], word(1), word(3), word(1)])

    return types.none(pointer), generate
