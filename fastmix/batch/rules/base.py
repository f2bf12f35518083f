"""What every rule is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...arrays import Array, Spec
from ...options import Options
from ...plan.data import PlanData
from . import stacking


class Leaf(NamedTuple):
    """One field of a batch, but for its values."""

    spec: Any  # None unless the rule takes arrays.
    other: Spec | None  # In the second batch, if there is one.
    layout: str | None
    given: Any  # This and the next are as `Field` has them.
    name: str
    noun: str  # What to call it in a message that starts with the name.


@dataclass
class Batch:
    """What a batch's fields have in common."""

    options: Options
    cuts: bool  # Whether plans may have boxes or masks.
    needs_axes: bool  # Whether the first input's cut axes must be known.
    inplace: bool
    shapes: list[tuple[int, ...]]  # Of the inputs and masks.
    first: Any = None  # The first input's rule, which is bound before all others.
    # Whether any such field has been bound yet.
    has_labels: bool = False
    has_mask: bool = False
    has_length: bool = False
    has_other_resolution: bool = False


class Rule:
    """The class says how interfaces handle a field. An instance mixes it, in one form of batch."""

    is_array = True  # Whether the field is one array, and not any value.
    is_mixed = True
    is_dense = False  # Whether it has axes, and follows the views and the regions.
    needs_axes = False  # Whether it must know the first input's cut axes.
    gives_pair = False  # Whether `targets="pair"` makes it `(a, b, weight)`.
    stays_on_host = True  # Whether a loader leaves it there, where it is checked at once.

    limits_crop = False  # Whether `prepare` gives lengths that a crop must stay within.
    gives_regions = False  # Whether the mixer's `cut` is drawn from its `regions`.

    # Why the field cannot follow a blend, a weight beyond 0..1, or a mosaic.
    not_blended: Exception | None = None
    not_extrapolated = ""
    not_shifted = ""

    def __init__(self, batch: Batch, leaf: Leaf) -> None:
        """Refuse a field of the wrong form."""
        self.home: Spec = batch.first.field.spec  # An array on the device where it is mixed.

    @staticmethod
    def as_array(value: Any) -> Array:
        """A batch's field that is no array yet."""
        return stacking.as_array(value)

    @staticmethod
    def stack(values: Sequence[Any]) -> Any:
        """A batch's field, from its samples' values."""
        return stacking.stack(values)

    def checks_index(self, index: Spec) -> bool:
        """Whether it takes an index on the GPU as it is."""
        return False

    def prepare(self, value: Any, index: Any, sizes: Any) -> Any:
        """What `mix` takes, with its values checked. For the last two see `check_batch`."""
        raise NotImplementedError

    def check_alike(self, own: Any, other: Any) -> None:
        """Of what `prepare` has made of two batches."""

    def mix(self, plan: PlanData, own: Any, other: Any) -> Any:
        raise NotImplementedError

    def regions(self, own: Any, other: Any, cell: int, views: Any) -> Any:
        """What the draw chooses from, in the views of the batch that partners come from."""
        raise NotImplementedError

    def on_its_device(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.home.kind.running_on(self.home.device, function)
