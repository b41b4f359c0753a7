"""Array and Pile as lists of records."""

import random
import re
import struct
import sys
from collections import namedtuple
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import (
    Array,
    AssignmentError,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    StaleViewError,
    f32,
    i32,
    u8,
)
from platforms import IS_QEMU, linux_only
from tests.records.shapes import Box, Named, Point, Ring, points, xs


@pytest.fixture(params=[Array, Pile])
def family(request):
    return request.param


def test_each_element_type_has_one_real_class(family):
    assert family[Point] is family[Point]
    assert family[i32] is family[i32]
    assert isinstance(family[Point](), family)
    assert isinstance(family[Point](), Collection)
    with pytest.raises(TypeError, match="element type"):
        family()
    with pytest.raises(LayoutError, match="no inline form"):
        family[str]


def test_making_and_converting(family):
    items = family[Point]([Point(1, 2), (3, 4), {"y": 5, "x": 0}])
    assert items == [Point(1, 2), Point(3, 4), Point(0, 5)]
    assert items == Array[Point](items) == Pile[Point](items[:]) != items[:2]
    assert family[Box].zeros(1000).nbytes == 22_000
    with pytest.raises(OverflowError) as caught:
        family[Point]([(1, 2), (2**40, 0)])
    assert caught.value.__notes__ == ["at row 1"]


@pytest.mark.parametrize("length", [2**40, 2**62, 2**70])
def test_impossible_sizes_are_refused(family, length):
    items = family[Box].zeros(1)
    for grow in (items.reserve, items.resize):
        with pytest.raises(MemoryError):
            grow(length * 1000)
    with pytest.raises(ValueError, match="-1"):
        items.resize(-1)
    assert len(items) == 1


def test_reading(family):
    items = points(family, 5)
    assert (items[-1].x, items[np.int64(2)].x) == (4, 2)
    assert xs(reversed(items)) == [4, 3, 2, 1, 0]
    assert Point(3, -3) in items
    assert "text" not in items
    assert (items.index(Point(3, -3)), items.count(Point(3, -3))) == (3, 1)
    assert xs(list(items)) == [0, 1, 2, 3, 4]
    for index in (5, -6, 2**70):
        with pytest.raises(IndexError):
            items[index]
    with pytest.raises(ValueError, match="not in"):
        items.index(Point(3, -3), 4)
    for selector in ([0, 1], np.ones(5, bool)):
        with pytest.raises(TypeError, match=r"filter.*take"):
            items[selector]


SLICES = [
    slice(*s) for s in [(1, 4), (None, None, -1), (8, 0, -3), (5, 2), (1, None, 2), (0, 9, 2**62)]
]


@pytest.mark.parametrize("outer", SLICES)
def test_slices_match_a_list(family, outer):
    items, model = points(family, 10), list(range(10))
    for inner in SLICES:
        assert xs(items[outer][inner]) == xs(items[outer][inner].copy()) == model[outer][inner]
    del items[outer], model[outer]
    assert xs(items) == model


def test_slices_alias_but_keep_their_shape(family):
    items = points(family, 4)
    middle = items[1:3]
    middle[0].x = 9
    items.extend([(0, 0)] * 100)
    middle.store(1, Point(8, 8))
    assert xs(items)[:4] == [0, 9, 8, 3]
    for change in (middle.reverse, middle.clear, lambda: middle.sort("x")):
        with pytest.raises(AssignmentError, match=r"copy\(\)"):
            change()
    with pytest.raises(AssignmentError, match=r"copy\(\)"):
        items[1:3] = middle
    items[1:4].copy_from(items[:3])
    assert xs(items)[:4] == [0, 0, 9, 8]
    del items[0]
    with pytest.raises(StaleViewError):
        len(middle)


def test_assignment_cannot_duplicate_records(family):
    items = points(family, 20)
    with pytest.raises(AssignmentError, match="swap"):
        items[0], items[1] = items[1], items[0]
    with pytest.raises(AssignmentError, match="shuffle"):
        random.Random(1).shuffle(items)
    assert xs(items) == list(range(20))


