"""Call Python on whole batches inside a DALI pipeline.

DALI's public Python operators pass samples one by one, copy each result and lose the layout. Its
`_JaxFunction` operator, which needs no JAX, passes whole batches by DLPack, keeps layouts and
hands over its stream.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import nvidia.dali.python_function_plugin  # noqa: F401  Registers the operator.
from nvidia.dali import ops

from ..callbacks import Function, on_cpu, on_gpu

_Operator: Any = ops.python_op_factory(  # type: ignore[attr-defined]
    "_JaxFunction", "_JaxFunction", "_JaxFunction", generated=False
)


def call(function: Function, nodes: Sequence[Any], outputs: int) -> list[Any]:
    """The nodes of `function(*batches)`. All `nodes` are on one device, and so are the results."""
    device = nodes[0].device
    callback = on_gpu(function) if device == "gpu" else on_cpu(function)
    operator = _Operator(function_id=id(callback), num_outputs=outputs, device=device)
    operator.callback = callback  # DALI holds only its address until the pipeline is built.
    results = operator(*nodes)
    return list(results) if outputs > 1 else [results]
