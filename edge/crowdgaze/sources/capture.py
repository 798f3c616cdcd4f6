"""What videos and streams share: OpenCV's FFmpeg reader."""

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
    if address.isprintable():
        return cv2.VideoCapture(address, cv2.CAP_FFMPEG, options)
    if live:
        return cv2.VideoCapture()
    # A file name that is not UTF-8 crashes OpenCV.
    with open(address, "rb") as file:
        return cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG, options)
