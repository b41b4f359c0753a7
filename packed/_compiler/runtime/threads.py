"""The size of the pool in csrc/runtime/pool.c."""

from packed import _core


def set_threads(count: int) -> None:
    """Sets the number of threads, the caller's included, that later `prange` loops may use.

    The default is `PACKED_THREADS`, or else the number of processors that the process may use.
    """
    _core.runtime["set_threads"](count)
