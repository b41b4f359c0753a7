"""What each option gives up, and that a mode holds wherever a function's code ends up."""

import enum
import math
import operator
from typing import Annotated

import cloudpickle
import numpy as np
import pytest

import packed
from compiling import outcome
from packed import PackedObject, u8

pytestmark = pytest.mark.compiled


class Gauge(PackedObject):
    level: u8 = 250

    @packed.jit
    def raise_by(self, amount):
        self.level += amount

    @packed.jit(checked=False)
    def turn_by(self, amount):
        self.level += amount


def add_ten(gauge):
    gauge.level += 10


@pytest.mark.parametrize("inline", ["never", "always"])
def test_a_checked_function_is_checked_in_an_unchecked_caller(inline):
    callee, gauge = packed.jit(inline=inline)(add_ten), Gauge()
    with pytest.raises(OverflowError):
        packed.jit(checked=False)(lambda gauge: callee(gauge))(gauge)
    assert gauge.level == 250


def test_a_checked_method_is_checked_in_an_unchecked_caller():
    with pytest.raises(OverflowError):
        packed.jit(checked=False)(lambda gauge: gauge.raise_by(10))(Gauge())


@pytest.mark.parametrize("inline", ["never", "always"])
def test_an_unchecked_function_wraps_in_a_checked_caller(inline):
    callee, gauge = packed.jit(checked=False, inline=inline)(add_ten), Gauge()
    packed.jit(lambda gauge: callee(gauge))(gauge)
    assert gauge.level == 4


def test_an_unchecked_method_wraps_in_a_checked_caller():
    packed.jit(lambda gauge: gauge.turn_by(10))(gauge := Gauge())
    assert gauge.level == 4


def test_a_pickled_function_keeps_its_mode(run_script):
    data = cloudpickle.dumps(packed.jit(exact=False, inline="always")(lambda a: a * a))
    square = run_script(f"import pickle; print(pickle.loads({data!r})(2**32))")
    assert square.stdout == "0\n", square.stderr


def try_one(which, gauge, counts, n, x):
    if which == 0:
        gauge.level += n
    elif which == 1:
        counts[n] = 1
    elif which == 2:
        return float(n << 62)
    elif which == 3:
        return math.sqrt(-x)
    elif which == 4:
        return x / (x - x)
    return 0.0


@pytest.mark.parametrize(
    ("options", "relaxed"),
    [
        ({}, ""),
        ({"checked": True}, ""),
        ({"boundscheck": False}, "index"),
        ({"exact": False}, "integer domain"),
        ({"checked": False}, "store index integer domain"),
        ({"checked": False, "boundscheck": True}, "store integer domain"),
        ({"fastmath": {"contract"}}, "domain"),
        ({"fastmath": True}, "domain"),
        ({"float32": True}, "domain"),
        ({"error_model": "numpy"}, "domain division"),
        ({"exact": True, "float32": True, "error_model": "numpy"}, "domain division"),
    ],
    ids=str,
)
def test_an_option_gives_up_only_its_own_checks(options, relaxed):
    errors = {
        "store": OverflowError,
        "index": IndexError,
        "integer": OverflowError,
        "domain": ValueError,
        "division": ZeroDivisionError,
    }
    compiled, counts = packed.jit(**options)(try_one), np.zeros(20)[:4]
    for which, (check, error) in enumerate(errors.items()):
        result = outcome(compiled, which, Gauge(), counts, 10, 2.0)
        assert isinstance(result, float) if check in relaxed else result is error, check


def test_exact_cannot_be_unchecked():
    with pytest.raises(ValueError, match="one or the other"):
        packed.jit(exact=True, checked=False)(add_ten)


class Top(enum.IntFlag):
    LAST = 2**63


class Tally(PackedObject):
    count: int = 2**63 - 2
    mean: float = 2.0**60
    flags: Annotated[Top, packed.u64] = Top.LAST


@pytest.mark.parametrize(
    "step",
    [
        lambda tally, cells, n: packed.atomic_add(tally, "count", n),
        lambda tally, cells, n: packed.compare_exchange(tally, "mean", 2**60 + n - 1, 0.0),
        lambda tally, cells, n: tally.flags ^ n,
        lambda tally, cells, n: operator.setitem(cells, 0, n * 1.5),
    ],
    ids=["atomic_add", "compare_exchange", "flags", "array"],
)
def test_bigint_leaves_alone_what_cannot_be_a_large_int(step):
    def run(function, n):
        tally, cells = Tally(), np.zeros(1, "i8")
        return outcome(function, tally, cells, n), tally, cells[0]

    compiled = packed.jit(bigint=True)(step)
    assert [run(compiled, n) for n in (1, 2)] == [run(step, n) for n in (1, 2)]


@pytest.mark.parametrize("items", [packed.Array[int]([3, 1, 2]), np.array([3, 1, 2])])
def test_slices_are_taken_under_bigint(items):
    compiled = packed.jit(bigint=True)(lambda items, at: (sum(items[at:]), items[::-1][0]))
    found = [compiled(items, at) for at in (1, -1, -(2**63), 2**70)]
    assert found == [(3, 2), (2, 2), (6, 2), (0, 2)]
