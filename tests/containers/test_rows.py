"""A tuple or dict that is given to a container is data."""

import enum
import math
from dataclasses import InitVar, dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Final, Literal

import numpy as np
import pytest

import packed
from packed import (
    Array,
    Bits,
    HashMap,
    HashSet,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    Ref,
    Unit,
    f32,
    f64,
    i32,
    u8,
)
from tests.schema.random_structs import record

both_families = pytest.mark.parametrize("family", [Array, Pile])


class Suit(enum.Enum):
    SPADES = "s"
    HEARTS = "h"


class P(PackedObject):
    x: i32
    y: i32


class Shape(PackedObject):
    centre: P
    corners: Array[P]


Moment = Annotated[datetime, Unit("ms", tz="UTC")]


@both_families
@pytest.mark.parametrize("short", [{"x": 1}, (2,)])
def test_every_way_in_refuses_a_short_row(family, short):
    points = family[P]([(5, 6)])
    ways = [
        lambda: family[P]([short]),
        lambda: family[P].shared([short]),
        lambda: points.append(short),
        lambda: points.insert(0, short),
        lambda: points.heappush(short),
        lambda: points.extend([(1, 2), short]),
        lambda: points.copy_from([short]),
        lambda: points + [short],  # noqa: RUF005
        lambda: family[P | None]([short]),
        lambda: family[Shape]([(short, [])]),
        lambda: family[Shape]([((1, 2), [short])]),
        lambda: Shape(P(), [short]),
        lambda: HashMap[i32, P]({1: short}),
    ]
    for way in ways:
        with pytest.raises(TypeError, match=r"P\.y is missing from the row"):
            way()
    assert points == [P(5, 6)]


def test_the_error_names_the_row():
    with pytest.raises(TypeError, match=r"P\.x is missing") as caught:
        Pile[P]([(1, 2), (3, 4), {"y": 1}])
    assert caught.value.__notes__ == ["at row 2"]


def test_a_constructor_call_still_leaves_zero():
    assert Pile[P]().emplace(1) == P(1) == Shape((1,)).centre == P(1, 0)


@pytest.mark.parametrize(
    "annotation",
    [
        *(i32, f32, bool, Annotated[u8, Bits(3)], i32 | f64, Decimal, P),
        *(str, packed.text, Annotated[str, Length(4)], Annotated[bytes, Length(4)]),
        *(date, Moment, Suit, Annotated[Suit, u8], Annotated[Literal["a", "b"], u8]),
        Annotated[Array[f32], Length(2)],
    ],
)
def test_data_cannot_be_left_out(annotation):
    with pytest.raises(TypeError, match=r"T\.value is missing"):
        Array[record("T", {"first": i32, "value": annotation})]([(1,)])


def test_what_may_be_left_out():
    class Sparse(PackedObject, layout="dense"):
        lock: packed.Lock
        maybe: f64 | None
        label: str | None
        other: Ref[P]
        items: Array[i32]
        index: HashSet[i32]
        zero: i32 = packed.ZERO
        seven: i32 = 7

    assert Pile[Sparse]([(), {}]) == [Sparse()] * 2


def test_classes_that_run_code():
    class Checked(PackedObject):
        day: Annotated[date, Unit("D")]
        size: i32
        year: Final[i32] = 0

        def __post_init__(self):
            self.year = self.day.year

    class Scaled(PackedObject):
        factor: InitVar[int]
        size: i32

        def __post_init__(self, factor):
            self.size *= factor

    class Parsed(PackedObject):
        size: i32
        spare: i32

        def __init__(self, text):
            self.size = len(text)

    assert Pile[Checked]([("2024-03-08", 1)])[0].year == 2024
    assert Pile[Scaled]([(2, 3)])[0].size == Pile[Parsed]([("sixths",)])[0].size == 6
    for cls, row in ((Checked, ("2024-03-08",)), (Scaled, (2,))):
        with pytest.raises(TypeError, match=r"\.size is missing"):
            Pile[cls]([row])


@both_families
@pytest.mark.parametrize(
    ("annotation", "given", "stored"),
    [
        (Moment, "2024-03-08T12:00:00Z", datetime(2024, 3, 8, 12, tzinfo=UTC)),
        (Moment | None, "2024-03-08T13:00+01:00", datetime(2024, 3, 8, 12, tzinfo=UTC)),
        (Moment | None, "", None),
        (Annotated[date, Unit("D")], datetime(2024, 3, 8), date(2024, 3, 8)),
        (Array[Annotated[date, Unit("D")]], ["2024-03-08"], [date(2024, 3, 8)]),
        (date, "2024-03-08", date(2024, 3, 8)),
        (list[date], ["2024-03-08"], [date(2024, 3, 8)]),
        (Decimal, "4.35", Decimal("4.35")),
        (Suit, "HEARTS", Suit.HEARTS),
        (Annotated[Suit, u8], "HEARTS", Suit.HEARTS),
        (packed.text, b"caf\xc3\xa9", "café"),
        (i32, 2.0, 2),
        (Annotated[u8, Bits(3)], np.float32(5), 5),
        (i32 | None, math.nan, None),
        (str | None, math.nan, None),
        (Any, "2024-03-08", "2024-03-08"),
    ],
)
def test_values_convert_as_in_an_import(family, annotation, given, stored):
    cls = record("T", {"value": annotation})
    assert family[cls].from_columns({"value": [given]})[0].value == stored
    for row in ((given,), {"value": given}):
        assert family[cls]([row])[0].value == stored


