"""Keeps each view's final survey, since reading its first people again would cost more than today's poses."""

import time
from functools import cached_property

import msgspec
import numpy as np

from crowdgaze.attention.ground import Camera
from crowdgaze.attention.survey import Survey, Surveys, view_of
from crowdgaze.attention.tally import TALLY_VERSION
from crowdgaze.config.site import Setup, Site
from crowdgaze.poses import Run
from crowdgaze.times import FOREVER
from crowdgaze_collector.history import DeviceHistory
from crowdgaze_collector.inputs import Recorder, Touches, checksum, keep_rows, packed, unpacked
from crowdgaze_collector.tables import SurveyRow

_DECODER = msgspec.msgpack.Decoder(tuple[Camera, bool, bytes])


class StoredSurveys(Surveys):
    def __init__(self, history: DeviceHistory, site: Site, touches: Touches) -> None:
        self._uploads, self._recorder = history, Recorder(history)
        super().__init__(self._recorder, site)
        self._zone, self._used_until_ms = str(site.timezone), -FOREVER
        self._touches = touches

    @property
    def until_ms(self) -> int:
        """The surveys given so far came from poses before this."""
        return max(self._recorder.until_ms, self._used_until_ms)

    def at(self, run: Run, hour: int, setup: Setup) -> Survey:
        lens = setup.view.field_of_view, setup.view.tilt
        inputs = checksum((TALLY_VERSION, self._zone, view_of(run), lens, setup.masks))
        row, survey = self._stored.get(inputs, (None, None))
        if row and survey and hour >= row.from_hour:
            self._used_until_ms = max(self._used_until_ms, row.surveyed_until_ms)
            return survey
        survey = super().at(run, hour, setup)
        if (final := self.final_from(run)) is not None and hour >= final:
            content = msgspec.msgpack.encode(
                (survey.camera, survey.told, survey.sample.astype("<f8").tobytes())
            )
            made_from = (self._recorder.until_ms, self._touches.newest)
            row = SurveyRow(self._uploads.device, inputs, time.time_ns(), final, *made_from, packed(content))
            self._stored[inputs] = row, survey
            keep_rows(self._uploads, [row])
        return survey

    @cached_property
    def _stored(self) -> dict[int, tuple[SurveyRow, Survey]]:
        stored = {}
        for row in self._uploads.shared.read(self._uploads.device, SurveyRow):
            if self._touches.newest_before(row.surveyed_until_ms) <= row.newest_touch:
                camera, told, sample = _DECODER.decode(unpacked(row.survey))
                stored[row.inputs] = row, Survey(camera, told, np.frombuffer(sample, "<f8").reshape(3, -1))
        return stored
