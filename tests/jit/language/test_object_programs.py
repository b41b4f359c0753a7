"""Programs of classes that keep callbacks, and containers that serve many uses."""

import gc
import sys
from collections import deque

import pytest

import packed
from compiling import agree
from packed import PackedObject, Ref
from packed._platform import HAS_GIL

pytestmark = pytest.mark.compiled
needs_gil = pytest.mark.skipif(
    packed._core.runtime["INLINE_COUNT_BITS"] == 0, reason="CPython reads reference fields"
)


class Button(PackedObject, eq=False):
    clicks: int = 0
    action: object = None

    def add(self, amount):
        self.clicks += amount
        return self.clicks


class Bag(PackedObject, eq=False):
    items: list["Bag | Button | int | None"] | None = None

    def pick(self, index):
        return None if self.items is None else self.items[index]

    def each(self, visit):
        for item in self.items:
            visit(item)


class Stranger:
    """Takes a bag's place, and keeps what it is given."""

    def __init__(self):
        self.seen = []

    def each(self, visit):
        self.seen.append(visit)
        visit(100)


class Shelf(PackedObject, eq=False):
    bag: Ref[Bag]


@needs_gil
def test_closures_and_bound_methods_in_fields_are_called_directly():
    def work(count):
        counter = Button()
        buttons = [Button(action=lambda n: n * count), Button(action=counter.add)]
        total = 0
        for n in range(count):
            for button in buttons:
                total += button.action(n)
        return total, counter.clicks

    assert agree(work, 4) == (34, 6)
    assert packed.explain(work, 4).slow_lines == []


def test_a_field_may_hold_a_callback_that_compiled_code_never_stored():
    def work(button):
        other = Button(action=Button().add)
        return button.action(-3), other.action(2)

    assert packed.jit(work)(Button(action=abs)) == (3, 2)
    assert packed.jit(work)(Button(action=Button(10).add)) == (7, 2)


@needs_gil
def test_each_use_of_a_mixed_container_guesses_for_itself():
    def work(count):
        bag, hits = Bag([Bag([Button(), 5]), 7]), 0
        for n in range(count):
            bag.pick(0).pick(0).add(n)
            hits += n == bag.pick(0).pick(1) or bag.pick(1) == bag.pick(0).pick(1)
        return hits, bag.pick(0).pick(0).clicks

    assert agree(work, 7) == (1, 21)
    assert [line.source.strip()[:4] for line in packed.explain(work, 7).slow_lines] == ["hits"]


def test_a_closure_that_meets_a_wrong_guess_still_shares_its_variables():
    def work(shelf, scale):
        total = 0

        def visit(item):
            nonlocal total
            total += item * scale

        shelf.bag.each(visit)
        return total

    assert packed.jit(work)(Shelf(Bag([1, 2])), 3) == 9
    assert packed.jit(work)(Shelf(Stranger()), 3) == 300


def twice(shelf):
    def visit(item):
        pass

    shelf.bag.each(visit)
    shelf.bag.each(visit)


def in_a_loop(shelf):
    def visit(item):
        pass

    for _ in range(2):
        shelf.bag.each(visit)


def through_a_cell(shelf):
    def visit(item):
        pass

    def once():
        shelf.bag.each(visit)

    once()
    once()


@pytest.mark.parametrize("work", [twice, in_a_loop, through_a_cell])
def test_a_closure_that_meets_two_wrong_guesses_is_one_object(work):
    shelf = Shelf(Stranger())
    packed.jit(work)(shelf)
    first, second = shelf.bag.seen
    assert first is second


@pytest.mark.parametrize("count", [3, 0, -1, True, 2.0, None, 2**70, 2**62])
def test_a_repeated_list(count):
    def work(count):
        made, kept = [[count]] * count, (single := [0]) * 2
        return made, all(each is made[0] for each in made), single, kept

    agree(work, count)


@pytest.mark.parametrize(
    "work",
    [
        lambda bag: len(bag.items),
        lambda bag: bag.items[0],
        lambda bag: bag.items(1),
        lambda bag: bag.items.__setitem__(0, 1),
        lambda bag: setattr(bag.items, "clicks", 1),
    ],
)
def test_using_none_raises_pythons_error(work):
    with pytest.raises((TypeError, AttributeError)) as expected:
        work(Bag())
    with pytest.raises(expected.type) as raised:
        packed.jit(work)(Bag())
    assert str(raised.value) == str(expected.value)


def test_a_record_equals_none_only_if_its_class_says_so():
    class Agreeable(PackedObject):
        def __eq__(self, other):
            return True

    def work(record):
        return None == record, record != None, record == 0, record != ""  # noqa: E711, SIM300

    assert packed.jit(work)(Button()) == (False, True, False, True)
    assert packed.jit(work)(Agreeable()) == (True, False, True, False)


class Link(PackedObject, eq=False):
    next: Ref["Link"] | None = None


def is_shorter(first, second):
    while second is not None:
        if first is None:
            return True
        first, second = first.next, second.next
    return False


def takeuchi(x, y, z):
    if not is_shorter(y, x):
        return z
    return takeuchi(takeuchi(x.next, y, z), takeuchi(y.next, z, x), takeuchi(z.next, x, y))


def test_optional_parameters_keep_their_counts_in_a_loop_within_a_recursion():
    links = [None]
    for _ in range(7):
        links.append(Link(links[-1]))
    before = list(map(sys.getrefcount, links[1:]))
    arguments = links[7], links[5], links[3]
    assert packed.jit(takeuchi)(*arguments) is takeuchi(*arguments)
    del arguments
    assert list(map(sys.getrefcount, links[1:])) == before


def test_a_store_to_a_field_that_only_some_classes_have():
    class Counted(Link):
        count: int = 0

    def work(holder):
        holder.next.count = 5
        return holder.next.count

    compiled = packed.jit(work)
    assert compiled(Link(Counted())) == 5
    with pytest.raises(AttributeError, match="count"):
        compiled(Link(Link()))


def test_an_int_that_is_moved_stays_the_same_object():
    @packed.jit
    def swap(items):
        items[0], items[1], items[2] = items[1], items[0], items[0] + 1

    large = [10**10, 10**11, 0]
    first, second, _ = large
    swap(large)
    assert large[0] is second and large[1] is first and large[2] == 10**10 + 1


def test_a_version_for_any_object_does_not_take_later_containers():
    class Link(PackedObject):
        weight: int

    count = packed.jit(lambda items: len(items))
    assert (count({}.keys()), count({1: 2}.values())) == (0, 1)
    assert count.signatures == [("object",)]
    assert (count(packed.Array[packed.i32]([1, 2])), count([1, 2, 3])) == (2, 3)
    assert len(count.signatures) == 3
    assert (count(deque([1])), count(packed.Pool[Link]()), count({}.items())) == (1, 0, 0)
    assert len(count.signatures) == 5


def test_cycles_of_records_alone_are_freed_during_a_call():
    class Ring(PackedObject, eq=False):
        next: object = None

    @packed.jit
    def litter(count):
        for _ in range(count):
            ring = Ring()
            ring.next = ring

    def count_collected(phase, info):
        collected.append(info["collected"])

    litter(1)
    collected = []
    gc.callbacks.append(count_collected)
    try:
        litter(1_000_000)
    finally:
        gc.callbacks.remove(count_collected)
    if HAS_GIL:
        assert sum(collected) > 500_000 and len(collected) > 4
    else:  # where the collector waits for the process to grow by a share of its size
        assert sum(collected) > 0
