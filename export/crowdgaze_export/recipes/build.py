"""The steps that make the shipped direction models. Finished ones are kept in the work folder."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch

from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.vision.detector import Detector
from crowdgaze_export.recipes import networks, photos, sprites
from crowdgaze_export.recipes.demo_clip import demo_scene, write_clip
from crowdgaze_export.recipes.direction import Lessons, opinion, taught_angles, train_direction, train_teacher
from crowdgaze_export.recipes.fitting import scaled, untrained
from crowdgaze_export.recipes.head_finding import with_found_heads
from crowdgaze_export.recipes.head_samples import RealHeads
from crowdgaze_export.recipes.paper_model import build_paper_model
from crowdgaze_export.recipes.pose_model import build_pose_model
from crowdgaze_export.recipes.teacher import Teacher

TEACHER_STEPS = 2_250
DIRECTION_STEPS, DIRECTION_RATE = 32_000, 0.012


@dataclass(frozen=True)
class Build:
    data: Path
    work: Path
    scale: float
    detector: Path  # the folder of the one that finds more heads to learn from

    @cached_property
    def backgrounds(self) -> list[np.ndarray]:
        return photos.backgrounds(self.data)

    @cached_property
    def people(self) -> list[photos.Photo]:
        return photos.pedestrians(self.data, "train") + photos.groups(self.data, "train")

    @property
    def backdrops(self) -> list[np.ndarray]:
        return self.backgrounds + [photo.image for photo in self.people if not photo.view]

    def renders(self, name: str, count: int, seed: int, from_above: bool = False) -> dict[str, np.ndarray]:
        path = self.work / f"{name}.npz"
        if not path.exists():
            rendered = sprites.head_sprites(self.data, scaled(count, self.scale), seed, from_above=from_above)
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

    def teacher(self) -> None:
        if not (self.work / "teacher.pt").exists():
            torch.manual_seed(1)
            teacher = Teacher()
            lessons = self.lessons(self.usual_renders(), RealHeads.of(self.people))
            train_teacher(teacher, lessons, scaled(TEACHER_STEPS, self.scale))
            torch.save(teacher.state_dict(), self.work / "teacher.pt")

    def taught_heads(self) -> RealHeads:
        """Every real head that the detector can find in the training photos, with the teacher's angle."""
        if not (self.work / "taught.npz").exists():
            finder, teacher = Detector(self.detector), Teacher()
            teacher.load_state_dict(torch.load(self.work / "teacher.pt"))
            people = self.people[:: len(self.people) // scaled(4 * len(self.people), self.scale) + 1]
            heads = RealHeads.of([with_found_heads(photo, finder) for photo in people])
            heads.angles = taught_angles(opinion(teacher, heads.patches), heads)
            np.savez(self.work / "taught.npz", allow_pickle=False, **vars(heads))
        return RealHeads(**np.load(self.work / "taught.npz"))

    def direction(self) -> None:
        if (self.work / "embedding.onnx").exists():
            return
        network = untrained(networks.direction_network)
        lessons = self.lessons(self.all_renders(), self.taught_heads())
        train_direction(network, lessons, scaled(DIRECTION_STEPS, self.scale), DIRECTION_RATE)
        torch.save(network.state_dict(), self.work / "direction.pt")
        networks.export_embedding(network, self.work / "embedding.onnx")

    def ship(self, assets: Path, examples: Path) -> None:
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
        shutil.copy(self.work / "embedding.onnx", examples.parent)
        build_paper_model(examples, assets / PAPER_MODEL.name)
        write_clip(demo_scene(self.data), assets / "demo.mp4")


def one_thread() -> None:
    """So that the result does not depend on the number of cores."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
