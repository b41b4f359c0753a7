"""What csrc/runtime/memory/allocation.c asks of the cycle collector."""

from __future__ import annotations

import gc


def objects_collected() -> int:
    """How many the collector has freed since Python started."""
    return sum(generation["collected"] for generation in gc.get_stats())
