"""What the compiler and csrc/runtime/memory/allocation.c ask of the cycle collector."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def objects_collected() -> int:
    """How many the collector has freed since Python started."""
    return sum(generation["collected"] for generation in gc.get_stats())


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Spares the collector going over the IR again and again, unless a thread could notice."""
    pauses = gc.isenabled() and len(sys._current_frames()) == 1
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()
