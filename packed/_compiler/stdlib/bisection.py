"""`bisect`. It makes the same comparisons as the original."""

from __future__ import annotations

from collections.abc import Sequence


def bisect(items: Sequence[float], wanted: float, is_left: bool) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if items[middle] < wanted if is_left else not wanted < items[middle]:
            low = middle + 1
        else:
            high = middle
    return low
