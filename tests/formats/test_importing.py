"""Tables from outside: names, nulls, indexes, and the constructor and extend."""

import math
import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from interop_samples import Box, Point, both_containers
from packed import Array, Length, PackedObject, Unit, f32, f64, i32, i64, u8, u64

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pytestmark = [both_containers, pytest.mark.filterwarnings("error::packed.PackedWarning")]


class Sale(PackedObject):
    id: i64 = 0
    unit_price: f64 = 0.0
    qty: i32 = 0


def imported(kind, annotation, column):
    cls = packed.record_class("Row", {"cell": annotation})
    return [row.cell for row in kind[cls].from_columns({"cell": column})]


def every_import(cls, columns, path, **options):
    frame, table = pd.DataFrame(columns), pa.table(columns)
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)

    def extended():
        rows = cls()
        rows.extend(table, **options)
        return rows

    return [
        lambda: cls.from_columns(columns, **options),
        lambda: cls.from_columns(frame, **options),
        lambda: cls.from_numpy(frame.to_records(index=False), **options),
        lambda: cls.from_arrow(table, **options),
        lambda: cls(frame, **options),
        lambda: packed.load(path, cls, **options),
        extended,
    ]


@pytest.mark.parametrize(
    ("columns", "rename"),
    [
        ({"Unit Price": [2.5], " qty": [3]}, None),
        ({"UNIT-PRICE ": [2.5], "qty": [3], "QTY": [9]}, None),
        ({"cost": [2.5], "Count": [3]}, {"cost": "unit_price", "count": "qty"}),
        ({"unit_price": [3], "qty": [2.5]}, {"qty": "unit_price", "unit_price": "qty"}),
        ({"cost": [2.5], "unit_price": [9.0], "qty": [3]}, {"cost": "unit_price"}),
        ({"unit_price": [2.5], "qty": [3], "id": ["x"]}, {"id": "unused"}),
        ({"Unit.Price": [2.5], "\ufeffqty": [3]}, None),
        ({"unit (price)": [2.5], "Qty": [3], "qty #": [9]}, None),
    ],
)
def test_names_as_people_type_them(kind, columns, rename, tmp_path):
    for run in every_import(kind[Sale], columns, tmp_path / "t", rename=rename):
        assert list(run()) == [Sale(0, 2.5, 3)]


@pytest.mark.parametrize(
    ("columns", "rename", "message"),
    [
        ({"unit_price;qty": [1]}, None, "columns are 'unit_price;qty'"),
        ({"Qty": [1], "QTY": [2]}, None, r"Sale\.qty could be the column 'QTY' or 'Qty'"),
        ({"qty #": [1], "qty %": [2]}, None, "could be the column 'qty #' or 'qty %'"),
        ({"qty": [1]}, {"cost": "unit_price"}, "no column with 'cost'.*'qty'"),
        ({"qty": [1], "cost": [1]}, {"cost": "pirce"}, "'pirce', which is no field of Sale"),
        ({"a": [1], "b": [1]}, {"a": "qty", "b": "qty"}, "more than once"),
    ],
)
def test_names_that_leave_a_doubt(kind, columns, rename, message, tmp_path):
    for run in every_import(kind[Sale], columns, tmp_path / "t", rename=rename):
        with pytest.raises(ValueError, match=message):
            run()


def test_names_of_nested_fields_and_of_plain_elements(kind):
    corner = [{"X": 1, "up": 2}]
    table = pa.table({"Origin": corner, "size.x": [3], "size.Y": [4], "shade": [5]})
    boxes = kind[Box].from_arrow(table, rename={"Origin.up": "Origin.y", "size": "extent"})
    assert list(boxes) == [Box(Point(1, 2), Point(3, 4), 5)]
    assert list(kind[i64].from_columns({"Value": [1]})) == [1]
    assert list(kind[i64].from_columns({"n": [1]}, rename={"n": "value"})) == [1]
    with pytest.raises(ValueError, match=r"Point\.y is missing.*columns are 'x', 'z'"):
        kind[Point].from_columns({"x": [1], "z": [2]})
    both = packed.record_class("Both", {"a": i64, "A": i64})
    assert list(kind[both].from_columns({"A": [1], "a": [2]})) == [both(2, 1)]
    with pytest.raises(ValueError, match=r"could be Both\.a or Both\.A"):
        kind[both].from_columns({" a": [1]})


