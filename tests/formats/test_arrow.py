"""The Arrow PyCapsule interface in both directions, against pyarrow, Polars and DuckDB."""

import datetime
from decimal import Decimal

import pytest

from interop_samples import (
    Circle,
    Country,
    Figure,
    Label,
    Note,
    Numbers,
    Point,
    Quad,
    Rect,
    Side,
    both_containers,
    every_sample,
    record_class,
    sample,
)
from packed import Pile, i64

pa = pytest.importorskip("pyarrow")
pytestmark = both_containers


@every_sample
def test_round_trip_whole_sliced_and_chunked(kind, name):
    rows = sample(kind, name)
    cls, table = type(rows), rows.to_arrow()
    table.validate(full=True)
    assert cls.from_arrow(table) == cls.from_arrow(rows) == rows
    assert cls.from_arrow(table.slice(1)) == rows[1:].copy()
    assert cls.from_arrow(table.slice(0, 0)) == cls.from_arrow(cls().to_arrow()) == cls()
    assert cls.from_arrow(rows[::-1].to_arrow(copy=False)) == rows[::-1].copy()
    chunked = pa.concat_tables([table.slice(2), table.slice(0, 0), table.slice(0, 2)])
    assert cls.from_arrow(chunked) == cls.from_arrow(chunked.to_reader()) == rows.take([2, 0, 1])


@every_sample
def test_round_trip_through_polars(kind, name):
    polars = pytest.importorskip("polars")
    rows = sample(kind, name)
    frame = polars.DataFrame(rows)
    assert type(rows).from_arrow(frame) == rows
    assert type(rows).from_columns(frame[1:]) == rows[1:].copy()


@every_sample
def test_round_trip_through_duckdb(kind, name):
    duckdb = pytest.importorskip("duckdb")
    rows = sample(kind, name)
    assert type(rows).from_arrow(duckdb.sql("select * from rows")) == rows


def test_duckdb_sums_are_integers(kind):
    duckdb = pytest.importorskip("duckdb")
    boxes = sample(kind, "nested")  # noqa: F841  (DuckDB finds it by name)
    sums = duckdb.sql("select sum(shade) as y, sum(origin.x) as x from boxes")
    assert list(kind[Point].from_arrow(sums)) == [Point(3, 753)]


def test_what_arrow_sees(kind):
    def first_rows(name):
        return sample(kind, name).to_arrow().to_pylist()

    assert first_rows("text")[0] == {"raw": b"\7\10\0\0", "name": "€uro", "code": "Côte"}
    assert first_rows("big-endian")[0] == {
        "low": 5, "signed": -256, "flag": True, "wide": 2**62 - 1,
        "price": 0x01020304, "little": 0x0102, "side": Side.SELL,
    }  # fmt: skip
    assert first_rows("variants")[1] == {
        "shape": {"Circle": None, "Rect": {"w": 2, "h": 3}},
        "extra": {"Circle": None, "i64": 2**62 + 1},
        "weight": None,
        "anchor": None,
    }
    assert first_rows("lock")[1] == {"total": 1}
    assert first_rows("plain numbers")[1] == {"value": 2**64 - 1}
    point = pa.struct({"x": pa.int32(), "y": pa.int32()})
    rings = sample(kind, "lists").to_arrow().schema.field("rings").type
    assert rings == pa.list_(pa.struct({"points": pa.list_(point)}))


def test_list_and_array_fields_convert(kind):
    assert sample(kind, "lists")[2].rings[1].points.to_arrow().to_pylist() == [{"x": 8, "y": 9}]
    assert pa.table(sample(kind, "fixed arrays")[1].corners)["x"].to_pylist() == [1, 2]


@every_sample
def test_a_copy_pins_nothing(kind, name):
    rows = sample(kind, name)[:1].copy()
    table = rows.to_arrow()
    rows.resize(1000)
    assert table.num_rows == 1


def test_without_copying_a_pile_shares_its_numbers(kind):
    boxes = sample(kind, "nested")
    table = boxes.to_arrow(copy=False)
    boxes[0].origin.y = 99
    assert table["origin"][0]["y"].as_py() == (99 if kind is Pile else 0)
    if kind is Pile:
        with pytest.raises(BufferError):
            boxes.resize(4)


def test_any_non_zero_byte_is_true(kind):
    numbers = kind[Numbers].zeros(2)
    numbers["g"].view("u1")[0] = 2
    assert numbers.to_arrow()["g"].to_pylist() == [True, False]


