"""The hardware and the versions that results are made with."""

from __future__ import annotations

import platform

import numpy
import sklearn
import torch

import fastmix

from ..results import processor


def describe(device: str) -> dict[str, str]:
    on_gpu = torch.device(device).type == "cuda"
    return {
        "hardware": torch.cuda.get_device_name(device) if on_gpu else processor(),
        "Python": platform.python_version(),
        "fastmix": fastmix.__version__,
        "torch": str(torch.__version__),
        "NumPy": numpy.__version__,
        "scikit-learn": sklearn.__version__,
    }
