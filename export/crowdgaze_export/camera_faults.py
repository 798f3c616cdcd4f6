"""What cheap cameras do to a picture: colour casts, infrared grey, dusk, blur, noise and compression."""

from fractions import Fraction

import av
import cv2
import numpy as np

_LEVELS = np.arange(256) / 255
_NOISE = np.random.default_rng(0).normal(size=1 << 20).astype(np.float32)


def recolour(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    grey = np.array([0.114, 0.587, 0.299])
    if rng.random() < 0.14:  # infrared, in which skin is pale as it is in the red channel
        mix = np.tile(grey + rng.random() * np.array([-0.114, -0.5, 0.614]), (3, 1))
    else:
        saturation = rng.uniform(0.45, 1.25)
        mix = (saturation * np.eye(3) + (1 - saturation) * grey) * rng.normal(1, 0.06, (3, 1))
    gain = rng.uniform(0.25, 0.6) if rng.random() < 0.07 else rng.uniform(0.75, 1.35)
    haze = rng.uniform(0, 0.3) if rng.random() < 0.3 else rng.uniform(-0.05, 0.05)
    curve = (_LEVELS ** np.exp(rng.normal(-0.08, 0.22)) * (1 - haze) + haze) * gain
    return cv2.LUT(cv2.transform(image, mix), (curve.clip(0, 1) * 255).astype(np.uint8))


def spoil(rng: np.random.Generator, image: np.ndarray, worst_quality: int = 55) -> np.ndarray:
    """Applied at the size at which the camera would have seen it."""
    focus = rng.random()
    if focus < 0.25:
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.9), sigmaY=rng.uniform(0.3, 0.7))
    elif focus < 0.5:  # the halo of a camera's own sharpening
        amount = rng.uniform(0.3, 1.3)
        image = cv2.addWeighted(image, 1 + amount, cv2.blur(image, (3, 3)), -amount, 0)
    if rng.random() < 0.5:
        start = rng.integers(len(_NOISE) - image.size)
        noise = _NOISE[start : start + image.size].reshape(image.shape) * np.float32(rng.uniform(0.5, 5))
        image = (image + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        _, packed = cv2.imencode(
            ".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(worst_quality, 98))]
        )
        unpacked = cv2.imdecode(packed, cv2.IMREAD_COLOR)
        assert unpacked is not None
        image = unpacked
    return image


def smear(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """A soft lens, a slow shutter, or a picture that was enlarged."""
    across, down = rng.uniform(0.5, 1.4), rng.uniform(0.4, 1.1)
    return cv2.GaussianBlur(image, (5, 5), across, sigmaY=down)


def as_video(rng: np.random.Generator, frames: list[np.ndarray]) -> list[np.ndarray]:
    """Through a real video codec, which leaves blocks and traces of one frame in the next."""
    name = "h264" if rng.random() < 0.65 else "mpeg4"
    encoder, decoder = av.CodecContext.create(name, "w"), av.CodecContext.create(name, "r")
    assert isinstance(encoder, av.VideoCodecContext) and isinstance(decoder, av.VideoCodecContext)
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 10)
    encoder.thread_count = decoder.thread_count = 1
    step = str(rng.integers(20, 37) if name == "h264" else rng.integers(2, 10))
    encoder.options = {"qp": step, "preset": "superfast"} if name == "h264" else {"qmin": step, "qmax": step}
    packets = []
    for index, image in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoded = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    return [frame.to_ndarray(format="bgr24") for frame in decoded]
