"""The little of libcamera that goes with the fake picamera2."""

from picamera2 import switch

Transform = dict


class Camera:
    def acquire(self):
        if switch("busy").exists():
            raise RuntimeError("Failed to acquire camera: Device or resource busy")

    def release(self):
        pass


class CameraManager:
    @staticmethod
    def singleton():
        return {"/base/camera": Camera()}
