import pytest
from hypothesis import settings

from harness.data import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("needs the open data in $CROWDGAZE_DATA: see docs/data.md")
    return DATA
