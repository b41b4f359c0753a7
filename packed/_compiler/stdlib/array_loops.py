"""Loops over NumPy's arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, MutableSequence

Vector = MutableSequence[float]
_LANES, _BLOCK = 8, 128


def fill(array: Vector, number: float) -> None:
    for index in range(len(array)):
        array[index] = number


def pairwise_total(vector: Vector, zero: float) -> float:
    """The sum of floats, in the order in which `numpy.sum` adds them."""
    if len(vector) >= _LANES:
        return zero + _blocks(vector, 0, len(vector))
    for item in vector:
        zero += item
    return zero


def most_at_once(vector: Vector) -> int:
    """Exists only as a fast form."""
    raise NotImplementedError


def _blocks(x: Vector, start: int, stop: int) -> float:
    count = stop - start
    if count > _BLOCK:
        most = most_at_once(x)
        middle = start + (most if count > most else count // 2 // _LANES * _LANES)
        result = _blocks(x, start, middle)
        for at in range(middle, stop, most):
            result += _blocks(x, at, min(at + most, stop))
        return result
    result, end = x[start], start + 1
    if count >= _LANES:
        a, b, c, d = result, x[start + 1], x[start + 2], x[start + 3]
        e, f, g, h = x[start + 4], x[start + 5], x[start + 6], x[start + 7]
        end = stop - count % _LANES
        for i in range(start + _LANES, end, _LANES):
            a, b, c, d = a + x[i], b + x[i + 1], c + x[i + 2], d + x[i + 3]
            e, f, g, h = e + x[i + 4], f + x[i + 5], g + x[i + 6], h + x[i + 7]
        result = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(end, stop):
        result += x[i]
    return result


def dot(first: Vector, second: Vector, result: float) -> float:
    if len(first) != len(second):
        raise ValueError(
            f"shapes ({len(first)},) and ({len(second)},) not aligned: "
            f"{len(first)} (dim 0) != {len(second)} (dim 0)"
        )
    for index in range(len(first)):
        result += first[index] * second[index]
    return result


def is_finite(vector: Vector) -> bool:
    for item in vector:  # noqa: SIM110
        if not math.isfinite(item):
            return False
    return True


def extreme(vector: Vector, is_least: bool) -> float:
    """A NaN wins, as in NumPy."""
    if len(vector) == 0:
        name = "minimum" if is_least else "maximum"
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    best = vector[0]
    for item in vector:
        if (item < best if is_least else item > best) | (item != item):
            best = item
    return best


def has_other_zero(vector: Vector, number: float) -> bool:
    """Whether the number is a zero, and an item is the zero of the other sign."""
    found, sign = False, math.copysign(1.0, number)
    if number == 0:
        for item in vector:
            if (item == 0) & (math.copysign(1.0, item) != sign):
                found = True
    return found


def item_at(operand: Vector, index: int) -> float:
    """A rule makes this the operand itself, if that is a single number."""
    return operand[index]


def combine(
    function: Callable[..., float], result: Vector, first: Vector, second: Vector | None = None
) -> None:
    for index in range(len(result)):
        if second is None:
            result[index] = function(item_at(first, index))
        else:
            result[index] = function(item_at(first, index), item_at(second, index))
