"""Every use of another library's private names, in one file for each library."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def eager(function: Callable[P, R]) -> Callable[P, R]:
    """Keep torch's compiler and tracers out of a function, whose draw they would make constant.

    Neither torch nor its compiler, `torch._dynamo`, is imported for those who have not done so.
    """
    guarded: Callable[P, R] | None = None
    disabled: Callable[P, R] | None = None

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal guarded, disabled
        if disabled is not None:
            return disabled(*args, **kwargs)
        if "torch" not in sys.modules:
            return function(*args, **kwargs)
        if guarded is None:
            from .torch import refusing_tracers

            guarded = refusing_tracers(function)
        if "torch._dynamo" in sys.modules:
            disabled = sys.modules["torch"].compiler.disable(guarded)
        return (disabled or guarded)(*args, **kwargs)

    return wrapper
