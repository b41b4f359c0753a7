"""Arithmetic that takes a loop, or many branches."""

from __future__ import annotations

import math
from random import Random


def power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent:
            base *= base
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    result, base = 1 % modulus, base % modulus
    while exponent > 0:
        if exponent & 1:
            result = result * base % modulus
        exponent >>= 1
        base = base * base % modulus
    return result


def gcd(first: int, second: int) -> int:
    while second:
        first, second = second, first % second
    return abs(first)


def lcm(first: int, second: int) -> int:
    return abs(first // gcd(first, second) * second) if first and second else 0


def isqrt(number: int) -> int:
    if number < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(number))  # which can be one too large, once the number has been rounded
    return root - (root * root > number)


def draw_below(generator: Random, count: int) -> int:
    """By the same draws as the standard library makes, for a count from 1 to 2**62."""
    bits = count.bit_length() & 63  # the masks change nothing, and tell the compiler so
    while (drawn := generator.getrandbits(bits)) >= count:
        pass
    return drawn & 0x3FFF_FFFF_FFFF_FFFF


def infinite_product(a: float, b: float, x: float, y: float) -> complex:
    """`complex(a, b) * complex(x, y)` by Annex G of the C standard, where it has given two NaNs."""
    has_overflowed = _is_infinite(a * x, b * y) or _is_infinite(a * y, b * x)
    if not (has_overflowed or _is_infinite(a, b) or _is_infinite(x, y)):
        return complex(math.nan, math.nan)
    (a, b), (x, y) = _direction(a, b), _direction(x, y)
    return complex(math.inf * (a * x - b * y), math.inf * (a * y + b * x))


def _is_infinite(real: float, imaginary: float) -> bool:
    return math.isinf(real) or math.isinf(imaginary)


def _direction(a: float, b: float) -> tuple[float, float]:
    if _is_infinite(a, b):
        return math.copysign(math.isinf(a), a), math.copysign(math.isinf(b), b)
    return 0.0 if math.isnan(a) else a, 0.0 if math.isnan(b) else b
