"""The three kinds of job. With the data, their fields are all that a result depends on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

Outcome = dict[str, Any]  # Plain values. What lies under "picture" is kept for one seed only.


@dataclass(frozen=True)
class Training:
    """One network, trained once. The defaults of the method are ERM."""

    data: str
    network: Literal["mlp", "convnet", "preact_resnet18"]
    epochs: int
    samples: int | None = None  # A random subset of the training set, or all of it.
    batch: int = 128
    rate: float = 0.1  # Divided by 10 after a half and after three quarters of the epochs.
    momentum: float = 0.9
    weight_decay: float = 1e-4
    augment: bool = False  # Random shifts and flips.
    test_every: int | None = None  # Epochs between tests; None tests at the end only.

    alpha: float = 0.0
    weights: Literal["beta", "dirichlet", "half"] = "beta"
    same_class: bool = False
    neighbours: int | None = None
    layer: int = 0  # The number of stages before the mix; 0 mixes inputs.
    targets: Literal["blend", "nearest"] = "blend"
    smoothing: float = 0.0
    noise: float = 0.0
    dropout: float = 0.0
    corruption: float = 0.0

    seed: int = 0
    replica: int = 0  # Another start and order of batches, on the same samples.


@dataclass(frozen=True)
class Probe:
    """A measurement on a trained network."""

    kind: Literal["attack", "between", "boundary"]
    target: Training
    source: Training | None = None  # The network that a black-box attack is made on.
    samples: int = 2000
    radii: tuple[int, ...] = (4, 16)  # Of an attack, in 255ths of the pixel range.
    iterations: int = 10


@dataclass(frozen=True)
class Gan:
    """One GAN on a mixture of Gaussians in the plane."""

    shape: Literal["ring", "grid"]
    alpha: float
    steps: int
    batch: int = 128
    width: int = 128
    rate: float = 1e-3
    seed: int = 0


Job = Training | Probe | Gan
