"""Whole numbers from a `random.Random`, by the same draws as the standard library makes."""

from __future__ import annotations

from random import Random


def below(generator: Random, count: int) -> int:
    """For a count from 1 to 2**62. The masks change nothing, and tell the compiler so."""
    bits = count.bit_length() & 63
    while (drawn := generator.getrandbits(bits)) >= count:
        pass
    return drawn & 0x3FFF_FFFF_FFFF_FFFF
