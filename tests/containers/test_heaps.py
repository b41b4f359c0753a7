"""heappush, heappop and heapify leave elements exactly where heapq would."""

import heapq
import random
from dataclasses import dataclass
from typing import Annotated

import pytest

from packed import Array, AssignmentError, Length, PackedObject, Pile, StaleViewError, f32, i8, u64

COMPARED = []


class Job(PackedObject):
    due: i8
    note: object

    def __lt__(self, other):
        COMPARED.append((self.note, other.note))
        return self.due < other.due


class Event(PackedObject, order=True):
    at: f32
    kind: i8


@dataclass(order=True)
class Task:
    rank: u64
    name: Annotated[str, Length(2)]


class Shop(PackedObject):
    jobs: Array[Job]


MAKERS = {
    i8: lambda dice: dice.randint(-9, 9),
    u64: lambda dice: dice.getrandbits(64),
    f32: lambda dice: dice.choice([0.0, -0.0, 1.0, -2.0, float("nan")]),
    Job: lambda dice: Job(dice.randint(0, 3), dice.random()),
    Event: lambda dice: Event(dice.choice([0.0, -0.0, 1.0, float("nan")]), dice.randint(-2, 2)),
    Task: lambda dice: Task(dice.choice([1, 2**63]), dice.choice("abc")),
}


@pytest.mark.parametrize("family", [Array, Pile])
@pytest.mark.parametrize("element", MAKERS, ids=lambda each: Array[each].__name__)
def test_the_order_and_the_comparisons_are_heapqs(family, element):
    dice = random.Random(1)
    plain = [MAKERS[element](dice) for _ in range(30)]
    heap = family[element](plain)

    def both(name, *item):
        COMPARED.clear()
        expected, comparisons = getattr(heapq, name)(plain, *item), list(COMPARED)
        COMPARED.clear()
        assert repr(getattr(heap, name)(*item)) == repr(expected)
        assert (repr(list(heap)), comparisons) == (repr(plain), COMPARED)

    both("heapify")
    while plain:
        both("heappop") if dice.random() < 0.65 else both("heappush", MAKERS[element](dice))
    with pytest.raises(IndexError):
        heap.heappop()


def test_a_list_field_and_its_views():
    shop = Shop([(2,), (5,)])
    view = shop.jobs[0]
    shop.jobs.heappush((1, "first"))
    with pytest.raises(StaleViewError):
        view.due  # noqa: B018
    assert (shop.jobs.heappop(), len(shop.jobs)) == (Job(1, "first"), 2)
    with pytest.raises(AssignmentError):
        shop.jobs[:].heapify()


OPERATIONS = [Array.heapify, Array.heappop, lambda heap: heap.heappush((-1,))]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_comparison_that_raises_changes_nothing(operation, monkeypatch):
    jobs, answers = Array[Job]((9 - due,) for due in range(9)), iter([True, False][:1])
    before = jobs.copy()
    monkeypatch.setattr(Job, "__lt__", lambda *pair: next(answers))
    with pytest.raises(StopIteration):
        operation(jobs)
    assert jobs == before


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("change", [Array.clear, Array.reverse, lambda heap: heap.resize(999)])
def test_a_comparison_that_changes_the_heap_raises(operation, change, monkeypatch):
    jobs = Array[Job]((due, str(due)) for due in range(9))
    monkeypatch.setattr(Job, "__lt__", lambda *pair: change(jobs))
    with pytest.raises(StaleViewError, match="changed while"):
        operation(jobs)
    assert all(job.note in (None, str(job.due)) for job in jobs)


def test_a_class_that_is_given_another_order(monkeypatch):
    events = Array[Event]([(2, 0), (1, 0)])
    events.heapify()
    monkeypatch.setattr(Event, "__lt__", lambda one, other: one.at > other.at)
    events.heapify()
    assert events[0].at == 2
