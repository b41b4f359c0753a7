"""Generators that recurse, or are used in several places, are compiled with a frame."""

import itertools
import sys
import sysconfig
import traceback
import weakref

import pytest

import packed
from compiling import agree
from packed import Array, PackedObject, Ref

pytestmark = pytest.mark.compiled


class Tree(PackedObject):
    value: int
    left: Ref["Tree"] | None
    right: Ref["Tree"] | None

    def __iter__(self):
        if self.left is not None:
            yield from self.left
        yield self.value
        if self.right is not None:
            yield from self.right


def tree_of(low, high):
    middle = (low + high) // 2
    return Tree(middle, tree_of(low, middle), tree_of(middle + 1, high)) if low < high else None


def agree_fast(function, *arguments):
    assert packed.explain(function, *arguments).slow_lines == []
    return agree(function, *arguments)


def squares(count):
    for number in range(count):
        yield number * number


def test_a_tree_is_walked_in_order():
    check = agree if sysconfig.get_config_var("Py_GIL_DISABLED") else agree_fast
    assert check(lambda tree: [n + 1 for n in tree], tree_of(0, 9)) == list(range(1, 10))


def test_a_search_backtracks_from_within_nested_loops():
    def arrangements(letters):
        if not letters:
            yield ""
        for at, letter in enumerate(letters):
            for rest in arrangements(letters[:at] + letters[at + 1 :]):
                yield letter + rest

    expected = " ".join(map("".join, itertools.permutations("abcd")))
    assert agree_fast(lambda letters: " ".join(arrangements(letters)), "abcd") == expected


def test_one_generator_is_stepped_in_several_places():
    def skip(numbers, count):
        for _ in range(count):
            next(numbers)

    def work(count):
        numbers, pairs = squares(count), []
        skip(numbers, 2)
        for first in numbers:
            pairs.append(first + next(numbers, 0.5))
        return pairs, next(numbers, "done"), list(numbers)

    assert agree_fast(work, 7) == ([13, 41, 36.5], "done", [])
    assert agree(work, 1) is StopIteration


def test_views_and_changing_types_outlast_a_yield():
    class Cell(PackedObject):
        level: float

    def levels(cells):
        seen = 0
        for cell in cells:
            yield seen
            seen += cell.level
            cell.level = 0

    def work(cells):
        found = levels(cells)
        return next(found), list(zip(found, found, strict=False))

    assert agree_fast(work, Array[Cell]([(1.5,), (2,), (4,)])) == (0, [(1.5, 3.5)])


def test_an_error_ends_the_generator_and_names_its_line():
    def failing(divisor):
        yield 1
        yield 1 // divisor
        yield next(iter(()))

    def work(divisor):
        numbers, errors = failing(divisor), []
        for _ in range(4):
            try:
                errors.append(next(numbers, None))
            except (ZeroDivisionError, RuntimeError) as error:
                errors.append((type(error), traceback.extract_tb(error.__traceback__)[-1].name))
        return errors

    assert agree(work, 0) == [1, (ZeroDivisionError, "failing"), None, None]
    assert agree(work, 1)[2][0] is RuntimeError


def test_one_that_python_would_see_is_pythons_own():
    def with_result():
        yield 1
        return 5

    def escape(count):
        numbers = squares(count)
        next(numbers)
        return numbers

    def result():
        numbers = with_result()
        try:
            return next(numbers), next(numbers)
        except StopIteration as stop:
            return stop.value

    def first_result():
        def empty():
            return 7
            yield

        try:
            next(empty())
        except StopIteration as stop:
            return stop.value

    assert packed.jit(escape)(4).send(None) == 1
    assert (agree(result), agree(first_result)) == (5, 7)


def test_one_that_is_dropped_half_way_lets_go_of_its_variables():
    class Held:
        pass

    def holding(thing, depth):
        kept = [thing]
        yield len(kept)
        if depth:
            yield from holding(thing, depth - 1)
        yield len(kept)

    @packed.jit
    def work(thing):
        numbers = holding(thing, 5)
        return next(numbers) + next(numbers) + next(numbers)

    thing = Held()
    assert work(thing) == 3
    before, reference = sys.getrefcount(thing), weakref.ref(thing)
    work(thing)
    assert sys.getrefcount(thing) == before
    del thing
    assert reference() is None


def test_endless_recursion_raises():
    def endless(depth):
        yield from endless(depth + 1)
        yield depth

    with pytest.raises(RecursionError):
        packed.jit(lambda: sum(endless(0)))()


def nested_pairs(depth):
    if depth == 0:
        yield ()
    else:
        for pair in nested_pairs(depth - 1):
            yield pair, depth


def test_items_may_grow_with_each_level():
    assert agree(lambda depth: list(nested_pairs(depth)), 3) == [((((), 1), 2), 3)]


def countdown(count, first, second):
    yield first[0] + second[-1]
    if count:
        yield from countdown(count - 1, second, first)


def test_the_arguments_may_be_too_many_for_a_frame():
    def work(first, second):
        return list(countdown(1, first, second))

    assert agree(work, tuple(range(30)), tuple(range(1, 31))) == [30, 30]


def test_a_generator_with_several_yields_makes_its_cells_once(final_forms):
    def rows(depth, item):
        if depth:
            yield from rows(depth - 1, item)
        yield [(lambda: item + depth)() for _ in range(2)]

    assert agree(lambda item: [row for row in rows(1, item)], 3) == [[3, 3], [4, 4]]  # noqa: C416
    assert len(final_forms) < 10
