"""Changes to containers, lists and tables are native, and do what the interpreter does."""

import copy
import random
from typing import Annotated, NamedTuple

import numpy as np
import pytest

import packed
from compiling import agree, both_families, outcome
from packed import (
    Array,
    AssignmentError,
    Bits,
    HashMap,
    HashSet,
    Inline,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    f32,
    f64,
    i8,
    i32,
    i64,
    u8,
)
from packed._platform import HAS_GIL
from tests.safety.intricate import leaked_by, reference_counts

pytestmark = pytest.mark.compiled


class Point(PackedObject, order=True):
    x: i32
    y: i32


class Padded(PackedObject, frozen=True, order=True, layout="c"):
    flag: Annotated[u8, Bits(3)]
    value: f64


class Owner(PackedObject):
    tag: object
    parts: Annotated[Array[i32], Inline(2)]


class Tag(PackedObject, frozen=True):
    tag: object


class Large(PackedObject):
    number: i32
    cells: Annotated[Array[i64], Length(80)] = packed.ZERO


MAKERS = {
    i32: lambda n: n,
    f32 | None: lambda n: n / 2 if n % 3 else None,
    Point: lambda n: Point(n, -n),
    Padded: lambda n: Padded(n % 8, n / 4),
    Point | Padded: lambda n: Point(n, n) if n % 2 else Padded(1, n),
    Owner: lambda n: Owner(str(n), range(n % 5)),
    Large: lambda n: Large(n, [n] * 80),
    packed.text: lambda n: "word" * n,
}


def in_a_record(element):
    body = {"__annotations__": {"items": Annotated[Array[element], Inline(2)]}}
    return type(PackedObject)("Holder", (PackedObject,), body)().items


def edit(items, source, taken, step, first, second):
    if step < 3:
        items.append(source[second % len(source)])
    elif step == 3:
        items.insert(first, items[second])
    elif step == 4:
        taken.append(items.pop())
    elif step == 5:
        taken.append(items.pop(first))
    elif step == 6:
        items.swap_remove(first)
    elif step == 7:
        items.swap(first, second)
    elif step == 8:
        del items[first]
    elif step == 9:
        taken.append(items.load(first))
    elif first == second == 0:
        items.clear()
    else:
        items.append(items[first])


@pytest.mark.parametrize("element", MAKERS, ids=lambda element: Array[element].__name__)
@pytest.mark.parametrize("make", [Array.__class_getitem__, Pile.__class_getitem__, in_a_record])
def test_a_series_of_edits(element, make):
    def start():
        made = make(element)
        return made() if isinstance(made, type) else made, source, Array[element]()

    source, dice = Array[element](map(MAKERS[element], range(9))), random.Random(1)
    compiled, ours, theirs = packed.jit(edit), start(), start()
    for _ in range(400):
        step = dice.randrange(11), dice.randint(-3, 3), dice.randint(-3, 3)
        assert outcome(compiled, *ours, *step) is outcome(edit, *theirs, *step), step
        assert (ours[0]._stamp(), ours[0]) == (theirs[0]._stamp(), theirs[0]), step
    assert ours[2] == theirs[2] and len(ours[2]) > 40


def test_padding_is_zero_in_room_that_was_used_before():
    items = Array[Padded].zeros(4)
    np.frombuffer(items, np.uint8)[:] = 255
    items.clear()
    packed.jit(lambda items: items.append(Padded(1, 2.0)))(items)
    assert bytes(items) == bytes(Padded(1, 2.0))


def test_an_append_reaches_a_log(tmp_path):
    @packed.jit
    def write(log):
        for i in range(3):
            log.append(Point(i, 1))

    with Array[Point].map_file(tmp_path / "log", "a") as log:
        write(log)
        assert agree(lambda: log.pop()) is AssignmentError
    assert (tmp_path / "log").read_bytes() == b"".join(bytes(Point(i, 1)) for i in range(3))


def test_a_value_that_does_not_fit_changes_nothing():
    def add(numbers, points, table, case):
        if case == 0:
            numbers.append(300)
        elif case == 1:
            points.append((1, 2**40))
        elif case == 2:
            points.extend((i, 2**30 * i) for i in range(3))
        elif case == 3:
            table[1] = 300
        else:
            table.setdefault(1, 300)

    compiled, arguments = packed.jit(add), (Array[i8](), Pile[Point](), HashMap[i8, i8]())
    for case in range(5):
        with pytest.raises(OverflowError):
            compiled(*arguments, case)
    assert not any(arguments)


