import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from crowdgaze.angles import turn
from crowdgaze.direction.decoding import best_angles
from crowdgaze.direction.descriptor import KlDescriptor


def literal_map(templates, crop):
    """Equations 1 and 2, a term at a time."""

    def coefficient(m, n):
        m, n = max(float(m), 1) / 255, max(float(n), 1) / 255
        return 0 if n >= m else m * math.log(m / n)

    rows, columns = crop.shape[:2]
    return [
        max(max(coefficient(template[i, j, k], crop[i, j, k]) for k in range(3)) for template in templates)
        for i in range(rows)
        for j in range(columns)
    ]


@given(arrays(np.float32, (8, 3, 3, 3), elements=st.floats(0, 255, width=32)), arrays(np.uint8, (2, 3, 3, 3)))
def test_the_map_is_the_papers_equations(templates, crops):
    expected = [literal_map(templates, crop) for crop in crops]
    np.testing.assert_allclose(KlDescriptor(templates)(crops), expected, atol=1e-5)


def test_the_map_is_the_papers_equations_at_full_size():
    rng = np.random.default_rng(0)
    templates, crop = rng.uniform(0, 255, (8, 24, 24, 3)), rng.integers(256, size=(24, 24, 3), dtype=np.uint8)
    mirrored = crop[None, :, ::-1]  # not contiguous
    np.testing.assert_allclose(
        KlDescriptor(templates)(mirrored)[0], literal_map(templates, mirrored[0]), atol=1e-5
    )


@given(st.floats(0, 360))
def test_angles_between_classes_are_not_snapped(angle):
    shares = np.exp(-0.5 * (turn(angle, np.arange(8) * 45) / 22) ** 2)
    found, _ = best_angles(np.append(shares / shares.sum(), 0)[None].astype(np.float32))
    assert 0 <= found[0] < 360
    assert abs(turn(found[0], angle)) < 2


def test_left_or_right_is_not_read_as_front():
    angle, mass = best_angles(np.array([[0.06, 0, 0.48, 0, 0, 0, 0.46, 0, 0]], np.float32))
    assert abs(turn(angle[0], 90)) < 20
    assert mass[0] == pytest.approx(0.48, abs=0.05)
