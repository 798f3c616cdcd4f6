"""Cuts out the tracks' heads, and reads the directions of those that turn out to be people."""

from dataclasses import replace

import numpy as np

from crowdgaze.crops import CROP_SIZE, head_crops
from crowdgaze.direction.model import DirectionModel
from crowdgaze.heads import Frame
from crowdgaze.vision.framing import Framer
from crowdgaze.vision.hindsight import READING

MOST_HELD_BYTES = 2**25
_CROP = np.dtype([("id", np.int64), ("reading", READING), ("crop", np.uint8, (CROP_SIZE, CROP_SIZE, 3))])


class Reader:
    def __init__(self, model: DirectionModel, framer: Framer, every_frame: bool) -> None:
        self._model, self._framer, self._every_frame = model, framer, every_frame
        self._held: list[Frame] = []
        self._unread = np.zeros(0, _CROP)
        # Of the last key frame.
        self._ids, self._places, self._seconds = np.empty(0, np.int64), np.empty((0, 3)), 0.0

    def hold(self, frame: Frame) -> None:
        """A frame between key frames. Where its heads are is known only at the next."""
        if len(self._ids) and len(self._held) * frame.image.nbytes < MOST_HELD_BYTES:
            self._held.append(replace(frame, image=frame.image.copy()))

    def read(self, frame: Frame, tracks: np.ndarray, shake: np.ndarray, earliest: int) -> np.ndarray:
        """READINGs of the confirmed tracks in this key frame, and in unread frames from `earliest` on.

        Crops of the other tracks wait, since most of those are never confirmed.
        """
        ids, places = tracks["id"].copy(), tracks["place"] + np.append(shake, 0)
        crops = [self._unread]
        if self._held:
            moves = np.zeros_like(self._places)
            rows, now = np.nonzero(self._ids[:, None] == ids)
            moves[rows] = (places[now] - self._places[rows]) / (frame.seconds - self._seconds)
            for held in self._held:
                crops.append(
                    self._cut(held, self._ids, self._places + moves * (held.seconds - self._seconds), 0)
                )
        self._held, self._ids, self._places, self._seconds = [], ids, places, frame.seconds
        if not len(tracks):
            self._unread = self._unread[:0]
            return np.zeros(0, READING)
        wanted = (tracks["chance"] > 0) | self._every_frame
        unread = np.concatenate(
            [*crops, self._cut(frame, ids[wanted], places[wanted], tracks["chance"][wanted])]
        )
        rows = ids.searchsorted(unread["id"]).clip(0, len(ids) - 1)
        useful, numbers = (
            (ids[rows] == unread["id"]) & (unread["reading"]["index"] >= earliest),
            tracks["number"][rows],
        )
        ready, self._unread = useful & (numbers > 0), unread[useful & (numbers == 0)]
        readings = unread["reading"][ready]
        readings["number"] = numbers[ready]
        readings["probabilities"] = self._model.probabilities(unread["crop"][ready])
        return readings

    def _cut(
        self, frame: Frame, ids: np.ndarray, heads: np.ndarray, chance: np.ndarray | float
    ) -> np.ndarray:
        crops = np.zeros(len(ids), _CROP)
        crops["id"], reading = ids, crops["reading"]
        reading["index"], reading["head"], reading["chance"] = frame.index, heads, chance
        if (undetected := reading["chance"] == 0).any():
            heads[undetected, :2] = self._framer.look(frame.image, heads[undetected])[0][:, :2]
        crops["crop"] = head_crops(frame.image, heads)
        return crops
