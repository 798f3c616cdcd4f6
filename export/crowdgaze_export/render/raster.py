"""Skins, lights and rasterises one figure, seen along its line to the camera."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from crowdgaze_export.render.avatar import BONES
from crowdgaze_export.render.posture import Posture, X, bone_transforms, rotation
from crowdgaze_export.render.shadows import lit_from
from crowdgaze_export.render.wardrobe import Figure

SUPERSAMPLE = 2


@dataclass(frozen=True)
class Light:
    towards: tuple[float, float, float] = (0.4, 0.75, 0.5)  # right, up, to the camera
    sun: float = 0.45
    sky: float = 0.35  # soft light from above
    ambient: float = 0.4
    shine: float = 0.04
    casts_shadows: bool = False


def random_light(rng: np.random.Generator) -> Light:
    towards = rng.normal([0, 0.7, 0.2], [0.8, 0.5, 0.8])
    right, up, ahead = towards / np.linalg.norm(towards)
    sun, sky, ambient = rng.dirichlet([1.3, 1.5, 2]) * rng.uniform(0.9, 1.5)
    return Light((right, up, ahead), sun, sky, ambient + 0.05, rng.uniform(0, 0.2) * sun)


@njit(fastmath=True)
def _skin(rest: np.ndarray, bones: np.ndarray, weights: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    posed = np.zeros_like(rest)
    for v in range(len(rest)):
        x, y, z = rest[v, 0], rest[v, 1], rest[v, 2]
        for k in range(4):
            weight, m = weights[v, k], bones[v, k]
            if weight > 0:
                for axis in range(3):
                    moved = (
                        transforms[m, axis, 0] * x + transforms[m, axis, 1] * y + transforms[m, axis, 2] * z
                    )
                    posed[v, axis] += weight * (moved + transforms[m, axis, 3])
    return posed


@njit(fastmath=True)
def _shade(mesh: tuple, sunlit: np.ndarray, light: np.ndarray, up: np.ndarray) -> np.ndarray:
    """For each vertex: its place, its texel, then its lit gain and paint."""
    points, normals, texels, gain, paint = mesh
    out = np.empty((len(points), 11), np.float32)
    for v in range(len(points)):
        nx, ny, nz = normals[v, 0], normals[v, 1], normals[v, 2]
        facing = nx * light[0] + ny * light[1] + nz * light[2]
        lit = sunlit[v] * light[3] * max(facing, 0) + light[4] * (1 + ny * up[1] + nz * up[2]) / 2 + light[5]
        gleam = sunlit[v] * light[6] * max((facing + nz) / np.sqrt(2.01 + 2 * light[2]), 0) ** 12
        out[v, 3], out[v, 4] = texels[v, 0], texels[v, 1]
        for k in range(3):
            out[v, k] = points[v, k]
            out[v, 5 + k] = gain[v, k] * lit
            out[v, 8 + k] = paint[v, k] * lit + gleam
    return out


@njit(fastmath=True)
def _fill(vertices: np.ndarray, triangles: np.ndarray, texture: np.ndarray, image: np.ndarray) -> None:
    height, width = image.shape[:2]
    depth = np.full((height, width), -1e9, np.float32)
    mixed = np.empty(11, np.float32)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, bx, cx = vertices[a, 0], vertices[b, 0], vertices[c, 0]
        ay, by, cy = vertices[a, 1], vertices[b, 1], vertices[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if abs(area) < 1e-6:
            continue
        for y in range(max(int(min(ay, by, cy) + 1), 0), min(int(max(ay, by, cy)) + 1, height)):
            for x in range(max(int(min(ax, bx, cx) + 1), 0), min(int(max(ax, bx, cx)) + 1, width)):
                u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                w = 1 - u - v
                near = u * vertices[a, 2] + v * vertices[b, 2] + w * vertices[c, 2]
                if min(u, v, w) < -1e-4 or near <= depth[y, x]:
                    continue
                depth[y, x] = near
                for k in range(3, 11):
                    mixed[k] = u * vertices[a, k] + v * vertices[b, k] + w * vertices[c, k]
                for k in range(3):
                    value = texture[int(mixed[4]), int(mixed[3]), k] * mixed[5 + k] + mixed[8 + k]
                    image[y, x, k] = min(max(value, 0), 1) * 255
                image[y, x, 3] = 255


def draw_figure(
    figure: Figure,
    posture: Posture,
    light: Light,
    elevation: float,
    head: tuple[float, float, float],
    canvas: tuple[int, int],
) -> np.ndarray:
    """Premultiplied BGRA, `canvas` (width, height) large, with the head at (x, y, size).

    The camera looks down at `elevation` degrees.
    """
    view = rotation(X, elevation)
    transforms = view @ bone_transforms(figure.avatar, posture)
    centre = transforms[BONES.index("Head")] @ np.append(figure.head_centre, 1)
    mesh = figure.mesh
    points, normals = (
        _skin(rest, mesh.bones, mesh.weights, moves.astype(np.float32))
        for rest, moves in ((mesh.points, transforms), (mesh.normals, transforms * [1, 1, 1, 0]))
    )
    towards = view @ light.towards
    vertices = _shade(
        (points, normals, mesh.texels, mesh.gain, mesh.paint),
        lit_from(towards, points, normals, mesh.triangles)
        if light.casts_shadows
        else np.ones(len(points), np.float32),
        np.array([*towards, light.sun, light.sky, light.ambient, light.shine]),
        view[:, 1].copy(),
    )
    scale = SUPERSAMPLE * head[2] / figure.head_size
    vertices[:, 0] = (vertices[:, 0] - centre[0]) * scale + SUPERSAMPLE * head[0] - 0.5
    vertices[:, 1] = (centre[1] - vertices[:, 1]) * scale + SUPERSAMPLE * head[1] - 0.5
    image = np.zeros((canvas[1] * SUPERSAMPLE, canvas[0] * SUPERSAMPLE, 4), np.uint8)
    _fill(vertices, mesh.triangles, figure.avatar.texture, image)
    return cv2.resize(image, canvas, interpolation=cv2.INTER_AREA)


def paste(picture: np.ndarray, sprite: np.ndarray, left: int, top: int) -> None:
    """Lays a premultiplied sprite over a picture, in place. It may hang over the edges."""
    sprite = sprite[max(-top, 0) :, max(-left, 0) :]
    under = picture[max(top, 0) :, max(left, 0) :][: sprite.shape[0], : sprite.shape[1]]
    if under.size:
        sprite = sprite[: under.shape[0], : under.shape[1]]
        clear = cv2.cvtColor(255 - sprite[..., 3], cv2.COLOR_GRAY2BGR)
        under[:] = cv2.add(
            cv2.multiply(under, clear, scale=1 / 255), cv2.cvtColor(sprite, cv2.COLOR_BGRA2BGR)
        )
