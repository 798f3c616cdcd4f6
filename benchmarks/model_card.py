"""Prints the model card's tables: direction error by group, and the detector in each rendered condition."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import kept_out_heads
from crowdgaze.angles import CLASS_NAMES, nearest_class
from crowdgaze.direction.model import DirectionModel
from crowdgaze_export.render.avatar import avatar_files, load_avatar
from crowdgaze_export.render.wardrobe import HAIR_NAMES, skin_colour
from harness import scenarios
from harness.data import DATA

HAIR = {
    "dark": HAIR_NAMES[:2],
    "brown or red": HAIR_NAMES[2:4],
    "fair": HAIR_NAMES[4:6],
    "grey": HAIR_NAMES[6:],
}


def table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def direction_tables(data: Path) -> None:
    model = DirectionModel.load()
    sets = {"Real": kept_out_heads.real_heads(data), "Avatars": kept_out_heads.avatar_heads(data)}
    views = {f"{size} px": (size, False) for size in (7, 10, 14, 20, 30)} | {"20 px, grey": (20, True)}
    errors = {
        name: {view: heads.errors(model, *how) for view, how in views.items()} for name, heads in sets.items()
    }
    table(
        ["Heads", *views],
        [[n, *(f"{e.balanced(e.degrees):.1f}" for e in by.values())] for n, by in errors.items()],
    )
    rows = []
    for name, by_view in errors.items():
        usual = by_view["20 px"]
        classes = nearest_class(usual.angles)
        rows.append([name, *(f"{usual.degrees[classes == c].mean():.1f}" for c in range(len(CLASS_NAMES)))])
    table(["Heads", *CLASS_NAMES], rows)

    avatars = sorted(
        map(load_avatar, avatar_files(data / "avatars", True)), key=lambda a: skin_colour(a).mean()
    )
    groups = defaultdict(list)
    for rank, avatar in enumerate(avatars):
        groups[("darker skin", "middle", "lighter skin")[3 * (2 * rank + 1) // (2 * len(avatars))]].append(
            avatar.name
        )
    for avatar in avatars:
        groups["female" if "_F_" in avatar.name else "male"].append(avatar.name)
    members = {
        f"{group} ({len(names)})": np.isin(sets["Avatars"].names, names) for group, names in groups.items()
    }
    members |= {f"{name} hair": np.isin(sets["Avatars"].hair, colours) for name, colours in HAIR.items()}
    rows = [
        [view, *(f"{errors['Avatars'][view].degrees[chosen].mean():.1f}" for chosen in members.values())]
        for view in ("10 px", "20 px", "20 px, grey")
    ]
    table(["Avatars", *members], rows)


def condition_table(data: Path) -> None:
    scenes = scenarios.trials(data)
    scenes["passing cars, with people inside"] = scenarios.beside_a_road(scenes["plain"], occupied=True)
    outcomes = {name: scenarios.play(scene) for name, scene in scenes.items()}
    rows = [
        [name, f"{o.f1:.2f}", str(o.people), str(o.tracks), f"{o.mean_error:.0f}"]
        for name, o in outcomes.items()
    ]
    table(["Scene", "F1", "People", "Tracks", "Mean error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.model_card", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    direction_tables(data)
    condition_table(data)


if __name__ == "__main__":
    main()
