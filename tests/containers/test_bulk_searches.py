"""Sorts, comparisons, searches and fills that the core does on stored values, against a list's."""

import bisect
import math
import random
from typing import Annotated

import pytest

import packed
from packed import Array, ByteOrder, Length, Pile, f32, f64, i8, i64, u8, u64
from tests.records.shapes import Point

pytestmark = pytest.mark.parametrize("family", [Array, Pile])

LONG = "long enough to move out of its record "
REALS = [-math.inf, -1.5, -0.0, 0.0, 2.0, 2.0**60, math.inf]
VALUES = {
    i8: [-128, -1, 0, 2, 127],
    i64: [-(2**63), -1, 0, 2, 2**53 + 1, 2**63 - 1],
    Annotated[u64, ByteOrder("big")]: [0, 2, 256, 2**64 - 1],
    f32: REALS,
    f64: REALS,
    bool: [False, True],
    Annotated[str, Length(3)]: ["", "a", "ab", "é"],
    packed.text: ["", "a", f"{LONG}1", f"{LONG}2"],
}
every_type = pytest.mark.parametrize("element", VALUES, ids=repr)


def holder(element):
    return packed.record_class("Holder", {"before": u8, "v": element, "after": u8})


@every_type
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 300])
def test_optional_values_sort_stably_with_the_missing_last(family, element, reverse, count):
    missing = [None, math.nan] if element in (f32, f64) else [None]
    values = random.Random(count).choices([*VALUES[element], *missing, *missing], k=count)
    present = [i for i, value in enumerate(values) if value is not None and value == value]
    expected = sorted(present, key=values.__getitem__, reverse=reverse)
    expected += sorted(set(range(count)) - set(present))
    rows = family[holder(element | None)]((i % 2, value, 0) for i, value in enumerate(values))
    assert list(rows.argsort("v", reverse=reverse)) == expected
    assert list(family[element | None](values).argsort(reverse=reverse)) == expected
    by_both = sorted(expected, key=lambda i: i % 2)
    assert list(rows.argsort(["before", "v"], reverse=[False, reverse])) == by_both


@every_type
@pytest.mark.parametrize("other_family", [Array, Pile])
def test_containers_of_text_and_optional_values_compare_by_value(family, other_family, element):
    for kind, values in (element, VALUES[element]), (element | None, [*VALUES[element], None]):
        rows = [(1, values[i % len(values)], 2) for i in range(2100)]
        one, other = family[holder(kind)](rows), other_family[holder(kind)](rows)
        for a in values:
            for b in values:
                one[-2].v, other[-2].v = a, b
                assert (one == other) == (one[::-2] == other[::-2] and a == b) == (a == b)


def test_what_lies_behind_none_or_a_terminator_does_not_count(family):
    one, other = (Array[i8 | None].from_buffer(bytes([0, n, 1, 5, 0, 9 - n])) for n in (7, 0))
    assert family[i8 | None](one) == other and list(one.argsort()) == [1, 0, 2]
    assert one["value"].sum() == 5
    name = Annotated[str, Length(3), packed.Encoding(terminated=True)]
    assert family[name](["a"]) == Array[name].from_buffer(b"a\0z")
    assert family[f64 | None]([math.nan]) != family[f64 | None]([math.nan])
    assert family[Point | None]([None, Point(1, 2)]) != family[Point | None]([None, Point(1, 3)])


@pytest.mark.parametrize("element", list(VALUES)[:6], ids=repr)
def test_a_number_is_found_as_in_a_list(family, element):
    filler = VALUES[element][-1]
    numbers = family[element]([filler] * 2047 + VALUES[element] * 2)
    wanted = [
        *VALUES[i64],
        *REALS,
        2**60,
        2**60 + 1,
        2**64 - 1,
        10**400,
        2.1,
        1e300,
        math.nan,
        True,
    ]
    for part in (numbers, numbers[::-3], numbers[:0]):
        values = list(part)
        for value in wanted:
            assert (value in part) == (value in values), value
            for span in ((0, 9999), (2050, 9999), (-9, -2), (9999, 0)):
                if value in values[slice(*span)]:
                    assert part.index(value, *span) == values.index(value, *span)
                else:
                    with pytest.raises(ValueError):
                        part.index(value, *span)


@every_type
def test_bisect_agrees_with_a_list(family, element):
    values = sorted(VALUES[element] * 2)
    stored = values + [math.nan] * 9 * (element in (f32, f64))
    bare, rows = family[element](stored), family[holder(element)]((0, v, 0) for v in stored)
    others = ["b"] if isinstance(values[0], str) else [*REALS, 1, 2, 2**53, 2**60, 2**60 + 1, 0.5]
    for value in (*values, *others):
        for side, search in ("left", bisect.bisect_left), ("right", bisect.bisect_right):
            found = bare.bisect(value, side=side), rows.bisect(value, "v", side=side)
            assert found == (search(values, value),) * 2, (value, side)


@pytest.mark.parametrize("element", list(VALUES)[:6], ids=repr)
def test_a_number_fills_only_its_own_column_and_rows(family, element):
    rows = family[holder(element)]([(1, 0, 2)] * 5)
    value = VALUES[element][-1]
    rows[::-2]["v"] = value
    assert list(map(packed.astuple, rows)) == [(1, 0 if i % 2 else value, 2) for i in range(5)]
