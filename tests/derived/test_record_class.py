"""record_class, the file formats, and load without a class."""

import ctypes
import pickle
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import numpy as np
import pytest

import packed
from interop_samples import Box, Point, every_sample, sample
from packed import Array, HashMap, LayoutError, Pile, Unit, i32, i64, record_class, u8

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.filterwarnings("error::packed.PackedWarning")


def test_from_annotations():
    cls = record_class("Tick", {"id": "i32", "at": Point}, layout="c")
    assert issubclass(cls, packed.PackedObject) and cls.__name__ == "Tick"
    assert cls is record_class("Tick", {"id": i32, "at": Point}, layout="c")
    assert cls(1, Point(2, 3)).at.y == 3 and packed.alignof(cls) == 4
    assert hash(record_class("Key", {"id": i32}, frozen=True)(1))
    orders = [Annotated[Literal["a", "b"], u8], Annotated[Literal["b", "a"], i32]]
    assert [record_class("C", {"c": each})().c for each in orders] == ["a", "b"]
    with pytest.raises(LayoutError, match="'a b'"):
        record_class("Bad", {"a b": i32})
    for source in ([("a", i32)], np.dtype("i4"), {1: i32}):
        with pytest.raises(TypeError):
            record_class("Bad", source)


def test_names_in_strings_are_those_of_the_caller_and_of_the_class():
    day = date  # noqa: F841
    annotations = {"next": packed.Ref["Node"] | None, "on": "day", "all": Array["Point"]}
    cls = record_class("Node", annotations)
    node = cls(cls(), date.min, [Point(1, 2)])
    assert pickle.loads(pickle.dumps(node)) == node
    assert (
        Pile[cls].from_columns({"next": [None], "on": ["0001-01-01"], "all": [[]]})[0].on
        == date.min
    )
    with pytest.raises(LayoutError, match=r"Node\.next: Node is not defined yet"):
        record_class("Node", {"next": "Node"})


FIELDS = [("a", "u1"), ("Trade Price", ">f8"), ("c", "i2", (2, 3)), ("d", "S3"), ("e", "M8[ms]")]


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype(FIELDS),
        np.dtype(FIELDS, align=True),
        np.dtype([("tag", "?"), ("inner", np.dtype(FIELDS, align=True), 2)], align=True),
        np.dtype({"names": ["b", "a"], "formats": ["i4", "u1"], "offsets": [9, 2], "itemsize": 20}),
        np.dtype({"names": ["n", "x"], "formats": ["u4", "f4"], "offsets": [0, 0]}),
    ],
)
def test_from_a_dtype_with_its_layout(dtype):
    cls = record_class("Row", dtype)
    assert packed.sizeof(cls) == dtype.itemsize
    rows = np.zeros(2, dtype)
    first = dtype.names[0]
    rows[first] = 1
    for name in dtype.names:
        assert packed.offsetof(cls, name.replace(" ", "_")) == dtype.fields[name][1]
        if dtype[name].names is None and dtype[name].base.names is None:
            assert packed.dtype(cls)[name.replace(" ", "_")] == dtype[name]
    assert bytes(Array[cls](rows)) == rows.tobytes()
    assert Array[cls].from_buffer(rows.tobytes())[first].tolist() == [1, 1]


def test_from_a_dtype_that_has_no_such_layout():
    rows = np.array([("é", 0.5, "2024-03-09", 1j, len)], "U3, f2, M8[D], c16, O")
    (row,) = Pile[record_class("Row", rows.dtype)](rows)
    assert packed.astuple(row) == ("é", 0.5, date(2024, 3, 9), 1j, len)


@pytest.mark.parametrize("base", [ctypes.LittleEndianStructure, ctypes.BigEndianStructure])
@pytest.mark.parametrize("options", [{}, {"_pack_": 2, "_layout_": "ms"}])
def test_from_ctypes(base, options):
    inner = type("Inner", (base,), {"_fields_": [("x", ctypes.c_float), ("y", ctypes.c_int8)]})
    fields = [
        *(("low", ctypes.c_uint8, 3), ("high", ctypes.c_uint8, 4), ("wide", ctypes.c_int64)),
        *(("signed", ctypes.c_int32, 11), ("inner", inner), ("name", ctypes.c_char * 2)),
        ("from", ctypes.c_uint16 * 2),
    ]
    ctype = type("Outer", (base,), {**options, "_fields_": fields})
    value = ctype(5, 9, -2, -300, inner(1.5, -1), b"ab", (1, 258))
    cls = record_class("Outer", ctype)
    row = packed.view(cls, bytes(value))
    assert packed.sizeof(cls) == ctypes.sizeof(ctype)
    assert (row.low, row.high, row.wide, row.signed) == (5, 9, -2, -300)
    assert (row.inner.x, row.inner.y, row.name, list(row.from_)) == (1.5, -1, b"ab", [1, 258])


