"""Checks on what the camera sees, and on whether this device can keep up with it."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import cv2
import numpy as np

import crowdgaze
from crowdgaze.addresses import PI_CAMERA, is_url
from crowdgaze.attention.trust import SLOWEST_RATE, SMALLEST_HEAD
from crowdgaze.config import Config
from crowdgaze.config.camera import attached_profile
from crowdgaze.direction.model import DirectionModel
from crowdgaze.doctor import Finding, fault, note, ok
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.log.reader import LogReader
from crowdgaze.pipeline import Pipeline
from crowdgaze.service.control import fetch_health
from crowdgaze.service.live_view import live_view
from crowdgaze.service.picture_checks import SAMPLE_SECONDS, Blindness, Orientation, turn_advice
from crowdgaze.sources import make_recording

CROWD_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"
ENOUGH_HEADS = 10
RECENT_POSES = 2000
SPEED_SECONDS = 4
STILLS = 20
LENS_TOLERANCE = 10  # degrees


@dataclass
class Sample:
    """What the camera showed in a few seconds."""

    problem: str = ""
    image: np.ndarray | None = None
    head_sizes: list[float] = field(default_factory=list)
    fps: float = 0  # of the frames that were analysed
    stills: list[np.ndarray] = field(default_factory=list)  # spread over the time
    blind: tuple[str, str] | None = None  # why, and the fix


def sample_camera(config: Config, seconds: float, *, service: bool) -> Sample:
    sample, began, blindness = Sample(), 0.0, Blindness(config.log.path if service else None)
    try:
        with live_view(config, service=service) as view:
            for taken, (frame, heads) in enumerate(view):
                began = began or time.monotonic()
                sample.image = frame.image
                if time.monotonic() - began >= len(sample.stills) * max(SAMPLE_SECONDS, seconds / STILLS):
                    sample.stills.append(frame.image)
                blindness.see(frame, heads)
                sample.head_sizes.extend(heads.size)
                if taken and time.monotonic() - began >= seconds:
                    sample.fps = taken / (time.monotonic() - began)
                    break
        # A service hands over only some of its frames.
        sample.fps = ((service and fetch_health(config.log.path)) or {}).get("fps", sample.fps)
    except CrowdgazeError as error:
        sample.problem = str(error)
    sample.blind = blindness.advice(last=True)
    return sample


def check_camera(config: Config, sample: Sample) -> Iterator[Finding]:
    source = config.sources[0] if config.sources else PI_CAMERA
    if sample.problem or sample.image is None:
        yield fault(sample.problem, _camera_fix(source))
        return
    height, width = sample.image.shape[:2]
    summary = f"{width}x{height}, {sample.fps:.1f} frames a second analysed"
    if sample.fps < SLOWEST_RATE:
        yield note(f"{summary}: too few for short looks", "raise the camera's frame rate, or lower its size")
    else:
        yield ok(summary)
    profile = config.camera.profile or attached_profile() if source.lower() == PI_CAMERA else None
    configured = config.view.field_of_view
    if profile and profile.field_of_view and abs(profile.field_of_view - configured) > LENS_TOLERANCE:
        yield note(
            f"this lens sees {profile.field_of_view:g}° across, but the config says {configured:g}°",
            f"set `view: {{field_of_view: {profile.field_of_view:g}}}` in the config",
        )


def check_picture(config: Config, model: DirectionModel, sample: Sample) -> Iterator[Finding]:
    """Says nothing if too few people moved to tell which way is up."""
    if sample.blind:
        yield fault(*sample.blind)
        return
    orientation = Orientation(model)
    for image in sample.stills:
        orientation.add(image)
        if orientation.turn is not None:
            yield fault(*turn_advice(orientation.turn, config.rotate)) if orientation.turn else ok("upright")
            return


def _camera_fix(source: str) -> str:
    if source.lower() == PI_CAMERA:
        return "`rpicam-hello --list-cameras` must list it; for other cameras, set `source` in the config"
    if is_url(source):
        return "check the address, the password and the network; a player such as VLC should open it too"
    return "check `source` in the config; USB cameras are listed in /dev/v4l/by-id"


def check_head_sizes(config: Config, sample: Sample, *, service: bool) -> Iterator[Finding]:
    sizes, where = sample.head_sizes, "in view"
    if len(sizes) < ENOUGH_HEADS and service:
        sizes, where = _logged_sizes(config.log.path), "lately logged"
    if len(sizes) < ENOUGH_HEADS:
        yield note(
            "no heads were seen, so their size is unknown",
            "walk through the view during `crowdgaze doctor --seconds 20`; heads must be 10 px or more",
        )
        return
    small, third, middle, large = np.percentile(sizes, [10, 33, 50, 90])
    summary = f"heads {where} are about {middle:.0f} px (most from {small:.0f} to {large:.0f})"
    if third < SMALLEST_HEAD:
        yield note(
            f"{summary}: under {SMALLEST_HEAD} px people are counted, but their looks are unsure",
            f"move closer, or make the picture {SMALLEST_HEAD / third:.1f} times as wide (camera.width)",
        )
    else:
        yield ok(summary)


def _logged_sizes(path: Path) -> list[float]:
    with suppress(CrowdgazeError), LogReader(path) as log:
        batches = log.poses(after_seq=max(log.last_seq() - RECENT_POSES, 0))
        return [size for poses in batches for size in poses.size]
    return []


def check_speed(model: DirectionModel, sample: Sample) -> Iterator[Finding]:
    """Times a crowd, since the camera may be looking at an empty room."""
    pipeline, spent, size = (
        Pipeline(model, every_frame=False),
        0.0,
        sample.image.shape[1::-1] if sample.image is not None else None,
    )
    with closing(make_recording(CROWD_CLIP, Config())) as clip:
        clip.open()
        for index in count():
            image = clip.read()
            if image is None or spent > SPEED_SECONDS:
                break
            size = size or image.shape[1::-1]
            frame = Frame(cv2.resize(image, size), index, clip.seconds)
            before = time.process_time()
            pipeline.process(frame)
            spent += time.process_time() - before
    fps = index / spent
    summary = f"{fps:.1f} frames a second on one core, with a crowd at {'x'.join(map(str, size or ()))}"
    if fps < SLOWEST_RATE:
        yield fault(f"{summary}: too slow for short looks", "lower camera.width or the stream's size")
    else:
        yield ok(summary)
