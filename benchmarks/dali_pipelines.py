"""DALI pipelines from uint8 HWC images in memory to normalised, mixed float32 CHW ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from nvidia.dali import fn, pipeline_def, tensors

import fastmix.dali

from .workloads import MEAN, STD, Workload


def runners(work: Workload, steps: int) -> dict[str, Callable[[], Any]]:
    gpu = work.device != "cpu"
    x, y = work.batch()
    x, y = x.permute(0, 2, 3, 1), y.int().cpu()[:, None]
    images = tensors.TensorListGPU(x, "HWC") if gpu else tensors.TensorListCPU(x.numpy(), "HWC")
    labels = tensors.TensorListCPU(y.numpy())

    def normalize(node: Any, weight: Any = 1.0) -> Any:
        return fn.crop_mirror_normalize(node, mean=255 * MEAN[0], std=255 * STD[0] / weight)

    def there(node: Any) -> Any:
        return node.gpu() if gpu else node

    def stock(images: Any, labels: Any, folded: bool) -> Any:
        partner, lam = fn.batch_permutation(), fn.random.beta(alpha=1.0, beta=1.0)
        rows, w = fn.one_hot(there(labels), num_classes=work.classes), there(lam)
        targets = w * rows + (1 - w) * fn.permute_batch(rows, indices=partner)
        if folded:  # The weights go into two normalisations.
            lent = fn.permute_batch(images, indices=partner)
            return normalize(images, lam) + normalize(lent, 1 - lam), targets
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

    return {
        "fastmix": runner(lambda x, y: fastmix.dali.mixup(x, y, work.mixer())),
        "dali plain": runner(lambda x, y: stock(x, y, folded=False)),
        "dali folded": runner(lambda x, y: stock(x, y, folded=True)),
        "no mixing": runner(lambda x, y: (normalize(x), y)),
    }
