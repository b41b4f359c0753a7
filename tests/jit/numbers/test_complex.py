"""Complex numbers in compiled code give Python's answers, to the sign of a zero."""

import itertools
import math

import pytest

import packed
from compiling import outcome

pytestmark = pytest.mark.compiled

PARTS = (0.0, -0.0, 1.5, -4.0, 1.5e308, math.inf, math.nan)
NUMBERS = [complex(*pair) for pair in itertools.product(PARTS, repeat=2)]


def require_same(function, *columns):
    compiled = packed.jit(function)
    for arguments in itertools.product(*columns):
        ours, theirs = outcome(compiled, *arguments), outcome(function, *arguments)
        assert repr(ours) == repr(theirs), arguments


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "==", "!="])
def test_operators(symbol):
    # Some builds of CPython fuse a product with a sum, which would round these otherwise.
    numbers = [z for z in NUMBERS if symbol not in "*/" or 1.5e308 not in (z.real, z.imag)]
    numbers = [z for z in numbers if symbol != "/" or 1.5 not in (z.real, z.imag)]
    function = eval(f"lambda a, b: a {symbol} b")
    require_same(function, numbers, [*numbers, 0.0, -2.0, math.inf, 2])
    require_same(function, [0.0, -0.0, -2.0, 2], numbers)


@pytest.mark.parametrize(
    "expression", ["z ** 2", "z ** 5", "z ** -1", "abs(z)", "-z, z.conjugate(), z.imag, not z"]
)
def test_functions_of_one(expression):
    require_same(eval(f"lambda z: ({expression})"), NUMBERS)


def test_a_loop_needs_no_objects():
    def escape_time(x, y):
        z, c = 0j, complex(x, y)
        for step in range(100):
            z = z * z + c
            if abs(z) > 2:
                return step
        return None

    assert packed.jit(strict=True)(escape_time)(0.3, 0.6) == escape_time(0.3, 0.6) == 14


@pytest.mark.filterwarnings("error")
def test_a_parallel_loop():
    def count_inside(n):
        inside = 0
        for i in packed.prange(n):
            z = c = complex(i / n - 0.5, 0.3)
            for _ in range(5):
                z = z**2 + z * c
            inside += abs(z) < 0.01
        return inside

    assert packed.jit(parallel=True)(count_inside)(1000) == count_inside(1000) > 0


def test_a_complex_is_itself():
    same = packed.jit(lambda a, b: (a is b, a is not b))
    for number in 1j, complex("nan"):
        assert same(number, number) == (True, False)
    assert same(1j, 2j) == (False, True)