@pytest.mark.parametrize("name", ["rows.arrow", "rows.parquet"])
def test_saved_files_match_as_other_tables_do(kind, name, tmp_path):
    old = packed.record_class("Sale", {"id": i64, "QTY": i32})
    packed.save(tmp_path / name, kind[old]([(1, 2)]))
    assert list(packed.load(tmp_path / name, kind[Sale])) == [Sale(1, 0.0, 2)]
    assert packed.load(tmp_path / name, kind[Sale], rename={"QTY": "unused"})[0].qty == 0


@pytest.mark.parametrize("extra", [i32, object])
def test_pickles_match_as_tables_do(kind, extra, monkeypatch):
    def declare(name):
        body = {"__annotations__": {name: i32, "n": extra}, name: 0, "n": 0, "__module__": __name__}
        cls = type(PackedObject)("Move", (PackedObject,), body)
        monkeypatch.setitem(globals(), "Move", cls)
        return cls

    old = declare("Square")
    data = pickle.dumps((old(7), kind[old]([old(8)])))
    new = declare("square")
    assert pickle.loads(data) == (new(7), [new(8)])


def test_a_keyword_names_the_field_with_an_underscore(kind):
    class Pupil(PackedObject):
        id: i64
        class_: i32 = 0
        column: i32 = 0

    assert list(kind[Pupil].from_columns({"": [9], "id": [1], "Class": [2]})) == [Pupil(1, 2, 0)]


@pytest.mark.parametrize("ids", [[7, 8, 9], [3, 5, 90]])
def test_a_named_index_is_a_column(kind, ids):
    frame = pd.DataFrame({"id": ids, "qty": [1, 2, 3]})
    ranged = frame[["qty"]].set_axis(pd.RangeIndex(7, 10, name="id"))
    indexed = ranged if ids == [7, 8, 9] else frame.set_index("id")
    for sales in (
        kind[Sale].from_columns(frame.groupby("id").sum()),
        kind[Sale].from_columns(frame.set_index(["qty", "id"])),
        kind[Sale].from_columns(frame.set_index("id", drop=False)),
        kind[Sale].from_columns({"qty": indexed["qty"]}),
        kind[Sale].from_arrow(indexed),
        kind[Sale].from_arrow(frame.set_index(["qty", "id"])),
        kind[Sale].from_arrow(pa.Table.from_pandas(indexed, preserve_index=True)),
    ):
        assert [(sale.id, sale.qty) for sale in sales] == list(zip(ids, [1, 2, 3], strict=True))


def ranged_table():
    return pa.table(pd.DataFrame({"qty": [3, 1, 2]}, pd.RangeIndex(7, 10, name="ID")))


def table_imports(cls, table, path):
    pytest.importorskip("pyarrow.parquet").write_table(table, path)
    return [lambda: cls(table), lambda: cls(table.to_reader()), lambda: packed.load(path, cls)]


def test_an_index_that_is_only_metadata_is_refused(kind, tmp_path):
    table = ranged_table().sort_by("qty")
    for run in (
        *table_imports(kind[Sale], table, tmp_path / "t"),
        lambda: kind[i64](table, rename={"ID": "value"}),
        lambda: packed.load(tmp_path / "t"),
    ):
        with pytest.raises(ValueError, match=r"index 'ID' is only a range.*sort.*reset_index"):
            run()
    unindexed = packed.record_class("Unindexed", {"qty": i32})
    assert kind[unindexed](table)["qty"].tolist() == [1, 2, 3]
    assert kind[Sale](ranged_table().to_pandas())["id"].tolist() == [7, 8, 9]


