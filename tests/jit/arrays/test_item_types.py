"""Which numbers from an array are still NumPy's, and which are Python's."""

import math
import operator

import numpy as np
import pytest

import packed
from packed import PackedObject, Pile, f32, i32, u8

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.compiled


class Flag(PackedObject, frozen=True):
    is_set: bool


class Pixel(PackedObject):
    shade: u8
    weight: f32
    count: i32


def same(function, *arguments):
    """By repr, which tells True from 1 and a float32 from a float."""
    expected = function(*arguments)
    assert repr(packed.jit(function)(*arguments)) == repr(expected)
    return expected


def test_an_item_that_is_converted_is_pythons():
    def convert(shades, single):
        x, whole = shades[0], int(shades[0])
        others = ~operator.index(x), ~round(x), ~math.floor(x), ~math.ceil(x)
        flag = Flag(x > 1)
        return ~whole, (whole > 0) + (whole > 1), flag.is_set + flag.is_set, others, single * whole

    assert same(convert, np.array([200], "u4"), np.float32(0.1))[:3] == (-201, 2, 2)


def test_an_int_from_a_column_is_pythons_except_to_numpy():
    def read(shades, weights, counts):
        x, (first, _) = shades[0], counts
        products = [w * n for w, n in zip(weights, counts, strict=True)], weights[0] * first
        widened = float(weights[0] * counts[0])
        return ~x, (x > 0) + (x > 1), isinstance(x, np.integer), x.dtype, products, widened

    pixels = Pile[Pixel]([(200, 0.1, 7), (3, 0.3, 9)])
    assert same(read, pixels["shade"], pixels["weight"], pixels["count"])[:3] == (-201, 2, False)


def test_numpys_times_compare_to_numpys_bool():
    early, late = np.timedelta64(1, "s"), np.timedelta64(2, "s")
    assert packed.jit(lambda a, b: (~(a < b), (a < b) + (a < b)))(early, late) == (False, True)


def test_a_result_whose_form_depends_on_a_value():
    def make(a, n):
        return np.array(a, ndmin=n), np.diff(a[::-1], n - 2)

    same(make, np.array([1.0, 2.0]), 2)


def test_a_float32_is_divided_and_scaled_in_its_own_width():
    def compute(x, y):
        return x // y, x // 0.3, divmod(x, y), np.degrees(y), np.radians(y)

    for x, y in (2146591.2, -0.3931192), (-66519468.0, 1.1), (-0.0, 1.1):
        same(compute, np.float32(x), np.float32(y))
