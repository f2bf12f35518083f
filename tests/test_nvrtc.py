"""NVRTC compiles the kernels for every architecture, with no GPU and no driver."""

import itertools
import os
import re
from functools import cache

import pytest

from benchmarks.simulator.compiler import compiled, disassembled
from fastmix.backends.cuda import gather_kernel, structs, walk_kernel
from fastmix.fields.inputs import BLENDED


def variants(dtype):
    """All that a launch can ask for. Larger tables change no code, so each is compiled once."""
    results, (inline, *larger) = ("float32", "float16", "bfloat16"), structs.INLINE_WORDS

    def variant(result, reader, channels, normalize, cuts, inplace, words, part_steps=0):
        tuning = walk_kernel.tuning_for(reader, 1, part_steps)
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
        for part_steps in (2, 1000):
            yield variant(dtype, "Aligned", 0, 0, cuts, 1, words, part_steps)
        for result, reader in itertools.product(results, normalizing):
            yield variant(result, *reader, 1, cuts, 0, words)


def gather_variants(dtype):
    results = [(dtype, 0), ("float32", 1), ("float16", 1), ("bfloat16", 1)]
    regions = "BLENDS", "BOXES", "HARD_MASK", "SOFT_MASK"
    settings = itertools.product(results, (0, 1, 2), regions, (structs.INLINE_WORDS[-1], 0))
    for result, *rest in settings:
        yield gather_kernel.Variant(dtype, *result, *rest, gather_kernel.THREADS)


def covering(builds):
    """A few of the builds, among which any two settings that can meet do meet."""
    pairs = {
        (variant, target): set(itertools.combinations(enumerate((*variant, target)), 2))
        for variant, target in builds
    }
    missing, chosen = set().union(*pairs.values()), []
    while missing:
        chosen.append(max(pairs, key=lambda build: len(pairs[build] & missing)))
        missing -= pairs[chosen[-1]]
    return chosen


@cache
def builds():
    chosen, takes_all = [], "FASTMIX_TEST_EVERY_VARIANT" in os.environ
    for of_kernel in (variants, gather_variants):
        every = [variant for dtype in BLENDED for variant in of_kernel(dtype)]
        every = list(itertools.product(every, ["sm_75", "sm_80", "sm_90", "sm_100"]))
        chosen += every if takes_all else covering(every)
    return chosen


@pytest.mark.parametrize("dtype", BLENDED)
def test_compiles_without_spills(dtype):
    logs = {build: compiled(*build).report for build in builds() if dtype == build[0].IN}
    clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert logs
    assert not [build for build, log in logs.items() if clean not in log or "warning" in log]


@pytest.mark.parametrize("dtype", BLENDED)
def test_accesses_are_16_bytes_wide(dtype):
    code = disassembled(compiled(next(variants(dtype))).cubin)
    assert re.search(r"LDG\.E\.128", code)
    assert re.search(r"STG\.E\.128", code)
    assert not re.search(r"\b[FD]FMA\b", code)


def test_the_gather_kernel_stores_16_bytes_and_fuses_nothing():
    variant = gather_kernel.Variant("uint8", "bfloat16", 1, 1, "BOXES", 3968, gather_kernel.THREADS)
    code = disassembled(compiled(variant).cubin)
    assert re.search(r"STG\.E\.128", code) and not re.search(r"\b[FD]FMA\b", code)
