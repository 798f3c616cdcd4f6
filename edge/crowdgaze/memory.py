"""Keeps the process's resident memory near what it really uses."""

import ctypes
import sys

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """By itself, glibc gives back only the free pages at the top of its heap."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
