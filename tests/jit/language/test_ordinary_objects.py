"""Objects that are not packed, values of unknown type, and the standard library's helpers."""

import bisect
import functools
import itertools
import math
import operator
import weakref
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

import pytest

import packed
from compiling import agree
from packed import PackedObject

pytestmark = pytest.mark.compiled


class Pair(NamedTuple):
    low: int
    high: float = 2.5

    def width(self):
        return self.high - self.low


@dataclass(frozen=True)
class Offset:
    dx: float
    dy: float = 0.0

    def __add__(self, other):
        return Offset(self.dx + other.dx, self.dy + other.dy)


@dataclass
class Tally:
    count: int = 0

    def bump(self, by):
        self.count += by
        return self


class Wheel(PackedObject):
    spoke_count: int


def has_no_slow_loop(function, *arguments):
    return packed.explain(function, *arguments).slow_lines == []


@dataclass(frozen=True)
class Thawing:
    count: int

    def bump(self):
        object.__setattr__(self, "count", self.count + 1)

    @functools.cached_property
    def notes(self):
        return []


def keep_a_note(it):
    it.notes.append(1)


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.bump(),
        keep_a_note,
        lambda it: it.__dict__.update(count=7),
        lambda it: vars(it).update(count=7),
    ],
    ids=["setattr", "cached_property", "__dict__", "vars"],
)
def test_a_frozen_dataclass_that_has_state_after_all_keeps_it(change):
    def work():
        it = Thawing(1)
        change(it)
        return it.count, it.notes if change is keep_a_note else []

    assert agree(work) != (1, [])


@pytest.mark.parametrize("members", [lambda it: it.__dict__, lambda it: vars(it)])
def test_a_frozen_dataclass_keeps_what_is_put_in_its_dict(members):
    @dataclass(frozen=True)
    class Bare:
        count: int

    def work():
        it = Bare(1)
        members(it).update(count=7)
        return it.count

    assert agree(work) == 7


def test_a_frozen_dataclass_keeps_state_that_it_gains_through_a_list():
    def work():
        it = Thawing(1)
        for each in [it]:
            each.bump()
            keep_a_note(each)
        return it.count, it.notes

    assert agree(work) == (2, [1])


def test_named_tuples_and_frozen_dataclasses_stay_in_registers():
    def work(given, count):
        total, at = 0.0, Offset(0.0)
        for n in range(count):
            low, high = pair = Pair(n, high=given.high)
            total += pair.width() + pair[0] + high + (pair < given) + low
            at = at + Offset(dx=1.5, dy=n)
        return total, at, Pair(1)

    assert agree(work, Pair(2, 4.0), 4) == (40.0, Offset(6.0, 6.0), Pair(1, 2.5))
    assert has_no_slow_loop(work, Pair(2, 4.0), 4)


def test_an_ordinary_instance_is_shared_as_in_python():
    def work(tally, count):
        own = Tally()
        for n in range(count):
            tally.bump(n).bump(own.bump(1).count)
        return tally.count, own, tally.bump(0) is tally

    assert agree(work, Tally(), 4) == (16, Tally(4), True)
    assert agree(work, Tally(0.5), 1) == (1.5, Tally(1), True)


def test_an_instance_can_hide_a_method_of_its_class():
    work, tally = packed.jit(lambda tally: tally.bump(1)), Tally()
    assert work(tally) is tally
    tally.bump = lambda by: "its own"
    assert work(tally) == "its own"


def test_an_object_lives_as_long_as_its_variable():
    def work():
        held = Tally()
        watching = weakref.ref(held)
        before = watching() is not None
        del held
        return before, watching() is None

    assert agree(work) == (True, True)


def test_an_unknown_object_is_tried_as_the_records_that_have_the_attribute():
    def work(source):
        total = 0
        for item in source():
            total += item.spoke_count
        return total

    class Other:
        spoke_count = 0.5

    assert packed.jit(work)(functools.partial(list, [Wheel(3), Other(), Wheel(4)])) == 7.5


def test_item_types_flow_through_collections():
    def work(count):
        groups, queue, seen, totals = defaultdict(list), deque([0]), set(), Counter()
        while queue and len(seen) < count:
            n = queue.popleft()
            seen.add(n)
            groups[n % 3].append(n * 0.5)
            totals[n % 2] += n
            queue.append(n + 1)
        return {key: sum(halves) for key, halves in groups.items()}, totals

    assert agree(work, 6) == ({0: 1.5, 1: 2.5, 2: 3.5}, Counter({0: 6, 1: 9}))
    assert has_no_slow_loop(work, 6)


