"""`crowdgaze detect`: the heads in still photos, as CSV."""

import argparse
import csv
import os
import sys
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.angles import direction_name
from crowdgaze.annotate import draw
from crowdgaze.commands import add_model_argument
from crowdgaze.config import load_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.pictures import PICTURE_SUFFIXES, pictures_at, read_picture
from crowdgaze.pipeline import find_heads
from crowdgaze.reports.poses import path_cell
from crowdgaze.system.outputs import check_outputs, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="photos, or folders to search for them"
    )
    parser.add_argument(
        "--annotate",
        type=Path,
        metavar="OUT",
        help="also draw the heads: in a picture, or in a folder of them",
    )
    add_model_argument(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a config, for its masks and model")


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config, system=False).overridden(model=args.model)
    files = list(dict.fromkeys(file for path in args.paths for file in pictures_at(path)))
    outputs = _outputs(files, args.annotate) if args.annotate else {}
    model = DirectionModel.load(config.model)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["file", "head", "x", "y", "size", "angle", "direction", "confidence"])
    status = 0
    for file in files:
        try:
            image = read_picture(file)
        except CrowdgazeError as error:
            print(f"crowdgaze: {error}", file=sys.stderr)
            status = 1
            continue
        heads = find_heads(image, model, config.masks)
        for row, direction in enumerate(direction_name(heads.angle, heads.confidence)):
            tenths = (f"{column[row]:.1f}" for column in (heads.x, heads.y, heads.size, heads.angle))
            table.writerow(
                [path_cell(file), heads.track[row], *tenths, direction, f"{heads.confidence[row]:.3f}"]
            )
        if outputs:
            draw(image, heads)
            _save(image, outputs[file])
    return status


def _outputs(files: list[Path], target: Path) -> dict[Path, Path]:
    """Where each photo's annotated copy goes. In a folder, they keep their subfolders, so no names clash."""
    if target.suffix.lower() in PICTURE_SUFFIXES:
        if len(files) > 1:
            raise CrowdgazeError(f"--annotate {target} is one picture: name a folder for these {len(files)}")
        outputs = {files[0]: target}
    elif target.is_file() or (target.suffix and not target.is_dir()):
        raise CrowdgazeError(f"--annotate takes a folder, or a picture's name such as out.jpg, not {target}")
    else:
        root = os.path.commonpath([os.path.abspath(file.parent) for file in files])
        outputs = {file: target / os.path.relpath(file, root) for file in files}
    for file, output in outputs.items():
        if output.suffix.lower() not in PICTURE_SUFFIXES - {".pgm"}:
            outputs[file] = output.with_name(f"{output.name}.png")
    check_outputs(outputs.values(), files)
    return outputs


def _save(image: np.ndarray, path: Path) -> None:
    encoded, content = cv2.imencode(path.suffix, image)
    if not encoded:
        raise CrowdgazeError(f"cannot encode {path}: name a .png")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, private=True) as draft:
        draft.write_bytes(content.tobytes())
