"""Cuts real people out of the open photos, so that training can place them in crowds of its own."""

import subprocess
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from crowdgaze.crops import cut
from crowdgaze_export.recipes.photos import Photo

BLAZEPOSE = "@mediapipe/pose@0.5.1675469404"
_SIDE = 256
_SHORTEST = 44  # pixels: in a smaller box the model guesses
_MIRRORED = [0, 8, 7, 12, 11, 24, 23]
_POINTS = [0, 7, 8, 11, 12, 23, 24]  # the nose, ears, shoulders and hips
# A head's size from the lengths ears to crown, ears to shoulders, shoulders to hips, and ear to ear.
# A least-squares fit to the heads that came with the photos.
_SIZE_FROM_LENGTHS = np.array([0.394, 0.704, 0.088, 0.365])
LARGEST_HEAD = 36


@dataclass(frozen=True)
class Cutout:
    sprite: np.ndarray  # premultiplied BGRA
    head: np.ndarray  # (x, y, size)
    elevation: float = np.nan  # degrees from above, where known

    @classmethod
    def trimmed(cls, sprite: np.ndarray, head: np.ndarray, elevation: float = np.nan) -> "Cutout":
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(sprite[..., 3]))
        return cls(sprite[top : top + height, left : left + width].copy(), head - (left, top, 0), elevation)


def download_blazepose(folder: Path) -> Path:
    model = folder / "pose_landmark_full.tflite"
    if not model.exists():
        packed = subprocess.check_output(["npm", "pack", "--silent", BLAZEPOSE], cwd=folder, text=True)
        with tarfile.open(folder / packed.strip()) as archive:
            member = archive.extractfile(f"package/{model.name}")
            assert member
            model.write_bytes(member.read())
    return model


class Cutter:
    """BlazePose gives a boxed person's outline and joints. It is believed where its mirror image agrees."""

    def __init__(self, model: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._model = Interpreter(str(model), num_threads=1)
        self._model.allocate_tensors()

    def _read(self, square: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        model = self._model
        model.set_tensor(model.get_input_details()[0]["index"], square[None, ..., ::-1] / np.float32(255))
        model.invoke()
        points, presence, mask = (model.get_tensor(out["index"]) for out in model.get_output_details()[:3])
        return points.reshape(-1, 5)[:, :2], presence.item(), mask[0, ..., 0]

    def _person(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The head (x, y, size), and the logit that each pixel is that person."""
        points, presence, mask = self._read(square)
        if presence < 0.8:
            return None
        others, presence, other_mask = self._read(square[:, ::-1])
        points, others = points[_POINTS], others[_MIRRORED] * (-1, 1) + (_SIDE, 0)
        mask, mean = (mask + other_mask[:, ::-1]) / 2, (points + others) / 2
        ears, shoulders, hips = mean[1:].reshape(3, 2, 2).mean(axis=1)
        if presence < 0.8 or not (0 < ears[0] < _SIDE and 0 < ears[1] < shoulders[1] < _SIDE):
            return None
        crown = np.append(mask[int(ears[1]) :: -1, int(ears[0])] > 0, False).argmin()
        lengths = np.hypot(*np.transpose([(0, crown), ears - shoulders, shoulders - hips, mean[1] - mean[2]]))
        size = lengths @ _SIZE_FROM_LENGTHS
        apart = np.hypot(*(points[1:3] - others[1:3]).mean(axis=0))
        if apart > 0.25 * size or not 0.33 < crown / size < 0.9:
            return None
        return np.array([ears[0] + 0.22 * (mean[0, 0] - ears[0]), ears[1] - 0.1 * size, size]), mask

    def label(self, photo: Photo) -> tuple[Photo, list[Cutout]]:
        """The photo with the heads that it lacked, and its people."""
        heads, cutouts = photo.heads, []
        for x0, y0, x1, y1 in photo.people:
            if y1 - y0 < max(_SHORTEST, 0.9 * (x1 - x0)):
                continue
            step = 1.25 * max(y1 - y0, x1 - x0) / _SIDE
            corner = np.array([x0 + x1, y0 + y1]) / 2 - step * _SIDE / 2
            view = (x0 + x1) / 2, (y0 + y1) / 2, step, _SIDE, _SIDE
            square, shown = cut(photo.image, *view), np.zeros((_SIDE, _SIDE), bool)
            left, top = np.ceil(-corner / step).clip(0).astype(int)
            right, bottom = ((photo.image.shape[1::-1] - corner) / step).astype(int)
            shown[top:bottom, left:right] = True
            if not (found := self._person(square * shown[..., None])):
                continue
            head, mask = found
            x, y, size = head * step + [*corner, 0]
            if not (x0 < x < x1 and 0.33 < (y - y0) / size < 1.3 and size >= 7):
                continue
            if (np.hypot(*(heads[:, :2] - (x, y)).T) > 0.7 * size).all():
                heads = np.vstack([heads, [x, y, size, np.nan]])
            alpha = (mask / 3 + 0.5).clip(0, 1) * shown
            if size >= 10 and y1 - y0 > 3 * size:
                large = np.dstack([square * alpha[..., None], 255 * alpha]).astype(np.uint8)
                zoom = min(size, LARGEST_HEAD) / head[2]
                sprite = cv2.resize(large, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
                cutouts.append(Cutout.trimmed(sprite, head * zoom))
        return replace(photo, heads=heads), cutouts
