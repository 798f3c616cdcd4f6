"""Rebuilds every shipped weight, and the demo clip, from the open data."""

import argparse
import os
from pathlib import Path

import cv2
import torch

import crowdgaze
from crowdgaze.vision.detector import WEIGHTS
from crowdgaze_export.data import shipped_examples
from crowdgaze_export.recipes.detector_build import DetectorBuild
from crowdgaze_export.recipes.direction_build import DirectionBuild

MORE = ("human-dataset", "clothing-dataset-small", "GroceryStoreDataset")


def main() -> None:
    parser = argparse.ArgumentParser("python -m crowdgaze_export.recipes", description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        default=os.environ.get("CROWDGAZE_DATA"),
        help="the folder with avatars, backgrounds, pa100k and people (default: $CROWDGAZE_DATA)",
    )
    parser.add_argument("--work", type=Path, default=Path("build/recipes"), help="default: %(default)s")
    parser.add_argument("-o", "--output", type=Path, help="write here, and leave the shipped files alone")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full training to do")
    parser.add_argument("--more", type=Path, help=f"the folder with clones of {', '.join(MORE)}")
    for part, other in (("detector", "direction models"), ("direction", "detector")):
        parser.add_argument(
            f"--only-{part}", dest="only", action="store_const", const=part, help=f"leave the {other} alone"
        )
    args = parser.parse_args()
    if not args.data:
        parser.error("give the data folder, or set CROWDGAZE_DATA")
    for name in ("avatars", "backgrounds", "pa100k", "people"):
        if not (args.data / name).is_dir():
            parser.error(f"{args.data} has no folder {name}")
    for name in MORE if args.more else ():
        if not (args.more / name).is_dir():
            parser.error(f"{args.more} has no folder {name}")
    args.work.mkdir(parents=True, exist_ok=True)
    assets = args.output or Path(crowdgaze.__file__).parent / "assets"
    detector = DetectorBuild(args.data, args.more, args.work, args.scale)
    # So that the result does not depend on the number of cores.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    if args.only != "direction":
        detector.run()
        detector.ship(assets)
    if args.only != "detector":
        finder = WEIGHTS if args.only else detector.result
        examples = assets / "examples.npz" if args.output else shipped_examples.PATH
        DirectionBuild(args.data, args.more, args.work, args.scale, finder).run(assets, examples)


if __name__ == "__main__":
    main()
