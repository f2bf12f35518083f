"""Mixup as an operator in a DALI pipeline."""

import itertools
import weakref
from typing import Any

from nvidia.dali import Pipeline, StreamPolicy, fn, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.pipeline import do_not_convert

from . import checks, rules
from .arrays import Array
from .arrays.dlpack import on_cpu, on_gpu
from .backends import availability
from .backends.cuda import faults
from .compat.dali import has_checkpoints, python_operator
from .draw import seeding
from .fields.containers import Structure, flatten, flatten_like, unflatten
from .fields.inputs import first_layout
from .fields.leaves import walk_fields
from .foreign import dali_layouts
from .mixup import Mixup
from .options import Options
from .program import check_batch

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
    nodes, structure, named = _leaves(mix, images, labels)
    mixed = [leaf for leaf, rule in enumerate(named) if rule != "keep"]
    given, pipeline = [nodes[leaf] for leaf in mixed], Pipeline.current()
    gpu = any(node.device == "gpu" for node in given)
    if gpu and (reason := availability.why_not("cuda", pipeline.device_id)):
        raise RuntimeError(f"mixing in a GPU pipeline needs CuPy: {reason}")
    if gpu and pipeline.stream_policy == StreamPolicy.PER_OPERATOR:
        raise ValueError(
            "with StreamPolicy.PER_OPERATOR a later operator could read a result whose memory is "
            "already reused; leave stream_policy at its default"
        )
    operator = _Operator(mix, structure, named, pipeline)
    headers = operator.headers(nodes, pipeline.exec_dynamic or not gpu, gpu)
    callback = (on_gpu if gpu else on_cpu)(operator.mix, len(given), len(headers))
    given = [node.gpu() if gpu else node for node in (*given, *headers)]
    outputs = python_operator(callback, given, len(mixed) + 2 * len(operator.pairs), _NAME)
    if gpu:  # DALI waits for a consumer's stream before it reuses its own memory, but not CuPy's.
        outputs = [fn.copy(output) for output in outputs]

    results, rest = (
        dict(enumerate(nodes)) | dict(zip(mixed, outputs, strict=False)),
        outputs[len(mixed) :],
    )
    for number, leaf in enumerate(operator.pairs):
        results[leaf] = results[leaf], *rest[2 * number : 2 * number + 2]
    if operator.result_layout is not None:
        results[operator.first] = fn.reshape(results[operator.first], layout=operator.result_layout)
    return unflatten(structure, iter(results.values()))


