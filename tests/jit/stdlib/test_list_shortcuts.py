"""Floats that are reused in lists, subclasses of list, arrays in fields, and spread arguments."""

import copy
import math
import sysconfig
from array import array
from collections import UserList, deque

import pytest

import packed
from compiling import agree
from packed import PackedObject, Ref


def slow_lines(function, *arguments):
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return []  # references and arrays go through CPython there
    return [line.source.strip() for line in packed.explain(function, *arguments).slow_lines]


def scale(items, by):
    seen = []
    for _ in range(3):
        for n in range(len(items)):
            before = items[n]
            items[n] = before * by
            seen.append((before, items[n]))
    return seen


def test_a_float_that_something_else_holds_is_not_overwritten():
    def inputs():
        shared = float("1.5")
        return [float("2.5"), shared, shared, 3], shared

    (items, shared), (expected, _) = inputs(), inputs()
    assert packed.jit(scale)(items, 2.0) == scale(expected, 2.0)
    assert (items, shared) == (expected, 1.5)


def test_a_float_that_compiled_code_holds_as_an_object_is_not_overwritten():
    class Box(PackedObject):
        items: object

    def shift(box, others):
        box.items[0] = math.sqrt(len(others) + 4)
        held = box.items[0]
        box.items[0] = math.sqrt(len(others) + 9)
        copy = box.items[:]
        box.items[0] = math.sqrt(len(others) + 16)
        return held, copy, box.items

    assert packed.jit(shift)(Box([None]), []) == (2.0, [3.0], [4.0])


def test_storing_a_float_out_of_range():
    def put(items, index, number):
        items[index] = number + 1.0

    items = [float("1")]
    packed.jit(put)(items, -1, 2.0)
    with pytest.raises(IndexError, match="assignment index"):
        packed.jit(put)(items, 1, 2.0)
    assert items == [3.0]


class Queue(list):
    def second(self):
        return self[1]


class Doubling(list):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)


class Job(PackedObject, eq=False):
    cost: int
    after: Ref["Queue[Job]"]

    def __init__(self, cost):
        super().__init__()
        self.cost, self.after = cost, Queue()


def drain(count):
    todo, total = Queue([Job(n) for n in range(count)]), 0
    todo.second().after.append(Job(100))
    while todo:
        job = todo.pop(0)
        total += job.cost + (job.__class__ is Job)
        for each in job.after:
            todo.append(each)
        last = Job(0)
    return total, type(todo), type(last.after), type(todo + []), type(todo[:])  # noqa: RUF005


def test_a_subclass_of_list_is_as_fast_as_a_list():
    assert packed.jit(drain)(4) == drain(4) == (111, Queue, Queue, list, list)
    assert slow_lines(drain, 4) == []


def test_what_a_subclass_or_its_instance_overrides_is_used(monkeypatch):
    @packed.jit
    def use(items):
        items.append(5)
        return items[0], len(items)

    assert use(Doubling([1])) == (2, 2)
    assert use(Queue([1])) == (1, 2)
    shadowed = Queue([1])
    shadowed.append = lambda item: None
    assert use(shadowed) == (1, 1)
    monkeypatch.setattr(Queue, "__len__", lambda self: 9, raising=False)
    assert use(Queue([1])) == (1, 9)


def test_arguments_to_the_constructor_of_packed_object_still_count():
    class Sized(PackedObject):
        size: int

        def __init__(self, size):
            super().__init__(size=size)

    assert packed.jit(lambda size: Sized(size).size)(3) == 3


@pytest.mark.parametrize("annotation", [Ref["array | list[array]"], list[array]], ids=str)
def test_arrays_in_a_list_in_a_field(annotation):
    class Matrix(PackedObject):
        rows: annotation

    def trace(matrix):
        total = 0.0
        for n in range(len(matrix.rows)):
            total += matrix.rows[n][n]
        return total

    doubles = Matrix([array("d", [1, 2]), array("d", [3, 4])])
    compiled = packed.jit(trace)
    assert compiled(doubles) == 5.0 and slow_lines(trace, doubles) == []
    doubles.rows[1] = array("q", [3, 7])
    assert compiled(doubles) == 8.0


def weigh(a, b, c=10):
    return a + 2 * b + 3 * c


def test_spreading_a_list_of_unknown_length():
    def spread(rows):
        return [weigh(*row) for row in rows]

    compiled = packed.jit(spread)
    assert compiled([[1, 2, 3], [1, 2]]) == [14, 35] and slow_lines(spread, [[1, 2, 3]]) == []
    with pytest.raises(TypeError, match="missing 1 required"):
        compiled([[1]])


