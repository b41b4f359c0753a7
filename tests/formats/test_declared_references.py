"""References import, export and save as the type that they are declared to hold."""

import copy
import enum
import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import packed
from interop_samples import both_containers
from packed import Array, Pile, Ref, record_class

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::packed.PackedWarning")
both_formats = pytest.mark.parametrize("name", ["rows.arrow", "rows.parquet"])

Side = enum.Enum("Side", {"BUY": "b", "SELL": "s"})
Level = enum.IntEnum("Level", ["LOW", "HIGH"])
Access = enum.Flag("Access", ["READ", "WRITE"])
NOON, ID, NEW_YORK = datetime(2024, 3, 9, 12), UUID(int=5), ZoneInfo("America/New_York")
WINTER, SUMMER = timezone(timedelta(hours=-5)), timezone(timedelta(hours=-4))

# The files in fixtures/ were written from these: add, but do not change.
VALUES = {
    "text": (str, ["a", None, ""]),
    "data": (bytes, [b"a\0", b"", None]),
    "count": (Ref[int], [1, None, -(2**63)]),
    "at": (datetime | None, [NOON, None, datetime.max]),
    "day": (date, [date.min, NOON.date(), None]),
    "clock": (time, [time(1, 2, 3, 4), None, time()]),
    "span": (timedelta, [timedelta(-1, 2, 3), None, timedelta()]),
    "price": (Decimal, [Decimal("1.50"), Decimal("1E+3"), Decimal("-0.001")]),
    "id": (UUID | None, [ID, None, ID]),
    "side": (Side, [Side.SELL, None, Side.BUY]),
    "level": (Level, [Level.HIGH, Level.LOW, None]),
    "access": (Access, [Access.READ | Access.WRITE, Access(0), None]),
    "prices": (list[Decimal], [[Decimal("2.0"), None], None, [Decimal(3)]]),
    "sides": (tuple[Side, ...], [(Side.BUY,), (), None]),
}
Everything = record_class("Everything", {name: each[0] for name, each in VALUES.items()})


def everything(kind):
    return kind[Everything](zip(*(values for _, values in VALUES.values()), strict=True))


def holding(annotation, values):
    cls = record_class("Row", {"cell": annotation})
    return Pile[cls](map(cls, values))


def shown(rows):
    """Unlike ==, this tells zones, exponents and types apart."""
    return [repr(packed.astuple(row)) for row in rows]


