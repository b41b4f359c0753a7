"""Iterators are objects with a position of their own, as in Python."""

import array
import collections
import itertools
from typing import Annotated

import pytest

import packed
from compiling import agree, both_families
from packed import Array, Length, PackedObject, i32

pytestmark = pytest.mark.compiled


class Cell(PackedObject):
    value: i32


def cells(family=Array):
    return family[Cell]((n,) for n in range(1, 6))


@both_families
def test_reversed_goes_on_from_where_it_was(family):
    def work(items):
        rest, digits = reversed(items), 0
        first = next(rest).value
        for item in rest:
            digits = 10 * digits + item.value
            if item.value == 3:
                break
        for item in rest:
            digits = 10 * digits + item.value
        for _ in rest:
            digits = -1
        return first, digits

    assert agree(work, cells(family)) == (5, 4321)


@pytest.mark.parametrize("make", [iter, reversed])
def test_two_iterators_from_one_line_keep_their_own_positions(make):
    def work(items):
        older, digits = make(items), 0
        for _ in range(3):
            newer = make(items)
            digits = 100 * digits + 10 * next(older).value + next(newer).value
            older = newer
        return digits

    assert agree(work, cells()) in (112121, 554545)


def test_enumerate_and_zip_keep_theirs_too():
    def work(items):
        older, seen = enumerate(zip(range(9), items)), []  # noqa: B905
        for _ in range(3):
            newer = enumerate(zip(range(9), items))  # noqa: B905
            for number, (index, item) in next(older), next(newer):
                seen.append((number, index, item.value))
            older = newer
        return seen

    assert agree(work, cells())[2:4] == [(1, 1, 2), (0, 0, 1)]


def test_an_iterator_is_shared_with_helpers_and_other_iterators():
    def skip(iterator):
        return next(iterator)

    def work(numbers):
        rest = iter(numbers)
        skip(rest)
        found = 3 in rest
        pairs = [a * b for a, b in zip(rest, iter(rest))]  # noqa: B905
        numbers.append(9)
        return found, pairs, next(rest, -1)

    assert agree(work, Array[i32](range(1, 9))) == (True, [20, 42], -1)


def test_next_past_the_end_raises():
    assert agree(lambda items: next(iter(items)).value, Array[Cell]()) is StopIteration


def guarded(log):
    try:
        yield from (1, 2)
    finally:
        log.append("closed")


def breaking(log):
    for item in guarded(log):
        log.append(item)
        if item == 1:
            log.append("leaving")
            break
    log.append("after")


def returning(log):
    for _, item in enumerate(guarded(log)):
        log.append(item)
        return len(log)


def handling(log):
    try:
        for item in guarded(log):
            log.append(item)
            raise KeyError(len(log))
    except KeyError:
        log.append("handled")


def raising(log):
    for item in guarded(log):
        log.append(item)
        raise KeyError(log.append("raising"))


def searching(log):
    log.append(any(log.append(item) or item for item in guarded(log)))
    log.append("after")


def nesting(log):
    for outer in guarded(log):
        for inner, _ in zip(guarded(log), range(outer)):  # noqa: B905
            log.append(inner)
        log.append("between")


@pytest.mark.parametrize("work", [breaking, returning, handling, raising, searching, nesting])
def test_a_generator_is_closed_just_when_its_loop_is_left(work):
    agree(work, [])


def without(numbers, factor):
    for number in numbers:
        if number % factor:
            yield number


def filtered_in_a_loop(count):
    numbers = range(40)
    for factor in range(2, count):
        numbers = without(numbers, factor)
    return list(numbers)


def numbered_in_a_loop(count):
    items = iter(range(2))
    for _ in range(count):
        items = enumerate(items)
    return list(items)


def filtered_by_recursion(count, numbers=range(40)):
    return sum(numbers) if count < 2 else filtered_by_recursion(count - 1, without(numbers, count))


def sieve(numbers):
    prime = next(numbers)
    yield prime
    yield from sieve(without(numbers, prime))


def primes(count):
    found = sieve(iter(range(2, 100)))
    return [next(found) for _ in range(count)]


@pytest.mark.parametrize(
    "work", [filtered_in_a_loop, numbered_in_a_loop, filtered_by_recursion, primes]
)
def test_an_iterator_can_be_wrapped_any_number_of_times(work):
    agree(work, 15)


DIGITS = range(10)


def test_a_global_range_keeps_its_identity():
    def work(count):
        numbers = DIGITS
        for _ in range(count):
            numbers = range(count)
        return DIGITS is DIGITS, [DIGITS].pop() is DIGITS, [numbers]

    assert agree(work, 0) == (True, True, [DIGITS])
    assert agree(work, 3) == (True, True, [range(3)])


class Stack(list):
    pass


def items_of_either(is_first, first, second):
    return [item for item in (first if is_first else second)]  # noqa: C416