def test_an_index_that_no_longer_fits_is_refused(kind, tmp_path):
    for run in table_imports(kind[Sale], ranged_table().slice(1), tmp_path / "t"):
        with pytest.raises(ValueError, match=r"Sale\.id: .*no longer fits"):
            run()
    assert packed.load(tmp_path / "t").to_arrow().column_names == ["qty"]


@pytest.mark.parametrize("data", [b"qty,n\r1,2\r", b'"qty","n"\r1,2\r'])
def test_rows_that_were_read_as_a_header_are_refused(kind, data):
    pl = pytest.importorskip("polars")
    with pytest.raises(ValueError, match=r"Sale is given a column .*line end.*eol_char"):
        kind[Sale](pl.read_csv(data))
    with pytest.raises(ValueError, match="line end"):
        kind[packed.record_class("Row", pl.read_csv(data).schema)](pl.read_csv(data))
    assert list(kind[Sale](pl.read_csv(data, eol_char="\r"))) == [Sale(qty=1)]
    assert kind[Sale].from_columns({"qty\r": [1], "two\r\nlines": [2]})[0].qty == 1


def test_a_gap_in_a_csv_file_is_none_through_every_reader(kind, tmp_path):
    class Gappy(PackedObject):
        level: f64 | None
        small: f32 | None
        boxed: packed.Ref[float] | None
        day: date | None
        at: Annotated[datetime, Unit("s")] | None
        side: Annotated[Literal["buy"], u8] | None

    path = tmp_path / "t.csv"
    path.write_text(
        "level,small,boxed,day,at,side\n1.5,2,3, 2024-01-01, 2024-01-01 12:00,buy\n,,,,,"
    )
    csv, pl = pytest.importorskip("pyarrow.csv"), pytest.importorskip("polars")
    for read in (pd.read_csv, pl.read_csv, csv.read_csv):
        rows = kind[Gappy](read(path))
        assert list(rows) == [Gappy(1.5, 2, 3.0, NOON.date(), NOON, "buy"), Gappy(*[None] * 6)]
    rows["level"] = pd.Series([math.nan, 1.0])
    assert [row.level for row in rows] == [None, 1.0]


class Stamp(PackedObject):
    at: datetime
    price: Decimal | None = None


class Parsed(PackedObject):
    at: datetime

    def __init__(self, at):
        self.at = datetime.strptime(at, "%d/%m/%Y")


class Stamped(PackedObject):
    stamp: Stamp


CELL, STAMP = {"at": "2024-01-01", "price": "1.50"}, Stamp(datetime(2024, 1, 1), Decimal("1.50"))


@pytest.mark.parametrize(
    ("annotation", "cell", "expected"),
    [
        (Stamp, CELL, STAMP),
        (Stamp, tuple(CELL.values()), STAMP),
        (Stamped, {"stamp": CELL}, Stamped(STAMP)),
        (Array[Stamp], [CELL], Array[Stamp]([STAMP])),
        (Array[Array[Stamp]], [[CELL]], Array[Array[Stamp]]([[STAMP]])),
        (Annotated[Array[Stamp], Length(1)], [CELL], Array[Stamp]([STAMP])),
        (packed.HashMap[i32, Stamp], {1: CELL}, {1: STAMP}),
        (Parsed, {"at": "02/01/2024"}, Parsed("02/01/2024")),
    ],
)
def test_references_within_cells_take_their_declared_types(kind, annotation, cell, expected):
    for column in ([cell], pd.Series([cell])):
        assert imported(kind, annotation, column) == [expected]


def test_a_reference_within_a_cell_that_cannot_convert_is_refused(kind):
    with pytest.raises(ValueError, match=r"row 1: Row\.cell.*\.at is declared as datetime.*'soon'"):
        imported(kind, Stamp, [CELL, {"at": "soon"}])


def test_an_arrow_type_in_the_annotation_fixes_the_schema(kind):
    class Visit(PackedObject):
        at: Annotated[datetime, pa.timestamp("us", "UTC")]
        extra: Annotated[dict, pa.struct({"depth": pa.int64()})]

    visits = kind[Visit].from_columns({"at": ["2024-01-01T00:00Z"], "extra": [{"depth": 1}]})
    assert visits[0].at == datetime(2024, 1, 1, tzinfo=UTC)
    assert visits.to_arrow().schema == kind[Visit]().to_arrow().schema


