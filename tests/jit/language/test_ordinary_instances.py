"""Compiled code reads, writes, makes and frees ordinary instances itself, and nobody can tell."""

import gc
import sys
import weakref
from abc import ABC, abstractmethod
from dataclasses import FrozenInstanceError, dataclass, field
from functools import cached_property, partial
from types import SimpleNamespace

import pytest

import packed
from compiling import agree
from packed._platform import HAS_GIL

pytestmark = pytest.mark.compiled
needs_gil = pytest.mark.skipif(not HAS_GIL, reason="without a GIL, CPython makes each access")
strictly = packed.jit(strict=HAS_GIL)


class Plain:
    def __init__(self, x):
        self.x = x

    def moved(self, by):
        self.x += by
        return self.x


class Slotted:
    __slots__ = ("__weakref__", "x", "y")
    __init__, moved = Plain.__init__, Plain.moved


class Mixed(Slotted):
    """It has both slots and a dict."""


class Noisy:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __del__(self):
        self.log.append(self.name)


@pytest.mark.parametrize("cls", [Plain, Slotted, Mixed])
def test_instances_are_made_and_changed_without_the_interpreter(cls):
    def work():
        total = 0.0
        for n in range(300):
            it = cls(n * 1000)
            total += it.moved(1) + it.moved(0.5) + it.moved(0.25)
        return total

    agree(strictly(work))


def test_a_float_is_only_overwritten_while_nothing_else_holds_it():
    class Defaulted:
        x = float("1.5")

    def work():
        it, kept = Defaulted(), []
        for n in range(6):
            before = it.x
            it.x = before * 2
            kept += [before, vars(it)["x"]] if n % 3 else []
        return kept, it.x, Defaulted.x

    assert agree(work)[1:] == (96, 1.5)


def test_attributes_keep_their_order_however_many_there_are_and_wherever_they_lie():
    class Bag:
        pass

    def work():
        found = []
        for n in range(8):
            bag = Bag()
            if n % 2:
                bag.b = n
            if n == 3:
                vars(bag)["hidden"] = 0
            for more in range(40 * (n == 4)):
                setattr(bag, f"n{more}", more)
            bag.a, bag.b = n, -n
            if n == 5:
                del bag.b
                bag.b = bag.a
            if n % 3:  # or else it dies with no dict, and its memory serves the next
                found.append((bag.a, bag.b, list(vars(bag).items())))
        return found

    agree(work)


@pytest.mark.parametrize("cls", [Plain, Slotted, Mixed])
def test_nothing_of_a_dead_instance_shows_in_the_next(cls):
    def work():
        found = []
        for n in range(9):
            it = cls(n)
            found.append(hasattr(it, "y"))
            it.y = [n]
            weak = weakref.ref(it) if n % 3 == 0 else None
            it = None
            found.append(weak and weak())
        return found

    assert not any(agree(work))


def test_what_a_dead_instance_held_is_freed_in_pythons_order():
    def work(log):
        box = [None]
        for _ in range(2):
            box[0] = Mixed(Noisy(log, "x"))
            box[0].z = Noisy(log, "z")
            box[0].y = Noisy(log, "replaced")
            box[0].y = Noisy(log, "y")
            box[0] = None
        return log

    assert agree(work, []) == ["replaced", "x", "y", "z"] * 2


def test_chains_are_freed_cycles_are_collected_and_the_class_is_let_go():
    class Link(Plain):
        pass

    def work(box):
        for _ in range(200_000):
            box[0] = Link(box[0])
        box[0] = None
        ring = Link(None)
        ring.x = ring
        return weakref.ref(ring)

    compiled = packed.jit(work)
    compiled([None])
    gc.collect()
    before, ring = sys.getrefcount(Link), compiled([None])
    gc.collect()
    assert (ring(), sys.getrefcount(Link)) == (None, before)


def test_an_instance_may_hide_a_method_at_any_time():
    class Own(Plain):
        @staticmethod
        def unit():
            return 1

    def work():
        both, found = [Own(0), Own(10)], []
        for n in range(4):
            if n == 2:
                both[1].moved, both[0].unit = abs, int
            for it in both:
                found.append((it.moved(-1), it.unit()))
        return found

    assert agree(work)[-2:] == [(-4, 0), (1, 1)]