def test_from_ctypes_bases_unions_and_pointers():
    word = type("W", (ctypes.Union,), {"_fields_": [("n", ctypes.c_int), ("b", ctypes.c_bool)]})
    base = type("B", (ctypes.Structure,), {"_fields_": [("word", word)]})
    ctype = type("C", (base,), {"_fields_": [("p", ctypes.c_void_p), ("s", ctypes.c_char_p)]})
    row = packed.view(record_class("C", ctype), bytes(ctype(word(7), 99)))
    assert (row.word.n, row.p, row.s) == (7, 99, 0)


def wide_table():
    least, point = -(2**63), pa.struct([("x", pa.int8()), ("Name", pa.string())])
    columns = {
        "Trade Date": pa.array([date(2024, 3, 9), None]),
        "price ($)": pa.array([Decimal("1.50"), None], pa.decimal128(9, 2)),
        "at.x": pa.array([1, None], pa.uint16()),
        "class": pa.array(["a", None]).dictionary_encode(),
        "data": pa.array([b"\xff" * 20, None]),
        "nanos": pa.array([least, None], pa.timestamp("ns", "Europe/Paris")),
        "far": pa.array([2**60, None], pa.timestamp("ms")),
        "span": pa.array([least, None], pa.duration("s")),
        "clock": pa.array([123456789, None], pa.time64("ns")),
        "point": pa.array([{"x": None, "Name": "n"}, None], point),
        "lists": pa.array([[[float("inf"), None], None], None], pa.list_(pa.list_(pa.float32()))),
        "pairs": pa.array([[("k", {"x": 1})], None], pa.map_(pa.string(), point)),
        "id": pa.array([UUID(int=1).bytes, None], pa.binary(16)).cast(pa.uuid()),
        "nothing": pa.nulls(2),
    }
    table = pa.table(columns)
    items = pa.list_(pa.field("element", pa.int32(), False))
    table = table.append_column(pa.field("sizes", items, False), pa.array([[1], []], items))
    return table.append_column(pa.field("n", pa.int64(), False), pa.array([1, 2]))


def write(path, table):
    if path.name == "parquet":
        return parquet.write_table(table, path)
    with getattr(pa.ipc, f"new_{path.name}")(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)


@pytest.mark.parametrize("form", ["file", "stream", "parquet"])
def test_load_without_a_class(form, tmp_path):
    table = wide_table()
    write(tmp_path / form, table)
    rows = packed.load(tmp_path / form)
    first = rows[0]
    assert isinstance(rows, Pile) and list(first.sizes) == [1] and first.point.Name == "n"
    assert (first.Trade_Date, first.price, first.at_x) == (date(2024, 3, 9), Decimal("1.5"), 1)
    with pytest.raises(OverflowError, match="range"):
        _ = first.far
    with pytest.raises(TypeError):
        first.n = None
    packed.save(tmp_path / "again", rows)
    for twin in (rows, pickle.loads(pickle.dumps(rows)), packed.load(tmp_path / "again")):
        for exported, given in zip(twin.to_arrow().columns, table.columns, strict=True):
            is_respelt = pa.types.is_dictionary(given.type) or given.type == table["sizes"].type
            is_respelt |= exported.type == pa.decimal128(18, 2)
            assert exported.equals(given.cast(exported.type) if is_respelt else given)
    assert rows[:0].to_arrow().schema == rows.to_arrow().schema
    assert packed.load(tmp_path / form, rename={"Trade Date": "day"})[0].day == date(2024, 3, 9)


