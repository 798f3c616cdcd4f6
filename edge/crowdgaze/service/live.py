"""The loop over a live source, built to run unattended."""

import logging
import os
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

from crowdgaze.annotate import AnnotatedVideo
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.heads import Frame
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.analysis import Analysis, Method
from crowdgaze.service.control import ControlSocket
from crowdgaze.service.feed import Capture, Feed
from crowdgaze.service.pose_feed import PoseFeed
from crowdgaze.service.storage import Storage
from crowdgaze.sources.upright import LazyFrame
from crowdgaze.system.clock import Clock, uptime
from crowdgaze.system.health import memory_mib
from crowdgaze.system.supervision import StopRequest, Systemd
from crowdgaze.times import format_time, now_ms
from crowdgaze.vision.visibility import REASONS

TURN_SECONDS = 0.1
RATE_WINDOW_SECONDS = 10

logger = logging.getLogger(__name__)


class LiveRun:
    """One run: the same log, frame size, masks and view."""

    def __init__(self, analysis: Analysis, first: Capture) -> None:
        self.analysis = analysis
        self.shape = first.image.shape
        self.first_index = first.index
        self.uptime_ms = int(first.uptime * 1000)
        self.outages: int | None = None  # as in the last Capture; None while paused

    def frame(self, capture: Capture) -> Frame:
        return LazyFrame(
            capture.image, capture.index - self.first_index, capture.uptime - self.uptime_ms / 1000
        )

    def pause(self) -> None:
        if self.outages is not None:
            self.analysis.pause()
        self.outages = None


