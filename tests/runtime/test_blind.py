"""A camera that cannot see, or has moved, beside scenes that are only hard."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from crowdgaze.log.reader import LogReader
from crowdgaze.vision.aim import Aim, name_view
from crowdgaze.vision.visibility import Thumbnail, Visibility
from tests.runtime.support import demo_frames, ffmpeg, read_poses, read_spans

RANDOM = np.random.default_rng(0)
GRAIN = RANDOM.normal(0, 1, (400, 400, 1))


@cache
def street():
    """Two frames a second."""
    return [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in demo_frames(150)[::5]]


def noisy(image, level=2):
    top, left = RANDOM.integers(0, 80, 2)
    return (image + level * GRAIN[top : top + 240, left : left + 320]).clip(0, 255).astype(np.uint8)


def with_clock(image):
    return cv2.putText(image, "2026-05-01 14:30", (5, 15), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))


def crowded(image):
    image = image.copy()
    for x, y in RANDOM.integers((0, 40), (320, 240), (130, 2)).tolist():
        cv2.ellipse(image, (x, y), (11, 27), 0, 0, 360, RANDOM.integers(0, 255, 3).tolist(), -1)
    return image


def moved(image, shift=(0, 0), zoom=1.0, turn=0):
    matrix = cv2.getRotationMatrix2D((160, 120), turn, zoom) + np.outer(shift, (0, 0, 1))
    return cv2.warpAffine(image, matrix, (320, 240), borderMode=cv2.BORDER_REFLECT)


# What becomes of the picture after five seconds, and what that should be taken for.
CHANGES = {
    "a dark street": (lambda image: noisy(0.15 * image), ""),
    "half the lights off": (lambda image: noisy(image * np.repeat([0.25, 1.1], 160)[:, None]), ""),
    "a packed crowd": (crowded, ""),
    "an empty scene": (lambda _: noisy(street()[0]), ""),
    "a shake": (lambda image: moved(image, RANDOM.uniform(-1.5, 1.5, 2)), ""),
    "night": (lambda image: noisy(0.03 * image), "dark"),
    "a cap, with a clock drawn on": (lambda image: with_clock(noisy(0 * image + 16, 4)), "dark"),
    "a cloth, with the gain up": (lambda image: noisy(0 * image + 70, 12), "covered"),
    "paint": (lambda image: noisy(cv2.GaussianBlur(image, (0, 0), 15), 1), "covered"),
    "the sun": (lambda image: noisy(4.0 * image + 100), "dazzled"),
    "a freeze": (lambda _: street()[9], "frozen"),
    "a knock": (lambda image: moved(image, (10, 4)), "moved"),
    "a pan": (lambda image: moved(image, (70, 0)), "moved"),
    "a zoom": (lambda image: moved(image, zoom=1.2), "moved"),
    "a twist": (lambda image: moved(image, turn=6), "moved"),
    "a fall": (lambda image: image[::-1].copy(), "moved"),
}


def watched(images):
    """Each picture's verdict, and the aim at the end."""
    visibility, aim, episodes = Visibility(), Aim(), []
    for number, image in enumerate(images):
        visibility.see(thumbnail := Thumbnail(image), number / 2)
        episodes.append(visibility.episode)
        if not thumbnail.obscured() and not aim.has_moved:
            aim.see(thumbnail)
    visibility.settle()
    return [episode.verdict for episode in episodes], aim


@pytest.mark.parametrize("name", CHANGES)
def test_what_blinds_or_moves_a_camera_is_noticed_and_nothing_else(name):
    change, expected = CHANGES[name]
    verdicts, aim = watched([*map(noisy, street()[:10]), *map(change, street()[10:])])
    assert aim.has_moved == (expected == "moved")
    assert set(verdicts[:10]) == {""} and set(verdicts[13:]) == {expected.replace("moved", "")}


def test_a_moment_of_darkness_is_no_alarm():
    assert set(watched([image * (not 8 <= n < 12) for n, image in enumerate(street())])[0]) == {""}


def test_a_view_is_known_again_by_night_but_not_after_a_knock():
    known = [("street", watched(street()[:6])[1].sketch())]
    for name, same in (
        ("a dark street", True),
        ("half the lights off", True),
        ("a knock", False),
        ("a zoom", False),
    ):
        sketch = watched(map(CHANGES[name][0], street()[-6:]))[1].sketch()
        assert (name_view(sketch, known) == "street") == same, name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "blind"),
    [
        ("drawbox=c=black:t=fill:enable=between(t\\,6\\,14)", "dark"),
        ("loop=loop=80:size=1:start=60,setpts=N/10/TB", "frozen"),
    ],
)
def test_a_file_s_blind_time_is_marked_and_holds_nobody(crowdgaze, filters, blind):
    status, _, errors = crowdgaze("run", "--source", ffmpeg(f"-t 20 -vf {filters} X264 a.mp4"))
    assert status == 0 and "count as missing" in errors
    spans = read_spans(Path("poses.db"))
    assert [(span.blind, span.poses > 0) for span in spans] == [("", True), (blind, False), ("", True)]
    assert spans[1].length_ms == pytest.approx(8000, abs=1700) and sum(s.length_ms for s in spans) == 20_000


@pytest.mark.slow
def test_a_knock_in_a_file_begins_a_run_and_redo_replaces_both(crowdgaze):
    ffmpeg("-t 14 -vf crop=580:440:gte(t\\,7)*40:0 X264 a.mp4")
    assert "has moved" in crowdgaze("run", "--source", "a.mp4")[2]
    count = len(read_poses(Path("poses.db")))
    assert "Skipped" in crowdgaze("run", "--source", "a.mp4")[2]
    crowdgaze("run", "--source", "a.mp4", "--redo")
    with LogReader(Path("poses.db")) as log:
        views = [run.view for run in log.runs()]
        assert views[:2] == views[2:] and len(set(views)) == 2 and log.count() == count
        assert [span.length_ms for span in log.spans()] == pytest.approx([8500, 5500], abs=1500)