def values_of_either(is_first, first, second):
    values = first.values() if is_first else second.values()
    return [value for value in values]  # noqa: C416


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (items_of_either, (1, 2, 7, 8), (10, 20, 30)),
        (items_of_either, (), (1.5,)),
        (items_of_either, [1, 2], Stack([3])),
        (items_of_either, {1, 2}, collections.deque([3])),
        (items_of_either, b"ab", array.array("d", [0.5])),
        (items_of_either, "ab", ["c"]),
        (values_of_either, {1: 2}, collections.Counter([3])),
    ],
)
def test_a_loop_takes_the_items_of_whichever_sequence_it_is_given(function, first, second):
    compiled = packed.jit(function)
    for is_first in (True, False):
        assert isinstance(agree(compiled, is_first, first, second), list)


def logging(log):
    try:
        yield from (1, 2, 3)
    finally:
        log.append("closed")


def plain(items):
    for item in items:  # noqa: UP028
        yield item


def delegating(items):
    yield from items


@pytest.mark.parametrize("wrap", [plain, delegating, lambda items: (n for n in map(abs, items))])
def test_a_loop_that_is_left_lets_go_of_the_generators_within_its_own(wrap):
    def work(log):
        for number in wrap(logging(log)):
            if number == 2:
                break
        log.append("broke")
        try:
            for number in wrap(logging(log)):
                log.append(1 // (number - 2))
        except ZeroDivisionError:
            log.append("caught")
        return log

    assert agree(work, []) == ["closed", "broke", -1, "closed", "caught"]


@pytest.mark.parametrize("source", [plain, logging])
def test_yield_from_closes_its_iterator_when_it_is_dropped(source):
    def work(items):
        dropped, held, chained = source(items), source(items), source(items)
        outer = delegating(held)
        firsts = next(delegating(dropped)), next(outer), next(itertools.chain(chained, items))
        return firsts, next(dropped, None), next(held), next(chained)

    assert agree(work, [1, 2, 3]) == ((1, 1, 1), None, 2, 2)


def test_accumulate_adds_when_its_function_turns_out_to_be_none():
    def work(items):
        return [list(itertools.accumulate(items, function)) for function in [max, None]]

    assert agree(work, [2, 1]) == [[2, 2], [2, 3]]


@both_families
def test_pairs_of_records_are_reached_natively(family):
    def exchange(items):
        for first, second in itertools.combinations(items, 2):
            first.value += second.value
        for first, second in itertools.product(items[1:], items):
            second.value -= first.value % 3

    agree(packed.jit(strict=True)(exchange), cells(family))


def test_pairs_of_records_go_stale_as_views_do():
    def shrink(items):
        for first, second in itertools.combinations(items, 2):
            first.value += second.value
            del items[-1]

    assert agree(shrink, cells()) is packed.StaleViewError


class Span(PackedObject):
    low: Cell
    high: Cell


class Shelf(PackedObject):
    number: i32
    span: Span
    spare: Annotated[Array[Span], Length(2)]


@both_families
def test_a_list_of_views_reaches_records_at_any_depth(family):
    def widen(spans):
        for index, span in enumerate(spans):
            span.high.value += span.low.value + index + 1
            span.low.value -= span.high.value

    found = [family[Shelf].zeros(3) for _ in range(2)]
    for function, shelves in zip((widen, packed.jit(strict=True)(widen)), found, strict=True):
        function([view for it in shelves for view in (it.span, it.spare[1])] * 2)
    assert found[0] == found[1] != family[Shelf].zeros(3)


def test_products_and_pairs_of_ranges_are_nested_loops():
    def digest(low, high):
        found = 0
        for i, j in itertools.combinations(range(low, high), 2):
            found = (found * 7 + i - 2 * j) % 1009
        for i, j in itertools.product(range(low, high), repeat=2):
            found = (found * 7 + i - 2 * j) % 1009
        for i, j, k in itertools.product(range(high), (3, 1), range(low, 2)):
            found = (found * 7 + i - 2 * j + 3 * k) % 1009
        return found

    compiled = packed.jit(digest)
    for ends in (0, 0), (0, 1), (-2, 4), (3, 1):
        agree(compiled, *ends)
    assert "Python objects" not in str(packed.explain(digest, 0, 3))


@pytest.mark.parametrize(
    "source",
    [
        "map(lambda it: it, made())",
        "filter(None, made())",
        "chain(made(), made())",
        "islice(made(), 2)",
        "takewhile(bool, made())",
        "enumerate(made())",
    ],
)
def test_an_iterator_does_not_hold_the_item_that_it_has_given(source):
    class Item:
        def __del__(self):
            log.append("freed")

    def made():
        for _ in range(2):
            yield Item()

    log = []
    names = {**vars(itertools), "__name__": __name__, "made": made, "log": log}
    exec(f"def work():\n for it in {source}:\n  it = None\n  log.append('pass')", names)
    packed.jit(names["work"])()
    assert log[:4] == ["freed", "pass"] * 2
