"""Python's own lists in compiled code, as fields, arguments, locals and results."""

import heapq
from dataclasses import field

import numpy
import pytest

import packed
from linked import Node, Point, agree_on_graphs, chain
from packed import Array, PackedObject

pytestmark = pytest.mark.compiled


class Board(PackedObject):
    weights: list[float] = field(default_factory=list)
    grid: list[list[int]] = field(default_factory=list)
    queue: list[tuple[float, int, Node]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def nodes(count=6):
    return [Node(value) for value in range(count)]


def test_changing_a_list():
    def run(items, other):
        items.append(Node(10))
        items.insert(-2, items.pop(1))
        items[0], items[-1] = items[-1], items[0]
        items.extend(other)
        items += [other[0]]
        del items[2]
        items[1:3] = other[::-1]
        del items[::4]
        items.remove(other[1])
        items.reverse()
        kept = items.copy()
        other *= 2
        other.sort(key=lambda node: -node.value)
        kept.clear()
        return items[-3:] + other, [other[0]] * 2, kept, bool(items), not kept

    agree_on_graphs(run, lambda: (nodes(), nodes(3)))


def test_reading_a_list():
    def run(items):
        first, second = items[:2]
        backwards = [node.value for node in reversed(items)]
        pairs = [i * a.value + b.value for i, (a, b) in enumerate(zip(items, items[::2]))]  # noqa: B905
        found = items.index(second), items.count(first), first in items, Node() not in items
        return backwards, pairs, found, items == items[:], items != [first], items is items[:]

    agree_on_graphs(run, lambda: (nodes(),))


def test_a_loop_sees_changes_as_in_python():
    def run(items):
        seen = []
        for node in items:
            seen.append(node)
            if node.value % 2:
                items.remove(node)
            elif node.value < 4:
                items.append(Node(node.value + 10))
        return seen

    agree_on_graphs(run, lambda: (nodes(),))


def test_errors_are_pythons():
    @packed.jit
    def run(items, which):
        if which == 0:
            items[2] = items[0]
        elif which == 1:
            items.pop(-3)
        elif which == 2:
            items[::2] = items
        elif which == 3:
            del items[::0]
        else:
            items.remove(Node())

    found = [agree_on_graphs(run, lambda: (nodes(2), which)) for which in range(5)]  # noqa: B023
    assert found == [IndexError, IndexError, ValueError, ValueError, ValueError]


def test_item_types_are_found_through_helpers():
    def collect(node, found, values):
        if node is not None:
            found.append(node)
            values.append(node.value)
            collect(node.next, found, values)

    def fill(slots):
        slots[1] = Point(1.0, 2.0)

    def run(head):
        found, values, slots, mixed = [], [], [None] * 3, [head]
        collect(head, found, values)
        fill(slots)
        mixed.append(head)
        fill(mixed)
        return found, values[1] + 1, slots, isinstance(mixed[1], Point)

    agree_on_graphs(run, lambda: (chain(3),))


def test_lists_of_numbers_that_are_stored_are_shared():
    def rows(count):
        row = [0] * count
        return [row, row, [1] * count]

    def run(board, given):
        weights = [0.5] * 2
        board.weights = weights
        weights.append(2.0)
        board.grid = rows(2)
        board.grid[0][1] += 7
        board.grid.append(given)
        given[0] += board.grid[1][1]
        board.names = [name.upper() for name in board.names]
        return weights, Board([1.0], [[2], given]), sum(board.weights), max(board.grid[3])

    agree_on_graphs(run, lambda: (Board(names=["a"]), [1, 2]))


def test_an_argument_that_is_also_a_field_is_one_list():
    def run(board, weights):
        board.weights[0] = 9.0
        weights.append(weights[0])
        return float(numpy.array(board.weights).sum())

    def make():
        board = Board([1.0])
        return board, board.weights

    assert agree_on_graphs(run, make) == 18


def test_a_heap_of_tuples():
    def run(board, items):
        local = []
        for count, node in enumerate(items):
            heapq.heappush(board.queue, (float(node.value % 3), count, node))
            heapq.heappush(local, (-node.value, node))
        time, _, node = heapq.heappop(board.queue)
        return time, node, heapq.heappop(local), local

    agree_on_graphs(run, lambda: (Board(), nodes()))


def test_views_go_in_lists():
    def run(points):
        far = [point for point in points if point.x > 1]
        far.extend(points[:1])
        for point in far:
            point.y += 1
        return sorted(far, key=lambda point: -point.x)

    agree_on_graphs(run, lambda: (Array[Point]([(1, 0), (2, 0), (3, 0)]),))


def test_arguments():
    @packed.jit
    def total(items: list[Node], start=0):
        return sum(node.value for node in items) + start

    assert (total([]), total(start=1, items=nodes())) == (0, 16)
    with pytest.raises(AttributeError, match="'Point' object has no attribute 'value'"):
        total([Point()])
    agree_on_graphs(lambda grid: grid[1].append(grid[0][0] + 0.5), lambda: ([[1], [2]],))
    agree_on_graphs(lambda out: out.append(Node(2)), lambda: ([],))
    assert agree_on_graphs(lambda items: items[0].value, lambda: ([],)) is IndexError


def test_a_list_holds_what_its_annotation_does_not_name():
    def store(board):
        before = board.grid[0][0]
        board.grid[0][0] = 0.5
        return before + 1, board.grid[0][0]

    assert agree_on_graphs(store, lambda: (Board(grid=[[2**70]]),)) == (2**70 + 1, 0.5)


@pytest.mark.parametrize("exact", [False, True])
def test_no_item_is_converted(exact):
    @packed.jit(exact=exact)
    def first(board):
        return board.grid[0][0]

    @packed.jit(exact=exact)
    def head(items: list[float]):
        return items[0]

    assert repr([first(Board(grid=[[item]])) for item in (1, True, 1.0)]) == "[1, True, 1.0]"
    assert repr([head(items) for items in ([0.5], [1, 2.5])]) == "[0.5, 1]"


def test_lists_own_methods_ignore_those_of_a_subclass():
    class Refusing(list):
        append = pop = sort = None

    @packed.jit
    def work(items):
        items.extend(each for each in range(3))
        heapq.heappush(items, 5)
        heapq.heappop(items)
        items.remove(2)
        list.sort(items, key=lambda each: -each)
        return items, Refusing(each for each in range(2))

    assert work(Refusing([4])) == work.py_func(Refusing([4])) == ([5, 1, 0], [0, 1])
