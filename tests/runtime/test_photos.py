import csv
import io
from pathlib import Path

import cv2
import numpy as np
import pytest

import crowdgaze as library
from crowdgaze.angles import turn
from tests.runtime.support import demo_frames, read_poses

FRAME = 45


@pytest.fixture(scope="module")
def image():
    return demo_frames(FRAME + 1)[FRAME]


@pytest.fixture
def photo(image):
    Path("photos").mkdir()
    cv2.imwrite("photos/a.png", image)
    return Path("photos/a.png")


def test_a_photo_gives_the_heads_that_video_does(image):
    heads = library.detect(image)
    tracked = list(library.track(demo_frames(FRAME + 10), fps=10))[FRAME].heads
    assert len(heads) == len(tracked) >= 2
    nearest = np.abs(heads.x[:, None] - tracked.x).argmin(axis=1)
    assert np.hypot(heads.x - tracked.x[nearest], heads.y - tracked.y[nearest]).max() < 8
    # One crop of a small head can be a class away from the angle smoothed along its track.
    apart = np.abs(turn(heads.angle, tracked.angle[nearest]))
    assert np.median(apart) < 15 and apart.max() < 90


def test_a_picture_may_come_in_other_forms(image, photo):
    expected = library.detect(image).x
    for form in (photo, str(photo), image.tolist(), cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)):
        np.testing.assert_array_equal(library.detect(form).x, expected)
    assert len(library.detect(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))) > 0
    assert len(library.detect(image, masks=[[(0, 0), (1, 0), (1, 1), (0, 1)]])) == 0


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 500, 3), (480, 640, 3)])
def test_a_blank_picture_of_any_size_has_no_heads(shape):
    assert len(library.detect(np.full(shape, 128, np.uint8))) == 0


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (None, "not None"),
        ([], "one picture"),
        (np.zeros((2, 48, 64, 3), np.uint8), "one picture"),
        (np.zeros((48, 64, 3)), "to uint8"),
        ([[1, 2], [3]], "one length"),
        ("missing.jpg", "No such file"),
    ],
)
def test_what_is_no_picture_gets_its_cause(wrong, cause):
    with pytest.raises(library.CrowdgazeError, match=cause):
        library.detect(wrong)


def test_the_command_lists_and_draws_heads_and_goes_on_past_a_bad_file(crowdgaze, image, photo):
    Path("photos/0.jpg").touch()
    status, out, errors = crowdgaze("detect", "photos", "--annotate", "marked")
    assert status == 1 and "0.jpg is not a readable picture" in errors
    rows, heads = list(csv.DictReader(io.StringIO(out))), library.detect(image)
    assert [float(row["x"]) for row in rows] == pytest.approx(heads.x.tolist(), abs=0.06)
    corner = round(heads.y[0] + heads.size[0] / 2), round(heads.x[0])
    assert cv2.imread("marked/a.png")[corner].tolist() == [0, 0, 255]
    assert Path("marked/a.png").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("output", "cause"), [("photos/a.png", "overwrite"), ("photos", "overwrite"), ("a.mp4", "out.jpg")]
)
def test_a_wrong_output_is_refused_before_any_work(crowdgaze, photo, output, cause):
    content = photo.read_bytes()
    status, out, errors = crowdgaze("detect", photo, "--annotate", output)
    assert (status, out) == (1, "") and cause in errors and photo.read_bytes() == content


@pytest.mark.parametrize("options", [(), ("--fps", 10)])
def test_run_logs_the_heads_of_a_folders_one_picture(crowdgaze, image, photo, options):
    assert crowdgaze("run", "--source", "photos", *options)[0] == 0
    assert [pose["x"] for pose in read_poses(Path("poses.db"))] == pytest.approx(
        library.detect(image).x.tolist(), abs=0.06
    )


def test_run_on_a_few_separate_photos_points_to_detect(crowdgaze, image, photo):
    cv2.imwrite("photos/b.png", np.zeros_like(image))
    assert "use `crowdgaze detect`" in crowdgaze("run", "--source", "photos", "--fps", 10)[2]
