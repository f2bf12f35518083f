import multiprocessing
from contextlib import nullcontext
from typing import NamedTuple

import hypothesis
import pytest
import torch

from . import host_build

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
# Else each DataLoader's worker would import torch for itself.
multiprocessing.set_forkserver_preload(["torch", "fastmix.torch", "fastmix.backends.numba"])


def pytest_collection_modifyitems(items):
    """A missing GPU is the only reason to skip."""
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


class Backend(NamedTuple):
    name: str
    device: str


GPU = pytest.param("gpu", marks=pytest.mark.gpu)


@pytest.fixture(scope="module", params=["reference", "numba", "host build", GPU])
def backend(request):
    name = request.param if request.param in ("reference", "numba") else "cuda"
    with host_build.as_cuda_backend() if request.param == "host build" else nullcontext():
        yield Backend(name, "cuda" if request.param == "gpu" else "cpu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
