"""NVRTC compiles the kernels for every architecture, with no GPU and no driver."""

import itertools
import os
import re
from functools import cache

import pytest
import torch

import fastmix
from benchmarks.simulator.compiler import compiled, disassembled
from fastmix.backends.cuda import walk_kernel
from fastmix.backends.descriptions import BLENDED

from . import host_build
from .cover import covering, structures

TARGETS = ["sm_75", "sm_80", "sm_90", "sm_100"]
TAKES_ALL = "FASTMIX_TEST_EVERY_VARIANT" in os.environ


def variants(dtype):
    """All that a launch can ask for. Larger tables change no code, so each is compiled once."""
    results, (inline, *larger) = ("float32", "float16", "bfloat16"), walk_kernel.INLINE_WORDS

    def variant(result, reader, channels, normalize, cuts, inplace, words, part_visits=0):
        tuning = walk_kernel.tuning_for(reader, 1, part_visits)
        macros = dtype, result, reader, channels, normalize, cuts, inplace, words
        return walk_kernel.Variant(*macros, tuning.threads, tuning.ahead)

    readers = [("Aligned", 0), ("Shifted", 0), ("Gathered", 0)]
    transposing = itertools.product(("ToPlanes", "FromPlanes"), walk_kernel.TRANSPOSED_CHANNELS)
    normalizing = [*readers, *(transposing if dtype == "uint8" else ())]
    for words in larger:
        yield variant(dtype, "Aligned", 0, 0, 0, 0, words)
    for cuts, words in itertools.product((0, 1), (inline, 0)):
        for reader in readers:
            yield variant(dtype, *reader, 0, cuts, 0, words)
        for part_visits in (2, 1000):
            yield variant(dtype, "Aligned", 0, 0, cuts, 1, words, part_visits)
        for result, reader in itertools.product(results, normalizing):
            yield variant(result, *reader, 1, cuts, 0, words)


@cache
def walk_builds():
    every = [variant for dtype in BLENDED for variant in variants(dtype)]
    builds = [(*variant, target) for variant in every for target in TARGETS]
    builds = builds if TAKES_ALL else covering(builds)
    return [(walk_kernel.Variant(*macros), target) for *macros, target in builds]


@cache
def gather_builds():
    """Those that a cover of the options launches, by turns with an uploaded table."""
    with host_build.recording() as launched:
        for structure in structures():
            structure.case(0).run("cuda")
    every = [variant for variant in launched if variant.kernel == "gather"]
    every[::3] = [variant._replace(INLINE_WORDS=0) for variant in every[::3]]
    if TAKES_ALL:
        return list(itertools.product(every, TARGETS))
    return list(zip(every, itertools.cycle(TARGETS)))


@pytest.mark.parametrize("builds", [walk_builds, gather_builds])
@pytest.mark.parametrize("dtype", BLENDED)
def test_compiles_without_spills(dtype, builds):
    logs = {build: compiled(*build).report for build in builds() if dtype == build[0].IN}
    assert logs
    for build, log in logs.items():
        assert "warning" not in log, build
        # The assembler may of its own accord spill a word or two, to fit in one more block.
        assert int(re.search(r"(\d+) bytes stack frame", log)[1]) <= 8, build


@pytest.mark.parametrize("dtype", BLENDED)
def test_accesses_are_16_bytes_wide(dtype):
    code = disassembled(compiled(next(variants(dtype))).cubin)
    assert re.search(r"LDG\.E\.128", code)
    assert re.search(r"STG\.E\.128", code)
    assert not re.search(r"\b[FD]FMA\b", code)


def test_the_gather_kernel_stores_16_bytes_and_fuses_no_floats():
    mix = fastmix.Mixup(mirror="W", normalize=fastmix.Normalize(0.5, 0.2), backend="cuda")
    with host_build.recording() as launched:
        mix(torch.ones(2, 3, 8, 8))
    code = disassembled(compiled(*launched).cubin)
    assert re.search(r"STG\.E\.128", code) and not re.search(r"\b[FD]FMA\b", code)
    assert not re.search(r"\b(LD|ST)\.E", code)  # Which would find out the kind of memory anew.
