import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdgaze.direction.labels import parse_angle, read_labels
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze_export.data.dataset import check_trainable, load_dataset, looks_mirrored
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.folds import assign_folds, group_lookalikes
from tests.export.drawn_heads import draw_head, write_folders


@pytest.mark.parametrize(
    ("text", "angle"),
    [
        *[
            (text, 45)
            for text in ("045", "45.0", "45°", "45 deg", "Front_Right", "frontright", "045-front-right")
        ],
        *[("360", 0), ("-45", 315), ("22,5", 22.5), (" LEFT ", 270), ("left back", 225)],
        *[(text, None) for text in ("", "up", "400", "inf", "1e999", "90_left", "45%")],
    ],
)
def test_names_for_an_angle(text, angle):
    assert parse_angle(text) == angle


def test_folders_as_people_keep_them(tmp_path, capsys):
    write_folders(
        tmp_path, {"FRONT": 0, "360": 0, "Back_Left": 225, "Background": np.nan, "to sort": 0}, each=2
    )
    head = draw_head(np.random.default_rng(0), 90)
    (tmp_path / "090" / "monday").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "090" / "grey.JPG"), head[..., 1])
    cv2.imwrite(str(tmp_path / "090" / "alpha.png"), np.dstack([head, np.full((24, 24), 255, np.uint8)]))
    cv2.imwrite(str(tmp_path / "090" / "deep.png"), head.astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / "090" / "monday" / "a.bmp"), head)
    for stray in ("notes.txt", "090/Thumbs.db", "090/._a.png", "090/broken.png"):
        (tmp_path / stray).write_text("x")

    examples = load_dataset(tmp_path)
    assert sorted(examples.labels) == [0] * 4 + [2] * 4 + [5] * 2 + [8] * 2
    assert sum((crop == head).all() for crop in examples.crops) == 3
    notes = capsys.readouterr().err.splitlines()
    assert len(notes) == 2 and "to sort" in notes[0] and "broken.png" in notes[1]


@pytest.mark.parametrize(
    "table",
    [
        "file,angle,person\nleft/0.png,270.5,7\nfront/1.png,0,7\n",
        "\ufeffHeads;;\r\n\r\n File ;ANGLE;Person\r\nLEFT\\0.PNG;270,5;07\r\n;;\r\nfront/1.png;360;7,0\r\n",
        'person\tnote\tangle\tfile\rAnn\t"a\tb"\t-89.5\tleft/0.png\r'
        'ann \t\tFront\t"front/1.png"\r\t\t\tfront/2.png',
    ],
)
def test_tables_as_spreadsheets_save_them(dataset, tmp_path, table):
    shutil.copytree(dataset, tmp_path, dirs_exist_ok=True)
    (tmp_path / "labels.csv").write_bytes(table.encode())
    first, second = read_labels(tmp_path / "labels.csv")
    assert (first.file, first.angle) == (tmp_path / "left" / "0.png", 270.5)
    assert (second.file, second.angle) == (tmp_path / "front" / "1.png", 0)
    assert first.person == second.person != ""


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,pose\na.png,0", "columns file and angle"),
        ("file,angle", "is empty"),
        ("file,angle,Angle\na.png,0,90", "two columns named angle"),
        ("file,angle\n\nb.png,0", "line 3: there is no file 'b.png'"),
        ("file,angle\na.png,up", "line 2: 'up' is neither"),
        ("file,angle\na.png,22,5", "line 2: the row has more cells"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, table, cause):
    (tmp_path / "a.png").touch()
    (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(CrowdgazeError, match=cause):
        read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("folders", "each", "cause"),
    [
        ({}, 0, "is empty"),
        ({"front": 0, "back": 180}, 0, "is empty"),
        ({"cats": 0}, 1, "no class folders"),
        ({"front": 0, "rigth": 90}, 5, "did you mean right"),
        ({"front": 0, "background": np.nan}, 5, "only one direction"),
        ({"1": 0, "2": 45, "3": 90}, 5, "not class numbers"),
        ({"front": 0, "back": 180}, 4, r"front \(0\).*too small"),
    ],
)
def test_a_dataset_that_cannot_be_trained_on(tmp_path, folders, each, cause):
    with pytest.raises(CrowdgazeError, match=cause):
        check_trainable(load_dataset(write_folders(tmp_path, folders, each)), tmp_path)


def test_a_folder_with_one_table_stands_for_it(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "Labels.CSV").write_text("file,angle\na.png,90")
    assert [label.angle for label in read_labels(tmp_path)] == [90]


@pytest.mark.parametrize("angle", [0.0, 90.0, 270.0])
def test_pictures_that_are_no_heads_do_not_look_mirrored(angle):
    noise = np.random.default_rng(0).integers(256, size=(60, 24, 24, 3), dtype=np.uint8)
    assert not looks_mirrored(Examples(noise, np.full(60, angle), np.arange(60)), DirectionModel.load())


def test_near_duplicates_are_grouped_and_others_are_not():
    rng = np.random.default_rng(0)
    crops = np.array([cv2.resize(rng.uniform(20, 200, (5, 5, 3)), (24, 24)) for _ in range(100)])
    copies = [
        crops,
        crops * 1.2,
        crops[:, :, ::-1],
        np.roll(crops, 1, axis=2) + rng.normal(0, 3, crops.shape),
    ]
    groups = group_lookalikes(np.concatenate(copies).astype(np.uint8), np.zeros(400, int)).reshape(4, 100)
    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == 100


def test_a_class_that_all_looks_alike_can_still_be_split():
    rng = np.random.default_rng(0)
    crops = (draw_head(rng, 0) * 0.8 + rng.uniform(0, 30, (40, 24, 24, 3))).astype(np.uint8)
    assert np.bincount(group_lookalikes(crops, np.zeros(40, int))).max() <= 16


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=2, max_size=60), st.integers(0, 9))
def test_folds_keep_people_whole_and_every_class_in_training(rows, seed):
    labels, people = np.array(rows).T
    try:
        folds = assign_folds(Examples(np.zeros(len(rows)), labels * 45.0, people), 5, seed)
    except CrowdgazeError:
        assert min(len(set(people[labels == label])) for label in labels) == 1
        return
    assert all(len(set(folds[people == person])) == 1 for person in people)
    assert all(set(labels[folds != fold]) == set(labels) for fold in folds)
