"""How a compiled graph, which holds only plain values and tensors, finds its mixer."""

import itertools
import sys
from typing import Any
from weakref import WeakValueDictionary

MIXERS: WeakValueDictionary[int, Any] = WeakValueDictionary()
OPTIONS: dict[str, Any] = {}
_numbers = itertools.count()


def register(mix: Any) -> tuple[str, Any]:
    """The name of its programs' options, which a graph holds; and its number, which is an input.

    So mixers with equal names share their graphs, even those that torch keeps on disk.
    """
    name, number = str(vars(mix.program_options)), next(_numbers)
    OPTIONS[name], MIXERS[number] = mix.program_options, mix
    torch = sys.modules.get("torch")
    if torch is None:
        return name, number  # Should this mixer be compiled after all, it gets a graph of its own.
    with torch.inference_mode(False):
        return name, torch.tensor(number, device="cpu")
