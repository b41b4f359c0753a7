"""Arithmetic on ints that takes a loop."""

from __future__ import annotations

import math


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


def greatest_common_divisor(first: int, second: int) -> int:
    while second:
        first, second = second, first % second
    return abs(first)


def least_common_multiple(first: int, second: int) -> int:
    return abs(first // greatest_common_divisor(first, second) * second) if first and second else 0


def integer_root(number: int) -> int:
    if number < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(number))  # which can be one too large, once the number has been rounded
    return root - (root * root > number)
