"""Whatever Python a function holds, it compiles and gives Python's answer."""

import array
import heapq
import io
import itertools
import math
import sys
import time
from collections import Counter, deque
from dataclasses import dataclass
from datetime import datetime

import pytest

import packed
from compiling import agree
from packed import Array, PackedObject, f64, i32

pytestmark = pytest.mark.compiled

RATES = {"a": 1}
DIGITS = range(10)
CALLS = 0


class Item(PackedObject):
    weight: f64
    count: i32

    def __lt__(self, other):
        return self.count < other.count

    def root(self):
        import math

        return math.sqrt(self.weight)


def count_call():
    global CALLS
    CALLS += 1


def test_a_function_of_many_things_that_have_no_fast_form(monkeypatch, capsys):
    def work(items):
        queue = deque([items[0].root()])
        for pair in itertools.product(range(2), range(2)):
            count_call()
            queue.append(pair)
        _first, *rest = 1, 2, 3
        print(items[0])
        return queue, rest, RATES["a"], "{}".format(1)  # noqa: UP032

    monkeypatch.setattr(sys.modules[__name__], "CALLS", 0)
    assert agree(work, Array[Item]([(4, 1)]))[1:] == ([2, 3], 1, "1")
    assert CALLS == 8
    assert capsys.readouterr().out == "Item(weight=4.0, count=1)\n" * 2


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda items: max(item.wieght for item in items), AttributeError),
        (lambda items: setattr(items[0], "count", 0.5), TypeError),
        (lambda items: setattr(items[0], "weight", "heavy"), TypeError),
        (lambda items: heapq.heapify(items), TypeError),
        (lambda items: {item for item in items}, TypeError),  # noqa: C416
        (lambda items: len({items[0]}), TypeError),
        (lambda items: items[0] in {items[0], items[0]}, TypeError),
    ],
)
def test_a_mistake_raises_pythons_error_and_only_when_it_is_reached(mistake, error):
    @packed.jit
    def work(items, is_reached):
        return mistake(items) if is_reached else len(items)

    items = Array[Item].zeros(1)
    assert work(items, False) == 1
    with pytest.raises(error) as expected:
        mistake(items)
    with pytest.raises(error) as actual:
        work(items, True)
    assert str(actual.value) == str(expected.value)


def test_a_closure_leaves_its_function():
    def same(function):
        return function

    assert agree(lambda n: same(lambda: n)(), 1) == 1
    assert packed.jit(lambda n: same(lambda: n))(2)() == 2


class Stack(list):
    def top(self):
        return self[-1]


class Place:
    LIMIT = 3


def test_collections_of_the_standard_library():
    def work(numbers, queue, stack):
        places = [Place(), Place()]
        costs, seen = {places[0]: 1.5}, {b"a"}
        for digit in DIGITS:
            numbers.append(numbers[-1] + digit)
            queue.appendleft(queue.pop() + digit)
            stack.append(stack.top() * 2)
            seen.add(bytes([digit % 2]))
            costs[places[digit % 2]] = costs.get(places[digit % 2], 0) + digit
        return numbers[-1], list(queue), stack.top(), seen, [costs[place] for place in places]

    found = agree(work, array.array("i", [1]), deque([0, 1]), Stack([1]))
    assert found == (46, [25, 21], 1024, {b"a", b"\0", b"\1"}, [21.5, 25])


def test_a_stream_is_an_argument():
    @packed.jit
    def write(stream, count):
        for n in range(count):
            stream.write(f"{n},")

    write(stream := io.StringIO(), 3)
    assert stream.getvalue() == "0,1,2,"


def test_a_stream_may_hide_a_method_and_be_closed(tmp_path):
    @packed.jit
    def write(stream):
        return stream.write("ab"), stream.closed

    stream, written = io.StringIO(), []
    assert write(stream) == (2, False)
    stream.write = written.append
    assert (write(stream), written, stream.getvalue()) == ((None, False), ["ab"], "ab")
    with open(tmp_path / "text", "w") as file:
        assert write(file) == (2, False)
    with pytest.raises(ValueError, match="closed file"):
        write(file)


