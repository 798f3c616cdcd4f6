"""Makes a dressed avatar's head more like a real one, and less like the other avatars'."""

from dataclasses import replace

import numpy as np

from crowdgaze_export.render.avatar import Mesh
from crowdgaze_export.render.shadows import openness
from crowdgaze_export.render.wardrobe import Figure, pattern


def _near(offsets: np.ndarray, centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    """A soft patch on both sides of the face. Places are in metres from between the eyes."""
    folded = np.column_stack([abs(offsets[:, 0]), offsets[:, 1:]])
    return np.exp(-(((folded - centre) / radii) ** 2).sum(axis=1))


def _reshape(rng: np.random.Generator, offsets: np.ndarray) -> np.ndarray:
    """How far each vertex moves. The head's angle must not hang on where one face has its ears."""
    moves, outwards = np.zeros_like(offsets), np.sign(offsets[:, 0])
    for centre, radii, usual, spread in (
        ((0, -0.03, 0.045), (0.018, 0.022, 0.025), (0, 0, 0.003), (0.002, 0.003, 0.005)),  # nose
        ((0, -0.105, 0.02), (0.045, 0.03, 0.05), (0, 0, -0.002), (0.003, 0.007, 0.008)),  # chin
        ((0.03, 0, 0.012), (0.022, 0.014, 0.03), (0, 0, -0.002), (0, 0, 0.003)),  # eye sockets
        ((0, 0.07, 0.02), (0.07, 0.04, 0.05), (0, 0, 0), (0, 0.004, 0.007)),  # forehead
        ((0.08, -0.015, -0.075), (0.03, 0.045, 0.04), (0.002, 0, -0.003), (0.004, 0.004, 0.008)),  # ears
        ((0.055, -0.08, -0.03), (0.035, 0.04, 0.05), (0, 0, 0), (0.006, 0.004, 0)),  # jaw
        ((0, 0.03, -0.17), (0.09, 0.08, 0.06), (0, 0, 0), (0, 0.006, 0.012)),  # back of the skull
        ((0.05, -0.14, -0.08), (0.04, 0.04, 0.08), (0, 0, 0), (0.006, 0, 0.008)),  # neck
    ):
        moves += _near(offsets, centre, radii)[:, None] * rng.normal(usual, spread)
    moves[:, 0] *= outwards * np.minimum(abs(offsets[:, 0]) / 0.015, 1)
    return moves


def _weather(rng: np.random.Generator, mesh: Mesh, offsets: np.ndarray) -> np.ndarray:
    """A gain for each vertex: the avatars' skin is evener than anyone's, and their hair smoother."""
    skin = mesh.gain.mean(axis=1) > 2 * mesh.paint.mean(axis=1)
    shade = 1 + rng.uniform(0, 0.35) * pattern(rng, 1.5 * offsets)
    shade *= 1 - rng.uniform(0, 0.45) * _near(offsets, (0.032, 0, 0.01), (0.026, 0.018, 0.04))  # eyes
    shade *= 1 - rng.uniform(-0.1, 0.35) * _near(offsets, (0.085, -0.015, -0.075), (0.02, 0.03, 0.025))
    if rng.random() < 0.3:  # stubble
        shade *= 1 - rng.uniform(0, 0.35) * _near(offsets, (0.02, -0.095, 0), (0.06, 0.04, 0.06))
    locks = 1 + rng.uniform(0, 0.85) * pattern(rng, 2.5 * offsets)
    return np.where(skin, shade, locks).clip(0.2)


def _fuller_hair(rng: np.random.Generator, mesh: Mesh, offsets: np.ndarray) -> np.ndarray:
    """How far each vertex moves. Real hair may stand so far out that it fills the whole crop."""
    from_skull = offsets - (0, 0, -0.07)
    is_hair = (mesh.gain.mean(axis=1) < 0.5) & (mesh.weight_of("Head") > 0.5)
    fullness = is_hair * np.clip((0.02 - offsets[:, 2]) / 0.05, 0, 1)
    return fullness[:, None] * from_skull * rng.uniform(0, [0.35, 0.15, 0.25]) * (rng.random() < 0.35)


def make_lifelike(figure: Figure, rng: np.random.Generator) -> Figure:
    mesh = replace(figure.mesh)
    offsets = mesh.points - figure.avatar.eyes.astype(np.float32)
    mesh.points = (mesh.points + _reshape(rng, offsets) + _fuller_hair(rng, mesh, offsets)).astype(np.float32)
    gain = (_weather(rng, mesh, offsets) * openness(mesh, rng) ** rng.uniform(0.2, 1) * 1.1)[:, None]
    # Real hair is never as black as paint, nor real skin as vivid as the avatars'.
    pallor = rng.uniform(-0.03, 0.2) * np.array([1, 0.3, -0.4])
    sheen = rng.uniform(0, 0.1) * (mesh.gain.mean(axis=1, keepdims=True) < 0.5)
    mesh.gain = (mesh.gain * gain * (1 + pallor)).astype(np.float32)
    mesh.paint = ((mesh.paint + sheen) * gain).astype(np.float32)
    return replace(figure, mesh=mesh)
