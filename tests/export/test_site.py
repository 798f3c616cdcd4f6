import json
from dataclasses import replace

import numpy as np
import pytest

from crowdgaze.angles import turn
from crowdgaze.config import parse_config
from crowdgaze.direction.bundle import SHIPPED_MODEL
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.adapting import adaptation, footage, tuning
from crowdgaze_export.adapting.adaptation import Verdict, label_walkers
from crowdgaze_export.adapting.command import write_site_model
from crowdgaze_export.adapting.footage import POSE, WIDTH, Footage, read_clip, watch
from crowdgaze_export.adapting.walkers import find_camera, steady_walks
from crowdgaze_export.cli import main
from crowdgaze_export.data.dataset import load_dataset
from crowdgaze_export.data.shipped_examples import load_examples
from crowdgaze_export.training import fit
from tests.export.test_paper_preset import DEMO


def walk_past(height=6.0, tilt=22.0, lens=45.0, people=16, speed=1.3):
    """Straight walks through a pinhole camera, and each pose's true course. Lengths are in metres."""
    rng, tracks, courses = np.random.default_rng(0), [], []
    focal, down = WIDTH / 2 / np.tan(np.radians(lens / 2)), np.radians(tilt)
    for person in range(people):
        seconds, heading = np.arange(0, 6, 0.1), 2 * np.pi * person * 3 / people
        x = rng.uniform(-1.5, 1.5) + speed * np.sin(heading) * (seconds - 3)
        z = rng.uniform(10, 13) - speed * np.cos(heading) * (seconds - 3)
        drop = height - rng.normal(1.6, 0.07)
        depth, below = z * np.cos(down) + drop * np.sin(down), drop * np.cos(down) - z * np.sin(down)
        track = np.zeros(len(seconds), POSE)
        track["track"], track["seconds"] = person + 1, seconds + 6 * person
        track["x"] = WIDTH / 2 + focal * x / depth + rng.normal(0, 0.5, len(x))
        track["y"] = 375 + focal * below / depth + rng.normal(0, 0.5, len(x))
        track["size"] = focal * 0.24 / depth * rng.normal(1, 0.02, len(x))
        courses.append((np.degrees(heading + np.arctan2(x, z))) % 360)
        track["angle"] = courses[-1] + rng.normal(0, 25, len(x))
        tracks.append(track)
    poses = np.concatenate(tracks)
    crops = np.zeros((len(poses), 24, 24, 3), np.uint8)
    return Footage(poses, np.arange(len(poses)), crops, 6.0 * people, 750), np.concatenate(courses)


@pytest.mark.parametrize(("height", "tilt", "lens"), [(6, 22, 45), (1.7, 0, 60), (12, 45, 70), (3, 10, 100)])
def test_courses_allow_for_a_camera_that_nobody_measured(height, tilt, lens):
    seen, courses = walk_past(height, tilt, lens)
    camera = find_camera(seen, None, None)
    errors = abs(turn(steady_walks(seen.poses, camera)[0], courses))
    assert abs(camera.tilt - tilt) < 7
    assert np.isfinite(errors).mean() > 0.6
    assert np.nanmean(errors) < 6


def test_people_who_stand_or_turn_are_no_teachers():
    seen, _ = walk_past(speed=0.1)
    camera = find_camera(seen, 45, 22)
    assert np.isnan(steady_walks(seen.poses, camera)[0]).all()
    there_and_back = walk_past(people=1)[0].poses
    for column in ("x", "y", "size"):
        there_and_back[column][30:] = there_and_back[column][29::-1]
    courses = steady_walks(there_and_back, camera)[0]
    assert np.isnan(courses[28:32]).all() and np.isfinite(courses[[15, 45]]).all()


def test_stretches_follow_time_and_keep_walkers_whole():
    seen, _ = walk_past()
    walkers = label_walkers(seen, find_camera(seen, 45, 22))
    assert set(walkers.stretch) == {0, 1, 2} and (np.diff(walkers.stretch) >= 0).all()
    assert all(len(set(walkers.stretch[walkers.examples.groups == group])) == 1 for group in range(16))


