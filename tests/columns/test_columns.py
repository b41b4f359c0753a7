"""`a["path"]`: NumPy columns and checked bulk stores."""

import array
from typing import Annotated

import numpy as np
import pytest

from interop_samples import (
    Board,
    Body,
    Box,
    Circle,
    City,
    Counter,
    Figure,
    Flags,
    Label,
    Numbers,
    Point,
    Quad,
    Rect,
    Side,
    Vec,
    Wire,
    both_containers,
    record_class,
    sample,
)
from packed import (
    Array,
    AssignmentError,
    Bits,
    Length,
    PackedObject,
    f32,
    f64,
    i8,
    i32,
    i64,
    u8,
    u32,
    u64,
)

pytestmark = both_containers


def test_a_column_is_a_writable_view(kind):
    boxes = sample(kind, "nested")
    column = boxes["extent.x"]
    assert column.dtype == np.int32 and column.tolist() == [0, 2, 4]
    column[1] = 50
    boxes[2].extent.x = 60
    assert (boxes[1].extent.x, column[2]) == (50, 60)


def test_a_column_pins_its_container_and_keeps_it_alive(kind):
    points = kind[Point]([(1, 2)])
    column = points["y"]
    with pytest.raises(BufferError):
        points.append(Point())
    del points
    assert column.tolist() == [2]


def test_columns_of_slices_and_of_fields(kind):
    boxes = sample(kind, "nested")
    boxes[::-2]["shade"] = [1, 2]
    assert boxes["shade"].tolist() == [2, 251, 1]
    quads, countries = sample(kind, "fixed arrays"), sample(kind, "lists")
    quads[1].corners["y"][0] = 40
    countries[0].rings[1].points["x"] += 1
    assert quads[1].corners[0].y == 40
    assert [point.x for point in countries[0].rings[1].points] == [1, 2, 3, 4, 5]


def test_an_empty_container_has_empty_columns(kind):
    quads = kind[Quad]()
    quads["corners.x"] = []
    assert quads["corners.x"].shape == (0, 2)
    assert kind[Label]()["name"].shape == kind[Wire]()["low"].shape == (0,)


def test_fixed_arrays_add_axes(kind):
    quads = sample(kind, "fixed arrays")
    assert quads["corners.x"].tolist() == [[0, 2], [1, 2], [2, 2]]
    quads["matrix"][2, 1, 0] = 9
    assert quads[2].matrix[1][0] == 9
    quads["corners.y"] = [7, 8]
    quads["matrix"] = np.arange(18).reshape(3, 2, 3)
    assert quads[1].corners[1] == Point(2, 8)
    assert list(quads[1].matrix[1]) == [9, 10, 11]
    with pytest.raises(OverflowError, match=r"row 2: .*Quad\.corners\.x"):
        quads["corners.x"] = [[0, 0], [0, 0], [0, 2**31]]
    with pytest.raises(ValueError, match="different lengths"):
        quads["corners.x"] = [[0, 0], [0], [0, 0, 0]]


def test_paths_go_into_unions(kind):
    tagged = sample(kind, "union")
    tagged["word.number"] = 0x09090909
    assert tagged["word.octets"].tolist() == [b"\x09\x09\x09\x09\x05"] * 3


def test_byte_order_enums_and_bytes_are_views(kind):
    wires, labels = sample(kind, "big-endian"), sample(kind, "text")
    assert wires["price"].dtype == ">u4" and wires["price"][0] == 0x01020304
    wires["side"][1] = Side.SELL
    assert wires[1].side is Side.SELL
    assert bytes(labels["raw"][0]) == b"\7\10\0\0"


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("big-endian", "low signed flag wide"),
        ("bitfields", "low signed wide flag"),
        ("text", "name code"),
        ("dataclass", "name"),
        ("references", "tags"),
        ("variants", "weight"),
    ],
)
def test_what_cannot_be_a_view_is_a_read_only_copy(kind, name, paths):
    rows = sample(kind, name)
    for path in paths.split():
        column = rows[path]
        assert column.tolist() == [getattr(row, path) for row in rows]
        with pytest.raises(ValueError, match="read-only"):
            column[0] = column[2]
        rows[path] = column[::-1]
        assert [getattr(row, path) for row in rows] == column.tolist()[::-1]


def test_a_bitfield_store_spares_its_neighbours(kind):
    flags = sample(kind, "bitfields")
    flags["signed"] = -1
    assert flags[0] == Flags(7, -1, -(2**63), True) and flags[2] == Flags(0, -1, 0, False)


def test_references_within_fixed_arrays(kind):
    boards = sample(kind, "references")
    boards["notes.rank"] *= 2
    boards["notes.text"] = ["p", "q"]
    assert boards["notes.text"].tolist() == [["p", "q"]] * 3
    assert boards["notes.rank"].tolist() == [[2, 4], [6, 8], [10, 12]]


def test_whole_records_and_variants(kind):
    boxes = sample(kind, "nested")
    assert boxes["origin"]["y"].tolist() == [0, -1, -2]
    assert boxes["origin"].flags.writeable == (kind is Array)
    boxes["extent"] = boxes["origin"][::-1]
    boxes["origin"] = Point(5, 6)
    assert boxes[0] == Box(Point(5, 6), Point(2, -2), 250)
    figures = sample(kind, "variants")
    figures["shape"] = [Rect(1, 1), Circle(2), Circle(3)]
    assert figures[0].shape == Rect(1, 1) and figures[1].shape == Circle(2)