@pytest.mark.parametrize(
    ("annotation", "column", "expected"),
    [
        (datetime, pd.Series([NOON, None]), [NOON, None]),
        (datetime, np.array([NOON, "NaT"], "M8[ns]"), [NOON, None]),
        (datetime, pa.array([NOON], pa.timestamp("ns")), [NOON]),
        (datetime, ["2024-03-09T12:00-05:00"], [NOON.replace(tzinfo=WINTER)]),
        (datetime, np.array(["2024-03-09"], "M8[D]"), [datetime(2024, 3, 9)]),
        (date, pd.to_datetime(["2024-03-09"]), [NOON.date()]),
        (date | None, pd.Series(["2024-03-09", None]), [NOON.date(), None]),
        (time, ["01:02"], [time(1, 2)]),
        (timedelta, pd.to_timedelta(["1h"]), [timedelta(hours=1)]),
        (Side, ["BUY", "s", Side.BUY], [Side.BUY, Side.SELL, Side.BUY]),
        (Level, pd.Series([2, None]), [Level.HIGH, None]),
        (UUID, [str(ID), ID.bytes], [ID, ID]),
        (Decimal, ["1.50", 2, 0.1], [Decimal("1.50"), Decimal(2), Decimal("0.1")]),
        (Decimal, np.array([4.35], "f4"), [Decimal("4.35")]),
        (Decimal, pd.Series([4.35, None], dtype="Float32"), [Decimal("4.35"), None]),
        (list[Decimal], pa.array([[4.35]], pa.list_(pa.float32())), [[Decimal("4.35")]]),
        (date, [" 2024-03-09\t"], [NOON.date()]),
        (str, pa.array([b"a"]), ["a"]),
        (list[date], [["2024-03-09"], np.array([], str)], [[NOON.date()], []]),
        (object, ["2024-03-09"], ["2024-03-09"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_column_becomes_the_declared_type(annotation, column, expected):
    wanted = holding(annotation, expected)
    assert shown(type(wanted).from_columns({"cell": column})) == shown(wanted)


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (datetime, ["2024-03-09", "09/03/2024"]),
        (datetime, ["2024-03-09", "2024-03-09T00:00:00.123456789"]),
        (date, ["2024-03-09", "n/a"]),
        (date, ["2024-03-09", ""]),
        (datetime, [np.datetime64("2024"), np.datetime64("20240")]),
        (date, [datetime(2024, 3, 9), NOON]),
        (Side, ["BUY", "HOLD"]),
        (Level, [1, True]),
        (UUID, [str(ID), "5"]),
        (Decimal, ["1", "1,5"]),
        (str, ["a", 7]),
    ],
)
def test_what_cannot_convert_is_refused_with_its_row(annotation, values):
    with pytest.raises((TypeError, ValueError), match=r"row 1: Row\.cell is declared as"):
        type(holding(annotation, [])).from_columns({"cell": values})


def test_pickles_and_copies_convert_nothing():
    rows = holding(date, ["2024-03-09", float("nan")])
    assert shown(pickle.loads(pickle.dumps(rows))) == shown(copy.deepcopy(rows)) == shown(rows)


@both_containers
def test_the_schema_does_not_depend_on_the_values(kind):
    rows = everything(kind)
    parts = [rows[:0], rows[:1], rows[1:2], rows[2:]]
    assert kind[Everything].from_arrow(pa.concat_tables(p.to_arrow() for p in parts)) == rows
    assert kind[Everything].from_columns(rows.to_pandas()) == rows
    frames = [rows[:0].to_pandas(), rows[:1].to_pandas()]
    assert frames[0].dtypes.equals(frames[1].dtypes)
    assert (frames[0]["at"].dtype, frames[0]["span"].dtype) == ("M8[us]", "m8[us]")


def test_polars_reads_every_declared_type():
    polars = pytest.importorskip("polars")
    rows = everything(Pile)
    assert Pile[Everything](polars.DataFrame(rows)) == rows


def test_zoned_times_in_pandas():
    times = [datetime(2024, 11, 3, 1, 30, fold=fold, tzinfo=NEW_YORK) for fold in (0, 1)]
    rows = holding(datetime, times)
    frame = rows.to_pandas()
    assert frame["cell"].dtype == pd.DatetimeTZDtype("us", NEW_YORK)
    assert shown(type(rows)(frame)) == shown(rows)
    for odd in (datetime(2024, 3, 10, 2, 30, tzinfo=NEW_YORK), NOON.replace(tzinfo=WINTER), NOON):
        assert repr(holding(datetime, [times[0], odd]).to_pandas()["cell"][1]) == repr(odd)


@both_formats
def test_what_is_saved_comes_back(name, tmp_path):
    nested = record_class("Outer", {"one": Everything, "many": Array[Everything]})
    outer = Pile[nested].zeros(1)
    packed.store(outer[0], "one", everything(Array)[0])
    outer[0].many.extend(everything(Array))
    for rows in (
        everything(Array),
        everything(Pile)[:0].copy(),
        outer,
        holding(datetime, [NOON.replace(tzinfo=UTC)]),
        holding(datetime, [NOON.replace(tzinfo=WINTER)]),
        holding(datetime, [datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=NEW_YORK), None]),
        holding(Decimal, [Decimal("0.0"), Decimal("-0.00"), None, Decimal("0E-200")]),
        holding(datetime, [datetime(2040, 7, 1, tzinfo=NEW_YORK)]),
        holding(object, [{"b": Decimal("1.0"), "a": [Decimal("2.25")]}, None]),
    ):
        packed.save(tmp_path / name, rows)
        assert shown(packed.load(tmp_path / name, type(rows))) == shown(rows)


@both_formats
@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (date, ["2024-03-09"]),
        (date, [NOON]),
        (Side, ["BUY"]),
        (str, [1.5]),
        (Decimal, [Decimal("1E-30")]),
        (datetime, [pd.Timestamp(1)]),
        (timedelta, [pd.Timedelta(1)]),
    ],
)
def test_values_of_another_type_come_back(annotation, values, name, tmp_path):
    rows = holding(annotation, values)
    packed.save(tmp_path / name, rows)
    assert shown(packed.load(tmp_path / name, type(rows))) == shown(rows)


