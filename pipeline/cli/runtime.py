"""Settings of the whole process, which suit threads that pass large batches to kernels."""

import ctypes
import gc
import os
import sys

# glibc's names for them
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Call it before NumPy is imported."""
    # Batches make many short-lived objects, and each full collection walks all of numba's.
    gc.set_threshold(100_000)
    # A thread that returns from a kernel would otherwise wait up to 5 ms for the interpreter.
    sys.setswitchinterval(0.0003)
    # Models fill their tables from the top, so most of a huge page would be cleared in vain.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Fresh pages are dear, so one batch's memory is kept for the next, in whichever thread.
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
