"""Every use of another library's private names, in one file for each; and of the system's."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

_torch: Any = None  # `compat.torch`, once torch is in use.


def is_watched() -> bool:
    """Whether torch's compiler or one of its tracers may be looking on.

    Neither torch nor its compiler, `torch._dynamo`, is imported for those who have not done so.
    """
    global _torch
    if "torch" not in sys.modules:
        return False
    if sys.modules["torch"].compiler.is_dynamo_compiling():
        return True
    if _torch is None:
        from . import torch as _torch
    return bool(_torch.is_watched())


def enters_graph() -> bool:
    """Whether torch.compile is tracing this code, for a graph that stays in this process."""
    compiler = sys.modules["torch"].compiler
    # Up to torch 2.10, the public `is_exporting` is always true while dynamo traces.
    if hasattr(compiler, "_is_exporting_flag"):
        is_exporting = compiler._is_exporting_flag
    else:
        is_exporting = compiler.is_exporting()
    return bool(compiler.is_dynamo_compiling() and not is_exporting)


def unwatched[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call it outside torch's compiler, and refuse tracers, which would make its draw constant."""
    from .torch import refusing_tracers

    if "torch._dynamo" not in sys.modules:
        return refusing_tracers(function, *args, **kwargs)
    from .dynamo import outside_graph

    return outside_graph(refusing_tracers, function, *args, **kwargs)


def eager[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A function that is always called `unwatched`."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return unwatched(function, *args, **kwargs) if is_watched() else function(*args, **kwargs)

    return wrapper
