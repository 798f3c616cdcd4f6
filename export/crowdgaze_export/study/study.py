"""From a dataset to the study's folder: figures, results.json and one page."""

import base64
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from crowdgaze.crops import CROP_SIZE
from crowdgaze.direction.decoding import BACKGROUND_CLASS, OUTPUTS
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.console import note
from crowdgaze_export.data.dataset import check_trainable, load_at_sizes
from crowdgaze_export.data.examples import Examples
from crowdgaze_export.data.folds import assign_folds
from crowdgaze_export.study import published
from crowdgaze_export.study.experiments import FOLDS, PAPER_SIDE, SIDES, Outcomes, run_experiments
from crowdgaze_export.study.plates import Plates
from crowdgaze_export.training.command import with_sides_settled

# One to test on, and two for the default descriptor's own cross-validation.
_LEAST_FOLDS = 3


def run_study(dataset: Path, folder: Path, seed: int, per_class: int, sides: str | None) -> None:
    at_size = _prepare(dataset, seed, per_class, sides)
    examples = at_size[PAPER_SIDE]
    note(f"studying {len(examples)} crops in {len(examples.classes)} classes")
    outcomes = run_experiments(at_size)
    plates = Plates(examples)
    results = _results(outcomes, examples)
    results.update(seed=seed, support_vectors=plates.support_vectors())
    pictures = plates.draw(outcomes)

    folder.mkdir(parents=True, exist_ok=True)
    for name, content in pictures.items():
        (folder / name).write_bytes(content)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / "index.html").write_bytes(_page(dataset, results, pictures).encode(errors="replace"))
    print(f"{'balanced accuracy':34}{'here':>8}{'paper':>8}")
    for name, accuracy in results["methods"].items():
        theirs = f"{published.METHODS[name]:8.1%}" if name in published.METHODS else ""
        print(f"{published.TITLES[name]:34}{accuracy:8.1%}{theirs}")
    note(f"wrote {folder / 'index.html'} and results.json")


def _prepare(dataset: Path, seed: int, per_class: int, sides: str | None) -> dict[int, Examples]:
    """The heads to study at each size, shuffled, with their folds as their groups."""
    at_size = load_at_sizes(dataset, [CROP_SIZE, *SIDES])
    everything = at_size[CROP_SIZE]
    heads = np.flatnonzero(everything.labels != BACKGROUND_CLASS)
    check_trainable(everything[heads], dataset)
    everything = with_sides_settled(everything, dataset, sides)
    labels, order = everything.labels, np.random.default_rng(seed).permutation(heads)
    rows = np.concatenate([order[labels[order] == label][:per_class] for label in np.unique(labels[heads])])
    if len(rows) < len(everything):
        note(f"left out {len(everything) - len(rows)} crops: background, or past --per-class {per_class}")
    chosen = everything[rows]
    folds = assign_folds(chosen, FOLDS, seed)
    for label in chosen.classes:
        if len(np.unique(folds[chosen.labels == label])) < _LEAST_FOLDS:
            raise CrowdgazeError(
                f"the class {OUTPUTS[label]} is too small to study: it needs at least {_LEAST_FOLDS} people"
            )
    return {side: replace(chosen, crops=each.crops[rows], groups=folds) for side, each in at_size.items()}


def _results(outcomes: Outcomes, examples: Examples) -> dict[str, Any]:
    return {
        "methods": {name: round(each.accuracy, 4) for name, each in outcomes.methods.items()},
        "measures": {name: round(each.accuracy, 4) for name, each in outcomes.measures.items()},
        "sizes": {str(side): round(each.accuracy, 4) for side, each in outcomes.sizes.items()},
        "classes": [OUTPUTS[label] for label in examples.classes],
        "crops_by_class": np.unique(examples.labels, return_counts=True)[1].tolist(),
        "folds": len(np.unique(examples.groups)),
        "measures_by_class": {
            name: each.by_class.round(4).tolist() for name, each in outcomes.measures.items()
        },
        "confusion": {name: each.confusion.tolist() for name, each in outcomes.methods.items()},
        "paper": {
            "methods": published.METHODS,
            "measures": {name: mean for name, (_, mean) in published.MEASURES.items()},
        },
    }


def _page(dataset: Path, results: dict[str, Any], pictures: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda share, digits=1: f"{share:.{digits}%}"
    sources = {
        name: "data:image/png;base64," + base64.b64encode(png).decode() for name, png in pictures.items()
    }
    return environment.get_template("page.html").render(
        dataset=dataset.resolve().name, results=results, published=published, sources=sources
    )
