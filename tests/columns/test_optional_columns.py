"""Columns of optional fields: masks, None, and arithmetic on what is present."""

import itertools

import numpy as np
import pytest

import packed
from interop_samples import both_containers
from packed import PackedObject, Pile, f64, u8

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Person(PackedObject):
    id: u8
    age: u8 | None
    mass: f64 | None
    name: packed.text | None


def people(kind=Pile):
    return kind[Person]([(0, 5, 1.0, "a"), (1, None, None, None), (2, 250, 4.0, "")])


@both_containers
@pytest.mark.parametrize(
    ("test", "ids"),
    [
        ('a["age"] > 10', [2]),
        ('a["age"] < 10', [0]),
        ('10 > a["age"]', [0]),
        ('~(a["age"] > 10)', [0]),
        ('a["age"] == 0', []),
        ('a["age"] != 5', [1, 2]),
        ('a["age"] == None', [1]),
        ('a["age"] == a["age"]', [0, 1, 2]),
        ('a["id"] != a["age"]', [0, 1, 2]),
        ('a["id"] <= a["age"]', [0, 2]),
        ('a["mass"] * 2 < 3', [0]),
        ('a["name"] == ""', [2]),
        ('a["name"] != "a"', [1, 2]),
        ('a["name"] < "b"', [0, 2]),
        ('(a["age"] > 10) | (a["id"] == 1)', [1, 2]),
        ('(a["id"] < 2) & (a["age"] < 10)', [0]),
    ],
)
def test_a_comparison_selects_rows(kind, test, ids):
    a = people(kind)
    mask = eval(test)
    assert a.filter(mask)["id"].tolist() == a["id"][mask].tolist() == ids
    a.keep(mask)
    assert [person.id for person in a] == ids


def test_and_and_or_have_three_values():
    pairs = list(itertools.product([True, False, None], repeat=2))
    rows = Pile[packed.record_class("Pair", {"p": bool | None, "q": bool | None})](pairs)
    p, q = rows["p"], rows["q"]
    assert (p & q).tolist() == [True, False, None, False, False, False, None, False, None]
    assert (p | q).tolist() == [True, True, True, True, False, None, True, None, None]
    both = p & True
    both &= q
    assert both.tolist() == (p & q).tolist()
    plain = np.ones(9, bool)
    with pytest.raises(ValueError, match="filled"):
        plain &= p
    assert plain.all()


def test_another_masked_array_is_not_a_mask():
    with pytest.raises(ValueError, match="filled"):
        people().filter(np.ma.array([True] * 3, mask=[0, 1, 0]))


@both_containers
def test_arithmetic_is_checked_where_there_are_values(kind):
    a = people(kind)
    age = a["age"]
    assert isinstance(age, np.ma.MaskedArray) and repr(age).startswith("masked_array(")
    assert (age - 5).tolist() == np.subtract(age, 5).tolist() == [0, None, 245]
    assert (250 // age).tolist() == [50, None, 1] and (250 % age).tolist() == [0, None, 0]
    assert (age / 5).tolist() == [1, None, 50] and np.sqrt(a["mass"]).tolist() == [1, None, 2]
    assert (age.sum(), age.mean(), age.min(), age.max() + 10) == (255, 127.5, 5, 260)
    assert np.take(age, 1) is np.ma.masked and age.take(2) == 250
    assert age.std() == 122.5 and np.ma.median(age) == 127.5 and age.count() == 2
    for wrapping in ("age + 10", "np.add(age, 10)", "-age", "1 - age", "age.filled(0) * 2"):
        with pytest.raises(OverflowError, match=r"Person\.age"):
            eval(wrapping)
    a["age"] = age + 5
    assert [person.age for person in a] == [10, None, 255]


@pytest.mark.parametrize(
    "call",
    [
        "np.median(age)",
        "np.percentile(a=age, q=50)",
        "np.histogram(age, 2)[1]",
        "np.corrcoef(age, age)",
        "np.dot(np.ones(len(age)), age)",
        "age @ np.ones(len(age))",
        "np.minimum.reduce(age)",
    ],
)
def test_numpy_never_counts_none_as_zero(call):
    a = people()
    with pytest.raises(ValueError, match="compressed"):
        eval(call, {"np": np, "age": a["age"]})
    found = eval(call, {"np": np, "age": a[::2]["age"]})
    assert np.array_equal(found, eval(call, {"np": np, "age": np.array([5, 250])}))


def test_joining_and_choosing_keep_none():
    a = people()
    age = a["age"]
    assert np.concatenate([age, [7]]).tolist() == np.append(age, 7).tolist() == [5, None, 250, 7]
    assert np.stack([age, a["id"]], axis=1).tolist() == [[5, 0], [None, 1], [250, 2]]
    assert np.where(a["id"] < 2, age, 9).tolist() == [5, None, 9]
    assert np.where(age > 10, age, 9).tolist() == [9, 9, 250]


def test_other_libraries_see_the_missing_values():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    age = people()["age"]
    assert pa.array(age).to_pylist() == [5, None, 250]
    assert pd.Series(age).isna().tolist() == [False, True, False]


@pytest.mark.parametrize("count", range(1, 14))
def test_wide_values_are_taken_apart_from_their_tags_at_any_length(count):
    values = [
        None if n % 3 == 1 else (-1) ** n * 0x0102030405060708 * (n + 1) for n in range(count)
    ]
    column = Pile[packed.i64 | None](values)["value"]
    assert column.tolist() == values
    assert column.data.tolist() == [value or 0 for value in values]


def test_the_mean_of_integers_is_rounded_once():
    values = [2**63 - 1, None, 2**63 - 1, 3, -(2**63) + 1, -(2**63) + 1]
    assert Pile[packed.i64 | None](values)["value"].mean() == 3 / 5
    assert people()["age"].mean() == 127.5
    assert Pile[u8 | None]([None])["value"].mean() is np.ma.masked
