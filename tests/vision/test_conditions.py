"""The shipped detector on rendered scenes, one for each condition that it is meant to cope with."""

import pytest

from benchmarks.scenarios import DATA, play, trials

if not DATA.is_dir():
    pytest.skip(f"needs {DATA}", allow_module_level=True)
SCENES = trials(DATA)


@pytest.mark.parametrize("condition", SCENES)
def test_people_are_found_and_counted(condition):
    outcome = play(SCENES[condition])
    assert outcome.f1 >= 0.85
    assert abs(outcome.tracks - outcome.people) <= 0.25 * outcome.people
    assert outcome.mean_error < 35
