"""Compile a loop for the types that its annotations give, and keep it on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
from numba import types

from ...compat import numba as compat

Ints = Annotated[Any, types.Array(types.int64, 1, "A", readonly=True)]
IntRows = Annotated[Any, types.Array(types.int64, 2, "A", readonly=True)]
Floats = Annotated[Any, types.Array(types.float32, 1, "A", readonly=True)]
FloatRows = Annotated[Any, types.Array(types.float32, 2, "C", readonly=True)]
Table = Annotated[Any, types.Array(types.int32, 2, "A", readonly=True)]
Boxes = Annotated[Any, types.Array(types.int32, 3, "A", readonly=True)]
Weights = Annotated[Any, types.Array(types.float32, 2, "A", readonly=True)]
SourceBoxes = Annotated[Any, types.Array(types.int32, 4, "A", readonly=True)]
ByteRows = Annotated[Any, types.Array(types.uint8, 2, "A", readonly=True)]
Scratch = Annotated[Any, types.Array(types.uint8, 1, "C")]
Unused = Annotated[Any, types.none]
# The result's address; then for each of the two batches, what `unstacked.locate` gives.
Addresses = tuple[int, int, Ints, int, Ints]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, **compat.NO_RUNTIME}
helper = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
inlined = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)

# Numba notices changes only to the file that a loop is in.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def _named_for(function: Callable[..., Any], constants: tuple[object, ...]) -> Any:
    """Code and cache files go by name, so variants that shared one could get each other's."""
    function.__qualname__ = "_".join(map(str, (function.__name__, *constants, _VERSION)))
    return function


def helper_for(*constants: object) -> Callable[[Callable[..., Any]], Any]:
    """`helper`, for a closure over these constants."""
    return lambda function: helper(_named_for(function, constants))


def compiled(
    function: Callable[..., Any], *constants: object, nogil: bool = True, **other_hints: Any
) -> Any:
    """The result does not check its arguments' types.

    `other_hints` replace the annotations of parameters, and of named tuples' fields.
    """
    signature = _types_in(function, other_hints)
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(_named_for(function, constants))
    return compat.entry_point(dispatcher, signature)


def _types_in(annotated: Any, other_hints: dict[str, Any]) -> list[Any]:
    hints = get_type_hints(annotated, include_extras=True)
    hints.pop("return", None)
    return [_type_of(other_hints.get(name, hint), other_hints) for name, hint in hints.items()]


def _type_of(hint: Any, other_hints: dict[str, Any]) -> Any:
    if hint in (int, bool):
        return types.int64
    if get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    if get_origin(hint) is tuple:
        return types.BaseTuple.from_types([_type_of(each, other_hints) for each in get_args(hint)])
    return types.BaseTuple.from_types(_types_in(hint, other_hints), hint)
