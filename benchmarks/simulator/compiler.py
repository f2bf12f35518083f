"""Compile a variant of a kernel with NVRTC, which needs no GPU, and read the result."""

from __future__ import annotations

import struct
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from fastmix.backends.cuda import source


class Compiled(NamedTuple):
    report: str  # Of the compiler: registers, spills and warnings.
    cubin: bytes


def compiled(variant: Any, architecture: str = "sm_90") -> Compiled:
    """With the flags that CuPy gives a RawKernel."""
    code = (source.FOLDER / f"{variant.kernel}.cu").read_bytes()
    flags = [*source.flags(variant), f"-arch={architecture}", "-ftz=true", "-Xptxas=-v"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        flags.append("--no-cache")  # A cached result comes without the report.
    _, program = nvrtc.nvrtcCreateProgram(code, b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    report = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, report)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{variant} does not compile:\n{report.decode()}")
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return Compiled(report.decode(), bytes(cubin))


def disassembled(cubin: bytes) -> str:
    """The instructions, and the registers and memory that they use."""
    cuobjdump = str(files("triton") / "backends/nvidia/bin/cuobjdump")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.cubin"
        path.write_bytes(cubin)
        return subprocess.check_output([cuobjdump, "-sass", "-res-usage", path], text=True)


def sections(cubin: bytes) -> dict[str, bytes]:
    """A cubin is an ELF file. These are its sections, by name."""
    (table,) = struct.unpack_from("Q", cubin, 0x28)
    entry_bytes, count, names_entry = struct.unpack_from("3H", cubin, 0x3A)
    entries = [struct.unpack_from("I20xQQ", cubin, table + n * entry_bytes) for n in range(count)]
    names = cubin[entries[names_entry][1] :]
    return {
        names[name:].partition(b"\0")[0].decode(): cubin[start : start + size]
        for name, start, size in entries
    }
