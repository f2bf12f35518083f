"""NVRTC compiles every variant for every architecture, with no GPU and no driver."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
import triton
from cuda.bindings import nvrtc

from fastmix.backends.cuda import launch, source
from fastmix.inputs import BLENDED


def compiled(variant, architecture):
    """The compiler's report and the machine code."""
    _, program = nvrtc.nvrtcCreateProgram(source.KERNEL.read_bytes(), b"mix.cu", 0, [], [])
    flags = (*source.flags(), *variant.flags(), f"-arch={architecture}", "-ftz=true", "-Xptxas=-v")
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        flags += ("--no-cache",)  # A cached result comes without the report.
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return log.decode(), cubin


def variants(dtype):
    readers, either = ("Aligned", "Shifted", "Gathered"), (False, True)
    for reader, cuts, far in itertools.product(readers, either, either):
        yield launch.variant(dtype, dtype, reader, False, cuts, False, far)
        if reader == "Aligned":
            yield launch.variant(dtype, dtype, reader, False, cuts, True, far)
        for result in ("float32", "float16", "bfloat16"):
            yield launch.variant(dtype, result, reader, True, cuts, False, far)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize("dtype", BLENDED)
def test_compiles_without_spills(dtype, architecture):
    for variant in variants(dtype):
        log, _ = compiled(variant, architecture)
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log, (
            variant,
            log,
        )
        assert "warning" not in log, log


@pytest.mark.parametrize("dtype", BLENDED)
def test_accesses_are_16_bytes_wide(dtype, tmp_path):
    cubin = tmp_path / "mix.cubin"
    cubin.write_bytes(
        compiled(launch.variant(dtype, dtype, "Aligned", False, False, False, False), "sm_90")[1]
    )
    cuobjdump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    code = subprocess.run(
        [cuobjdump, "-sass", cubin], capture_output=True, text=True, check=True
    ).stdout
    assert re.search(r"LDG\.E\.128", code)
    assert re.search(r"STG\.E\.128", code)
    assert not re.search(r"\b[FD]FMA\b", code)
