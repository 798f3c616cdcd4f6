"""Saving what was drawn into a config that a person wrote."""

import copy
import os
import re
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdgaze.config import editing, read_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.preview.drawing import load_drawing, save_drawing

TRIANGLE = [[0, 0], [0.5, 0], [0.5, 0.25]]
WRITTEN = """\
# My shop
source:   "rtsp://camera.invalid/a#b"    # the door
targets:    # in order of rent
    # the big one
    -   name: 'window #1'   # repainted
        facing: left        # towards the bakery
        zone:
            - [0.1, 0.4]    # by the bin
            - [0.9, 0.4]
            - [0.9, 1]

    -   {name: sign, facing: 045}   # temporary
# about the log
log: {path: poses.db}
masks:
- [[0, 0], [0.2, 0],   # the screen
   [0.2, 0.3]]
# the end"""
ANCHORED = """\
masks:
  - &corner [[0, 0], [0.2, 0], [0.2, 0.3]]  # shared
targets:
  - &base {name: a, zone: *corner, tolerance: 30}
  - <<: *base  # like a
    name: b
timezone: UTC
"""
EXAMPLE = (Path(__file__).parents[2] / "firmware_config" / "crowdgaze.yaml").read_text()
ACTIONS = ["add", "drop", "rename", "line", "zone", "mask", "unmask", "tilt"]
CONFIGS = [
    *(
        WRITTEN,
        ANCHORED,
        EXAMPLE,
        "",
        "# nothing yet",
        "targets:\nmasks: # none\nview:\n",
        "---\nfps: 5\n...\n",
    ),
    *(
        '{"timezone": "UTC", "targets": [{"name": "a"}]}  # JSON',
        "  fps: 5\n  targets:\n  -\n  - name: |\n      b\n",
    ),
    "\ufeff" + WRITTEN.replace("\n", "\r\n"),
    WRITTEN.replace("\n", "\r"),
]


def save(file, change):
    before = load_drawing(file)
    after = copy.deepcopy(before)
    change(after)
    return save_drawing(file, after, before)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "config.yaml").write_text(WRITTEN)
    return tmp_path / "config.yaml"


def test_a_change_touches_only_its_own_lines(file):
    def change(drawn):
        drawn["targets"][0]["facing"] = 180
        drawn["targets"][0]["zone"][0] = [0.2, 0.5]

    save(file, change)
    assert file.read_text() == WRITTEN.replace("facing: left", "facing: 180 ").replace(
        "[0.1, 0.4]    #", "[0.2, 0.5]  #"
    )


def test_a_new_target_follows_the_users_indentation(file):
    save(file, lambda drawn: drawn["targets"].append({"name": "no", "zone": TRIANGLE}))
    added = f'    -   name: "no"\n        zone: {TRIANGLE}\n        facing: 0\n        tolerance: 45\n'
    assert file.read_text() == WRITTEN.replace("# about the log", f"{added}# about the log")


def test_a_removed_target_leaves_its_neighbour_alone(file):
    save(file, lambda drawn: drawn["targets"].pop(0))
    assert "    -   {name: sign, facing: 045}   # temporary\n" in file.read_text()
    assert "window" not in file.read_text()


@pytest.mark.parametrize("name", ["poster", "window #1"])
def test_comments_stay_with_their_own_target_through_a_removal_and_a_rename(file, name):
    before = load_drawing(file)
    after = before | {"targets": [before["targets"][1] | {"name": name}]}
    save_drawing(file, after, before, {"targets": [1]})
    key, item, *rest = file.read_text().split("targets:")[1].splitlines()
    assert "in order of rent" in key and name in item and item.endswith("# temporary")
    assert rest[:3] == ["# Comments on what was removed:", "# the big one", "# repainted"]


def test_doors_and_staff_areas_are_saved_and_opening_hours_left_as_typed(file):
    file.write_text("opening_hours: mon-fri 9-17\n")
    door = {"name": "in", "line": TRIANGLE[:2], "inside": [0.2, 0.5], "since": "2026-05-11"}
    save(file, lambda drawn: drawn.update(doors=[door], staff=[TRIANGLE]))
    assert (load_drawing(file)["doors"], load_drawing(file)["staff"]) == ([door], [TRIANGLE])
    assert file.read_text().startswith("opening_hours: mon-fri 9-17\n")


