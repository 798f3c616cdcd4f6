"""A network far too large for a Pi, which reads real heads well enough to label them for the small one."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import Dinov2Model

from crowdgaze_export.recipes.fitting import Progress
from crowdgaze_export.recipes.networks import BINS

PRETRAINED = "facebook/dinov2-small"
# Later blocks know more of what a thing is and less of how it is turned.
_BLOCKS, _FROZEN_BLOCKS = 9, 2
_PATCHES, _FEATURES = 6, 32
_RATE, _READOUT_RATE, _SLOWER_EACH_BLOCK = 1e-4, 1e-3, 0.8
# The RGB levels that it was pretrained on.
_MEAN, _SPREAD = torch.tensor([123.7, 116.3, 103.5]), torch.tensor([58.4, 57.1, 57.4])


class Teacher(nn.Module):
    """Takes the same crops as the direction network, and gives the same logits."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Dinov2Model.from_pretrained(PRETRAINED)
        del self.backbone.encoder.layer[_BLOCKS:]
        self.readout = nn.Sequential(
            nn.Linear(self.backbone.config.hidden_size, _FEATURES),
            nn.GELU(),
            nn.Flatten(),
            nn.Linear((_PATCHES**2 + 1) * _FEATURES, BINS),
        )

    def forward(self, crops: Tensor) -> Tensor:
        pixels = ((crops.flip(3) - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        pixels = nn.functional.interpolate(pixels, _PATCHES * self.backbone.config.patch_size, mode="bicubic")
        return self.readout(self.backbone(pixels).last_hidden_state)


def fine_tune(teacher: Teacher, batch_loss: Callable[[], Tensor], steps: int) -> None:
    """Gently, and the early blocks least: what it knows of photographs is why it is here."""
    teacher.backbone.requires_grad_(False)
    blocks = list(teacher.backbone.encoder.layer)[_FROZEN_BLOCKS:]
    groups = [{"params": teacher.readout.parameters(), "lr": _READOUT_RATE}]
    for depth, block in enumerate(reversed(blocks)):
        groups.append(
            {"params": block.requires_grad_().parameters(), "lr": _RATE * _SLOWER_EACH_BLOCK**depth}
        )
    adam = torch.optim.AdamW(groups, fused=True)
    pace = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min((step + 1) / 100, 1 - step / steps))
    progress = Progress(steps)
    for _ in range(steps):
        adam.zero_grad()
        loss = batch_loss()
        loss.backward()
        adam.step()
        pace.step()
        progress.add(loss.item())
