"""Chooses the pipeline, and passes frames through it to the log and the annotated video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.config import Config
from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.polygons import Polygon

PRESETS = ("default", "paper", "paper-sliding")


class HeadFinder(Protocol):
    def process(self, frame: Frame) -> list[Sighting]: ...
    def flush(self) -> list[Sighting]: ...


@dataclass(frozen=True)
class Method:
    name: str  # for the log
    every_frame: bool
    make_pipeline: Callable[[Sequence[Polygon]], HeadFinder]  # takes the masks
    find_in_photo: Callable[[np.ndarray, Sequence[Polygon]], Heads] | None = (
        None  # the paper's needs movement
    )


@dataclass(frozen=True)
class PhotoFinder:
    """Takes a pipeline's place for a recording of one picture, in which nothing can be tracked."""

    find: Callable[[np.ndarray], Heads]

    def process(self, frame: Frame) -> list[Sighting]:
        return [Sighting(frame.index, frame.seconds, self.find(frame.image))]

    def flush(self) -> list[Sighting]:
        return []


def load_method(config: Config, *, preset: str = "default", every_frame: bool = False) -> Method:
    # Imported here, so that commands which only watch the service do not load onnxruntime.
    from crowdgaze.direction.model import DirectionModel

    if preset == "default":
        from crowdgaze.pipeline import Pipeline, find_heads

        model = DirectionModel.load(config.model)
        return Method(
            model.name,
            every_frame,
            partial(Pipeline, model, every_frame=every_frame),
            lambda image, masks: find_heads(image, model, masks),
        )
    from crowdgaze.vision.paper.pipeline import PaperPipeline

    model = DirectionModel.load(config.model or PAPER_MODEL)
    make = partial(PaperPipeline, model, slide=preset == "paper-sliding")
    make(config.masks)  # it refuses some models, and should do so before the log is touched
    return Method(f"{model.name} ({preset})", every_frame, make)


class Analysis:
    """One run's pipeline. `keep` takes each sighting, and returns its heads under the log's track numbers."""

    def __init__(
        self, pipeline: HeadFinder, keep: Callable[[Sighting], Heads], video: AnnotatedVideo | None
    ) -> None:
        self._pipeline = pipeline
        self._keep = keep
        self._video = video
        if video:
            video.drop_held()

    def process(self, frame: Frame) -> None:
        if self._video:
            self._video.hold(frame)
        self._pass_on(self._pipeline.process(frame))

    def flush(self) -> None:
        self._pass_on(self._pipeline.flush())

    def _pass_on(self, sightings: list[Sighting]) -> None:
        for sighting in sightings:
            heads = self._keep(sighting)
            if self._video:
                self._video.write(heads)
