"""CuPy's private names. `probe` uses them all, so if one is gone the backend counts as missing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cupy


@contextmanager
def on_device(gpu: int) -> Iterator[None]:
    """Make `gpu` current for a while.

    `cupy.cuda.Device` ends with cudaSetDevice, which makes a context on GPU 0 in a thread that had
    chosen none. Here such a thread stays on `gpu`: CuPy binds a context to a thread only once, and
    could not launch again if it were unbound.
    """
    before = cupy.cuda.driver.ctxGetCurrent()
    cupy.cuda.runtime.setDevice(gpu)
    try:
        yield
    finally:
        if before:
            cupy.cuda.driver.ctxSetCurrent(before)


def launcher(kernel: Any, blocks: int, threads: int, argument: int) -> Callable[[int], None]:
    """A function that launches a RawKernel on a stream, with the bytes at `argument` by value.

    The public call looks up the function, the stream and the argument's address anew each time.
    """
    function, on = kernel.kernel, SimpleNamespace(ptr=0)  # All that a launch reads of a stream.
    grid, block, arguments = (blocks,), (threads,), (cupy.cuda.function.CPointer(argument),)

    def launch(stream: int) -> None:
        on.ptr = stream
        function(grid, block, arguments, 0, on)

    return launch
