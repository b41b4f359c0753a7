"""dtypes, the buffer protocol's format, from_numpy and from_columns."""

import dataclasses
from typing import Annotated

import numpy as np
import pytest

import packed
from interop_samples import (
    SAMPLES,
    Box,
    Country,
    Label,
    Note,
    Padded,
    Point,
    Quad,
    Ring,
    Tagged,
    Word,
    both_containers,
    every_byte_form,
    record_class,
    sample,
)
from packed import Array, Bits, Pile, f64, i32, i64, u8


def test_dtype_has_the_layout():
    assert packed.dtype(Padded) == np.dtype(
        [("small", "u1"), ("large", "u4"), ("last", "u1")], align=True
    )
    point = [("x", "i4"), ("y", "i4")]
    assert packed.dtype(Quad) == np.dtype([("corners", point, 2), ("matrix", "f4", (2, 3))])
    assert packed.dtype(Label) == np.dtype([("raw", "V4"), ("name", "S8"), ("code", "S4")])
    assert dict(packed.dtype(Word).fields) == {"number": ("u4", 0), "octets": ("V5", 0)}
    assert packed.dtype(i64) == np.int64


def test_pointers_have_no_dtype():
    with pytest.raises(TypeError, match="text"):
        packed.dtype(Note)
    for kind in (Array, Pile):
        with pytest.raises(TypeError, match="points"):
            np.asarray(kind[Ring].zeros(1))


@every_byte_form
def test_the_buffer_format_agrees_with_the_dtype(name):
    rows = sample(Array, name)
    dtype = packed.dtype(SAMPLES[name][0])
    seen = np.asarray(memoryview(rows))
    assert seen.nbytes == 3 * dtype.itemsize and seen.shape == (3, *dtype.shape)
    if name in ("plain bytes", "bare union"):
        assert seen["value"].tobytes() == bytes(rows)
    elif name != "union":
        assert seen.dtype == dtype.base


def test_memoryview_indexes_plain_numbers():
    assert memoryview(Array[i64]([1, -2])).tolist() == [1, -2]


def test_asarray_views_an_array_and_copies_a_pile():
    array, pile = sample(Array, "nested"), sample(Pile, "nested")
    np.asarray(array)["origin"]["x"][1] = 70
    assert array[1].origin.x == 70
    assert np.asarray(pile)[1].item() == ((1, -1), (2, 7), 251)
    assert not np.asarray(pile).flags.writeable and np.array(pile).flags.writeable
    with pytest.raises(ValueError, match="cannot be viewed"):
        np.asarray(pile, copy=False)
    assert np.asarray(sample(Pile, "text"))["raw"][0].tobytes() == b"\7\10\0\0"


@both_containers
@every_byte_form
def test_round_trip(kind, name):
    rows = sample(kind, name)
    for part in (rows, rows[::-2], rows[:0]):
        assert type(rows).from_numpy(np.asarray(part).copy()) == part.copy()


@both_containers
def test_from_numpy_matches_by_name(kind):
    source = np.array([(1.5, 2, 3), (0, 5, 6)], [("other", "f8"), ("y", ">i8"), ("x", "u1")])
    points = kind[Point].from_numpy(source)
    source["x"] = 0
    points.append(Point())
    assert list(points) == [Point(3, 2), Point(6, 5), Point()]
    with pytest.raises(TypeError, match="named"):
        kind[Point].from_numpy(np.zeros((2, 2), "i4"))
    with pytest.raises(TypeError, match="NumPy array"):
        kind[Point].from_numpy([(1, 2)])


def test_bitfields_packed_differently_are_refused():
    first = record_class("First", {"a": Annotated[u8, Bits(3)], "b": Annotated[u8, Bits(5)]})
    second = record_class("Second", {"a": Annotated[u8, Bits(4)]}, {"a": 0})
    with pytest.raises(ValueError, match="bitfield a"):
        Array[second].from_numpy(np.asarray(Array[first].zeros(1)))


def test_an_imported_lock_is_free():
    counters = sample(Array, "lock")
    with counters[0].lock:
        copies = type(counters).from_numpy(np.asarray(counters))
    assert bytes(copies[0]) == bytes(counters[0])


@both_containers
def test_from_columns(kind):
    boxes = kind[Box].from_columns(
        {
            "shade": range(2),
            "extent": [Point(5, 6), (7, 8)],
            "origin.y": np.array([3, 4]),
            "origin.x": (i for i in (1, 2)),
        }
    )
    assert list(boxes) == [Box(Point(1, 3), Point(5, 6), 0), Box(Point(2, 4), Point(7, 8), 1)]
    quads = sample(kind, "fixed arrays")
    paths = ("corners.x", "corners.y", "matrix")
    assert kind[Quad].from_columns({path: quads[path] for path in paths}) == quads


@both_containers
def test_missing_fields_take_defaults_and_no_constructor_runs(kind):
    cls = record_class(
        "Stock",
        {"id": i32, "price": f64, "at": Point, "log": list[int]},
        {
            "price": 2.5,
            "at": packed.ZERO,
            "log": dataclasses.field(default_factory=list),
            "__post_init__": lambda self: 1 / 0,
        },
    )
    stocks = kind[cls].from_columns({"id": [1, 2]})
    assert (stocks[1].id, stocks[1].price, stocks[1].at, stocks[1].log) == (2, 2.5, Point(), [])
    assert stocks[0].log is not stocks[1].log
    with pytest.raises(ValueError, match=r"Stock\.id is missing"):
        kind[cls].from_columns({"price": [1.0]})


@both_containers
def test_errors_name_row_and_field(kind):
    with pytest.raises(TypeError, match=r"row 2: Point\.y"):
        kind[Point].from_columns({"x": [1, 2, 3], "y": [1, 2, 7.9]})
    with pytest.raises(ValueError, match="'y' has 1 rows, but 'x' has 2"):
        kind[Point].from_columns({"x": [1, 2], "y": [1]})
    with pytest.raises(TypeError, match="single int"):
        kind[Point].from_columns({"x": [1], "y": 1})
    with pytest.raises(ValueError, match=r"Box\.origin is given more than once"):
        kind[Box].from_columns({"origin": [Point()], "origin.x": [1]})
    with pytest.raises(OverflowError, match=r"row 2: .*Country\.years"):
        kind[Country].from_columns(
            {"name": ["a", "b", "c"], "rings": [[]] * 3, "years": [[1, 2], [], [-1]]}
        )


@both_containers
def test_the_members_of_a_union_must_agree(kind):
    columns = {"kind": [0, 0], "word.number": [0x01010101, 2]}
    assert kind[Tagged].from_columns(columns)[0].word.octets == b"\1\1\1\1\0"
    with pytest.raises(ValueError, match=r"row 1: Tagged\.word\.octets disagrees"):
        kind[Tagged].from_columns({**columns, "word.octets": [b"\1\1\1\1\5"] * 2})
