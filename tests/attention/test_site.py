"""The config's targets, doors, staff areas and opening hours."""

import json

import pytest

from crowdgaze.config import parse_config
from crowdgaze.config.opening import DAY_MINUTES, open_minutes
from crowdgaze.config.schema import read_settings
from crowdgaze.config.site import Setup
from crowdgaze.errors import CrowdgazeError

DOOR = "{name: in, line: [[0.4, 0.2], [0.4, 0.9]], inside: [0.9, 0.5]}"


def test_a_set_up_survives_the_trip_through_json():
    config = parse_config(
        f"""
        doors: [{DOOR}]
        staff: [[[0, 0], [1, 0], [1, 1]]]
        opening_hours: {{mon-fri: 09:00-17:30}}
        targets:
          - {{name: window, until: 2026-05-11, door: in}}
          - {{name: window, since: 2026-05-11 14:30:00, facing: left}}
        """.encode()
    )
    assert read_settings(Setup, json.loads(json.dumps(config.as_config()))).as_config() == config.as_config()
    assert set(Setup().as_config()) == {"targets", "view", "masks"}


@pytest.mark.parametrize(
    ("hours", "open_for"),
    [
        ("09:00-17:00", [8] * 7),
        ("{Mon \u2013 Fri: 9am to 5.30 pm, Saturday: [9-12, 13-17], sun: closed}", [8.5] * 5 + [7, 0]),
        ("['sat-mon 10:00-12:00, 13:00-14:00', 'tue, thurs 0-24']", [3, 24, 0, 24, 0, 3, 3]),
        ("{sun: 22:00-02:00, mon: }", [2, 0, 0, 0, 0, 0, 2]),
    ],
)
def test_opening_hours_as_people_write_them(hours, open_for):
    week = open_minutes(parse_config(f"opening_hours: {hours}".encode()).opening_hours)
    assert [sum(week[day * DAY_MINUTES :][:DAY_MINUTES]) / 60 for day in range(7)] == open_for


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("opening_hours: {mon: [9:00, 17:00]}", "such as `mon-fri"),
        ("opening_hours: {lundi: 9-17}", "such as `mon-fri"),
        ("opening_hours: 9-25", "ends at 24:00"),
        ("opening_hours: {mon: closed}", "no time"),
        ("doors: [{line: [[0, 0], [1, 1]]}]", "doors[1].inside is missing"),
        ("doors: [{line: [[0, 0], [0.5, 0.5]], inside: [1, 1]}]", "in line with the door"),
        ("doors: [{line: [[0, 0], [1, 1]], inside: [300, 20]}]", "fractions of the frame"),
        ("doors: [{inside: [0, 1]}]", "doors[1].line"),
        (f"{{doors: [{DOOR}], targets: [{{door: inn}}]}}", "did you mean 'in'"),
        ("targets: [{since: today}]", "must be a date"),
        ("targets: [{since: 2026-05-11, until: 2026-05-11}]", "later than"),
        ("targets: [{name: a, until: 2026-05-12}, {name: a, since: 2026-05-11}]", "at the same time"),
        ("staff: [[[0, 0], [0.5, 0.5], [1, 1]]]", "no area"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(CrowdgazeError) as error:
        parse_config(text.encode())
    assert cause in str(error.value)
