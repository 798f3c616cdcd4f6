"""Chooses the pipeline, and passes frames through it to the log and the annotated video."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.config import Config
from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze.heads import Frame, Heads, Sighting
from crowdgaze.log.writer import LogWriter
from crowdgaze.polygons import Polygon
from crowdgaze.poses import RunState
from crowdgaze.sources.upright import LazyFrame, is_made
from crowdgaze.vision.aim import PLAINLY_SAME, SETTLING, Aim, likeness_of_sketches, name_view
from crowdgaze.vision.visibility import SAMPLE_SECONDS, Episode, Thumbnail, Visibility

PRESETS = ("default", "paper", "paper-sliding")
SKETCH_EVERY = 120  # thumbnails


class HeadFinder(Protocol):
    def process(self, frame: Frame) -> list[Sighting]: ...
    def flush(self) -> list[Sighting]: ...


@dataclass(frozen=True)
class Method:
    name: str  # for the log
    every_frame: bool
    make_pipeline: Callable[[Sequence[Polygon]], HeadFinder]  # takes the masks
    # None for the paper's method, which needs movement.
    find_in_photo: Callable[[np.ndarray, Sequence[Polygon]], Heads] | None = None


@dataclass(frozen=True)
class PhotoFinder:
    """Takes a pipeline's place for a recording of one picture, in which nothing can be tracked."""

    find: Callable[[np.ndarray], Heads]

    def process(self, frame: Frame) -> list[Sighting]:
        return [Sighting(frame.index, frame.seconds, self.find(frame.image))]

    def flush(self) -> list[Sighting]:
        return []


def load_method(config: Config, *, preset: str = "default", every_frame: bool = False) -> Method:
    # Imported here, to spare the memory of onnxruntime in commands that only watch the service.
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


@dataclass
class _Pending:
    """A frame on its way to the log."""

    index: int
    seconds: float
    logged: bool
    episode: Episode
    heads: Heads | None = None
    actions: list[Callable[[], object]] = field(default_factory=list)  # to run once it is in the log


