"""Compiled code keeps no more memory than the interpreter does.

Each measure has a process of its own, where nothing else allocates.
"""

import pytest

from tests.jit.agreement import same_output

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.compiled

MEASURE = """
    import contextlib, gc, tracemalloc
    import numpy

    def keeps_memory(action, times=1000, least=16):
        "Whether each run leaves `least` bytes or more, once the interpreter's tables have grown."
        action()
        tracemalloc.start()
        sizes = []
        for _ in range(2):
            for _ in range(times):
                action()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        return sizes[1] - sizes[0] >= times * least

    def failing(error, function, *arguments):
        try:
            function(*arguments)
        except error:
            return
        sys.exit("nothing was raised")
"""


def test_a_global_pile_that_was_rebound(run_forked):
    program = f"""{MEASURE}
    class Point(packed.PackedObject):
        x: float

    @jit
    def first():
        return POINTS[0].x

    def rebind():
        global POINTS
        POINTS = packed.Pile[Point].zeros(2_500_000)
        first()

    print(keeps_memory(rebind, times=4, least=10_000_000))
    """
    assert same_output(run_forked, program) == "False"


def test_a_checked_store_that_fails(run_forked):
    program = f"""{MEASURE}
    class Gauge(packed.PackedObject):
        level: packed.u8

    @jit
    def fill(gauge, level):
        gauge.level = level

    print(keeps_memory(lambda: failing(OverflowError, fill, Gauge(), 1000)))
    """
    assert same_output(run_forked, program) == "False"


def test_a_list_of_strings_that_is_cleared(run_forked):
    program = f"""{MEASURE}
    @jit
    def cleared(count):
        words = ["word" * n for n in range(2, count)]
        words.clear()
        return len(words)

    print(keeps_memory(lambda: cleared(5)))
    """
    assert same_output(run_forked, program) == "False"


def test_a_numpy_call_that_raises(run_forked):
    program = f"""{MEASURE}
    @jit
    def joined(count):
        return numpy.concatenate((numpy.zeros((2, count)), numpy.zeros((2, count + 1))))

    print(keeps_memory(lambda: failing(ValueError, joined, 10)))
    """
    assert same_output(run_forked, program) == "False"
