"""Compiled code that uses references: leaks, garbage, failed allocations, finalizers, threads."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import tracemalloc

import pytest

import compiling  # noqa: F401
import packed
from grammars import linked_programs
from linked import Bag, Node, Point, chain, shape
from packed import Array, PackedObject
from tests.safety.failing import attempt
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled


class Diary(PackedObject):
    title: str
    entries: list[tuple[float, str, Node]]
    rows: list[list[int]]


@packed.jit
def busy(node, diary, points, fails):
    """Makes and drops an object of every kind, and leaves `node` and `diary` much as they were."""
    fresh = [Node(value, node, point=Point(1.0, 2.0)) for value in range(150)]
    node.children = fresh[::50]
    node.point = points[0]
    row = [1000] * 3
    diary.rows = [row, row]
    diary.entries.append((0.5, diary.title + "!", fresh[0]))
    _, text, first = diary.entries.pop()
    bag = Bag([1, 2])
    bag.partner, node.anything = bag, bag.corner
    bag.partner.numbers.append(len(text))
    if fails:
        return first.next.next.next.value, fresh
    return 0, fresh


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_leaks(fails):
    node, diary, points = Node(), Diary("".join(["a ", "title"]), [], []), Array[Point].zeros(1)

    def run():
        with contextlib.suppress(AttributeError):
            busy(node, diary, points, fails)

    def counts():
        gc.collect()
        return [sys.getrefcount(each) for each in (node, diary.title, diary.entries, points)]

    run()
    before = counts()
    assert leaked_by(run) == 0
    assert counts() == before


def test_each_allocation_may_fail(no_collection):
    points, failures, successes = Array[Point].zeros(1), 0, 0

    def run(arguments):
        node, diary = arguments  # a `*` would leak the tuple in Python 3.11, if it failed
        busy(node, diary, points, False)

    expected = Node(), Diary("title", [], [])
    run(expected)
    before = linked_programs.live_nodes()
    for number in itertools.count():
        arguments = Node(), Diary("title", [], [])
        has_failed = attempt(run, arguments, number)
        failures, successes = failures + has_failed, 0 if has_failed else successes + 1
        arguments[1].entries.clear()
        run(arguments)
        assert shape(arguments) == shape(expected), f"after allocation {number} failed"
        if successes == 20:
            break
    del arguments
    assert failures > 100
    assert linked_programs.live_nodes() == before


@packed.jit
def litter(count):
    def ring(value):
        first = Node(value)
        first.next = Node(value, first, [first])

    tail = Node()
    for value in range(count):
        ring(value)
        tail.next = Node(value)  # a queue, whose head nothing refers to
        tail = tail.next


def test_garbage_is_freed_during_a_call():
    litter(1)
    tracemalloc.start()
    try:
        litter(200_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # All of it would take 100 MB. Without the GIL, Python itself waits longer to collect.
    assert peak < (10e6 if getattr(sys, "_is_gil_enabled", lambda: True)() else 60e6)


def test_a_long_chain_is_freed_without_recursion():
    @packed.jit
    def run(node, count):
        for value in range(count):
            node.next = Node(value, node.next) if value % 2 else Node(value, None, [node.next])
        node.next = None

    before = linked_programs.live_nodes()
    run(Node(), 300_000)
    assert linked_programs.live_nodes() == before


class Finalizer:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


@packed.jit
def walk(root, bags):
    """Drops a finalizer at each step, while it is using a list, its item, a chain and views."""
    total = 0.0
    for child in root.children:
        rest, point, bag = child.next, child.point, bags[0].partner
        child.anything = None
        for _ in range(2):
            total += Node(1).value
        total += child.value + rest.value + point.x + bag.numbers[0]
    return total


def drop_everything(root, points, bags):
    for child in root.children:
        child.next = child.point = None
    root.children.clear()
    root.children, bags[0].partner = [], None
    return [Node(-1, Node(-1)) for _ in range(50)]


def move_everything(root, points, bags):
    root.children.extend([Node(0, Node(), point=Point())] * 300 * (len(root.children) < 10))
    points.reserve(len(points) + 10_000)
    bags[0].partner.numbers.extend(range(1000))
    bags.reserve(1000)


def call_again(root, points, bags):
    litter(100)
    walk(Node(children=[Node(0, Node(), point=points[0])]), bags)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("action", "expected"), [(drop_everything, 20), (move_everything, 2140), (call_again, 40)]
)
def test_a_finalizer_can_change_what_the_call_is_using(action, expected):
    root, points, bags = Node(), Array[Point]([(3, 0)]), Array[Bag]([Bag([], partner=Bag([5]))])
    finalizers = (Finalizer(lambda: action(root, points, bags)) for _ in range(2))
    root.children = [Node(4, Node(6), point=points[0], anything=each) for each in finalizers]
    walk(Node(), bags)
    assert walk(root, bags) == expected
    root.children.clear()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_a_signal_handler_can_drop_what_the_call_is_using():
    @packed.jit
    def spin(root):
        laps = 0
        while root.value < 30:
            for child in root.children:
                if child.next.value != 7:
                    return -1
            laps += 1
        return laps

    def renew(*unused):
        root.children.clear()
        root.children = [Node(0, Node(7)) for _ in range(100)]
        root.value += 1

    root = Node(30)
    spin(root)
    root.value, previous = 0, signal.signal(signal.SIGALRM, renew)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.002)
    try:
        assert spin(root) > 0
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_threads_share_linked_records():
    @packed.jit
    def shuffle(root, taken):
        for value in range(300):
            root.next = Node(value, Node(7), point=root.point)
            root.children.append(Node(1, root.next))
            taken.append(root.children.pop())
            for child in root.children:
                if child.next.next.value != 7:
                    return False
            try:  # noqa: SIM105
                root.next.point.x += 1
            except BufferError:
                pass
        return True

    points = Array[Point].zeros(1)
    root, results, taken = Node(next=chain(2), point=points[0]), [], [Node()]
    assert shuffle(root, taken)

    def compiled():
        results.extend(shuffle(root, taken) for _ in range(20))

    def interpreted():
        for _ in range(2000):
            root.next = Node(0, Node(7), point=points[0])
            with contextlib.suppress(BufferError):
                points.emplace()

    threads = [threading.Thread(target=each) for each in (compiled, interpreted) * 3]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 60
    assert len(set(map(id, taken))) == len(taken) == 1 + 61 * 300


@pytest.mark.parametrize("seed", range(4))
def test_generated_programs(seed, effort):
    for each in range(effort):
        linked_programs.check(seed + 4 * each, length=3)
