"""NVRTC compiles every variant for every architecture, with no GPU and no driver."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
import triton
from cuda.bindings import nvrtc

from fastmix.backends.cuda import args, launch, source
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
    """All that a launch can ask for. The larger table changes no code, so it is compiled once."""
    results, (near, larger) = ("float32", "float16", "bfloat16"), args.NEAR_WORDS
    threads, ahead = launch.Tuning.threads, launch.Tuning.ahead
    readers = [("Aligned", 0), ("Shifted", 0), ("Gathered", 0)]
    transposing = itertools.product(("ToPlanes", "FromPlanes"), launch.TRANSPOSED_CHANNELS)
    normalizing = [*readers, *(transposing if dtype == "uint8" else ())]
    yield launch.Variant(dtype, dtype, "Aligned", 0, 0, 0, 0, larger, threads, ahead)
    for cuts, words in itertools.product((0, 1), (near, 0)):
        for reader in readers:
            yield launch.Variant(dtype, dtype, *reader, 0, cuts, 0, words, threads, ahead)
        for deep in (ahead, launch.tuning_for("Aligned", 1, 1000).ahead):
            yield launch.Variant(dtype, dtype, "Aligned", 0, 0, cuts, 1, words, threads, deep)
        for result, reader in itertools.product(results, normalizing):
            yield launch.Variant(dtype, result, *reader, 1, cuts, 0, words, threads, ahead)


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
    cubin.write_bytes(compiled(next(variants(dtype)), "sm_90")[1])
    cuobjdump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    code = subprocess.run(
        [cuobjdump, "-sass", cubin], capture_output=True, text=True, check=True
    ).stdout
    assert re.search(r"LDG\.E\.128", code)
    assert re.search(r"STG\.E\.128", code)
    assert not re.search(r"\b[FD]FMA\b", code)
