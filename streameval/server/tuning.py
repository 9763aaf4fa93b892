"""How the interpreter and the C library are set for a process that serves."""

import ctypes
import gc
import sys

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def tune() -> None:
    # A commit takes the GIL several times, and must not wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    # Requests and evaluations make many short-lived objects, and almost no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    if mallopt := getattr(_LIBC, "mallopt", None):
        # With a heap for each thread, glibc holds on to half as much again as is in use.
        mallopt(_M_ARENA_MAX, 1)
        # Left to itself, it comes to put arrays of 32 MB in the heap, where they leave gaps.
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)


def return_free_memory() -> None:
    """Give the gaps in glibc's heap back to the system."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
