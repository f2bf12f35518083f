"""DALI pipelines from uint8 HWC images in memory to normalised, mixed float32 CHW ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from nvidia.dali import fn, pipeline_def, tensors

import fastmix.dali

from .workloads import ERASE_PROB, MEAN, STD, Workload


def runners(work: Workload, steps: int) -> dict[str, Callable[[], Any]]:
    gpu = work.device != "cpu"
    x, y = work.batch()
    x, y = x.permute(0, 2, 3, 1).contiguous(), y.int().cpu()[:, None]
    images = tensors.TensorListGPU(x, "HWC") if gpu else tensors.TensorListCPU(x.numpy(), "HWC")
    labels = tensors.TensorListCPU(y.numpy())

    def normalize(node: Any, weight: Any = 1.0) -> Any:
        constants = {"mean": 255 * MEAN[0], "std": 255 * STD[0] / weight}
        if not work.side:
            return fn.crop_mirror_normalize(node, **constants)
        if work.padding:
            padded = [side + 2 * work.padding for side in x.shape[1:3]]
            node = fn.crop(node, crop=padded, out_of_bounds_policy="pad")
        top, left = (fn.random.uniform(range=(0, 1)) for _ in range(2))
        node = fn.crop_mirror_normalize(
            node, crop=(work.side,) * 2, crop_pos_y=top, crop_pos_x=left,
            mirror=fn.random.coin_flip(), **constants,
        )  # fmt: skip
        if not work.erases:
            return node
        sides = fn.random.uniform(range=(0.14, 0.57), shape=[2])
        anchor = fn.random.uniform(range=(0, 1), shape=[2]) * (1 - sides)
        sides *= fn.random.coin_flip(probability=ERASE_PROB)
        return fn.erase(node, anchor=anchor, shape=sides, normalized=True, axis_names="HW")

    def there(node: Any) -> Any:
        return node.gpu() if gpu else node

    def stock(images: Any, labels: Any, folded: bool) -> Any:
        partner, lam = fn.batch_permutation(), fn.random.beta(alpha=1.0, beta=1.0)
        rows, w = fn.one_hot(there(labels), num_classes=work.classes), there(lam)
        targets = w * rows + (1 - w) * fn.permute_batch(rows, indices=partner)
        if folded:  # The weights go into two normalisations.
            theirs = fn.permute_batch(images, indices=partner)
            return normalize(images, lam) + normalize(theirs, 1 - lam), targets
        images = normalize(images)
        return w * images + (1 - w) * fn.permute_batch(images, indices=partner), targets

    def runner(graph: Callable[[Any, Any], Any]) -> Callable[[], Any]:
        @pipeline_def(batch_size=len(x), num_threads=4 if gpu else 1, device_id=0 if gpu else None)
        def define() -> Any:
            device = "gpu" if gpu else "cpu"
            source = fn.external_source(lambda: images, no_copy=True, device=device, layout="HWC")
            return graph(source, fn.external_source(lambda: labels, no_copy=True))

        pipeline = define()

        def run() -> Any:
            for _ in range(steps):
                outputs = pipeline.run()
            return [torch.from_dlpack(out.as_tensor()) for out in outputs]

        return run

    found = {
        "fastmix": runner(lambda x, y: fastmix.dali.mixup(x, y, work.mixer())),
        "dali plain": runner(lambda x, y: stock(x, y, folded=False)),
    }
    if work.side:  # Folding would give a sample two different views.
        return found
    return found | {
        "dali folded": runner(lambda x, y: stock(x, y, folded=True)),
        "no mixing": runner(lambda x, y: (normalize(x), y)),
    }
