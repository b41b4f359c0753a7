"""prange, nogil, pins, atomics and locks in compiled code."""

import gc
import sys
import threading
import warnings
import weakref
from collections import UserList
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest

import packed
from compiling import agree, both_families, outcome
from packed import (
    Array,
    HashMap,
    LayoutError,
    PackedObject,
    PackedWarning,
    Pile,
    f64,
    i32,
    i64,
    prange,
    u8,
)
from packed._platform import HAS_GIL
from platforms import follows_references
from tests.waiting import PATIENCE, blocked_in_background, in_background, wait_until

pytestmark = pytest.mark.compiled


class Point(PackedObject):
    x: i32
    y: i32

    def moved(self, by):
        return Point(self.x + by.x, self.y + by.y)

    def ratio(self):
        return self.x // self.y


@both_families
def test_parallel_loops_with_temporaries_and_reductions(family):
    @packed.jit(parallel=True)
    def shift(points, out):
        by, total = Point(1, 2), 0
        for i in prange(len(points)):
            mine = by.moved(by)
            mine.x += i
            scratch = Array[Point]()
            scratch.append(points[i].moved(mine))
            points[i].copy_from(scratch[0])
            total += points[i].y
        for i in prange(len(points)):
            out[i] = points[len(points) - 1 - i].x
        return total

    points, out = family[Point].zeros(1000), np.zeros(1000, np.int64)
    with pytest.warns(PackedWarning, match="needs Python objects"):
        assert shift(points, out) == 4000
    assert list(out) == list(range(1001, 1, -1))


@both_families
def test_a_fault_in_a_parallel_loop_is_raised_after_it(family):
    @packed.jit(parallel=True, checked=True)
    def fill(points, count, value):
        for i in prange(count):
            points[i].x = value
            points[i].x += points[i].ratio() * 0

    points = family[Point]([(0, 1)] * 100)
    points.reserve(200)
    with pytest.raises(IndexError):
        fill(points, 101, 7)
    assert [point.x for point in points] == [7] * 100
    with pytest.raises(OverflowError, match="cannot hold 2147483648"):
        fill(points, 100, 2**31)
    points[99].y = 0
    with pytest.raises(ZeroDivisionError):
        fill(points, 100, 1)
    fill(points, 99, 1)


def test_dividing_by_zero_in_a_parallel_loop_raises():
    def divide(points, by):
        total = 0.0
        for i in prange(len(points)):
            points[i].x //= points[i].y
            total += 1 / by + points[i].x % 5
        return total

    compiled, points = packed.jit(parallel=True)(divide), Pile[Point]([(7, 2)] * 10)
    assert compiled(points, 2) == 35
    with pytest.raises(ZeroDivisionError):
        compiled(points, 0)
    points[9].y = 0
    with pytest.raises(ZeroDivisionError):
        compiled(points, 2)
    assert packed.jit(parallel=True, error_model="numpy")(divide)(points, 0) == np.inf


