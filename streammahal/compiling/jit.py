"""The decorators that compile a function: an entry point from Python, or a part of one."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from llvmlite.binding import Linkage, create_new_module_pass_manager
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from streammahal.compiling.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: NaN marks a missing value, and results must not depend on how a loop was unrolled.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Distinct(ir.MDValue):  # type: ignore[misc]
    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)


class _Unbuilt(JITCodeLibrary):  # type: ignore[misc]
    """A step's code, only ever linked into a kernel. Building each one would double the compile time."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)


class _Called(_Unbuilt):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class _Vectorised(_Unbuilt):
    """Tells LLVM that the turns of a step's loop are independent, and to take eight at a time."""

    def add_ir_module(self, module: Any) -> None:
        accesses, loop = (_Distinct(module, [], name=f"{len(module.metadata)}") for _ in range(2))
        hints = [
            ("llvm.loop.parallel_accesses", accesses),
            ("llvm.loop.vectorize.enable", ir.IntType(1)(1)),
            ("llvm.loop.vectorize.width", ir.IntType(32)(8)),
            ("llvm.loop.interleave.count", ir.IntType(32)(1)),
            ("llvm.loop.unroll.disable",),
        ]
        loop.operands = (loop, *map(module.add_metadata, hints))
        for function in module.functions:
            for place, block in enumerate(function.blocks):
                for instruction in block.instructions:
                    if instruction.opname in ("load", "store", "call"):
                        instruction.set_metadata("llvm.access.group", accesses)
                if any(target in function.blocks[: place + 1] for target in block.terminator.operands):
                    block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """A kernel and its steps, optimised as one program, so that a constant reaches every routine."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # Its arguments may change, so no other kernel must find it under its own name.
                function.linkage, function.name = Linkage.internal, f"{self.name}.{function.name}"
        passes, builder = self._codegen._module_pass_manager(opt=2, loop_vectorize=False, slp_vectorize=False)
        # Steps return their results through memory, which hides constants until they are merged.
        merging = create_new_module_pass_manager()
        merging.add_always_inliner_pass()
        merging.add_sroa_pass()
        merging.run(self._final_module, builder)
        passes.run(self._final_module, builder)


def _compiler(library: type[JITCodeLibrary]) -> type[Compiler]:
    class WithLibrary(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return WithLibrary


_INNER = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": _compiler(_Unbuilt)}


def kernel(function: Function, **options: Any) -> Function:
    """An entry point from Python, kept on disk once compiled."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def in_place(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def unchecked(function: Function, *arguments: Any) -> Callable[[], Function]:
    """An `in_place` kernel, compiled on demand for one signature.

    Its arguments are not checked, which halves the cost of a call: the caller answers for their types.
    Only its `by_feature` loops are vectorised.
    """
    options = {"_nrt": False, "pipeline_class": _compiler(_Whole)}
    return cache(lambda: cast(Any, kernel(function, **options)).compile(arguments))


def step(function: Function) -> Function:
    """A part of a kernel that allocates nothing, merged into its callers."""
    return cast(Function, numba.njit(**_OPTIONS, **_INNER, forceinline=True)(function))


def routine(function: Function) -> Function:
    """A step that is large or rare, so it is called, not merged: that keeps compiling quick."""
    options = _OPTIONS | _INNER | {"pipeline_class": _compiler(_Called)}
    return cast(Function, numba.njit(**options, forceinline=False)(function))


def by_feature(function: Function) -> Function:
    """A step with one loop, over `range(width)`, in which no turn touches what another writes.

    It is compiled to take eight features at once. The padding acts as features that never have a value.
    """
    options = _OPTIONS | _INNER | {"pipeline_class": _compiler(_Vectorised)}
    return cast(Function, numba.njit(**options, forceinline=True)(function))
