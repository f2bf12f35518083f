"""Mixup, CutMix and normalisation in one pass over the batch."""

from .mixup import Mixup
from .normalize import Normalize
from .plan import Plan

__all__ = ["Mixup", "Normalize", "Plan"]
__version__ = "0.1.0"
