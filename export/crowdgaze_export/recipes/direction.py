"""Trains the network whose embedding the default descriptor uses."""

import torch
from torch import Tensor, nn

from crowdgaze_export.data.examples import Examples
from crowdgaze_export.recipes.fitting import fit, quickly
from crowdgaze_export.recipes.networks import BINS

BATCH = 256
FINE_SPREAD = 11  # degrees of doubt in a render's label, or in the teacher's


def soft_labels(angles: Tensor, spread: float) -> Tensor:
    """Over the bins and the background, which is what NaN stands for."""
    apart = (torch.arange(BINS) * 360 / BINS - angles[:, None] + 180) % 360 - 180
    return torch.cat([(-0.5 * (apart / spread) ** 2).softmax(1).nan_to_num(), angles.isnan()[:, None]], 1)


def train_direction(network: nn.Module, examples: Examples, steps: int, rate: float) -> None:
    all_crops, all_angles = torch.from_numpy(examples.crops), torch.from_numpy(examples.angles).float()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(examples), (BATCH,))
        crops, angles = all_crops[rows], all_angles[rows]
        crops[::2], angles[::2] = crops[::2].flip(2), -angles[::2]
        return nn.functional.cross_entropy(quickly(network, crops), soft_labels(angles, FINE_SPREAD))

    fit(network, batch_loss, steps, rate)