def test_getters_partials_and_lazy_helpers():
    def work(numbers):
        scale = functools.partial(operator.mul, 3)
        gaps = [scale(b - a) for a, b in itertools.pairwise(numbers)]
        grid = sum(i * j for i, j in itertools.product(range(3), (1, 2)))
        joined = [n + 1 for n in itertools.chain(numbers, range(2))]
        widest = max([Pair(n, 1.0) for n in numbers], key=operator.attrgetter("low"))
        folded = functools.reduce(lambda a, b: a * 2 + b, numbers, 0)
        return gaps, grid, joined, widest, folded, bisect.bisect(numbers, 4)

    assert agree(work, [1, 4, 9]) == ([9, 15], 9, [2, 5, 10, 1, 2], Pair(9, 1.0), 21, 2)


def test_a_lazy_helper_that_escapes_is_pythons_own():
    made = packed.jit(lambda: (map(abs, range(3)), itertools.count(2), operator.itemgetter(1)))()
    assert list(map(type, made)) == [map, itertools.count, operator.itemgetter]


def test_bigint_lets_integers_grow():
    def work(count):
        product = 1
        for n in range(1, count):
            product *= n
        return product, -product // 7, count**count, 1 << count, int(1e30), 1 // (count - 3)

    with pytest.raises(OverflowError, match="bigint=True"):
        packed.jit(work)(30)
    growing = packed.jit(bigint=True)(work)
    assert [growing(count) for count in (5, 30, 70)] == [work(count) for count in (5, 30, 70)]
    with pytest.raises(ZeroDivisionError):
        growing(3)


def test_a_keyword_may_have_any_name():
    class Named(PackedObject):
        c: int

        def __init__(self, c, record, function):
            self.c = c + record + function

    def work():
        return dict(c=1, cls=2, function=3, self=4), Named(c=1, record=2, function=3).c  # noqa: C408

    assert agree(work) == ({"c": 1, "cls": 2, "function": 3, "self": 4}, 6)


@pytest.mark.parametrize("make", [list, packed.Array[int]])
def test_a_reversed_iterator_that_escapes_starts_where_it_was_made(make):
    def work(numbers):
        backwards = reversed(numbers)
        numbers.append(4)
        return ",".join(map(str, backwards)), next(backwards, None)

    assert agree(work, make([1, 2, 3])) == ("3,2,1", None)


def test_a_list_holds_the_nan_that_was_put_in_it():
    assert packed.jit(lambda held: (math.nan in held, math.nan in [1.0, math.nan]))(
        [0.5, math.nan]
    ) == (True, True)


def test_a_nan_is_found_where_it_was_put_and_no_other_is():
    def missing():
        return math.nan

    def work(given, held):
        parsed, counts = float("nan"), {}
        made = [given, parsed]
        for each in (given, parsed, missing(), given, missing()):
            counts[each] = counts.get(each, 0) + 1
        own = [each in held for each in held]
        return given in made, made.index(parsed), missing() in made, [*counts.values()], own

    compiled = packed.jit(work)
    agree(compiled, 0.5, [0.5])
    found = agree(compiled, float("nan"), [0.5, float("nan")])
    assert found == (True, 1, False, [2, 1, 2], [True, True])


def test_a_nan_in_an_attribute_is_found_too():
    class Holder:
        missing = None

    holder = Holder()
    holder.missing = float("nan")
    assert packed.jit(lambda it, held: it.missing in held)(holder, [holder.missing]) is True


def test_isinstance_believes_a_proxy():
    class Proxy:
        __class__ = property(lambda self: int)

    assert packed.jit(lambda it: (isinstance(it, int), type(it) is int))(Proxy()) == (True, False)


def test_a_field_may_be_a_descriptor():
    class Clamped:
        def __get__(self, instance, owner):
            return 0 if instance is None else instance.held

        def __set__(self, instance, value):
            object.__setattr__(instance, "held", min(value, 9))

    @dataclass(frozen=True)
    class Dial:
        level: int = Clamped()

    class Doubled(NamedTuple):
        level: int

    Doubled.level = property(lambda self: 2 * self[0])
    assert agree(lambda level: (Dial(level).level, Doubled(level).level), 20) == (9, 40)


def test_bisect_refuses_a_dict():
    assert agree(lambda table: bisect.bisect(table, 2), {0: 1, 1: 3}) is TypeError
