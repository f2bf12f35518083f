"""The kernel's source built for the host, fed by the real launch code."""

import ctypes
import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from fastmix import backends, program
from fastmix.arrays import NUMPY
from fastmix.backends import cuda
from fastmix.backends.cuda import source, structs

COMPILER = os.environ.get("CXX", "g++")
SANITIZE = "FASTMIX_TEST_SANITIZE" in os.environ
_CONSTANTS = {}
_FOLDER = tempfile.TemporaryDirectory(prefix="fastmix-host-")


@cache
def build(variant):
    library = Path(_FOLDER.name) / ("_".join(map(str, [variant.kernel, *variant])) + ".so")
    checks = "address,undefined" if SANITIZE else "alignment"  # A GPU traps on misalignment.
    subprocess.run(
        [COMPILER, "-std=c++17", "-O0", "-shared", "-fPIC", "-ffp-contract=off", "-fno-gnu-unique",
         f"-fsanitize={checks}", "-fno-sanitize-recover=all", *source.flags(variant)[2:],
         f"-DKERNEL={variant.kernel}", f'-DSOURCE="{variant.kernel}.cu"',
         Path(__file__).with_name("host.cpp"), "-o", library],
        check=True,
    )  # fmt: skip
    return ctypes.CDLL(str(library))


class Host:
    """Takes the place of `runtime.Gpu`."""

    index, argument_bytes, fault = 0, structs.ARGUMENT_BYTES[-1], np.zeros(1, structs.FAULT)

    def enter(self, function, *arguments):
        return function(*arguments)

    def current_device(self):
        return 0

    def current_stream(self, index):
        return 0

    def constant(self, values):
        return _CONSTANTS.setdefault(values.tobytes(), values).ctypes.data

    def kernel(self, launch):
        library = build(launch.variant)
        assert library.size_of_args() == launch.argument.nbytes
        return lambda stream: library.launch(launch.blocks, launch.argument.tobytes())


@contextmanager
def as_cuda_backend():
    """Send host arrays that ask for backend="cuda" through the host build."""
    choose, label_route, checks_index = backends.choose, backends.label_route, backends.checks_index

    def choose_host(wanted, field):
        usable = wanted == "cuda" and 0 not in field.spec.shape and not field.spec.opaque
        usable &= field.spec.strides[0] != 0  # Else a list of samples, which is never on a GPU.
        return "cuda" if usable else choose("auto" if wanted == "cuda" else wanted, field)

    def checks_index_host(name, field, index):
        return index.kind is not NUMPY and checks_index(name, field, index)

    def label_route_host(name, first, labels):
        """As if torch's tensors were on a GPU, and NumPy's arrays on the host."""
        way = label_route(name, first, labels)
        if name != "cuda" or labels is None or (way == "as they are" and first.kind is not NUMPY):
            return way
        return "to the host" if labels.rows and labels.ids else "to the device"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "label_route", label_route_host)
        patch.setattr(backends, "checks_index", checks_index_host)
        patch.setattr(backends, "choose", choose_host)
        patch.setattr(cuda, "prepare", partial(cuda.prepare, gpu=Host()))
        try:
            yield
        finally:
            program.program_for.cache_clear()
