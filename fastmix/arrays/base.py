"""What fastmix needs of an array library, with NumPy as the model."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from . import reuse

Array = Any

WRAPPED = "torch must see each operator on it, or keeps part of its value outside its memory"
# A tensor with no memory has its offset for an address, which is below this.
LEAST_SURE_ADDRESS = 2**40
FLOATS = ("float16", "bfloat16", "float32", "float64")
ITEMSIZE = {
    **dict.fromkeys(("bool", "uint8", "int8"), 1),
    **dict.fromkeys(("uint16", "int16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("uint32", "int32", "float32"), 4),
    **dict.fromkeys(("uint64", "int64", "float64"), 8),
}
_CACHE_LINE = 64
# Every view of a block, and all that is made from one, refers to the block.
_BLOCKS = reuse.Memory(partial(np.empty, dtype=np.uint8), sys.getrefcount, lambda *_: True)


@dataclass(frozen=True, eq=False)
class Spec:
    """All about an array but its values and its address. Compared by identity."""

    kind: "Kind"
    cls: type
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    device: str = "cpu"  # As torch spells it: "cpu", "cuda:1", "mps:0".
    writable: bool = True
    requires_grad: bool = False
    opaque: str = ""  # Why only its own library can read its memory, if so.
    order: tuple[int, ...] | None = None  # Of a result's axes in memory, if not the array's own.
    picked_from: int | None = None  # The rows of the array, if an index picks the batch from it.

    @property
    def gpu(self) -> int | None:
        """The CUDA device's index."""
        return int(self.device[5:]) if self.device.startswith("cuda:") else None

    def __str__(self) -> str:
        return f"{self.kind.name} {self.dtype} {self.shape} on {self.device}"

    def is_a(self, *names: str) -> bool:
        """Whether the class has one of these names, or a base has; nothing is imported."""
        return any(base.__name__ in names for base in self.cls.__mro__)


class Kind:
    """NumPy. Other libraries override what they spell differently."""

    name = "NumPy"
    xp: Any = np

    def signature(self, x: Array) -> tuple[Any, ...]:
        """A key, quick to make, that is equal for arrays of equal spec."""
        return type(x), x.dtype, x.shape, x.strides, x.flags.writeable

    def all_alike(self, arrays: Sequence[Array]) -> bool:
        """Whether arrays of one class are read the same way. It runs for every sample."""
        return len(set(map(attrgetter("dtype", "shape", "strides"), arrays))) == 1

    def spec(self, x: Array) -> Spec:
        opaque = "" if x.dtype.isnative else "its bytes are swapped"
        writable = x.flags.writeable
        return Spec(self, type(x), x.dtype.name, x.shape, x.strides, "cpu", writable, False, opaque)

    def address(self, x: Array) -> int:
        return int(x.ctypes.data)

    def allocator(
        self, shape: Sequence[int], strides: Sequence[int], dtype: str, device: str
    ) -> Callable[[], Array]:
        """A function that makes an uninitialised dense array with these byte strides."""
        native, size = np.dtype(dtype), math.prod(shape) * ITEMSIZE[dtype]
        if size < reuse.LEAST_BYTES:
            return partial(self.xp.ndarray, shape, native, strides=strides)

        def allocate() -> Array:
            block = reuse.take(_BLOCKS, size + _CACHE_LINE)
            return np.ndarray(shape, native, block, -block.ctypes.data % _CACHE_LINE, strides)

        return allocate

    def has_dtype(self, dtype: str) -> bool:
        return dtype in np.sctypeDict  # bfloat16 is there once ml_dtypes is imported.

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(dtype, copy=False)

    def take(self, x: Array, index: Any) -> Array:
        return x[index]

    def stack(self, arrays: Sequence[Array]) -> Array:
        return self.xp.stack(arrays)

    def permute(self, x: Array, axes: Sequence[int]) -> Array:
        return x.transpose(axes)

    def from_host(self, x: np.ndarray, device: str) -> Array:
        """`x` on the device, without waiting for the device. It may share x's memory."""
        return x

    def adopt(self, x: np.ndarray, device: str) -> Array:
        """`from_host`, for an array that goes to the user."""
        return self.from_host(x, device)

    def like(self, result: Array, x: Array) -> Array:
        """`result` as x's type, if that type says what the array holds."""
        return result

    def to_host(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def mark_written(self, x: Array) -> None:
        """Tell the library that `x` changed behind its back."""

    def running_on(self, device: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made fit for arrays on this device while another one is current."""
        return function

    def stream(self, gpu: int) -> int:
        """The current CUDA stream."""
        raise NotImplementedError(f"{self.name} arrays are never on a GPU")

    def is_capturing(self, gpu: int) -> bool:
        """Whether the current CUDA stream is being captured into a graph."""
        return False


NUMPY = Kind()
