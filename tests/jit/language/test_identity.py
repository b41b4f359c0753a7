"""A NaN or a view is one object wherever Python's is, and two wherever Python's are two."""

import heapq  # noqa: F401, as the programs use it
import math
import re
import tracemalloc
import weakref
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import packed
from packed import Array, PackedObject, f64, i32

pytestmark = pytest.mark.compiled

MISSING = float("nan")


class Point(PackedObject):
    a: f64
    b: f64


class Line(PackedObject):
    start: Point
    marks: list[i32]


class Fixed(PackedObject, frozen=True):
    a: f64


class Pair(NamedTuple):
    a: float
    b: int


@dataclass(frozen=True)
class Frozen:
    a: float


@dataclass
class Plain:
    a: float


def same(it):
    return it


def put(items, it):
    items.append(it)


def put_and_fail(items, it):
    items.append(it)
    raise KeyError


def put_often(items, it, count):
    """It recurses, and so is never inlined."""
    if count:
        items.append(it)
        put_often(items, it, count - 1)
    return it


def again(it, count):
    if count:
        yield it
        yield from again(it, count - 1)
        yield it


def shape(result, seen):
    """The result, with each NaN, view or record replaced by the number of its object."""
    if isinstance(result, list | tuple | deque):
        return [shape(each, seen) for each in result]
    if isinstance(result, dict):
        return shape([*result.items()], seen)
    if isinstance(result, int | str | None) or (type(result) is float and not math.isnan(result)):
        return result
    return type(result).__name__, seen.setdefault(id(result), len(seen))


def check(body, *makers):
    """Runs the body with `x` and `y` as each maker gives them, in a function of its own."""
    names = dict(globals())
    source = "def work(p, lines, given, held, plain, singles, flag):\n"
    source += "".join(f"    {name} = {it}\n" for name, it in zip("xy", makers, strict=True))
    exec(source + "".join(f"    {line}\n" for line in body.split("\n")), names)
    compiled = packed.jit(names["work"])
    for number in 1.5, math.inf - math.inf:
        point, lines = Point(number, number), Array[Line]([((number, 0.0), [1, 2])] * 2)
        held, singles = [number, number + 0.0], np.full(2, number, np.float32)
        given = point, lines, number, held, Plain(number), singles, 1
        results = [function(*given) for function in (compiled.py_func, compiled)]
        expected, actual = (shape([MISSING, number, each], {})[2] for each in results)
        if math.isnan(number) or " is " not in body:  # equal numbers may be one object
            assert actual == expected


COMPARISONS = """\
return (
    x is x, x is y, x is not y, x in (x, flag), x in (y, flag), x in (flag, None, y), [x] == [x],
    [x] == [y], (x, 1) < (x, 2), (x, 1) < (y, 2), ((x,),) == ((y,),), x in held, x in (*held,),
)"""
LOOK_UPS = """\
items, counts = [x, y, x], {}
for each in x, y, x:
    counts[each] = counts.get(each, 0) + 1
found = items.count(x), items.index(y), len({x, x, y}), counts[x], (x, 1) in [(y, 1)]
items.remove(y)
return found, items, counts, x"""
CLASSES = """\
equal = Pair(x, 1) == Pair(y, 1), Frozen(x) == Frozen(y), Plain(x) == Plain(y)
return equal, Frozen(x) == Frozen(x), Frozen(x).a, Plain(x).a, Pair(y, 1), x"""
FLOWS = """\
items, last = [], y
for step in range(4):
    items.append(last)
    last = x if step % 2 else last
put(items, x)
put(items, x)
try:
    put_and_fail(items, y)
except KeyError:
    items.append(same(y))
items += [put_often(items, y, 2), (lambda: x)(), *again(x, 2), *(y for _ in "ab")]
return items, x, y, last"""
STORES = """\
items, holder = [float(flag) + 0.5, float(flag) + 1.5], Plain(float(flag) + 0.5)
items[0] = x
items[1] = y
holder.a = x
heap = []
for each in x, y, x:
    heapq.heappush(heap, (each, -len(heap)))
return items, holder.a, heap, x"""
FLOATS = [
    *[("p.a", "x"), ("p.a", "p.a"), ("p.a * 2", "p.a * 2"), ("given", "held[0]")],
    *[("held[1]", "plain.a"), ("MISSING", "x if flag else given"), ("float('nan')", "min(x, 1)")],
]


@pytest.mark.parametrize("makers", FLOATS, ids=" and ".join)
@pytest.mark.parametrize("body", ["COMPARISONS", "LOOK_UPS", "CLASSES", "FLOWS", "STORES"])
def test_a_nan_is_the_object_that_it_is_in_python(body, makers):
    check(globals()[body], *makers)


