"""Whether a backend works here, and if not, why and what mends it."""

from __future__ import annotations

import importlib
import platform
import sys
from functools import cache
from importlib import metadata

_CUPY = {12: "cupy-cuda12x", 13: "cupy-cuda13x"}


@cache
def why_not(backend: str) -> str:
    """Empty if the backend works."""
    try:
        if backend == "numba":
            importlib.import_module("numba")
        elif backend == "cuda":
            return _why_not_cuda()
    except Exception as error:  # A broken install raises all sorts, and the fallback still works.
        package = "numba" if backend == "numba" else f"'{_CUPY[cuda_major()]}[ctk]'"
        return f"{first_line(error)}; run: pip install --upgrade {package}"
    return ""


def _why_not_cuda() -> str:
    major = cuda_major()
    wrong = [name for version, name in _CUPY.items() if version != major and _installed(name)]
    if wrong:
        return (
            f"{wrong[0]} is installed beside CUDA {major} packages; run: "
            f"pip uninstall -y {' '.join(_CUPY.values())} && pip install '{_CUPY[major]}[ctk]'"
        )
    import cupy

    try:
        cupy.cuda.runtime.getDevice()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return (
            f"CUDA finds no usable GPU ({first_line(error)}); it needs an NVIDIA GPU and a driver "
            f"for CUDA {major}, which you can check with: nvidia-smi"
        )
    from .cuda import runtime

    runtime.probe()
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


@cache
def converts_half() -> bool:
    """Without the instruction, LLVM would call a helper that Numba does not link."""
    if platform.machine().lower() in ("arm64", "aarch64") or why_not("numba"):
        return True
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get("f16c"))
