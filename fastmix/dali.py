"""Mixup as an operator in a DALI pipeline."""

import itertools
import weakref
from typing import Any

from nvidia.dali import Pipeline, StreamPolicy, fn, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.pipeline import do_not_convert

from . import checks
from .arrays import Array
from .arrays.dlpack import on_cpu, on_gpu
from .backends import availability
from .backends.cuda import faults
from .batch import dali_layouts, shorthand
from .batch.layouts import first_layout
from .batch.program import check_batch
from .batch.schema import Schema
from .compat.dali import has_checkpoints, python_operator
from .draw import seeding
from .mixup import Mixup
from .options import Options

__all__ = ["mixup"]

# DALI refuses a ragged batch before the callback runs, and puts this name in its message.
_NAME = "mixup (its samples must have one shape: resize or crop them first)"


@do_not_convert
def mixup(images: Any, labels: Any = None, mix: Any = None) -> Any:
    """Return `(images, targets)` mixed, inside a `@pipeline_def`.

    `images` is a DataNode on the CPU or the GPU, or a tuple of them that share one plan. The
    results are on the same device. With `labels` None, the images alone are returned. For a mixer
    with `fields`, call `mixup(batch, mix)` with a dict or tuple of nodes, and get the like.
    """
    if mix is None:
        labels, mix = None, labels
    checks.instance("mix", mix, Mixup)
    images = tuple(images) if isinstance(images, list) else images
    schema, nodes = shorthand.of_call(mix.fields, images, labels)
    _check_call(mix, schema, nodes)
    mixed = [leaf for leaf, field in enumerate(schema.fields) if field.rule.is_mixed]
    given, pipeline = [nodes[leaf] for leaf in mixed], Pipeline.current()
    gpu = any(node.device == "gpu" for node in given)
    if gpu and (reason := availability.why_not("cuda", pipeline.device_id)):
        raise RuntimeError(f"mixing in a GPU pipeline needs CuPy: {reason}")
    if gpu and pipeline.stream_policy == StreamPolicy.PER_OPERATOR:
        raise ValueError(
            "with StreamPolicy.PER_OPERATOR a later operator could read a result whose memory is "
            "already reused; leave stream_policy at its default"
        )
    operator = _Operator(mix, schema, pipeline)
    headers = operator.headers(nodes, pipeline.exec_dynamic or not gpu, gpu)
    callback = (on_gpu if gpu else on_cpu)(operator.mix, len(given), len(headers))
    given = [node.gpu() if gpu else node for node in (*given, *headers)]
    outputs = python_operator(callback, given, len(mixed) + 2 * len(operator.pairs), _NAME)
    if gpu:  # DALI waits for a consumer's stream before it reuses its own memory, but not CuPy's.
        outputs = [fn.copy(output) for output in outputs]

    results, rest = nodes.copy(), iter(outputs)
    for leaf in mixed:
        results[leaf] = next(rest)
    for leaf in operator.pairs:
        results[leaf] = results[leaf], next(rest), next(rest)
    if operator.result_layout is not None:
        results[schema.first] = fn.reshape(results[schema.first], layout=operator.result_layout)
    return schema.rebuild(results)


def _check_call(mix: Mixup, schema: Schema, nodes: list[Any]) -> None:
    if not all(isinstance(node, DataNode) for node in nodes):
        raise TypeError(
            f"images and labels must be DALI DataNodes, got {[type(n).__name__ for n in nodes]}; "
            "outside a pipeline, call mix(images, labels)"
        )
    lacks = {
        "objects": not all(field.rule.is_array for field in schema.fields if field.rule.is_mixed),
        "plans": mix.return_plan,
        "bfloat16": mix.normalize is not None and mix.normalize.dtype == "bfloat16",
    }
    for what in (what for what, is_asked in lacks.items() if is_asked):
        raise ValueError(
            f"DALI has no {what} for the operator to return; do without, or wrap the iterator in "
            "fastmix.torch.Loader"
        )


def _as_shape(numbers: DataNode) -> DataNode:
    """An empty tensor with a 0 and then these numbers for its shape.

    A GPU operator takes no CPU input, but can read a shape without waiting for the device.
    """
    return fn.zeros(shape=fn.cat([0], fn.cast(numbers, dtype=types.INT32)), dtype=types.UINT8)


