"""A loop over a dict walks its table, and notices the same changes that Python does."""

import sys
from collections import Counter, OrderedDict, defaultdict

import pytest

import packed
from compiling import agree

pytestmark = pytest.mark.compiled


def walk(table):
    pairs = [(key, value) for key, value in table.items()]
    numbered = [(at, key, value) for at, (key, value) in enumerate(zip(table, table.values()))]  # noqa: B905
    return pairs, numbered, next(iter(table.keys()), None), len(table), not table


@pytest.mark.parametrize("cls", [dict, Counter, OrderedDict, lambda items: defaultdict(int, items)])
def test_entries_come_in_order(cls):
    compiled = packed.jit(walk)
    table = cls({f"key {n}": 1000 + n for n in range(40)} | {b"odd": [], 2.5: "last"})
    for n in range(0, 40, 3):
        del table[f"key {n}"]
    if isinstance(table, OrderedDict):
        table.move_to_end("key 1")
    compiled(table)
    counts = [*map(sys.getrefcount, [*table, *table.values()])]
    assert compiled(table) == walk(table)
    assert [*map(sys.getrefcount, [*table, *table.values()])] == counts
    agree(compiled, cls({}))


def change(table, removed, added):
    seen = []
    try:
        for key, value in table.items():
            if key == "b":
                for each in removed:
                    del table[each]
                for each in added:
                    table[each] = [each]
            seen.append((key, value))
    except RuntimeError as error:
        seen.append(str(error))
    return seen


def test_changes_within_the_loop():
    compiled = packed.jit(change)
    ends = set()
    for removed in "", "a", "b", "c", "ab", "abc":
        for added in "", "c", "x", "xy", "xyz":
            table = {letter: [letter] for letter in "abc"}
            ends.add(str(agree(compiled, table, list(removed), list(added))[-1]))
    assert {f"dictionary {how} during iteration" for how in ("changed size", "keys changed")} < ends


def test_an_iterator_that_is_kept_remembers_the_size_at_its_start():
    def keep(table, grows):
        keys = iter(table)
        if grows:
            table["new"] = 0
        return [next(keys), next(keys)]

    compiled = packed.jit(keep)
    assert agree(compiled, {"a": 1, "b": 2}, False) == ["a", "b"]
    assert agree(compiled, {"a": 1, "b": 2}, True) is RuntimeError
