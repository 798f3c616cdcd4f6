"""Shapes that avatars wear and carry."""

import numpy as np
from numpy.typing import ArrayLike

from crowdgaze_export.render.avatar import BONES, Mesh

ROWS, COLUMNS = 14, 37
# Degrees around a shell from its front, to either side.
AROUND = np.linspace(-180, 180, COLUMNS)
_corner = (np.arange(ROWS - 1)[:, None] * COLUMNS + np.arange(COLUMNS - 1)).ravel()
_TRIANGLES = np.concatenate(
    [_corner[:, None] + step for step in ([0, 1, COLUMNS], [1, COLUMNS + 1, COLUMNS])]
)


def shell(
    rng: np.random.Generator,
    bone: str,
    centre: ArrayLike,
    radii: ArrayLike,
    colour: np.ndarray,
    hem: np.ndarray | None = None,
    rough: float = 0.02,
) -> Mesh:
    """An ellipsoid or, with `hem` (a height over the centre for each of AROUND), a dome that hangs to it.

    Hair, hats, hoods, coats and bags are all this one shape.
    """
    size = np.asarray(radii)
    down = np.linspace(0, 1, ROWS)[:, None]
    if hem is None:
        arc = down * np.full(COLUMNS, np.pi)
        height, reach = np.cos(arc), np.sin(arc)
    else:
        end = np.minimum(hem / size[1], 0.99)
        arc = down * np.where(end > 0, np.arccos(end.clip(0)), np.pi / 2 - end)
        below = (arc - np.pi / 2).clip(0)
        height = np.where(below > 0, -below, np.cos(arc))
        reach = np.where(below > 0, 1 - rng.uniform(0.05, 0.3) * np.tanh(below**2 * 2), np.sin(arc))
    turn = np.radians(AROUND)
    unit = np.stack([reach * np.sin(turn), height, reach * np.cos(turn)], axis=-1)
    normals = unit * [1, 0, 1] + (height if hem is None else height.clip(-0.2))[..., None] * [0, 1, 0]
    normals = normals / size
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    bumps = rng.normal(0, rough, (ROWS, COLUMNS, 1))
    strands = 1 + rough * (4 * rng.normal(size=(COLUMNS, 1)) + 4 * rng.normal(size=(ROWS, COLUMNS, 1)))
    count = ROWS * COLUMNS
    return Mesh(
        points=(unit * (1 + bumps) * size + centre).reshape(count, 3),
        normals=normals.reshape(count, 3),
        texels=np.zeros((count, 2)),
        bones=np.full((count, 4), BONES.index(bone)),
        weights=np.full((count, 4), 0.25),
        gain=np.zeros((count, 3)),
        paint=(colour * strands.clip(0.3)).reshape(count, 3),
        triangles=_TRIANGLES,
    )


def hem_line(heights: dict[int, float]) -> np.ndarray:
    """A hem for `shell`, from its heights at a few angles from the front."""
    return np.interp(np.abs(AROUND), list(heights), list(heights.values()))
