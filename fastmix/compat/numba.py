"""Numba's private names. If an import here fails, the backend counts as missing, with that reason.

Numba has no public way to outlive a damaged cache, to hold its compiler still, or to say which
processor it compiles for.
"""

import platform
from contextlib import suppress
from typing import Any

from numba.core import caching, codegen, compiler_lock, config

from . import processes

processes.held_at_fork.append(compiler_lock.global_compiler_lock)
_dispatchers: list[Any] = []  # They own the machine code.

# Without its runtime Numba counts no references, which would take an atomic step for each slice.
NO_RUNTIME = {"_nrt": False}


class _ForgivingCache(caching.FunctionCache):
    """A cache only saves time: an empty file or a full disk must cost no more than that."""

    def _index_key(self, signature: Any, target: Any) -> Any:
        """Without the closure: helpers in it differ in each process, and the name tells all."""
        return signature, target.magic_tuple()

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # Unpickling a damaged file raises all sorts.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def entry_point(dispatcher: Any, signature: list[Any]) -> Any:
    """The compiled function itself, which spares each call the search for a matching one."""
    with suppress(RuntimeError, OSError):  # If no folder is writable, each process compiles.
        dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    _dispatchers.append(dispatcher)
    return dispatcher.compile(tuple(signature))


def is_switched_off() -> bool:
    return bool(config.DISABLE_JIT)


def converts_half() -> bool:
    """Without the instruction, LLVM would call a helper that Numba does not link."""
    if platform.machine().lower() in ("arm64", "aarch64"):
        return True
    chosen = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if chosen is None else chosen).split(",")
    return "+f16c" in features and "-avx" not in features
