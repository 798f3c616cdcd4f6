"""What videos and streams share: OpenCV's FFmpeg reader."""

import os

import cv2

TIMEOUT_MS = 4000


def open_capture(address: str, *, live: bool) -> cv2.VideoCapture:
    # Each decoder thread holds frames, and adds one of delay. A stream must keep up, so it gets two.
    options = [cv2.CAP_PROP_N_THREADS, 2 if live else 1]
    if live:
        # Opening waits for a key frame, which may be some seconds off.
        options += [
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
            2 * TIMEOUT_MS,
            cv2.CAP_PROP_READ_TIMEOUT_MSEC,
            TIMEOUT_MS,
        ]
    # As text, a file name that is not UTF-8 crashes OpenCV.
    return cv2.VideoCapture(os.fsencode(address), cv2.CAP_FFMPEG, options)  # type: ignore[call-overload]
