"""Rebuilds every shipped weight, and the demo clip, from the open data."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import crowdgaze
from crowdgaze_export.data import shipped_examples
from crowdgaze_export.recipes.build import Build, one_thread


def main() -> None:
    parser = argparse.ArgumentParser("python -m crowdgaze_export.recipes", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with avatars, backgrounds, pa100k and people")
    parser.add_argument("--work", type=Path, default=Path("build/recipes"), help="default: %(default)s")
    parser.add_argument("-o", "--output", type=Path, help="write here, and leave the shipped files alone")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full training to do")
    args = parser.parse_args()
    for name in ("avatars", "backgrounds", "pa100k", "people"):
        if not (args.data / name).is_dir():
            parser.error(f"{args.data} has no folder {name}")
    args.work.mkdir(parents=True, exist_ok=True)
    build = Build(args.data, args.work, args.scale)
    with ProcessPoolExecutor(2, get_context("spawn"), one_thread) as pool:
        for job in [pool.submit(build.detector), pool.submit(build.teacher)]:
            job.result()
    one_thread()
    build.direction()
    if args.output:
        build.ship(args.output, args.output / "examples.npz")
    else:
        build.ship(Path(crowdgaze.__file__).parent / "assets", shipped_examples.PATH)


if __name__ == "__main__":
    main()
