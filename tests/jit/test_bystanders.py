"""Numba code that has nothing to do with `packed` must not be able to tell that it is there."""

import sys

import pytest

import packed
from compiling import numba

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


def output(run_script, source, *arguments):
    result = run_script(source, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_numba_loads_only_the_entry_point(run_script):
    source = """
        import sys, numba
        assert numba.njit(lambda x: x + 1)(1) == 2
        print([name for name in sys.modules if name.startswith(("packed", "_packed"))])
    """
    assert output(run_script, source) == "['_packed_numba_hook']\n"


@pytest.mark.parametrize("packed_is_first", [True, False])
def test_plain_njit_knows_a_record_class_whichever_comes_first(run_script, packed_is_first):
    steps = ["import packed\n", "import numba\nnumba.njit(lambda: 0)()\n"]
    source = "".join(steps if packed_is_first else reversed(steps)) + (
        "class Point(packed.PackedObject):\n"
        "    x: packed.i32\n"
        "print(numba.njit(lambda x: Point(x).x + 1)(4))\n"
        "print(numba.cfunc('int64(int64)')(lambda x: Point(x).x + 2).ctypes(4))\n"
    )
    assert output(run_script, source) == "5\n6\n"


def test_results_and_refusals_are_those_of_numba_alone(run_script):
    source = STORE_AFTER_A_COMPREHENSION + CALL_SUPER
    blank = "\n" * USE_PACKED.count("\n")  # a refusal may name its line
    assert output(run_script, USE_PACKED + source) == output(run_script, blank + source)


def test_hooks_that_were_there_before_still_run(run_script):
    source = f"""
import numba
from numba.core import ir, ir_utils

seen = []
ir_utils.remove_dead_extensions[ir.Assign] = lambda statement, *facts: seen.append(1) or statement
{USE_PACKED}
for argument in (0, Point(1)):
    seen.clear()
    numba.njit(lambda n, a: (lambda: n)())(3, argument)
    print(bool(seen))
"""
    assert output(run_script, source) == "True\nTrue\n"


def test_a_numba_that_lacks_something_fails_only_our_compilations(run_script):
    source = """
        import numba.cpython.builtins, packed
        del numba.cpython.builtins.resolve_hasattr
        try:
            packed.jit(lambda: 0)
        except ImportError as error:
            print(error)
    """
    (line,) = output(run_script, source).splitlines()
    assert f"cannot with Numba {numba.__version__}" in line and "resolve_hasattr" in line


@pytest.mark.compiled
@pytest.mark.parametrize("compiler", [numba.njit, packed.jit], ids=["njit", "jit"])
@pytest.mark.parametrize("step", ["(a{0} | 1) | (a{0} | 2)", "a{0} | a{0}", "a0 | a{0}"])
def test_long_runs_of_or_compile(compiler, step):
    lines = [f"    a{n + 1} = {step.format(n)}\n" for n in range(170)]
    namespace = {}
    exec("def function(a0):\n" + "".join(lines) + "    return a170", namespace)
    assert compiler(namespace["function"])(4) == namespace["function"](4)


@pytest.mark.compiled
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Numba's tests lag behind its support")
def test_numbas_own_tests_pass_beside_us(run_script):
    source = USE_PACKED + "import unittest\nunittest.main(module=None)\n"
    modules = ["test_parfors_passes", "test_remove_dead", "test_ir_utils", "test_event"]
    result = run_script(source, *(f"numba.tests.{name}" for name in modules))
    assert result.returncode == 0, result.stderr
