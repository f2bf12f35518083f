"""Which fields of a sample or a batch are mixed, for `Collate`, `Loader` and `Batches`."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

from .containers import flatten, keys_of, rebuilt

_MOST_COLOURS = 4
_GEOMETRIC = {"Image", "Video", "Mask", "BoundingBoxes", "KeyPoints"}


class Selection:
    """Positions or keys. `inputs` may be a tuple of them, and `labels` None.

    If the fields have `names`, a position that is no name counts along them.
    """

    def __init__(self, inputs: Any, labels: Hashable, names: Sequence[Any] = ()) -> None:
        name_of: dict[Any, Any] = dict(enumerate(names)) | {name: name for name in names}
        self._several = isinstance(inputs, tuple | list)
        self.inputs = tuple(name_of.get(k, k) for k in (inputs if self._several else [inputs]))
        self.labels = labels = name_of.get(labels, labels)
        self.named = self.inputs if labels is None else (*self.inputs, labels)
        if not self.inputs or len(set(self.named)) < len(self.named):
            raise ValueError(
                f"inputs and labels must name different fields, got {inputs!r} and {labels!r}"
            )

    def keys(self, record: Any) -> tuple[Any, ...]:
        """All of the record's keys or positions; refuses one that lacks a named field."""
        keys = keys_of(record)
        if keys is None:
            raise TypeError(
                f"expected a tuple, list or dict that holds the fields {self.named}, "
                f"got {type(record).__name__}"
            )
        for key in self.named:
            if key not in keys:
                raise ValueError(
                    f"there is no field {key!r} among {list(keys)}; name the right ones with "
                    "inputs= and labels=, or pass labels=None"
                )
        return keys

    def take(self, record: Any) -> tuple[Any, Any]:
        """The inputs and the labels, as a mixer takes them."""
        labels = None if self.labels is None else record[self.labels]
        if self.labels is not None and labels is None:
            raise ValueError(f"field {self.labels!r} is None; pass labels=None for no labels")
        if self._several:
            return tuple(record[key] for key in self.inputs), labels
        return record[self.inputs[0]], labels

    def put(self, cls: type, fields: dict[Any, Any], mixed: Any) -> Any:
        """A container of the fields, with what the mixer returned in the named ones."""
        inputs, *targets = (mixed,) if self.labels is None else mixed
        values = (*(inputs if self._several else (inputs,)), *targets)
        fields = fields | dict(zip(self.named, values, strict=True))
        return rebuilt(cls, list(fields), list(fields.values()))

    def check_rest(self, record: Any, keys: Sequence[Any], inputs: Any, batched: bool) -> None:
        """Refuse a field that is left as it is, but would then no longer match the mixed inputs."""
        shape = getattr(flatten(inputs)[0][0], "shape", ())
        for key in keys:
            for leaf in () if key in self.named else flatten(record[key])[0]:
                sizes = tuple(getattr(leaf, "shape", ()))
                own = sizes[1:] if batched and sizes[:1] == shape[:1] else sizes
                is_geometric = any(base.__name__ in _GEOMETRIC for base in type(leaf).__mro__)
                if is_geometric or _resembles(own, shape[1:]):
                    raise ValueError(
                        f"field {key!r} holds a {type(leaf).__name__} of shape {sizes} that is "
                        "laid out like the input, and would not match it after mixing; name it in "
                        f"inputs={(*self.inputs, key)} to mix or paste it alike. If it must stay "
                        "as it is, collate as usual and call the mixer in the training loop"
                    )


def _resembles(sizes: Sequence[int], sample: Sequence[int]) -> bool:
    """Whether the sizes hold the sample's last two at some scale, or a signal's length."""
    mine, theirs = ([size for size in each if size > _MOST_COLOURS] for each in (sizes, sample))
    if len(sample) < 3 and theirs and theirs[-1] in mine:
        return True
    if len(mine) < 2 or len(theirs) < 2:
        return len(sample) >= 2 and tuple(sizes[-2:]) == tuple(sample[-2:])
    aspect = theirs[-2] / theirs[-1]
    return any(0.85 < high / wide / aspect < 1.18 for high, wide in pairwise(mine))
