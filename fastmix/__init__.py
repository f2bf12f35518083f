"""Mixup, CutMix and normalisation in one pass over the batch."""

from .masks import Plan
from .mixup import Mixup
from .normalize import Normalize

__all__ = ["Mixup", "Normalize", "Plan"]
__version__ = "0.1.0"
