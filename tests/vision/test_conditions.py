"""The shipped detector on rendered scenes, one for each condition that it is meant to cope with."""

import pytest

from crowdgaze_export.render.scenes import Scene
from crowdgaze_export.render.street import Camera
from harness.data import DATA
from harness.scenarios import play, traffic, trials

if not DATA.is_dir():
    pytest.skip(f"needs {DATA}", allow_module_level=True)
pytestmark = pytest.mark.slow
SCENES = trials(DATA)


@pytest.mark.parametrize("condition", SCENES)
def test_people_are_found_and_counted(condition):
    outcome = play(SCENES[condition])
    assert outcome.f1 >= 0.85
    assert abs(outcome.tracks - outcome.people) <= 0.25 * outcome.people
    assert outcome.mean_error < 35


@pytest.mark.parametrize("camera", [Camera(1.6, 3), Camera(7, 22)], ids=["eye level", "from above"])
def test_cars_get_no_track(camera):
    scene = Scene([], 10, camera=camera, wall=18, cars=traffic(3, (10, 14), 10))
    assert play(scene).tracks == 0
