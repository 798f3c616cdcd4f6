"""What cheap cameras do to a picture: colour casts, infrared grey, dusk, blur, noise and compression."""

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
