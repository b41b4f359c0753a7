"""Compiled code gives Python's answer when a list's items are not what it expected."""

from fractions import Fraction
from types import SimpleNamespace

import pytest

import packed
from compiling import agree
from packed._compiler.ir.printer import show

pytestmark = pytest.mark.compiled

ODD = [True, 2**70, -0.0, 2.5, -7, Fraction(1, 3), 1j]


def combine(left, right, found):
    for a, b in zip(left, right, strict=False):
        found.append((a * b, a - 2, 0.5 + b, a == b))


@pytest.mark.parametrize("usual", [(3, 4), (1.5, 4), (1.5, -2.0)])
def test_either_operand_may_be_unexpected(usual, final_forms):
    compiled = packed.jit(combine)
    compiled([usual[0]], [usual[1]], [])
    pairs = [(a, b) for a in (usual[0], *ODD) for b in (usual[1], *ODD)]
    left, right = map(list, zip(*[usual] * 40, *pairs, *[usual] * 40, strict=True))
    found, expected = [], []
    compiled(left, right, found)
    combine(left, right, expected)
    assert repr(found) == repr(expected)
    assert "call_on_numbers" in "".join(map(show, final_forms))
    with pytest.raises(TypeError, match="unsupported operand"):
        compiled([*left[:40], None], right, found)


class Tally(packed.PackedObject):
    count: int


def scaled(a, b, c):
    return a * b, c


def bump(tallies, rows, numbers):
    found = []
    for tally, row, number in zip(tallies, rows, numbers, strict=True):
        try:
            found.append(tally.count)
        except AttributeError as error:
            found.append(str(error))
        try:
            tally.count = 5
            row[0] = row[1]
        except (AttributeError, TypeError) as error:
            found.append(str(error))
        found.append(scaled(number, numbers[0], numbers[-1]))
    return found


@pytest.mark.parametrize("number", [3, 1.5])
def test_none_and_unexpected_objects_share_a_slow_path(number):
    compiled = packed.jit(bump)
    agree(compiled, [Tally(1), None], [[1, 2], None], [number, number])
    tallies = [Tally(1), None, SimpleNamespace(count=2), Tally(3), Tally(4), 7]
    rows = [None, [1, 2], {1: "a"}, (1, 2), [3, 4], [5, 6]]
    agree(compiled, tallies, rows, [number, 2**70, Fraction(1, 3), True, number, False])
    assert len(compiled.signatures) == 1


@pytest.mark.parametrize("symbol", "+-*/")
def test_operands_that_may_be_ints_or_floats(symbol):
    class Pair(packed.PackedObject):
        a: int | float
        b: int | float

    namespace = {}
    exec(
        f"def f(p): return repr((p.a {symbol} p.b, p.a {symbol} 0.5, 2.0 {symbol} p.b))", namespace
    )
    compiled, numbers = packed.jit(namespace["f"]), (0, -0.0, 3, 2.5, -(2**31), 2**31 + 1, 1e308)
    for a in (*numbers, 2**31 - 1):
        for b in numbers:
            agree(compiled, Pair(a, b))


def masked_shifts(bits, counts):
    seen = []
    for count in counts:
        moved = bits << count
        seen.append((bits & 1 << count, (moved | 5) & 0xFFFFFFFF, (moved * 3 + 1) % 1000003))
    return seen


def test_a_masked_shift_is_fast_for_small_counts_and_right_for_any():
    compiled = packed.jit(masked_shifts)
    for bits in (0b1011, 0, -3, 2**63 - 1, -(2**63)):
        for counts in ([0, 1, 31, 62], [63], [64], [65, 200, 3], [-1]):
            agree(compiled, bits, counts)
    assert not packed.explain(masked_shifts, 5, [1]).slow_lines
