"""The tensors in a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from ..arrays.torch import TORCH
from ..batch.containers import map_leaves


def each_tensor(function: Callable[[torch.Tensor], Any], batch: Any) -> Any:
    """The batch with `function` applied to its tensors; NumPy and CuPy arrays become ones."""
    if type(batch) is torch.Tensor:
        return function(batch)

    def apply(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = TORCH.from_host(value.astype(value.dtype.name, copy=False), "cpu")
        elif type(value).__module__ == "cupy":
            value = from_dlpack(value)
        return TORCH.like(function(value), value) if isinstance(value, torch.Tensor) else value

    return map_leaves(apply, batch)
