"""`packed.prange` and `packed.set_threads`. The pool is in csrc/runtime/threads/thread_pool.c."""

from typing import SupportsIndex, overload

from packed import _core


@overload
def prange(stop: SupportsIndex, /) -> range: ...
@overload
def prange(start: SupportsIndex, stop: SupportsIndex, step: SupportsIndex = 1, /) -> range: ...
def prange(*bounds: SupportsIndex) -> range:
    """`range`. Under `packed.jit(parallel=True)`, a loop over it is split among threads."""
    return range(*bounds)


def set_threads(count: int) -> None:
    """Sets the number of threads, the caller's included, that later `prange` loops may use.

    The default is `PACKED_THREADS`, or else the number of processors that the process may use.
    """
    _core.runtime["set_threads"](count)