@pytest.mark.parametrize("again", ["again.arrow", "again.parquet"])
def test_a_file_loads_as_the_same_class_after_a_save(again, tmp_path):
    inner = pa.struct([pa.field("Size (m)", pa.int8(), False), ("class", pa.string())])
    items = pa.list_(pa.field("item", inner, False))
    schema = pa.schema(
        [
            ("mass (g)", pa.float64()),
            ("mass_g", pa.int8()),
            ("tags", pa.list_(pa.string())),
            pa.field("parts", items, False),
            pa.field("pair", pa.list_(pa.int8(), 2), False),
            ("at", pa.timestamp("s", "+0530")),
            ("clock", pa.time32("s")),
        ]
    )
    row = {"mass (g)": 1.5, "mass_g": 2, "tags": ["a"], "parts": [{"Size (m)": 3, "class": None}]}
    row |= {"pair": [4, 5], "at": 6, "clock": 7}
    write(tmp_path / "file", pa.Table.from_pylist([row], schema))
    first = packed.load(tmp_path / "file")
    packed.save(tmp_path / again, first)
    second = packed.load(tmp_path / again)
    assert type(second) is type(first) and second == first


def test_a_schema_with_one_name_twice():
    with pytest.raises(LayoutError, match="columns named 'a'"):
        record_class("Row", pa.schema([("a", pa.int8()), ("a", pa.int8())]))
    cls = record_class("Row", pa.schema([(name, pa.int8()) for name in ("a b", "a_b", "", "1")]))
    assert [field.name for field in packed.fields(cls)] == ["a_b_", "a_b", "column", "column_1"]


def test_records_pickle_into_another_process():
    table = wide_table().drop_columns(["nanos", "far", "span"])
    rows = Pile[record_class("Row", table.schema)](table)
    values = [rows, rows.load(0), record_class("Plain", np.dtype(FIELDS, align=True))(7)]
    echo = (
        "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)))"
    )
    command = [sys.executable, "-c", echo]
    done = subprocess.run(command, input=pickle.dumps(values), stdout=subprocess.PIPE, check=True)
    assert pickle.loads(done.stdout) == values


def test_a_pickle_of_format_2_still_opens():
    data = (Path(__file__).parents[1] / "fixtures" / "record-class-2.pickle").read_bytes()
    (row,) = pickle.loads(data)
    assert (row.Trade_Date, row.price, row.point.Name) == (date(2024, 3, 9), Decimal("1.5"), "n")
    assert (row.clock.microsecond, row.clock.nanosecond) == (123456, 789)


@every_sample
def test_parquet_round_trip(name, tmp_path):
    path = tmp_path / "rows.parquet"
    for rows in (sample(Pile, name), sample(Array, name)[:0].copy()):
        packed.save(path, rows)
        assert parquet.read_metadata(path).num_rows == len(rows)
        assert packed.load(path, type(rows)) == rows


def test_maps_and_old_files_under_a_parquet_name(tmp_path):
    path, book = tmp_path / "book.parquet", HashMap[i64, packed.text]({1: "a"})
    packed.save(path, book)
    assert packed.load(path, type(book)) == book
    packed.save(tmp_path / "ipc", sample(Pile, "nested"))
    assert packed.load((tmp_path / "ipc").replace(path), Pile[Box]) == sample(Pile, "nested")


def test_what_parquet_cannot_hold(tmp_path):
    far = Pile[Annotated[datetime, Unit("s")]].from_arrow(pa.array([2**62], pa.timestamp("s")))
    for rows in (far, Pile[record_class("Empty", {})].zeros(2)):
        with pytest.raises(TypeError, match="Parquet cannot hold"):
            packed.save(tmp_path / "rows.parquet", rows)


@pytest.mark.parametrize("form", ["stream", "parquet"])
def test_cut_and_joined_files(form, tmp_path):
    path = tmp_path / form
    write(path, pa.table({"value": [1, 2]}))
    whole = path.read_bytes()
    with packed.load(path, Pile[i64], mmap=True) as mapped:
        assert list(mapped) == [1, 2]
    cut = [whole[:size] for size in range(8, len(whole), 8)]
    for data in [*cut, whole[:20] + whole[-12:], *[whole + whole] * (form == "stream")]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="is damaged"):
            packed.load(path)


def test_a_later_format_is_refused(tmp_path):
    write(tmp_path / "file", pa.table({"value": [1]}, metadata={"packed": '{"format": 3}'}))
    with pytest.raises(ValueError, match="format 3"):
        packed.load(tmp_path / "file")
