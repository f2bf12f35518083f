"""What earlier releases stored, brought to today's formats.

Each function passes anything else through, for its caller to check. The names that old pickles
ask for, and that are gone, are given stand-ins when this module is imported.
"""

import sys
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

from . import options, transforms
from .batch.containers import rebuilt
from .draw import seeding
from .options.fields import FrozenDict
from .plan import data, public, views


def _has_format(state: Any, number: int) -> bool:
    return isinstance(state, Mapping) and state.get("format") == number


def mixer_state(state: Any) -> Any:
    return {**state, "format": 2, "restart": 0} if _has_format(state, 1) else state


def batches_state(state: Any) -> Any:
    """Format 1 had no order. It followed from the epoch and, on one rank, from the mixer."""
    if not _has_format(state, 1) or not {"mix", "split", "epochs", "key"} <= set(state):
        return state
    ranks = state["split"][2]
    of_mixer = (state["mix"]["seed"], state["key"]) if ranks == 1 else ()
    order = seeding.hashed(2**63, state["epochs"], *of_mixer)
    return {**state, "format": 2, "order": hex(order)}


def mixer_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """Before 0.3 a pickle had no format, and held the mixer's attributes."""
    if "_state" in pickled:  # 0.1
        stream = pickled["_state"]
        given = pickled["_options"] | {"rank": stream.rank}
        (enabled, resumes), group_rank = stream._cells, stream._inherited_rank
    elif "stream" in pickled:  # 0.2
        stream = pickled["stream"]
        enabled, prob, alpha, cutmix_alpha, resumes = stream.rates.read()
        given = pickled | {"prob": prob, "alpha": alpha, "cutmix_alpha": cutmix_alpha}
        group_rank = stream._parent_rank
    else:
        return pickled
    known = {*options.DEFAULTS, "_options", "_state", "stream", "program_options", "handle"}
    state = {"seed": stream.seed, "step": stream.step, "resumes": resumes, "enabled": bool(enabled)}
    return {
        "format": 1,
        "options": {name: given[name] for name in options.DEFAULTS if name in given},
        "state": {"format": 1, **state},
        "attributes": {name: value for name, value in pickled.items() if name not in known},
        "process": None,
        "knows its place": stream.step > 0,
        "group": None if group_rank is None else (group_rank, 1),
    }


def drop_in_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """The switch of a FastCollateMixup of 0.1."""
    if not isinstance(pickled.get("_switch"), _Attributes):
        return pickled
    rest = dict(pickled)
    return rest | {"mixup_enabled": bool(rest.pop("_switch")._cells[0])}


def loader_pickle(pickled: Any) -> dict[str, Any]:
    """The attributes of a `Collate` or a `Loader`, which kept its two keys in an object."""
    of_dict, of_slots = pickled if isinstance(pickled, tuple) else (pickled, {})
    attributes = (of_dict or {}) | of_slots
    attributes.pop("_checking", None)
    if "_selection" in attributes:  # 0.2
        selection = attributes.pop("_selection")
        attributes["_keys"] = selection._inputs, selection._labels
    elif "_fields" in attributes:  # 0.1
        fields = attributes.pop("_fields")
        attributes["_keys"] = fields.inputs, fields.labels
    return attributes


def batches_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """Of 0.2, which kept its data in parts, and no order."""
    if "_order" in pickled:
        return pickled
    old = loader_pickle(pickled)
    fields, cls, _, _, _ = map(old.pop, ["_fields", "_cls", "_x", "_y", "_unnamed"])
    state = {"format": 1, "mix": old["mix"].state_dict(), "key": old["_key"]}
    state |= {"split": old["_resumed_split"] or [0, 0, 1, 0], "epochs": old["_epochs"]}
    return old | {
        "shard": old["shuffle"],
        "_data": rebuilt(cls, list(fields), list(fields.values())),
        "_order": batches_state(state)["order"],
        "_channel": None,
    }


class _Attributes(SimpleNamespace):
    """Stands in for a class of which only the attributes are needed."""

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[0] if isinstance(state, tuple) else state)


def _stand_in(module: str, **names: Any) -> None:
    vars(sys.modules.setdefault(module, ModuleType(module))).update(names)


_stand_in("fastmix.options", _interned=dict)  # 0.1
_stand_in("fastmix.state", State=_Attributes)
_stand_in("fastmix.normalize", Normalize=transforms.Normalize)
_stand_in("fastmix.torch.fields", Fields=_Attributes)
_stand_in("fastmix.draw.stream", Stream=_Attributes)  # 0.2
_stand_in("fastmix.fields.selection", Selection=_Attributes)
_stand_in("fastmix.rules", FrozenDict=FrozenDict)
_stand_in("fastmix.plan", _unpickled=data.unpickled)
_stand_in("fastmix.masks", Plan=public.Plan)
_stand_in("fastmix.views", Views=views.Views)
