"""Fits the KL-only model that the paper's preset uses, from the shipped example crops."""

from pathlib import Path

from crowdgaze.direction.bundle import PAPER_MODEL
from crowdgaze_export.data import shipped_examples
from crowdgaze_export.training.fit import train
from crowdgaze_export.training.saving import save_model


def build_paper_model(examples_file: Path = shipped_examples.PATH, folder: Path = PAPER_MODEL) -> None:
    examples = shipped_examples.load_examples(examples_file)
    save_model(train(examples, None), examples, folder)


if __name__ == "__main__":
    build_paper_model()
