"""The built-in functions and methods on Python lists of linked records."""

import heapq
import random

import pytest

import packed
from packed import PackedObject, Pile, Ref

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")


class Log(PackedObject):
    pairs: list[int]


class Task(PackedObject, eq=False):
    number: int
    rank: int
    log: Ref[Log]

    def __lt__(self, other):
        self.log.pairs.append(100 * self.number + other.number)
        return self.rank < other.rank


def tasks(count):
    log, pick = Log([]), random.Random(count).randrange
    return [Task(number, pick(5), log) for number in range(count)]


def numbers(tasks):
    return [task.number for task in tasks]


def test_heapq_makes_pythons_comparisons_in_pythons_order():
    def work(tasks):
        heap = tasks[::2]
        heapq.heapify(heap)
        for task in tasks[1::2]:
            heapq.heappush(heap, task)
        taken = [heapq.heappushpop(heap, tasks[0]), heapq.heapreplace(heap, tasks[0])]
        while heap:
            taken.append(heapq.heappop(heap))
        return numbers(taken), tasks[0].log.pairs

    compiled = packed.jit(work)
    for count in (1, 2, 7, 40):
        assert compiled(tasks(count)) == work(tasks(count))


def test_lists_are_sorted_searched_and_reversed():
    def work(tasks):
        fourth = tasks[3]
        ordered = sorted(tasks), sorted(tasks, key=lambda task: task.number % 3, reverse=True)
        tasks.sort(key=lambda task: -task.rank)
        found = tasks.index(fourth), tasks.count(fourth), min(tasks).number
        extremes = (min(tasks[0], fourth).number, max(tasks[-1], fourth, tasks[0]).number)
        tasks.remove(fourth)
        return numbers(ordered[0]), numbers(ordered[1]), found, extremes, numbers(reversed(tasks))

    ours, theirs = tasks(12), tasks(12)
    assert packed.jit(work)(ours) == work(theirs)
    assert numbers(ours) == numbers(theirs)


def test_sorting_a_container_gives_a_list_of_views():
    def work(pile):
        ordered = sorted((task for task in pile if task.number), key=lambda task: task.rank)
        ordered[0].rank = -1
        return ordered

    ours, theirs = Pile[Task](tasks(6)), Pile[Task](tasks(6))
    assert numbers(packed.jit(work)(ours)) == numbers(work(theirs))
    assert list(ours["rank"]) == list(theirs["rank"])
