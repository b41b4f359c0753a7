"""Plain functions and methods that compiled code calls."""

import math
import sys
from types import SimpleNamespace

import pytest

import packed
from compiling import agree
from packed import Array, PackedObject, i32

pytestmark = pytest.mark.compiled

SCALE = 2


def scaled(number):
    return number * SCALE


class Counter(PackedObject):
    count: i32

    def double(self):
        return self.count * 2


def test_old_and_new_functions_see_the_globals_and_methods_of_now(monkeypatch):
    def measure(counter):
        return scaled(counter.double())

    earlier = packed.jit(measure)
    assert earlier(Counter(1)) == 4
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 10)
    assert agree(measure, Counter(1)) == 20
    monkeypatch.setattr(Counter, "double", lambda self: self.count * 3)
    assert agree(measure, Counter(1)) == 30
    assert earlier(Counter(1)) == 30


def test_a_new_function_sees_what_a_closure_holds_now():
    step = 1

    def advanced(number):
        return number + step

    def measure(counter):
        return advanced(counter.count)

    assert agree(measure, Counter(1)) == 2
    step = 5
    assert agree(measure, Counter(1)) == 6


def is_even(counters, depth):
    if depth == 0:
        return True
    counters[0].count += 1
    return is_odd(counters, depth - 1)


def is_odd(counters, depth):
    if depth == 0:
        return False
    return is_even(counters, depth - 1)


@pytest.mark.parametrize("options", [{}, {"checked": False}, {"nogil": True}], ids=str)
def test_functions_call_each_other(options):
    compiled = packed.jit(**options)(is_even)
    assert [agree(compiled, Array[Counter].zeros(1), depth) for depth in (4, 5)] == [True, False]


def whole_steps(counter, depth):
    if depth == 0:
        return 1
    return half_steps(counter, depth - 1) * 0.5


def half_steps(counter, depth):
    if depth == 0:
        return 1
    return whole_steps(counter, depth - 1)


def test_functions_that_call_each_other_give_results_of_several_types():
    compiled = packed.jit(whole_steps)
    assert [repr(compiled(Counter(), depth)) for depth in (0, 1, 3)] == ["1", "0.5", "0.25"]


def test_an_overflow_can_be_caught():
    def store(counter, count):
        try:
            counter.count = count
        except Exception:
            return False
        return True

    compiled = packed.jit(checked=True)(store)
    assert [agree(compiled, Counter(), count) for count in (1, 2**31)] == [True, False]


def passing_on(function, **added):
    def wrapper(*arguments, **keywords):
        if arguments[0] < 0:
            dict.update(keywords, added.items())
        return function(*arguments, **keywords)

    return wrapper


def decorator(function):
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def shifted(number, by=1):
    return number + by


decorated, sometimes_by_five = decorator(shifted), passing_on(shifted, by=5)


def test_a_decorator_passes_its_arguments_on_natively():
    assert packed.jit(strict=True)(lambda n: sum(decorated(i, 2) for i in range(n)))(4) == 14


def test_a_decorator_passes_keywords_on():
    def work(low):
        return [(decorated(i, by=3), sometimes_by_five(i)) for i in range(low, 2)]

    assert agree(work, -1) == [(2, 4), (3, 1), (4, 2)]
    assert agree(lambda: decorated(1, 2, by=3)) is TypeError


def test_what_a_function_imports_is_called_natively_and_is_followed(monkeypatch):
    def work(count):
        import os.path
        from math import sqrt

        return sum(sqrt(n) + os.SEEK_END for n in range(count))

    compiled = packed.jit(strict=True)(work)
    assert compiled(2) == 5.0
    monkeypatch.setitem(sys.modules, "math", SimpleNamespace(sqrt=math.exp))
    assert compiled(1) == 3.0
    monkeypatch.setitem(sys.modules, "math", sys)
    assert agree(compiled, 1) is ImportError
