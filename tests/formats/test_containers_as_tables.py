"""Maps, sets and pools as tables; head(); and completion in IPython."""

from typing import Annotated

import pytest

import packed
from interop_samples import Point
from packed import Array, HashMap, HashSet, Length, Lock, PackedObject, Pile, Pool, f64, i32, i64


def rows_by(library, source):
    module = pytest.importorskip(library)
    pa = pytest.importorskip("pyarrow")
    if library == "duckdb":
        return pa.table(module.sql("select * from source")).to_pylist()
    if library == "pandas":
        if not hasattr(module.DataFrame, "from_arrow"):
            pytest.skip("needs pandas 3")
        return module.DataFrame.from_arrow(source).to_dict("records")
    return (
        module.from_dataframe(source).to_dicts()
        if library == "polars"
        else pa.table(source).to_pylist()
    )


@pytest.mark.parametrize("library", ["pyarrow", "polars", "duckdb", "pandas"])
def test_other_libraries_read_them(library):
    places = HashMap[packed.text, Point]({"a": (1, 2), "gone": (0, 0), "b": (3, 4)})
    del places["gone"]
    assert rows_by(library, places) == [
        {"key": "a", "value": {"x": 1, "y": 2}},
        {"key": "b", "value": {"x": 3, "y": 4}},
    ]
    assert rows_by(library, HashSet[i64]([7, 5])) == [{"key": 7}, {"key": 5}]
    assert rows_by(library, HashMap[i64, f64]()) == []
    pool = Pool[Point]([(1, 2), (3, 4)])
    del pool[pool.handles()[0]]
    assert rows_by(library, pool) == [{"x": 3, "y": 4}]


def test_to_a_container_a_map_or_a_set_is_still_its_keys():
    class Bag(PackedObject):
        numbers: Array[i64]

    for keys in (HashSet[i64]([7, 5]), HashMap[i64, f64]({7: 0.5, 5: 1.5})):
        assert Array[i64](keys) == Pile[i64](keys) == Bag(keys).numbers == [7, 5]
        assert list(HashSet[i32](keys)) == [7, 5]


def test_an_import_takes_a_map_as_a_table():
    pytest.importorskip("pyarrow")
    points = Pile[Point].from_arrow(HashMap[i64, i64]({1: 2}), rename={"key": "x", "value": "y"})
    assert points == [Point(1, 2)]


@pytest.mark.parametrize("count", [(), (0,), (2,), (99,), (-2,), (-99,)])
def test_head_is_a_copy_of_the_first_rows(count):
    points = [Point(i, -i) for i in range(8)]
    expected = points[: count[0] if count else 5]
    for whole in (Array[Point](points), Pile[Point](points)[:], Pool[Point](points)):
        head = whole.head(*count)
        assert head == expected
        head["x"] = 99
        head.append(Point(0, 0))
        assert list(whole) == points
    by_x = HashMap[i64, Point](enumerate(points))
    keys = HashSet[i64](by_x)
    assert list(by_x.head(*count).items()) == list(enumerate(expected))
    assert list(keys.head(*count)) == list(range(len(expected)))
    assert (type(by_x.head()), type(keys.head())) == (type(by_x), type(keys))


class Part(PackedObject):
    name: packed.text
    at: Point


class Shape(PackedObject):
    corners: Annotated[Array[Point], Length(2)]
    part: Part
    weight: f64 | None
    history: Array[i32]
    lock: Lock


def test_every_completion_is_a_column():
    paths = ["corners", "corners.x", "corners.y", "part.name", "part.at", "part.at.x", "part.at.y"]
    for container in (Array[Shape].zeros(1), Pool[Shape](Pile[Shape].zeros(1))):
        assert container._ipython_key_completions_() == [*paths, "weight"]
        assert all(len(container[path]) == 1 for path in container._ipython_key_completions_())
    assert Array[i64]()._ipython_key_completions_() == ["value"]
    assert HashMap[packed.text, i64]({"a": 1})._ipython_key_completions_() == ["a"]
    assert HashMap[i64, i64]({1: 1})._ipython_key_completions_() == []
