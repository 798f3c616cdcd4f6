"""The two small networks, and their export to ONNX. Both take uint8 BGR crops, channels last."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from crowdgaze.crops import CROP_SIZE
from crowdgaze.vision import verifier

EMBEDDING = 64
BINS = 24  # of direction, around the circle


class Standardise(nn.Module):
    """Takes out each crop's brightness and most of its contrast, so that dusk looks like day."""

    def forward(self, crops: Tensor) -> Tensor:
        pixels = crops.float().flatten(1)
        pixels = pixels - pixels.mean(1, keepdim=True)
        pixels = pixels / (pixels.abs().mean(1, keepdim=True) + 8)
        return pixels.reshape(-1, *crops.shape[1:]).permute(0, 3, 1, 2)


def _layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _layer(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


def verifier_network() -> nn.Sequential:
    """Gives a head's logit, then its offset in head heights and the log of its size's ratio."""
    return nn.Sequential(
        Standardise(),
        _layer(3, 16, stride=2, kernel=4),
        _layer(16, 16),
        _layer(16, 32, stride=2),
        Residual(32),
        _layer(32, 48, stride=2),
        Residual(48),
        _layer(48, 64, stride=2),
        _dense(64 * verifier.WIDTH // 16 * verifier.HEIGHT // 16, 96),
        nn.ReLU(),
        nn.Linear(96, 4),
    )


def direction_network() -> nn.Sequential:
    """Gives a logit for each of BINS."""
    return nn.Sequential(
        Standardise(),
        _layer(3, 16),
        _layer(16, 32, stride=2),
        Residual(32),
        _layer(32, 64, stride=2),
        Residual(64),
        _layer(64, 96, stride=2),
        Residual(96),
        Residual(96),
        _dense(96 * (CROP_SIZE // 8) ** 2, 128),
        nn.ReLU(),
        _dense(128, EMBEDDING),
        nn.Linear(EMBEDDING, BINS),
    )


class Embedding(nn.Module):
    """The direction network's last hidden layer, and its last map: detail that a user's own SVM can use."""

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.convolutions, self.dense = network[:-4], network[-4:-1]

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        detail = self.convolutions(crops)
        return self.dense(detail), detail.flatten(1)


def export_onnx(network: nn.Module, height: int, width: int, outputs: list[str], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter needs no further package
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, height, width, 3, dtype=torch.uint8),),
            path,
            input_names=["crops"],
            output_names=outputs,
            dynamic_axes={name: {0: "heads"} for name in ("crops", *outputs)},
            opset_version=17,
            dynamo=False,
        )
