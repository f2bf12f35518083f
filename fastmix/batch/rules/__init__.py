"""The table of rules: what `fields=` may name. A new rule is a file here, and a row."""

from typing import Any

from ... import checks
from ...arrays import is_torchvision
from ...options.fields import each
from ...transforms import Objects
from .base import Batch, Leaf, Rule
from .dense import InputRule, MaskRule
from .keep import KeepRule, UnnamedRule
from .labels import BlendRule, LabelRule
from .length import LengthRule
from .maximum import MaxRule
from .objects import ObjectRule

__all__ = ["Batch", "InputRule", "LabelRule", "Leaf", "MaskRule", "Rule", "UnnamedRule"]

TABLE: dict[str, type[Rule]] = {
    "input": InputRule,
    "mask": MaskRule,
    "labels": LabelRule,  # A number of classes names it too.
    "blend": BlendRule,
    "max": MaxRule,
    "length": LengthRule,
    "objects": ObjectRule,  # So does an `Objects`.
    "keep": KeepRule,
}
UNNAMED = "unnamed"  # What a shorthand gives the fields that it leaves out.


def rule_for(name: Any, value: Any) -> type[Rule]:
    if name == "labels" and is_torchvision(value, "Mask"):
        return MaskRule
    if name == UNNAMED:
        return UnnamedRule
    if isinstance(name, Objects):
        return ObjectRule
    return LabelRule if isinstance(name, int) else TABLE[name]


def check_names(fields: Any) -> None:
    """Of the option `fields`."""
    for path, name in each(fields):
        if isinstance(name, str):
            keys = "".join(f"[{key!r}]" for key in path)
            checks.choice(f"fields{keys}, if not a number of classes,", name, *TABLE)
    if not any(rule_for(name, None).is_dense for _, name in each(fields)):
        raise ValueError(f"fields must have an 'input' or a 'mask' to mix, got {fields}")
