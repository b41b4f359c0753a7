"""Borrowed references stay alive when rare paths run Python code that drops the others."""

import gc
import random

import pytest

import packed
from compiling import outcome
from packed import PackedObject, Ref

alive = set()
heads = []


class Cutter:
    """Stands where an int is expected. Using it or freeing it cuts every chain to pieces."""

    def __init__(self, number):
        self.number = number
        alive.add(number)

    def __radd__(self, other):
        cut()
        if self.number % 5 == 0:
            raise KeyError
        return other + self.number

    def __del__(self):
        alive.discard(self.number)


class Link(PackedObject, eq=False):
    number: int
    weights: list[int]
    next: Ref["Link"] | None = None
    other: Ref["Link"] | None = None
    cargo: object = None


def cut():
    links, heads[0].other = [heads[0]], None
    while links[-1].next is not None:
        links.append(links[-1].next)
    for link in links:
        link.next = None
    del link, links[:]
    return [Link(-1, [-1]) for _ in range(20)]  # which take the place of any that were freed


def chain(seed):
    choose, head = random.Random(seed), None
    for number in range(1, 8):
        weight = Cutter(number) if choose.random() < 0.25 else number
        head = Link(number, [weight, 1000 + number], head, head and head.next, Cutter(10 + number))
    return head


def walk(head):
    total, link = 0, head.next
    while link is not None:
        weights = link.weights
        total = total + weights[0] + weights[1] + link.number
        link = link.next
    return total


def walk_past_errors(head):
    total, link = 0, head.next
    while link is not None:
        following = link.next
        try:
            total += link.weights[0]
        except KeyError:
            total += link.number
        total += link.weights[1]
        link = following
    return total


def many_at_once(head):
    a = head.next
    b = a.next
    c = b.next
    d = c.next
    e = d.next
    f = e.next
    total = 0 + c.weights[0]
    total += e.weights[0]
    return total, a.number, b.number, c.number, d.number, e.number, f.number, f.weights[1]


def freed_through_another_field(head):
    far = head.other.next
    head.next = None
    head.other = None
    return far.number + far.weights[1], far.next.number


def freed_when_the_variable_lets_go(head):
    cargo = head.next.cargo
    head.next = head.other = None
    number = cargo.number
    cargo = None
    return number, 16 in alive, cargo


@pytest.mark.parametrize(
    "function",
    [
        walk,
        walk_past_errors,
        many_at_once,
        freed_through_another_field,
        freed_when_the_variable_lets_go,
    ],
)
def test_what_is_in_use_survives_and_the_rest_is_freed(function):
    compiled = packed.jit(function)
    for seed in range(40):
        found = []
        for each in (function, compiled):
            heads[:] = [chain(seed)]
            found.append((outcome(each, heads[0]), set(alive)))
            heads.clear()
            assert not alive
        assert found[1] == found[0]


class Holder(PackedObject):
    item: object = None
    rows: list[tuple[int, ...] | None] | None = None


def test_a_variable_keeps_alive_what_it_has_stored_in_a_field():
    log = []

    class Noisy:
        def __del__(self):
            log.append("freed")

    def clear(holder):
        holder.item = None
        log.append("cleared")

    @packed.jit
    def store(holder, make):
        held = make()
        holder.item = held
        clear(holder)
        held = None

    store(Holder(), Noisy)
    assert log == ["cleared", "freed"]


def test_none_is_stored_as_no_reference_though_it_was_guessed_at():
    @packed.jit
    def keep_last(holder):
        for row in holder.rows:
            holder.item = row

    holder = Holder(rows=[(1, 2), None])
    keep_last(holder)
    assert holder.item is None and None not in gc.get_referents(holder)