def test_array_expressions_in_a_parallel_function_divide_as_numpy_does():
    divide = packed.jit(parallel=True)(lambda values: values // 0)
    with np.errstate(divide="ignore"):
        assert list(divide(np.arange(3))) == [0, 0, 0]


def test_a_loop_that_resizes_runs_in_order():
    @packed.jit(parallel=True)
    def grow(points):
        points.append(Point(0, 0))
        for i in prange(100):
            points.append(Point(i, i))

    points = Pile[Point]()
    with pytest.warns(PackedWarning, match="one thread"):
        grow(points)
    assert [point.x for point in points] == [0, *range(100)]


def test_numbas_prange_is_split_too():
    numba = pytest.importorskip("numba")

    @packed.jit(parallel=True)
    def number(points):
        for i in numba.prange(len(points)):
            points[i].x = i

    points = Pile[Point].zeros(100)
    number(points)
    assert "parallel_for" in number.inspect_llvm(number.signatures[0])
    assert [point.x for point in points] == list(range(100))


class Signal(PackedObject, layout="c"):
    stage: i64


@packed.jit(nogil=True)
def hold(points, signal, resize):
    if resize:
        points.append(Point(1, 1))
    packed.atomic_add(signal, "stage", 1)
    while packed.atomic_add(signal, "stage", 0) < 2:
        pass
    return points[0].x


@pytest.mark.parametrize("resize", [False, True])
def test_a_running_call_pins_its_containers(resize):
    points, signal = Array[Point].zeros(1), Signal()
    grow = packed.jit(lambda points: points.append(Point(0, 0)))
    grow(points)
    hold(points, Signal(2), False)
    call = in_background(hold, points, signal, resize)
    try:
        wait_until(lambda: packed.atomic_add(signal, "stage", 0), call)
        for change in (points.clear, lambda: points.reserve(100), lambda: grow(points)):
            with pytest.raises(BufferError):
                change()
        assert len(points) == 2 + resize
    finally:
        packed.atomic_add(signal, "stage", 1)
    call.result(PATIENCE)
    grow(points)
    assert len(points) == 3 + resize


class Tally(PackedObject, layout="c"):
    lock: packed.Lock
    guarded: i32
    count: i64
    mass: f64
    highest: i64


def test_no_update_is_lost():
    @packed.jit(nogil=True)
    def count(tallies, rounds):
        tally = tallies[1]
        for i in range(rounds):
            packed.atomic_add(tally, "count", 1)
            packed.atomic_add(tally, "mass", 0.5)
            seen = 0
            while seen < i:
                previous = packed.compare_exchange(tally, "highest", seen, i)
                seen = i if previous == seen else previous
            with tally.lock:
                tally.guarded += 1

    tallies = Array[Tally].zeros(2)
    count(tallies, 0)
    for call in [in_background(count, tallies, 50_000) for _ in range(3)]:
        call.result(PATIENCE)
    assert packed.astuple(tallies[1])[1:] == (150_000, 150_000, 75_000, 49_999)


def test_a_with_block_releases_its_lock_however_it_is_left():
    @packed.jit
    def leave(tallies, how):
        for _ in range(2):
            with tallies[0].lock:
                tallies[0].guarded += tallies[0].lock.locked()
                if how == 0:
                    continue
                if how == 1:
                    break
                if how == 2:
                    return 1
                tallies.resize(1000)
                if how == 3:
                    raise KeyError
                tallies[1000].count = 1
        return tallies[0].lock.locked()

    for how, expected in enumerate([False, False, 1, KeyError, IndexError]):
        assert agree(leave, Array[Tally].zeros(1), how) == expected
        tallies = Array[Tally].zeros(1)
        outcome(leave, tallies, how)
        assert not tallies[0].lock.locked()


def test_acquire_release_and_copies():
    def steps(tally):
        lock = tally.lock
        facts = lock.acquire(), lock.acquire(timeout=0.01), lock.acquire(blocking=False)
        spare = Array[Tally]()
        spare.append(tally)
        tally.copy_from(spare[0])
        lock.release()
        return facts, spare[0].lock.locked()

    assert agree(steps, Tally()) == ((True, False, False), False)
    assert agree(lambda tally: tally.lock.release(), Tally()) is RuntimeError


@pytest.mark.parametrize("compiler", [lambda function: function, packed.jit])
@pytest.mark.parametrize("take", [lambda locks: locks.load(0), lambda locks: locks.pop()])
def test_a_lock_is_not_copied_out_of_its_container(take, compiler):
    locks = Array[packed.Lock].zeros(2)
    with pytest.raises(TypeError, match=r"a lock cannot be copied out of Array\[Lock\]"):
        compiler(take)(locks)
    assert len(locks) == 2


def test_a_waiting_call_lets_python_release_the_lock():
    tally, wait = Tally(), packed.jit(lambda tally: tally.lock.acquire(timeout=60))
    assert wait(tally)
    waiter = blocked_in_background(wait, tally)
    assert not waiter.done()
    tally.lock.release()
    assert waiter.result()


def test_atomics_need_alignment_in_every_row():
    class Dense(PackedObject):
        count: i64
        flag: u8

    bump = packed.jit(lambda rows: packed.atomic_add(rows[0], "count", 1))
    assert agree(bump, Array[Dense].zeros(2)) is LayoutError
    assert agree(bump, Pile[Dense].zeros(2)) == 0


def test_writes_to_an_array_under_a_view_are_kept():
    def fill(first):
        data = np.zeros(8, np.uint8)
        point = packed.view(Point, data)
        for i in prange(2):
            data[i] = 1
        data[first] = 2
        return point.x

    assert agree(packed.jit(parallel=True)(fill), 0) == 258


def test_a_variable_that_is_read_after_a_parallel_loop_has_pythons_value():
    def find(points):
        found = False
        for i in prange(len(points)):
            if points[i].x:
                found = True
        return found

    with pytest.warns(PackedWarning, match="found is carried"):
        assert agree(packed.jit(parallel=True)(find), Pile[Point]([(1, 0), (0, 0)])) is True


def test_first_calls_on_several_threads_at_once():
    functions = [packed.jit(lambda x, k=k: x * k) for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda function: function(7), functions * 2)) == [0, 7, 14, 21] * 2


