"""How the interpreter and the C library are set for a process that serves."""

import ctypes
import gc
import sys

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8  # from malloc.h


def tune() -> None:
    # A commit takes the GIL several times, and must not wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    # Requests and evaluations make many short-lived objects, and almost no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    # With a heap for each thread, glibc holds on to half as much again as is in use.
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """The panes that a rebuild replaced lie in cycles, which are seldom collected otherwise. Saved
    panes leave memory too, and glibc would keep the gaps in its heap."""
    gc.collect()
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
