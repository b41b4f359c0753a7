"""Files as other programs write them."""

from datetime import datetime, timedelta
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Pile, Unit, i64

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

LAST, FIRST = datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)


def test_int96_times_outside_the_range_of_nanoseconds(tmp_path):
    columns = {
        "far": pa.array([LAST, None, FIRST]),
        "within": pa.array([[LAST], None, []]),
        "fine": pa.array([1, 2, None], pa.timestamp("ns")),
    }
    parquet.write_table(pa.table(columns), tmp_path / "t", use_deprecated_int96_timestamps=True)
    rows = packed.load(tmp_path / "t")
    assert [row.far for row in rows] == [LAST, None, FIRST]
    assert (rows[0].within, rows[1].fine) == ([LAST], np.datetime64(2, "ns"))


def test_int96_times_that_no_unit_holds(tmp_path):
    table = pa.table({"at": pa.array([datetime(1970, 1, 1, 0, 0, 1), LAST])})
    options = {"use_deprecated_int96_timestamps": True, "compression": "none"}
    parquet.write_table(table, tmp_path / "t", **options)
    second, finer = ((10**9 + extra).to_bytes(8, "little") for extra in (0, 1))
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes().replace(second, finer))
    with pytest.raises(OverflowError, match="'at' has both nanoseconds"):
        packed.load(tmp_path / "t")


def test_streams_from_before_arrow_0_15(tmp_path):
    path, table = tmp_path / "t", pa.table({"value": [1, 2, 3]})
    options = pa.ipc.IpcWriteOptions(use_legacy_format=True)
    with pa.ipc.new_stream(str(path), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=1)
    assert list(packed.load(path, Pile[i64])) == [1, 2, 3]
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"is damaged|is not an Arrow"):
            packed.load(path)


@pytest.mark.parametrize(("zone", "minutes"), [("+0530", 330), ("-08", -480), ("+05:30", 330)])
def test_each_spelling_of_an_offset(zone, minutes):
    table = pa.table({"value": pa.array([0], pa.timestamp("s", zone))})
    (row,) = Pile[packed.record_class("Row", table.schema)](table)
    times = Pile[Annotated[datetime, Unit("s", tz=zone)]](table)
    for time in (row.value, times[0], times.to_arrow()["value"][0].as_py()):
        assert (time.timestamp(), time.utcoffset()) == (0, timedelta(minutes=minutes))


@pytest.mark.parametrize("annotation", [i64, object, None])
def test_pandas_periods_are_not_taken_for_their_counts(annotation, tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M"), "n": [1, 2]})
    frame.to_parquet(tmp_path / "t")
    cls = annotation and Pile[packed.record_class("Row", {"month": annotation})]
    with pytest.raises(ValueError, match=r"Row\.month: .*pandas periods"):
        packed.load(tmp_path / "t", cls)
    assert len(packed.load(tmp_path / "t", Pile[packed.record_class("Row", {"n": i64})])) == 2


def test_periods_that_only_metadata_names():
    notes = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    period = pa.field("item", pa.int64(), metadata=notes)
    for kind, cell in ((pa.struct([period]), {"item": 648}), (pa.list_(period), [648])):
        table = pa.table({"cell": pa.array([cell], kind)})
        with pytest.raises(ValueError, match="pandas periods"):
            Pile[packed.record_class("Row", table.schema)](table)
