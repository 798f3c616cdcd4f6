"""Poses that have only just been logged, and the lines in which they go to another process."""

from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from crowdgaze.poses import Poses, Run

# Some poses, and the run's elapsed_ms up to which there are no more.
News = tuple[Poses | None, int]


class _Line(msgspec.Struct):
    elapsed_ms: int
    run: Run | None = None
    columns: list[list[Any]] = []


def encoded(news: News) -> bytes:
    poses, line = news[0], _Line(news[1])
    if poses:
        line.run = poses.run
        line.columns = [getattr(poses, field.name).tolist() for field in fields(Poses)[1:]]
    return msgspec.json.encode(line) + b"\n"


def decoded(text: bytes) -> News | None:
    if not text.strip():
        return None
    line = msgspec.json.decode(text, type=_Line)
    return Poses(line.run, *map(np.array, line.columns)) if line.run else None, line.elapsed_ms