def test_encoded_input(kind):
    compute = pytest.importorskip("pyarrow.compute")
    texts = [pa.array(part).dictionary_encode() for part in (["a", None], ["b", "a"])]
    ranks = compute.run_end_encode(pa.array([7, 7, 7, 8]))
    notes = kind[Note].from_arrow(pa.table({"rank": ranks, "text": pa.chunked_array(texts)}))
    assert list(notes) == [Note("a", 7), Note(None, 7), Note("b", 7), Note("a", 8)]
    codes = pa.array([5, 6, 5]).dictionary_encode()
    assert list(kind[i64].from_arrow(codes[1:])) == [6, 5]


def test_polars_categories_and_optional_text(kind):
    polars = pytest.importorskip("polars")
    cls = record_class("Entry", {"label": Label | None, "group": str})
    label = {"raw": b"abcd", "name": "n", "code": "c"}
    groups = polars.Series(["g", None], dtype=polars.Categorical)
    entries = kind[cls].from_arrow(polars.DataFrame({"label": [None, label], "group": groups}))
    assert list(entries) == [cls(None, "g"), cls(Label(**label), None)]
    entries["group"] = polars.Series(["x", "y"])
    assert entries[1].group == "y"


def test_errors_name_row_and_field(kind):
    def refused(cls, error, message, **columns):
        with pytest.raises(error, match=message):
            kind[cls].from_arrow(pa.table(columns))

    refused(
        Point,
        ValueError,
        r"row 2: Point\.y .*null",
        x=[1, 2, 3],
        y=pa.chunked_array([[1], [2, None]]),
    )
    refused(Point, OverflowError, r"row 1: Point\.x", x=[1, 2**31], y=[1, 2])
    refused(Point, TypeError, r"row 0: Point\.x", x=[1.5], y=[1])
    refused(Point, TypeError, r"row 0: Point\.x", x=[datetime.date(2020, 1, 1)], y=[1])
    refused(Point, ValueError, r"Point\.y is missing", x=[1], z=[1])
    refused(
        Label, ValueError, r"row 1: Label\.name", raw=[b"abcd"] * 2, name=["", "€€€"], code=["", ""]
    )
    refused(Quad, ValueError, r"row 0: Quad\.corners holds 2", corners=[[{"x": 1, "y": 1}]])
    rings = [[], [{"points": []}, {"points": [{"x": 1, "y": 1}]}], [{"points": [{"x": 1}]}]]
    refused(Country, ValueError, r"row 2: Country\.rings\.points\.y", name=list("abc"), rings=rings)
    circle, rect = {"r": 1.0}, {"w": 1.0, "h": 1.0}
    for shape, cause in [
        ({"Circle": circle, "Rect": rect}, "more than one member"),
        ({"Star": circle}, "no member Star"),
        ({"Circle": None}, "null"),
        (None, "null"),
    ]:
        refused(
            Figure, ValueError, rf"row 1: Figure\.shape.*{cause}", shape=[{"Rect": rect}, shape]
        )


def test_a_tag_that_names_no_member(kind):
    import numpy as np

    shapes = kind[Circle | Rect]([Circle(1)])
    np.asarray(shapes)["tag"] = 9
    with pytest.raises(ValueError, match="tag 9"):
        shapes.to_arrow()


@pytest.mark.parametrize(
    "values",
    [
        [2**64 - 1, None],
        [b"a\0", b""],
        [{"a": [1.5]}, None, {"a": []}],
        [datetime.datetime(2020, 1, 2, 3, 4, 5, 6)],
        [Decimal("1.25")],
        [None, None],
    ],
    ids=repr,
)
def test_references_that_arrow_can_hold(kind, values):
    cls = record_class("Holder", {"item": object})
    holders = kind[cls](map(cls, values))
    assert kind[cls].from_arrow(holders.to_arrow())["item"].tolist() == values


@pytest.mark.parametrize(
    "values",
    [
        [object], [(1, 2)], [1, 2.5], ["a", b"b"], [2**64], [Side.BUY], [{"a": 1}, {"b": 1}],
        [[{1}]], ["\ud800"],
        [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)],
    ],
    ids=ascii,
)  # fmt: skip
def test_other_references_are_refused_by_name(kind, values):
    cls = record_class("Holder", {"id": i64, "item": object})
    holders = kind[cls](enumerate(values))
    with pytest.raises(TypeError, match=r"Arrow cannot hold Holder\.item") as held:
        holders.to_arrow()
    holders.resize(100)
    assert held.value


def test_a_source_that_is_not_arrow(kind):
    with pytest.raises(TypeError, match="PyCapsule"):
        kind[Point].from_arrow({"x": [1]})
