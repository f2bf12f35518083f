"""Wrap a function of arrays as the DLPack callback that DALI calls. DALI is not needed here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .arrays import Array

Function = Callable[..., Sequence[Array]]


def _to_numpy(batch: Any) -> np.ndarray:
    # DALI's __dlpack__ insists on a stream, which NumPy does not pass.
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: batch.__dlpack__(None)))


def on_cpu(function: Function) -> Callable[..., tuple[Any, ...]]:
    def callback(*batches: Any) -> tuple[Any, ...]:
        return tuple(result.__dlpack__() for result in function(*map(_to_numpy, batches)))

    return callback


def on_gpu(function: Function) -> Callable[..., tuple[Any, ...]]:
    import cupy

    def callback(stream: int, *batches: Any) -> tuple[Any, ...]:
        with cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream))):
            results = function(
                *(cupy.from_dlpack(batch.__dlpack__(stream=stream or 1)) for batch in batches)
            )
            return tuple(result.__dlpack__(stream=-1) for result in results)  # -1: no wait.

    return callback
