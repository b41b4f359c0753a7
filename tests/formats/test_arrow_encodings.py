"""Arrow's views, dictionaries and runs give the values that pyarrow reads from them."""

from datetime import datetime, time
from typing import Annotated, Literal

import pytest

import packed
from packed import Array, PackedObject, Pile, Unit, i64, record_class, u8

pa = pytest.importorskip("pyarrow")


def imported(annotation, column):
    cls = record_class("Row", {"cell": annotation})
    return [row.cell for row in Pile[cls].from_columns({"cell": column})]


@pytest.mark.parametrize("view", [pa.ListViewArray, pa.LargeListViewArray])
@pytest.mark.parametrize(
    ("items", "inline"),
    [
        (pa.array([1000, 2000, 3000], pa.time64("ns")), Annotated[time, Unit("us")]),
        (pa.array(["a", "b", "c"], pa.string_view()), packed.text),
    ],
)
def test_list_views_whose_rows_are_out_of_order(view, items, inline):
    mask = pa.array([False, False, True, False])
    lists = view.from_arrays([2, 0, 0, 1], [1, 1, 0, 2], items, mask=mask)
    nested = pa.ListArray.from_arrays([0, 1, 4], lists)
    for column in (lists, lists[1:], nested[1:], pa.StructArray.from_arrays([lists], ["x"])):
        assert imported(object, column) == column.to_pylist()
    assert imported(Array[inline], lists[:2]) == lists[:2].to_pylist()


WORDS = tuple(f"w{number}" for number in range(200))


@pytest.mark.parametrize("annotation", [Annotated[Literal[WORDS], u8], packed.text, str])
def test_dictionaries_that_arrow_cannot_join(annotation):
    def chunk(indices, words):
        return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), pa.array(words))

    many = pa.chunked_array([chunk([99, 0], WORDS[:100]), chunk([99], WORDS[100:])])
    unused_null = pa.chunked_array([chunk([1], [None, "w1"]), chunk([0], ["w2", None])])
    nulls = pa.chunked_array([chunk([1, 0], [None, "w1"]), chunk([None, 0], ["w2"])])
    for column in (many, unused_null):
        assert imported(annotation, column) == column.to_pylist()
    assert imported(annotation | None, nulls) == ["w1", None, None, "w2"]


def test_runs_in_a_nullable_struct():
    class Inner(PackedObject):
        n: i64 | None

    runs = pa.RunEndEncodedArray.from_arrays([2, 3, 5], [7, None, 9])
    mask = pa.array([False, True, False, False, False])
    structs = pa.StructArray.from_arrays([runs], ["n"], mask=mask)
    assert imported(Inner | None, structs) == [Inner(7), None, Inner(None), Inner(9), Inner(9)]
    assert imported(Inner | None, structs[1:4]) == [None, Inner(None), Inner(9)]
    assert imported(object, structs) == structs.to_pylist()


def test_a_reference_to_a_time_at_a_short_offset():
    (found,) = imported(datetime, pa.array([0], pa.timestamp("s", "+0530")))
    assert found.isoformat() == "1970-01-01T05:30:00+05:30"
