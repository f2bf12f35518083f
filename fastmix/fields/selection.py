"""Which fields of a sample or a batch are mixed, for `Collate`, `Loader` and `Batches`."""

import copy
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

from ..options import Options
from .containers import appended, flatten, keys_of, rebuilt
from .inputs import first_layout
from .leaves import are_objects, is_object_dict, matching_keys

_MOST_COLOURS = 4
_DENSE_TYPES = {"Image", "Video", "Mask"}
_GEOMETRIC_TYPES = {*_DENSE_TYPES, "BoundingBoxes", "KeyPoints"}
_GEOMETRIC_NAMES = ("boxes", "bboxes", "bbox", "keypoints")


class Selection:
    """A mixer's `fields`; or else the positions or keys of the inputs and the labels.

    `inputs` may be a tuple of them, and `labels` None. If the fields have `names`, a position that
    is no name counts along them.
    """

    def __init__(
        self, options: Options, inputs: Any, labels: Hashable, names: Sequence[Any] = ()
    ) -> None:
        self._rules, self._returns_plan = options.fields, options.return_plan
        if self._rules is not None and (inputs != 0 or labels not in (1, None)):
            raise ValueError("the mixer's fields= names every field; drop inputs= and labels=")
        letters = first_layout(options) or ""
        self._time_axis = -1 if set(letters) & set("DHW") else letters.find("T")  # If it is cut.
        self._last: Any = None, None  # The last record's form, and what was found for it.
        name_of: dict[Any, Any] = dict(enumerate(names)) | {name: name for name in names}
        self._several = isinstance(inputs, tuple | list)
        self._inputs = tuple(name_of.get(k, k) for k in (inputs if self._several else [inputs]))
        self._labels = labels = name_of.get(labels, labels)
        self._named = self._inputs if labels is None else (*self._inputs, labels)
        if not self._inputs or len(set(self._named)) < len(self._named):
            raise ValueError(
                f"inputs and labels must name different fields, got {inputs!r} and {labels!r}"
            )

    def for_record(self, record: Any) -> tuple["Selection", dict[Any, Any]]:
        """The selection for this sample or batch, and the rule of each of its fields.

        The rules come in the order that the mixer takes the fields. A field that is not named has
        None, unless it is one of torchvision's types, which make it an input.
        """
        keys = keys_of(record)
        form = keys, keys and tuple([type(record[key]) for key in keys])
        last_form, found = self._last
        if form != last_form:
            found = self._find(record, keys)
            # What a list or dict of labels is depends on more than its type.
            if self._rules or self._labels is None or keys_of(record[self._labels]) is None:
                self._last = form, found
        return found

    def _find(self, record: Any, keys: Any) -> tuple["Selection", dict[Any, Any]]:
        if self._rules is not None:
            return self, {key: self._rules[key] for key in matching_keys(self._rules, record, ())}
        if keys is None:
            raise TypeError(
                f"expected a tuple, list or dict that holds the fields {self._named}, "
                f"got {type(record).__name__}"
            )
        rules: dict[Any, Any] = dict.fromkeys(self._named, "inputs")
        for key in rules:
            if key not in keys:
                raise ValueError(
                    f"there is no field {key!r} among {list(keys)}; name the right ones with "
                    "inputs= and labels=, or pass labels=None"
                )
        if self._labels is not None:
            y = record[self._labels]
            are_boxes = is_object_dict(y) or are_objects(y)
            rules[self._labels] = (
                "objects" if are_boxes else "mask" if _is_a(y, {"Mask"}) else "labels"
            )
        if len(keys) == len(rules):
            return self, rules
        typed = [key for key in keys if key not in rules and _is_a(record[key], _DENSE_TYPES)]
        if typed:
            return self._with_inputs(typed)._find(record, keys)
        return self, rules | {key: None for key in keys if key not in rules}

    def _with_inputs(self, keys: list[Any]) -> "Selection":
        wider = copy.copy(self)
        wider._several, wider._inputs = True, (*self._inputs, *keys)
        wider._named = (*wider._inputs, *self._named[len(self._inputs) :])
        return wider

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": (None, None)}  # Which may hold classes that do not pickle.

    def take(self, fields: dict[Any, Any]) -> tuple[Any, Any]:
        """The mixer's two arguments."""
        if self._rules is not None:
            return fields, None
        labels = None if self._labels is None else fields[self._labels]
        if self._labels is not None and labels is None:
            raise ValueError(f"field {self._labels!r} is None; pass labels=None for no labels")
        if self._several:
            return tuple(fields[key] for key in self._inputs), labels
        return fields[self._inputs[0]], labels

    def put(self, cls: type, fields: dict[Any, Any], result: Any) -> Any:
        """A container of the fields, in their order, with what the mixer returned in its place."""
        if self._rules is not None:
            plan = result.pop("plan") if self._returns_plan else None
            fields = fields | result
        elif self._labels is not None and not (self._several or self._returns_plan):
            plan, fields = None, {**fields, self._inputs[0]: result[0], self._labels: result[1]}
        else:
            is_tuple = self._returns_plan or self._labels is not None
            inputs, *rest = result if is_tuple else (result,)
            plan = rest.pop() if self._returns_plan else None
            values = (*(inputs if self._several else (inputs,)), *rest)
            fields = fields | dict(zip(self._named, values, strict=True))
        record = rebuilt(cls, list(fields), list(fields.values()))
        return record if plan is None else appended(record, "plan", plan)

    def check_unnamed(self, key: Any, value: Any, inputs: Any, batched: bool) -> None:
        """Refuse a field that is left as it is, but would then no longer match the mixed inputs."""
        shape = getattr(flatten(inputs)[0][0], "shape", ())
        for leaf in flatten(value)[0]:
            sizes = tuple(getattr(leaf, "shape", ()))
            own = sizes[1:] if batched and sizes[:1] == shape[:1] else sizes
            has_frames = 0 < self._time_axis < len(shape) and shape[self._time_axis] in own
            is_geometric = key in _GEOMETRIC_NAMES or _is_a(leaf, _GEOMETRIC_TYPES)
            if is_geometric or has_frames or _resembles(own, shape[1:]):
                raise ValueError(
                    f"field {key!r} holds a {type(leaf).__name__} of shape {sizes} that is laid "
                    "out like the input, and would not match it after mixing; name it in "
                    f"inputs={(*self._inputs, key)}, or give the mixer fields= with its rule: "
                    "'input', 'mask', 'objects' or 'keep'"
                )
        if is_object_dict(value) or are_objects(value):
            raise ValueError(
                f"field {key!r} holds boxes; give the mixer fields=, with 'objects' for it"
            )


def _is_a(value: Any, names: set[str]) -> bool:
    is_torchvisions = hasattr(value, "as_subclass")  # PIL's Image is not.
    return is_torchvisions and any(base.__name__ in names for base in type(value).__mro__)


def _resembles(sizes: Sequence[int], sample: Sequence[int]) -> bool:
    """Whether the sizes hold the sample's last two at some scale, or a signal's length."""
    mine, theirs = ([size for size in each if size > _MOST_COLOURS] for each in (sizes, sample))
    if len(sample) < 3 and theirs and theirs[-1] in mine:
        return True
    if len(mine) < 2 or len(theirs) < 2:
        return len(sample) >= 2 and tuple(sizes[-2:]) == tuple(sample[-2:])
    aspect = theirs[-2] / theirs[-1]
    return any(0.85 < high / wide / aspect < 1.18 for high, wide in pairwise(mine))
