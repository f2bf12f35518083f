"""The hardware and the versions that results are made with."""

from __future__ import annotations

import platform
from pathlib import Path

import numpy
import sklearn
import torch

import fastmix


def describe(device: str) -> dict[str, str]:
    on_gpu = torch.device(device).type == "cuda"
    return {
        "hardware": torch.cuda.get_device_name(device) if on_gpu else _processor(),
        "Python": platform.python_version(),
        "fastmix": fastmix.__version__,
        "torch": str(torch.__version__),
        "NumPy": numpy.__version__,
        "scikit-learn": sklearn.__version__,
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.is_file() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