class Analysis:
    """One view's pipeline, which may fill several runs.

    A frame reaches the log late: after the pipeline's delay, and once it is known whether it was blind. So
    the beginning and the end of a run wait their turn too.
    """

    def __init__(
        self,
        pipeline: HeadFinder,
        method: Method,
        writer: LogWriter,
        video: AnnotatedVideo | None,
        *,
        on_seen: Callable[[Sighting], None] | None = None,
        on_logged: Callable[[Sighting, Heads, str], None] | None = None,
        left: str = "",
    ) -> None:
        """`on_logged` gets the heads that were logged, and why the frame was blind, if it was.

        `left` is the id of a view that the camera has just moved from, so this one cannot be it.
        """
        self.view = ""
        self._pipeline, self._method, self._writer, self._video = pipeline, method, writer, video
        self._on_seen, self._on_logged, self._left = on_seen, on_logged, left
        self._track_base = writer.last_track
        self._visibility, self._aim = Visibility(), Aim()
        self._sampled, self._people = -math.inf, False
        self._in_pipeline: deque[_Pending] = deque()
        self._pending: deque[_Pending] = deque()
        self._seconds = 0.0  # of the last frame logged
        if video:
            video.drop_held()

    @property
    def blind(self) -> str:
        return self._visibility.blind

    @property
    def is_starting(self) -> bool:
        return self._visibility.is_starting

    @property
    def has_moved(self) -> bool:
        """If so, the camera shows another view, which needs another Analysis."""
        return self._aim.has_moved

    def is_elsewhere(self, frame: Frame) -> bool:
        return self._aim.seen > 0 and self._aim.is_elsewhere(Thumbnail(frame.image))

    def view_left(self) -> str:
        """This view, if the camera has plainly left it."""
        return self.view if self.has_moved else ""

    def begin_run(self, source: str, shape: tuple[int, ...], start_ms: int, **details: Any) -> None:
        """`details` are as for `LogWriter.begin_run`."""
        details |= {"model": self._method.name, "every_frame": self._method.every_frame}
        begin = partial(self._writer.begin_run, source, (shape[1], shape[0]), start_ms, **details)
        self.then(lambda: begin(view=self.view, track_base=self._track_base))

    def end_run(self, state: RunState = RunState.FINISHED, seconds: float | None = None) -> None:
        if not self.view:
            self._name_view()
        self.then(partial(self._writer.end_run, state, seconds))

    def then(self, action: Callable[[], object]) -> None:
        """Runs `action` once the frames so far are in the log."""
        if self._pending:
            self._pending[-1].actions.append(action)
        else:
            action()

    def process(self, frame: Frame, shift: float = 0, *, logged: bool = True) -> None:
        """The frame's time plus `shift` must never go back. A frame that is not `logged` only warms up."""
        if logged and self._video:
            self._video.hold(frame)
        picture = frame.picture if isinstance(frame, LazyFrame) else frame.image
        seconds, was_blind = frame.seconds + shift, self.blind
        sightings = self._pipeline.process(LazyFrame(picture, frame.index, seconds) if shift else frame)
        # Converting a frame is costly, so the check waits a while for one that the pipeline has converted.
        if seconds - self._sampled >= SAMPLE_SECONDS * (0.9 if is_made(picture) else 3):
            self._sampled = seconds
            self._inspect(Thumbnail(frame.image), seconds)
        pending = _Pending(frame.index, frame.seconds, logged, self._visibility.episode)
        self._in_pipeline.append(pending)
        self._pending.append(pending)
        if was_blind not in ("", "frozen") and not self.blind:  # the background has learned the dark
            sightings += self._pipeline.flush()
        self._pass_on(sightings)

    def mark_gap(self, after: float) -> None:
        """Time is missing, from that many seconds after the last frame until the next."""
        self.then(lambda: self._writer.pause(self._seconds + after))

    def pause(self) -> None:
        """Watching stops with the last frame, and every track ends."""
        self._visibility.settle()
        self._pass_on(self._pipeline.flush())
        self._writer.pause()

    def finish(self) -> None:
        self.pause()
        if not self.has_moved:
            self._name_view()

    def _inspect(self, thumbnail: Thumbnail, seconds: float) -> None:
        self._visibility.see(thumbnail, seconds, self._people)
        if self._visibility.episode.reason in ("", "frozen"):
            self._aim.see(thumbnail)
            if self._aim.seen % SKETCH_EVERY == SETTLING:
                self._name_view()

    def _name_view(self) -> None:
        """Gives the view its id. Also stores a sketch whenever the view looks new, as at nightfall."""
        if not self._aim.seen:
            return
        sketch, known = self._aim.sketch(), [each for each in self._writer.views if each[0] != self._left]
        self.view = self.view or name_view(sketch, known)
        if all(
            likeness_of_sketches(sketch, each) < PLAINLY_SAME for view, each in known if view == self.view
        ):
            self._writer.add_sketch(self.view, sketch)
        self._writer.set_view(self.view)

    def _pass_on(self, sightings: list[Sighting]) -> None:
        for sighting in sightings:
            pending, self._people = self._in_pipeline.popleft(), len(sighting.heads) > 0
            pending.heads = sighting.heads
            if pending.logged and (self._video or self._on_seen):
                heads = replace(sighting.heads, track=sighting.heads.track + self._track_base)
                if self._video:
                    self._video.write(heads)
                if self._on_seen:
                    self._on_seen(Sighting(pending.index, pending.seconds, heads))
        while self._pending:
            pending = self._pending[0]
            if pending.heads is None or (blind := pending.episode.verdict) is None:
                return
            self._pending.popleft()
            if pending.logged:
                self._seconds = pending.seconds
                sighting = Sighting(pending.index, pending.seconds, pending.heads)
                logged = self._writer.add(sighting, blind)
                if self._on_logged:
                    self._on_logged(sighting, logged, blind)
            for action in pending.actions:
                action()
