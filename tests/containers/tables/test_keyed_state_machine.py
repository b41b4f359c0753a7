"""HashMap, HashSet and heaps against dict, set and heapq, with views held throughout.

Each step is one function of a `Desk`, run as it is or compiled, and then run on plain objects.
A view must work until something is removed, must raise once its own key has gone, and never shows
another key's value.
"""

import copy
import heapq
import pickle
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import packed
from packed import Array, HashMap, HashSet, PackedObject, StaleViewError, i16, i32, i64

STORE, DEFAULT, COUNT, POP, POP_OR, DELETE, LAST, FIRST, ADD, DISCARD, PUSH, LEAST, CLEAR = range(
    13
)


class Order(PackedObject):
    shares: i64 = 5


class Job(PackedObject):
    due: i16
    number: i32

    def __lt__(self, other):
        return self.due < other.due  # ties show whether the order is exactly heapq's


class Desk(PackedObject):
    orders: HashMap[i64, Order]
    trails: HashMap[i64, Array[i32]]
    seen: HashSet[i64]
    cells: HashMap[tuple[i16, i64], i32]
    jobs: Array[Job]


def step(desk, action, key, number):
    orders, cell = desk.orders, (key % 3, key // 3)
    if action == STORE:
        orders.store(key, Order(number))
    elif action == DEFAULT:
        desk.trails.setdefault(key).append(number)
        return orders.setdefault(key).shares
    elif action == COUNT:
        orders[key].shares += number
    elif action == POP:
        return orders.pop(key).shares + len(desk.trails.pop(key, Array[i32]()))
    elif action == POP_OR:
        return orders.pop(key, Order(-1)).shares
    elif action == DELETE:
        del orders[key]
    elif action == LAST and key % 2:
        (row, column), count = desk.cells.popitem()
        return row - column + count
    elif action == LAST:
        last, order = orders.popitem()
        return last + order.shares + (desk.seen.pop() if desk.seen else 0)
    elif action == FIRST and orders:
        first = next(iter(orders))
        del orders[first]
        return first
    elif action == ADD:
        desk.seen.add(key)
        desk.cells[cell] = desk.cells.get(cell, 0) + number
    elif action == DISCARD:
        desk.seen.discard(key)
        return desk.cells.pop(cell, -1)
    elif action == PUSH:
        desk.jobs.heappush(Job(key % 5, number))
    elif action == LEAST:
        return desk.jobs.heappop().number
    elif action == CLEAR:
        orders.clear()
        desk.jobs.reverse()
        desk.jobs.heapify()
    return 0


def view_of(desk, key):
    return desk.orders.get(key)


def held_across(desk, held, action, key, number):
    view = desk.orders[held]
    step(desk, action, key, number)
    return view.shares


class PlainMap(dict):
    """A dict with the two methods that differ. Storing over a key changes the value in place."""

    def __init__(self, make):
        self.make = make

    def store(self, key, order):
        self.setdefault(key).shares = order.shares

    def setdefault(self, key):
        return super().setdefault(key, self.make())


class PlainSet(dict):
    def add(self, key):
        self[key] = None

    def discard(self, key):
        super().pop(key, None)

    def pop(self):
        return self.popitem()[0]


class PlainHeap(list):
    heappush, heappop, heapify = (
        lambda self, *job, function=function: function(self, *job)
        for function in (heapq.heappush, heapq.heappop, heapq.heapify)
    )


@dataclass
class PlainDesk:
    orders: PlainMap = field(default_factory=lambda: PlainMap(Order))
    trails: PlainMap = field(default_factory=lambda: PlainMap(list))
    seen: PlainSet = field(default_factory=PlainSet)
    cells: dict = field(default_factory=dict)
    jobs: PlainHeap = field(default_factory=PlainHeap)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (KeyError, IndexError, StaleViewError) as error:
        return type(error)


keys = st.integers(0, 12) | st.integers(0, 300) | st.sampled_from([2**32, -(2**40), -1])
actions = st.sampled_from([*range(CLEAR), STORE, DEFAULT, ADD, PUSH] * 3 + [CLEAR])


class Machine(RuleBasedStateMachine):
    def __init__(self, ways):
        super().__init__()
        self.ways, self.desk, self.model = ways, Desk(), PlainDesk()
        self.views = []  # each with its key, its model, and whether nothing was removed since

    def _note_removals(self, action):
        if action in (POP, POP_OR, DELETE, LAST, FIRST, CLEAR):
            self.views = [(view, key, model, False) for view, key, model, _ in self.views]

    @rule(action=actions, key=keys, count=st.sampled_from([1, 1, 2, 9, 120]), way=st.integers(0, 1))
    def steps(self, action, key, count, way):
        for number in range(count):
            arguments = action, key + number, number
            expected = outcome(step, self.model, *arguments)
            assert outcome(self.ways[step][way], self.desk, *arguments) == expected
        self._note_removals(action)

    @rule(key=keys, way=st.integers(0, 1))
    def hold_a_view(self, key, way):
        view = self.ways[view_of][way](self.desk, key)
        assert (view is None) == (key not in self.model.orders)
        if view is not None:
            self.views = [*self.views[-9:], (view, key, self.model.orders[key], True)]

    @rule(held=keys, action=actions, key=keys, way=st.integers(0, 1))
    def hold_a_view_within_a_call(self, held, action, key, way):
        before = set(self.model.orders)
        expected = outcome(held_across, self.model, held, action, key, 1)
        actual = outcome(self.ways[held_across][way], self.desk, held, action, key, 1)
        if before - set(self.model.orders) and type(expected) is int:
            assert actual is StaleViewError or (actual == expected and held in self.model.orders)
        else:
            assert actual == expected
        self._note_removals(action)

    @rule(
        route=st.sampled_from([copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
    )
    def carry_on_with_a_copy(self, route):
        self.desk, self.views = route(self.desk), []

    @invariant()
    def the_contents_match(self):
        desk, model = self.desk, self.model
        assert list(desk.orders.items()) == list(model.orders.items())
        assert list(desk.trails.items()) == list(model.trails.items())
        assert list(reversed(desk.seen)) == list(reversed(model.seen))
        assert desk.orders == model.orders
        assert all(key in desk.orders for key in model.orders)
        assert desk.seen == set(model.seen)
        assert list(desk.cells.items()) == list(model.cells.items())
        assert desk.jobs == model.jobs

    @invariant()
    def every_view_is_right_or_raises(self):
        for view, key, model, is_undisturbed in self.views:
            shares = outcome(getattr, view, "shares")
            if shares is StaleViewError:
                assert not is_undisturbed
            else:
                assert self.model.orders.get(key) is model
                assert shares == model.shares


def run(compiler, machine_runs):
    ways = {each: (compiler(each), each) for each in (step, view_of, held_across)}
    chosen = settings(max_examples=machine_runs, stateful_step_count=30)
    run_state_machine_as_test(lambda: Machine(ways), settings=chosen)


def test_interpreted(machine_runs):
    run(lambda function: function, machine_runs)


@pytest.mark.compiled
def test_compiled_and_interpreted_in_turns(machine_runs):
    pytest.importorskip("llvmlite")
    run(packed.jit, machine_runs)
