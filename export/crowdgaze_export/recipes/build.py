"""The steps that make the shipped files. One whose result is in the work folder is not run again."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from crowdgaze.crops import CROP_SIZE
from crowdgaze.paper import PAPER_MODEL
from crowdgaze.vision import verifier
from crowdgaze.vision.hog import HogModel
from crowdgaze_export.recipes import networks, photos, sprites
from crowdgaze_export.recipes.crowds import Crowds
from crowdgaze_export.recipes.demo_clip import demo_scene, write_clip
from crowdgaze_export.recipes.detector import train_hog, train_verifier, with_more_heads
from crowdgaze_export.recipes.direction import label_the_rest, train_direction
from crowdgaze_export.recipes.head_samples import RealHeads
from crowdgaze_export.recipes.paper_model import build_paper_model
from crowdgaze_export.recipes.pose_model import build_pose_model

# Steps and learning rate in each round. The first round's networks label more real heads for the second.
VERIFIER_ROUNDS = {1: (3_000, 0.02), 2: (16_000, 0.012)}
DIRECTION_ROUNDS = {1: (2_250, 0.02), 2: (14_000, 0.012)}


@dataclass(frozen=True)
class Build:
    data: Path
    work: Path
    scale: float

    @cached_property
    def backgrounds(self) -> list[np.ndarray]:
        return photos.backgrounds(self.data)

    def people(self, round_: int) -> list[photos.Photo]:
        labelled = photos.pedestrians(self.data, "train") + photos.groups(self.data, "train")
        if round_ == 1:
            return labelled
        finder = verifier.Verifier(self.work / "verifier1.onnx")
        return [with_more_heads(photo, finder) for photo in labelled]

    def backdrops(self, people: list[photos.Photo]) -> list[np.ndarray]:
        return self.backgrounds + [photo.image for photo in people if not photo.view]

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 8)

    def network(self, make: Callable[[], nn.Sequential], name: str, round_: int) -> nn.Sequential:
        """The network as the round before left it."""
        torch.manual_seed(1)
        network = make().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if round_ > 1:
            network.load_state_dict(torch.load(self.work / f"{name}{round_ - 1}.pt"))
        return network.eval()

    def detector_round(self, round_: int) -> None:
        if (self.work / f"verifier{round_}.onnx").exists():
            return
        if not (self.work / "bodies.npy").exists():
            np.save(self.work / "bodies.npy", sprites.body_sprites(self.data, self.scaled(14_000), seed=2))
        crowds = Crowds(np.load(self.work / "bodies.npy"), self.people(round_), self.backgrounds)
        weights = train_hog(crowds, self.scaled(1_200), seed=3)
        np.save(self.work / f"hog{round_}.npy", weights)
        network = self.network(networks.verifier_network, "verifier", round_)
        steps, rate = VERIFIER_ROUNDS[round_]
        train_verifier(network, crowds, HogModel(weights), self.scaled(steps), rate, seed=round_)
        torch.save(network.state_dict(), self.work / f"verifier{round_}.pt")
        path = self.work / f"verifier{round_}.onnx"
        networks.export_onnx(network, verifier.HEIGHT, verifier.WIDTH, ["verdict"], path)

    def direction_round(self, round_: int) -> None:
        if (self.work / f"embedding{round_}.onnx").exists():
            return
        if not (self.work / "heads.npz").exists():
            rendered = sprites.head_sprites(self.data, self.scaled(64_000), seed=1)
            np.savez(self.work / "heads.npz", allow_pickle=False, **rendered)
        network = self.network(networks.direction_network, "direction", round_)
        people = self.people(round_)
        real = RealHeads.of(people)
        if round_ > 1:
            real = replace(real, angles=label_the_rest(network, real))
        steps, rate = DIRECTION_ROUNDS[round_]
        rendered = dict(np.load(self.work / "heads.npz"))
        train_direction(network, rendered, real, self.backdrops(people), self.scaled(steps), rate, round_)
        torch.save(network.state_dict(), self.work / f"direction{round_}.pt")
        path = self.work / f"embedding{round_}.onnx"
        networks.export_onnx(networks.Embedding(network), CROP_SIZE, CROP_SIZE, ["embedding", "detail"], path)

    def ship(self, assets: Path, examples: Path) -> None:
        (assets / "detector").mkdir(parents=True, exist_ok=True)
        shutil.copy(self.work / "hog2.npy", assets / "detector" / "hog.npy")
        shutil.copy(self.work / "verifier2.onnx", assets / "detector" / "verifier.onnx")
        people = self.people(1)
        unseen = photos.pedestrians(self.data, "calibrate") + photos.groups(self.data, "calibrate")
        build_pose_model(
            (self.work / "embedding2.onnx").read_bytes(),
            dict(np.load(self.work / "heads.npz")),
            RealHeads.of(people),
            RealHeads.of(unseen),
            self.backdrops(people),
            assets / "model",
            examples,
            self.scale,
            seed=7,
        )
        build_paper_model(examples, assets / PAPER_MODEL.name)
        write_clip(demo_scene(self.data), assets / "demo.mp4")


def one_thread() -> None:
    """So that the result does not depend on the number of cores."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