def test_a_dict_is_an_argument_and_groups_things():
    def work(groups, best, words):
        for word in words:
            groups.setdefault(len(word), []).append(word)
            if int(word) < best.get(len(word), math.inf):
                best[len(word)] = int(word)
        return groups, best

    found = agree(work, {}, {1: 2}, ["12", "7", "10"])
    assert found == ({2: ["12", "10"], 1: ["7"]}, {1: 2, 2: 10})


def test_code_that_seldom_runs(tmp_path):
    def work(item, n, filename):
        if n < 0:
            raise Exception("bad %d" % n)  # noqa: UP031
        if n > 9:
            raise ValueError(str(item))
        if filename:
            with open(filename, "a") as file:
                file.write(str(n))
        return n

    compiled, path = packed.jit(work), tmp_path / "log.txt"
    assert [compiled(Item(), 4, name) for name in (None, "", str(path))] == [4, 4, 4]
    assert path.read_text() == "4"
    with pytest.raises(Exception, match="bad -1"):
        compiled(Item(), -1, None)
    with pytest.raises(ValueError, match=r"Item\(weight=0.0, count=0\)"):
        compiled(Item(), 10, None)


def test_a_class_counts_its_instances():
    class Edge(PackedObject):
        count = 0
        number: int

        def __init__(self):
            Edge.count += 1
            self.number = Edge.count

    build = packed.jit(lambda n: [Edge().number for _ in range(n)])
    assert (build(2), build(2), Edge.count) == ([1, 2], [3, 4], 4)


def test_a_callback_is_kept_in_a_field_and_assigns_its_variables():
    class Button(PackedObject):
        fn: object

        def __init__(self, fn):
            self.fn = fn

    def work(count):
        total = 0

        def add(n):
            nonlocal total
            total += n

        button = Button(add)
        for n in range(count):
            button.fn(n)
        return total

    assert agree(work, 5) == 10


def nest(depth):
    return [nest(depth - 1) for _ in range(depth)]


def pair_up(depth):
    return (pair_up(depth - 1), depth) if depth else None


def test_a_function_returns_its_own_results_nested():
    assert agree(nest, 2) == [[[]], [[]]]
    assert agree(pair_up, 3) == (((None, 1), 2), 3)


def test_a_list_as_a_default_is_shared_between_calls():
    def remember(n, seen=[]):  # noqa: B006
        seen.append(n)
        return len(seen)

    assert packed.jit(lambda: (remember(1), remember(2)))() == (1, 2)
    assert packed.jit(remember)(3) == 3
    assert remember.__defaults__ == ([1, 2, 3],)


def test_a_constant_on_an_ordinary_class():
    @dataclass
    class Cell:
        LIMIT = 4
        n: int

    def work(cells):
        return Place.LIMIT + Place().LIMIT + Cell.LIMIT + cells[0].LIMIT

    assert packed.jit(work)(Array[Cell].zeros(1)) == 14


def test_a_variable_is_deleted():
    def work(v, is_read):
        doubled = v * 2
        del v
        return v if is_read else doubled  # noqa: F821

    assert [agree(work, 2, is_read) for is_read in (False, True)] == [4, UnboundLocalError]


def test_a_choice_between_things_of_different_types():
    def work(is_counted, items, weights):
        total = 0
        for i in range(3) if is_counted else items:
            total += weights[i] if weights else 1
        return total

    cases = itertools.product((True, False), (None, [0.5, 1.5, 2.5]))
    compiled = packed.jit(work)
    assert [agree(compiled, c, [2], weights) for c, weights in cases] == [3, 4.5, 1, 2.5]


def test_the_clock_is_read():
    before = time.time()
    assert before <= packed.jit(lambda: time.time())() <= time.time()


def test_an_integer_constant_past_a_machine_word():
    def work(n):
        return 1 << 160, (1 << 160) - n, n < 1 << 160

    assert agree(work, 5) == (2**160, 2**160 - 5, True)


def test_instances_of_an_attrs_class_are_ordered():
    attrs = pytest.importorskip("attrs")

    @attrs.define(order=True)
    class Job:
        rank: int
        cost: float

    def work(jobs):
        return jobs[0] < jobs[1], min(jobs).cost, sorted([Job(2, 0.5), Job(1, 9.0)])[0].rank

    assert packed.jit(work)(Array[Job]([Job(1, 2.5), Job(1, 0.5)])) == (False, 0.5, 1)


