"""torch's private names. Each is looked up once, with a slower route for the day it is gone."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch
from torch.utils.module_tracker import ModuleTracker

# torch has no public way to ask for these three. Without them every batch is left to torch's own
# operators, which is right under any mode and transform.
_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: True)
_transforms = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
_any_mode = getattr(_python_dispatch, "is_in_torch_dispatch_mode", lambda: True)

# While it is set, torch.compile is offered every Python call. Without it, it counts as set once the
# compiler is imported.
_eval_frame = getattr(torch._C._dynamo, "eval_frame", None)
_frame_hook = getattr(
    _eval_frame, "get_eval_frame_callback", lambda: sys.modules.get("torch._dynamo")
)
_is_jit_tracing: Any = getattr(torch._C, "_is_tracing", torch.jit.is_tracing)  # type: ignore[attr-defined]

# The public `current_stream` builds an object, which costs as much as a launch.
current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)

# (descriptor, size) -> a storage that torch sends to another process without a copy. If it is
# None, a worker's batches are copied into shared memory, as any collate function's are.
storage_of_file: Any = getattr(torch.UntypedStorage, "_new_shared_fd_cpu", None)
shared_storage = getattr(torch.UntypedStorage, "_new_shared", torch.UntypedStorage)

# torch has no public count of a storage's tensors. Without it, no memory is used again.
use_count: Any = getattr(torch._C, "_storage_Use_Count", None)


def holders(storage: Any) -> Any:
    """How many tensors, and how many Python references, hold a storage."""
    return use_count(storage._cdata), sys.getrefcount(storage)


def is_intercepted() -> bool:
    """Whether something must see every operator: a dispatch mode, a transform, dual numbers."""
    return bool(_modes() or _transforms() or getattr(forward_ad, "_current_level", 0) >= 0)


def in_backward() -> bool:
    """The public `ModuleTracker.is_bw` asks the same, so it is the slower route."""
    try:
        return bool(torch._C._current_graph_task_id() != -1)
    except AttributeError:
        return bool(ModuleTracker().is_bw)


def default_store() -> Any:
    """The key-value store that the ranks of torch.distributed share."""
    return torch.distributed.distributed_c10d._get_default_store()


def is_watched() -> bool:
    return bool(_frame_hook() is not None or _is_jit_tracing() or _any_mode())


def refusing_tracers(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if _is_jit_tracing() or (_any_mode() and _makes_graph()):
        raise RuntimeError(
            "torch is tracing a graph, which would hold one plan and one batch's labels for "
            "good; mix outside the function that is traced or exported"
        )
    return function(*args, **kwargs)


def example_size(size: Any) -> int:
    """What a symbolic size is in the batch being traced. `int` would tie the graph to it."""
    return int(getattr(getattr(size, "node", None), "hint", None) or size)


def _makes_graph() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None
