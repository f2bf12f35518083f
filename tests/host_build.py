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

from fastmix import backends, task
from fastmix.arrays import NUMPY, Samples
from fastmix.backends import cuda
from fastmix.backends.cuda import args, source

COMPILER = os.environ.get("CXX", "g++")
SANITIZE = "FASTMIX_TEST_SANITIZE" in os.environ
_CONSTANTS = {}
_FOLDER = tempfile.TemporaryDirectory(prefix="fastmix-host-")


@cache
def build(variant):
    library = Path(_FOLDER.name) / ("_".join(map(str, variant)) + ".so")
    checks = "address,undefined" if SANITIZE else "alignment"  # A GPU traps on misalignment.
    subprocess.run(
        [COMPILER, "-std=c++17", "-O0", "-shared", "-fPIC", "-ffp-contract=off", "-fno-gnu-unique",
         f"-fsanitize={checks}", "-fno-sanitize-recover=all", f"-I{source.FOLDER}",
         *variant.flags(), Path(__file__).with_name("host.cpp"), "-o", library],
        check=True,
    )  # fmt: skip
    return ctypes.CDLL(str(library))


class Host:
    """Takes the place of `runtime.Gpu`."""

    index, near_words, fault = 0, args.NEAR_WORDS[-1], np.zeros(1, args.FAULT)

    def enter(self, function, *arguments):
        return function(*arguments)

    def current_device(self):
        return 0

    def current_stream(self, index):
        return 0, False

    def constant(self, values):
        return _CONSTANTS.setdefault(values.tobytes(), values).ctypes.data

    def kernel(self, call):
        library = build(call.variant)
        assert library.size_of_args() == call.argument.nbytes
        return lambda stream: library.launch(call.blocks, call.argument.tobytes())


@contextmanager
def as_cuda_backend():
    """Send host arrays that ask for backend="cuda" through the host build."""
    choose, prepare, checks_labels = backends.choose, backends.prepare, backends.checks_labels

    def choose_host(wanted, job, other):
        usable = wanted == "cuda" and 0 not in job.spec.shape and not job.spec.opaque
        usable &= job.spec.cls is not Samples  # Which are never on a GPU.
        return "cuda" if usable else choose("auto" if wanted == "cuda" else wanted, job, other)

    def prepare_host(name, job, other, targets=None, labels=()):
        run = prepare(name, job, other, targets, labels)
        if name != "cuda" or targets is None or (targets.rows and targets.ids):
            return run

        def upload(y):
            """Host labels but ids reach a GPU backend in the inputs' library."""
            return job.spec.kind.from_host(y, "cpu") if type(y) is np.ndarray else y

        return lambda plan, a, b, y_a, y_b: run(plan, a, b, upload(y_a), upload(y_b))

    def checks_labels_host(name, spec, labels):
        return spec.kind is not NUMPY and checks_labels(name, spec, labels)  # As on a GPU.

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "checks_labels", checks_labels_host)
        patch.setattr(backends, "choose", choose_host)
        patch.setattr(backends, "prepare", prepare_host)
        patch.setattr(cuda, "prepare", partial(cuda.prepare, gpu=Host()))
        try:
            yield
        finally:
            task.task_for.cache_clear()
