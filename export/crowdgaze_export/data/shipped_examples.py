"""A sample of the crops behind the shipped model, which site adaptation mixes with a site's own."""

from pathlib import Path

import cv2
import numpy as np

from crowdgaze.crops import CROP_SIZE
from crowdgaze_export.data.examples import Examples

PATH = Path(__file__).parents[1] / "assets" / "examples.npz"
# The first ones show heads that neither the network nor the SVM learned from, so they can judge a model.
UNSEEN_EXAMPLES = 1000
_COLUMNS = 50
# A crop is 3 by 3 of JPEG's blocks, so with full-size chroma nothing bleeds from one crop to the next.
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def save_examples(examples: Examples, path: Path = PATH) -> None:
    rows = -(-len(examples) // _COLUMNS)
    tiles = np.resize(examples.crops, (rows, _COLUMNS, CROP_SIZE, CROP_SIZE, 3))
    _, sheet = cv2.imencode(".jpg", tiles.swapaxes(1, 2).reshape(rows * CROP_SIZE, -1, 3), _JPEG)
    _, groups = np.unique(examples.groups, return_inverse=True)
    path.parent.mkdir(exist_ok=True)
    np.savez_compressed(path, sheet=sheet, angles=examples.angles.astype(np.float32), groups=groups)


def load_examples(path: Path = PATH) -> Examples:
    with np.load(path) as arrays:
        sheet = np.asarray(cv2.imdecode(arrays["sheet"], cv2.IMREAD_COLOR))
        tiles = sheet.reshape(-1, CROP_SIZE, _COLUMNS, CROP_SIZE, 3).swapaxes(1, 2)
        angles = arrays["angles"].astype(float)
        return Examples(tiles.reshape(-1, CROP_SIZE, CROP_SIZE, 3)[: len(angles)], angles, arrays["groups"])
