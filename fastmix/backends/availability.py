"""Whether a backend works here, and if not, why and what mends it."""

import importlib
import sys
from functools import cache
from importlib import metadata

from ..compat import processes

_CUPY = {12: "cupy-cuda12x", 13: "cupy-cuda13x"}


@cache
def why_not(backend: str, gpu: int | None = None) -> str:
    """Empty if the backend works. No GPU but the one asked about is touched."""
    try:
        with processes.LOCK:
            if backend == "numba":
                importlib.import_module("fastmix.backends.numba")
                if importlib.import_module("fastmix.compat.numba").is_switched_off():
                    return "NUMBA_DISABLE_JIT is set; unset it"
            return _why_not_cuda(gpu) if backend == "cuda" else ""
    except Exception as error:  # A broken install raises all sorts, and the fallback still works.
        package = "numba" if backend == "numba" else _cuda_packages(cuda_major())
        return f"{first_line(error)}; run: pip install --upgrade {package}"


def _cuda_packages(major: int) -> str:
    return f"{_CUPY[major]} 'cuda-toolkit[cudart,nvrtc]=={major}.*'"


def _why_not_cuda(gpu: int | None) -> str:
    major = cuda_major()
    wrong = [name for version, name in _CUPY.items() if version != major and _installed(name)]
    if wrong:
        return (
            f"{wrong[0]} is installed beside CUDA {major} packages; run: "
            f"pip uninstall -y {' '.join(_CUPY.values())} && pip install {_cuda_packages(major)}"
        )
    import cupy

    try:
        gpu = cupy.cuda.runtime.getDevice() if gpu is None else gpu
        capability = int(cupy.cuda.Device(gpu).compute_capability)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return (
            f"CUDA finds no usable GPU ({first_line(error)}); it needs an NVIDIA GPU and a driver "
            f"for CUDA {major}, which you can check with: nvidia-smi"
        )
    if reason := why_too_old(capability, major):
        return reason
    importlib.import_module("fastmix.backends.cuda.runtime").probe(gpu)
    return ""


def why_too_old(capability: int, major: int) -> str:
    if capability < 70:  # Which `__grid_constant__` needs.
        return f"the GPU is sm_{capability}, and the kernel needs sm_70 or later; no package helps"
    if capability < 75 and major >= 13:
        return f"CUDA {major} does not compile for sm_{capability}; use torch and CuPy for CUDA 12"
    return ""


def cuda_major() -> int:
    """The CUDA version to install for: torch's, else the installed CuPy's, else the newest."""
    built_for = getattr(getattr(sys.modules.get("torch"), "version", None), "cuda", None)
    if built_for and int(built_for.split(".")[0]) in _CUPY:
        return int(built_for.split(".")[0])
    return max((version for version, name in _CUPY.items() if _installed(name)), default=max(_CUPY))


def _installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))


def first_line(error: BaseException) -> str:
    return next((line for line in str(error).splitlines() if line.strip("= ")), repr(error))
