"""Mixup as an operator in a DALI pipeline."""

from __future__ import annotations

from typing import Any

from nvidia.dali import Pipeline, StreamPolicy, fn
from nvidia.dali.data_node import DataNode
from nvidia.dali.pipeline import do_not_convert

from ..backends import availability
from ..mixup import Mixup, check_mixer
from . import bridge
from .stages import Stages

__all__ = ["mixup"]


@do_not_convert
def mixup(images: Any, labels: Any, mix: Mixup) -> Any:
    """Return `(images, targets)` mixed, inside a `@pipeline_def`.

    `images` is a DataNode on the CPU or the GPU, or a tuple of them that share one plan. The
    results are on the same device. With `labels` None, the images alone are returned.
    """
    check_mixer(mix)
    inputs = list(images) if isinstance(images, tuple | list) else [images]
    given = inputs if labels is None else [*inputs, labels]
    if not inputs or not all(isinstance(node, DataNode) for node in given):
        raise TypeError(
            f"images and labels must be DALI DataNodes, got {[type(n).__name__ for n in given]}; "
            "outside a pipeline, call mix(images, labels)"
        )
    on_gpu = any(node.device == "gpu" for node in given)
    pipeline = Pipeline.current()
    if on_gpu and (reason := availability.why_not("cuda")):
        raise RuntimeError(f"mixing in a GPU pipeline needs CuPy: {reason}")
    if on_gpu and pipeline.stream_policy == StreamPolicy.PER_OPERATOR:
        raise ValueError(
            "with StreamPolicy.PER_OPERATOR a later operator could read a result whose memory is "
            "already reused; leave stream_policy at its default"
        )

    # A GPU operator takes no CPU input, so the host's part is an operator of its own. Only the
    # dynamic executor lets it see the shape and layout of GPU data.
    sees = pipeline.exec_dynamic or not on_gpu
    shapes = [node.shape() for node in inputs if sees]
    needs_layout = mix.cutmix_alpha or mix.normalize
    layouts = [node.property("layout") for node in inputs if sees and needs_layout]
    carried = [labels] if labels is not None and labels.device == "cpu" else []
    stages = Stages(mix, len(inputs), len(shapes), len(layouts), pipeline._enable_checkpointing)
    key = fn.random.uniform(range=(0, 1), shape=[4], seed=stages.seed)
    (ready,) = bridge.call(stages.on_host, [key, *shapes, *layouts, *carried], 1)

    nodes = [node.gpu() if on_gpu else node for node in (*(inputs if carried else given), ready)]
    targets = 0 if labels is None else 3 if mix.targets == "pair" else 1
    results = bridge.call(stages.mix, nodes, len(inputs) + targets)
    if stages.result_layout is not None:
        results[0] = fn.reshape(results[0], layout=stages.result_layout)

    mixed = results[0] if isinstance(images, DataNode) else tuple(results[: len(inputs)])
    if not targets:
        return mixed
    return mixed, results[-1] if targets == 1 else tuple(results[-3:])
