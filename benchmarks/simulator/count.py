"""What a call asks of an H100, from a sample of its blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmix.backends.cuda.launch import Launch

from ..calls import Ready
from .host import SimulatedGpu, as_cuda_backend
from .kernel import kernel_of
from .memory import SECTOR_BYTES
from .operands import WARP

MULTIPROCESSORS, HERTZ, COPY_BYTES_A_SECOND = 132, 1.98e9, 2.8e12
_SAMPLED_BLOCKS = 192

# Each quarter of a multiprocessor issues one warp's instruction a cycle. The integer pipe then
# takes two cycles for it, and the conversion pipe eight.
_QUARTERS = 4
_INTEGER_PIPE = (
    "IADD3 LOP3 SHF PRMT ISETP SEL LEA VIMNMX VIADDMNMX IABS FSEL FSETP FMNMX PLOP3 P2R R2P MOV "
    "F2FP I2FP BMSK SGXT"
)
_CONVERSION_PIPE = "I2F F2I F2F FRND MUFU POPC FLO BREV"


class _CountingGpu(SimulatedGpu):
    def __init__(self) -> None:
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.variants: set[Any] = set()
        self._rng = np.random.default_rng(0)

    def kernel(self, launch: Launch) -> Callable[[int], None]:
        kernel, blocks = kernel_of(launch.variant), launch.blocks
        self.variants.add(launch.variant)
        edges = np.unique(np.linspace(0, blocks, _SAMPLED_BLOCKS + 1).astype(int))

        def start(stream: int) -> None:
            only = self._rng.integers(edges[:-1], edges[1:])
            counts = kernel.launch(blocks, launch.variant.THREADS, launch.argument.tobytes(), only)
            for name, count in counts.items():
                self.totals[name] += count * blocks / len(only)

        return start


@dataclass(frozen=True)
class Cost:
    """Of one call. `counts` are as `Kernel.launch` gives them."""

    counts: dict[str, float]
    variants: set[Any]
    elements: int  # Of the first result.
    read_bytes: int  # That are needed, each counted once.
    written_bytes: int

    @property
    def registers(self) -> int:
        return max(kernel_of(variant).registers for variant in self.variants)

    @property
    def instructions(self) -> Counter[str]:
        """How many of each a thread issues for an element."""
        each = {name: count for name, count in self.counts.items() if name.isupper()}
        return Counter({name: count * WARP / self.elements for name, count in each.items()})

    @property
    def loads(self) -> dict[str, float]:
        """The least time that each unit of the card needs, over that of a copy of as many bytes."""

        def issued(names: Any) -> float:
            return sum(self.counts.get(name, 0) for name in names)

        cycles = {
            "issue": issued(self.instructions) / _QUARTERS,
            "integer": issued(_INTEGER_PIPE.split()) * 2 / _QUARTERS,
            "conversion": issued(_CONVERSION_PIPE.split()) * 8 / _QUARTERS,
            "L1": self.counts["L1 lines"],
        }
        copy_seconds = (self.read_bytes + self.written_bytes) / COPY_BYTES_A_SECOND
        return {unit: n / MULTIPROCESSORS / HERTZ / copy_seconds for unit, n in cycles.items()}

    @property
    def stores(self) -> float:
        """The sectors written, over those needed."""
        return self.counts["written sectors"] * SECTOR_BYTES / self.written_bytes


def cost_of(call: Ready) -> Cost:
    """`call` has its data on the host. The counts are the mean of its draws."""
    gpu = _CountingGpu()
    with as_cuda_backend(gpu):
        for _ in range(call.draws):
            result = call.run()
    counts = {name: total / call.draws for name, total in gpu.totals.items()}
    return Cost(counts, gpu.variants, result[0].numel(), *call.traffic(result))