@pytest.mark.parametrize("labels", [["b", "a"], ["b", "c"], [0, 1]])
def test_series_with_other_labels_are_refused(kind, labels):
    x, y = pd.Series([1, 2], ["a", "b"]), pd.Series([20, 10], labels)
    with pytest.raises(ValueError, match=r"'x' and 'y' do not have the same labels.*to_numpy"):
        kind[Point].from_columns({"x": x, "y": y})
    assert kind[Point].from_columns({"x": x, "y": y.to_numpy()})[1] == Point(2, 10)
    assert kind[Point].from_columns({"x": y, "y": y})[1] == Point(10, 10)


@pytest.mark.parametrize("index", [[1, 0], [4, 2], pd.Index([1, 0], name="id")])
def test_a_reordered_series_is_refused(kind, index):
    points, backwards = kind[Point]([(1, 2), (3, 4)]), pd.Series([5, 6], index)
    with pytest.raises(ValueError, match=r"column for Point\.x would be taken by .*to_numpy"):
        points["x"] = backwards
    for select in (points.filter, points.keep):
        with pytest.raises(ValueError, match="mask would be taken by position"):
            select(backwards > 5)
    assert list(points) == [Point(1, 2), Point(3, 4)]
    points["x"] = pd.Series([7, 8], pd.Index([40, 20], name="id"))
    points["y"] = backwards.sort_index()
    assert list(points) == [Point(7, 6), Point(8, 5)]


NOON = datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("annotation", "column", "expected"),
    [
        (i64 | None, [100.0, math.nan], [100, None]),
        (i64 | None, np.array([100.0, math.nan], "f4"), [100, None]),
        (i64 | None, pa.array([100.0, math.nan, None]), [100, None, None]),
        (i64 | None, [1, pd.NA], [1, None]),
        (u8, pd.Series([1.0, 255.0]), [1, 255]),
        (Array[i32], pa.array([[1.0], []]), [[1], []]),
        (bool | None, pd.Series([True, math.nan]), [True, None]),
        (f64 | None, [1.5, pd.NA], [1.5, None]),
        (str | None, pd.Series([math.nan, math.nan]), [None, None]),
        (str | None, ["a", math.nan], ["a", None]),
        (object, ["a", math.nan, pd.NaT], ["a", None, None]),
        (packed.text | None, pd.Series([math.nan]), [None]),
        (packed.text | None, pd.Series(["a", math.nan], dtype=object), ["a", None]),
        (packed.text, ["é".encode()], ["é"]),
        (Annotated[str, Length(4)], pa.array([b"ab"]), ["ab"]),
        (Annotated[str, Length(4)], pa.array([b"ab"], pa.binary(2)), ["ab"]),
        (Annotated[str, Length(4)] | None, np.array([b"ab"]), ["ab"]),
        (Annotated[datetime, Unit("s")] | None, [NOON, pd.NaT, math.nan], [NOON, None, None]),
        (Annotated[datetime, Unit("s")] | None, pd.Series([math.nan]), [None]),
        (Annotated[Literal["a", " b", "b"], u8], pa.array([" a ", " b", "b "]), ["a", " b", "b"]),
        (Annotated[Literal[5, 7], u8] | None, pd.Series([7, math.nan]), [7, None]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_nulls_whole_floats_and_binary_text(kind, annotation, column, expected):
    found = imported(kind, annotation, column)
    assert found == expected
    assert not any(isinstance(value, float) and value != 1.5 for value in found)


@pytest.mark.parametrize("annotation", [f64, f64 | None, object, packed.Ref[float]])
def test_nan_among_floats_is_a_value(kind, annotation):
    for column in ([1.5, math.nan], np.array([1.5, math.nan])):
        assert math.isnan(imported(kind, annotation, column)[1])


@pytest.mark.parametrize(
    ("annotation", "column", "error", "message"),
    [
        (i64 | None, np.array([math.nan, 1, 1.5]), TypeError, r"row 2: Row\.cell.*1\.5"),
        (i64, [1.0, math.inf], TypeError, r"row 1: Row\.cell"),
        (i64, np.array([1, math.nan]), ValueError, r"row 1: Row\.cell .*null"),
        (u8, np.array([1, 256.0]), OverflowError, r"row 1: Row\.cell"),
        (f64 | None, pd.Series(["1.5", None, "Total"]), TypeError, r"row 2: Row\.cell.*'Total'"),
        (i64, pa.array(["1", "2"]), TypeError, r"row 0: Row\.cell.*column is text"),
        (packed.text, [b"a", b"\xff"], ValueError, r"row 1: Row\.cell.*UTF-8"),
        (time, pa.array([0, 123456789], pa.time64("ns")), ValueError, r"row 1: Row\.cell"),
        (object, pa.array([[123456789]], pa.list_(pa.time64("ns"))), ValueError, r"Row\.cell"),
        (Annotated[time, Unit("us")], pa.array([1], pa.time64("ns")), ValueError, r"Row\.cell"),
    ],
)
def test_what_would_be_lost_raises(kind, annotation, column, error, message):
    with pytest.raises(error, match=message):
        imported(kind, annotation, column)


@pytest.mark.parametrize("annotation", [i64, i64 | None, u64, packed.Ref[int], Decimal])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pa.array])
def test_floats_that_may_be_rounded_integers_are_refused(kind, annotation, form):
    assert imported(kind, annotation, form([2.0**53 - 1])) == [2**53 - 1]
    for column in ([1.0, 1234567890123456789.0], [1.0, 2.0**53], np.array([1, 2**24], "f4")):
        with pytest.raises(ValueError, match=r"row 1: Row\.cell"):
            imported(kind, annotation, form(column))


