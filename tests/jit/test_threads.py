"""prange, nogil, pins, atomics and locks in compiled code."""

import threading
import time

import numpy as np
import pytest

import packed
from compiling import agree, both_families, numba, outcome, refusal
from packed import Array, LayoutError, PackedObject, Pile, f64, i32, i64, u8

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
        for i in numba.prange(len(points)):
            mine = by.moved(by)
            mine.x += i
            scratch = Array[Point]()
            scratch.append(points[i].moved(mine))
            points[i].copy_from(scratch[0])
            total += points[i].y
        for i in numba.prange(len(points)):
            out[i] = points[len(points) - 1 - i].x
        return total

    points, out = family[Point].zeros(1000), np.zeros(1000, np.int64)
    assert shift(points, out) == 4000
    assert list(out) == list(range(1001, 1, -1))


@both_families
def test_a_fault_in_a_parallel_loop_is_raised_after_it(family):
    @packed.jit(parallel=True, checked=True)
    def fill(points, count, value):
        for i in numba.prange(count):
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
        for i in numba.prange(len(points)):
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
    assert list(divide(np.arange(3))) == [0, 0, 0]


def test_iterations_cannot_resize_what_they_share():
    @packed.jit(parallel=True)
    def grow(points):
        points.append(Point(0, 0))
        for i in numba.prange(100):
            points.append(Point(i, i))

    points = Pile[Point]()
    with pytest.raises(BufferError, match="prange"):
        grow(points)
    assert len(points) == 1


def test_plain_njit_runs_parallel_loops():
    @numba.njit(parallel=True)
    def number(points):
        for i in numba.prange(len(points)):
            points[i].x = i

    points = Pile[Point].zeros(100)
    number(points)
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
    thread = threading.Thread(target=hold, args=(points, signal, resize))
    thread.start()
    try:
        while packed.atomic_add(signal, "stage", 0) == 0:
            time.sleep(0.001)
        for change in (points.clear, lambda: points.reserve(100), lambda: grow(points)):
            with pytest.raises(BufferError):
                change()
        if resize:
            with pytest.raises(BufferError):
                len(points)
        else:
            assert len(points) == 2
    finally:
        packed.atomic_add(signal, "stage", 1)
        thread.join()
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
    threads = [threading.Thread(target=count, args=(tallies, 50_000)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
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


def test_a_waiting_call_lets_python_release_the_lock():
    tally, wait = Tally(), packed.jit(lambda tally: tally.lock.acquire(timeout=60))
    assert wait(tally)
    threading.Timer(0.05, tally.lock.release).start()
    assert wait(tally)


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
        for i in numba.prange(2):
            data[i] = 1
        data[first] = 2
        return point.x

    assert agree(packed.jit(parallel=True)(fill), 0) == 258


def test_a_variable_that_a_parallel_loop_would_lose_is_refused():
    def find(points):
        found = False
        for i in numba.prange(len(points)):
            if points[i].x:
                found = True
        return found

    message = refusal(find, Pile[Point].zeros(2), parallel=True)
    assert "found is assigned in a prange loop and read after it" in message


def test_a_first_call_waits_for_the_extensions_that_another_thread_is_loading(run_script, tmp_path):
    distribution = tmp_path / "slow-1.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: slow\nVersion: 1\n")
    (distribution / "entry_points.txt").write_text("[numba_extensions]\ninit = __main__:init\n")
    result = run_script("""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from numba.extending import overload
        import packed

        loading, answered = threading.Event(), threading.Event()

        def doubled(x):
            raise NotImplementedError

        def init():
            loading.set()
            answered.wait(5)
            overload(doubled)(lambda x: lambda x: 2 * x)

        first, second = packed.jit(lambda x: x + 1), packed.jit(lambda x: doubled(x))
        with ThreadPoolExecutor(1) as pool:
            early = pool.submit(first, 1)
            assert loading.wait(200)
            try:
                print(second(21))
            finally:
                answered.set()
            print(early.result())
    """)
    assert result.stdout.split() == ["42", "2"], result.stderr