def test_numbers_are_assigned_plainly(family):
    numbers = family[u8]([1, 2, 3])
    numbers[0], numbers[2] = numbers[2], numbers[0]
    numbers += [4]
    with pytest.raises(OverflowError):
        numbers[1] = 256
    assert numbers == [3, 2, 1, 4]
    assert repr(family[f32]([0.5])) == f"{family.__name__}[f32]([0.5])"


def test_views_survive_growth(family):
    items = points(family, 1)
    first = items[0]
    for _ in range(200):
        items.append(items[0])
    items.extend(items)
    items.shrink_to_fit()
    first.x = 7
    assert xs(items) == [7] + [0] * 401
    assert packed.same(items.emplace(y=1), items[-1])


def test_growth_is_geometric(family):
    items, capacities = family[Point](), set()
    for _ in range(20_000):
        items.emplace()
        capacities.add(items.capacity)
    assert len(capacities) < 30


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c.__delitem__(2),
        lambda c: c.sort("y"),
        lambda c: c.insert(3, Point()),
        lambda c: c.swap(5, 6),
        lambda c: c.swap_remove(5),
        lambda c: c.reverse(),
        lambda c: (c.clear(), c.resize(8)),
        lambda c: c.keep(lambda p: p.x != 4),
        lambda c: c.remove(Point(5, -5)),
    ],
)
def test_a_moved_record_leaves_its_views_stale(family, change):
    items = points(family, 8)
    view, iterator = items[5], iter(items)
    change(items)
    for use in (lambda: view.x, lambda: setattr(view, "x", 1), lambda: next(iterator)):
        with pytest.raises(StaleViewError):
            use()


def test_views_before_a_change_are_spared(family):
    items = points(family, 3)
    first = items[1]
    for _ in range(20):
        items.extend([(9, 9)] * 2)
        items.pop()
    assert first.x == 1


def test_popped_records_are_copies(family):
    items = points(family, 3)
    last, first = items.pop(), items.pop(0)
    items.extend([(7, 7)] * 3)
    assert (last, first) == (Point(2, -2), Point())
    with pytest.raises(IndexError):
        family[Point]().pop()


def test_insertion_and_resizing(family):
    items = points(family, 3)
    for index, x in ((-1, 7), (100, 8), (-100, 9)):
        items.insert(index, Point(x))
    assert items.swap_remove(1) is None
    assert xs(items) == [9, 8, 1, 7, 2]
    items.resize(2)
    items.resize(4)
    assert xs(items) == [9, 8, 0, 0]
    items.copy_from(points(Array, 6))
    assert items == points(family, 6)


def test_iteration_sees_appends(family):
    items = points(family, 1)
    for point in items:
        if point.x < 50:
            items.emplace(point.x + 1)
    assert len(items) == 51


def test_load_store_and_cursors(family):
    items, scratch = points(family, 3), Point()
    assert items.load(2, into=scratch) is scratch
    scratch.x += 10
    assert items.load(2).x == 2
    items.store(0, scratch)
    cursor = items.cursor()
    assert cursor.x == 12
    items[::-1].seek(cursor, 0)
    items.reverse()
    assert cursor.x == 12
    items.pop()
    with pytest.raises(IndexError):
        _ = cursor.x
    for stranger in (items[0], points(family, 1).cursor(), None):
        with pytest.raises(TypeError, match="cursor"):
            items.seek(stranger, 0)


def test_what_is_read_from_a_cursor_stays_put(family):
    boxes = family[Box]([Box((1, 1)), Box((2, 2))])
    boxes.reverse()
    cursor = boxes.cursor()
    origin = cursor.origin
    boxes.seek(cursor, 1)
    assert (origin.x, cursor.origin.x) == (2, 1)


def test_a_cursor_over_a_fixed_array_goes_stale_with_its_record(family):
    class Segment(PackedObject):
        ends: Annotated[Array[Point], Length(2)]

    segments = family[Segment]([([(n, 0), (n, 1)],) for n in range(3)])
    ends = segments[1].ends
    cursors = [ends.cursor(), ends[::-1].cursor()]
    ends.seek(cursors[0], 1)
    assert cursors == [Point(1, 1)] * 2
    del segments[0]
    for cursor in cursors:
        with pytest.raises(StaleViewError):
            _ = cursor.x
        segments[0].ends.seek(cursor, 0)
        assert cursor == Point(1, 0)


