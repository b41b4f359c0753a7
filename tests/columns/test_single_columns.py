"""A column of `f32` raises, before writing, where a finite number would become infinite."""

import math
import operator

import numpy as np
import pytest

import packed
from packed import Array, PackedObject, Pile, f32


class Sample(PackedObject):
    x: f32
    weight: f32 | None = None


WRITES = {
    "item": lambda x: operator.setitem(x, 0, 1e300),
    "slice": lambda x: operator.setitem(x, slice(2), np.array([1.0, -1e300])),
    "integer": lambda x: operator.setitem(x, 0, 10**39),
    "fill": lambda x: x.fill(1e300),
    "put": lambda x: x.put([0, 1], [1.0, 1e300]),
    "flat": lambda x: operator.setitem(x.flat, 0, 1e300),
    "copyto": lambda x: np.copyto(x, np.full(len(x), 1e300)),
    "in place": lambda x: operator.imul(x, 1e30),
    "sum": lambda x: operator.iadd(x, 3e38),
    "quotient": lambda x: operator.itruediv(x, 1e-30),
    "wider": lambda x: operator.imul(x, np.full(len(x), 1e30)),
    "out": lambda x: np.square(x, out=x),
    "at": lambda x: np.multiply.at(x, [0, -1], np.float32(1e30)),
    "result": lambda x: (x + 1) * 1e30,
    "product": lambda x: x[-2:].dot(x[-2:]),
    "einsum": lambda x: np.einsum("i,i", x, x),
    "product out": lambda x: np.einsum("i,i->i", x, x, out=x),
}


@pytest.mark.parametrize("count", [2, 70_000])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_an_overflow_raises_and_changes_nothing(write, count):
    for family in (Array, Pile):
        samples = family[Sample].zeros(count)
        samples["x"] = 2
        samples[-1].x = 1e38
        before = samples.copy()
        with pytest.raises(OverflowError, match=r"Sample\.x"):
            write(samples["x"])
        assert samples == before


def test_an_optional_column_does_not_overflow_either():
    samples = Pile[Sample]([(1, 1e30), (2, None)])
    with pytest.raises(OverflowError):
        samples["weight"] = samples["weight"] * 1e30
    assert (samples["weight"] * 0).tolist() == [0, None]


def test_rounding_and_infinity_itself_are_allowed():
    samples = Pile[Sample]([(1,), (2,), (3,)])
    samples["x"][:2] = [0.1, math.inf]
    samples["x"] *= 2
    assert samples["x"].tolist() == [2 * Sample(0.1).x, math.inf, 6]
    assert samples["x"][2:].astype("i4").tolist() == [6]
    with np.errstate(over="ignore"):
        np.asarray(samples["x"])[2] = 1e300
    assert samples[2].x == math.inf


@pytest.mark.compiled
def test_compiled_code_raises_too():
    pytest.importorskip("llvmlite")

    @packed.jit
    def store(column, value):
        column[0] = value

    @packed.jit
    def copy(column, values):
        column[:] = values

    samples = Pile[Sample]([(1,)])
    store(samples["x"], -math.inf)
    for call, value in ((store, 1e300), (copy, np.array([1e300]))):
        with pytest.raises(OverflowError):
            call(samples["x"], value)
    assert samples[0].x == -math.inf
