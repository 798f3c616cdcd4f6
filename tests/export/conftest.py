import pytest

from crowdgaze.angles import CLASS_NAMES
from crowdgaze_export.training.fit import train
from crowdgaze_export.training.saving import save_model
from tests.export.drawn_heads import drawn_examples, write_folders


@pytest.fixture(scope="session")
def trained():
    return train(drawn_examples(), None)


@pytest.fixture
def model_folder(trained, tmp_path):
    save_model(trained, drawn_examples(each=2), tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_folders(
        tmp_path_factory.mktemp("heads"), {name: 45 * n for n, name in enumerate(CLASS_NAMES)}
    )
