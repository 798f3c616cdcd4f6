import numpy as np
import pytest

from crowdgaze.direction import bundle
from crowdgaze.inference import BATCH, Network

NETWORK = Network(bundle.SHIPPED_MODEL / bundle.EMBEDDING)


@pytest.mark.parametrize("count", [BATCH, BATCH + 1, 3 * BATCH + 5])
def test_each_row_gets_its_own_answer_however_many_there_are(count):
    mirrored = np.random.default_rng(count).integers(256, size=(count, 24, 24, 3), dtype=np.uint8)[:, :, ::-1]
    singly = [NETWORK(crop[None]) for crop in mirrored]
    for together, alone in zip(NETWORK(mirrored), zip(*singly, strict=True), strict=True):
        assert together == pytest.approx(np.vstack(alone), abs=1e-3)