class _Operator:
    """What happens to each batch. Only a count is kept, so a batch that fails harms no other.

    A batch comes with headers, each a few numbers: every input's layout letters, and in a pipeline
    with checkpoints the key of the draw. That is from a random operator, which they restore.
    """

    def __init__(self, mix: Mixup, schema: Schema, pipeline: Any) -> None:
        self._mix, self._schema = mix, schema
        self._has_checkpoints, self._pipeline = has_checkpoints(pipeline), weakref.ref(pipeline)
        may_pair = [leaf for leaf, field in enumerate(schema.fields) if field.rule.gives_pair]
        self.pairs = may_pair if mix.targets == "pair" else []
        # DALI wants a result's layout before any data flows; without layout=, expect images.
        self.result_layout = dali_layouts.normalized(mix, first_layout(mix) or "NHWC")
        self._options: dict[Any, Options] = {}  # By the layouts and numbers of axes that have come.
        # Each operator takes a step of the mixer, so that two pipelines never draw alike.
        self._step, self._batches = mix.stream.take_step(), itertools.count()

    def headers(self, nodes: list[Any], host_sees: bool, gpu: bool) -> list[Any]:
        """Only the dynamic executor lets the host see the layout of GPU data."""
        found = [nodes[leaf].property("layout") for leaf in self._schema.dense if host_sees]
        if self._has_checkpoints:
            seed = int(seeding.generator(self._mix.seed, self._step).integers(2**31))
            keys = fn.random.uniform(range=(1, 2**30), shape=[4], dtype=types.INT32, seed=seed)
            found.append(fn.permute_batch(keys, indices=fn.zeros(dtype=types.INT32)))
        return list(map(_as_shape, found)) if gpu else found

    def mix(self, batches: list[Array], headers: list[tuple[int, ...]]) -> list[Array]:
        """The first part of each field's result, and then the other two of each pair."""
        mix, schema, arrays = self._mix, self._schema, iter(batches)
        leaves = [next(arrays) if field.rule.is_mixed else None for field in schema.fields]
        rates = mix.stream.rates.read()
        key = self._key(headers, rates.resumes)
        options = self._options_for(leaves, headers, rates.cuts)
        program, checked = check_batch(options, schema, leaves, rates)
        program.check_labels_now(checked)  # A later batch that raised might never be asked for.
        plan = program.draw(mix, rates, mix.stream.generator(*key), checked)
        with faults.leaving_reports():
            results = program.run(plan, checked)

        first = schema.first
        results[first] = dali_layouts.as_it_lies(mix, results[first], self.result_layout)
        rest = [part for leaf in self.pairs for part in results[leaf][1:]]
        for leaf in self.pairs:
            results[leaf] = results[leaf][0].copy()  # It may be DALI's own memory.
        return [result for result in results if result is not None] + rest

    def _key(self, headers: list[tuple[int, ...]], resumes: int) -> tuple[int, ...]:
        """Of this batch's draw. It takes the last header, if that is the key's."""
        stream = self._mix.stream
        if not self._has_checkpoints:
            # The count starts over at a resume. The 0 sets it apart from a worker's key.
            return self._step, next(self._batches), resumes, 0
        if not getattr(self._pipeline(), "is_restored_from_checkpoint", True):
            stream.restart = resumes  # Its random operator has started over.
        return (*headers.pop(), stream.restart) if stream.restart else headers.pop()

    def _options_for(self, leaves: list[Any], letters: list[Any], cuts: bool) -> Options:
        dense = self._schema.dense
        form = *letters, cuts, *[leaves[leaf].ndim for leaf in dense]
        if form not in self._options:
            own = {leaf: bytes(each).decode() for leaf, each in zip(dense, letters, strict=False)}
            options, layout = dali_layouts.options_for(self._mix, self._schema, leaves, own, cuts)
            found = dali_layouts.normalized(options, layout)
            if found != self.result_layout:
                raise ValueError(
                    f"normalize would give the layout {found!r}, but the pipeline was built for "
                    f"{self.result_layout!r}; give the mixer layout={layout!r}"
                )
            self._options[form] = options
        return self._options[form]