def test_references_and_blocks_are_released():
    tag = object()

    @packed.jit
    def churn(owners, tags):
        for i in range(20):
            owners.append(owners[0])
            owners[-1].parts.append(i)
            tags.append(Tag(owners.load(-1).tag))
        for _ in range(5):
            owners.pop()
            owners.swap_remove(1)
            del owners[1], owners[-1]
        tags.swap_remove(0)
        tags.pop()
        tags.clear()

    owners, tags = Pile[Owner]([Owner(tag, [1, 2, 3])]), Array[Tag]()
    churn(owners, tags)
    before = reference_counts(tag)
    assert leaked_by(lambda: churn(owners, tags)) <= 0
    assert reference_counts(tag) == before


class Desk(PackedObject):
    points: Array[Point]
    cells: Annotated[Array[i32], Length(3)]
    counts: HashMap[i32, i64]
    seen: HashSet[f64]


@pytest.mark.parametrize("owner", [Desk, lambda: Pile[Desk].zeros(2)[1]])
def test_fields_are_arguments(owner):
    def use(points, cells, part, counts, seen):
        for i in range(9):
            points.emplace(i, cells[i % 3])
            part[i % 2] += i
            counts[i % 4] = counts.get(i % 4, 0) + len(points)
            seen.add(-(i // 2) * 0.5)
        return sum(key * count for key, count in counts.items()), 0 in seen

    def run(function):
        desk = owner()
        return function(desk.points, desk.cells, desk.cells[1:], desk.counts, desk.seen), desk

    assert run(packed.jit(use)) == run(use)


def test_a_field_that_is_an_argument_goes_stale():
    def use(desks, points):
        desks.swap(0, 1)
        return len(points)

    desks = Array[Desk].zeros(2)
    with pytest.raises(StaleViewError):
        packed.jit(use)(desks, desks[0].points)


def test_an_array_in_a_frozen_record_cannot_be_changed():
    class Code(PackedObject, frozen=True):
        digits: Annotated[Array[u8], Length(2)]

    def through_record(code):
        code.digits[0] = 1

    def directly(digits):
        digits[0] = 1

    code = Code([3, 4])
    assert outcome(packed.jit(through_record), code) is AssignmentError
    assert outcome(packed.jit(directly), code.digits) is AssignmentError
    assert agree(lambda codes: codes[0].digits[1], Array[Code]([code])) == 4 == sum(code.digits) - 3


class Cell(NamedTuple):
    row: i8
    weight: f32


@pytest.mark.skipif(not HAS_GIL, reason="the core makes the changes, under its locks")
def test_named_tuples_are_stored_and_looked_up_natively():
    @packed.jit(strict=True)
    def use(cells, counts, count, step):
        for i in range(count):
            cells.append(Cell(i, i * step))
            counts[cells[-1]] = counts.get((i, i * step), 1) + (Cell(i, i * step) in counts)
        return len(counts)

    for count, step, expected in (9, 0.5, 9), (9, 0.1, 9), (200, 1.0, OverflowError):
        counts = HashMap[Cell, i32]({Cell(1, 0.5): 5, Cell(1, 1.0): 6} if count > 9 else {})
        assert agree(use, Array[Cell](), counts, count, step) == expected


class Path(Array[Point]):
    def extend_by(self, step):
        self.append(Point(self[-1].x + step, 0))


def test_a_subclass_keeps_its_methods_and_attributes():
    @packed.jit
    def walk(path):
        for step in range(4):
            path.extend_by(step)
        return sum(point.x for point in path), type(path.copy())

    assert agree(walk, Path([(1, 1)])) == (15, Path)
    path, steps = Path([(1, 1)]), []
    path.extend_by = steps.append
    assert (walk(path), steps) == ((1, Path), [0, 1, 2, 3])


@both_families
def test_the_functions_on_records(family):
    def use(points, pads):
        twin, changed = copy.copy(points[0]), packed.replace(pads[0], value=0.5)
        twin.x += packed.sizeof(Point) + packed.alignof(pads[0])
        points[1].copy_from(packed.replace(twin, y=packed.offsetof(Padded, "value")))
        packed.store(points[0], "y", 7)
        alike = packed.same(points[0], points[-2]), packed.same(points[0], twin)
        order = points[0] < points[1], twin != points[0], changed >= pads[0]
        return twin, changed, alike, order, hash(changed), packed.zero(Point), packed.zero(Padded)

    agree(use, family[Point]([(1, 2), (3, 4)]), family[Padded]([(1, 2)]))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        lambda p: p.x,
        lambda p: (p.y % 3, -p.x / 2),
        lambda p: p.x or -0.0,
        lambda p: float("nan") if p.x == 1 else p.y / 2,
        lambda p: 2**63 + p.x % 4,
        lambda p: (p.x,) if p.y % 2 else (p.x, 0),
    ],
)
def test_many_keys_sort_as_in_a_list(key, reverse):
    dice = random.Random(2)
    points = Array[Point]((dice.randint(-5, 5), dice.randrange(99)) for _ in range(200))
    expected = sorted(map(copy.copy, points), key=key, reverse=reverse)

    def in_order(points, reverse):
        points.sort(key=key, reverse=reverse)
        return points

    assert agree(in_order, points, reverse) == expected


