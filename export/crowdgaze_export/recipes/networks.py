"""The small networks, and their export to ONNX."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from crowdgaze.crops import CROP_SIZE
from crowdgaze.vision import features, framing

STEM = 24
PLANE_STEP = 1 / 64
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


class HeadMap(nn.Module):
    """From `features` to a map with four numbers a cell: a head's logit, its offset and its log size.

    Few, wide layers at low resolution: they get far more from int8 than narrow or depthwise ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self.pixels = nn.Sequential(
            _layer(features.PLANES, STEM, stride=2, kernel=4), _layer(STEM, 48, stride=2)
        )
        self.hog = _layer(features.BINS, 48, kernel=1)
        self.near = _layer(48, 48)
        self.wide = nn.Sequential(_layer(48, 64, stride=2), Residual(64), Residual(64))
        self.wider = nn.Sequential(_layer(64, 48, kernel=1), nn.Upsample(scale_factor=2))
        self.merge = _layer(48, 32)
        self.readout = nn.Conv2d(32, 2 * 2 * 4, 1)
        nn.init.constant_(self.readout.bias[::4], -4)  # type: ignore[index]

    def forward(self, planes: Tensor, cells: Tensor) -> Tensor:
        """Channels last. The planes' levels are taken as `PLANE_STEP`s from 128."""
        near = self.near(self.pixels(planes.permute(0, 3, 1, 2)) + self.hog(cells.permute(0, 3, 1, 2)))
        return self.readout(self.merge(near + self.wider(self.wide(near)))).permute(0, 2, 3, 1)


def framing_network() -> nn.Sequential:
    """From a window to a head's logit, its offset in head heights, and the log of its size's ratio."""
    return nn.Sequential(
        Standardise(),
        _layer(3, 16, stride=2, kernel=4),
        _layer(16, 32, stride=2),
        Residual(32),
        _layer(32, 48, stride=2),
        _dense(48 * framing.WIDTH // 8 * framing.HEIGHT // 8, 96),
        nn.ReLU(),
        nn.Linear(96, 4),
    )


def direction_network() -> nn.Sequential:
    """From uint8 BGR crops, channels last, to a logit for each of BINS, and one for background."""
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
        nn.Linear(EMBEDDING, BINS + 1),
    )


class Embedding(nn.Module):
    """The direction network's last hidden layer, and its last map: detail that a user's own SVM can use."""

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.convolutions, self.dense = network[:-4], network[-4:-1]

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        detail = self.convolutions(crops)
        return self.dense(detail), detail.flatten(1)


def save_onnx(
    network: nn.Module,
    example: tuple[Tensor, ...],
    inputs: list[str],
    outputs: list[str],
    free_axes: dict[str, dict[int, str]],
    path: Path,
) -> None:
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter needs no further package
        torch.onnx.export(
            network.eval(),
            example,
            path,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=17,
            dynamo=False,
        )


def export_embedding(network: nn.Sequential, path: Path) -> None:
    outputs, example = ["embedding", "detail"], torch.zeros(2, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8)
    free = {name: {0: "heads"} for name in ("crops", *outputs)}
    save_onnx(Embedding(network), (example,), ["crops"], outputs, free, path)
