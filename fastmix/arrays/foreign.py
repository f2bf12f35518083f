"""The way from a foreign array to NumPy's or CuPy's, and back.

On a GPU, no library knows when another is done with its memory, so the way back waits.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import checks
from . import DALI_DYNAMIC, Array, describe

_CUDA = 2  # DLPack's device type.


class DLPack:
    """Any library whose arrays have `__dlpack__`, and that has `from_dlpack`."""

    has_layouts = False

    def imported(self, x: Any) -> Array:
        _refuse_tracer(x)
        device, gpu = x.__dlpack_device__()
        if int(device) != _CUDA:  # NumPy's `from_dlpack` has no bfloat16.
            return np.asarray(x) if hasattr(x, "__array__") else np.from_dlpack(x)
        import cupy

        from ..compat.cupy import on_device

        with on_device(gpu):
            return cupy.from_dlpack(x)

    def check_way_back(self, like: Any, dtype: str | None) -> None:
        """`dtype` is what the first input is converted to, if anything."""
        xp = namespace_of(like)
        if xp.__name__ == "jax.numpy":  # Under jax.jit, any new array is a tracer.
            _refuse_tracer(xp.negative(0))

    def layout(self, x: Any) -> str:
        return ""

    def exported(self, result: Array, like: Any, layout: str) -> Any:
        result, xp = _finished(result), namespace_of(like)
        on_host = isinstance(result, np.ndarray)
        # NumPy's DLPack has no bfloat16.
        made = (
            xp.asarray(result, device=like.device)
            if on_host and result.dtype.kind == "V"
            else xp.from_dlpack(result)
        )
        if not on_host and hasattr(made, "block_until_ready"):
            made = made.copy().block_until_ready()  # JAX lets go of memory that it is yet to read.
        is_narrowed = (
            result.dtype.kind in "iu" and getattr(made, "dtype", result.dtype) != result.dtype
        )
        if is_narrowed and not _are_equal(self.imported(made), result):
            raise ValueError(f"some {result.dtype} ids do not fit {made.dtype}; number them from 0")
        return made


class DaliDynamic(DLPack):
    """The batches and tensors of DALI's dynamic mode."""

    has_layouts = True

    def imported(self, x: Any) -> Array:
        dynamic = sys.modules[DALI_DYNAMIC]
        if isinstance(x, dynamic.Batch):
            checks.samples_alike(list(map(tuple, x.shape)))
        return super().imported(dynamic.as_tensor(x))

    def check_way_back(self, like: Any, dtype: str | None) -> None:
        if dtype == "bfloat16":
            raise ValueError("DALI has no bfloat16 for normalize to return; ask for float16")

    def layout(self, x: Any) -> str:
        dynamic = sys.modules[DALI_DYNAMIC]
        if isinstance(x, dynamic.Batch):
            return x.layout or ""
        return (x.layout or "")[1:] if isinstance(x, dynamic.Tensor) else ""

    def exported(self, result: Array, like: Any, layout: str) -> Any:
        dynamic, result = sys.modules[DALI_DYNAMIC], _finished(result)
        is_batch, on_host = isinstance(like, dynamic.Batch), isinstance(result, np.ndarray)
        letters = (
            "N" * (not is_batch) + layout if layout and len(layout) == result.ndim - 1 else None
        )
        if not on_host:  # CuPy would reuse its memory while DALI's operators are yet to read it.
            if result.device.id != (context := dynamic.EvalContext.current()).device_id:
                raise ValueError(f"the batch is on {like.device}; mix it in `with batch.device:`")
            # A tensor takes a layout only as it is made, and a batch only from one that has none.
            result = dynamic.tensor(result, layout=None if is_batch else letters).evaluate()
            context.cuda_stream.synchronize()
        return (dynamic.as_batch if is_batch else dynamic.as_tensor)(result, layout=letters)


def library_of(x: Any) -> DLPack:
    return DaliDynamic() if type(x).__module__.startswith(DALI_DYNAMIC) else DLPack()


def exchanged(foreign: Any, convert: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of a library's two conversions."""
    try:
        return convert(*arguments)
    except BufferError as error:  # DLPack's word for every array that it cannot hand over.
        raise TypeError(
            f"fastmix cannot exchange memory with this {type(foreign).__name__} ({error}); put it "
            "on one device, or convert it to a NumPy, torch or CuPy array of plain numbers"
        ) from None


def _refuse_tracer(x: Any) -> None:
    if any(base.__name__ == "Tracer" for base in type(x).__mro__):
        raise TypeError("JAX is tracing, and would keep one draw; mix outside jax.jit and jax.grad")


def namespace_of(x: Any) -> Any:
    if hasattr(x, "__array_namespace__"):
        return x.__array_namespace__()
    package = sys.modules[type(x).__module__.partition(".")[0]]
    if not hasattr(package, "from_dlpack"):
        raise TypeError(
            f"{package.__name__} has no from_dlpack to make a {type(x).__name__} of the result; "
            "pass np.from_dlpack(x), or on a GPU cupy.from_dlpack(x)"
        )
    return package


def _are_equal(a: Array, b: Array) -> bool:
    to_host = describe(a).kind.to_host
    return np.array_equal(to_host(a), to_host(b))


def _finished(result: Array) -> Array:
    """Contiguous, since not every library has strides, and written."""
    if isinstance(result, np.ndarray):
        return np.ascontiguousarray(result)
    import cupy

    from ..compat.cupy import on_device

    with on_device(result.device.id):
        result = cupy.ascontiguousarray(result)
        cupy.cuda.get_current_stream().synchronize()
    return result
