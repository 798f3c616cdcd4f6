"""Keeps the process's memory small and out of swap, and makes changes to a folder durable."""

import ctypes
import os
import sys
from pathlib import Path

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_ARENA_MAX = -8
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def release_freed_memory() -> None:
    """By itself, glibc gives back only the free pages at the top of its heap."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which costs the service 1 MiB. Call it before they start."""
    if _LIBC and hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def keep_out_of_swap() -> bool:
    """Locks each page in memory once it is used, so that no frame is written to the card. Whether it could.

    It takes root, or no limit on locked memory, which the installer arranges.
    """
    if not _LIBC:
        return False
    import resource  # Unix only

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