@pytest.fixture
def few_examples(monkeypatch):
    few = load_examples()[700:2500]
    monkeypatch.setattr(adaptation, "load_examples", lambda: few)
    monkeypatch.setattr(adaptation, "UNSEEN_EXAMPLES", 300)
    monkeypatch.setattr(adaptation, "_MOST_SITE_CROPS", 250)
    monkeypatch.setattr(tuning, "_MOST_STEPS", 40)
    monkeypatch.setattr(fit, "_MEASURE_ROWS", 700)
    monkeypatch.setattr(fit, "FOLDS", 2)


def site_with(crop_for_angle):
    seen, courses = walk_past()
    return replace(seen, crops=np.array([crop_for_angle(course) for course in courses]))


@pytest.mark.slow
def test_a_site_that_the_shipped_model_misreads_gets_its_own(few_examples, tmp_path, capsys):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:24, :24] - 11.5

    def stripes(angle):
        shade = np.sin(x / 4 + np.radians(angle)) + np.sin(y / 4 + np.radians(angle))
        return (128 + 50 * shade[..., None] * (1, -1, 0.5) + rng.normal(0, 3, (24, 24, 3))).astype(np.uint8)

    write_site_model(site_with(stripes), parse_config(b"").view, DirectionModel.load(), tmp_path)
    printed = capsys.readouterr().out
    assert "is better" in printed, printed
    site = json.loads((tmp_path / "model.json").read_text())["accuracy"]["site"]
    assert site["adapted_on_site"] < site["shipped_on_site"] / 2
    adapted, unseen = DirectionModel.load(tmp_path), load_examples()[2000:2500]
    assert abs(turn(adapted.decode(adapted.probabilities(unseen.crops))[0], unseen.angles)).mean() < 35


@pytest.mark.slow
def test_a_site_that_it_already_reads_keeps_the_shipped_model(few_examples, tmp_path, capsys):
    shipped, heads = DirectionModel.load(), load_examples().crops[1000:]
    read_as, _ = shipped.decode(shipped.probabilities(heads))
    seen = site_with(lambda angle: heads[abs(turn(read_as, angle)).argmin()])
    write_site_model(seen, parse_config(b"view: {field_of_view: 45, tilt: 22}").view, shipped, tmp_path)
    assert "kept the shipped model" in capsys.readouterr().out
    assert (tmp_path / "pose.onnx").read_bytes() == (SHIPPED_MODEL / "pose.onnx").read_bytes()


def test_a_model_that_forgets_other_heads_is_not_better():
    assert Verdict(40, 30, 20, 22).is_better
    assert not Verdict(40, 30, 20, 24).is_better


@pytest.mark.slow
def test_a_short_clip_says_how_much_is_needed(tmp_path, capsys):
    assert main(["--video", str(DEMO), str(DEMO), "-o", str(tmp_path / "model")]) == 1
    skipped, message = capsys.readouterr().err.splitlines()
    assert "same video" in skipped
    assert "too little footage" in message and "minutes" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_saved_crops_come_back_as_a_dataset_grouped_by_track(tmp_path, capsys):
    command = ["--video", str(DEMO), "--save-crops", str(tmp_path)]
    assert main(command) == 0
    assert "pictures of people's heads" in capsys.readouterr().err
    examples, model = load_dataset(tmp_path), DirectionModel.load()
    tracks = {file.name.split("_")[1] for file in tmp_path.glob("*/*.png")}
    assert not any(file.stat().st_mode & 0o077 for file in tmp_path.glob("*/*.png"))
    assert len(set(examples.groups)) == len(tracks) >= 5
    assert np.median(abs(turn(model.decode(model.probabilities(examples.crops))[0], examples.angles))) < 25
    assert main(command) == 1
    assert "not empty" in capsys.readouterr().err


@pytest.mark.slow
def test_long_footage_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(footage, "MOST_CROPS", 100)
    seen = watch([read_clip(DEMO)], DirectionModel.load())
    assert 30 < len(seen.crops) == len(seen.cropped) <= 100 < len(seen.poses) / 2
    assert 0.35 < np.median(seen.cropped) / len(seen.poses) < 0.65


def test_a_file_that_is_no_video_is_named(tmp_path, capsys):
    (tmp_path / "clip.mp4").write_text("not a video")
    assert main(["--video", str(tmp_path / "clip.mp4"), "-o", str(tmp_path / "model")]) == 1
    assert capsys.readouterr().err.endswith("clip.mp4 is not a video that can be read\n")