@contextmanager
def running(function, *arguments):
    """The function is given a `Signal`. It adds 1 as it starts to spin, and spins until it is 2."""
    signal = Signal()
    call = in_background(function, signal, *arguments)
    try:
        wait_until(lambda: packed.atomic_add(signal, "stage", 0), call)
        yield
    finally:
        packed.atomic_add(signal, "stage", 1)
    call.result(PATIENCE)


def spin(signal):
    packed.atomic_add(signal, "stage", 1)
    while packed.atomic_add(signal, "stage", 0) < 2:
        pass


def touching(signal, points):
    points[0].x += 1
    spin(signal)
    points[0].x += 1


class Holder(PackedObject):
    points: packed.Ref[Array[Point]]


SHARED = Array[Point].zeros(1)


def made_here(signal, box):
    points = Array[Point].zeros(1)
    box[0] = points
    touching(signal, points)


@pytest.mark.parametrize(
    "reach",
    [
        lambda signal, box: touching(signal, box[0]),
        pytest.param(lambda signal, box: touching(signal, box[1].points), marks=follows_references),
        lambda signal, box: touching(signal, box[0][:1]),
        lambda signal, box: touching(signal, SHARED),
        made_here,
    ],
    ids=["item", "reference", "slice", "global", "made"],
)
def test_whatever_a_call_reaches_is_pinned(reach):
    box, before = [SHARED, Holder(SHARED)], SHARED[0].x
    compiled = packed.jit(nogil=True)(reach)
    with running(compiled, box):
        points = box[0]
        with pytest.raises(BufferError):
            points.reserve(points.capacity + 1000)
    assert points[0].x == (2 if reach is made_here else before + 2)
    points.reserve(points.capacity + 1000)


def test_a_view_pins_the_container_that_it_lies_in():
    @packed.jit(nogil=True)
    def bump(signal, point):
        point.x += 1
        spin(signal)

    points = Pile[Point].zeros(3)
    with running(bump, points[1]), pytest.raises(BufferError):
        points.reverse()
    points.clear()


def test_a_buffer_cannot_move_while_a_loop_reads_it_without_the_gil():
    @packed.jit(nogil=True)
    def read(signal, data):
        data.append(1)
        packed.atomic_add(signal, "stage", 1)
        while packed.atomic_add(signal, "stage", 0) < 2:
            data[1] = data[0]
        data.append(2)

    data = bytearray(b"ab")
    with running(read, data):
        if getattr(sys, "_is_gil_enabled", lambda: True)():
            with pytest.raises(BufferError):
                data.clear()
    assert data[2:] == b"\1\2"


def in_a_loop(signal, data):
    for _ in range(data[0]):
        spin(signal)
        data[1] = data[0]


def in_a_chunk(signal, data):
    total = 0
    for i in prange(1):
        spin(signal)
        total += data[i]
    return total


@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize("function", [in_a_loop, in_a_chunk])
def test_an_array_cannot_be_resized_while_a_loop_uses_it_without_the_gil(function, is_view):
    data = np.full(2, 7)
    compiled = packed.jit(nogil=function is in_a_loop, parallel=True)(function)
    given = data[:] if is_view else data
    with running(compiled, given), pytest.raises(ValueError, match="cannot resize"):
        data.resize(10**6, refcheck=False)
    data.resize(3, refcheck=False)
    assert data.tolist() == [7, 7, 0]


def from_a_list(signal, data, rows):
    for row in rows:
        in_no_loop(signal, row, rows)


def from_a_dict(signal, data, rows):
    for key in rows:
        in_no_loop(signal, rows[key], rows)


def between_python_calls(signal, data, rows):
    for _ in range(2):
        data.resize(2, refcheck=False)
        data[1] = data[0]
        spin(signal)


def after_an_exception(signal, data, rows):
    try:
        data.resize(-1)
    except ValueError:
        spin(signal)
        data[1] = data[0]


def in_no_loop(signal, data, rows):
    spin(signal)
    data[1] = data[0]


ROW = np.full(2, 7)


def from_a_global(signal, data, rows):
    gc.isenabled()
    spin(signal)
    ROW[1] = ROW[0]


def from_a_tuple(signal, data, rows):
    pair = rows[0], 1
    gc.isenabled()
    in_no_loop(signal, pair[0], rows)


def from_a_union(signal, data, rows):
    row = data if len(rows) else None
    gc.isenabled()
    if row is not None:
        in_no_loop(signal, row, rows)


