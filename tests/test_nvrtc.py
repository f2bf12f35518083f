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
    """All that a launch can ask for. Larger tables change no code, so each is compiled once."""
    results, (near, *larger) = ("float32", "float16", "bfloat16"), args.NEAR_WORDS

    def variant(result, reader, channels, normalize, cuts, inplace, words, part_steps=0):
        tuning = launch.tuning_for(reader, 1, part_steps)
        macros = dtype, result, reader, channels, normalize, cuts, inplace, words
        return launch.Variant(*macros, tuning.threads, tuning.ahead)

    readers = [("Aligned", 0), ("Shifted", 0), ("Gathered", 0)]
    transposing = itertools.product(("ToPlanes", "FromPlanes"), launch.TRANSPOSED_CHANNELS)
    normalizing = [*readers, *(transposing if dtype == "uint8" else ())]
    for words in larger:
        yield variant(dtype, "Aligned", 0, 0, 0, 0, words)
    for cuts, words in itertools.product((0, 1), (near, 0)):
        for reader in readers:
            yield variant(dtype, *reader, 0, cuts, 0, words)
        for part_steps in (2, 1000):
            yield variant(dtype, "Aligned", 0, 0, cuts, 1, words, part_steps)
        for result, reader in itertools.product(results, normalizing):
            yield variant(result, *reader, 1, cuts, 0, words)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize("dtype", BLENDED)
def test_compiles_without_spills(dtype, architecture):
    logs = {variant: compiled(variant, architecture)[0] for variant in variants(dtype)}
    clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    faulty = [
        tuple(variant) for variant, log in logs.items() if clean not in log or "warning" in log
    ]
    assert not faulty, faulty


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