def test_plain_elements_have_the_column_value(kind):
    numbers = kind[i32]([1, 2])
    numbers["value"] += 1
    assert list(numbers) == [2, 3]


def test_final_is_read_only_and_frozen_is_not(kind):
    bodies = sample(kind, "frozen")
    with pytest.raises(ValueError):
        bodies["id"].flags.writeable = True
    with pytest.raises(AssignmentError, match=r"Body\.id is Final"):
        bodies["id"] = 0
    bodies["pos.x"][0] = 3
    bodies["pos.y"] = 4
    assert bodies[0] == Body(0, Vec(3, 4))


def test_read_only_storage(kind):
    quads = Array[Quad].from_buffer(bytes(80))
    with pytest.raises(ValueError):
        quads["corners.x"].flags.writeable = True
    with pytest.raises(AssignmentError, match="read-only"):
        quads["corners.x"] = 1


def test_paths_that_have_no_column(kind):
    with pytest.raises(KeyError, match=r"Box has no column 'origin\.z'.*x, y"):
        kind[Box]()["origin.z"]
    for rows, path, cause in [
        (kind[Counter](), "lock", "lock"),
        (sample(kind, "lists"), "rings", "list"),
        (kind[Figure](), "shape", "to_arrow"),
        (kind[Board](), "notes", "references"),
    ]:
        with pytest.raises(TypeError, match=cause):
            rows[path]


FIELD_TYPES = [
    i8, u8, i32, u32, i64, u64, f32, f64, bool, Annotated[Side, u8], Annotated[i32, Bits(5)],
    Annotated[bool, Bits(1)], Annotated[str, Length(3)], Annotated[bytes, Length(3)], f64 | None,
]  # fmt: skip
VALUES = [
    0, 1, 2, -1, 15, 16, -16, -17, 260, 2**31, 2**53 + 1, 2**60 + 2**36 + 1, 2**63, -(2**63), 2**64,
    True, 7.0, 7.9, 1e39, 3.4028235e38, float("inf"), 1j, "7", "long", b"abc", b"a", None,
]  # fmt: skip


def outcome(store):
    try:
        store()
    except (OverflowError, TypeError, ValueError) as error:
        return next(k for k in (OverflowError, TypeError, ValueError) if isinstance(error, k))


@pytest.mark.parametrize("field_type", FIELD_TYPES, ids=repr)
def test_columns_take_exactly_what_attributes_take(kind, field_type):
    cls = record_class("Cell", {"v": field_type})
    for value in VALUES:
        expected = kind[cls].zeros(1)
        refusal = outcome(lambda: setattr(expected[0], "v", value))  # noqa: B023
        for given in (value, [value], np.array([value])):
            cells = kind[cls].zeros(1)
            assert outcome(lambda: cells.__setitem__("v", given)) == refusal, given  # noqa: B023
            assert cells == expected, given


def test_a_refused_store_changes_nothing_and_pins_nothing(kind):
    boxes = sample(kind, "nested")
    for values in ([1, 260, 300], np.array([1, 260, 300]), array.array("i", [1, 260, 300])):
        with pytest.raises(OverflowError, match=r"row 1: Box\.shade is u8.* 260") as held:
            boxes["shade"] = values
        assert boxes == sample(kind, "nested") and held.value
        boxes.reserve(boxes.capacity + 1)
    with pytest.raises(ValueError, match=r"\(3,\).*\(1,\)"):
        boxes["shade"] = [1]
    with pytest.raises(ValueError, match=r"row 1: .*null"):
        boxes["shade"] = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    with pytest.raises(TypeError):
        boxes["shade"] = np.array([1, 2, 3], "datetime64[ns]")


def test_nan_does_not_hide_an_overflow(kind):
    numbers = kind[Numbers].zeros(3)
    with pytest.raises(OverflowError, match="row 2"):
        numbers["e"] = np.array([np.nan, np.inf, 1e39])


def test_overlapping_stores(kind):
    points = kind[Point]((i, 0) for i in range(1000))
    points["x"] = points["x"][::-1]
    points[1:]["x"] = points["x"][:-1]
    assert points["x"].tolist() == [999, *range(999, 0, -1)]


def test_a_value_that_clears_the_container(kind):
    points = kind[Point].zeros(2)

    class Clearing:
        def __index__(self):
            points.clear()
            return 1

    with pytest.raises(ValueError, match="changed length"):
        points["x"] = [Clearing(), 2]


def test_columns_of_a_dataclass(kind):
    cities = sample(kind, "dataclass")
    cities["place.lat"] += 0.5
    cities["name"] = "same"
    city = cities.load(1)
    assert type(city) is City and (city.name, city.place.lat) == ("same", 1.5)


def test_a_record_column_beside_pointers(kind):
    class Place(PackedObject):
        name: str
        centre: Point
        visits: Array[i32]

    class Map(PackedObject):
        places: Array[Place]

    rows = [("a", (1, 2), [7]), ("b", (3, 4))]
    for places in (kind[Place](rows), kind[Place](rows * 2)[2:], kind[Map]([(rows,)])[0].places):
        assert places["centre"].tolist() == [(1, 2), (3, 4)]
        places["centre"] = places["centre"][::-1]
        assert places[0] == Place("a", Point(3, 4), [7])