@pytest.mark.parametrize("annotation", [datetime, object])
@pytest.mark.parametrize(
    "values",
    [
        [datetime(2024, 3, 9, 9, tzinfo=WINTER), datetime(2024, 3, 11, 0, 30, tzinfo=SUMMER)],
        [NOON.replace(tzinfo=NEW_YORK), NOON.replace(tzinfo=WINTER)],
        [datetime(2024, 3, 10, 2, 30, tzinfo=NEW_YORK)],  # which the clocks skipped
        [NOON.replace(fold=1)],
    ],
)
def test_times_that_would_move_are_not_exported(annotation, values, tmp_path):
    rows = holding(annotation, values)
    with pytest.raises(TypeError, match=r"Row\.cell.*another zone"):
        packed.save(tmp_path / "rows", rows)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match=r"Row\.cell.*another zone"):
        rows.to_arrow()


def test_an_arrow_type_in_the_annotation_asks_for_its_zone():
    values = [NOON.replace(tzinfo=WINTER), NOON.replace(tzinfo=SUMMER)]
    rows = holding(Annotated[datetime, pa.timestamp("us", "UTC")], values)
    assert rows.to_arrow()["cell"].to_pylist() == values


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (datetime, [NOON, NOON.replace(tzinfo=UTC)]),
        (datetime, [NOON.replace(tzinfo=UTC), NOON]),
        (time, [time(1, tzinfo=UTC)]),
        (timedelta, [timedelta.max]),
        (Decimal, [Decimal("NaN")]),
        (Side, [Side.BUY, "SELL"]),
    ],
)
def test_what_arrow_cannot_hold_is_refused(annotation, values):
    with pytest.raises(TypeError, match=r"Arrow cannot hold Row\.cell"):
        holding(annotation, values).to_arrow()


# Release 0bf53f7 saved fixtures/mistyped-1.arrow from these annotations and values.
MISTYPED = {
    "text": (str, [7, None, 8]),
    "data": (bytes, ["a", "", None]),
    "count": (Ref[int], [1.0, float("nan"), 2.5]),
    "day": (date, ["2024-03-09", None, "n/a"]),
    "at": (datetime | None, [timedelta(1), None, None]),
    "price": (Decimal, [0.5, 1e20, None]),
    "side": (Side, ["BUY", "SELL", "HOLD"]),
    "sizes": (list[int], [[], ["1"], None]),
}
Mistyped = record_class("Mistyped", {name: each[0] for name, each in MISTYPED.items()})
Holder = record_class("Holder", {"one": Mistyped, "many": Array[Mistyped]})


@both_containers
def test_values_of_another_type_come_back_from_format_1(kind):
    path = Path(__file__).parents[1] / "fixtures" / "mistyped-1.arrow"
    rows = [Mistyped(*row) for row in zip(*(each[1] for each in MISTYPED.values()), strict=True)]
    for loaded in (
        packed.load(path, kind[Holder]),
        packed.load([path], kind[Holder]),
        [part[0] for part in packed.scan(path, kind[Holder], rows=1)],
    ):
        assert shown(holder.one for holder in loaded) == shown(rows)
        assert [shown(holder.many) for holder in loaded] == [shown([row]) for row in rows]


def write_ipc(path, table, rows=None, **options):
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)


def test_a_file_like_those_of_format_1_converts_what_it_can(tmp_path):
    write_ipc(tmp_path / "rows", pa.table({"cell": ["2024-03-09", None]}))
    wanted = holding(date, [NOON.date(), None])
    assert packed.load(tmp_path / "rows", type(wanted)) == wanted
    assert [part[0] for part in packed.scan(tmp_path / "rows", type(wanted), 1)] == list(wanted)


@pytest.mark.parametrize(
    ("schema", "options"),
    [
        (pa.schema({"cell": pa.string()}), {"rows": 1}),
        (pa.schema({"cell": pa.string()}), {"compression": "lz4"}),
        (pa.schema({"cell": pa.string()}, {"by": "another"}), {}),
        (pa.schema({"cell": pa.large_string()}), {}),
        (pa.schema([pa.field("cell", pa.string(), nullable=False)]), {}),
    ],
)
def test_a_file_that_format_1_cannot_have_saved_is_an_import(schema, options, tmp_path):
    write_ipc(tmp_path / "rows", pa.table({"cell": ["2024-03-09", "n/a"]}, schema), **options)
    for source in (tmp_path / "rows", [tmp_path / "rows"]):
        with pytest.raises(ValueError, match=r"row 1: Row\.cell is declared as date"):
            packed.load(source, type(holding(date, [])))


@pytest.mark.parametrize("name", ["references-2.arrow", "references-2.parquet"])
def test_files_of_format_2_still_open(name):
    loaded = packed.load(Path(__file__).parents[1] / "fixtures" / name, Pile[Everything])
    assert shown(loaded) == shown(everything(Pile))
