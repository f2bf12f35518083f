"""The kernel's source built for the host, fed by the real launch code."""

import ctypes
import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.simulator import host
from fastmix.backends.cuda import source

COMPILER = os.environ.get("CXX", "g++")
SANITIZE = "FASTMIX_TEST_SANITIZE" in os.environ
SIMULATE = "FASTMIX_TEST_SIMULATE" in os.environ
_FOLDER = tempfile.TemporaryDirectory(prefix="fastmix-host-")


@cache
def build(variant):
    library = Path(_FOLDER.name) / ("_".join(map(str, [variant.kernel, *variant])) + ".so")
    checks = "address,undefined" if SANITIZE else "alignment,bounds"  # A GPU traps on misalignment.
    subprocess.run(
        [COMPILER, "-std=c++17", "-O0", "-shared", "-fPIC", "-ffp-contract=off", "-fno-gnu-unique",
         "-fno-exceptions", "-fvisibility-inlines-hidden",
         f"-fsanitize={checks}", "-fno-sanitize-recover=all", *source.flags(variant)[2:],
         f"-DKERNEL={variant.kernel}", f'-DSOURCE="{variant.kernel}.cu"',
         Path(__file__).with_name("host.cpp"), "-o", library],
        check=True,
    )  # fmt: skip
    return ctypes.CDLL(str(library))


class Host(host.SimulatedGpu):
    """Runs that build, and not the machine code."""

    def kernel(self, launch):
        library = build(launch.variant)
        assert library.size_of_args() == launch.argument.nbytes
        return lambda stream: library.launch(launch.blocks, launch.argument.tobytes())


def as_cuda_backend():
    """Send host arrays that ask for backend="cuda" through the host build, or the simulator."""
    return host.as_cuda_backend(host.SimulatedGpu() if SIMULATE else Host())


@contextmanager
def recording():
    """Nothing runs. Gives a list, which gains each variant that would be compiled."""
    variants = []

    class Recorder(host.SimulatedGpu):
        def kernel(self, launch):
            if launch.variant not in variants:
                variants.append(launch.variant)
            return lambda stream: None

    with host.as_cuda_backend(Recorder()):
        yield variants
