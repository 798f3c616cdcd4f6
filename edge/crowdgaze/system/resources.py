"""Keeps the process's memory small and out of swap, and makes changes to a folder durable."""

import ctypes
import mmap
import os
import re
import sys
from pathlib import Path

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_KEPT_BYTES = 16 * 2**20
# A read-only part of a library, of which the process has changed no page.
_UNCHANGED = re.compile(r"^(\w+)-(\w+) r-.p .*\.so\b.*\n(?:[A-Z].*\n)*?Anonymous: +0 kB", re.MULTILINE)


def release_freed_memory() -> None:
    """By itself, glibc gives back only the free pages at the top of its heap."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def shed_start_up_memory() -> None:
    """Loading a library maps much that never runs again, such as FFmpeg's encoders and onnxruntime's set-up.

    This unmaps it all, and the pages that are still used come back from the page cache. Call it before
    memory is locked.
    """
    release_freed_memory()
    if _LIBC:
        # From now on the heap keeps what one frame frees for the next, which spares the page faults.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            _LIBC.mallopt(option, _KEPT_BYTES)
        for start, end in _UNCHANGED.findall(Path("/proc/self/smaps").read_text(errors="replace")):
            first, last = int(start, 16), int(end, 16)
            _LIBC.madvise(ctypes.c_void_p(first), ctypes.c_size_t(last - first), mmap.MADV_DONTNEED)


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which costs the service 1 MiB. Call it before they start."""
    if _LIBC and hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def keep_out_of_swap() -> bool:
    """Locks each page in memory once it is used, so that no frame is written to the card.

    Returns whether it could. That takes root, or no limit on locked memory, which the installer arranges.
    """
    if not _LIBC:
        return False
    import resource  # here, since Windows lacks it

    # Locking under a finite limit would make allocations fail later. A limit of 0 refuses it now.
    _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard if hard == resource.RLIM_INFINITY else 0, hard))
    return _LIBC.mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT) == 0


def sync_folder(folder: Path) -> None:
    """Makes a rename or a new file in the folder outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
