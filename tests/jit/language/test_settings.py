"""A loop is as fast when its numbers, containers and functions come from objects and arguments."""

import argparse
import itertools
import json
import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import packed
from compiling import agree, outcome
from packed import Array, PackedObject, Pile, f64, u8
from packed._platform import HAS_GIL

pytestmark = pytest.mark.compiled
needs_gil = pytest.mark.skipif(not HAS_GIL, reason="without a GIL, a look-up takes a reference")


class Mover(PackedObject):
    x: f64
    age: u8 = 0


@dataclass
class Plain:
    step: float
    movers: object = None


@dataclass(slots=True)
class Slotted:
    step: float
    movers: object = None


def is_vectorised(function, *arguments):
    text = str(packed.explain(function, *arguments))
    return "vectorised" in text and "not vectorised" not in text


def advance(settings):
    for mover in settings.movers:
        mover.x += settings.step


@pytest.mark.parametrize("holder", [Plain, Slotted, SimpleNamespace, argparse.Namespace])
def test_attributes_are_read_once_for_a_loop_and_followed_between_calls(holder):
    settings, compiled = holder(step=0.5, movers=Pile[Mover].zeros(99)), packed.jit(advance)
    assert is_vectorised(advance, settings) or not HAS_GIL
    for settings.step in 0.5, 2.0, 1, True:
        compiled(settings)
    assert {mover.x for mover in settings.movers} == {4.5}
    settings.movers = [Mover(1.0)]
    compiled(settings)
    assert settings.movers == [Mover(2.0)]
    del settings.step
    with pytest.raises(AttributeError, match="step"):
        compiled(settings)


@pytest.mark.parametrize("holder", [Plain, Slotted, SimpleNamespace])
def test_an_attribute_that_the_loop_changes_is_read_again(holder):
    def work():
        settings, seen = holder(step=1.0), []
        alias = [settings]
        for _ in range(3):
            before = settings.step
            alias[0].step = before * 2
            seen.append((before, settings.step))
        return seen

    assert agree(work) == [(1, 2), (2, 4), (4, 8)]


@pytest.mark.parametrize("value", [(1.0, 2.0), 10**12])
def test_an_attribute_that_is_passed_on_is_the_same_object(value):
    def work(settings):
        settings.movers = settings.step

    packed.jit(work)(settings := Plain(value))
    assert settings.movers is value


def test_an_attribute_that_becomes_a_property_during_a_call_is_read_through_it():
    class Late:
        def __init__(self):
            self.step = 1.0

    def work(settings, change):
        before = settings.step
        change()
        return before, settings.step

    def change():
        exec("Late.step = property(lambda _: 2.0)", {"Late": Late})

    assert packed.jit(work)(Late(), change) == (1.0, 2.0)


def transform(movers, function):
    for mover in movers:
        mover.x = function(mover.x)


def doubled(x):
    return x * 2


@packed.jit
def halved(x):
    return x / 2


def scaling(by):
    return lambda x, extra=0.0: x * by + extra


@needs_gil
@pytest.mark.parametrize("function", [doubled, halved, math.fabs, scaling(3.0), lambda x: -x])
def test_a_function_that_is_an_argument_is_compiled_into_the_loop(function):
    movers = Pile[Mover]([(-1.5,)] * 99)
    assert is_vectorised(transform, movers, function)
    packed.jit(transform)(movers, function)
    assert {mover.x for mover in movers} == {function(-1.5)}


def test_closures_of_one_code_share_a_version_and_keep_their_own_cells_and_defaults():
    compiled, movers = packed.jit(transform), Pile[Mover]([(1.0,)])
    shifted = scaling(1.0)
    shifted.__defaults__ = (0.5,)
    for function in scaling(2.0), scaling(3.0), scaling(4), shifted:
        compiled(movers, function)
    assert (movers[0].x, len(compiled.signatures)) == (24.5, 1)


def test_a_function_that_is_an_argument_stays_itself_and_can_assign_its_cells():
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    def work(function):
        function()
        function()
        return function

    assert (packed.jit(work)(count), calls) == (count, 2)


@pytest.mark.parametrize("value", [2.5, 3, True, 300, "3", None, 10**30])
def test_a_value_of_unknown_type_is_stored_as_the_interpreter_would(value):
    def work(source):
        movers, ages = Pile[Mover].zeros(2), Array[u8].zeros(2)
        for index, mover in enumerate(movers):
            mover.x = source()
            mover.age = ages[index] = source()
        return list(ages), [(mover.x, mover.age) for mover in movers]

    source = itertools.repeat(value).__next__
    assert outcome(packed.jit(work), source) == outcome(work, source)


def advance_by_keys(settings):
    for mover in settings["movers"]:
        mover.x += settings["clock"]["step"] * settings["count"]


def test_the_items_of_a_dict_are_followed_between_calls():
    movers, compiled = Pile[Mover].zeros(99), packed.jit(strict=HAS_GIL)(advance_by_keys)
    settings = {"name": "a", "count": 2, "clock": {"step": 0.5}, "movers": movers}
    compiled(settings)
    compiled(settings | {"count": 0.5, "clock": json.loads('{"unit": "s", "step": 4}')})
    compiled({0: 0, "movers": movers, "clock": {"step": True}, "count": 3})
    assert {mover.x for mover in movers} == {6.0}
    del settings["count"]
    with pytest.raises(KeyError, match="count"):
        compiled(settings)


@needs_gil
def test_the_items_of_a_dict_are_read_once_for_a_loop():
    settings = {"name": "a", "count": 2, "clock": {"step": 0.5}, "movers": Pile[Mover].zeros(9)}
    assert is_vectorised(advance_by_keys, settings)


@pytest.mark.parametrize(
    "change",
    [
        lambda alias, key: alias.__setitem__(key, alias[key] + 1),
        lambda alias, key: alias.update({key: alias[key] + 0.5}),
        lambda alias, key: alias.setdefault(key, alias.pop(key) * 2),
        lambda alias, key: alias.clear(),
    ],
)
def test_a_dict_that_changes_within_a_loop_is_read_again(change):
    def work(settings, alias, key):
        total = 0
        for index in range(9):
            total += settings["step"]
            if index % 3 == 1:
                change(alias, key)
        return total

    settings = {"step": 1, "other": 2.0}
    agree(work, settings, settings, "step")


def test_a_key_with_its_own_equality_is_asked_in_every_pass():
    class Key(str):
        asked = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Key.asked += 1
            return True

    compiled = packed.jit(lambda settings: sum(settings["step"] for _ in range(5)))
    assert (compiled({"step": 1}), compiled({Key("step"): 2}), Key.asked) == (5, 10, 5)


@pytest.mark.filterwarnings("error")  # which one thread would give
def test_a_parallel_loop_is_split_whatever_number_of_settings_it_has_read():
    def work(numbers, settings, others):
        a, b, c, d = settings.a, settings.b, others["c"], others["d"]
        for index in packed.prange(len(numbers)):
            numbers[index] = (numbers[index] * a + b) * c + d

    numbers, compiled = Array[f64]([1.0] * 9), packed.jit(parallel=True)(work)
    compiled(numbers, SimpleNamespace(a=2.0, b=1), {"c": 3, "d": 0.5})
    compiled(numbers, SimpleNamespace(a=1, b=0.5), {"c": 0.5, "d": 1})
    assert set(numbers) == {6.0}
