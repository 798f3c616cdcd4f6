"""Poses as lines of text, for `crowdgaze log` and the collector."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from itertools import islice
from pathlib import PurePath
from typing import Any, TextIO

from crowdgaze.poses import POSE_KEYS, Poses

BATCH = 5000
POSE_FORMATS = ("table", "csv", "jsonl", "mot")
_TABLE_HEADER = "{:<29}  {:<8} {:>8} {:>6} {:>7} {:>7} {:>6} {:>11} {:>6}  {:<11} {:>10}".format(*POSE_KEYS)
_TABLE_ROW = (
    "{time}  {run:.8} {frame:8d} {track:6d} {x:7.1f} {y:7.1f} {size:6.1f} {frame_angle:11.1f} {angle:6.1f}"
    "  {direction:<11} {confidence:10.2f}"
)


def csv_header(*extra: str) -> str:
    return ",".join((*POSE_KEYS, *extra)) + "\n"


def write_csv(poses: Poses, zone: tzinfo | None, out: TextIO, *extra: str) -> None:
    """`extra` are further cells, the same in each row."""
    csv.writer(out, lineterminator="\n").writerows((*pose.values(), *extra) for pose in poses.as_dicts(zone))


def write_poses(batches: Iterable[Poses], form: str, zone: tzinfo | None, out: TextIO) -> None:
    """An empty batch means that the next may be a while."""
    out.write({"table": f"{_TABLE_HEADER}\n", "csv": csv_header("source")}.get(form, ""))
    for group in _gathered(batches):
        rows = _rows(group, zone, path_cell if form == "csv" else str)
        if form == "csv":
            csv.writer(out, lineterminator="\n").writerows(map(dict.values, rows))
        else:
            line = _LINES[form]
            out.writelines(f"{line(pose)}\n" for pose in rows)
        out.flush()


def _gathered(batches: Iterable[Poses]) -> Iterator[list[Poses]]:
    """Short runs are formatted together, which spreads numpy's cost a call."""
    group, count = [], 0
    for poses in batches:
        group.append(poses)
        count += len(poses)
        if count >= BATCH or not len(poses):
            yield group
            group, count = [], 0
    if group:
        yield group


def _rows(group: list[Poses], zone: tzinfo | None, cell: Callable[[str], str]) -> Iterator[dict[str, Any]]:
    rows = Poses.join(group).as_dicts(zone)
    for poses in group:
        run_id, source = poses.run.id, cell(poses.run.source)
        for row in islice(rows, len(poses)):
            row["run"], row["source"] = run_id, source
            yield row


def path_cell(file: PurePath | str) -> str:
    """A path for CSV, written so that a spreadsheet does not run it as a formula."""
    return f"./{file}" if str(file).startswith(("=", "+", "-", "@", "\t", "\r")) else str(file)


def _table_line(pose: dict[str, Any]) -> str:
    return _TABLE_ROW.format_map(pose) + ("" if pose["clock"] == "synced" else "  clock not set")


def _mot_line(pose: dict[str, Any]) -> str:
    """MOTChallenge counts frames from 1. The box is the head's square."""
    size = pose["size"]
    box = f"{pose['x'] - size / 2:.2f},{pose['y'] - size / 2:.2f},{size:.2f},{size:.2f}"
    return f"{pose['frame'] + 1},{pose['track']},{box},{pose['confidence']:.2f},-1,-1,-1"


_LINES: dict[str, Callable[[dict[str, Any]], str]] = {
    "table": _table_line,
    "jsonl": json.dumps,
    "mot": _mot_line,
}
