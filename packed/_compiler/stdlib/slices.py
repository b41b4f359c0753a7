"""The arithmetic of slices."""

from __future__ import annotations


def indices(start: int | None, stop: int | None, step: int, length: int) -> tuple[int, int]:
    """The start and stop that `slice.indices` gives."""
    if step == 0:
        raise ValueError("slice step cannot be zero")
    least, most = (-1, length - 1) if step < 0 else (0, length)
    first = (most if step < 0 else least) if start is None else _clamped(start, length, least, most)
    last = (least if step < 0 else most) if stop is None else _clamped(stop, length, least, most)
    return first, last


def _clamped(index: int, length: int, least: int, most: int) -> int:
    return max(index + length, least) if index < 0 else min(index, most)
