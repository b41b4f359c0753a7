"""Stores to a column that need no conversion, and arithmetic that checks as it goes."""

import sys
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from packed import Array, Bits, Length, Pile, Unit, f32, i8, i16, i32, i64, u8, u16, u64

both = pytest.mark.parametrize("family", [Array, Pile])
LONG = "long enough to move out of its record"
GOOD_AND_BAD = {
    i32: ([1, -2, 3], 2**31),
    bool: ([True, False, True], 2),
    Annotated[i16, Bits(11)]: ([1, -1024, 1023], 1024),
    i64 | None: ([1, None, 0], "a"),
    packed.text: (["a", LONG, "é"], 1),
    packed.text | None: ([LONG, None, ""], 1),
    Annotated[str, Length(2)]: (["a", "", "é"], "abc"),
    Annotated[datetime, Unit("s")]: ([datetime(2024, 1, day) for day in (1, 2, 3)], None),
    Annotated[Literal["é", LONG], u8]: ([LONG, "é", LONG], "c"),
}


def holders(family, element, count=3):
    flag = Annotated[u8, Bits(3)]
    cls = packed.record_class("Holder", {"before": flag, "v": element, "after": flag})
    rows = family[cls].zeros(count)
    rows["before"] = rows["after"] = 7
    return rows


def values_in(rows):
    assert all(row.before == row.after == 7 for row in rows)
    return [row.v for row in rows]


@both
@pytest.mark.parametrize("element", GOOD_AND_BAD, ids=repr)
def test_a_value_a_list_or_a_column_is_stored_whole_or_not_at_all(family, element):
    good, bad = GOOD_AND_BAD[element]
    rows, others = holders(family, element), holders(family, element)
    for value in good:
        rows["v"] = value
        assert values_in(rows) == [value] * 3
    rows["v"] = good
    others["v"] = rows["v"]
    assert values_in(others) == good
    for refused in bad, [good[1], good[0], bad], good[:2]:
        with pytest.raises((TypeError, ValueError, OverflowError), match=r"Holder\.v"):
            rows["v"] = refused
    assert values_in(rows) == good
    rows[::-1]["v"] = rows["v"]
    assert values_in(rows) == good[::-1]


@both
def test_a_column_of_references_counts_them(family):
    rows, text = holders(family, object), "".join(["a", "b"])
    before = sys.getrefcount(text)
    rows["v"] = text
    assert sys.getrefcount(text) == before + 3
    rows["v"] = [None, text, 1]
    assert sys.getrefcount(text) == before + 1


def test_bytes_are_one_value_and_no_column():
    with pytest.raises(TypeError):
        holders(Pile, u8)["v"] = b"abc"


@both
@pytest.mark.parametrize("number", [i8, u16, i32, u64], ids=repr)
def test_a_sum_in_place_that_wraps_late_leaves_every_row_as_it_was(family, number):
    column = holders(family, number, 1000)["v"]
    limits, ones = np.iinfo(column.dtype), np.ones(1000, column.dtype)
    column[:] = 5
    column[-2:] = np.array([limits.min, limits.max], column.dtype)
    before = column.tolist()
    for step in 1, ones:
        for operation in column.__iadd__, column.__isub__:
            with pytest.raises(OverflowError):
                operation(step)
            assert column.tolist() == before
    column[:-2] += 2
    column[:-2] -= ones[:-2]
    assert column.tolist() == [6] * 998 + before[-2:]


@both
def test_a_sum_in_place_reads_an_overlapping_operand_as_it_was(family):
    column = holders(family, i32, 100)["v"]
    column[:] = 1
    column[1:] += column[:-1]
    column += column
    assert column.tolist() == [2] + [4] * 99


def test_narrow_dot_products_are_exact_or_raise():
    column = holders(Pile, i8, 1000)["v"]
    column[:] = 100
    assert column.dot(np.resize(np.int8([1, -1]), 1000)) == 0
    with pytest.raises(OverflowError, match="dot"):
        column.dot(column)


def test_singles_that_would_overflow_beside_a_vector_stay_as_they_were():
    column = holders(Pile, f32, 100)["v"]
    column[-1] = 2.0**127
    for operation in column.__iadd__, column.__imul__:
        with pytest.raises(OverflowError):
            operation(column.copy())
    assert column.tolist() == [0] * 99 + [2.0**127]
