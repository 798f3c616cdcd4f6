"""Which parts of a figure the light reaches."""

import numpy as np
from numba import njit

from crowdgaze_export.render.avatar import Mesh

_CELL = 0.006  # metres
_CLEARANCE = 0.008  # so that a surface does not shade itself


@njit(fastmath=True)
def _nearest(corners: np.ndarray, triangles: np.ndarray, depth: np.ndarray) -> None:
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, bx, cx = corners[a, 0], corners[b, 0], corners[c, 0]
        ay, by, cy = corners[a, 1], corners[b, 1], corners[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if abs(area) < 1e-6:
            continue
        for y in range(int(min(ay, by, cy) + 1), int(max(ay, by, cy)) + 1):
            for x in range(int(min(ax, bx, cx) + 1), int(max(ax, bx, cx)) + 1):
                u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                if min(u, v, 1 - u - v) >= 0:
                    near = u * corners[a, 2] + v * corners[b, 2] + (1 - u - v) * corners[c, 2]
                    depth[y, x] = max(depth[y, x], near)


def lit_from(
    towards: np.ndarray, points: np.ndarray, normals: np.ndarray, triangles: np.ndarray
) -> np.ndarray:
    """For each point, 1 if nothing lies between it and a light in that direction, fading to 0 in shade."""
    axes = np.linalg.svd(towards[None])[2]
    frame = np.column_stack([axes[1], axes[2], towards / np.linalg.norm(towards)]).astype(np.float32) / _CELL
    corners = points @ frame
    corners -= np.array([column.min() for column in corners.T]) - 4
    depth = np.zeros((int(corners[:, 1].max()) + 5, int(corners[:, 0].max()) + 5), np.float32)
    _nearest(corners, triangles, depth)
    x, y, near = (corners + _CLEARANCE * normals @ frame).T
    return np.clip(1 - (depth[(y + 0.5).astype(int), (x + 0.5).astype(int)] - near) / 2, 0, 1)


def openness(mesh: Mesh, rng: np.random.Generator, rays: int = 10) -> np.ndarray:
    """The share of the sky that each vertex sees: little in eye sockets, and under a chin or a fringe."""
    heights, turns = np.linspace(-0.3, 0.95, rays), rng.uniform(0, 7) + 2.4 * np.arange(rays)
    reach = np.sqrt(1 - heights**2)
    seen, possible = np.full((2, len(mesh.points)), 0.2)
    for towards in np.column_stack([reach * np.sin(turns), heights, reach * np.cos(turns)]):
        facing = (mesh.normals @ towards).clip(0)
        seen += facing * lit_from(towards, mesh.points, mesh.normals, mesh.triangles)
        possible += facing
    return seen / possible
