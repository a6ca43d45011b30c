"""How functions are compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: NaN marks a missing value, and results must not depend on how a loop was unrolled.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()


class _FolderCache(FunctionCache):  # type: ignore[misc]
    """Numba notices changes to an entry point's own file only, not to the files of its steps."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(Path(inspect.getfile(self._py_func)).parent)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start its compile time, no more
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """An entry point from Python, kept on disk once compiled."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _FolderCache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """A part of a kernel that allocates nothing, merged into its callers."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))
