"""The core reads and stores a column after its first use, and gives what a long column gives."""

import enum
import gc
import operator
import weakref
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Final, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    PackedObject,
    Pile,
    Scale,
    Unit,
    f32,
    i16,
    i32,
    i64,
    u8,
    u64,
)

PARIS = ZoneInfo("Europe/Paris")
NOON = datetime(2024, 3, 8, 12)
both_families = pytest.mark.parametrize("family", [Array, Pile])


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


KINDS = {
    "integer": (i16, [-3, 0, 300]),
    "single": (f32, [-0.5, 0.0, 2.0]),
    "big-endian": (Annotated[i32, ByteOrder("big")], [-3, 0, 70_000]),
    "bool": (bool, [True, False, False]),
    "enum": (Annotated[Side, u8], [Side.SELL, Side.BUY, 7]),
    "signed bits": (Annotated[i32, Bits(11)], [-1024, 0, 1023]),
    "wide bits": (Annotated[u64, Bits(64)], [2**64 - 1, 0, 5]),
    "one bit": (Annotated[bool, Bits(1)], [True, False, False]),
    "date": (Annotated[date, Unit("D")], [date.min, NOON.date(), date(1969, 1, 1)]),
    "time": (Annotated[datetime, Unit("ms")], [NOON, NOON.replace(year=1900), NOON]),
    "zoned": (
        Annotated[datetime, Unit("s", tz=PARIS.key)],
        [NOON.replace(month=month, tzinfo=PARIS) for month in (1, 7, 8)],
    ),
    "duration": (Annotated[timedelta, Unit("s")], [timedelta(-1), timedelta(0), timedelta(9)]),
    "decimal": (Annotated[Decimal, Scale(2)], [Decimal("-0.25"), Decimal(0), Decimal(3)]),
    "reference": (object, [[1], None, "a"]),
    "text": (packed.text, ["", "long enough to move out of its record", "a"]),
    "other text": (packed.text, ["a", "é", ""]),
    "fixed text": (Annotated[str, packed.Length(3)], ["abc", "", "a"]),
    "choice": (Annotated[Literal["no", "yes"], u8], ["yes", "no", "no"]),
    "optional": (i16 | None, [-3, None, 0]),
    "optional float": (f32 | None, [None, 0.0, 0.5]),
    "optional bool": (bool | None, [True, False, None]),
    "optional enum": (Annotated[Side, u8] | None, [Side.SELL, Side.BUY, None]),
    "optional date": (Annotated[date, Unit("D")] | None, [None, NOON.date(), date(1970, 1, 1)]),
    "optional duration": (
        Annotated[timedelta, Unit("s")] | None,
        [timedelta(0), timedelta(1), None],
    ),
}


def records(family, annotation, values):
    fields = {"low": Annotated[u8, Bits(3)], "x": annotation, "high": Annotated[u8, Bits(2)]}
    rows = family[packed.record_class("Row", fields)]([(5, value, 2) for value in values])
    assert len(rows["x"]) == len(values)  # the first use
    return rows


@both_families
@pytest.mark.parametrize("kind", KINDS)
def test_short_and_long_columns_agree(family, kind):
    annotation, values = KINDS[kind]
    long = records(family, annotation, values * 100)
    whole, short = long["x"], long[2::-1]["x"]
    assert short.tolist() == whole[2::-1].tolist() == values[::-1]
    assert (type(short), short.dtype, short.dtype.metadata, short.flags.writeable) == (
        type(whole),
        whole.dtype,
        whole.dtype.metadata,
        whole.flags.writeable,
    )
    assert long[:0]["x"].tolist() == []


@both_families
@pytest.mark.parametrize("kind", KINDS)
def test_a_column_is_stored_without_touching_its_neighbours(family, kind):
    annotation, values = KINDS[kind]
    rows, other = records(family, annotation, values), records(family, annotation, values[::-1])
    rows["x"] = other["x"]
    assert rows == other
    rows["x"] = rows["x"][::-1]
    assert list(map(packed.astuple, rows)) == [(5, value, 2) for value in values]
    with pytest.raises(ValueError, match="shape"):
        rows["x"] = other["x"][:2]


