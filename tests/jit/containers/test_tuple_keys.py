"""Plain tuples as keys in compiled code."""

from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import pytest

import packed
from packed import Array, HashMap, HashSet, Strict, f32, i32, i64, text, u8
from packed._platform import HAS_GIL
from tests.jit.agreement import same_outcome

pytestmark = pytest.mark.compiled

Cell = tuple[i32, i32]
Point = namedtuple("Point", "x y")


def life(alive, counts):
    for x, y in alive:
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                if dx or dy:
                    counts[x + dx, y + dy] = counts.get((x + dx, y + dy), 0) + 1
    born = 0
    for cell, count in counts.items():
        if count == 3 and cell not in alive:
            alive.add(cell)
            born += 1
        elif count < 2:
            alive.discard(cell)
    del counts[0, 0]
    return born


def test_no_tuple_is_made():
    alive, counts = HashSet[Cell]([(0, -1), (0, 0), (0, 1)]), HashMap[Cell, u8]()
    assert same_outcome(life, alive, counts, strict=HAS_GIL) == 2  # or else the core adds keys
    threaded = packed.jit(nogil=True, strict=HAS_GIL)(life)
    assert threaded(alive, counts) == 2 and alive == {(-1, 0), (0, 0), (1, 0)}


def test_a_search_calls_nothing_that_makes_a_tuple():
    @packed.jit
    def crowd(counts):
        total = 0
        for x, y in counts:
            total += counts.get((y, x), 0)
        return total

    assert crowd(HashMap[Cell, i32]({(1, 2): 3, (2, 1): 4, (5, 6): 9})) == 7
    assert "new_tuple" not in str(crowd.inspect_llvm())


@pytest.mark.parametrize(
    "key", [(1, 2), (1.0, True), Point(1, 1), (1, 2**40), (1, 2, 3), (1, "2"), 1, [1, 2]], ids=repr
)
def test_any_value_can_be_sought_or_offered(key):
    def offer(table, key):
        was_there = key in table
        table[key] = 9
        return was_there, table.popitem()

    same_outcome(offer, HashMap[Cell, i32]({(1, 1): 3}), key)


class Reading(NamedTuple):
    count: Strict[int]
    level: Strict[float | None]
    is_valid: Strict[bool]


@dataclass(frozen=True)
class Sample:
    count: Strict[int]
    level: Strict[float | None]
    is_valid: Strict[bool]


@pytest.mark.parametrize("cls", [Reading, Sample])
@pytest.mark.parametrize("items", [(1, 1.0, True), (True, 1.0, True), (1, 1, True), (1, 1.0, 1)])
def test_the_strict_fields_of_a_key_take_only_their_own_class(cls, items):
    def offer(keys, count, level, is_valid):
        keys.add(cls(count, level, is_valid))

    def seek(keys, count, level, is_valid):
        return cls(count, level, is_valid) in keys, (count, level, is_valid) in keys

    same_outcome(offer, HashSet[cls](), *items)
    same_outcome(seek, HashSet[cls]([cls(1, 1.0, True)]), *items)


def test_a_plain_tuple_finds_a_named_one_with_strict_fields():
    def seek(keys):
        return (1, 1.0, True) in keys

    assert same_outcome(seek, HashSet[Reading]([Reading(1, 1.0, True)])) is True


def test_nested_keys_with_text_floats_and_none():
    def tally(table, names):
        for number, name in enumerate(names):
            table.setdefault((name, (-0.0, number % 2 or None))).append(number)
        return [(key, len(found)) for key, found in table.items()], ("a", (0, 1)) in table

    table = HashMap[tuple[text, tuple[f32, i32 | None]], Array[i64]]()
    names = Array[text](["a", "a", "a", "a", "a name that is too long to lie inline"])
    assert same_outcome(tally, table, names)[1]


def test_an_optional_key_and_a_set_made_within():
    keys = HashSet[Cell | None]

    def collect(count):
        seen = keys()
        for number in range(count):
            seen.add((number // 2, 0) if number else None)
        return list(seen), seen.pop(), sorted(seen - {None})

    assert same_outcome(collect, 5)[0] == [None, (0, 0), (1, 0), (2, 0)]
