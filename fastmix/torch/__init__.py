"""The torch interfaces: a collate hook, a loader wrapper and the paper's recipe."""

from .collate import Collate
from .loader import Loader
from .recipe import mixup_accuracy, mixup_criterion, mixup_data

__all__ = ["Collate", "Loader", "mixup_accuracy", "mixup_criterion", "mixup_data"]