@pytest.mark.parametrize(
    "change",
    [
        "Late.x = property(lambda _: 7.0, lambda _, x: log.append(x))",
        "Late.__setattr__ = lambda _, name, x: log.append(x)",
    ],
)
def test_a_class_that_starts_to_watch_stores_during_a_call_sees_them(change):
    class Late(Plain):
        pass

    log = []

    def work(it, step, run):
        for n in range(3):
            it.x = step * n
            if n == 1:
                run()

    packed.jit(work)(Late(0.5), 1.5, lambda: exec(change, {"Late": Late, "log": log}))
    assert log == [3.0]


@dataclass(frozen=True)
class Fixed:
    x: int


class Abstract(ABC):
    def __init__(self):
        self.x = 0

    @abstractmethod
    def missing(self): ...


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Slotted(0), AttributeError),
        (lambda: Fixed(0), FrozenInstanceError),
        (lambda: Abstract(), TypeError),
    ],
)
def test_what_is_refused_raises_pythons_error(make, error):
    def work():
        make().z = 1

    agree(work)
    with pytest.raises(error):
        packed.jit(work)()


@dataclass
class Account:
    history: list = field(default_factory=list)
    open: bool = True

    @property
    def last(self):
        return self.history[-1]

    @last.setter
    def last(self, amount):
        self.history.append(amount)

    def __bool__(self):
        return self.open


def test_setters_default_factories_and_truth_are_compiled():
    def work():
        total = 0
        for n in range(5):
            account = Account()
            account.last, account.open = n, n > 2
            total += account.last if account else account.__class__ is Account
        return total

    assert agree(strictly(work)) == 10


@needs_gil
def test_instances_within_an_argument_are_sampled_without_being_given_dicts():
    def work(world):
        return sum(each.x * 2 for each in world.things)

    world = SimpleNamespace(things=[Plain(n) for n in range(4)])
    assert strictly(work)(world) == 12
    assert not any(type(each) is dict for each in gc.get_referents(*world.things))


def test_an_object_of_unknown_type_is_likely_to_be_of_a_class_with_that_attribute():
    def work(others):
        things = iter([Plain(1), Plain(2), *others])
        return sum([getattr(things, "__next__".lower())().x for _ in range(4)])

    assert agree(work, [SimpleNamespace(x=4), SimpleNamespace(x=0.5)]) == 7.5


@dataclass
class Pair:
    left: object
    right: object


def test_class_patterns_are_compiled_and_fail_on_a_missing_attribute():
    def total(tree):
        match tree:
            case Pair(left, right=right):
                return total(left) + total(right)
            case Fixed(x):
                return x
        return 100

    def work(is_broken):
        tree = Pair(Fixed(1), Pair(Fixed(2), Fixed(3)))
        if is_broken:
            del tree.right.left
        return sum(total(tree) for _ in range(2))

    assert (agree(strictly(work), False), agree(work, True)) == (12, 202)


class Countdown:
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def __next__(self):
        if self.left == 0:
            raise StopIteration("done")
        self.left -= 1
        return self.left or None


def test_a_loop_compiles_the_next_method_of_its_iterator():
    def work():
        return [n and n * 2 for _ in range(2) for n in Countdown(3)]

    assert agree(strictly(work)) == [4, 2, None] * 2


def test_such_an_iterator_stays_itself_and_keeps_its_own_stop():
    def relay():
        yield (yield from Countdown(2))

    def work():
        it = Countdown(2)
        found = [iter(it) is it, next(it), list(it), list(relay())]
        try:
            next(iter(it))
        except StopIteration as stop:
            return found, stop.value

    assert agree(work) == ([True, 1, [None], [1, None, "done"]], "done")


def negated(x):
    return -x


def test_functions_in_a_table_are_compiled_and_may_be_replaced():
    def scaling(by):
        return lambda x: x * by

    steps = {"a": negated, "b": scaling(3), "c": abs}

    def work():
        x = 1
        for name in "abcab":
            x = steps[name](x) + 1
        return x

    compiled = strictly(work)
    assert agree(compiled) == -2
    steps.update(a=float, b=scaling(0.5))
    assert agree(compiled) == 3


class Chain:
    def __init__(self, inner):
        self.inner = inner

    def moved(self, by):
        return self.inner.moved(by)