def test_arithmetic_makes_another_nan_just_where_pythons_does():
    operations = (
        "+x, -x, x + 0, x * 1, x / 1, x ** 1, x % 1, x // 1, abs(x), float(x), x.real, sum([x]),"
        "min(x, y), max(y, x), max(1.0, x), max(x, 0), max(0, x), max([x]),"
        "math.fabs(x), math.copysign(x, x), math.prod([x]),"
        "divmod(x, 1), math.fmod(x, 1), math.sqrt(x), x.conjugate(), complex(x, x).real, x or 1"
    )
    check(f"return x, y, {operations}", "p.a", "given")


def test_each_pass_of_a_loop_makes_its_own_nan():
    body = (
        "items = []\nfor _ in range(3):\n    y, x = x, p.a\n    items += [x, y, x in (y,)]\n"
        "return items"
    )
    check(body, "p.a", "x")


def test_each_read_of_a_frozen_record_gives_another_nan():
    check("return x.a, x.a, y, (x.a,) == (x.a,)", "Fixed(given)", "given")


@pytest.mark.parametrize(
    "maker", ["Fixed(p.a)", "complex(p.a, p.a)", "complex(1, p.a)", "singles[0]"]
)
@pytest.mark.parametrize("other", ["x", "{}"])
def test_a_value_that_holds_a_nan_is_found_as_itself(maker, other):
    body = "return x in (y,), x in [y], [x] == [y], (x, 1) == (y, 1), [x, x].count(y)"
    check(body, maker, other.format(maker))


@pytest.mark.parametrize("other", ["x", "{}"])
@pytest.mark.parametrize("maker", ["lines[0]", "lines[1].start", "lines[0].marks", "lines[1:]"])
def test_a_view_is_the_object_that_it_is_in_python(maker, other):
    check(FLOWS, maker, other.format(maker))


def test_the_lesser_of_two_singles_is_one_of_them():
    check("return [min(x, y), max(y, x)].count(x), +x in [x]", "singles[0]", "singles[1]")


@pytest.mark.parametrize("cls", [Frozen, Pair])
def test_an_instance_that_is_read_from_a_container_has_its_own_nan(cls):
    work = packed.jit(lambda items: (it := items[0], it.a, items[0].a))
    it, own, other = work(Array[cls]([Frozen(math.nan) if cls is Frozen else Pair(math.nan, 1)]))
    assert it.a is own is not other


def test_a_setting_that_is_passed_on_is_the_same_object():
    settings = {"size": 10**9, "shape": (2, 3)}
    size, shape = packed.jit(lambda it: [it["size"], it["shape"]])(settings)
    assert size is settings["size"]
    assert shape is settings["shape"]


@pytest.mark.parametrize("cls", [complex, np.float32, np.float64])
def test_another_sort_of_nan_that_was_given_is_found(cls):
    missing = cls("nan")
    assert packed.jit(lambda it, held: it in held)(missing, {missing}) is True


def test_a_view_with_a_nan_is_in_a_tuple_of_itself():
    check("return x in (x,), x in (y,), x in [x], x in [y]", "lines[0].start", "lines[0].start")


def test_a_slice_that_was_given_is_given_back():
    part = Array[i32]([1, 2, 3])[1:]
    assert packed.jit(lambda it: [it, same(it)])(part)[1] is part


@pytest.mark.parametrize("step", ["min(low, x), max(high, x)", "min(x, low), max(x, high)"])
def test_a_loop_that_starts_from_an_object_still_runs_in_vectors(step):
    names = {}
    loop = f"high = low\n  for x in numbers: low, high = {step}"
    exec(f"def work(numbers, low):\n  {loop}\n  return low, high", names)
    work, numbers = packed.jit(names["work"]), np.arange(100.0)
    assert work(numbers, 0.5) == (0.0, 99.0)
    assert re.search(r"fcmp \w+ <\d+ x double>", *work.inspect_llvm().values())
    assert [each is MISSING for each in work(numbers, MISSING)] == ["(low" in step] * 2


def test_a_call_from_within_a_call_leaves_its_numbers_alone():
    inner = packed.jit(lambda p: [x := p.a, x])

    def work(p, call):
        items = [x := p.a]
        call(p)
        return x in items

    assert packed.jit(work)(Point(math.nan, 0.0), deque([inner], 1).pop().__call__) is True


def test_objects_that_are_no_longer_used_are_freed_during_the_call():
    @packed.jit
    def work(points, count):
        first, kept = points[0].a, []
        kept.append(first)
        for _ in range(count):
            point = points[0]
            number = point.a
            last = [point, point, number, number]
        return first in kept, last[0] is last[1]

    points = Array[Point]([(math.nan, 0.0)])
    work(points, 1)
    tracemalloc.start()
    try:
        assert work(points, 20_000) == (True, True)
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


class Unequal(NamedTuple):
    a: int

    def __eq__(self, other):
        return False

    __hash__ = tuple.__hash__


class Ticket(PackedObject, frozen=True, eq=False):
    a: i32


class Stubborn(PackedObject, frozen=True):
    a: i32

    def __eq__(self, other):
        return False

    def __hash__(self):
        return 1


