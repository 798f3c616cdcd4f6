"""The pictures that come with a model, which the study uses too."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from crowdgaze.angles import CLASS_STEP
from crowdgaze.direction.decoding import OUTPUTS


def as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return content.getvalue()


def confusion_figure(counts: np.ndarray, classes: np.ndarray, title: str) -> bytes:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [OUTPUTS[label] for label in classes]
    figure = Figure((5, 4.6))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.55 else "black" if share >= 0.005 else "0.7"
        axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title=title, xlabel="predicted (% of the row)", ylabel="labelled")
    return as_png(figure)


def picture_grid(rows: dict[str, np.ndarray], titles: Sequence[str]) -> bytes:
    """One named row for each stack of BGR pictures, or of maps, each stretched from black to white."""
    figure = Figure((1.15 * len(titles), 1.2 * len(rows)))
    grid = figure.subplots(
        len(rows), len(titles), squeeze=False, gridspec_kw={"wspace": 0.06, "hspace": 0.06}
    )
    for row, (name, pictures) in zip(grid, rows.items(), strict=True):
        for axes, picture in zip(row, pictures, strict=True):
            if picture.ndim == 3:
                axes.imshow(picture[..., ::-1].round().astype(np.uint8))
            else:
                axes.imshow(picture, cmap="gray")
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=9)
    return as_png(figure)


def class_titles(directions: np.ndarray) -> list[str]:
    return [f"{OUTPUTS[label]}\n{label * CLASS_STEP}°" for label in directions]