def changes(draw, drawn):
    targets, masks = drawn["targets"], drawn["masks"]
    for action in draw(
        st.lists(
            st.sampled_from(ACTIONS),
            min_size=1,
            max_size=4,
        )
    ):
        target = targets[draw(st.integers(0, 9)) % len(targets)] if targets else {}
        name = draw(
            st.one_of(
                st.sampled_from(["no", "045", "a: b", "x #y", "[", "1e3", "~"]),
                st.text(min_size=1, max_size=6),
            )
        )
        fresh = name.strip() and name.strip() not in [other["name"].strip() for other in targets]
        if action == "add" and fresh:
            targets.insert(draw(st.integers(0, len(targets))), {"name": name, "zone": TRIANGLE})
        elif action == "drop" and targets:
            targets.remove(target)
        elif action == "rename" and fresh:
            target["name"] = name
        elif action == "line":
            target.pop("facing", None)
            target["line"] = TRIANGLE[:2]
        elif action == "zone" and not target.pop("zone", None):
            target["zone"] = TRIANGLE
        elif action == "mask":
            masks.append(TRIANGLE)
        elif action == "unmask" and masks:
            masks.pop(0)
        elif action == "tilt" and not drawn["view"].pop("tilt", None):
            drawn["view"]["tilt"] = 12.5


@pytest.mark.parametrize("text", CONFIGS, ids=range(len(CONFIGS)))
@settings(max_examples=20)
@given(st.data())
@pytest.mark.slow
def test_any_edits_read_back_and_keep_every_comment(text, data):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.yaml")
        file.write_bytes(text.encode())
        for _ in range(2):
            assert save(file, lambda drawn: changes(data.draw, drawn)) == load_drawing(file)
        result = file.read_bytes().decode()
    for kept in re.findall(r"(?m)(?:^|(?<= ))#(?!1)[^\r\n]*|^(?:source|log|timezone):[^\r\n]*", text):
        assert kept in result
    assert result.count("\r\n") == (result.count("\n") if "\r\n" in text else 0)


def test_a_hand_edit_made_meanwhile_is_never_lost(file):
    opened = load_drawing(file)
    file.write_text(WRITTEN + "\nfps: 7\n")
    saved = save_drawing(file, opened | {"masks": []}, opened)
    assert "fps: 7" in file.read_text()
    file.write_text(file.read_text().replace("sign", "poster"))
    with pytest.raises(CrowdgazeError, match="changed since"):
        save_drawing(file, opened, saved)
    assert "poster" in file.read_text()


def test_a_bad_drawing_leaves_the_file_alone(file):
    for change in (lambda drawn: drawn["masks"].append([[0, 0]]), lambda drawn: drawn.update(source="other")):
        with pytest.raises(CrowdgazeError):
            save(file, change)
    assert file.read_text() == WRITTEN


def test_a_link_a_mode_and_an_encoding_are_kept(file):
    file.write_text(WRITTEN, encoding="utf-16")
    file.chmod(0o640)
    (link := file.with_name("link.yaml")).symlink_to(file)
    save(link, lambda drawn: drawn["masks"].clear())
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert "masks: []" in file.read_text(encoding="utf-16")
    assert sorted(os.listdir(file.parent)) == ["config.yaml", "link.yaml"]


def test_it_saves_in_place_where_the_folder_is_closed(file, monkeypatch):
    def closed(**_):
        raise PermissionError

    monkeypatch.setattr(editing.tempfile, "mkstemp", closed)  # a real folder would not stop root
    inode = file.stat().st_ino
    for change in (lambda drawn: drawn["masks"].append(TRIANGLE), lambda drawn: drawn["targets"].clear()):
        assert save(file, change) == load_drawing(file)
    assert file.stat().st_ino == inode


@pytest.mark.parametrize("text", [*CONFIGS, "upload:\n  url: https://old.invalid/  # ours\n"], ids=count())
def test_a_section_is_changed_and_the_rest_is_kept(file, text):
    file.write_bytes(text.encode())
    editing.change_config(file, {"upload": {"url": "https://collector.invalid/"}})
    assert read_config(file).upload.url == "https://collector.invalid/"
    assert all(comment in file.read_text() for comment in re.findall(r"# [^\r\n]*", text))
    before = file.read_bytes()
    with pytest.raises(CrowdgazeError, match="as it was"):
        editing.change_config(file, {"upload": {"urll": 1}})
    assert file.read_bytes() == before