def from_a_closure(signal, data, rows):
    def read():
        gc.isenabled()
        in_no_loop(signal, data, rows)

    read()


def from_an_attribute(signal, data, rows):
    in_no_loop(signal, rows.first, rows)


def items_of(signal, data):
    yield data[0]
    spin(signal)
    yield data[1]


def in_a_fused_generator(signal, data, rows):
    for _ in items_of(signal, data):
        gc.isenabled()


def in_a_stepped_generator(signal, data, rows):
    items = items_of(signal, data)
    return next(items) + next(items)


def through_a_view(signal, data, rows):
    rest = data[:]
    gc.isenabled()
    in_no_loop(signal, rest, rows)


def through_numpys_view(signal, data, rows):
    rows[0] = rest = data[:]
    gc.isenabled()
    in_no_loop(signal, rest, rows)


def descend(depth):
    return descend(depth - 1) + 1 if depth else gc.isenabled()


def after_a_recursion(signal, data, rows):
    descend(data[0])
    in_no_loop(signal, data, rows)


def resize_and_raise(data):
    data.resize(data[0] - 5, refcheck=False)
    raise KeyError(len(data))


def after_a_callee_has_resized_and_raised(signal, data, rows):
    try:
        resize_and_raise(data)
    except KeyError:
        in_no_loop(signal, data, rows)


def in_a_finally(signal, data, rows):
    with suppress(KeyError):
        try:
            resize_and_raise(data)
        finally:
            in_no_loop(signal, data, rows)


def after_an_operator(signal, data, rows):
    data[1] = len(rows) * data[0]
    in_no_loop(signal, data, rows)


class Box:
    def __init__(self, first):
        self.first = first


@pytest.mark.skipif(HAS_GIL, reason="no other thread runs during a plain call")
@pytest.mark.parametrize(
    "function",
    [
        *(from_a_list, from_a_dict, from_a_global, from_a_tuple, from_a_union, from_a_closure),
        *(from_an_attribute, in_no_loop, in_a_fused_generator, in_a_stepped_generator),
        *(through_a_view, through_numpys_view, between_python_calls, after_a_recursion),
        *(after_an_exception, after_a_callee_has_resized_and_raised, in_a_finally),
        after_an_operator,
    ],
)
def test_an_array_cannot_be_resized_during_a_plain_call_on_a_free_threaded_build(function):
    data = ROW if function is from_a_global else np.full(2, 7)
    holders = {from_a_dict: {0: data}, from_an_attribute: Box(data)}
    rows = UserList([0]) if function is after_an_operator else holders.get(function, [data])
    with (
        running(packed.jit(function), data, rows),
        pytest.raises(ValueError, match="cannot resize"),
    ):
        data.resize(10**6, refcheck=False)
    assert (data.tolist(), weakref.getweakrefcount(data)) == ([7, 7], 0)


def test_a_call_can_resize_an_array_on_its_way_to_raising():
    data = np.full(2, 8)
    with pytest.raises(KeyError, match="3"):
        packed.jit(resize_and_raise)(data)
    assert (data.tolist(), weakref.getweakrefcount(data)) == ([8, 8, 0], 0)


@pytest.mark.parametrize(
    "use",
    [
        lambda it, items: it[0],
        lambda it, items: 1 + it,
        lambda it, items: it < 1,
        lambda it, items: 1 if it else 0,
        lambda it, items: len(it),
        lambda it, items: it.absent,
        lambda it, items: f"{it}",
        lambda it, items: next(items),
        lambda it, items: [*items],
    ],
)
def test_a_special_method_or_a_generator_can_resize_an_array_that_its_caller_reads(use):
    data = np.full(2, 7)

    def grow():
        data.resize(len(data) + 1000, refcheck=False)
        return 1

    # What is not a plain function is left to CPython to call.
    answer = staticmethod(partial(lambda *_: grow()))
    methods = dict.fromkeys(["__getitem__", "__radd__", "__lt__", "__len__", "__getattr__"], answer)
    methods["__format__"] = staticmethod(partial(lambda _: str(grow())))

    @packed.jit
    def read(data, it, items):
        first = data[0]
        use(it, items)
        return first, data[-1], len(data)

    assert read(data, type("Grower", (), methods)(), (grow() for _ in "a")) == (7, 0, 1002)


