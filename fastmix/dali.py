"""Mixup as an operator in a DALI pipeline."""

from typing import Any

import numpy as np
from nvidia.dali import Pipeline, StreamPolicy, fn, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.pipeline import do_not_convert

from . import checks, layout
from .arrays import Array, describe
from .arrays.dlpack import on_cpu, on_gpu
from .backends import availability
from .compat.dali import has_checkpoints, python_operator
from .draw import draw, seeding
from .fields import labels as label_rule
from .mixup import Mixup
from .options import for_programs
from .program import check_batch

__all__ = ["mixup"]

_FROM_DALI, _TO_DALI = str.maketrans("Fft", "TFT"), str.maketrans("T", "F")
_KEY_WORDS = 4


@do_not_convert
def mixup(images: Any, labels: Any, mix: Mixup) -> Any:
    """Return `(images, targets)` mixed, inside a `@pipeline_def`.

    `images` is a DataNode on the CPU or the GPU, or a tuple of them that share one plan. The
    results are on the same device. With `labels` None, the images alone are returned.
    """
    checks.instance("mix", mix, Mixup)
    inputs = list(images) if isinstance(images, tuple | list) else [images]
    given = inputs if labels is None else [*inputs, labels]
    if not inputs or not all(isinstance(node, DataNode) for node in given):
        raise TypeError(
            f"images and labels must be DALI DataNodes, got {[type(n).__name__ for n in given]}; "
            "outside a pipeline, call mix(images, labels)"
        )
    gpu, pipeline = any(node.device == "gpu" for node in given), Pipeline.current()
    if gpu and (reason := availability.why_not("cuda", pipeline.device_id)):
        raise RuntimeError(f"mixing in a GPU pipeline needs CuPy: {reason}")
    if gpu and pipeline.stream_policy == StreamPolicy.PER_OPERATOR:
        raise ValueError(
            "with StreamPolicy.PER_OPERATOR a later operator could read a result whose memory is "
            "already reused; leave stream_policy at its default"
        )
    operator = _Operator(mix, len(inputs), has_checkpoints(pipeline))

    # Only the dynamic executor lets the host see the shape and layout of GPU data.
    seen = inputs if pipeline.exec_dynamic or not gpu else []
    on_host = [fn.random.uniform(range=(0, 1), shape=[_KEY_WORDS], seed=operator.seed)]
    on_host += [node.shape() for node in seen] + [node.property("layout") for node in seen]
    if gpu and labels is not None and labels.device == "cpu":
        on_host.append(labels)
    (header,) = python_operator(on_cpu(operator.header, len(on_host)), on_host, 1)

    nodes = [*given, fn.zeros(shape=header, dtype=types.UINT8)]
    callback = (on_gpu if gpu else on_cpu)(operator.mix, len(given))
    targets = 0 if labels is None else 3 if mix.targets == "pair" else 1
    results = python_operator(
        callback, [n.gpu() if gpu else n for n in nodes], len(inputs) + targets
    )
    if gpu:  # DALI waits for a consumer's stream before it reuses its own memory, but not CuPy's.
        results = [fn.copy(result) for result in results]
    if operator.result_layout is not None:
        results[0] = fn.reshape(results[0], layout=operator.result_layout)

    mixed = results[0] if isinstance(images, DataNode) else tuple(results[: len(inputs)])
    if not targets:
        return mixed
    return mixed, results[-1] if targets == 1 else tuple(results[-3:])


class _Operator:
    """What happens to each batch. Nothing is kept, so a batch that fails harms no other.

    A GPU operator takes no CPU input, but can read a shape without waiting for the device. So what
    the host knows of a batch travels with it as the shape of an empty tensor, the header: a 0, the
    key of the draw, and each input's layout letters, closed by a 1. The key comes from one of
    DALI's random operators, which its checkpoints restore.
    """

    def __init__(self, mix: Mixup, count: int, has_checkpoints: bool) -> None:
        if mix.normalize is not None and mix.normalize.dtype == "bfloat16":
            raise ValueError(
                "DALI has no bfloat16; normalise to float16, or wrap the iterator in "
                "fastmix.torch.Loader"
            )
        self._mix, self._count, self._has_checkpoints = mix, count, has_checkpoints
        # DALI wants a result's layout before any data flows; without layout=, expect images.
        first = layout.for_each(mix.layout, [()] * count, False)[0]
        self.result_layout = self._normalized(first or "NHWC")
        # Each operator takes a step of the mixer, so that two pipelines never draw alike.
        self.seed = int(seeding.generator(mix.seed, mix.stream.take_step()).integers(2**31))

    def _normalized(self, letters: str) -> str | None:
        """DALI has no strides, so `channels_last` shows in the shape."""
        if self._mix.normalize is None:
            return None
        rest, channel = letters[1:].replace("C", ""), "C" * ("C" in letters)
        letters = rest + channel if self._mix.normalize.channels_last else channel + rest
        return letters.translate(_TO_DALI if "H" in letters else str.maketrans("FT", "ft"))

    def header(self, key: np.ndarray, *more: np.ndarray) -> list[np.ndarray]:
        """`more` is each input's shapes and then its layouts, if the host sees them, and labels."""
        seen = len(more) // 2
        for shapes in more[:seen]:
            if (shapes != shapes[:1]).any():
                checks.samples_alike(list(map(tuple, shapes.tolist())))
        if len(more) % 2:  # On the GPU, a bad label would be reported only by a later batch.
            spec = describe(more[-1], "labels")
            label_rule.checked(label_rule.field(self._mix, spec, spec, len(key), ()), more[-1])
        layouts = [letters[:1].tobytes() for letters in more[seen : 2 * seen]] or [
            b""
        ] * self._count
        words = [0, *key[:1].view(np.int32).ravel().tolist(), *b"\1".join([*layouts, b""])]
        return [np.tile(np.array(words, np.int32), (len(key), 1))]

    def mix(self, *batches: Array) -> list[Array]:
        mix, x, (*labels, header) = self._mix, batches[: self._count], batches[self._count :]
        key, letters = header[2 : 2 + _KEY_WORDS], bytes(header[2 + _KEY_WORDS :]).decode()
        rates = mix.stream.rates.read()
        needs_axes = rates.cutmix_alpha > 0 or mix.has_views
        layouts = layout.for_each(mix.layout, [each.shape for each in x], needs_axes)
        for index, own in enumerate(letters.split("\1")[:-1]):
            if own and (needs_axes or mix.normalize):
                layouts[index] = "N" + own.translate(_FROM_DALI)
        found = self._normalized(layouts[0] or "NCHW")
        if found != self.result_layout:
            raise ValueError(
                f"normalize would give the layout {found!r}, but the pipeline was built for "
                f"{self.result_layout!r}; give the mixer layout={layouts[0]!r}"
            )
        if not self._has_checkpoints:  # Its key operator starts over when a run is resumed.
            key.append(rates.resumes)
        options = for_programs(mix.program_options, layout=tuple(layouts))
        program, arrays = check_batch(options, rates.cutmix_alpha > 0, x, *labels)
        program.check_rates(rates)
        plan = draw(mix, rates, mix.stream.generator(*key), program.frame)
        mixed = program.run(plan, arrays)
        results, targets = (list(mixed[0]), mixed[1]) if labels else (list(mixed), ())
        if mix.normalize and mix.normalize.channels_last and "C" in (found or ""):
            results[0] = results[0].transpose(0, *range(2, results[0].ndim), 1)
        if not isinstance(targets, tuple):
            return [*results, targets]
        return [*results, *(part.copy() for part in targets)]  # y_a may be DALI's own memory.
