"""A frozen dataclass lives in registers only while nothing can tell it from one object."""

from collections import deque
from dataclasses import dataclass
from operator import attrgetter

import pytest

import packed
from compiling import agree

pytestmark = pytest.mark.compiled

force = object.__setattr__


@dataclass(frozen=True)
class Vec:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __lt__(self, other):
        force(self, "y", 7.0)
        return self.x < other.x

    def __sub__(self, other):
        force(self, "y", 7.0)
        return NotImplemented

    @property
    def thawed(self):
        return thaw(self)

    def unit(self):
        if not self.x:
            raise ValueError(f"{self} has no direction")
        return Vec(1.0, self.y / self.x)


@dataclass(frozen=True)
class Ray:
    start: Vec
    way: Vec


class Thaw:
    """Compiled code leaves a call of it to CPython."""

    __call__ = staticmethod(lambda it: force(it, "y", 7.0))


thaw = Thaw()


def same(it):
    return it


def twice(it):
    return it, it


def again(it, count):
    if count:
        yield it
        yield from again(it, count - 1)


def through_a_list():
    it = Vec(1.0)
    held = [it]
    force(held[0], "y", 7.0)
    return it.y


def through_its_dict():
    it = Vec(1.0)
    vars(it)["y"] = 3.0
    it.__dict__["y"] += 4.0
    return it.y


def through_the_last_use():
    it = Vec(1.0)
    other = it
    thaw(it)
    return other.y


def through_a_result():
    it = Vec(1.0)
    other = same(it)
    thaw(it)
    return other.y


def through_a_pair():
    first, second = twice(Vec(1.0))
    thaw(first)
    return second.y


def through_its_own_variable():
    it = Vec(1.0)
    it = Ray(it, it)
    start, way = it.start, it.way
    thaw(way)
    return start.y


def through_a_field():
    ray = Ray(Vec(1.0), Vec(2.0))
    thaw(ray.way)
    return ray.way.y + ray.start.y


def through_a_closure():
    it = Vec(1.0)
    (lambda: thaw(it))()
    return it.y


def through_a_fused_generator():
    def steps(it):
        yield it
        yield it.y

    for each in steps(Vec(1.0)):
        if isinstance(each, Vec):
            thaw(each)
    return each


def through_a_generator_with_a_frame():
    it = Vec(1.0)
    steps = again(it, 2)
    thaw(it)
    return next(steps).y


def through_a_join():
    it = Vec(1.0)
    other = it
    if not thaw:
        it = thaw(None)
    thaw(it)
    return other.y


def through_a_comparison():
    return min(Vec(2.0), Vec(1.0)).y


class Reflected:
    def __rsub__(self, other):
        return other.y


def through_a_reflected_operator():
    return Vec(1.0) - Reflected()


def through_a_getter():
    return attrgetter("thawed", "y")(Vec(1.0))[1]


def through_a_block_that_raises():
    it = Vec(1.0)
    try:
        thaw(it)
        raise KeyError(it.y)
    except KeyError as error:
        return error.args[0]


def through_an_exception():
    it = Vec(1.0)
    try:
        raise ValueError(it)
    except ValueError as error:
        thaw(error.args[0])
    return it.y


@pytest.mark.parametrize("work", [each for name, each in [*vars().items()] if "through" in name])
def test_a_change_to_the_object_shows_in_every_variable(work):
    assert agree(work) == 7.0


def test_one_that_is_stored_twice_is_one_object():
    def work():
        it = Vec(1.0)
        held = [it, it]
        return held[0] is held[1], same(it) is it

    assert agree(work) == (True, True)


def test_one_is_in_a_tuple_of_itself_whatever_it_equals():
    def work(size):
        it = Vec(size * 0.0)
        return it in (it,)

    assert agree(work, float("inf")) is True


def test_a_constructor_that_is_written_by_hand_is_called_wherever_its_source_was():
    @dataclass(frozen=True)
    class Doubled:
        x: int
        exec("def __init__(self, x): force(self, 'x', 2 * x)")

    assert agree(lambda: Doubled(2).x) == 4


def test_one_that_is_read_from_a_container_is_one_object_too():
    def work(points):
        it = points[0]
        thaw(it)
        return it.y, points[0].y

    assert agree(work, packed.Array[Vec]([Vec(1.0)])) == (7.0, 0.0)


def test_a_frozen_record_has_no_way_round():
    class Fixed(packed.PackedObject, frozen=True):
        y: float

    def work():
        it = Fixed(1.0)
        thaw(it)
        return it.y

    assert agree(work) is packed.AssignmentError


def test_one_that_is_read_and_then_stored_or_returned_stays_in_registers():
    def work(steps):
        at, path = Vec(1.0), []
        for step in steps:
            at = at + Vec(step, 1.0)
            way = at.unit()
            if way.y < at.x:
                path.append(way)
        return at, path

    assert agree(packed.jit(strict=True)(work), [1.0]) == (Vec(2.0, 1.0), [Vec(1.0, 0.5)])
    assert agree(work, [-1.0]) is ValueError


def test_a_call_that_follows_a_wrong_guess_may_read_a_copy_but_not_change_it():
    def work(visitors):
        it = Vec(1.0)
        for visit in visitors:
            visit.__call__(it)
        return it.y

    class Reader:
        def __call__(self, it):
            return it.x

    class Other(Reader):
        pass

    compiled = packed.jit(work)
    assert compiled([Reader()]) == compiled([Reader(), Other()]) == 0.0
    with pytest.raises(TypeError, match=r"Vec was changed .* not frozen"):
        compiled([Reader(), thaw])


class Sink:
    def append(self, it):
        return it.x


def test_a_copy_that_is_kept_is_the_one_object():
    @packed.jit
    def work(sinks):
        it = Vec(1.0)
        for sink in sinks:
            sink.append(it)
        return it.y, it

    work([Sink()])
    first, second = deque(), deque()
    height, it = work([Sink(), first, second, deque(maxlen=0)])
    assert (height, it) == (0.0, Vec(1.0))
    assert first[0] is second[0] is it


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_change_to_a_kept_copy_raises_only_where_it_would_be_missed(is_dropped):
    @packed.jit
    def work(sinks, later, is_read):
        it = Vec(1.0)
        for sink in sinks:
            sink.append(it)
        later()
        for _ in range(100):  # enough for unused objects to be dropped
            other = Vec(2.0)
            sinks[-1].append(other)
            sinks[-1].append(other)
        return it.y if is_read else it

    kept = deque(maxlen=1)
    later = deque([lambda: thaw(kept.pop() if is_dropped else kept[0])]).pop().__call__
    work([Sink()], tuple.__call__, True)
    assert work([Sink(), kept], later, False) == Vec(1.0, 7.0)
    with pytest.raises(TypeError, match=r"Vec was changed .* not frozen"):
        work([Sink(), kept], later, True)


def test_beside_a_parallel_loop_a_wrong_guess_is_given_the_object_itself():
    @packed.jit(parallel=True)
    def work(visitors):
        it, total = Vec(1.0), 0
        for index in packed.prange(10):
            total += index
        for visit in visitors:
            visit.append(it)
        return it.y + total

    class Thawing(list):
        append = thaw

    assert (work([Sink()]), work([Sink(), Thawing()])) == (45.0, 52.0)
