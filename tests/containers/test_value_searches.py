"""`in`, `index`, `count` and `bisect` on stored values give what they give on a list."""

import bisect
import enum
import itertools
import math
import pickle
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pytest

import packed
from packed import Array, Bits, ByteOrder, Length, Pile, Scale, Unit, f32, f64, i16, i64, u8

PARIS = ZoneInfo("Europe/Paris")
LONG = "long enough to move out of its record "
NOON = datetime(2024, 3, 8, 12)
TWICE = datetime(2024, 10, 27, 2, 30, tzinfo=PARIS)


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


VALUES = {
    i16: [-1, 0, 1, 256],
    Annotated[i64, ByteOrder("big")]: [-1, 0, 1, 2**40],
    f32: [-0.0, 0.0, 0.5, 2.0**24],
    f64: [-0.0, 0.0, 0.1, 1.0, math.inf],
    bool: [False, True],
    packed.text: ["", "a", "ba", "é", "first name", "final name", f"{LONG}1", f"{LONG}2"],
    Annotated[str, Length(3)]: ["", "a", "ab", "bb", "é"],
    Annotated[bytes, Length(2)]: [b"\0\0", b"a\0", b"ab"],
    Annotated[datetime, Unit("s")]: [NOON, NOON + timedelta(seconds=1)],
    Annotated[datetime, Unit("s", tz=PARIS.key)]: [
        NOON.replace(tzinfo=PARIS),
        TWICE.replace(day=1),
    ],
    Annotated[date, Unit("D")]: [date(1970, 1, 1), NOON.date()],
    Annotated[Side, u8]: [Side.BUY, Side.SELL, 3],
    Annotated[Literal["b", "a"], u8]: ["a", "b"],
    Annotated[Literal[1, True, 2], u8]: [1, True, 2],
    Annotated[Decimal, Scale(2)]: [Decimal(0), Decimal("0.5"), Decimal(1)],
}
STRANGERS = [
    *(None, 2, 1.0, 2**24 + 1, 2**70, math.nan, "abcd", "a\0", "\ud800", b"a", Decimal("0.501")),
    *(NOON.replace(microsecond=1), NOON.replace(hour=11, tzinfo=UTC)),
]
WANTED = [value for values in VALUES.values() for value in values] + STRANGERS
every_type = pytest.mark.parametrize("element", VALUES, ids=repr)


def assert_found_alike(stored, wanted):
    listed = list(stored)
    for value in wanted:
        assert (value in stored, stored.count(value)) == (value in listed, listed.count(value))
        if value in listed[230:]:
            assert stored.index(value, 230) == listed.index(value, 230)


@every_type
@pytest.mark.parametrize("is_optional", [False, True])
def test_values_of_any_class_are_found_as_in_a_list(element, is_optional):
    values = random.Random(0).choices(VALUES[element] + [None] * is_optional, k=500)
    stored = Array[element | None if is_optional else element](values)
    assert_found_alike(stored, WANTED)
    assert_found_alike(stored[::-2], VALUES[element])


def test_both_instants_of_an_hour_that_repeats_are_equal_in_their_zone():
    times = Array[Annotated[datetime, Unit("s", tz=PARIS.key)]]([TWICE, TWICE.replace(fold=1)])
    assert times.count(TWICE) == 2
    assert_found_alike(times, [TWICE.replace(fold=1), TWICE.astimezone(UTC)])


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("element", [*VALUES, Annotated[i16, Bits(10)]], ids=repr)
def test_bisect_agrees_with_a_sorted_list(family, element):
    kinds = VALUES.get(element, [-3, 0, 5])
    values = sorted(random.Random(0).choices(kinds, k=40))
    holder = packed.record_class("Holder", {"before": Annotated[u8, Bits(3)], "v": element})
    rows = family[holder]((7, value) for value in values)
    for value in kinds:
        assert rows.bisect(value, "v") == bisect.bisect_right(values, value)
        assert rows.bisect(value, "v", side="left") == bisect.bisect_left(values, value)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", "b", "é"],
        [-(2**70), -1, 2, 2, 2.5, 2**60],
        [(), (1,), (1, "a"), (1, "a", (2,)), (1.5, "b"), (2, "a")],
    ],
)
def test_bisect_on_references_puts_none_and_nan_last(values, side):
    holder = packed.record_class("Holder", {"held": object})
    rows = Pile[holder]([(each,) for each in [None, *values[::-1], math.nan]])
    rows.sort(by="held")
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    for value in values:
        assert rows.bisect(value, by="held", side=side) == search(values, value)
    assert rows.bisect(None, by="held", side="left") == len(values)
    with pytest.raises(TypeError):
        rows.bisect(b"", by="held")


def test_references_to_tuples_and_integers_compare_as_python_does():
    holder = packed.record_class("Holder", {"held": object}, order=True)
    groups = [
        [-(2**70), -5, 300, 300.0, 2**60],
        [(), (300,), (300.0,), (300, (((("a",),),),)), (301,)],
    ]
    for one, other in (pair for group in groups for pair in itertools.product(group, group)):
        first, second = holder(one), holder(pickle.loads(pickle.dumps(other)))
        assert (first == second, first < second) == (one == other, one < other)
