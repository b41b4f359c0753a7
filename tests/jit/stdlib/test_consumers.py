"""How `next`, `chain`, sets and sorting take their items, and how they stop."""

from collections import Counter
from itertools import chain, islice, takewhile

import pytest

import packed
from compiling import agree

pytestmark = pytest.mark.compiled


def stop(item):
    raise StopIteration(7)


def returning():
    return 7
    yield


class Spent:
    def __iter__(self):
        return self

    def __next__(self):
        raise StopIteration(7)


class Unstartable:
    def __iter__(self):
        raise StopIteration(7)


@pytest.mark.parametrize(
    "take",
    [
        lambda items: next(map(stop, items)),
        lambda items: next(enumerate(map(abs, filter(stop, items)))),
        lambda items: next(islice(takewhile(stop, items), 2)),
        lambda items: next(map(abs, returning())),
        lambda items: next(zip(items, Spent(), strict=False)),
        lambda items: next(filter(lambda item: item, Spent())),
        lambda items: next(chain(Unstartable(), items)),
    ],
)
def test_next_raises_the_stop_iteration_that_ended_its_iterator(take):
    for function in take, packed.jit(take):
        with pytest.raises(StopIteration) as caught:
            function([1, 2])
        assert caught.value.value == 7


def test_a_chain_goes_on_past_a_part_that_stops_but_not_one_that_cannot_start():
    def work(items):
        parts = [items, Unstartable(), items]
        ended = list(chain(items, Unstartable())), list(chain.from_iterable(parts))
        return next(chain(map(stop, items), items)), next(chain(Spent(), items)), ended

    assert agree(work, [1, 2]) == (1, 1, ([1, 2], [1, 2]))


def test_an_iterator_is_not_asked_for_an_iterator():
    class Bare:
        def __next__(self):
            return 7

    class Endless:
        def __iter__(self):
            return Bare()

    def work():
        return next(map(lambda n: -n, Endless())), [*islice(chain(Endless(), ()), 2)]  # noqa: C417

    assert agree(work) == (-7, [7, 7])


def test_next_is_compiled_for_a_list_that_is_only_likely_to_be_one():
    def work(rows):
        return [next(filter(lambda n: n > 1, row)) for row in rows]

    assert agree(packed.jit(strict=True)(work), [[1, 2], [3]]) == [2, 3]


def test_a_frozenset_takes_nothing_after_an_item_that_it_refuses():
    def work(items, taken):
        return frozenset(taken.append(item) or item for item in items)

    assert agree(work, [1, [], 3], []) is TypeError


def test_sets_have_the_order_that_python_gives_them():
    def work(sources):
        (source,) = sources
        return [*set(source)], [*frozenset(source)], [*frozenset(8 * n for n in range(30))]

    agree(work, [dict.fromkeys([33, 65, 1, 97, 17, 9, 129])])


def test_a_list_is_empty_while_it_is_sorted():
    def work(items, extra):
        lengths = []
        items.sort(key=lambda item: lengths.append(len(items)) or items.extend(extra) or -item)
        return lengths

    assert agree(work, [1, 3, 2], []) == [0, 0, 0]
    assert agree(work, [1, 3, 2], [4]) is ValueError


@pytest.mark.parametrize("name", ["__len__", "__length_hint__"])
def test_a_list_asks_its_source_for_a_size(name):
    def items(self):
        yield 1

    source = type("Source", (), {"__iter__": items, name: lambda self: 1 // 0})
    assert agree(lambda: list(source())) is ZeroDivisionError


def test_a_counter_hashes_each_key_once():
    class Key:
        hashes = 0

        def __hash__(self):
            self.hashes += 1
            return 1

    def work():
        key = Key()
        counts = Counter(each for each in (key, "a", key, 2, "a"))
        return key.hashes, [*counts.values()]

    assert agree(work) == (2, [2, 2, 1])


def test_a_sort_judges_its_direction_before_any_key():
    class Undecided:
        __bool__ = __index__ = None

    def work(divisor, reverse):
        return sorted([1, 2], key=lambda item: item / divisor, reverse=reverse)

    compiled = packed.jit(work)
    assert compiled(1, 2) == [2, 1]
    with pytest.raises(TypeError):
        compiled(0, Undecided())


def test_a_long_range_has_its_own_class_of_iterator():
    assert agree(lambda end: type(iter(range(-end, end))), 2**63 - 1) is not type(iter(range(1)))
