"""Loops over NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable, MutableSequence

Vector = MutableSequence[float]
_LANES, _BLOCK = 8, 128


def fill(array: Vector, number: float) -> None:
    for index in range(len(array)):
        array[index] = number


def _term(first: Vector, second: Vector | None, index: int) -> float:
    return first[index] if second is None else first[index] * second[index]


def total(first: Vector, second: Vector | None) -> float:
    """The sum of a vector's integers, or of their products with another's."""
    result: float = 0
    for index in range(len(first)):
        result += _term(first, second, index)
    return result


def pairwise_total(first: Vector, second: Vector | None, zero: float) -> float:
    """The same for floats, in the order in which `numpy.sum` adds them."""
    if len(first) >= _LANES:
        return zero + _blocks(first, second, 0, len(first))
    for index in range(len(first)):
        zero += _term(first, second, index)
    return zero


def _blocks(x: Vector, y: Vector | None, start: int, stop: int) -> float:
    count = stop - start
    if count > _BLOCK:
        middle = start + count // 2 // _LANES * _LANES
        return _blocks(x, y, start, middle) + _blocks(x, y, middle, stop)
    a, b, c, d = _four(x, y, start)
    e, f, g, h = _four(x, y, start + 4)
    end = stop - count % _LANES
    for at in range(start + _LANES, end, _LANES):
        low, high = _four(x, y, at), _four(x, y, at + 4)
        a, b, c, d = a + low[0], b + low[1], c + low[2], d + low[3]
        e, f, g, h = e + high[0], f + high[1], g + high[2], h + high[3]
    result = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for at in range(end, stop):
        result += _term(x, y, at)
    return result


def _four(x: Vector, y: Vector | None, at: int) -> tuple[float, float, float, float]:
    return _term(x, y, at), _term(x, y, at + 1), _term(x, y, at + 2), _term(x, y, at + 3)


def dot(first: Vector, second: Vector, zero: float | None) -> float:
    """There is a `zero` for floats."""
    if len(first) != len(second):
        raise ValueError(
            f"shapes ({len(first)},) and ({len(second)},) not aligned: "
            f"{len(first)} (dim 0) != {len(second)} (dim 0)"
        )
    return total(first, second) if zero is None else pairwise_total(first, second, zero)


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
