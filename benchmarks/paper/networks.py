"""The networks, each a sequence of stages between which hidden layers can be mixed."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .data import Data
from .settings import Training


def build(run: Training, data: Data) -> nn.Sequential:
    outputs = data.classes or 1
    if run.network == "mlp":
        return mlp(data.x.shape[1], 128, outputs).to(data.x.device)
    make = {"convnet": _convnet, "preact_resnet18": _preact_resnet18}[run.network]
    network = make(data.x, outputs, run.dropout)
    return network.to(data.x.device, memory_format=torch.channels_last)


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Sequential(nn.Linear(inputs, width), nn.ReLU()),
        nn.Sequential(nn.Linear(width, width), nn.ReLU()),
        nn.Linear(width, outputs),
    )


class _Standardise(nn.Module):
    """Part of the network, so that attacks and noise are measured in pixel values."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        std, mean = torch.std_mean(images, (0, 2, 3), keepdim=True)
        self.mean, self.std = nn.Buffer(mean), nn.Buffer(std)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


def _convnet(images: Tensor, outputs: int, dropout: float) -> nn.Sequential:
    def halve(inputs: int, channels: int, kernel: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, channels, kernel, 2, 1, bias=False)
        return [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]

    _, channels, height, width = images.shape
    features = 32 * (height // 4) * (width // 4)
    return nn.Sequential(
        nn.Sequential(_Standardise(images), *halve(channels, 16, 4)),
        nn.Sequential(*halve(16, 32, 3)),
        nn.Sequential(
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(features, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(inplace=True),
        ),
        nn.Sequential(nn.Dropout(dropout), nn.Linear(128, outputs)),
    )


class _PreActBlock(nn.Module):
    """He et al., "Identity Mappings in Deep Residual Networks": norm and ReLU come first."""

    def __init__(self, inputs: int, channels: int, dropout: float) -> None:
        super().__init__()
        stride = channels // inputs
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Conv2d(channels, channels, 3, 1, 1, bias=False),
        )
        self.project = nn.Conv2d(inputs, channels, 1, stride, bias=False) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.activate(x)
        return self.residual(active) + (x if self.project is None else self.project(active))


def _preact_resnet18(images: Tensor, outputs: int, dropout: float) -> nn.Sequential:
    def blocks(inputs: int, channels: int) -> list[nn.Module]:
        return [_PreActBlock(inputs, channels, dropout), _PreActBlock(channels, channels, dropout)]

    stem = nn.Conv2d(images.shape[1], 64, 3, 1, 1, bias=False)
    return nn.Sequential(
        nn.Sequential(_Standardise(images), stem, *blocks(64, 64)),
        nn.Sequential(*blocks(64, 128)),
        nn.Sequential(*blocks(128, 256)),
        nn.Sequential(*blocks(256, 512)),
        nn.Sequential(
            nn.BatchNorm2d(512),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(512, outputs),
        ),
    )