@pytest.mark.skipif(not HAS_GIL, reason="the core makes the changes, under its locks")
@both_families
def test_none_of_this_calls_the_interpreter(family):
    @packed.jit(strict=True)
    def use(points, desk, count):
        total = 0
        for i in range(count):
            points.append((i, 1))
            points.heappush(Point(-i, 2))
            desk.points.append(points.heappop())
            desk.counts[i % 5] = desk.counts.pop(i % 7, 0) + 1
            desk.counts.setdefault(i, 3)
            desk.seen.add(i / 2)
            desk.seen.discard(i - 4.0)
            made = Array[i32](range(i))
            made.sort(key=lambda number: -number)
            total += (Point(1, 1) in points) + made.count(2) + sum(desk.counts.values())
            total += len(points.filter(lambda point: point.x > 2).copy())
        return total

    agree(use, family[Point](), Desk(), 20)


def test_a_heap_does_not_call_the_methods_of_a_subclass():
    class Scaling(Array[i32]):
        def append(self, value):
            super().append(10 * value)

        def load(self, index):
            return -1

    @packed.jit
    def work(heap):
        heap.heappush(2)
        heap.heappush(1)
        return heap.heappop(), list(heap)

    assert work(Scaling()) == (1, [2])


class Named(Array[u8]):
    def __init__(self, title):
        self.title = title
        self.resize(2)


class Clamping(Array[u8]):
    def append(self, value):
        super().append(min(value, 255))


class Levels(PackedObject):
    fixed: Annotated[Array[u8], Length(2)]
    grown: Array[u8]


@pytest.mark.parametrize(
    ("holder", "reach"),
    [
        (Named("levels"), lambda levels: levels),
        (Clamping([1, 2]), lambda levels: levels),
        (Clamping([1, 2]), lambda levels: levels[1:]),
        (Levels([1, 2], [3]), lambda levels: levels.fixed),
        (Levels([1, 2], [3]), lambda levels: levels.grown),
        (Array[Array[u8]]([[1]]), lambda levels: levels[0]),
    ],
    ids=["constructor", "append", "slice", "fixed array", "list", "inner list"],
)
def test_an_element_that_does_not_fit_is_refused_as_in_the_interpreter(holder, reach):
    def overfill(holder):
        reach(holder)[0] = 300

    with pytest.raises(OverflowError) as expected:
        overfill(holder)
    with pytest.raises(OverflowError) as caught:
        packed.jit(overfill)(holder)
    assert str(caught.value) == str(expected.value)


def test_index_gives_an_int_when_it_starts_from_a_bool():
    assert repr(packed.jit(lambda a: a.index(1, True))(Array[i32]([1, 1]))) == "1"


@pytest.mark.parametrize("frozen", [False, True])
def test_padding_in_a_foreign_buffer_is_moved_by_a_swap_and_zeroed_by_a_store(frozen):
    class Spaced(PackedObject, layout="c", frozen=frozen):
        flag: Annotated[u8, Bits(3)]
        size: i32
        last: u8

    def work(rows):
        rows.swap(0, 1)
        rows.store(2, Spaced(1, 2, 3))
        rows.store(3, rows[4])
        return bytes(Array[Spaced]([rows.load(0)]))

    ours, theirs = (bytearray(range(100, 100 + 5 * packed.sizeof(Spaced))) for _ in range(2))
    loaded = packed.jit(work)(Array[Spaced].from_buffer(ours))
    assert (loaded, ours) == (work(Array[Spaced].from_buffer(theirs)), theirs)


def test_a_store_through_a_view_that_was_passed_in_zeroes_padding():
    class Spaced(PackedObject, layout="c"):
        flag: u8
        size: i32

    data = bytearray(b"x" * packed.sizeof(Spaced))
    packed.jit(lambda view: view.copy_from(Spaced(1, 2)))(packed.view(Spaced, data))
    assert data == bytes(Array[Spaced]([(1, 2)]))
