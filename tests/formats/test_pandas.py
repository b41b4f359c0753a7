"""to_pandas, and DataFrames into from_columns."""

import math

import pytest

from interop_samples import Note, Point, both_containers, every_sample, record_class, sample
from packed import f64, u64

pd = pytest.importorskip("pandas")
pytestmark = both_containers


@every_sample
def test_round_trip(kind, name):
    rows = sample(kind, name)
    for part in (slice(None), slice(None, None, -2), slice(0)):
        assert type(rows).from_columns(rows[part].to_pandas()) == rows[part].copy()
    frame = rows.to_pandas()
    rows.resize(1000)
    assert len(frame) == 3


def test_names_are_dotted_and_numbers_are_native_copies(kind):
    boxes = sample(kind, "nested")
    frame = boxes.to_pandas()
    assert list(frame) == ["origin.x", "origin.y", "extent.x", "extent.y", "shade"]
    frame.loc[0, "shade"] = 1
    assert boxes[0].shade == 250
    assert sample(kind, "big-endian").to_pandas()["price"].dtype == "uint32"
    assert list(sample(kind, "union").to_pandas()) == ["kind", "word.number", "word.octets"]
    assert sample(kind, "lists").to_pandas()["years"].tolist() == [[1990], [], [1, 2, 3]]


def test_none_is_not_nan_and_integers_stay_exact(kind):
    cls = record_class("Reading", {"level": f64 | None, "id": u64 | None})
    frame = kind[cls]([(math.nan, None), (None, 2**64 - 1)]).to_pandas()
    first, second = kind[cls].from_columns(frame)
    assert math.isnan(first.level) and (first.id, second.level, second.id) == (
        None,
        None,
        2**64 - 1,
    )


def test_extension_dtypes_and_any_index(kind):
    frame = pd.DataFrame({"text": pd.Categorical(["a", None]), "rank": pd.array([1, 2], "Int64")})
    notes = kind[Note].from_columns(frame.set_axis([9, 3]))
    assert list(notes) == [Note("a", 1), Note(None, 2)]
    notes["text"] = pd.Series([None, "b"], dtype="string")
    notes["rank"] = frame["rank"].array[::-1]
    assert list(notes) == [Note(None, 2), Note("b", 1)]


def test_refusals(kind):
    with pytest.raises(ValueError, match=r"row 1: Point\.x .*null"):
        kind[Point].from_columns(pd.DataFrame({"x": pd.array([1, None]), "y": [1, 2]}))
    with pytest.raises(TypeError, match=r"Point\.x"):
        kind[Point].from_columns(pd.DataFrame({"x": pd.to_datetime(["2020"]), "y": [1]}))
    with pytest.raises(ValueError, match="more than once"):
        kind[Point].from_columns(pd.DataFrame([[1, 2, 3]], columns=["x", "y", "x"]))


def test_a_record_without_fields_needs_no_column(kind):
    cls = record_class("Event", {"marker": record_class("Empty", {}), "id": u64})
    events = kind[cls].from_columns({"id": [1, 2]})
    assert kind[cls].from_columns(events.to_pandas()) == events
