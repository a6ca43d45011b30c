"""Named fields over one flat run of floats, the same from compiled code and from NumPy.

A block is declared as a class with `float` fields first, then arrays. A vector
has `width` floats and a matrix `width` rows of them. Compiled code then reads `model.rows` and
`model.mean[j]` with no reference counts, and a call from Python passes one array, not twenty.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, models, register_model

from streammahal.arrays import Floats
from streammahal.core.lanes import LANES


class Vector(Protocol):
    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Matrix(Vector, Protocol):
    """Entry (i, j) is at i * width + j."""


class Eight(Vector, Protocol):
    """Eight floats, whatever the number of features."""


class FirstRows(Vector, Protocol):
    """FIRST_ROWS vectors."""


FIRST_ROWS = 20
BY_FEATURE = -1
_SHAPES: dict[Any, tuple[int, ...]] = {
    float: (),
    Eight: (LANES,),
    Vector: (BY_FEATURE,),
    Matrix: (BY_FEATURE, BY_FEATURE),
    FirstRows: (FIRST_ROWS, BY_FEATURE),
}


class Block:
    width: int
    """Floats in a vector: `size` rounded up to whole lanes. The padding stays zero."""
    size: int
    """Features in use."""

    @classmethod
    @cache
    def shapes(cls) -> dict[str, tuple[int, ...]]:
        return {name: _SHAPES[kind] for name, kind in cls.__annotations__.items()}

    @classmethod
    @cache
    def offsets(cls) -> dict[str, tuple[int, ...]]:
        """Each field's start, and last the block's end, as (a, b, c) for a + b * width + c * width^2."""
        offsets, terms = {}, [0, 0, 0]
        for name, shape in cls.shapes().items():
            if shape:
                terms[0] = padded(terms[0])
            offsets[name] = tuple(terms)
            terms[shape.count(BY_FEATURE)] += abs(math.prod(shape))
        return offsets | {"": tuple(terms)}

    @classmethod
    @cache
    def dtype(cls, width: int) -> np.dtype[np.void]:
        *starts, end = (8 * (a + b * width + c * width**2) for a, b, c in cls.offsets().values())
        shapes = cls.shapes()
        formats = [
            ("<f8", tuple(width if n == BY_FEATURE else n for n in shape)) for shape in shapes.values()
        ]
        return np.dtype({"names": list(shapes), "formats": formats, "offsets": starts, "itemsize": end})

    @classmethod
    def part(cls, fields: Any, name: str, size: int) -> Floats:
        """A view of one field of many blocks, without padding."""
        field: Floats = fields[name]
        return field[(slice(None), *[slice(size if n == BY_FEATURE else n) for n in cls.shapes()[name]])]

    @classmethod
    def zeros(cls, count: int, width: int) -> Floats:
        """`count` blocks, one a row, each on its own cache lines."""
        length = cls.dtype(width).itemsize // 8
        return cls.aligned(count * length).reshape(count, length)

    @staticmethod
    def aligned(length: int) -> Floats:
        memory = np.zeros(length + LANES)
        skip = -memory.__array_interface__["data"][0] % 64 // 8
        return memory[skip : skip + length]

    @classmethod
    def fields(cls, blocks: Floats, width: int) -> Any:
        """A structured view of the rows of `blocks`."""
        return blocks.view(cls.dtype(width))[:, 0]


def padded(size: int) -> int:
    return max(1, -(-size // LANES)) * LANES


B = TypeVar("B", bound=Block)
_POINTER = types.CPointer(types.float64)


class _BlockType(types.Type):  # type: ignore[misc]
    def __init__(self, block: type[Block]) -> None:
        self.block = block
        super().__init__(block.__name__)


_MEMBERS = [("start", _POINTER), ("width", types.intp), ("size", types.intp)]
register_model(_BlockType)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))


def viewer(block: type[B]) -> Callable[[Vector, int, int], B]:
    """A compiled function from (pointer, width, size) to the block that starts there."""
    kind = _BlockType(block)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(kind)(context, builder)
        view.start, view.width, view.size = arguments
        return view._getvalue()

    view: Callable[[Vector, int, int], B] = intrinsic(
        lambda _, pointer, width, size: (kind(_POINTER, types.intp, types.intp), generate)
    )
    return view


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _BlockType

    def generic_resolve(self, kind: _BlockType, name: str) -> Any:
        if name in ("width", "size"):
            return types.intp
        return types.float64 if kind.block.__annotations__[name] is float else _POINTER


def _field_address(builder: Any, kind: _BlockType, view: Any, name: str) -> Any:
    a, b, c = (view.width.type(term) for term in kind.block.offsets()[name])
    return builder.gep(
        view.start, [builder.add(a, builder.mul(view.width, builder.add(b, builder.mul(view.width, c))))]
    )


def _get(context: Any, builder: Any, kind: _BlockType, value: Any, name: str) -> Any:
    view = cgutils.create_struct_proxy(kind)(context, builder, value=value)
    if name in ("width", "size"):
        return getattr(view, name)
    address = _field_address(builder, kind, view, name)
    return builder.load(address) if kind.block.__annotations__[name] is float else address


def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, given = signature.args
    view = cgutils.create_struct_proxy(kind)(context, builder, value=arguments[0])
    number = context.cast(builder, arguments[1], given, types.float64)
    builder.store(number, _field_address(builder, kind, view, name))


lower_getattr_generic(_BlockType)(_get)
lower_setattr_generic(_BlockType)(_set)
