"""Arrays that take no memory, and so can be longer than anything else."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import packed
from compiling import outcome

pytestmark = pytest.mark.compiled

LONGEST = 2**63 - 1


def repeated(*shape):
    return np.broadcast_to(np.uint8(0), shape)


def claimed(length):
    """Only its first byte is there to be read."""
    return memoryview(as_strided(np.zeros(1, "u1"), (length,), (1,)))


@pytest.mark.parametrize("make", [repeated, claimed, lambda n: np.empty((n, 0), "u1")])
@pytest.mark.parametrize("length", ["len(a)", "a.shape[0]", "len(a[:])", "len(a[::-1])"])
def test_arithmetic_on_a_length_does_not_wrap(make, length):
    function = eval(f"lambda a: {length} + {length} // 4 * 3 + 5")
    checked, unlimited = packed.jit(function), packed.jit(bigint=True)(function)
    for count in 3, 2**62, 2**62 + 1, LONGEST:
        expected = function(a := make(count))
        assert unlimited(a) == expected
        allowed = (expected,) if expected <= LONGEST else (expected, OverflowError)
        assert outcome(checked, a) in allowed


def test_a_product_of_extents_does_not_wrap():
    function = packed.jit(bigint=True)(lambda a: (a.size + a.size // 4 * 3, a.nbytes * 2))
    a = repeated(2**31, 2**32 - 1)
    assert function(a) == function.py_func(a)


def lengthened(a, n):
    a.shape = n, 0
    return len(a)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, n: len(np.zeros((n, 0), "u1")),
        lambda a, n: np.zeros((0, n), "u1").shape[1],
        lambda a, n: len(np.zeros((n, 0), "u1", order="F")),
        lambda a, n: len(a.reshape(n, 0)),
        lengthened,
    ],
)
def test_an_axis_that_is_made_too_long_raises(function):
    compiled = packed.jit(function)
    assert compiled(np.zeros((0, 0), "u1"), 2**62) == 2**62
    with pytest.raises(OverflowError, match="along an axis"):
        compiled(np.zeros((0, 0), "u1"), LONGEST)


def test_an_empty_array_has_numpys_limit_on_its_size():
    function = packed.jit(lambda rows, columns: np.zeros((rows, columns)).size)
    for shape in (2**61, 0), (0, 2**61), (2**59, 0), (0, 2**59), (-1, 0):
        assert outcome(function, *shape) == outcome(function.py_func, *shape)
