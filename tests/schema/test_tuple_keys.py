"""Plain tuples as the keys of maps and sets, against dict and set."""

import copy
import pickle
from collections import namedtuple
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packed
from packed import Array, HashMap, HashSet, LayoutError, PackedObject, Scale, f32, i32, text, u8

Cell = tuple[i32, i32]
Side = Annotated[Literal["bid", "ask"], u8]
Mixed = tuple[text, Side, tuple[f32, Annotated[Decimal, Scale(2)]], i32 | None]
MIXED = {
    ("a long name, on the heap", "ask", (0.5, Decimal("1.25")), None): 1,
    ("", "bid", (0, 0), 3): 2,
}
Point = namedtuple("Point", "x y")


class World(PackedObject):
    cells: HashMap[Cell, i32]
    place: tuple[int, int] | None = None


class Later(PackedObject):
    age: i32


def test_keys_read_back_as_tuples():
    table = HashMap[Mixed, i32](MIXED)
    assert table == MIXED and list(table.items()) == list(MIXED.items())
    assert [type(key) for key in table] == [type(key[2]) for key in table] == [tuple, tuple]
    assert repr(HashSet[Cell]([(1, 2)])) == "HashSet[tuple[i32, i32]]({(1, 2)})"
    assert HashMap[tuple[i32, i32], u8] is HashMap[Cell, u8]


def test_a_tuple_is_still_a_reference_in_a_field():
    world = World(place=("any", "thing", 3))
    world.cells[1, 2] = 3
    assert world.place == ("any", "thing", 3) and world.cells == {(1, 2): 3}


@pytest.mark.parametrize(
    "key",
    [
        *[(1, 2), (1.0, 2), (True, Decimal(2)), (np.int8(1), 2), Point(1, 2), (2, 1), (1.5, 2)],
        *[(1, 2 + 2**32), (1,), (1, 2, 0), (), (1, "2"), (1, None), 1, "ab", ((1, 2),)],
    ],
    ids=repr,
)
def test_a_key_is_found_just_when_a_dict_finds_it(key):
    model = {(1, 2): 3}
    assert HashMap[Cell, i32](model).get(key) == model.get(key)


@pytest.mark.parametrize("key", [[1, 2], (1, [2])], ids=repr)
def test_an_unhashable_key_raises(key):
    with pytest.raises(TypeError, match="unhashable"):
        _ = key in HashSet[Cell]()


@pytest.mark.parametrize(
    ("key", "error", "cause"),
    [
        ((1, 2**31), OverflowError, r"f1 is i32 and cannot hold 2147483648"),
        ((1, 2, 3), TypeError, r"tuple\[i32, i32\] has 2 items, unlike \(1, 2, 3\)"),
        ((1, 2.5), TypeError, "f1 is i32"),
        (1, TypeError, r"tuple\[i32, i32\]"),
    ],
)
def test_a_key_that_does_not_fit_changes_nothing(key, error, cause):
    table = HashMap[Cell, i32]({(1, 2): 3})
    with pytest.raises(error, match=cause):
        table[key] = 4
    assert table == {(1, 2): 3}


def test_tuples_of_two_classes_are_one_key():
    class Pair(NamedTuple):
        x: i32
        y: i32

    assert len(HashSet[Cell | Pair]([(1, 2), Pair(1, 2)])) == 1


def test_floats_in_keys():
    table = HashSet[tuple[f32, i32]]([(0.0, 1), (-0.0, 1)])
    assert len(table) == 1 and (-0.0, 1) in table
    for key in (0.1, 1), (float("nan"), 1):
        with pytest.raises(ValueError):
            table.add(key)


@pytest.mark.parametrize(
    "key", [tuple, tuple[()], tuple[i32, ...], tuple[str, i32], tuple[Later], tuple[Array[i32]]]
)
def test_bad_declarations(key):
    with pytest.raises(LayoutError):
        HashSet[key]


cells = st.sets(st.tuples(st.integers(-2, 2), st.integers(-2, 2)))


@given(cells, cells, st.sampled_from(["or", "and", "sub", "xor", "le", "eq"]))
def test_set_algebra(first, second, name):
    expected = getattr(first, f"__{name}__")(second)
    for other in (second, HashSet[Cell](second), HashSet[tuple[f32, int]](second)):
        assert getattr(HashSet[Cell](first), f"__{name}__")(other) == expected


@pytest.mark.parametrize("route", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(route):
    world = World({(1, 2): 3})
    optional = HashSet[Cell | None]([None, (1, 2)])
    for original in (HashMap[Mixed, i32](MIXED), optional, world, Array[World]([world])):
        twin = route(original)
        assert type(twin) is type(original) and twin == original


@pytest.mark.parametrize("name", ["keys.arrow", "keys.parquet"])
def test_files(tmp_path, name):
    pytest.importorskip("pyarrow")
    worlds = Array[World]([World({(1, 2): 3})])
    for original in (HashMap[Mixed, i32](MIXED), HashSet[Cell]([(1, 2), (0, 0)]), worlds):
        packed.save(tmp_path / name, original)
        assert packed.load(tmp_path / name, type(original)) == original


def test_exports():
    pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    table = HashMap[Cell, i32]({(1, 2): 3})
    assert table.to_arrow().to_pylist() == [{"key": {"f0": 1, "f1": 2}, "value": 3}]
    assert table.to_pandas().to_dict("list") == {"key.f0": [1], "key.f1": [2], "value": [3]}
    assert Array[World]([World(table)]).to_pandas()["cells"].tolist() == [{(1, 2): 3}]
