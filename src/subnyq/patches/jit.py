"""Decorators that compile kernels with numba, and their on-disk cache."""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

_logger = logging.getLogger("subnyq")


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the user's cache directory is writable
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def jit_helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a `jit_helper` that is always inlined into its caller."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


class _KernelCache(FunctionCache):
    """A cache with one file for each signature, processor and source version, and no index.

    Numba's index assigns file numbers without a lock, so processes that share a directory can
    load each other's machine code. It also tracks only the kernel's own source file.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            entry = self._cache_file._load_data(self._get_filename(sig, target_context.codegen()))
            return self._impl.rebuild(target_context, entry)
        except Exception:  # a missing or corrupt entry is a cache miss
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            self._impl.locator.ensure_cache_path()
            filename = self._get_filename(sig, data.codegen)
            self._cache_file._save_data(filename, self._impl.reduce(data))
        except OSError as error:
            _logger.info("Cannot write the kernel cache in %s: %s", self.cache_path, error.strerror)

    def _get_filename(self, signature: Any, codegen: Any) -> str:
        source_hash = _hash_source(self._py_func.__module__)
        key = repr((signature, codegen.magic_tuple(), numba.__version__, source_hash))
        return f"{self._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"


@cache
def _hash_source(module_name: str) -> str:
    """Hash the source of a module and of the kernel modules that it imports from."""
    module = sys.modules[module_name]
    origins = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    imported = sorted(
        name for name in origins - {module_name} if name.startswith(f"{__package__}.")
    )
    source = "".join([inspect.getsource(module), *map(_hash_source, imported)])
    return hashlib.sha256(source.encode()).hexdigest()


class _CompilationLogger(event.Listener):
    """Logs the first kernel compilation of a process."""

    has_logged = False

    def on_start(self, event: Any) -> None:
        module_name = str(event.data["dispatcher"].py_func.__module__)
        if module_name.startswith("subnyq.") and not self.has_logged:
            self.has_logged = True
            _logger.info("Compiling kernels for this machine; later runs skip this.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationLogger())
