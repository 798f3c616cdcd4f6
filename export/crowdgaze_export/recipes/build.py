"""The steps that make the shipped files. One whose result is in the work folder is not run again."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from crowdgaze.crops import CROP_SIZE
from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.vision import verifier
from crowdgaze.vision.hog import HogModel
from crowdgaze_export.recipes import networks, photos, sprites
from crowdgaze_export.recipes.crowds import Crowds
from crowdgaze_export.recipes.demo_clip import demo_scene, write_clip
from crowdgaze_export.recipes.detector import train_hog, train_verifier
from crowdgaze_export.recipes.direction import Lessons, opinion, taught_angles, train_direction, train_teacher
from crowdgaze_export.recipes.head_finding import with_heads_of_boxes, with_other_heads
from crowdgaze_export.recipes.head_samples import RealHeads
from crowdgaze_export.recipes.paper_model import build_paper_model
from crowdgaze_export.recipes.pose_model import build_pose_model
from crowdgaze_export.recipes.teacher import Teacher

# Steps and learning rate in each round. The first round's verifier finds more real heads for the second.
VERIFIER_ROUNDS = {1: (3_000, 0.02), 2: (16_000, 0.012)}
TEACHER_STEPS = 2_250
DIRECTION_STEPS, DIRECTION_RATE = 32_000, 0.012


@dataclass(frozen=True)
class Build:
    data: Path
    work: Path
    scale: float

    @cached_property
    def backgrounds(self) -> list[np.ndarray]:
        return photos.backgrounds(self.data)

    @cached_property
    def people(self) -> list[photos.Photo]:
        return photos.pedestrians(self.data, "train") + photos.groups(self.data, "train")

    @property
    def backdrops(self) -> list[np.ndarray]:
        return self.backgrounds + [photo.image for photo in self.people if not photo.view]

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 8)

    def renders(self, name: str, count: int, seed: int, from_above: bool = False) -> dict[str, np.ndarray]:
        path = self.work / f"{name}.npz"
        if not path.exists():
            rendered = sprites.head_sprites(self.data, self.scaled(count), seed, from_above=from_above)
            np.savez(path, allow_pickle=False, **rendered)
        return dict(np.load(path))

    def usual_renders(self) -> dict[str, np.ndarray]:
        return self.renders("heads", 64_000, seed=1)

    def all_renders(self) -> dict[str, np.ndarray]:
        """No photo is taken from as high as many cameras hang, so renders must make up for them."""
        usual, above = self.usual_renders(), self.renders("above", 20_000, seed=5, from_above=True)
        return {key: np.concatenate([usual[key], above[key]]) for key in usual}

    def lessons(self, rendered: dict[str, np.ndarray], real: RealHeads) -> Lessons:
        return Lessons(np.random.default_rng(1), rendered, real, self.backdrops)

    def detector(self) -> None:
        if not (self.work / "bodies.npy").exists():
            np.save(self.work / "bodies.npy", sprites.body_sprites(self.data, self.scaled(14_000), seed=2))
        for round_ in VERIFIER_ROUNDS:
            if not (self.work / f"verifier{round_}.onnx").exists():
                self._detector_round(round_)

    def _detector_round(self, round_: int) -> None:
        people, network = self.people, _untrained(networks.verifier_network)
        if round_ > 1:
            finder = verifier.Verifier(self.work / "verifier1.onnx")
            people = [with_heads_of_boxes(photo, finder) for photo in people]
            network.load_state_dict(torch.load(self.work / "verifier1.pt"))
        crowds = Crowds(np.load(self.work / "bodies.npy"), people, self.backgrounds)
        weights = train_hog(crowds, self.scaled(1_200), seed=3)
        np.save(self.work / f"hog{round_}.npy", weights)
        steps, rate = VERIFIER_ROUNDS[round_]
        train_verifier(network, crowds, HogModel(weights), self.scaled(steps), rate, seed=round_)
        torch.save(network.state_dict(), self.work / f"verifier{round_}.pt")
        path = self.work / f"verifier{round_}.onnx"
        networks.export_onnx(network, verifier.HEIGHT, verifier.WIDTH, ["verdict"], path)

    def teacher(self) -> None:
        if not (self.work / "teacher.pt").exists():
            torch.manual_seed(1)
            teacher = Teacher()
            lessons = self.lessons(self.usual_renders(), RealHeads.of(self.people))
            train_teacher(teacher, lessons, self.scaled(TEACHER_STEPS))
            torch.save(teacher.state_dict(), self.work / "teacher.pt")

    def taught_heads(self) -> RealHeads:
        """Every real head that the detector can find in the training photos, with the teacher's angle."""
        if not (self.work / "taught.npz").exists():
            hog = HogModel(np.load(self.work / "hog2.npy"))
            finder, teacher = verifier.Verifier(self.work / "verifier2.onnx"), Teacher()
            teacher.load_state_dict(torch.load(self.work / "teacher.pt"))
            people = self.people[:: len(self.people) // self.scaled(4 * len(self.people)) + 1]
            heads = RealHeads.of(
                [with_other_heads(with_heads_of_boxes(p, finder), hog, finder) for p in people]
            )
            heads.angles = taught_angles(opinion(teacher, heads.patches), heads)
            np.savez(self.work / "taught.npz", allow_pickle=False, **vars(heads))
        return RealHeads(**np.load(self.work / "taught.npz"))

    def direction(self) -> None:
        if (self.work / "embedding.onnx").exists():
            return
        network = _untrained(networks.direction_network)
        lessons = self.lessons(self.all_renders(), self.taught_heads())
        train_direction(network, lessons, self.scaled(DIRECTION_STEPS), DIRECTION_RATE)
        torch.save(network.state_dict(), self.work / "direction.pt")
        path = self.work / "embedding.onnx"
        networks.export_onnx(networks.Embedding(network), CROP_SIZE, CROP_SIZE, ["embedding", "detail"], path)

    def ship(self, assets: Path, examples: Path) -> None:
        (assets / "detector").mkdir(parents=True, exist_ok=True)
        shutil.copy(self.work / "hog2.npy", assets / "detector" / "hog.npy")
        shutil.copy(self.work / "verifier2.onnx", assets / "detector" / "verifier.onnx")
        unseen = photos.pedestrians(self.data, "calibrate") + photos.groups(self.data, "calibrate")
        build_pose_model(
            (self.work / "embedding.onnx").read_bytes(),
            self.all_renders(),
            RealHeads.of(self.people),
            RealHeads.of(unseen),
            self.backdrops,
            assets / "model",
            examples,
            self.scale,
            seed=7,
        )
        build_paper_model(examples, assets / PAPER_MODEL.name)
        write_clip(demo_scene(self.data), assets / "demo.mp4")


def _untrained(make: Callable[[], nn.Sequential]) -> nn.Sequential:
    torch.manual_seed(1)
    return make().to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def one_thread() -> None:
    """So that the result does not depend on the number of cores."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