@both_families
@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        ("signed bits", 1024),
        ("signed bits", -1025),
        ("date", -(2**63)),
        ("date", 2**32),
        ("time", -(2**63)),
    ],
)
def test_a_value_of_the_right_dtype_may_still_not_fit(family, kind, stored):
    rows = records(family, *KINDS[kind])
    before, column = rows.copy(), rows["x"][::-1].copy()
    np.asarray(column).view(f"i{column.itemsize}")[2] = stored
    with pytest.raises((OverflowError, ValueError), match=r"Row\.x"):
        rows["x"] = column
    assert rows == before


def test_a_zoned_column_is_no_naive_one():
    naive, zoned = (
        records(Pile, Annotated[datetime, Unit("s", tz=tz)], []) for tz in (None, "UTC")
    )
    naive.append((0, NOON, 0))
    zoned.append((0, NOON.replace(tzinfo=UTC), 0))
    columns = naive["x"], zoned["x"]
    for rows, column in zip((zoned, naive), columns, strict=True):
        with pytest.raises((TypeError, ValueError), match="zone"):
            rows["x"] = column


@both_families
def test_a_view_keeps_its_storage_in_place_and_a_final_field_whole(family):
    rows = family[packed.record_class("Row", {"id": Final[i64], "x": i64})]([(1, 2)])
    for _ in range(2):
        column = rows["x"]
        with pytest.raises(BufferError):
            rows.reserve(100)
        assert not rows["id"].flags.writeable
        with pytest.raises(ValueError, match="WRITEABLE"):
            rows["id"].flags.writeable = True
        with pytest.raises(packed.AssignmentError):
            rows["id"] = rows["id"].copy()
    del rows
    assert column.tolist() == [2]


def test_read_only_storage_stays_so():
    rows = Array[packed.record_class("Row", {"x": i64})].from_buffer(bytes(16))
    for _ in range(2):
        assert not rows["x"].flags.writeable
        with pytest.raises(packed.AssignmentError):
            rows["x"] = rows["x"].copy()


def test_a_class_whose_columns_were_read_can_be_freed():
    class Passing(PackedObject):
        x: i32
        at: Annotated[time, Unit("s")]

    assert [len(Pile[Passing].zeros(2)[name]) for name in ("x", "x", "at")] == [2, 2, 2]
    watched = weakref.ref(Passing)
    del Passing
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "reference"])
def test_a_comparison_with_one_value_is_pythons(kind):
    annotation, values = KINDS[kind]
    column = records(Pile, annotation, values)["x"]
    orders = () if None in values else (operator.lt, operator.le, operator.gt, operator.ge)
    for compare in (operator.eq, operator.ne, *orders):
        for value in values:
            assert compare(column, value).tolist() == [compare(each, value) for each in values]


def test_a_copy_of_an_optional_column_is_free_to_change():
    rows = records(Pile, i16 | None, [1, None, 3])
    column = rows["x"]
    copy = column.copy()
    copy[0], copy[1] = np.ma.masked, 2
    assert (copy.tolist(), copy.sum(), column.tolist()) == ([None, 2, 3], 5, [1, None, 3])
    with pytest.raises(OverflowError, match=r"Row\.x"):
        copy + 32767
    rows["x"] = copy
    assert bytes(rows) == bytes(records(Pile, i16 | None, [None, 2, 3]))


def test_the_rows_of_a_pile_get_a_dtype_of_their_own():
    rows = Pile[packed.record_class("Row", {"x": i16, "y": f32})]([(1, 2), (3, 4)])
    first = np.array(rows)
    first.dtype.names = "a", "b"
    first["a"] = 0
    assert np.array(rows)[["x", "y"]].tolist() == [(1, 2), (3, 4)]


@pytest.mark.parametrize("annotation", [object, str, packed.Ref[int], str | None])
@pytest.mark.parametrize(
    "values", [["a", " "], [1, 2], [True, 2], ["a", float("nan")], [1.0, None]]
)
def test_a_list_of_references_is_imported_as_any_other_column(annotation, values):
    cls = Pile[packed.record_class("Row", {"x": annotation})]

    def outcome(column):
        try:
            return repr(cls.from_columns({"x": column})["x"].tolist())
        except (TypeError, ValueError) as error:
            return str(error)

    assert outcome(values) == outcome(tuple(values))
