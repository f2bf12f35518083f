"""A kernel's report of a bad label or index, which a later call raises: nothing waits for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...arrays.picked import bad_index
from ...checks import in_field
from ..descriptions import bad_id, bad_row

_thread = threading.local()


def raise_report(fault: np.ndarray) -> None:
    """`fault` holds a `Fault` of kernels/args.cuh, and is cleared."""
    if getattr(_thread, "leaves_reports", False):
        return
    position, classes, value = fault.item()
    fault[0] = 0, 0, 0
    shown = int(value) if value.is_integer() else value
    if classes < 0:
        cause = bad_index(position - 1, shown, -classes)
    else:
        cause = bad_id(position - 1, shown, classes) if classes else bad_row(position - 1, shown)
    raise in_field("in an earlier batch on the GPU", cause)


@contextmanager
def leaving_reports() -> Iterator[None]:
    """For a batch that is made ahead, whose errors are lost if nobody asks for it."""
    _thread.leaves_reports = True
    try:
        yield
    finally:
        _thread.leaves_reports = False
