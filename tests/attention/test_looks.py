import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from crowdgaze.attention import stream
from crowdgaze.attention.periods import ALL_TIME
from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Target
from tests.attention.crowds import SIGN, history, person, totals

LEFT_HALF = ((0, 0), (0.5, 0), (0.5, 1), (0, 1))


@pytest.mark.parametrize(
    ("script", "looks", "seconds"),
    [
        ("..........", 0, 0),
        (".....L.....", 0, 0),
        (".....LL.....", 0, 0),
        (".....LLL.....", 1, 0.6),
        ("LLLLL", 1, 1.0),
        ("....." + "L." * 30 + ".....", 0, 0),
        (".....LLLLL.LLLLL.....", 1, 2.2),
        (".....LLLLL..LLLLL.....", 1, 2.4),
        (".....LLLLL......LLLLL.....", 2, 2.0),
        (".....??????????.....", 0, 0),
        (".....L????????L.....", 0, 0),
        (".....L     L.....", 0, 0),
        (".....LLLLL!!!!!!LLLLL.....", 1, 3.2),
        (".....LLLLL      LLLLL.....", 1, 3.2),
        (".....LLLLL" + " " * 20 + "LLLLL.....", 2, 2.0),
        (".....LLLLL?????.....", 1, 1.0),
        ("L" * 300, 1, 60),
    ],
)
def test_what_makes_a_look(script, looks, seconds):
    result = totals(person(script))
    assert (result["passers"], result["watchers"], result["looks"]) == (1, min(looks, 1), looks)
    assert result["attention_seconds"] == pytest.approx(seconds)
    assert result["dwell_seconds"] == pytest.approx(len(script) / 5 if looks else 0)


@pytest.mark.parametrize("fps", [3, 5, 10, 30])
def test_figures_do_not_depend_on_the_frame_rate(fps):
    result = totals(person("." * fps + "L" * 2 * fps + "." * fps, fps=fps))
    assert (result["attention_seconds"], result["dwell_seconds"]) == pytest.approx((2, 4), abs=0.01)


@pytest.mark.parametrize("fps", [1, 2, 3])
def test_one_frame_is_never_a_look(fps):
    assert totals(person("...L...", fps=fps))["watchers"] == 0


@pytest.mark.parametrize(
    ("angle", "confidence", "poses", "watchers"),
    [
        (5, 0.7, 3, 1),
        (25, 0.9, 3, 1),
        (25, 0.8, 3, 0),
        (40, 0.98, 3, 1),
        (40, 0.7, 7, 0),
        (40, 0.7, 11, 1),
        (314, 0.98, 50, 0),
        (316, 0.9, 50, 1),
    ],
)
def test_a_doubtful_pose_near_the_edge_of_the_tolerance_must_last(angle, confidence, poses, watchers):
    script = person("....." + "L" * poses + ".....")
    script = dataclasses.replace(
        script, angle=np.where(script.angle, 90, angle), confidence=script.confidence * 0 + confidence
    )
    assert totals(script)["watchers"] == watchers


def test_a_passer_needs_a_second_in_the_zone():
    assert totals(person("LLLL"), person("LLLLL", track=2))["passers"] == 1


def test_only_time_in_the_zone_counts():
    site = replace(SIGN, targets=(Target("sign", LEFT_HALF),))
    result = totals(
        person("L" * 20, x=np.linspace(0, 800, 20)),
        person("." * 10 + "L" * 10, track=2, x=np.linspace(0, 800, 20)),
        person("L" * 20, track=3, x=600),
        site=site,
    )
    assert (
        result.items()
        >= {
            "passers": 2,
            "watchers": 1,
            "attention_seconds": 2,
            "dwell_seconds": 2,
            "conversion": 0.5,
            "looks": 1,
        }.items()
    )


def test_a_mask_drawn_later_applies_to_old_poses():
    site = replace(SIGN, masks=(LEFT_HALF,))
    assert totals(person("L" * 10, x=100), person("." * 10, track=2, x=700), site=site)["passers"] == 1


def test_two_peoples_half_looks_do_not_join():
    assert totals(person("...LL"), person("LL...", track=2, start=1))["watchers"] == 0


stretches = st.lists(st.tuples(st.sampled_from("LLL..?! "), st.integers(1, 14)), min_size=1, max_size=30)
scripts = stretches.map(lambda parts: "L" + "".join(letter * count for letter, count in parts))


@settings(max_examples=40)
@given(st.lists(st.tuples(scripts, st.integers(0, 60)), min_size=1, max_size=4), st.integers(5, 60))
def test_batches_change_nothing_and_attention_stays_within_dwell(crowd, batch):
    people = [person(script, track, start) for track, (script, start) in enumerate(crowd)]
    whole = build_report(history(people), SIGN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "BATCH", batch)
        pieces = build_report(history(people, batch=7), SIGN)
    np.testing.assert_allclose(pieces.total.table, whole.total.table)
    np.testing.assert_allclose(pieces.occupancy.seconds, whole.occupancy.seconds)
    sums = whole.total.sums(0)
    assert sums.watchers <= sums.passers <= len(people)
    assert 0.5 * sums.looks <= sums.attention <= sums.dwell + 1e-9


def test_someone_who_stays_for_hours_is_one_passer_and_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(stream, "BATCH", 1000)
    clerk = person("L" * 5 * 3600 * 2)
    assert max(len(poses) for poses, _, _ in stream.Stream(history([clerk]), ALL_TIME).windows()) < 1200
    assert (
        totals(clerk).items()
        >= {
            "passers": 1,
            "watchers": 1,
            "attention_seconds": 7200,
            "dwell_seconds": 7200,
            "conversion": 1,
            "looks": 1,
        }.items()
    )
