"""Send host arrays through the CUDA backend's own launch code, to something that is no GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np

from fastmix import backends
from fastmix.arrays import NUMPY, Spec
from fastmix.backends import LabelRoute, cuda
from fastmix.backends.cuda import structs
from fastmix.backends.cuda.launch import Launch
from fastmix.backends.descriptions import Input, Labels
from fastmix.batch import program

from .kernel import kernel_of


class SimulatedGpu:
    """Takes the place of `runtime.Gpu`, and runs the machine code."""

    index = 0
    argument_bytes = structs.ARGUMENT_BYTES[-1]
    fault = np.zeros(1, structs.FAULT)
    _constants: ClassVar[dict[bytes, np.ndarray]] = {}

    def enter(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def current_device(self) -> int:
        return 0

    def current_stream(self, index: int) -> int:
        return 0

    def constant(self, values: np.ndarray) -> int:
        return int(self._constants.setdefault(values.tobytes(), values).ctypes.data)

    def kernel(self, launch: Launch) -> Callable[[int], Any]:
        kernel, threads = kernel_of(launch.variant), launch.variant.THREADS
        return lambda stream: kernel.launch(launch.blocks, threads, launch.argument.tobytes())


@contextmanager
def as_cuda_backend(gpu: SimulatedGpu) -> Iterator[None]:
    """`gpu` serves backend="cuda". torch's tensors count as on it, and NumPy's as on the host."""
    choose, label_route, checks_index = backends.choose, backends.label_route, backends.checks_index

    def choose_host(wanted: str, field: Input) -> str:
        spec = field.spec
        is_list_of_samples = spec.strides[0] == 0  # Which is never on a GPU.
        if wanted == "cuda" and not (0 in spec.shape or spec.opaque or is_list_of_samples):
            return "cuda"
        return choose("auto" if wanted == "cuda" else wanted, field)

    def checks_index_host(name: str, field: Input, index: Spec) -> bool:
        return index.kind is not NUMPY and checks_index(name, field, index)

    def label_route_host(name: str, first: Spec, labels: Labels) -> LabelRoute:
        way = label_route(name, first, labels)
        if name != "cuda" or (way is LabelRoute.UNTOUCHED and first.kind is not NUMPY):
            return way
        return LabelRoute.TO_HOST if labels.rows and labels.ids else LabelRoute.TO_DEVICE

    program.program_for.cache_clear()
    with (
        patch.object(backends, "label_route", label_route_host),
        patch.object(backends, "checks_index", checks_index_host),
        patch.object(backends, "choose", choose_host),
        patch.object(cuda, "prepare", partial(cuda.prepare, gpu=gpu)),
    ):
        try:
            yield
        finally:
            program.program_for.cache_clear()