def test_a_time_is_replaced():
    class Event(PackedObject):
        ts: datetime

    def work(events):
        events[0].ts = events[0].ts.replace(minute=0)
        return events[0].ts

    assert agree(work, Array[Event]([(datetime(2020, 1, 2, 3, 4),)])) == datetime(2020, 1, 2, 3)


def test_a_parallel_loop_holds_other_loops():
    @packed.jit(parallel=True)
    def work(steps):
        for i in packed.prange(len(steps)):
            for start in range(1, i + 2):
                n = start
                while n != 1:
                    n = 3 * n + 1 if n % 2 else n // 2
                    steps[i] += 1
        return steps

    assert list(agree(work, Array[i32].zeros(50))[:4]) == [0, 1, 8, 10]


def test_sorting_in_place_and_making_text():
    def work(numbers, name):
        numbers.sort()
        return str(name), str(numbers[0])

    assert agree(work, [3, 1, 2], "x") == ("x", "1")


@pytest.mark.parametrize("base", [object, packed.PackedObject])
def test_stores_to_a_class_are_seen_by_every_way_of_reading(base):
    def run(compiler):
        class Parent(base):
            made = 0

        class Child(Parent):
            pass

        def count(others):
            seen = []
            for other in others:
                Parent.made += 1
                Child.made += 10  # at first it reads the parent's
                seen.append((Parent.made, Child().made, Parent().made, other(Child)))
            Parent.made = staticmethod(len)
            return seen, Parent.made

        return compiler(count)([lambda cls: cls.made, lambda cls: delattr(cls, "made")] * 2)

    assert run(packed.jit) == run(lambda function: function)


def test_stores_to_a_class_respect_its_metaclass_and_its_fields():
    class Doubling(type):
        def __setattr__(cls, name, value):
            super().__setattr__(name, 2 * value)

    class Doubled(metaclass=Doubling):
        total = 1

    class Point(packed.PackedObject):
        x: int

    @packed.jit
    def store():
        Doubled.total += 1
        Point.x = 3

    with pytest.raises(packed.AssignmentError, match="part of the layout"):
        store()
    assert Doubled.total == 4


@pytest.mark.parametrize("base", [object, PackedObject])
def test_a_constructor_must_give_none_whatever_it_is_given(base):
    class Box(base):
        item: object

        def __init__(self, item):
            self.item = item
            return item if item in (7, "seven") else None

    build = packed.jit(lambda items: [Box(item).item for item in items])
    assert agree(build, [1, 2]) == [1, 2]
    assert agree(build, [1, "two", None]) == [1, "two", None]
    for wrong in 7, "seven":
        with pytest.raises(TypeError, match=f"should return None, not '{type(wrong).__name__}'"):
            build([1, wrong])


def test_a_counter_gives_what_its_class_says_for_a_missing_key(monkeypatch):
    @packed.jit
    def tally(words):
        counts = Counter()
        for word in words:
            counts[word] += 1
        return counts["absent"], list(counts.items())

    assert agree(tally, ["a", "b", "a"]) == (0, [("a", 2), ("b", 1)])
    assert agree(tally, ["a", []]) is TypeError
    monkeypatch.setattr(Counter, "__missing__", lambda self, key: 10 * (key in ("a", "absent")))
    assert agree(tally, ["a"]) == (10, [("a", 11)])


def test_next_of_a_generator_in_a_field():
    class Feed(PackedObject, eq=False):
        items: object

    def counting():
        yield 1
        return "done"

    @packed.jit
    def drain(feed):
        found = []
        try:
            while True:
                found.append(next(feed.items))
        except (StopIteration, TypeError) as end:
            return found, repr(end)

    for make in counting, lambda: iter([1, 2]), list:
        assert drain(Feed(make())) == drain.py_func(Feed(make()))


def test_a_variable_first_assigned_in_a_while_loop_survives_continue():
    def least_even(items):
        found = False
        while items:
            item = items.pop()
            if item % 2:
                continue
            if not found or item < least:  # noqa: F821
                found, least = True, item
        return least

    assert agree(least_even, [6, 1, 2, 3, 4]) == 2
    assert agree(least_even, [1, 2]) == 2
    assert agree(least_even, [1, 3]) is UnboundLocalError