@needs_gil
def test_a_class_that_is_only_at_the_end_of_many_links_is_compiled_too():
    def work(chain):
        return sum(chain.moved(1) for _ in range(3))

    chain = Plain(0)
    for _ in range(12):
        chain = Chain(chain)
    compiled, interpreted = packed.jit(work), []
    assert compiled(chain) == 6
    sys.setprofile(lambda frame, event, _: interpreted.append(frame.f_code.co_name))
    compiled(chain)
    sys.setprofile(None)
    assert "moved" not in interpreted


def test_a_cached_property_is_computed_once():
    class Square(Plain):
        @cached_property
        def area(self):
            self.x += 1
            return self.x**2

    def work():
        square = Square(2)
        return [square.area for _ in range(3)]

    assert agree(strictly(work)) == [9] * 3


def test_a_collection_that_starts_empty_is_guessed_from_what_is_stored_in_it():
    memo = {}

    def work():
        memo[0] = 1
        for n in range(1, 9):
            memo[n] = memo[n - 1] * 2
        return memo[8]

    assert strictly(work)() == 256


@pytest.mark.parametrize("more", [{}, {"by": 2}, {"x": 1}, {1: 2}])
def test_keywords_are_passed_on_as_python_passes_them(more):
    def scaled(x, by=1, shift=0):
        return x * by + shift

    def work(more):
        named = {"by": 3}
        return scaled(*(2,), **more), scaled(2, **named), scaled(2, **named, **more)

    agree(work, more)


def test_a_finalizer_that_comes_late_is_not_run_for_those_already_dead():
    class Late(Plain):
        pass

    def work(box, run):
        for n in range(5):
            box[0] = Late(n)
        box[0] = None
        run()

    log = []
    packed.jit(work)([None], lambda: setattr(Late, "__del__", lambda _: log.append("ran")))
    assert log == []


def test_a_finalizer_that_comes_while_an_instance_is_freed_is_too_late():
    class Late:
        def __init__(self, cargo):
            self.cargo = cargo

    class Trigger:
        def __del__(self):
            Late.__del__ = lambda _: log.append("ran")

    def work(box):
        box[0] = [Late(box.pop()), *[Late(None) for _ in range(2000)]]  # which fill the bin first
        box[0] = None

    log = []
    packed.jit(work)([None, Trigger()])
    assert log == []


@pytest.mark.parametrize("depth", range(44, 52))
def test_a_late_finalizer_is_not_run_when_python_puts_off_freeing(depth):
    class Late:
        def __init__(self, x):
            self.x = x

    @packed.jit
    def work(box, run):
        for n in range(5):
            box[0] = Late(n)
        box[0] = None
        run()

    class Caller:
        def __del__(self):
            work([None], partial(setattr, Late, "__del__", lambda _: log.append("ran")))

    work([None], partial(int))
    log, nest = [], Caller()
    for _ in range(depth):
        nest = [nest]
    del nest
    assert log == [] and hasattr(Late, "__del__")


def test_attributes_are_copied_though_a_collection_gives_the_instance_a_dict():
    it, copy, thresholds = Plain(3), packed._core.runtime["copy_attributes"], gc.get_threshold()
    gc.callbacks.append(lambda *_: is_copying and vars(it))
    is_copying = False
    try:
        spent = [{} for _ in range(200)]  # so that the copy is a new allocation
        gc.set_threshold(1)
        is_copying = True
        found = copy(it)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert found == {"x": 3} and spent


def test_a_class_attribute_may_become_a_descriptor_that_takes_stores():
    class Default:
        pass

    class Holder:
        x = Default()

    @packed.jit
    def work(it):
        for n in range(3):
            it.x = n
        return it.x

    it, log = Holder(), []
    assert work(it) == 2
    Default.__set__ = lambda _, it, value: log.append(value)
    assert (work(it), log) == (2, [0, 1, 2])
    Default.__get__ = lambda *_: 100
    assert work(it) == 100


def test_a_name_with_its_own_equality_is_asked_at_every_read():
    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            log.append(other)
            return True

    @packed.jit
    def work(it):
        total = 0
        for _ in range(30):
            total += it.x
        return total

    it, log = Plain(1), []
    work(it)
    it.__dict__ = {Name("x"): 2}
    assert (work(it), len(log)) == (60, 30)
