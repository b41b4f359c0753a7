"""Operations on whole maps and sets, against dict and set."""

import array
import itertools
import math
import operator
import random
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, ByteOrder, HashMap, HashSet, Length, PackedObject, f32, f64, i64, u8, u64


class Cell(PackedObject, frozen=True):
    row: i64
    weight: f32


KEYS = {
    "word": (i64, lambda n: n * 7919 - 40),
    "short": (packed.i32, int),
    "float": (f64, lambda n: n / 2),
    "text": (packed.text, lambda n: f"key {n} " * (n % 5 + 1)),
    "record": (Cell, lambda n: Cell(n, n % 3)),
    "by python": (i64 | f64, lambda n: n if n % 2 else n + 0.5),
}
SIZES = [(0, 0), (0, 3), (5, 5), (70, 64), (700, 9), (700, 90), (9000, 8500)]


def with_gaps(cls, keys, spare, chance):
    """A set of `keys`, in their order, from which other keys were removed."""
    mixed = list(keys)
    for key in spare:
        mixed.insert(chance.randint(0, len(mixed)), key)
    made = cls(mixed)
    for key in spare:
        made.remove(key)
    return made


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize(("key_type", "key_for"), KEYS.values(), ids=KEYS)
def test_results_are_those_of_set_in_the_order_of_the_operands(key_type, key_for, sizes):
    chance, cls = random.Random(0), HashSet[key_type]
    pool = list(map(key_for, range(max(sizes) * 3 // 2)))
    spare = [key_for(10**5 + n) for n in range(20)]
    runs = [pool[: sizes[0]], pool[len(pool) - sizes[1] :]]
    shuffled = [chance.sample(pool, size) for size in sizes]
    for (left, right), gaps in itertools.product([runs, shuffled, shuffled[::-1]], [[], spare]):
        a, b = (with_gaps(cls, keys, gaps, chance) for keys in (left, right))
        first, second, order = set(left), set(right), dict.fromkeys([*left, *right])
        for name in ("and", "or", "sub", "xor"):
            operation, in_place = (getattr(operator, f"__{i}{name}__") for i in ("", "i"))
            wanted = list(filter(operation(first, second).__contains__, order))
            others = [b, dict.fromkeys(right).keys()] if len(pool) < 2000 else [b]
            for result in [f(a.copy(), each) for f in (operation, in_place) for each in others]:
                assert (type(result), list(result)) == (cls, wanted)
                assert all(map(result.__contains__, wanted))
        assert a.isdisjoint(b) == first.isdisjoint(right)
        for relation in (operator.eq, operator.le, operator.lt, operator.ge, operator.gt):
            assert relation(a, b) == relation(first, second)
            assert relation(a, a | b) == relation(first, first | second)
        assert a == cls(left[::-1]) and (list(a), list(b)) == (left, right)


@pytest.mark.parametrize(("key_type", "key_for"), KEYS.values(), ids=KEYS)
def test_a_set_with_itself(key_type, key_for):
    keys = list(map(key_for, range(100)))
    for name, keeps in (("and", True), ("or", True), ("sub", False), ("xor", False)):
        a = HashSet[key_type](keys)
        assert list(getattr(operator, f"__{name}__")(a, a)) == keys * keeps
        assert list(getattr(operator, f"__i{name}__")(a, a)) == keys * keeps


def test_the_two_zeros_are_one_key_and_the_left_one_stays():
    plus, minus = HashSet[f64]([0.0, 1.0, 2.0]), HashSet[f64]([-0.0])
    assert [math.copysign(1, *both) for both in (plus & minus, minus & plus)] == [1, -1]
    assert plus - minus == {1.0, 2.0} and len(HashSet[f64](np.array([0.0, -0.0]))) == 1


def test_an_update_that_changes_nothing_does_not_stop_a_loop():
    keys, some, others = HashSet[i64](range(5)), HashSet[i64]([1]), HashSet[i64]([9])
    for _ in keys:
        keys.update(some)
        keys.difference_update(others)
        keys.intersection_update(keys | others)
    for change in (lambda: keys.update(others), lambda: keys.difference_update(some)):
        with pytest.raises(packed.StaleViewError):
            [change() for _ in keys]


def test_a_subclass_keeps_its_class():
    class Tags(HashSet[i64]):
        pass

    tags, other = Tags([1, 2]), HashSet[i64]([2, 3])
    tags.owner = "me"
    assert {type(each) for each in (tags & other, tags - other, tags | other, tags ^ other)} == {
        Tags
    }
    assert (tags | other).owner == (tags ^ other).owner == "me"


@pytest.mark.parametrize("count", [0, 5, 3000])
@pytest.mark.parametrize("key_type", [i64, u64, u8, f64, f32, Annotated[i64, ByteOrder("big")]])
@pytest.mark.parametrize("dtype", ["i8", "u1", "f8", "f4", ">i4"])
def test_a_set_from_a_buffer(key_type, dtype, count):
    numbers = np.random.default_rng(0).integers(0, 200, 2 * count).astype(dtype)[::-2]
    assert list(HashSet[key_type](numbers)) == list(dict.fromkeys(numbers.tolist()))


@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize(
    ("key_type", "number", "error"),
    [
        (u8, 256, OverflowError),
        (u64, -1, OverflowError),
        (i64, 2**63, OverflowError),
        (i64, 0.5, TypeError),
        (f32, 0.1, ValueError),
        (f64, 2**53 + 1, ValueError),
        (f64, math.nan, ValueError),
    ],
)
def test_a_key_that_does_not_fit_adds_none(key_type, number, error, count):
    keys = HashSet[key_type]([1])
    for given in (np.array([number] * count), [2] * count + [number]):
        with pytest.raises(error):
            keys.update(given)
    assert keys == {1}


def test_keys_of_several_types_keep_their_order():
    given = [3, True, 2**63, np.uint8(7), 3.0, 5, *range(600)]
    assert list(HashSet[u64](given)) == list(dict.fromkeys(given))
    assert list(HashSet[i64](array.array("q", [4, 2, 4]))) == [4, 2]


def test_a_set_is_no_larger_for_the_repeats_that_it_was_given():
    distinct = np.arange(3000)
    repeated = HashSet[i64](np.concatenate([distinct, np.zeros(200_000, "i8")]))
    assert repeated.__sizeof__() <= 2 * HashSet[i64](distinct).__sizeof__()


class Order(PackedObject):
    shares: i64
    note: Annotated[str, Length(4)]


class Loose(PackedObject):
    shares: i64

    def __eq__(self, other):
        return self.shares // 10 == other.shares // 10


@pytest.mark.parametrize(
    ("value_type", "value", "equal", "unequal"),
    [
        (i64, 5, 5, 6),
        (f32, 0.0, -0.0, 1.0),
        (f64 | None, None, None, 0.0),
        (packed.text, "long " * 9, "long " * 9, "long " * 8),
        (Order, Order(1, "a"), Order(1, "a"), Order(1, "b")),
        (Loose, Loose(11), Loose(12), Loose(21)),
        (Array[i64], [1, 2], [1, 2], [1]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_maps_are_equal_as_dicts_are(value_type, value, equal, unequal, step):
    cls, keys = HashMap[i64, value_type], range(200)
    ours = cls(dict.fromkeys([-1, *keys], value))
    del ours[-1]
    for each in (ours, ours.copy(), cls(dict.fromkeys(keys, value))):
        theirs = dict.fromkeys(keys[::step], equal)
        other_key = {**dict.fromkeys(keys[1:], equal), 999: equal}
        for kind in (cls, dict):
            assert each == kind(theirs)
            assert each != kind({**theirs, 150: unequal})
            assert each != kind(other_key)


def test_a_map_with_a_nan_equals_only_itself():
    rates = HashMap[i64, f64]({1: math.nan})
    assert rates == rates != rates.copy()


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("count", [0, 1, 7, 500, -1, -7, -500, 2**70, -(2**70)])
def test_a_head_skips_removed_keys_and_stands_alone(kind, count):
    annotation, key = KEYS[kind]
    whole = HashMap[annotation, packed.text]({key(n): f"value {n} " * 4 for n in range(40)})
    for n in range(0, 40, 3):
        del whole[key(n)]
    expected, keys = list(whole.items())[:count], HashSet[annotation](whole)
    head, first_keys = whole.head(count), keys.head(count)
    whole.clear()
    keys.clear()
    assert list(head.items()) == expected
    assert list(first_keys) == [each for each, _ in expected]
    assert all(head[each] == value and each in first_keys for each, value in expected)


@pytest.mark.parametrize(
    ("annotation", "keys"),
    [
        (packed.text, [f"{n % 170}" + "é" * (n % 7 == 0) + "x" * (n % 20) for n in range(900)]),
        (tuple[u8, i64], [(n % 9, n % 31 * 2 ** (n % 5 * 14)) for n in range(900)]),
        (tuple[u8, packed.text], [(n % 9, "x" * (n % 31)) for n in range(900)]),
        (tuple[u8, u8], [(1, 2), (1, 2.0), (True, 3), (1, 3), (4, 5)]),
    ],
)
def test_keys_that_wait_in_a_batch_keep_their_order_among_others(annotation, keys):
    made = HashSet[annotation](keys)
    assert list(made) == list(dict.fromkeys(keys))
    assert all(key in made for key in keys)
    assert [made.pop() for _ in range(len(made))] == list(dict.fromkeys(keys))[::-1]