def starred(count, rest):
    found = []
    for n in range(count):
        pair = (n, n / 2)
        found.append((weigh(n, *pair), (*pair, n, *rest, *(each for each in pair)), [*pair, n]))
    return found


@pytest.mark.parametrize("rest", [(), ("a", None), [1.5], range(40)], ids=str)
def test_starred_items_in_a_call_or_a_tuple(rest):
    assert packed.jit(starred)(3, rest) == starred(3, rest)


def test_starred_items_keep_their_types():
    def pick(items, point):
        total = 0
        for n in range(3):
            total += items[(n, *point)[0]] * weigh(n, *point)
        return total

    assert packed.jit(pick)([1, 2, 3], (0.5, 1.5)) == pick([1, 2, 3], (0.5, 1.5))
    assert slow_lines(pick, [1, 2, 3], (0.5, 1.5)) == []
    with pytest.raises(TypeError, match="iterable"):
        packed.jit(pick)([1], 5)


def cut_and_join(items, other, ends):
    seen = []
    for a in ends:
        seen += [items[a:], items[:a], items[a::-1], items[:a:-2], items[::3] + other]
        for b in ends:
            copy, own = items[:], items[:]
            copy[a:b] = other
            own[a:b] = own
            seen += [copy, own, items[a:b], items[a:b:2], items[a:b:-1]]
    return seen


def test_lists_are_sliced_joined_and_spliced_as_in_python():
    compiled, ends = packed.jit(cut_and_join), [-(2**63), -7, -2, -1, 0, 1, 2, 4, 30, 2**63 - 1]
    for length in (5, 0, 2, 20):
        for count in (2, 0, 20):
            agree(compiled, list(range(length)), [-1.5] * count, ends)
    assert slow_lines(cut_and_join, [1, 2], [1.5], ends) == []


def test_replaced_items_die_last_first_once_the_list_is_whole():
    class Noisy(int):
        def __del__(self):
            seen.append((int(self), items[:]))

    @packed.jit
    def overwrite(items):
        items[:2] = [8, 9]

    seen, items = [], [Noisy(1), Noisy(2), 3]
    overwrite(items)
    assert seen == [(2, [8, 9, 3]), (1, [8, 9, 3])]


def cut_at_items(items, text, ends):
    seen = []
    for n in range(1, len(ends)):
        a, b = ends[n - 1], ends[n]
        items[a:b] = items[b::-1]
        seen.append((items[a:b], text[a:b]))
    return seen


@pytest.mark.parametrize("odd", [2, None, True, 2**70, 1.5])
def test_the_ends_of_a_slice_may_be_read_from_a_list(odd, compiled=packed.jit(cut_at_items)):  # noqa: B008
    agree(compiled, [1, 2, 3], "abc", [0, 2, 1, 3])
    agree(compiled, [1, 2, 3], "abc", [0, 2, odd, 1, -1])


def test_code_points_of_bytes_and_of_unknown_objects():
    @packed.jit
    def points(data, source, ends):
        found = [ord(data[:end]) + ord(source.pop()) for end in ends]
        return found, bytes(found[:1]).find(b"a")

    for letter in ("\0", "\U0010ffff", b"\x00", bytearray(b"\0"), "", 1):
        agree(points, b"a\xff", UserList([letter]), [1])
    agree(points, b"a\xff", UserList(["a"]), [2])


def test_tuples_of_unknown_length_are_read_in_place():
    @packed.jit
    def read(items, at):
        whole, seen = tuple(items), []
        for item in tuple([each] for each in items):
            seen.append((item, len(whole), tuple([each] for each in items)[at], whole[at]))
        rest = iter(whole)
        return seen, next(rest, None), type(rest).__name__, list(rest), whole[at]

    for items in ([1, 2, 3], [], [1, "b", None], list(range(40))):
        for at in (0, -1, 2, 3, -4, True):
            agree(read, items, at)


def copy_each(items, table, members, queue):
    for _ in range(2):
        copies = copy.copy(items), copy.copy(table), copy.copy(members)
        copies[0].append(copies[1].pop("a") + copies[2].pop())
    return copies, copy.copy(queue)


def test_copies_of_collections_keep_the_types_of_their_items():
    given = [1], {"a": 2}, {3}, deque([4], maxlen=2)
    assert agree(copy_each, *given)[0] == ([1, 5], {}, set())
    assert slow_lines(copy_each, *given) == []


def bump_each(data):
    for n in range(len(data)):
        changed = bytearray(data)
        changed[n] += 1
        data = bytes(changed)
    return data


def test_bytes_that_are_made_from_a_bytearray_have_their_type():
    assert agree(bump_each, b"abc") == b"bcd"
    assert slow_lines(bump_each, b"abc") == []
