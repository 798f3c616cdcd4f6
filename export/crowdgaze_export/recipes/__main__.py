"""Rebuilds every shipped weight, and the demo clip, from the open data."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import crowdgaze
from crowdgaze_export.data import shipped_examples
from crowdgaze_export.recipes.build import Build, one_thread
from crowdgaze_export.recipes.detector_build import DetectorBuild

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
    parser.add_argument("--only-detector", action="store_true", help="leave the direction models alone")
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
    build = Build(args.data, args.work, args.scale, detector.result)
    steps = [detector.run] if args.only_detector else [detector.run, build.teacher]
    with ProcessPoolExecutor(2, get_context("spawn"), one_thread) as pool:
        for job in [pool.submit(step) for step in steps]:
            job.result()
    detector.ship(assets)
    if not args.only_detector:
        one_thread()
        build.direction()
        build.ship(assets, assets / "examples.npz" if args.output else shipped_examples.PATH)


if __name__ == "__main__":
    main()