def test_polars_columns_that_arrow_lacks(kind):
    polars = pytest.importorskip("polars")
    wide = polars.Series([2**100, 1], dtype=polars.Int128)
    frame = polars.DataFrame({"qty": wide.clip(0, 5), "other": wide})
    for sales in (kind[Sale].from_arrow(frame), kind[Sale](frame)):
        assert sales["qty"].tolist() == [5, 1]
    assert imported(kind, object, polars.Series([len], dtype=polars.Object)) == [len]


def test_a_series_is_imported_as_a_column(kind):
    polars = pytest.importorskip("polars")
    fine, times = Annotated[np.datetime64, Unit("ns")], np.array([1, 123456789], "M8[ns]")
    cls = packed.record_class("Row", {"at": fine})
    for series in (polars.Series(times), pd.Series(times)):
        rows = kind[fine](series)
        rows.extend(series)
        assert list(rows) == [*times, *times] and list(packed.HashSet[fine](series)) == [*times]
        with pytest.raises(ValueError, match=r"row 0: .*whole number of us"):
            kind[Annotated[datetime, Unit("us")]](series)
    assert kind[cls](polars.DataFrame({"at": times}).to_struct())[1].at == times[1]
    assert imported(kind, Array[fine], [polars.Series(times)]) == [[*times]]
    assert not kind[cls](polars.Series([]))
    assert list(kind[f64 | None](pd.Series([1.5, math.nan]))) == [1.5, None]


def test_jagged_awkward_arrays(kind):
    awkward = pytest.importorskip("awkward")
    assert imported(kind, Array[i32], awkward.Array([[1, 2], []])) == [[1, 2], []]
    assert imported(kind, i32 | None, awkward.Array([1, None])) == [1, None]


