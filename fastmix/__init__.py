"""Pick, crop, mirror, normalise, erase and mix a batch in one pass."""

from .batches import Batches
from .mixup import Mixup
from .plan.public import Plan
from .transforms import Crop, Erase, Normalize, Objects

__all__ = ["Batches", "Crop", "Erase", "Mixup", "Normalize", "Objects", "Plan"]
__version__ = "0.3.0"