class Service:
    def __init__(
        self,
        config: Config,
        method: Method,
        feed: Feed,
        stop: StopRequest,
        video: AnnotatedVideo | None = None,
    ) -> None:
        self.frames = 0
        self._config = config
        self._method = method
        self._feed = feed
        self._stop = stop
        self._video = video
        self._masks = config.masks
        self._config_changed = self._config_stamp()
        self._clock = Clock()
        self._systemd = Systemd()
        self._pose_feed = PoseFeed(config)
        self._control = ControlSocket(config.log.path, self.health, self._pose_feed.listen)
        self._writer: LogWriter | None = None
        self._run: LiveRun | None = None
        self._began = uptime()
        self._counts = deque([(self._began, 0, 0)], maxlen=RATE_WINDOW_SECONDS + 1)
        self._frame_at = self._frame_age = 0.0
        self._notified_status = self._view_left = self._blind = ""
        self._view_changed: str | None = None

    def run(self) -> None:
        with ExitStack() as stack:
            self._storage = storage = Storage(self._config, self._clock)
            stack.callback(self._feed.stop)
            stack.callback(storage.close)
            stack.callback(self._control.stop)
            stack.callback(self._pose_feed.close)
            stack.callback(self._end_run)
            self._follow_writer()
            self._feed.start()
            self._systemd.notify("READY=1")
            logger.info("Watching %s, and logging to %s", self._feed.source.name, self._config.log.path)
            while not self._stop and not self._feed.ended:
                self._turn()
            self._systemd.notify("STOPPING=1")
        writer = storage.writer
        logger.info(
            f"{self._feed.source.name}: {self.frames:,} frames taken and {self._feed.dropped:,} dropped, "
            f"{writer.tracks if writer else 0:,} tracks, {writer.written if writer else 0:,} poses\n"
            f"  Start time: {self._started()} (this machine's clock)"
        )

    def health(self) -> dict[str, Any]:
        """Safe to call from any thread."""
        feed, run, writer, now = self._feed, self._run, self._storage.writer, uptime()
        then, frames, dropped = self._counts[0]
        starting = not feed.captured or (run and run.analysis.is_starting and not feed.is_silent)
        camera = "down" if feed.problem else "starting" if starting else "watching"
        return {
            "pid": os.getpid(),
            "started": self._started(),
            "source": feed.source.name,
            "model": self._method.name,
            "camera": "stalled" if camera == "watching" and feed.is_silent else camera,
            "camera_problem": feed.problem,
            "blind": self._blind or None,
            "view": (run and run.analysis.view) or None,
            "view_changed": self._view_changed,
            "frame_size": [run.shape[1], run.shape[0]] if run else None,
            "fps": round((self.frames - frames) / (now - then), 1),
            "dropped_fps": round((feed.dropped - dropped) / (now - then), 1),
            "frames": self.frames,
            "dropped_frames": feed.dropped,
            "last_frame_seconds_ago": round(now - self._frame_at, 1) if self.frames else None,
            "latency_ms": round(self._frame_age * 1000, 1) if self.frames else None,
            "memory_mib": memory_mib(),
            "clock_synced": self._clock.synced,
            "log_problem": self._storage.problem,
            "frames_not_logged": writer.lost_frames if writer else self.frames,
            "disk_share": self._config.log.disk_share,
        }

    def _turn(self) -> None:
        capture = self._feed.take(TURN_SECONDS)
        self._systemd.feed_watchdog()
        self._storage.follow_clock()
        began_or_ended = False  # the log should say at once when watching begins or ends
        if capture:
            began_or_ended = self._run is None
            self._process(capture)
        elif self._run and self._run.outages is not None and self._feed.is_silent:
            self._run.pause()
            began_or_ended = True
        self._storage.poll(commit_now=began_or_ended)
        self._follow_writer()
        if uptime() - self._counts[-1][0] >= 1:
            self._counts.append((uptime(), self.frames, self._feed.dropped))
            self._reload_config()
            self._tell_systemd()

    def _process(self, capture: Capture) -> None:
        if self._run and self._run.analysis.has_moved:
            logger.warning("The camera has moved: beginning a new run. Check the masks and targets.")
            self._view_left = self._run.analysis.view_left()
            self._view_changed = format_time(now_ms(), self._config.timezone)
            self._end_run()
        if self._run and self._run.shape != capture.image.shape:
            self._end_run()
        if self._run is None and self._storage.writer:
            self._run = self._begin_run(self._storage.writer, capture)
        if run := self._run:
            if run.outages != capture.outages:
                run.pause()
            run.outages = capture.outages
            frame = run.frame(capture)
            self._control.offer_frame(frame)
            run.analysis.process(frame)
            self._note_blindness(run.analysis.blind)
        self.frames += 1
        self._frame_at = uptime()
        self._frame_age = self._frame_at - capture.uptime

    def _note_blindness(self, blind: str) -> None:
        if blind != self._blind:
            if blind:
                logger.warning("Blind: %s. This time counts as missing.", REASONS[blind])
            else:
                logger.info("The camera can see again")
            self._blind = blind
            self._storage.poll(commit_now=True)

    def _begin_run(self, writer: LogWriter, first: Capture) -> LiveRun:
        analysis = Analysis(
            self._method.make_pipeline(self._masks),
            self._method,
            writer,
            self._video,
            on_seen=self._control.offer_heads,
            on_logged=lambda sighting, heads, _: self._pose_feed.offer(writer, sighting, heads),
            left=self._view_left,
        )
        run, clock, self._view_left = LiveRun(analysis, first), self._clock, ""
        analysis.begin_run(
            self._feed.source.name,
            run.shape,
            clock.boot_ms + run.uptime_ms,
            live=True,
            synced=clock.synced,
            boot=clock.boot,
            uptime_ms=run.uptime_ms,
        )
        return run

    def _end_run(self) -> None:
        if self._run:
            self._run.analysis.end_run()
            self._run.analysis.finish()
        self._run = None

    def _follow_writer(self) -> None:
        """A new log starts a new run, and only its writer may offer the control socket."""
        if self._storage.writer is not self._writer:
            self._writer, self._run = self._storage.writer, None
            self._control.stop()
            if self._writer:
                self._control.start()

    def _config_stamp(self) -> int | None:
        with suppress(OSError):
            return self._config.path.stat().st_mtime_ns if self._config.path else None
        return None

    def _reload_config(self) -> None:
        if (stamp := self._config_stamp()) == self._config_changed:
            return
        self._config_changed = stamp
        try:
            config = load_config(self._config.path)
        except CrowdgazeError as error:
            logger.warning("%s. Going on with the old settings.", error)
            return
        self._pose_feed.reconfigure(config)
        if config.masks != self._masks:
            logger.info("The masks have changed: beginning a new run")
            self._masks = config.masks
            self._end_run()

    def _tell_systemd(self) -> None:
        status = (
            self._storage.problem
            or self._feed.problem
            or REASONS.get(self._blind)
            or f"Watching {self._feed.source.name}"
        )
        if status != self._notified_status:
            self._notified_status = status
            self._systemd.notify(f"STATUS={' '.join(status.split())}")

    def _started(self) -> str:
        return format_time(now_ms() - round((uptime() - self._began) * 1000), self._config.timezone)