def test_the_constructor_and_extend_take_tables(kind):
    table = pa.table({"y": [2], "x": [1]})
    for source in (table, table.to_pandas(), np.array([(2, 1)], [("y", "i8"), ("x", "u1")])):
        points = kind[Point](source)
        points.extend(source)
        points += source
        assert type(points) is kind[Point] and list(points) == [Point(1, 2)] * 3
    points.extend(table.to_reader())
    with pytest.raises(OverflowError, match="row 1"):
        points.extend(pd.DataFrame({"x": [1, 2**40], "y": [1, 2]}))
    with pytest.raises(TypeError, match="rename= needs a source"):
        points.extend([(1, 2)], rename={"a": "x"})
    with pytest.raises(TypeError, match="keywords"):
        points.extend(table, names={})
    points.extend(pd.Series([(3, 4)]))
    assert list(points) == [Point(1, 2)] * 4 + [Point(3, 4)]


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize("form", [np.asarray, pd.Series, pa.array])
def test_columns_of_times_become_pythons_own(kind, unit, form):
    times = imported(kind, datetime, form(np.array([NOON, "NaT"], f"M8[{unit}]")))
    spans = imported(kind, timedelta, form(np.array([timedelta(2), "NaT"], f"m8[{unit}]")))
    assert (times, spans) == ([NOON, None], [timedelta(2), None])
    assert (type(times[0]), type(spans[0])) == (datetime, timedelta)
    with pytest.raises(TypeError, match=r"row 0: Row\.cell is declared as datetime"):
        imported(kind, datetime, form(np.array([1], "m8[s]")))


def test_nanoseconds_are_kept_or_refused(kind):
    assert imported(kind, datetime, pd.Series([pd.Timestamp(1)])) == [pd.Timestamp(1)]
    assert imported(kind, timedelta, pd.Series([pd.Timedelta(1)])) == [pd.Timedelta(1)]
    with pytest.raises(ValueError, match=r"row 0: Row\.cell is declared as datetime"):
        imported(kind, datetime, np.array([1], "M8[ns]"))
    early, late = Array[packed.record_class("Row", pa.schema({"t": pa.time64("ns")}))](
        pa.table({"t": pa.array([1, 2], pa.time64("ns"))})
    )
    assert time() < early.t < late.t and early.t != late.t and early.t != time()


@pytest.mark.parametrize("form", [pd.Categorical, pd.CategoricalIndex, pd.DatetimeIndex])
def test_naive_times_from_pandas_never_go_into_a_zone(kind, form):
    zoned, aware = Annotated[datetime, Unit("s", tz="Asia/Tokyo")], NOON.replace(tzinfo=UTC)
    with pytest.raises(ValueError, match="no time zone"):
        imported(kind, zoned, form([NOON]))
    assert imported(kind, Annotated[datetime, Unit("s")], form([NOON])) == [NOON]
    assert imported(kind, zoned, form([aware])) == [aware]


def test_a_containers_column_keeps_its_zone_or_its_lack_of_one(kind):
    naive, zoned = (Annotated[datetime, Unit("s", tz)] for tz in (None, "Asia/Tokyo"))
    aware = NOON.replace(tzinfo=UTC)
    plain, placed = kind[naive]([NOON])["value"], kind[zoned | None]([aware, None])["value"]
    assert imported(kind, datetime, placed) == imported(kind, zoned | None, placed) == [aware, None]
    assert imported(kind, datetime, plain) == imported(kind, naive, plain) == [NOON]
    for annotation, column in ((zoned, plain), (naive | None, placed)):
        with pytest.raises(ValueError, match="time zone"):
            imported(kind, annotation, column)


def test_zoned_times_keep_their_fold(kind):
    column = pd.Series(pd.to_datetime(["2024-10-27 01:30Z"]).tz_convert("Europe/Paris"))
    (found,) = imported(kind, datetime, column)
    assert (type(found), found.isoformat()) == (datetime, "2024-10-27T02:30:00+01:00")


@pytest.mark.parametrize("number", [i64, f64])
@pytest.mark.parametrize(
    "null", [pd.NA, pd.NaT, np.timedelta64("NaT", "ns"), np.datetime64("NaT", "ns")]
)
def test_no_null_in_a_list_passes_for_a_number(kind, number, null):
    assert imported(kind, number | None, [1, null]) == [1, None]
