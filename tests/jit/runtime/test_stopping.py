"""Compiled code gives way to signals, and raises before it runs out of stack.

Each program has a process of its own, since a failure is a crash or a loop without end.
"""

import pytest

import compiling  # noqa: F401
from platforms import SOON

pytestmark = pytest.mark.compiled

INTERRUPTED = """
    import os, signal, sys, threading, time, tracemalloc
    import numpy as np, packed
    from packed import Array, PackedObject, Pile, f64, i64

    class Cell(PackedObject):
        value: f64 = 0.0
        link: i64 = 0

        def spin(self, count):
            for i in range(count):
                self.value = (self.value + i) ** 0.5

    def endless(cells, count):
        table = np.zeros(9)
        while count:
            table[3] += 1

    def counted(cells, count):
        total = 0.0
        for i in range(count):
            total += i**0.5
        return total

    def nested(cells, count):
        for a in cells[:count]:
            for b in cells:
                a.value += b.value

    def calling(cells, count):
        for cell in cells:
            cell.spin(min(count, 60000))

    def searching(cells, count):
        for cell in cells[:count]:
            cell.link = Cell(-1.0, 0) in cells

    def growing(cells, count):
        while count:
            cells.append(Cell(1.0, 2))
            cells.pop()

    def branching(depth):
        return 1 if depth < 2 else branching(depth - 1) + branching(depth - 2)

    def recursive(cells, count):
        return branching(min(count, 90))

    def fanning(cells, count):
        total = 0
        for _ in range(min(count, 3)):
            total += fanning(cells, min(count, 90) - 1)
        return total + 1

    def tidying(cells, count):
        try:
            while count:
                try:
                    cells[0].spin(count)
                except Exception:
                    pass
        finally:
            cells[0].link = count

    def shared(cells, count):
        for i in packed.prange(4):
            cells[i].spin(count)

    def summed(cells, count):
        total = 0.0
        for i in packed.prange(count):
            total += i**0.5
        return total

    def last_share(cells, count):
        for i in packed.prange(2):
            cells[i].spin(count * i)

    cases = [packed.jit(f) for f in (endless, counted, nested, calling, searching, growing)]
    cases += [*map(packed.jit, (recursive, fanning, tidying)), packed.jit(nogil=True)(counted)]
    cases += [packed.jit(parallel=True)(f) for f in (shared, summed, last_share)]
    cells = Pile[Cell].zeros(1_000_000)
    for function in cases:
        function(cells, 0)
        references = sys.getrefcount(cells)
        tracemalloc.start()
        soon(signal.default_int_handler)
        try:
            function(cells, 10**15)
        except KeyboardInterrupt:
            traces = tracemalloc.take_snapshot().traces
            arrays = sum(trace.domain == np.lib.tracemalloc_domain for trace in traces)
            print(len(cells), arrays + sys.getrefcount(cells) - references)
        tracemalloc.stop()
        cells.append(Cell())
        cells.pop()
    assert cells[0].link == 10**15
"""


def test_an_interrupt_stops_every_kind_of_loop_and_leaves_things_whole(run_forked):
    finished = run_forked(SOON + INTERRUPTED, PACKED_THREADS="2")
    assert finished.stdout.splitlines() == ["1000000 0"] * 13, finished.stderr
    assert finished.returncode == 0, finished.stderr


HANDLED = """
    import signal
    import packed
    from packed import Array, PackedObject, i64

    class State(PackedObject):
        stop: bool = False
        turns: i64 = 0

    @packed.jit
    def grow(states):
        states.resize(100_000)

    @packed.jit(parallel=sys.argv[1] == "parallel", nogil=sys.argv[1] == "nogil")
    def wait(states):
        for i in packed.prange(len(states)):
            while not states[i].stop:
                states[i].turns += 1
        return len(states)

    def handler(*_):
        for change in (lambda: states.reserve(1000), lambda: grow(states)):
            try:
                change()
            except BufferError:
                print("refused")
        states[0].stop = True

    states = Array[State]([State(True)])
    grow(states.copy())
    wait(states)
    states[0].stop = False
    soon(handler)
    print(wait(states), signal.getsignal(ALARM) is handler)
"""


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("plain", "100000 True"), ("nogil", "100000 True"), ("parallel", "refused refused 1 True")],
)
def test_a_handler_can_resize_what_is_in_use_except_in_a_parallel_loop(run_forked, mode, expected):
    finished = run_forked(SOON + HANDLED, mode)
    assert finished.stdout.split() == expected.split(), finished.stderr


RECURSING = """
    import sys, threading
    import packed
    from packed import Array, PackedObject, i64

    class Node(PackedObject):
        next: i64

        def depth(self, nodes):
            return 0 if self.next < 0 else 1 + nodes[self.next].depth(nodes)

    @packed.jit
    def by_function(nodes, at):
        return 0 if at < 0 else 1 + by_function(nodes, nodes[at].next)

    def by_method(nodes, at):
        return 1 + nodes[at].depth(nodes)

    @packed.jit
    def handled(nodes, at):
        try:
            return by_function(nodes, at)
        except RecursionError:
            return -1

    def attempt(length):
        chain = Array[Node](Node(i - 1) for i in range(length))
        for function in functions:
            assert function(chain, length - 1) == length
            try:
                print(function(Array[Node]([Node(0)]), 0))
            except RecursionError:
                print("stopped")

    functions = [by_function, packed.jit(by_method), packed.jit(nogil=True)(by_method), handled]
    attempt(4000 if sys.platform == "win32" else 20_000)  # its stack is a quarter the size
    for size in (4 << 20, 256 << 10):
        threading.stack_size(size)
        thread = threading.Thread(target=attempt, args=(200,))
        thread.start()
        thread.join()
"""


def test_endless_recursion_raises_on_any_stack(run_forked):
    finished = run_forked(RECURSING)
    assert finished.stdout.split() == ["stopped", "stopped", "stopped", "-1"] * 3, finished.stderr
