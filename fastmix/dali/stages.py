"""What the two Python operators of `fastmix.dali.mixup` do with each batch."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

import numpy as np

from .. import inputs, seeding
from ..arrays import Array
from ..call import mix_batch
from ..mixup import Mixup

_FROM_DALI, _TO_DALI = str.maketrans("Fft", "TFT"), str.maketrans("T", "F")


class Stages:
    """`on_host` reads what DALI has on the CPU, and `mix` gets it through a queue.

    DALI runs each operator once a step, in order, and `mix` waits for the result of `on_host`. The
    plan is a function of a key from one of DALI's random operators, which its checkpoints restore.

    Args:
        count: the number of inputs.
        shapes, layouts: how many batches of each `on_host` gets after the key. Labels that are on
            the CPU follow those; labels on the GPU follow the inputs to `mix`.
        restorable: the pipeline has checkpointing on.
    """

    def __init__(self, mix: Mixup, count: int, shapes: int, layouts: int, restorable: bool) -> None:
        self._restorable = restorable
        self._state, self._options = mix._state, mix._options
        self._count, self._shapes, self._facts = count, shapes, shapes + layouts
        self._layouts = self._options.layouts(count)
        self._queue: deque[tuple[Any, ...]] = deque()
        normalize = self._options.normalize
        if normalize is not None and normalize.dtype == "bfloat16":
            raise ValueError(
                "DALI has no bfloat16; normalise to float16, or wrap the iterator in "
                "fastmix.torch.Loader"
            )
        # DALI wants a result's layout before any data flows; without layout=, expect images.
        self.result_layout = self._normalized(self._layouts[0] or "NHWC")
        # Each operator takes a step of the mixer, so that two pipelines never draw alike.
        self.seed = int(seeding.generator(self._state.seed, self._state.step).integers(2**31))
        self._state.step += 1

    def _normalized(self, layout: str) -> str | None:
        """DALI has no strides, so `channels_last` shows in the shape."""
        if self._options.normalize is None:
            return None
        rest, channel = layout[1:].replace("C", ""), "C" * ("C" in layout)
        letters = rest + channel if self._options.normalize.channels_last else channel + rest
        return letters.translate(_TO_DALI if "H" in letters else str.maketrans("FT", "ft"))

    def on_host(self, key: np.ndarray, *facts: np.ndarray) -> list[np.ndarray]:
        for shapes in facts[: self._shapes]:
            unlike = (shapes != shapes[:1]).any(axis=1)
            if unlike.any():
                index = int(unlike.argmax())
                raise inputs.unlike_samples(index, *(tuple(shapes[i].tolist()) for i in (index, 0)))
        own = [letters[:1].tobytes().decode() for letters in facts[self._shapes : self._facts]]
        labels = facts[-1].copy() if len(facts) > self._facts else None
        self._queue.append((key[:1].view(np.uint64).ravel().tolist(), own, labels))
        return [np.zeros(len(key), np.uint8)]

    def mix(self, *batches: Array) -> list[Array]:
        words, own, labels = self._queue.popleft()
        x, rest = batches[: self._count], batches[self._count : -1]
        layouts = [
            "N" + own[i].translate(_FROM_DALI) if own and own[i] else given
            for i, given in enumerate(self._layouts)
        ]
        options = self._options.changed(layout=tuple(layouts))
        found = self._normalized(layouts[0] or "NCHW")
        if found != self.result_layout:
            raise ValueError(
                f"normalize would give the layout {found!r}, but the pipeline was built for "
                f"{self.result_layout!r}; give the mixer layout={layouts[0]!r}"
            )
        if not self._restorable:  # Its key operator starts over when a run is resumed.
            words.append(self._state.resumes)
        y = rest[0] if rest else labels
        mixed = mix_batch(options, partial(self._state.generator, *words), x, y)
        results, targets = (list(mixed), ()) if y is None else (list(mixed[0]), mixed[1])
        if options.normalize and options.normalize.channels_last and "C" in (found or ""):
            results[0] = results[0].transpose(0, *range(2, results[0].ndim), 1)
        if not isinstance(targets, tuple):
            return [*results, targets]
        return [*results, *(part.copy() for part in targets)]  # y_a may be DALI's own memory.
