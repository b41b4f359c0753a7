"""Living beside Numba: neither can tell that the other is there, and neither misreads the other."""

import enum
import inspect
from datetime import datetime
from typing import Annotated, Literal

import numpy
import pytest

import packed
from compiling import agree
from packed import Array, HashMap, HashSet, Pile, i32, u8

numba = pytest.importorskip("numba")


class Point(packed.PackedObject):
    x: i32


class Size(enum.IntEnum):
    LARGE = 7


Choice = Annotated[Literal["a", "b"], u8]
Time = Annotated[datetime, packed.Unit("us")]

USE_PACKED = """
import packed

class Point(packed.PackedObject):
    x: packed.i32

assert packed.jit(lambda points: points[0].x)(packed.Pile[Point]([(7,)])) == 7
"""

# Numba alone drops the store as dead. That is wrong, but it is not ours to change.
STORE_AFTER_A_COMPREHENSION = """
import numba, numpy

@numba.njit
def fill(a):
    squares = [i * i for i in range(3)]
    for row in a:
        row[0] = 7
    return squares[1]

a = numpy.zeros((2, 2))
print(fill(a), a.tolist())
"""

CALL_SUPER = """
import numba

class Child:
    def method(self):
        return super().method()

try:
    numba.njit(Child.method)(1)
except Exception as error:
    print(type(error).__name__, str(error).splitlines()[0])
"""

LOADED = """
import sys
print([name for name in sys.modules if name.lstrip("_").startswith({!r})])
"""


def output(run_script, source, *arguments):
    result = run_script(source, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_numba_is_not_loaded(run_script):
    assert output(run_script, USE_PACKED + LOADED.format("numba")) == "[]\n"


@pytest.mark.parametrize(
    "value",
    [
        Point(1),
        Array[Point]([(1,)])[0],
        Array[Point]([(1,)]),
        Pile[Point]([(1,)]),
        Array[i32]([1]),
        Array[i32]([1, 2])[1:],
        Pile[float]([1.0]),
        Array[Choice](["b"]),
        HashMap[i32, i32]({0: 1}),
        HashSet[i32]([1]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_njit_refuses_a_record_or_a_container_and_names_the_remedy(value):
    with pytest.raises(TypeError, match=r"compile the function with packed\.jit, or pass columns"):
        numba.njit(lambda argument: 0)(value)
    assert "_numba_type_" in dict(inspect.getmembers(value))  # only Numba meets the refusal


@pytest.mark.parametrize(
    ("element", "value"),
    [(Choice, "b"), (Time, datetime(2024, 1, 1)), (Annotated[Size, u8], Size.LARGE), (Point, (1,))],
)
def test_within_a_tuple_njit_takes_no_element_for_the_number_that_stores_it(element, value):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda pair: pair[0][0])((Array[element]([value]), 0))


@pytest.mark.compiled
def test_compiled_code_calls_an_njit_function():
    total = numba.njit(lambda values, scale: values.sum() * scale)

    def scaled(points, weights):
        for point in points:
            point.x = total(weights, point.x)
        return total(points["x"], 2)

    compiled, points = packed.jit(scaled), Pile[Point]([(1,), (2,)])
    assert (compiled(points, numpy.arange(3)), points) == (18, [Point(3), Point(6)])
    assert agree(lambda points: total(points, 1), points) is TypeError


def test_results_and_refusals_are_those_of_numba_alone(run_script):
    source = STORE_AFTER_A_COMPREHENSION + CALL_SUPER
    blank = "\n" * USE_PACKED.count("\n")  # a refusal may name its line
    *alone, loaded = output(run_script, blank + source + LOADED.format("packed")).splitlines()
    assert loaded == "[]"
    assert output(run_script, USE_PACKED + source).splitlines() == alone


@pytest.mark.compiled
def test_numba_may_start_first(run_script):
    source = STORE_AFTER_A_COMPREHENSION + USE_PACKED + STORE_AFTER_A_COMPREHENSION
    before, after = output(run_script, source).splitlines()
    assert before == after


@pytest.mark.compiled
@pytest.mark.parametrize("step", ["(a{0} | 1) | (a{0} | 2)", "a{0} | a{0}", "a0 | a{0}"])
def test_long_runs_of_or_compile(step):
    lines = [f"    a{n + 1} = {step.format(n)}\n" for n in range(170)]
    namespace = {}
    exec("def function(a0):\n" + "".join(lines) + "    return a170", namespace)
    agree(namespace["function"], 4)