def _leaves(mix: Mixup, images: Any, labels: Any) -> tuple[list[Any], Structure, list[Any]]:
    """The nodes, their structure and their rules."""
    images = tuple(images) if isinstance(images, list) else images
    batch = images if labels is None else (images, labels)
    if mix.fields is None:
        nodes, structure = flatten(batch)
        named = ["input"] * (len(nodes) - (labels is not None)) + ["labels"] * (labels is not None)
    else:
        nodes, structure, of_fields = walk_fields(mix.fields, batch)
        named = list(of_fields)
    if not nodes or not all(isinstance(node, DataNode) for node in nodes):
        raise TypeError(
            f"images and labels must be DALI DataNodes, got {[type(n).__name__ for n in nodes]}; "
            "outside a pipeline, call mix(images, labels)"
        )
    lacks = {
        "objects": "objects" in named,
        "plans": mix.return_plan,
        "bfloat16": mix.normalize is not None and mix.normalize.dtype == "bfloat16",
    }
    for what in (what for what, is_asked in lacks.items() if is_asked):
        raise ValueError(
            f"DALI has no {what} for the operator to return; do without, or wrap the iterator in "
            "fastmix.torch.Loader"
        )
    return nodes, structure, named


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

    def __init__(self, mix: Mixup, structure: Structure, named: list[Any], pipeline: Any) -> None:
        self._mix, self._structure, self._rules = mix, structure, named
        self._has_checkpoints, self._pipeline = has_checkpoints(pipeline), weakref.ref(pipeline)
        self._dense = [leaf for leaf, rule in enumerate(named) if rule in rules.DENSE]
        self.first = named.index("input") if "input" in named else self._dense[0]
        may_pair = [leaf for leaf, rule in enumerate(named) if rules.gives_pair(rule)]
        self.pairs = may_pair if mix.targets == "pair" else []
        # DALI wants a result's layout before any data flows; without layout=, expect images.
        self.result_layout = dali_layouts.normalized(mix, first_layout(mix) or "NHWC")
        self._options: dict[Any, Options] = {}  # By the layouts and numbers of axes that have come.
        # Each operator takes a step of the mixer, so that two pipelines never draw alike.
        self._step, self._batches = mix.stream.take_step(), itertools.count()

    def headers(self, nodes: list[Any], host_sees: bool, gpu: bool) -> list[Any]:
        """Only the dynamic executor lets the host see the layout of GPU data."""
        found = [nodes[leaf].property("layout") for leaf in self._dense if host_sees]
        if self._has_checkpoints:
            seed = int(seeding.generator(self._mix.seed, self._step).integers(2**31))
            keys = fn.random.uniform(range=(1, 2**30), shape=[4], dtype=types.INT32, seed=seed)
            found.append(fn.permute_batch(keys, indices=fn.zeros(dtype=types.INT32)))
        return list(map(_as_shape, found)) if gpu else found

    def mix(self, batches: list[Array], headers: list[tuple[int, ...]]) -> list[Array]:
        """The first part of each field's result, and then the other two of each pair."""
        mix, arrays = self._mix, iter(batches)
        leaves = [None if rule == "keep" else next(arrays) for rule in self._rules]
        rates = mix.stream.rates.read()
        if self._has_checkpoints:
            if not getattr(self._pipeline(), "is_restored_from_checkpoint", True):
                mix.stream.restart = rates.resumes  # Its random operator has started over.
            key = (*headers.pop(), mix.stream.restart) if mix.stream.restart else headers.pop()
        else:  # The count starts over at a resume. The 0 sets it apart from a worker's key.
            key = self._step, next(self._batches), rates.resumes, 0
        cuts = rates.cutmix_alpha > 0
        options = self._options_for(leaves, headers, cuts)
        batch = unflatten(self._structure, iter(leaves))
        has_labels = mix.fields is None and self._rules[-1] == "labels"
        program, checked = check_batch(options, cuts, *(batch if has_labels else [batch]))
        program.check_rates(rates)
        program.check_labels_now(checked)  # A later batch that raised might never be asked for.
        plan = program.draw(mix, rates, mix.stream.generator(*key), checked)
        with faults.leaving_reports():
            results = flatten_like(self._structure, program.run(plan, checked), "the result")

        results[self.first] = dali_layouts.as_it_lies(mix, results[self.first], self.result_layout)
        rest = [part for leaf in self.pairs for part in results[leaf][1:]]
        for leaf in self.pairs:
            results[leaf] = results[leaf][0].copy()  # It may be DALI's own memory.
        return [*(r for r, rule in zip(results, self._rules, strict=True) if rule != "keep"), *rest]

    def _options_for(self, leaves: list[Any], letters: list[Any], cuts: bool) -> Options:
        form = *letters, cuts, *[leaves[leaf].ndim for leaf in self._dense]
        if form not in self._options:
            own = dict(zip(self._dense, letters, strict=False))
            each = [bytes(own.get(leaf, ())).decode() for leaf in range(len(leaves))]
            options, layouts = dali_layouts.options_for(self._mix, leaves, self._rules, each, cuts)
            found = dali_layouts.normalized(options, layouts[self.first])
            if found != self.result_layout:
                raise ValueError(
                    f"normalize would give the layout {found!r}, but the pipeline was built for "
                    f"{self.result_layout!r}; give the mixer layout={layouts[self.first]!r}"
                )
            self._options[form] = options
        return self._options[form]
