"""Compiled kernels on disk, in place of numba's own cache.

Numba's cache notices changes to a kernel's own file only, reads from no folder that it cannot write to,
and keeps an index that a failed write leaves pointing at old code. Here a file is named by a hash of all
that its code depends on, and appears whole or not at all.
"""

import hashlib
import logging
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

# Of each kernel, for other argument types, processors and versions that share a folder.
FILES_KEPT = 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):  # type: ignore[misc]
    """What numba asks before it compiles a kernel, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if function.__closure__:
            raise TypeError(f"{function.__qualname__} is a closure, so its source does not decide its code.")
        self._name = f"{function.__module__}.{function.__name__}"
        self._module = sys.modules[function.__module__]
        # Hashed on import: an upgrade may replace the files before the kernel's first call.
        self._sources = sorted(map(_hash_of_sources, _source_folders(self._module)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return CompileResult._rebuild(context, *pickle.loads(code))
        _say_once("Compiling for this machine; later starts skip this.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        code = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            with suppress(OSError):
                _write_whole(path, hashlib.sha256(code).digest() + code)
                files = sorted(path.parent.glob(f"{self._name}.*.nbc"), key=lambda file: file.stat().st_mtime)
                for old in files[:-FILES_KEPT]:
                    old.unlink()
                return
        _say_once(
            "The compiled code could not be saved, so the next start compiles again. "
            "Set NUMBA_CACHE_DIR to a folder that is writable and has room."
        )

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """Where the code for these argument types may be, in the order of preference."""
        versions = sys.implementation.cache_tag, numba.__version__
        key = repr((self._sources, str(signature), codegen.magic_tuple(), versions))
        name = f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"
        if config.CACHE_DIR:
            return [Path(config.CACHE_DIR, "streammahal", name)]
        return [
            _folder(self._module) / "__pycache__" / name,
            Path(user_cache_dir("streammahal", False), name),
        ]


def _source_folders(module: ModuleType) -> set[Path]:
    """This folder, the module's, and those of the compiled functions that the module can reach."""
    package = module.__name__.partition(".")[0] + "."
    reached = [module]
    for importer in reached:
        for value in list(vars(importer).values()):
            found = sys.modules[value.__module__] if isinstance(value, Dispatcher) else value
            if isinstance(found, ModuleType) and found.__name__.startswith(package) and found not in reached:
                reached.append(found)
    return {Path(__file__).parent, *map(_folder, reached)}


def _folder(module: ModuleType) -> Path:
    return Path(str(module.__file__)).parent


@cache
def _hash_of_sources(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _say_once(message: str) -> None:
    logging.getLogger("streammahal").info(message)