def test_exports_stop_growth_but_not_removal(family):
    items = points(family, 4)
    items.reserve(100)
    column = items["x"]
    for grow in (items.emplace, items.shrink_to_fit, lambda: items.resize(5)):
        with pytest.raises(BufferError):
            grow()
    items.keep(items["x"] % 2 == 1)
    items.reverse()
    assert list(column[:2]) == xs(items) == [3, 1]
    del column
    assert items.emplace(5).x == 5


def test_a_mask_may_be_a_column_of_the_container(family):
    class Cell(packed.PackedObject):
        alive: bool
        key: i32

    cells = family[Cell]((i % 3 == 1, i) for i in range(9))
    cells.keep(cells["alive"])
    assert list(cells["key"]) == [1, 4, 7]


def test_large_containers_show_only_their_ends(family):
    items = family[Named].zeros(100_000)
    items[0].item = "<script>"
    assert repr(items).count("Named(") == 6
    assert repr(items).endswith("length=100000)")
    html = items._repr_html_()
    assert html.count("<tr>") == 12
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_containers_can_be_subclassed(family):
    class Path(family[Point]):
        def total(self):
            return sum(xs(self))

    path = Path([(1, 0), (2, 0)])
    path.label = "mine"
    assert path.take([1]).total() == 2
    assert Path.zeros(2).total() == 0
    assert xs(path[1:]) == [2]


def test_the_class_of_a_part_makes_whole_containers(family):
    ring = Ring([(1, 2)])
    for part, whole in ((points(family, 2)[1:], family), (ring.points, Array)):
        made = type(part)(part)
        assert (type(made), made) == (whole[Point], part)
        with type(part).shared(1) as shared:
            assert type(shared) is whole[Point]


def test_both_families_give_the_same_bytes(family):
    assert bytes(family[i32]([1, 2, 3])[::2]) == struct.pack("=ii", 1, 3)
    assert bytes(points(family, 2)) == struct.pack("=4i", 0, 0, 1, -1)


def test_adding_joins_copies(family):
    items = points(family, 2)
    assert xs(items[1:] + items) == [1, 0, 1]
    assert len(items) == 2


def test_getsizeof_counts_the_memory_that_a_container_owns(family):
    items = family[Point].zeros(1000)
    assert sys.getsizeof(items) - sys.getsizeof(family[Point]()) == 8000
    assert sys.getsizeof(items[:]) < 1000


def test_a_named_tuple_cannot_swap_fields(family):
    points = family[Point]([namedtuple("Row", "x y")(1, 2), namedtuple("Row", "east north")(3, 4)])
    swapped = namedtuple("Row", "y x")(6, 5)
    with pytest.raises(TypeError, match=r"'y' is at another position.*_asdict"):
        points.extend([(0, 0), swapped])
    with pytest.raises(TypeError, match=r"Box\.extent"):
        Box(extent=swapped)
    points.append(swapped._asdict())
    assert list(points) == [Point(1, 2), Point(3, 4), Point(5, 6)]


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="Linux only")
@pytest.mark.skipif(IS_QEMU, reason="QEMU does not pass the advice on")
@linux_only
def test_large_storage_asks_for_huge_pages(family):
    points = family[Point].zeros(5_000_000)
    address = points["y"].ctypes.data
    mappings = re.findall(
        r"(?ms)^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text()
    )
    (flags,) = [flags for low, high, flags in mappings if int(low, 16) <= address < int(high, 16)]
    assert "hg" in flags.split()


def test_unequal_follows_the_equality_of_a_subclass():
    class Lenient(Array[i32]):
        def __eq__(self, other):
            return True

    assert (Lenient([1]) != [2]) is False
    assert Array[i32]([1]) != [2]


@pytest.mark.parametrize("family", [Array, Pile])
def test_bitfields_that_share_a_column_are_stored_apart(family):
    widths = {"low": 3, "middle": 17, "high": 12}
    fields = {name: Annotated[packed.u32, packed.Bits(n)] for name, n in widths.items()}
    rows = family[packed.record_class("Flags", {"id": i32, **fields})].zeros(4)
    for i, row in enumerate(rows):
        row.high, row.low, row.middle = 4095 - i, i, 2**16 + i
    assert list(map(packed.astuple, rows)) == [(0, i, 2**16 + i, 4095 - i) for i in range(4)]