@pytest.mark.parametrize("cls", [Unequal, Ticket, Stubborn])
def test_an_instance_that_no_copy_equals_is_found_where_it_was_put(cls):
    def work(given, holder):
        made, seen = cls(1), set()
        for _ in range(3):
            seen.add(made)
            seen.add(cls(1))
        found = made in [made], made in (made,), [made] == [made], cls(1) in [made]
        return *found, len(seen), given in holder

    given = cls(2)
    assert packed.jit(work)(given, [given]) == (True, True, True, False, 4, True)


def peak_memory(function, *arguments):
    function(*arguments)
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_missing_value_costs_little_more_than_its_object():
    @packed.jit
    def work(numbers):
        first, second = [], []
        for number in numbers:
            first.append(number)
            second.append(number)
        return first, second

    assert peak_memory(work, Array[f64]([math.nan] * 30_000)) < 120 * 30_000


def test_views_that_were_dropped_do_not_pile_up_their_containers():
    @packed.jit
    def work(count):
        for _ in range(count):
            point, items = Array[Point].zeros(10_000)[0], []
            put(items, point)
            put(items, point)
        return items

    first, second = work(50)
    assert first is second
    assert peak_memory(work, 50) < peak_memory(work, 6) + 10_000


def test_a_finalizer_may_call_compiled_code_while_objects_are_dropped():
    twice, results = packed.jit(lambda p: [x := p.a, x, put_often([], x, 1)]), []

    def finalize():
        results.append(len({*twice(Point(math.nan, 0.0))}))

    def make():
        points = Array[Point]([(math.nan, 0.0)])
        weakref.finalize(points, finalize)
        return points

    @packed.jit
    def work(make, count):
        kept = []
        for step in range(count):
            point, items = make()[0], []
            number = point.a
            for each in items, kept if step % 7 == 0 else items:
                put(each, point)
                put(each, number)
            if step % 7 == 0:
                kept += items
        return kept

    kept = [*map(id, work(make, 700))]
    assert (kept[::4], kept[1::4]) == (kept[2::4], kept[3::4])
    assert len({*kept}) == 200
    assert results == [1] * 700


def test_a_call_from_within_a_call_frees_its_objects():
    inner = packed.jit(lambda points: (put(items := [], point := points[0]), put(items, point)))

    def is_freed():
        points = Array[Point].zeros(1)
        inner(points)
        reference = weakref.ref(points)
        del points
        return reference() is None

    assert packed.jit(lambda call: call())(is_freed.__call__) is True


@pytest.mark.parametrize("order", ["abab", "abba", "ababab", "ababba"])
def test_calls_that_take_turns_in_one_thread_keep_their_numbers(order):
    greenlet = pytest.importorskip("greenlet")

    @packed.jit
    def work(p, pause, count):
        items = [x := p.a]
        for _ in range(count):
            pause()
            items.append(x)
        return items.count(x)

    given = Point(math.nan, 0.0), greenlet.getcurrent().switch, len(order) // 2 - 1
    tasks = {name: greenlet.greenlet(lambda: work(*given)) for name in "ab"}
    results = {name: tasks[name].switch() for name in order}
    assert results == dict.fromkeys("ab", len(order) // 2)


@pytest.mark.parametrize("cls", [float, np.float32, np.float64])
def test_a_nan_that_is_converted_is_another_object_just_where_pythons_is(cls):
    def work(x, p):
        own = p.a
        return x, own, float(x), float(own), +x, +own, np.float32(x), np.float64(x), np.float64(own)

    def identities(results):
        return [[each is other for other in results] for each in results]

    given = cls("nan"), Point(math.nan, 0.0)
    results = packed.jit(work)(*given)
    assert identities(results) == identities(work(*given))
    assert type(results[2]) is float


def test_the_item_of_a_nan_from_numpy_is_pythons():
    assert type(packed.jit(lambda x: x.item())(np.float64("nan"))) is float


def crowd(count):
    """A body in which that many floats are live across that many branches."""
    lines = ["items = []", *(f"x{at} = p.a * {at}" for at in range(count))]
    lines += [f"if flag != {at}: put(items, x{at})" for at in range(count)]
    lines += [f"items.append(x{at})" for at in range(count)]
    return "\n".join([*lines, "return items, x, y"])


def test_many_nans_that_are_live_at_once_keep_their_objects():
    check("put([], x)\n" + crowd(20), "given", "x")


def test_the_numbers_of_many_floats_grow_no_faster_than_the_code(monkeypatch):
    from packed._compiler import ir, transforms

    def counting(entry):
        before = parameters(entry)
        add_serials(entry)
        added.append(parameters(entry) - before)

    def parameters(entry):
        functions = ir.reachable_functions(entry)
        return sum(len(block.parameters) for each in functions for block in each.blocks())

    added, add_serials = [], transforms.add_serials
    monkeypatch.setattr(transforms, "add_serials", counting)
    for count in 6, 60:
        check(crowd(count), "flag", "flag")
    assert 0 < added[-1] <= 15 * added[0]
