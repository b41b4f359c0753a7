"""A stable sort of anything that has `len`, indexing and `<`."""

from typing import Any

import numpy

from packed._jit.ops.steps import compiled, has_nan


@compiled
def stable_order(keys: Any, reverse: bool) -> Any:
    """The indices of `keys` in sorted order, by merging runs of twice the length in each pass."""
    count = len(keys)
    order, merged = numpy.empty(count, numpy.int64), numpy.empty(count, numpy.int64)
    for index in range(count):
        order[index] = index
        # Where Python leaves a NaN depends on the very comparisons that its sort makes.
        if count > 1 and has_nan(keys[index]):
            raise ValueError("compiled code cannot sort by a key that is NaN: leave those out")
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for index in range(start, end):
                from_right = left == middle
                if left < middle and right < end:
                    lower, upper = (left, right) if reverse else (right, left)
                    from_right = bool(keys[order[lower]] < keys[order[upper]])
                merged[index] = order[right if from_right else left]
                right += int(from_right)
                left += 1 - int(from_right)
        order, merged = merged, order
        width *= 2
    return order
