"""Chooses the pipeline, and passes frames through it to the log and the annotated video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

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


def load_method(config: Config, *, preset: str = "default", every_frame: bool = False) -> Method:
    # Imported here, so that commands which only watch the service do not load onnxruntime.
    from crowdgaze.direction.model import DirectionModel

    if preset == "default":
        from crowdgaze.pipeline import Pipeline

        model = DirectionModel.load(config.model)
        return Method(model.name, every_frame, lambda masks: Pipeline(model, masks))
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
