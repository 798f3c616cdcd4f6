"""Gives back the memory that was needed only to start."""

import ctypes
import mmap
import re
import sys
from pathlib import Path

from crowdgaze.system.resources import release_freed_memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 16 * 2**20
# A read-only part of a library, of which the process has changed no page.
_UNCHANGED = re.compile(r"^(\w+)-(\w+) r-.p .*\.so\b.*\n(?:[A-Z].*\n)*?Anonymous: +0 kB", re.MULTILINE)


def shed_start_up_memory() -> None:
    """Loading a library maps much that never runs again, such as FFmpeg's encoders and onnxruntime's set-up.

    This unmaps it all, and the pages that are still used come back from the page cache. Call it before
    memory is locked.
    """
    release_freed_memory()
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        # From now on the heap keeps what one frame frees for the next, which spares the page faults.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            libc.mallopt(option, _KEPT_BYTES)
        for start, end in _UNCHANGED.findall(Path("/proc/self/smaps").read_text(errors="replace")):
            first, last = int(start, 16), int(end, 16)
            libc.madvise(ctypes.c_void_p(first), ctypes.c_size_t(last - first), mmap.MADV_DONTNEED)