def test_rows_of_an_ordinary_class_convert():
    @dataclass
    class Sale:
        day: date
        at: Moment
        count: int

    sale = Pile[Sale]([("2024-03-08", "2024-03-08T00:00Z", 2.0)]).load(0)
    assert sale == Sale(date(2024, 3, 8), datetime(2024, 3, 8, tzinfo=UTC), 2)


def test_the_missing_values_of_pandas():
    pd = pytest.importorskip("pandas")
    cls = record("T", {"n": i32 | None, "at": Moment | None, "p": P | None, "day": date | None})
    assert Pile[cls]([(pd.NA, pd.NaT, pd.NA, pd.NaT)]) == [cls()]


@pytest.mark.parametrize(
    ("annotation", "given", "error"),
    [
        (Moment, "n/a", ValueError),
        (Moment, "2024-03-08T12:00:00.0005Z", ValueError),
        (date, "n/a", ValueError),
        (Annotated[Suit, u8], "CLUBS", ValueError),
        (str, 5, TypeError),
        (i32, 2.5, TypeError),
        (i32, math.nan, TypeError),
        (i32, "2", TypeError),
        (u8, 256.0, OverflowError),
        (packed.i64, 2.0**60, TypeError),
    ],
)
def test_what_an_import_refuses_is_refused(annotation, given, error):
    with pytest.raises(error, match=r"T\.value"):
        Pile[record("T", {"value": annotation})]([(given,)])


def test_a_constructor_and_a_store_do_not_convert():
    for refused in (lambda: P(2.0), lambda: Array[i32]([2.0]), lambda: Pile[P]().emplace(2.0)):
        with pytest.raises(TypeError, match="integer"):
            refused()


@pytest.mark.parametrize("annotation", [f64, i32, bool, Moment, packed.text, P])
def test_a_masked_value_is_none_or_an_error(annotation):
    optional, plain = (record("T", {"value": each}) for each in (annotation | None, annotation))
    assert Pile[optional]([(np.ma.masked,)])[0].value is None
    with pytest.raises(ValueError, match=r"T\.value .* masked \(it is not optional\)"):
        Pile[plain]([(np.ma.masked,)])


def test_the_items_of_a_masked_array():
    values = np.ma.array([1.5, 2.5], mask=[False, True])
    assert Array[f64 | None](values) == [1.5, None]
    assert Array[record("T", {"label": str | None})]([(values[1],)])[0].label is None
    with pytest.raises(ValueError, match="masked"):
        Array[f64](values)


def define(fields):
    """As running a notebook's cell again does."""
    names = {**globals(), "__name__": "cell"}
    exec(f"class In(PackedObject):\n n: i32\nclass P(PackedObject):\n {fields}", names)
    return names["P"]


@both_families
def test_a_container_of_an_earlier_definition_converts_by_name(family):
    old = Pile[define("x: i32; inner: In; label: str")]([(1, (2,), "a"), (300, (4,), "b")])
    new = define("label: str; x: f64; inner: In; z: i32 = 7")
    assert list(map(packed.astuple, family[new](old))) == [("a", 1, (2,), 7), ("b", 300, (4,), 7)]
    with pytest.raises(ValueError, match=r"P\.z is missing"):
        family[define("x: i32; z: i32")](old)
    with pytest.raises(OverflowError, match=r"row 1: P\.x"):
        family[define("x: u8")](old)
    with pytest.raises(TypeError, match="another class named P, such as an earlier definition"):
        family[new]().append(old[0])
    with pytest.raises(TypeError, match="another class named P"):
        family[P](old)  # of another module


def test_text_as_a_key_or_an_element_names_its_type():
    for refused in (lambda: HashMap[str, i32], lambda: HashSet[str], lambda: Array[str]):
        with pytest.raises(LayoutError, match=r"packed\.text"):
            refused()


def test_items_of_a_list_reference_are_converted_only_if_they_must_be():
    class Tagged(PackedObject):
        sizes: list[list[int]] | None
        pair: tuple[int, str]

    plain, pair = [[1, None], []], (1.0, 2)
    rows = Array[Tagged]([(plain, pair), ([[1], [2.0]], pair), (((3,),), pair)])
    assert rows[0].sizes is plain
    assert rows[0].pair is pair
    assert repr([row.sizes for row in rows[1:]]) == "[[[1], [2]], [[3]]]"
    with pytest.raises(TypeError, match=r"Tagged\.sizes"):
        rows.append(([["one"]], pair))
