"""Whole columns convert as their cells do one by one."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from interop_samples import both_containers
from packed import Array, ByteOrder, Length, Unit, f32, f64, i16, i64, record_class, u8

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")

NOON = datetime(2024, 3, 8, 12)
Side = Annotated[Literal["buy", "sell"], u8]
SAMPLES = [
    (i64, [2**63 - 1, -1]),
    (Annotated[i16, ByteOrder("big")], [258, -2]),
    (u8, [255, 0]),
    (f32, [1.5, -2.0]),
    (bool, [True, False]),
    (packed.text, ["a text that is too long for its field", ""]),
    (Annotated[str, Length(11)], ["é", "eleven long"]),
    (Annotated[bytes, Length(3)], [b"ab\0", b"xyz"]),
    (Annotated[datetime, Unit("s")], [NOON, datetime(1969, 1, 1)]),
    (Annotated[datetime, Unit("us", tz="UTC")], [NOON.replace(tzinfo=UTC)] * 2),
    (Annotated[date, Unit("D")], [NOON.date(), date(1, 1, 1)]),
    (Annotated[timedelta, Unit("ms")], [timedelta(1), timedelta(-2)]),
    (Side, ["sell", "buy"]),
]


@both_containers
@pytest.mark.parametrize("layout", ["dense", "c"])
@pytest.mark.parametrize(("annotation", "values"), SAMPLES, ids=lambda each: str(each)[-24:])
def test_optional_columns_in_any_slice_or_chunks(kind, layout, annotation, values):
    cls = record_class("Row", {"before": u8, "cell": annotation | None}, layout=layout)
    cells = [None if row % 3 == 0 or 8 <= row < 16 else values[row % 2] for row in range(29)]
    rows = kind[cls]((7, cell) for cell in cells)
    table = rows.to_arrow()
    table.validate(full=True)
    assert table["cell"].to_pylist() == cells
    assert rows[::-2].to_arrow()["cell"].to_pylist() == cells[::-2]
    chunked = pa.concat_tables([table[:8], table[8:16], table[16:16], table[16:]])
    for part in (slice(None), slice(3, 22), slice(9, 12), slice(1, 3)):
        expected = rows[part].copy()
        for source in (table[part], chunked[part], rows.to_pandas()[part]):
            found = kind[cls](source)
            assert found == expected
            assert annotation is packed.text or bytes(found) == bytes(expected)


@pytest.mark.parametrize(
    ("annotation", "values", "expected"),
    [
        (i64, [-1, 5], 5),
        (u8, [-1, 5], 5),
        (i64, [0.5, 5.0], 5),
        (f64, [0.5, 5.0], 5.0),
        (packed.text, ["a hidden text that would move out", "b"], "b"),
        (packed.text, [b"\xff", b"b"], "b"),
        (Annotated[str, Length(1)], ["long", "b"], "b"),
        (Side, ["hold", "sell"], "sell"),
        (Annotated[datetime, Unit("s")], [NOON.replace(microsecond=1), NOON], NOON),
    ],
)
def test_what_lies_under_a_null_is_never_read(annotation, values, expected):
    whole = pa.array(values)
    hidden = pa.Array.from_buffers(whole.type, 2, [pa.py_buffer(b"\2"), *whole.buffers()[1:]])
    cls = Array[annotation | None]
    found, wanted = cls(hidden), cls([None, expected])
    assert found == wanted and found.nbytes == wanted.nbytes
    assert annotation is packed.text or bytes(found) == bytes(wanted)


@pytest.mark.parametrize(
    "form", [pa.array, lambda cells: pd.array(cells, "Int64"), lambda cells: np.array(cells, "f8")]
)
def test_an_error_names_its_row_among_nulls(form):
    with pytest.raises(OverflowError, match=r"row 3: .*256"):
        Array[u8 | None].from_columns({"value": form([None, 1, None, 256])})


def test_a_tag_that_names_no_member_is_not_exported():
    with pytest.raises(ValueError, match="tag 2 names no member"):
        Array[u8 | None].from_buffer(b"\1\5\2\5").to_arrow()


TEXTS = [
    *("2024-03-08", " 2024-03-08 ", "2024-03-08T12", "2024-03-08 12:30", "2024-03-08T12:30:01"),
    *("2024-03-08T12:30:01.5", "2024-03-08T12:30:01.123456", "2024-03-08T12:30:01.123456789"),
    *("2024-03-08T12:30:01.000000000", "2024-03-08T12:30:01.1234567891", "2024-03-08T00:00"),
    *("2024-03-08T12:30Z", "2024-03-08T12:30:01.123456789+05:30", "2024-03-08T12:30-0800"),
    *("9999-12-31T23:59:59", "9999-12-31T23:59:59-05:00", "0001-01-01", "0001-01-01T00:00+05:00"),
    *("0000-01-01", "2262-04-12", "1677-09-21", "2023-02-29", "2024-03-08T23:59:60", "20240308"),
    *("12", "12:30", "12:30:01.25", "12:30:01.123456789", "12:30Z", "25:00", "", "n/a"),
]


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[datetime, Unit("s")],
        Annotated[datetime, Unit("us")],
        Annotated[datetime, Unit("us", tz="Europe/Paris")],
        Annotated[np.datetime64, Unit("ns")],
        Annotated[np.datetime64, Unit("ns", tz="UTC")],
        Annotated[date, Unit("D")],
        Annotated[time, Unit("ms")],
    ],
)
def test_iso_text_in_arrow_reads_as_it_does_in_a_list(annotation):
    def outcome(column):
        try:
            return bytes(Array[annotation].from_columns({"value": column}))
        except (TypeError, ValueError, OverflowError) as error:
            return str(error)[:6]

    found = {text: outcome(pa.array([text])) for text in TEXTS}
    assert found == {text: outcome([text]) for text in TEXTS}
    assert found["n/a"] == "row 0:" and bytes in map(type, found.values())


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [(Annotated[datetime, Unit("s")], "2024-03-08 12:00", NOON), (Side, "sell", "sell")],
)
def test_long_lists_of_text(annotation, text, expected):
    texts = [text] * 5000
    assert Array[annotation].from_columns({"value": texts}) == [expected] * 5000
    assert Array[annotation | None].from_columns({"value": [*texts, ""]})[-2:] == [expected, None]
    for wrong in ("n/a", "\ud800"):
        with pytest.raises(ValueError, match="row 5000"):
            Array[annotation].from_columns({"value": [*texts, wrong]})


@both_containers
@pytest.mark.parametrize(
    ("element", "make"), [(i16, int), (f64, float), (packed.text, "{:9}".format)]
)
def test_imported_lists_share_blocks_and_stay_independent(kind, element, make):
    cls = record_class("Row", {"n": u8, "items": Annotated[Array[element], packed.Inline(1)]})
    lists = [[make(n + i) for i in range(n % 7 if n % 50 else 300)] for n in range(600)]
    rows = kind[cls].from_arrow(pa.table({"n": [1] * 600, "items": lists}))
    assert rows == kind[cls]((1, items) for items in lists)
    last = rows.pop()
    for row, items in zip(rows[::3], lists[::3], strict=False):
        row.items.append(make(7))
        items.append(make(7))
    del rows[:100], lists[:100]
    assert rows.to_arrow()["items"].to_pylist() == lists[:-1]
    changed = rows.copy()
    changed[-1].items[-1] = make(0)
    assert changed != rows
    del rows, changed
    assert last.items == lists[-1]


STRINGS = ["", "a\0", "é€😀", "x" * 15, "y" * 16, "z" * 5000]


@both_containers
@pytest.mark.parametrize("last", ["end", None])
def test_references_to_strings_are_exported_whole(kind, last):
    values = [*STRINGS * 50, last]
    rows = kind[record_class("Row", {"name": str})].from_columns({"name": values})
    assert rows.to_arrow()["name"].combine_chunks() == pa.array(values, pa.string())
    assert rows.to_pandas()["name"].tolist() == rows["name"].tolist() == values
    rows[0].name = "\ud800"
    with pytest.raises(TypeError, match=r"Arrow cannot hold Row\.name"):
        rows.to_arrow()


@both_containers
@pytest.mark.parametrize("annotation", [packed.text, Annotated[str, Length(5000)]])
def test_a_long_array_of_strings_is_stored_whole_or_not_at_all(kind, annotation):
    values = [text for text in STRINGS if annotation is packed.text or "\0" not in text] * 60
    rows = kind[record_class("Row", {"name": annotation})].zeros(len(values))
    rows["name"] = np.array(values, "T")[::-1]
    assert [row.name for row in rows] == values[::-1]
    gappy = np.array([*values[:-1], None], np.dtypes.StringDType(na_object=None))
    with pytest.raises((TypeError, ValueError), match=f"row {len(values) - 1}"):
        rows["name"] = gappy
    assert rows["name"].tolist() == values[::-1]
