"""The paper's own video method, which has no network in it: `crowdgaze run --preset paper`."""

from pathlib import Path

PAPER_MODEL = Path(__file__).parent.parent / "assets" / "paper-model"
