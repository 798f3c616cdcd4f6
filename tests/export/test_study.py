import json

import numpy as np
import pytest

from crowdgaze_export.data.examples import Examples
from crowdgaze_export.study.cli import main
from crowdgaze_export.study.experiments import cross_validate
from crowdgaze_export.study.measures import fit_describer
from tests.export.drawn_heads import drawn_examples, write_folders


@pytest.mark.slow
def test_the_whole_study(tmp_path, capsys):
    heads = write_folders(tmp_path / "<b>", {"front": 0, "right": 90, "back": 180, "background": np.nan}, 12)
    assert main([str(heads), "-o", str(tmp_path / "study"), "--per-class", "10"]) == 0
    results = json.loads((tmp_path / "study" / "results.json").read_text())
    assert (results["folds"], results["crops_by_class"]) == (10, [10, 10, 10])
    assert [len(results[part]) for part in ("methods", "measures", "sizes")] == [6, 6, 8]
    assert results["methods"]["kl"] == results["measures"]["kl"] == results["sizes"]["20"]
    # Cartoons this plain are within the reach of any method that is built fairly.
    assert min(results["methods"].values()) > 0.85
    page = (tmp_path / "study" / "index.html").read_text()
    assert page.count("data:image/png") == len(list((tmp_path / "study").glob("*.png"))) == 12
    assert "32.25%" in page and "study: &lt;b&gt;" in page
    assert "Kullback-Leibler" in capsys.readouterr().out


def test_a_method_is_never_shown_the_crops_that_it_is_tested_on():
    heads, tested = drawn_examples(each=5), []

    def method(training, crops):
        assert not {crop.tobytes() for crop in crops} & {crop.tobytes() for crop in training.crops}
        tested.append(len(crops))
        return np.zeros(len(crops), int)

    outcome = cross_validate(method, Examples(heads.crops, heads.angles, np.arange(40) % 10), lambda: None)
    assert tested == [4] * 10
    assert outcome.accuracy == 1 / 8


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("kl", 0.8 * np.log(2)),
        ("pseudo_bhattacharyya", np.sqrt(2)),
        ("euclidean", 0.4 * np.sqrt(3)),
        ("mahalanobis", 0.4 * np.sqrt(3) / 0.02),
        ("bhattacharyya", 1 / 4),
        ("probability", 1 / (0.02 * np.sqrt(2 * np.pi))),
    ],
)
def test_each_measure_on_plain_greys(measure, expected):
    greys = np.array([204, 102], np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)
    describe = fit_describer(measure, Examples(greys, np.array([0.0, 180]), np.arange(2)))
    np.testing.assert_allclose(describe(greys[1:]), np.full((1, 4), expected), rtol=1e-4)
