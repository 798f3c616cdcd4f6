"""Bridges the four ways in which libcamera's virtual camera differs from a Pi's, and can stall it.

The Trixie root imports this at the end of picamera2's __init__. The rest of picamera2 runs as it is.
"""

import time
from pathlib import Path
from types import SimpleNamespace

import libcamera
from picamera2.allocators import dmaallocator
from picamera2.picamera2 import CameraManager, Picamera2

STALL = Path("/run/stall-camera")


def processed_modes(self):
    """It has no raw stream to list modes from."""
    stream = self.camera.generate_configuration([libcamera.StreamRole.Viewfinder]).at(0)
    return [{"format": "NV12", "size": (stream.size.width, stream.size.height)}]


def two_plane_buffer(planes):
    """It writes NV12's luma and chroma to separate planes, and picamera2 allocates one."""
    luma, chroma = planes[0], libcamera.FrameBuffer.Plane()
    chroma.fd, chroma.length = luma.fd, luma.length // 3
    chroma.offset = luma.length = chroma.length * 2
    return libcamera.FrameBuffer([luma, chroma])


def paced_delivery(self, flushid=None, deliver=CameraManager.handle_request):
    """It fills buffers as fast as it gets them, whatever the frame rate."""
    if flushid is None:
        time.sleep(0.3)
        if STALL.exists():
            return
    deliver(self, flushid)


# It never sets a frame's status, so picamera2 would keep or drop frames by what the heap last held there.
libcamera.FrameMetadata.status = property(lambda _: libcamera.FrameMetadata.Status.Success)
two_plane_buffer.Plane = libcamera.FrameBuffer.Plane
dmaallocator.libcamera = SimpleNamespace(FrameBuffer=two_plane_buffer)
Picamera2._get_raw_modes = processed_modes
CameraManager.handle_request = paced_delivery