def test_a_call_can_resize_its_own_arrays_and_lets_go_of_them_however_it_ends():
    @packed.jit
    def grow(rows, index):
        for row in rows:
            row.resize(row[0] + 2, refcheck=False)
        return sum(row[index] for row in rows)

    rows = [np.ones(1, int) for _ in range(40)]
    for index, expected in [(0, 40), (3, IndexError)]:
        assert outcome(grow, rows, index) == expected
        assert {(len(row), weakref.getweakrefcount(row)) for row in rows} == {(3, 0)}


def test_a_call_lets_go_of_its_pins_however_it_ends():
    @packed.jit(nogil=True)
    def total(points, count):
        return sum(points[i].x for i in range(count))

    points = Array[Point].zeros(2)
    before = sys.getrefcount(points)
    assert [outcome(total, points, count) for count in (2, 3)] == [0, IndexError]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(points.clear).result()
    assert sys.getrefcount(points) == before


def test_a_call_does_not_keep_all_the_containers_that_it_has_pinned():
    def churn(make, count):
        total = 0
        for _ in range(count):
            points = Array[Point].zeros(10)
            make(points)
            for point in points:
                total += point.x
        return total

    alive, most = weakref.WeakValueDictionary(), []

    def note(points):
        alive[len(most)] = points
        most.append(len(alive))

    packed.jit(nogil=True)(churn)(note, 200)
    assert max(most) < 10


def test_a_recursive_function_runs_without_the_gil():
    def descend(signal, depth):
        if depth == 0:
            spin(signal)
            return 0
        return 1 + descend(signal, depth - 1)

    with running(packed.jit(nogil=True)(descend), 5):
        pass


def test_views_take_part_in_atomic_updates_without_the_gil():
    tally = Array[Tally].zeros(2)[1]

    @packed.jit(parallel=True)
    def count(tally, rounds):
        for _ in prange(rounds):
            packed.atomic_add(tally, "count", 1)
            with tally.lock:
                tally.guarded += 2

    count(tally, 100_000)
    assert (tally.count, tally.guarded, tally.lock.locked()) == (100_000, 200_000, False)


@pytest.mark.parametrize(
    "update",
    [
        lambda tally: packed.atomic_add(tally, "guarded", 2**31),
        lambda tally: packed.atomic_add(tally, "count", 0.5),
        lambda tally: packed.atomic_add(tally, "mass", 3),
        lambda tally: packed.atomic_add(tally, "absent", 1),
        lambda tally: packed.compare_exchange(tally, "mass", -0.0, 2),
        lambda tally: packed.compare_exchange(tally, "count", 1, 2),
        lambda tally: packed.compare_exchange(tally, "guarded", 2**40, 2),
        lambda tally: tally.lock.acquire(False, 1),
        lambda tally: tally.lock.acquire(timeout=-2),
        lambda tally: (tally.lock.acquire(timeout=None), tally.lock.acquire(True, 0)),
    ],
)
def test_atomic_updates_and_locks_answer_as_in_the_interpreter(update):
    agree(update, Tally())


class Note(PackedObject):
    words: packed.text


@pytest.mark.parametrize(
    "make",
    [lambda note: Array[Note]([note]), lambda note: [note], lambda n: HashMap[int, Note]({0: n})],
    ids=["element", "record", "value"],
)
def test_text_that_another_call_may_be_reading_is_not_freed(make):
    @packed.jit(nogil=True)
    def read(signal, notes):
        count = len(notes[0].words)
        spin(signal)
        notes[0].words = "b" * (count + 1)

    notes = make(Note("a" * 100))
    erase = packed.jit(lambda notes: setattr(notes[0], "words", ""))
    with running(read, notes):
        for attempt in (erase, erase.py_func):
            with pytest.raises(BufferError):
                attempt(notes)
    assert notes[0].words == "b" * 101


@pytest.mark.parametrize("options", [{}, {"nogil": True}, {"parallel": True}], ids=str)
def test_calls_race_with_threads_that_resize(options):
    @packed.jit(**options)
    def check(box):
        points, wrong = box[0], 0
        for i in prange(len(points)):
            wrong += points[i].x != 7
        return wrong

    def resize():
        while not done.is_set():
            with suppress(BufferError):
                box[0].extend(many)
                box[0].clear()
                box[0].shrink_to_fit()
            box[0] = many.copy()

    many, done = Array[Point]([(7, 0)] * 100_000), threading.Event()
    box = [many.copy()]
    with warnings.catch_warnings(action="error"):
        check(box)
    with ThreadPoolExecutor(2) as pool:
        resizers = [pool.submit(resize) for _ in range(2)]
        try:
            assert {outcome(check, box) for _ in range(60)} <= {0, IndexError}
        finally:
            done.set()
        assert [each.result() for each in resizers] == [None, None]
